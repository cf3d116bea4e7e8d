//! The Kubernetes API calls of the stand-ins (the sandbox's simulated operators). The calls tolerate kinds that the
//! cluster does not serve yet.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::runtime::wait::{await_condition, conditions};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::cache::Change;
use super::rule::Kind;
use super::rule_engine::{Step, Verb};

const RECONNECT: Duration = Duration::from_millis(100);

/// Reports every change to the objects of a kind until the future is dropped, even while the kind's CRD is deleted and
/// recreated.
pub(super) async fn watch(client: Client, kind: Kind, report: impl Fn(Change)) {
    let resource = resource(&kind);
    let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
    loop {
        match api.list_metadata(&ListParams::default().limit(1)).await {
            Ok(_) => follow(api.clone(), &kind, &report).await,
            Err(kube::Error::Api(status)) if status.code == 404 => {
                report(Change::Listed(Vec::new()));
                let definitions = Api::<CustomResourceDefinition>::all(client.clone());
                let name = format!("{}.{}", resource.plural, resource.group);
                // The result is ignored, since the next list shows whether the kind is served.
                let _ = await_condition(definitions, &name, conditions::is_crd_established()).await;
            }
            Err(_) => {}
        }
        tokio::time::sleep(RECONNECT).await;
    }
}

/// Runs one watch, and returns at its first error.
async fn follow(api: Api<DynamicObject>, kind: &Kind, report: &impl Fn(Change)) {
    let plain = |mut object: DynamicObject| {
        object.metadata.managed_fields = None;
        let mut value: Value = json!(object);
        // The items of a list have no `apiVersion` or `kind`.
        value["apiVersion"] = json!(kind.api_version);
        value["kind"] = json!(kind.kind);
        value
    };
    let mut events = pin!(watcher::watcher(api, watcher::Config::default()));
    let mut listed = Vec::new();
    while let Some(Ok(event)) = events.next().await {
        match event {
            Event::Init => listed.clear(),
            Event::InitApply(object) => listed.push(plain(object)),
            Event::InitDone => report(Change::Listed(std::mem::take(&mut listed))),
            Event::Apply(object) => report(Change::Applied(plain(object))),
            Event::Delete(object) => report(Change::Deleted(plain(object))),
        }
    }
}

/// Performs one write, and returns whether it took effect. If not, the cause is temporary and the write should be
/// retried.
pub(super) async fn perform(client: &Client, step: &Step) -> kube::Result<bool> {
    let (resource, fields) = (resource(&step.object.kind), &step.object.fields);
    let name = fields["metadata"]["name"].as_str().unwrap_or_default();
    let api = match fields["metadata"]["namespace"].as_str() {
        Some(namespace) => Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    let outcome = match step.verb {
        Verb::Apply => {
            let manager = PatchParams::apply(&format!("stand-in-{}", step.rule_match.rule)).force();
            let written = api.patch(name, &manager, &Patch::Apply(fields)).await;
            written.map(|object| object.metadata.deletion_timestamp.is_none())
        }
        // Only a strategic merge patch merges a list of webhooks by name.
        Verb::Merge if fields["webhooks"].is_array() => {
            api.patch(name, &PatchParams::default(), &Patch::Strategic(fields)).await.map(|_| true)
        }
        Verb::Merge => api.patch(name, &PatchParams::default(), &Patch::Merge(fields)).await.map(|_| true),
        Verb::Status => match api.patch_status(name, &PatchParams::default(), &Patch::Merge(fields)).await {
            // Not every kind has a status subresource.
            Err(kube::Error::Api(status)) if status.code == 404 => {
                api.patch(name, &PatchParams::default(), &Patch::Merge(fields)).await.map(|_| true)
            }
            outcome => outcome.map(|_| true),
        },
        Verb::Delete => api.delete(name, &DeleteParams::background()).await.map(|_| true),
    };
    match outcome {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(step.verb != Verb::Apply),
        // A terminating namespace forbids new objects.
        Err(kube::Error::Api(status)) if status.is_conflict() || status.is_forbidden() => Ok(false),
        outcome => outcome,
    }
}

/// Returns the public keys for the cluster's ServiceAccount tokens.
pub(super) async fn signing_keys(client: &Client) -> kube::Result<Value> {
    let request = http::Request::get("/openid/v1/jwks").body(Vec::new()).map_err(kube::Error::HttpError)?;
    Ok(client.request::<Value>(request).await?["keys"].take())
}

/// Returns the API resource of a kind. The plural is guessed, because discovery does not list a CRD that is not
/// installed yet.
pub(super) fn resource(kind: &Kind) -> ApiResource {
    let (group, version) = kind.api_version.split_once('/').unwrap_or(("", &kind.api_version));
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, &kind.kind))
}
