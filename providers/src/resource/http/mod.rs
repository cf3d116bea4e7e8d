//! The `http` resource type, which manages an object in a REST API through configured create, read, update and delete
//! requests.

mod client;
mod plan;
mod spec;
mod steps;

use std::time::Duration;

use async_trait::async_trait;
use egs_engine::provider::{
    Applied, Description, Failure, ObjectChange, Operation, PlanRequest, PlanResponse, Removal, RemovalRequest,
    ResourceConfig, Step,
};
use egs_engine::schema::{Field, Shape, TypeSpec};
use egs_engine::{Action, Diagnostic, Key, Value, mark_secrets, mask_urls};
use egs_state::{ProviderData, Resource};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use self::client::Client;
use self::spec::HttpSpec;
use self::steps::RemoteObject;
use super::input::{PLACEHOLDER, text};
use super::offline::{OfflineRender, OnRemoval, RenderOptions};
use super::{Managed, ResourceType, description, details, forget, pseudo_object, recorded_timeout, removal_running};
use crate::cluster::Waiter;
use crate::object::diff::UNKNOWN;
use crate::resource::ClusterContext;
use crate::resource::RunContext;

const REQUEST: Shape = Shape::Map(&Shape::Any);

pub(super) const SPEC: TypeSpec = TypeSpec {
    needs_cluster: false,
    has_external_outputs: true,
    ..TypeSpec::new(
        "http",
        &[
            Field::new("name", Shape::Text).identity(),
            Field::new("url", Shape::Text),
            Field::new("service", Shape::Map(&Shape::Any)).identity(),
            Field::new("headers", Shape::Map(&Shape::Text)).may_be_secret(),
            Field::new("token", REQUEST).may_be_secret(),
            Field::new("create", REQUEST).required().may_be_secret(),
            Field::new("read", REQUEST).may_be_secret(),
            Field::new("update", REQUEST).may_be_secret(),
            Field::new("delete", REQUEST).may_be_secret(),
            Field::new("pick", Shape::List(&Shape::Text)),
            Field::new("secret", Shape::Bool),
            Field::new("stand_in", Shape::Text),
        ],
    )
};

const NO_DELETE: &str = "it has no `delete`, so what it made stays";
const SKIPPED: &str = "skipped: the sandbox has no stand-in for this API";

pub(super) struct Http;

/// What the state stores for an `http` resource.
#[derive(Default, Serialize, Deserialize)]
struct Details {
    /// A [`StoredState`] as JSON, encrypted with the stack's key.
    sealed: Option<String>,
}

/// The requests that were last applied, and the remote object that they manage.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct StoredState {
    #[serde(rename = "wish")]
    spec: HttpSpec,
    /// The remote object as it was last seen. `None` until the API has confirmed that it exists.
    #[serde(rename = "thing")]
    object: Option<Json>,
}

impl StoredState {
    fn of(record: Option<&Resource>, key: &Key) -> Result<Option<StoredState>, Diagnostic> {
        let lost = || {
            Diagnostic::error("the key to its record is lost")
                .help("forget it with `egs state rm`; a `read` then adopts it")
        };
        let opened = |sealed: String| serde_json::from_str(&key.open(&sealed)?).ok();
        details::<Details>(record)?.sealed.map(|sealed| opened(sealed).ok_or_else(lost)).transpose()
    }

    fn provider_data(&self, key: &Key) -> Result<ProviderData, Diagnostic> {
        Ok(ProviderData {
            details: json!(Details { sealed: Some(key.seal(&json!(self).to_string())?) }),
            ..ProviderData::default()
        })
    }
}

/// Returns the outputs, with any secret that the API echoes marked as such. Callers pass `None` if no other resource
/// reads the body, which leaves it unknown and keeps it out of the state.
fn outputs(inputs: &Value, object: Option<&Json>) -> Value {
    let sent = mark_secrets(inputs);
    let is_echo = |text: String| egs_engine::scrub_text(&text, &sent) != text;
    let guarded = |leaf: &Value| leaf.clone().secret_if(leaf.to_text().is_some_and(is_echo));
    let body = object.map_or_else(Value::unknown, |object| mark_secrets(&object.into()).map_leaves(&guarded));
    Value::map([("body", body.secret_if(inputs.get("secret").as_bool() == Some(true)))])
}

fn object_changes(action: Action, name: Option<&str>, spec: &HttpSpec) -> Vec<ObjectChange> {
    vec![ObjectChange::new(action, pseudo_object("Remote", name.unwrap_or(&mask_urls(&spec.create.path))))]
}

fn sends(request_spec: &spec::RequestSpec, spec: &HttpSpec) -> String {
    let to = spec.endpoint.url.as_ref().map(|url| format!(" to {url}")).unwrap_or_default();
    format!("sends {request_spec}{to}").replace(PLACEHOLDER, UNKNOWN)
}

fn spec_of(inputs: &Value) -> Result<HttpSpec, Failure> {
    HttpSpec::of(inputs).map_err(|mut failures| failures.swap_remove(0))
}

impl ResourceType for Http {
    fn describe(&self, config: &ResourceConfig) -> Result<Description, Vec<Failure>> {
        HttpSpec::of(&config.inputs)?;
        Ok(description(text(&config.inputs, "name").map(str::to_owned), outputs(&config.inputs, None)))
    }
}

#[async_trait]
impl Managed for Http {
    async fn plan(&self, cluster: &ClusterContext, request: &PlanRequest) -> Result<PlanResponse, Failure> {
        plan::plan(cluster, request).await
    }

    async fn plan_removal(
        &self,
        cluster: &ClusterContext,
        &RemovalRequest { record, key, .. }: &RemovalRequest<'_>,
    ) -> Result<Removal, Failure> {
        let Some(known) = StoredState::of(Some(record), key)? else { return Ok(forget("it was never made")) };
        let Some(delete) = &known.spec.delete else { return Ok(forget(NO_DELETE)) };
        let Some(client) = Client::of(cluster, &known.spec)? else { return Ok(forget(SKIPPED)) };
        if known.object.is_none() && !known.spec.can_search() {
            return Ok(forget("its creation was never confirmed, and no `read` can find it"));
        }
        let (objects, notes) =
            (object_changes(Action::Delete, record.identity.as_deref(), &known.spec), vec![sends(delete, &known.spec)]);
        Ok(removal_running(objects, notes, Delete { client, known, timeout: recorded_timeout(record) }))
    }

    async fn render_offline(
        &self,
        _: &RunContext,
        config: &ResourceConfig,
        render_options: RenderOptions,
    ) -> Result<OfflineRender, Failure> {
        let spec = spec_of(&config.inputs)?;
        let on_removal = spec
            .delete
            .as_ref()
            .map_or(OnRemoval::Leaves(NO_DELETE.into()), |delete| OnRemoval::DeletesWithNote(sends(delete, &spec)));
        let caveat = "a change that `update` cannot send recreates it, after any `delete`";
        Ok(OfflineRender {
            title: Some(sends(&spec.create, &spec)),
            caveats: Vec::from_iter(render_options.is_update.then(|| caveat.to_owned())),
            rendered_objects: Some(Vec::new()),
            on_removal,
            ..OfflineRender::default()
        })
    }
}

struct Delete {
    client: Client,
    known: StoredState,
    timeout: Duration,
}

#[async_trait]
impl Operation for Delete {
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let remote = RemoteObject {
            client: &self.client,
            spec: &self.known.spec,
            former_read: None,
            waiter: &Waiter::new(self.timeout, step.progress),
        };
        let help = "it is sent as it was last applied, so apply a new address or login first; if that API is gone for good, forget this with `egs state rm`";
        remote.delete(self.known.object.as_ref()).await.map_err(|error| error.help(help))?;
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_record_from_a_released_version_is_read() {
        let stored: Json =
            serde_json::from_str(include_str!("../../../../fixtures/state/v1-http/unsealed.json")).unwrap();
        assert_eq!(json!(StoredState::deserialize(&stored).unwrap()), stored);
    }
}
