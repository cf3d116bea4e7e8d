//! Parses the config keys that control how a resource's objects are synced: `ignore`, `dry_run`, `restart_on_change`,
//! `readiness` and `take_ownership`.

use std::sync::{Arc, OnceLock};

use egs_engine::provider::{Failure, PlanRequest};
use egs_engine::schema::{Field, Shape};
use egs_engine::{Diagnostic, Value};
use egs_state::Object;
use serde::Serialize;
use serde_json::Value as Json;

use super::Extensions;
use crate::object::Rules;
use crate::object::diff::Pattern;

/// The sync settings of one resource.
///
/// The serialised fields are part of the digest that the state stores for each object to detect drift, so their names
/// must not change.
#[derive(Clone, Serialize)]
pub(crate) struct SyncOptions {
    #[serde(skip)]
    pub extensions: Extensions,
    /// The nodes' condition just before the step, if an operator works on them. The step sets it, and its waits read it.
    #[serde(skip)]
    pub baseline: Arc<OnceLock<Json>>,
    ignored: Vec<Rule>,
    /// Whether a rejected dry run is only a warning (`dry_run: warn`).
    #[serde(skip)]
    pub tolerates_refusals: bool,
    /// Whether workloads are restarted when a Secret that they read changes (`restart_on_change`).
    #[serde(skip)]
    pub restarts: bool,
    #[serde(skip)]
    pub readiness: Rules,
    /// Whether objects may be taken from other owners. The flag is part of the stored digests, so that setting it makes
    /// egs check again the objects that it had left to other owners.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub takes_ownership: bool,
}

/// One entry of `ignore`. A `kind`, `namespace` or `name` that is `None` matches every object.
#[derive(Clone, Default, Serialize)]
struct Rule {
    kind: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
    /// The ignored fields. An empty list ignores the whole object, including its deletion.
    fields: Vec<Pattern>,
}

const RULE_KEYS: [&str; 4] = ["kind", "namespace", "name", "fields"];
const PATH_HELP: &str = "write it as a plan prints it, such as `spec.template.spec.containers[name=web].image`";

impl SyncOptions {
    pub const IGNORE: Field = Field::new("ignore", Shape::List(&Shape::Any));
    pub const DRY_RUN: Field = Field::new("dry_run", Shape::OneOf(&["fail", "warn"]));
    pub const RESTART: Field = Field::new("restart_on_change", Shape::Bool);
    pub const READINESS: Field = Rules::FIELD;

    pub fn for_request(request: &PlanRequest, extensions: Extensions) -> Result<SyncOptions, Failure> {
        Ok(SyncOptions {
            takes_ownership: request.take_ownership,
            ..SyncOptions::of(&request.config.inputs, extensions)?
        })
    }

    /// Returns the first error in `ignore` or `readiness`.
    pub fn check(inputs: &Value) -> Option<Failure> {
        SyncOptions::ignore_rules(inputs).err().or_else(|| Rules::read(inputs, &[]).err())
    }

    fn ignore_rules(inputs: &Value) -> Result<Vec<Rule>, Failure> {
        let written = inputs.get("ignore").items().iter().enumerate().filter(|(_, rule)| rule.is_known());
        let rule = |(position, rule): (usize, &Value)| {
            Rule::read(rule).map_err(|error| Failure::from(error).field(["ignore".to_owned(), position.to_string()]))
        };
        written.map(rule).collect()
    }

    /// Reads the options from a resource's inputs. `take_ownership` is not an input, so only
    /// [`SyncOptions::for_request`] sets it.
    pub fn of(inputs: &Value, extensions: Extensions) -> Result<SyncOptions, Failure> {
        Ok(SyncOptions {
            extensions,
            baseline: Arc::default(),
            ignored: SyncOptions::ignore_rules(inputs)?,
            tolerates_refusals: inputs.get("dry_run").as_str() == Some("warn"),
            restarts: inputs.get("restart_on_change").as_bool() == Some(true),
            readiness: Rules::read(inputs, extensions.readiness)?,
            takes_ownership: false,
        })
    }

    /// Adds rules that ignore each of `objects` entirely.
    pub fn ignoring(mut self, objects: Vec<Object>) -> SyncOptions {
        let rule = |Object { kind, namespace, name, .. }| Rule {
            kind: Some(kind),
            namespace,
            name: Some(name),
            fields: Vec::new(),
        };
        self.ignored.extend(objects.into_iter().map(rule));
        self
    }

    fn rules(&self, object: &Object) -> impl Iterator<Item = &Rule> {
        self.ignored.iter().filter(move |rule| {
            rule.kind.as_ref().is_none_or(|kind| kind.eq_ignore_ascii_case(&object.kind))
                && rule.name.as_ref().is_none_or(|name| *name == object.name)
                && (rule.namespace.is_none() || rule.namespace == object.namespace)
        })
    }

    pub(super) fn ignored_fields(&self, object: &Object) -> Vec<Pattern> {
        self.rules(object).flat_map(|rule| rule.fields.clone()).collect()
    }

    pub(super) fn ignores_all_of(&self, object: &Object) -> bool {
        self.rules(object).any(|rule| rule.fields.is_empty())
    }
}

impl Rule {
    fn read(written: &Value) -> Result<Rule, Diagnostic> {
        if !written.is_map() {
            return Ok(Rule { fields: vec![path(written)?], ..Rule::default() });
        }
        if let Some((key, _)) = written.entries().find(|(key, _)| !RULE_KEYS.contains(key)) {
            return Err(Diagnostic::unknown("key", key, RULE_KEYS));
        }
        let text = |key: &str| match written.get(key) {
            value if value.is_null() => Ok(None),
            value => value
                .to_text()
                .map(Some)
                .ok_or_else(|| Diagnostic::error(format!("`{key}` must be text")).help("write one rule for each")),
        };
        let fields = match written.get("fields") {
            fields if fields.is_list() && fields.items().is_empty() => {
                return Err(Diagnostic::error("`fields` is empty").help("leave it out to ignore the whole object"));
            }
            fields if fields.is_list() || fields.is_null() => {
                fields.items().iter().map(path).collect::<Result<_, _>>()?
            }
            field => vec![path(field)?],
        };
        let rule = Rule { kind: text("kind")?, namespace: text("namespace")?, name: text("name")?, fields };
        if rule.kind.is_none() && rule.name.is_none() && rule.fields.is_empty() {
            return Err(Diagnostic::error("this rule would ignore everything").help("give `kind`, `name` or `fields`"));
        }
        Ok(rule)
    }
}

fn path(written: &Value) -> Result<Pattern, Diagnostic> {
    let wrong = |why: String| Diagnostic::error(format!("this is not a valid field path: {why}")).help(PATH_HELP);
    let text = written.as_str().ok_or_else(|| wrong("it is not text".into()))?;
    let pattern = Pattern::parse(text).map_err(wrong)?;
    if pattern == Pattern::default() { Err(wrong("it is empty".into())) } else { Ok(pattern) }
}
