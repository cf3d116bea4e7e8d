//! The `manifest` resource type, which applies plain Kubernetes objects from the config, files, Kustomize or a URL.

mod documents;
mod download;
mod files;

use std::collections::BTreeSet;

use async_trait::async_trait;
use egs_engine::Value;
use egs_engine::provider::{
    Description, Facts, Failure, PlanRequest, PlanResponse, PlannedChange, PrefetchHint, Removal, RemovalRequest,
    ResourceConfig, YamlInput,
};
use egs_engine::schema::{Field, Shape, TypeSpec};
use egs_state::{Object, Resource};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::input::{Name, PLACEHOLDER, collect_failures, field_error, known_part, text, texts};
use super::offline::{OfflineRender, OnRemoval, RenderOptions, Role, content_inputs};
use super::owned::{self, Member, OwnedSet, RemovalSettings};
use super::{Managed, ResourceType, namespace, preview, prior_provider_data};
use crate::object::{self, Desired, Fact, ObjectKey, Patches};
use crate::resource::ClusterContext;
use crate::resource::RemoteSource;
use crate::resource::RunContext;
use crate::resource::prefetch::Prefetch;
use crate::sync::SyncOptions;
use crate::sync::prune::IndirectObjects;

pub(super) const SPEC: TypeSpec = TypeSpec {
    identity_may_change: true,
    ..TypeSpec::new(
        "manifest",
        &[
            Field::new("objects", Shape::List(&Shape::Map(&Shape::Any))).may_be_secret(),
            Field::new("yaml", Shape::Text).may_be_secret(),
            Field::new("file", Shape::Text),
            Field::new("files", Shape::List(&Shape::Text)),
            Field::new("kustomize", Shape::Text),
            Field::new("url", Shape::Text).may_be_secret(),
            Field::new("overlays", Shape::List(&Shape::Map(&Shape::Any))).may_be_secret(),
            Patches::FIELD,
            Field::new("namespace", Shape::Text).identity(),
            Field::new("wait", Shape::Bool),
            Field::MIRROR,
            SyncOptions::IGNORE,
            SyncOptions::DRY_RUN,
            SyncOptions::RESTART,
            SyncOptions::READINESS,
            Field::new("operated_namespaces", Shape::List(&Shape::Text)).identity(),
            Field::new("remove_first", Shape::List(&Shape::Map(&Shape::Any))).identity(),
            Field::new("remote_finalizers", Shape::List(&Shape::Text)).identity(),
        ],
    )
};

pub(super) struct Manifest;

/// Returns the manifest's facts: what it provides and requires, from which the engine infers the order of the steps.
fn facts(inputs: &Value, members: &[Member]) -> Facts {
    let mut facts = object::facts(members.iter().map(|member| &member.desired), &[]);
    let namespace = text(inputs, "namespace").map(Fact::namespace).map(Fact::id);
    facts.requires.extend(namespace.filter(|fact| !facts.provides.contains(fact) && !facts.requires.contains(fact)));
    facts.provides.extend(operated(inputs).iter().map(|name| Fact::namespace(name).id()));
    facts
}

/// Returns the namespaces that an operator creates for the manifest's objects.
fn operated(inputs: &Value) -> Vec<String> {
    texts(inputs.get("operated_namespaces"))
}

/// Parses the inputs that say how to remove the manifest.
fn removal_settings(inputs: &Value) -> Result<RemovalSettings, Failure> {
    let invalid =
        |why: String| field_error("remove_first", why, "give each entry `api_version`, `kind` and perhaps `patch`");
    let first = inputs.get("remove_first").items().iter().map(|entry| serde_json::from_value(entry.reveal()));
    let first: Vec<_> =
        first.collect::<Result<_, _>>().map_err(|error| invalid(format!("in `remove_first`: {error}")))?;
    if !first.is_empty() && operated(inputs).is_empty() {
        return Err(field_error(
            "remove_first",
            "`remove_first` applies to `operated_namespaces`, and there are none",
            "add them, or remove it",
        ));
    }
    Ok(RemovalSettings { operated: operated(inputs), first, remote_finalizers: texts(inputs.get("remote_finalizers")) })
}

/// Whether the object's name and namespace are known before apply.
fn is_named(object: &Object) -> bool {
    !object.to_string().contains(PLACEHOLDER)
}

/// Returns a string that identifies the set of objects, or `None` if a name is known only after apply.
fn identity(members: &[Member]) -> Option<String> {
    let names: BTreeSet<String> =
        members.iter().map(|member| ObjectKey::of(&member.desired.object).to_string()).collect();
    let first = names.first().filter(|_| members.iter().all(|member| is_named(&member.desired.object)))?;
    let all = Sha256::digest(json!(names).to_string());
    Some(if names.len() == 1 {
        first.clone()
    } else {
        format!("{first} and {} more, {}", names.len() - 1, hex::encode(&all[..8]))
    })
}

fn outputs(objects: &[Object]) -> Value {
    Value::map([("objects", if objects.iter().all(is_named) { json!(objects).into() } else { Value::unknown() })])
}

#[async_trait]
impl ResourceType for Manifest {
    fn prefetch(&self, expected: &PrefetchHint<'_>, prefetch: &mut Prefetch) {
        owned::prefetch(expected.prior, prefetch);
    }

    fn describe(&self, config: &ResourceConfig) -> Result<Description, Vec<Failure>> {
        let inputs = &config.inputs;
        collect_failures([
            documents::check_source(inputs),
            Name::Namespace.check("namespace", inputs.get("namespace")),
            SyncOptions::check(inputs),
            files::remote_source(inputs).err(),
            Patches::have_known_form(inputs.get("patches")).then(|| Patches::of(inputs).err()).flatten(),
            removal_settings(inputs).err().filter(|_| inputs.get("remove_first").is_known()),
        ])?;
        let members = documents::local(config)?.unwrap_or_default();
        Ok(Description {
            identity: identity(&members),
            outputs: Value::map([("objects", Value::unknown())]),
            facts: facts(inputs, &members),
            implied: text(inputs, "namespace").map(namespace::implied).into_iter().collect(),
        })
    }

    fn yaml_inputs(&self, config: &ResourceConfig) -> Vec<YamlInput> {
        let yaml = config.inputs.get("yaml");
        let yaml = yaml.joined_with(PLACEHOLDER).as_ref().unwrap_or(yaml).to_text();
        config.inputs.get("file").to_text().map(YamlInput::File).into_iter().chain(yaml.map(YamlInput::Text)).collect()
    }

    fn remote_source(&self, config: &ResourceConfig) -> Result<RemoteSource, Failure> {
        match download::remote_source(&config.inputs) {
            RemoteSource::Nothing => files::remote_source(&config.inputs),
            url => Ok(url),
        }
    }

    fn may_run_images(&self) -> bool {
        true
    }

    async fn objects(&self, run: &RunContext, config: &ResourceConfig) -> Result<Option<Vec<Desired>>, Failure> {
        Ok(documents::all(run, config).await?.map(|members| members.into_iter().map(|it| it.desired).collect()))
    }

    async fn discover_facts(&self, run: &RunContext, config: &ResourceConfig) -> Result<Option<Facts>, Failure> {
        Ok(documents::all(run, config).await?.map(|members| facts(&config.inputs, &members)))
    }
}

#[async_trait]
impl Managed for Manifest {
    async fn plan(&self, cluster: &ClusterContext, request: &PlanRequest) -> Result<PlanResponse, Failure> {
        let inputs = &request.config.inputs;
        let Some(members) = documents::all(&cluster.run, &request.config).await? else {
            let outputs = Value::map([("objects", Value::unknown())]);
            let known = documents::all(&cluster.run, &known_part(&request.config)).await.ok().flatten();
            let effective_inputs = known
                .map(|members| inputs.with("objects", Value::list(members.iter().map(Member::with_passwords_marked))));
            let (change, provider_data) =
                (Some(PlannedChange { effective_inputs, ..preview(request) }), Some(prior_provider_data(request)));
            return Ok(PlanResponse { change, facts: facts(inputs, &[]), ..PlanResponse::new(outputs, provider_data) });
        };
        let unmirrored_images_warning =
            documents::unmirrored_images_warning(&cluster.run, &request.config, &members).await?;
        let set = OwnedSet {
            members,
            wait: inputs.get("wait").as_bool() != Some(false),
            removal_settings: removal_settings(inputs)?,
        };
        let mut response = owned::plan(cluster, request, set, outputs).await?;
        response.warnings.extend(unmirrored_images_warning);
        Ok(response)
    }

    async fn render_inputs(&self, run: &RunContext, config: &ResourceConfig) -> Result<Value, Failure> {
        let entry = |member: Member| (member.desired.object.to_string(), member.marked);
        if let Some(members) = documents::all(run, config).await? {
            return Ok(Value::map(members.into_iter().map(entry)));
        }
        let read = documents::all(run, &known_part(config)).await?.unwrap_or_default();
        Ok(content_inputs(&config.inputs).with("documents", Value::map(read.into_iter().map(entry))))
    }

    async fn render_offline(
        &self,
        run: &RunContext,
        config: &ResourceConfig,
        _: RenderOptions,
    ) -> Result<OfflineRender, Failure> {
        let Some(members) = documents::all(run, config).await? else { return Ok(OfflineRender::default()) };
        let uninstaller = run.extensions.uninstaller_behind(&texts(config.inputs.get("remote_finalizers")));
        let role = if operated(&config.inputs).is_empty() && uninstaller.is_none() {
            Role::Owned
        } else {
            Role::OperatorManaged
        };
        let on_removal =
            uninstaller.map_or(OnRemoval::Deletes, |uninstaller| OnRemoval::DeletesWithNote(uninstaller.note.into()));
        let mut offline = OfflineRender { on_removal, ..OfflineRender::of(&members, &config.inputs, role) };
        offline.facts.iter_mut().for_each(|facts| {
            facts.provides.extend(operated(&config.inputs).iter().map(|it| Fact::namespace(it).id()))
        });
        Ok(offline)
    }

    async fn plan_removal(&self, cluster: &ClusterContext, request: &RemovalRequest<'_>) -> Result<Removal, Failure> {
        owned::plan_removal(cluster, request).await
    }

    fn indirect_objects(&self, record: &Resource) -> IndirectObjects {
        owned::indirect_objects(record)
    }
}
