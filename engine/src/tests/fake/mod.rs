//! A fake provider with five types: `thing` (like a chart), `bundle` (like a manifest, whose identity may change),
//! `task` (like a command, with no identity), `space` (a namespace) and `probe` (a lookup). The facts that a resource
//! provides and requires are just object names.

mod cloud;
mod handle;

use std::sync::Arc;

use async_trait::async_trait;

pub use cloud::{Cloud, Fault};

use crate::provider::{Connection, Description, Facts, Failure, Implied, ResourceConfig};
use crate::schema::{Field, Shape, TypeSpec};
use crate::{Cluster, Context, Diagnostic, Provider, SecretSource, Value};

const NAME: Field = Field::new("name", Shape::Text).identity().defaults_to_key();
const NAMESPACE: Field = Field::new("namespace", Shape::Text).identity();
const VALUE: Field = Field::new("value", Shape::Any).may_be_secret();
const NAMES: Shape = Shape::List(&Shape::Text);
const OWNING: &[Field] = &[
    NAME,
    NAMESPACE,
    VALUE,
    Field::new("replicas", Shape::Count),
    // These list more objects that the resource owns, which its main step or its early phase creates.
    Field::new("parts", NAMES),
    Field::new("early", NAMES),
    // The step creates these `parts` as soon as it starts.
    Field::new("written_first", NAMES),
    Field::new("requires", NAMES),
    // The step's confirmation waits for this object, which a later step may create.
    Field::new("confirms", Shape::Text),
    // The resource restarts when an object in `watches` changes. Its plan fails unless each object in `expects` exists
    // or is created by an earlier step.
    Field::new("watches", NAMES),
    Field::new("expects", NAMES),
    // These list the `parts` that no other resource may own, that a change replaces, and that hold data.
    Field::new("owns", NAMES),
    Field::new("immutable", NAMES),
    Field::new("volumes", NAMES),
];

const TYPES: &[TypeSpec] = &[
    TypeSpec::new("thing", OWNING),
    TypeSpec { identity_may_change: true, ..TypeSpec::new("bundle", OWNING) },
    TypeSpec::new("task", OWNING),
    TypeSpec::new("space", &[NAME, VALUE]),
    TypeSpec { reads_only: true, ..TypeSpec::new("probe", &[NAME, NAMESPACE, Field::new("optional", Shape::Bool)]) },
];

const MODULES: &[(&str, &str)] = &[
    ("pair", include_str!("pair.yaml")),
    ("registration", include_str!("registration.yaml")),
    ("worker", include_str!("worker.yaml")),
];

fn texts(list: &Value) -> impl Iterator<Item = String> {
    list.items().iter().filter_map(Value::to_text)
}

fn namespace(config: &ResourceConfig) -> Option<String> {
    config.inputs.get("namespace").as_str().map(|name| format!("{name}/"))
}

fn object_name(config: &ResourceConfig) -> String {
    let name = config.inputs.get("name").as_str().unwrap_or_default();
    if config.type_name == "space" { format!("{name}/") } else { namespace(config).unwrap_or_default() + name }
}

/// Returns the facts that, like a chart's, are known only once the resource is planned.
fn planned_facts(config: &ResourceConfig) -> Facts {
    let early: Vec<String> = texts(config.inputs.get("early")).collect();
    Facts {
        provides: [object_name(config)]
            .into_iter()
            .chain(texts(config.inputs.get("parts")))
            .chain(early.clone())
            .collect(),
        provided_early: early,
        provided_on_write: texts(config.inputs.get("written_first")).collect(),
        requires: texts(config.inputs.get("requires")).chain(namespace(config)).collect(),
        owns: texts(config.inputs.get("owns")).collect(),
        takes_over: Vec::new(),
        missing: Vec::new(),
        missing_objects: Vec::new(),
        affects: vec![object_name(config)],
        affected_by: texts(config.inputs.get("watches")).chain(texts(config.inputs.get("expects"))).collect(),
    }
}

fn outputs(config: &ResourceConfig, live: Option<&cloud::Live>) -> Value {
    let of_live = |read: fn(&cloud::Live) -> Value| live.map_or_else(Value::unknown, read);
    Value::map([
        ("name", config.inputs.get("name").clone()),
        ("found", of_live(|_| true.into())),
        ("value", of_live(|live| live.value.clone())),
        ("serial", of_live(|live| serde_json::json!(live.serial).into())),
        ("token", of_live(|live| format!("issued-token-{}", live.serial).into()).into_secret()),
    ])
}

#[async_trait]
impl Provider for Cloud {
    fn types(&self) -> &'static [TypeSpec] {
        TYPES
    }

    fn modules(&self) -> &'static [(&'static str, &'static str)] {
        MODULES
    }

    fn describe(&self, config: &ResourceConfig) -> Result<Description, Vec<Failure>> {
        let name = object_name(config);
        let facts = match config.type_name {
            "space" => planned_facts(config),
            "probe" => Facts { requires: vec![name.clone()], ..Facts::default() },
            _ => Facts { requires: namespace(config).into_iter().collect(), ..Facts::default() },
        };
        let implied =
            config.inputs.get("namespace").as_str().filter(|_| config.type_name != "probe").map(|space| Implied {
                type_name: "space",
                name: space.to_owned(),
                inputs: Value::map([("name", space.into())]),
                fact: format!("{space}/"),
            });
        Ok(Description {
            identity: matches!(config.type_name, "thing" | "bundle" | "space").then_some(name),
            outputs: outputs(config, None),
            facts,
            implied: implied.into_iter().collect(),
        })
    }

    async fn discover_facts(&self, config: &ResourceConfig) -> Result<Option<Facts>, Failure> {
        Ok((config.type_name == "thing").then(|| planned_facts(config)))
    }

    async fn secret(&self, source: &SecretSource) -> Result<String, Diagnostic> {
        match source {
            SecretSource::Env(name) => Ok(format!("planted-secret-{name}")),
            SecretSource::File(_) | SecretSource::Command(_) => Err(Diagnostic::error("there is no such file")),
        }
    }

    async fn connect(&self, _stack: &str, cluster: Option<&Cluster>) -> Result<Connection, Diagnostic> {
        let context = match cluster.map(|cluster| (&cluster.context, &cluster.name)) {
            Some((Context::Named(context), _) | (_, context)) => context.clone(),
            None => String::new(),
        };
        let contents = self.lock();
        if contents.unreachable.contains(&context) {
            return Err(Diagnostic::error("connection refused"));
        }
        Ok(Connection {
            id: format!("uid-{context}"),
            server: format!("https://{context}"),
            stack_record: contents.clusters.get(&context).and_then(|cluster| cluster.stack_record.clone()),
            handle: Arc::new(handle::FakeHandle { cloud: self.clone(), context: context.clone() }),
            salt: cluster.map(|_| format!("salt-of-{context}")),
            context,
        })
    }
}
