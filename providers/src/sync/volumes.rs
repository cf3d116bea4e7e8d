//! What a change does to PersistentVolumeClaims that it does not name.

use egs_engine::provider::ObjectChange;
use egs_engine::{Action, Diagnostic};
use egs_state::Object;
use serde_json::Value as Json;

use crate::cluster::{Api, Query};
use crate::object::{self, each};

const CLAIM: &str = "PersistentVolumeClaim";

/// The claims that a StatefulSet deletes as it loses pods.
pub(super) fn lost_in_scaling(set: &Object, live: &Json, after: &Json) -> Vec<ObjectChange> {
    let ordinals = |set: &Json| {
        let first = set["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
        first..first.saturating_add(set["spec"]["replicas"].as_u64().unwrap_or(1))
    };
    if live.is_null() || after["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] != "Delete" {
        return Vec::new();
    }
    let templates = || each(&live["spec"]["volumeClaimTemplates"]).filter_map(|it| it["metadata"]["name"].as_str());
    let gone = ordinals(live).filter(|ordinal| !ordinals(after).contains(ordinal));
    let names = gone.flat_map(|ordinal| templates().map(move |name| format!("{name}-{}-{ordinal}", set.name)));
    let deletion = |name: String| ObjectChange {
        note: Some(format!("{set} deletes it when it is scaled down")),
        ..object::change(Action::Delete, &object::core(CLAIM, set.namespace.as_deref(), &name))
    };
    names.map(deletion).collect()
}

/// A mounted claim would not go until its pods did, at some later time that nobody has approved.
pub(super) async fn check_is_replaceable(
    api: &Api,
    claim: &Object,
    live: &Json,
    fields: &str,
) -> Result<(), Diagnostic> {
    if claim.kind != CLAIM {
        return Ok(());
    }
    let refusal = |why: String| Diagnostic::error(format!("{claim} must be replaced to change {fields}, and {why}"));
    if live["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep" {
        return Err(refusal("is marked to be kept".into()).help("undo the change, or give the new claim another name"));
    }
    let query = Query { kind: "Pod".into(), name: None, ..Query::from(claim) };
    let pods = api.list(&query).await.map_err(|error| error.on("list", "Pod"))?.map(|listing| listing.items);
    let mounts = |pod: &&Json| {
        each(&pod["spec"]["volumes"]).any(|volume| volume["persistentVolumeClaim"]["claimName"] == *claim.name)
    };
    let Some(pod) = pods.iter().flatten().find(mounts) else { return Ok(()) };
    Err(refusal(format!("the pod {} mounts it", pod["metadata"]["name"].as_str().unwrap_or_default()))
        .help("undo the change, give the new claim another name, or first apply a change that stops its pods"))
}
