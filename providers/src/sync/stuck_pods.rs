//! Deletes the StatefulSet pods that block a rollout.
//!
//! A StatefulSet replaces no pod until all its pods are ready. So a pod that a bad template has broken is never
//! replaced, even after the template is fixed.

use std::convert::Infallible;
use std::time::Duration;

use egs_engine::provider::{Effect, EffectKind, Step};
use egs_state::Object;
use serde_json::Value as Json;

use super::plan::SyncPlan;
use crate::cluster::{Api, DeleteOptions, Waiter};
use crate::object::{self, Owner, Readiness};
use crate::sync::diagnosis;

const POLL: Duration = Duration::from_secs(2);

/// An unready pod that its StatefulSet (`set`) may never replace.
#[derive(Clone)]
pub(crate) struct StuckPod {
    pod: Object,
    uid: String,
    set: Object,
}

/// Returns the unready pods of the StatefulSets in `objects` that are outdated, or that will be outdated because
/// `gets_new_template` is true for their StatefulSet.
pub(crate) async fn stuck_pods(
    api: &Api,
    objects: &[Object],
    gets_new_template: impl Fn(&Object) -> bool,
) -> Vec<StuckPod> {
    let mut stuck = Vec::new();
    for set in objects.iter().filter(|object| (&*object.api_version, &*object.kind) == ("apps/v1", "StatefulSet")) {
        // A StatefulSet that cannot be read is skipped, and the wait for readiness reports the cause.
        let Some(live) = api.get(set).await.ok().flatten().filter(is_rolling) else { continue };
        for pod in diagnosis::pods_of(api, &live).await {
            let is_its_own = matches!(object::owner_of(&pod), Some(Owner::Controller(owner)) if live["metadata"]["uid"] == owner.uid);
            let is_ready = matches!(object::readiness(&pod), Readiness::Ready);
            if is_its_own && !is_ready && (is_outdated(&pod, &live) || gets_new_template(set)) {
                stuck.extend(object::uid(&pod).map(|uid| StuckPod { pod: object::named(&pod), uid, set: set.clone() }));
            }
        }
    }
    stuck
}

impl SyncPlan {
    /// Finds the stuck pods of `objects` for a step that follows a failure, and shows in the plan that they may be
    /// deleted.
    pub async fn plan_stuck_pods(&mut self, api: &Api, objects: &[Object]) -> Vec<StuckPod> {
        let gets_new_template = |set: &Object| {
            let mut fields = self.changes.iter().filter(|change| change.object == *set).flat_map(|change| &change.diff);
            fields.any(|field| field.overlaps("spec.template"))
        };
        let stuck = stuck_pods(api, objects, gets_new_template).await;
        self.effects.extend(stuck.iter().map(|StuckPod { pod, set, .. }| {
            let detail = format!("it is deleted if it stays broken, since {set} would never replace it");
            Effect::new(EffectKind::Restart, pod.clone(), detail)
        }));
        stuck
    }
}

/// Returns the pods that the approved plan named.
pub(crate) fn approved_pods(pods: &[StuckPod], step: &Step<'_>) -> Vec<StuckPod> {
    pods.iter().filter(|stuck| step.effects.iter().any(|effect| effect.object == stuck.pod)).cloned().collect()
}

/// Deletes each of `pods` once it is both outdated and failing. The function never returns: it runs alongside the wait
/// for readiness, which reports any pod that stays stuck.
pub(crate) async fn delete_stuck_pods(api: &Api, pods: &[StuckPod], waiter: &Waiter<'_>) -> Infallible {
    let mut left = Vec::from_iter(pods);
    while !left.is_empty() {
        tokio::time::sleep(POLL).await;
        for stuck @ StuckPod { pod, uid, set } in std::mem::take(&mut left) {
            let (Ok(live), Ok(owner)) = (api.get(pod).await, api.get(set).await) else {
                left.push(stuck);
                continue;
            };
            let Some((live, owner)) = live.filter(|live| live["metadata"]["uid"] == *uid).zip(owner) else { continue };
            let is_observed = owner["status"]["observedGeneration"] == owner["metadata"]["generation"];
            let deletion = DeleteOptions { uid: Some(uid), ..DeleteOptions::default() };
            match diagnosis::pod_reason(&live).filter(|_| is_observed && is_outdated(&live, &owner)) {
                Some(reason) if api.delete_with(pod, deletion).await.is_ok() => {
                    waiter.warn(&format!("deleted {pod} ({reason}), which {set} would never have replaced"))
                }
                _ => left.push(stuck),
            }
        }
    }
    std::future::pending().await
}

fn is_outdated(pod: &Json, set: &Json) -> bool {
    pod["metadata"]["labels"]["controller-revision-hash"] != set["status"]["updateRevision"]
}

/// Whether the StatefulSet's update strategy replaces every pod.
fn is_rolling(set: &Json) -> bool {
    let strategy = &set["spec"]["updateStrategy"];
    strategy["type"] == "RollingUpdate" && strategy["rollingUpdate"]["partition"].as_u64().unwrap_or(0) == 0
}
