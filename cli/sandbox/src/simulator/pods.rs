//! Simulates the scheduler and the kubelet: binds each pod to a node, sets its status and completes its deletion,
//! without running any container.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{Event, PersistentVolumeClaim, Pod, PodSpec};
use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::runtime::controller::Action;
use kube::{Api, Resource, ResourceExt};
use serde::de::IgnoredAny;
use serde_json::json;

use super::outcome::{EXITS_SOON, NEVER_SCHEDULED, NO_SUCH_IMAGE, Outcome, SHORT_LIFE, containers, image_contains};
use super::volumes::NEVER_BOUND;
use super::{Simulator, gpus, nodes, now, volumes};

const NO_GPU: &str = "Insufficient nvidia.com/gpu";

/// Records when each starting pod was first seen, since a pod's own timestamps only have a resolution of seconds.
pub(super) struct StartTimes {
    delay: Duration,
    seen: Mutex<HashMap<String, Instant>>,
}

impl StartTimes {
    pub fn new(delay: Duration) -> Self {
        Self { delay, seen: Mutex::default() }
    }

    fn remaining(&self, pod: &Pod) -> Duration {
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        seen.retain(|_, since| since.elapsed().saturating_sub(self.delay) < Duration::from_secs(60));
        self.delay.saturating_sub(seen.entry(pod.uid().unwrap_or_default()).or_insert_with(Instant::now).elapsed())
    }
}

pub(super) async fn reconcile(pod: Arc<Pod>, simulator: Arc<Simulator>) -> kube::Result<Action> {
    let (api, name) = (simulator.api_for(&*pod), pod.name_any());
    if pod.metadata.deletion_timestamp.is_some() {
        if pod.metadata.deletion_grace_period_seconds != Some(0) {
            let same_pod = Preconditions { uid: pod.uid(), resource_version: None };
            api.delete(&name, &DeleteParams::default().grace_period(0).preconditions(same_pod)).await?;
        }
        return Ok(Action::await_change());
    }
    let Some(spec) = &pod.spec else { return Ok(Action::await_change()) };
    if has_started(&pod) {
        return crash_when_due(&pod, spec, &simulator).await;
    }

    let remaining = simulator.start_times.remaining(&pod);
    let needs_gpu_node = simulator.has_gpus
        && spec.node_name.is_none()
        && pinned_node(spec).is_none()
        && gpus::requested(spec).is_some();
    let gpu_node = if needs_gpu_node { gpus::free_node(&simulator.client, spec).await? } else { None };
    let lacks_gpus = needs_gpu_node && gpu_node.is_none();
    if let Some(reason) = unschedulable_reason(&pod, spec, &simulator).await?.or(lacks_gpus.then_some(NO_GPU)) {
        if pod.status.as_ref().is_none_or(|status| status.conditions.is_none()) {
            let message = format!("0/{} nodes are available: {reason}.", nodes::NAMES.len());
            let condition =
                json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
            simulator.set_status(&*pod, json!({"conditions": [condition]})).await?;
            warn(&pod, "FailedScheduling", &message, &simulator).await?;
        }
        if lacks_gpus {
            return Ok(Action::requeue(super::RETRY));
        }
    } else if spec.node_name.is_none() {
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": name, "uid": pod.uid()},
            "target": {"kind": "Node", "name": gpu_node.as_deref().unwrap_or(node_for(&name, spec))},
        });
        api.create_subresource::<_, IgnoredAny>("binding", &name, &PostParams::default(), &binding).await?;
    } else if remaining.is_zero() {
        simulator.set_status(&*pod, Outcome::of(spec).status(spec)).await?;
        if let Some(image) = containers(spec).filter_map(|it| it.image.as_ref()).find(|it| it.contains(NO_SUCH_IMAGE)) {
            warn(&pod, "Failed", &format!("Failed to pull image {image:?}: {image}: not found"), &simulator).await?;
        }
    } else {
        return Ok(Action::requeue(remaining));
    }
    Ok(Action::await_change())
}

async fn crash_when_due(pod: &Pod, spec: &PodSpec, simulator: &Simulator) -> kube::Result<Action> {
    let statuses = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    let mut short_lived = statuses.filter(|status| status.image.contains(EXITS_SOON));
    let Some(started) = short_lived.find_map(|status| status.state.as_ref()?.running.as_ref()?.started_at.as_ref())
    else {
        return Ok(Action::await_change());
    };
    if let Ok(remaining) = Duration::try_from(SHORT_LIFE - now().0.duration_since(started.0)) {
        return Ok(Action::requeue(remaining));
    }
    simulator.set_status(pod, Outcome::Crashing.status(spec)).await?;
    Ok(Action::await_change())
}

/// Returns why the pod cannot be scheduled, if it cannot.
async fn unschedulable_reason(pod: &Pod, spec: &PodSpec, simulator: &Simulator) -> kube::Result<Option<&'static str>> {
    if spec.node_name.is_some() {
        return Ok(None);
    }
    let claims =
        Api::<PersistentVolumeClaim>::namespaced(simulator.client.clone(), &pod.namespace().unwrap_or_default());
    for source in spec.volumes.iter().flatten().filter_map(|volume| volume.persistent_volume_claim.as_ref()) {
        let Some(claim) = claims.get_opt(&source.claim_name).await? else { continue };
        if claim.spec.as_ref().and_then(|spec| spec.storage_class_name.as_deref()) == Some(NEVER_BOUND) {
            return Ok(Some("pod has unbound immediate PersistentVolumeClaims"));
        }
        volumes::select_node(&claim, node_for(&pod.name_any(), spec), simulator).await?;
    }
    Ok(containers(spec).any(|container| image_contains(container, NEVER_SCHEDULED)).then_some(NO_GPU))
}

async fn warn(pod: &Pod, reason: &str, message: &str, simulator: &Simulator) -> kube::Result<()> {
    let event = json!({
        "metadata": {"generateName": format!("{}-", pod.name_any())},
        "involvedObject": pod.object_ref(&()),
        "type": "Warning", "reason": reason, "message": message, "lastTimestamp": now(),
    });
    let event: Event = serde_json::from_value(event).map_err(kube::Error::SerdeError)?;
    let events = Api::namespaced(simulator.client.clone(), &pod.namespace().unwrap_or_default());
    events.create(&PostParams::default(), &event).await.map(drop)
}

/// Whether the pod's status has been set. The simulator sets it only once, so that a test can change it afterwards.
fn has_started(pod: &Pod) -> bool {
    pod.status.as_ref().is_some_and(|status| {
        status.start_time.is_some() || status.phase.as_deref().is_some_and(|phase| phase != "Pending")
    })
}

fn node_for<'a>(pod: &str, spec: &'a PodSpec) -> &'a str {
    pinned_node(spec).unwrap_or(nodes::NAMES[pod.bytes().map(usize::from).sum::<usize>() % nodes::NAMES.len()])
}

/// Returns the node that the pod's affinity names. A DaemonSet pins each pod in this way, and replaces a pod that lands
/// elsewhere.
fn pinned_node(spec: &PodSpec) -> Option<&str> {
    let affinity = spec.affinity.as_ref()?.node_affinity.as_ref()?;
    let terms = &affinity.required_during_scheduling_ignored_during_execution.as_ref()?.node_selector_terms;
    let mut fields = terms.iter().flat_map(|term| term.match_fields.iter().flatten());
    let field = fields.find(|field| field.key == "metadata.name" && field.operator == "In")?;
    field.values.as_ref()?.first().map(String::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_daemon_goes_to_its_own_node() {
        let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["elsewhere"]}]});
        let affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
        let spec = serde_json::from_value(json!({"containers": [], "affinity": {"nodeAffinity": affinity}})).unwrap();
        assert_eq!(node_for("daemon", &spec), "elsewhere");
    }
}
