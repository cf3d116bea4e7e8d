//! The `namespace` resource type. A namespace is either declared in the config, or implied by a resource that needs it.
//! egs only deletes a namespace that it created.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use egs_engine::provider::{
    Applied, Description, Facts, Failure, Implied, Operation, PlanRequest, PlanResponse, PrefetchHint, Removal,
    RemovalRequest, ResourceConfig, Step,
};
use egs_engine::schema::{Field, Shape, TypeSpec};
use egs_engine::{Action, Reason, Value};
use egs_state::{Object, ProviderData};
use serde_json::{Value as Json, json};

use super::input::{Name, collect_failures, text, with_placeholders};
use super::offline::{OfflineRender, OnRemoval, RenderOptions, Role};

use super::{Managed, ResourceType, forget, owned, planned_change, preview, reasons, removal};
use crate::backend::stack_record::STACK_MARK;
use crate::cluster::{Api, ApiError, Waiter};
use crate::object::diff::Masks;
use crate::object::{self, Desired, Fact, is_terminating};
use crate::resource::ClusterContext;
use crate::resource::RunContext;
use crate::resource::prefetch::{Prefetch, Read};
use crate::sync::prune::{self, Inventory};
use crate::sync::{Deletions, LastApplied, Method, Presence, SyncOptions, Target, WriteSet, plan_sync};

pub(super) const SPEC: TypeSpec = TypeSpec {
    defers_if_bare: true,
    ..TypeSpec::new(
        "namespace",
        &[
            Field::new("name", Shape::Text).identity().defaults_to_key(),
            Field::new("labels", Shape::Map(&Shape::Text)),
            Field::new("annotations", Shape::Map(&Shape::Text)),
            SyncOptions::IGNORE,
            SyncOptions::DRY_RUN,
        ],
    )
};

const METADATA: [&str; 2] = ["labels", "annotations"];

pub(super) struct Namespace;

pub(super) fn implied(name: &str) -> Implied {
    Implied {
        type_name: SPEC.name,
        name: name.to_owned(),
        inputs: Value::map([("name", name.into())]),
        fact: Fact::namespace(name).id(),
    }
}

fn description(inputs: &Value) -> Description {
    let name = text(inputs, "name").unwrap_or_default();
    let facts = Facts {
        provides: vec![Fact::namespace(name).id(), Fact::handover(&object::core("Namespace", None, name)).id()],
        ..Facts::default()
    };
    Description {
        identity: Some(name.to_owned()),
        outputs: Value::map([("name", name.into())]),
        facts,
        implied: Vec::new(),
    }
}

#[async_trait]
impl ResourceType for Namespace {
    async fn objects(&self, run: &RunContext, config: &ResourceConfig) -> Result<Option<Vec<Desired>>, Failure> {
        let offline = self.render_offline(run, config, RenderOptions { is_update: false, is_shown: false }).await?;
        Ok(offline.rendered_objects.map(|rendered_objects| {
            rendered_objects.into_iter().map(|rendered_object| rendered_object.desired).collect()
        }))
    }

    fn describe(&self, config: &ResourceConfig) -> Result<Description, Vec<Failure>> {
        collect_failures([
            Name::Namespace.check("name", config.inputs.get("name")),
            SyncOptions::check(&config.inputs),
        ])?;
        Ok(description(&config.inputs))
    }

    fn prefetch(&self, expected: &PrefetchHint<'_>, prefetch: &mut Prefetch) {
        let name = text(&expected.config.inputs, "name");
        prefetch.reads.extend(name.map(|name| Read::Metadata(object::core("Namespace", None, name))));
    }
}

/// Whether this stack created the namespace. The annotation is on the live object, so a namespace that someone else has
/// recreated does not count.
pub(super) fn was_created_by(live: &Json, stack: &str) -> bool {
    live["metadata"]["annotations"][STACK_MARK] == stack
}

#[async_trait]
impl Managed for Namespace {
    async fn plan(&self, cluster: &ClusterContext, request: &PlanRequest) -> Result<PlanResponse, Failure> {
        let (api, inputs, prior) = (cluster.api()?, &request.config.inputs, request.prior.as_ref());
        let Description { outputs, facts, .. } = description(inputs);
        let object = object::core("Namespace", None, text(inputs, "name").unwrap_or_default());
        let is_set = |(key, value): &(&str, &Value)| METADATA.contains(key) && value.entries().next().is_some();
        let metadata = Value::map(inputs.entries().filter(is_set).map(|(key, value)| (key, value.clone())));
        let provider_data =
            ProviderData { digest: request.key.digest(&metadata), objects: vec![object.clone()], details: Json::Null };
        let mut reasons = reasons(prior, Some(&provider_data.digest));
        let mut response = PlanResponse { facts, ..PlanResponse::new(outputs, Some(provider_data)) };
        if !inputs.is_known() {
            return Ok(PlanResponse { change: Some(preview(request)), ..response });
        }
        let live = api.metadata(&object).await.map_err(|error| error.on("read", &object))?;
        let live = live.filter(|live| !is_terminating(live) && !request.is_recreated);
        let ours = live.as_ref().is_none_or(|live| was_created_by(live, &cluster.stack));
        let (action, presence) = match (&live, prior) {
            (None, _) => (Action::Create, Presence::Absent),
            (Some(_), None) if request.implied && !ours => return Ok(PlanResponse { provider_data: None, ..response }),
            (Some(_), None) => (Action::Adopt, Presence::Adopted),
            (Some(_), Some(_)) if reasons.is_empty() && metadata.entries().next().is_none() => return Ok(response),
            (Some(_), Some(_)) => (Action::Update, Presence::Ours),
        };
        let last_applied = match reasons.first() {
            None => LastApplied::Same,
            Some(Reason::Config) => LastApplied::Other { had_platform_items: false },
            Some(_) => LastApplied::Nothing,
        };
        let mut body = body(&object, &metadata.reveal());
        if ours {
            body["metadata"]["annotations"][STACK_MARK] = cluster.stack.as_str().into();
        }
        let desired = Desired { object: object.clone(), body };
        let target = Target::new(desired, Method::Apply, &api.field_manager, Masks::default());
        let targets = vec![Target { presence, last_applied, ..target }];
        let mut sync_plan =
            plan_sync(api, request, &SyncOptions::of(inputs, cluster.run.extensions)?, targets, Deletions::default())
                .await?;
        reasons.retain(|reason| *reason != Reason::Config || !sync_plan.changes.is_empty());
        reasons.extend(sync_plan.has_drift().then_some(Reason::Drift));
        if action == Action::Adopt {
            reasons = vec![Reason::Exists];
            sync_plan.notes.extend((!ours).then(|| "egs did not create it, and will never delete it".to_owned()));
        }
        let (api, timeout) = (api.clone(), request.timeout);
        response.change = (!reasons.is_empty()).then(|| match action {
            Action::Create => {
                let (stack, metadata) = (cluster.stack.clone(), metadata.reveal());
                planned_change(action, reasons, Create { api, stack, object, metadata, timeout })
            }
            _ => planned_change(
                action,
                reasons,
                Update { api, write_set: std::mem::take(&mut sync_plan.write_set), timeout },
            ),
        });
        Ok(sync_plan.report(response))
    }

    async fn render_offline(
        &self,
        _: &RunContext,
        config: &ResourceConfig,
        _: RenderOptions,
    ) -> Result<OfflineRender, Failure> {
        let (inputs, name) = (&config.inputs, text(&config.inputs, "name").unwrap_or_default());
        let set = inputs.entries().filter(|(key, _)| *key == "name" || METADATA.contains(key));
        let metadata = Value::map(set.map(|(key, value)| (key, value.clone())));
        let on_removal = match (["default", "kube-system", "kube-public"].contains(&name), metadata.entries().count()) {
            (false, _) => OnRemoval::Deletes,
            (true, 1) => OnRemoval::None,
            (true, _) => OnRemoval::Leaves("egs did not create it, so it stays".into()),
        };
        let marked = Value::from(json!({"apiVersion": "v1", "kind": "Namespace"})).with("metadata", metadata);
        let desired = Desired { object: object::core("Namespace", None, name), body: with_placeholders(&marked) };

        Ok(OfflineRender { on_removal, ..OfflineRender::of(&[owned::Member { desired, marked }], inputs, Role::Owned) })
    }

    async fn plan_removal(&self, cluster: &ClusterContext, request: &RemovalRequest<'_>) -> Result<Removal, Failure> {
        let (api, record) = (cluster.api()?, request.record);
        let object = object::core("Namespace", None, record.identity.as_deref().unwrap_or_default());
        match api.metadata(&object).await.map_err(|error| error.on("read", &object))? {
            None => Ok(forget("it is gone already")),
            Some(live) if object::is_kept(&live) => Ok(forget("it is kept by its resource policy")),
            Some(live) if was_created_by(&live, &cluster.stack) => {
                let inventory = Inventory {
                    own: vec![owned::deletion_of(&Desired { object, body: live })],
                    ..Inventory::default()
                };
                Ok(removal(prune::plan(api, request, inventory, cluster.run.extensions).await?, record))
            }
            Some(_) => {
                let withdrawal = RemoveMetadata { api: api.clone(), object };
                Ok(Removal {
                    operation: Arc::new(withdrawal),
                    ..forget("egs did not create it, so it stays, less any labels and annotations that egs set")
                })
            }
        }
    }
}

fn body(object: &Object, metadata: &Json) -> Json {
    let mut body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    body["metadata"]["name"] = object.name.as_str().into();
    body
}

struct Create {
    api: Arc<Api>,
    stack: String,
    object: Object,
    metadata: Json,
    timeout: Duration,
}

impl Create {
    async fn write(&self) -> Result<Json, ApiError> {
        let live = self.api.metadata(&self.object).await?;
        let mut body = body(&self.object, &self.metadata);
        if live.as_ref().is_none_or(|live| was_created_by(live, &self.stack)) {
            body["metadata"]["annotations"][STACK_MARK] = self.stack.as_str().into();
        }
        // No live namespace has this `resourceVersion`, so the write conflicts instead of annotating one that someone
        // else has just created.
        if live.is_none() {
            body["metadata"]["resourceVersion"] = "1".into();
        }
        self.api.apply(&self.object, &body).await
    }
}

#[async_trait]
impl Operation for Create {
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let Create { api, object, .. } = self;
        let waiter = Waiter::new(self.timeout, step.progress);
        let settled = |live: Option<&Json>| {
            if live.is_some_and(is_terminating) { Err("is still being deleted".into()) } else { Ok(()) }
        };
        api.wait_for(object, &waiter, settled).await?;
        waiter.retry("apply", object, || self.write()).await?;
        Ok(None)
    }
}

struct Update {
    api: Arc<Api>,
    write_set: WriteSet,
    timeout: Duration,
}

#[async_trait]
impl Operation for Update {
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        self.write_set.apply(&self.api, step, &Waiter::new(self.timeout, step.progress)).await?;
        Ok(None)
    }
}

/// The operation that removes egs's labels and annotations from a namespace that stays.
struct RemoveMetadata {
    api: Arc<Api>,
    object: Object,
}

#[async_trait]
impl Operation for RemoveMetadata {
    async fn run(&self, _: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let RemoveMetadata { api, object } = self;
        // Check first, since an apply would recreate a namespace that has been deleted since the plan.
        if api.metadata(object).await?.is_some_and(|live| !is_terminating(&live)) {
            api.apply(object, &body(object, &json!({}))).await.map_err(|error| error.on("update", object))?;
        }
        Ok(None)
    }
}
