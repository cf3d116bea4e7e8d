//! Takes a pod through its life without running it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{Container, Event, PersistentVolumeClaim, Pod, PodSpec};
use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::runtime::controller::Action;
use kube::{Api, Resource, ResourceExt};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::volumes::NEVER_BOUND;
use super::{Simulator, nodes, now};

/// An image with one of these in its name cannot be pulled: for no stated reason, or because it does not exist.
const NEVER_READY: &str = "never-ready";
const NO_SUCH_IMAGE: &str = "no-such-image";
const NEVER_SCHEDULED: &str = "never-scheduled";
const ALWAYS_FAILS: &str = "always-fails";

/// When each starting pod was first seen. Its own timestamps are only good to the second.
pub(super) struct Starts {
    delay: Duration,
    seen: Mutex<HashMap<String, Instant>>,
}

impl Starts {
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
    let Some(spec) = pod.spec.as_ref().filter(|_| !has_started(&pod)) else { return Ok(Action::await_change()) };

    let remaining = simulator.starts.remaining(&pod);
    if let Some(obstacle) = obstacle(&pod, spec, &simulator).await? {
        if pod.status.as_ref().is_none_or(|status| status.conditions.is_none()) {
            let message = format!("0/{} nodes are available: {obstacle}.", nodes::NAMES.len());
            let condition =
                json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
            simulator.set_status(&*pod, json!({"conditions": [condition]})).await?;
            warn(&pod, "FailedScheduling", &message, &simulator).await?;
        }
    } else if spec.node_name.is_none() {
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": name, "uid": pod.uid()},
            "target": {"kind": "Node", "name": node_for(&name, spec)},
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

/// Why it gets no node.
async fn obstacle(pod: &Pod, spec: &PodSpec, simulator: &Simulator) -> kube::Result<Option<&'static str>> {
    if spec.node_name.is_some() {
        return Ok(None);
    }
    let claims =
        Api::<PersistentVolumeClaim>::namespaced(simulator.client.clone(), &pod.namespace().unwrap_or_default());
    for source in spec.volumes.iter().flatten().filter_map(|volume| volume.persistent_volume_claim.as_ref()) {
        let class = claims.get_opt(&source.claim_name).await?.and_then(|claim| claim.spec?.storage_class_name);
        if class.as_deref() == Some(NEVER_BOUND) {
            return Ok(Some("pod has unbound immediate PersistentVolumeClaims"));
        }
    }
    Ok(containers(spec).any(|container| is_named(container, NEVER_SCHEDULED)).then_some("Insufficient nvidia.com/gpu"))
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

/// A pod's status is written once, so that a test may go on to change it.
fn has_started(pod: &Pod) -> bool {
    pod.status.as_ref().is_some_and(|status| {
        status.start_time.is_some() || status.phase.as_deref().is_some_and(|phase| phase != "Pending")
    })
}

fn node_for<'a>(pod: &str, spec: &'a PodSpec) -> &'a str {
    pinned_node(spec).unwrap_or(nodes::NAMES[pod.bytes().map(usize::from).sum::<usize>() % nodes::NAMES.len()])
}

/// A DaemonSet names each pod's node in an affinity, and replaces a pod that lands elsewhere.
fn pinned_node(spec: &PodSpec) -> Option<&str> {
    let affinity = spec.affinity.as_ref()?.node_affinity.as_ref()?;
    let terms = &affinity.required_during_scheduling_ignored_during_execution.as_ref()?.node_selector_terms;
    let mut fields = terms.iter().flat_map(|term| term.match_fields.iter().flatten());
    let field = fields.find(|field| field.key == "metadata.name" && field.operator == "In")?;
    field.values.as_ref()?.first().map(String::as_str)
}

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Running,
    Succeeded,
    CannotPull,
    Failed,
    Crashing,
}

impl Outcome {
    fn of(spec: &PodSpec) -> Self {
        if containers(spec).any(cannot_be_pulled) {
            Self::CannotPull
        } else if containers(spec).any(|container| is_named(container, ALWAYS_FAILS)) {
            if spec.restart_policy.as_deref() == Some("Never") { Self::Failed } else { Self::Crashing }
        } else if matches!(spec.restart_policy.as_deref(), Some("Never" | "OnFailure")) {
            Self::Succeeded
        } else {
            Self::Running
        }
    }

    /// It has no pod IP, so Services get no endpoints and the API server has nothing to dial.
    fn status(self, spec: &PodSpec) -> Value {
        let phase = match self {
            Self::Running | Self::Crashing => "Running",
            Self::Failed => "Failed",
            Self::Succeeded => "Succeeded",
            Self::CannotPull => "Pending",
        };
        let condition = |kind: &str, holds: bool| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now()});
        let init_status = |container: &Container| match self {
            Self::Running if container.restart_policy.is_none() => Self::Succeeded.container_status(container),
            _ => self.container_status(container),
        };
        json!({
            "phase": phase,
            "startTime": now(),
            "conditions": [
                condition("PodScheduled", true),
                condition("Initialized", true),
                condition("ContainersReady", self == Self::Running),
                condition("Ready", self == Self::Running),
            ],
            "initContainerStatuses": spec.init_containers.iter().flatten().map(init_status).collect::<Value>(),
            "containerStatuses": spec.containers.iter().map(|each| self.container_status(each)).collect::<Value>(),
        })
    }

    fn container_status(self, container: &Container) -> Value {
        let image = container.image.as_deref().unwrap_or_default();
        let failure =
            json!({"terminated": {"exitCode": 1, "reason": "Error", "startedAt": now(), "finishedAt": now()}});
        let state = match self {
            Self::Failed => failure.clone(),
            Self::Crashing => {
                json!({"waiting": {"reason": "CrashLoopBackOff", "message": "back-off restarting failed container"}})
            }
            Self::Running => json!({"running": {"startedAt": now()}}),
            Self::Succeeded => {
                json!({"terminated": {"exitCode": 0, "reason": "Completed", "startedAt": now(), "finishedAt": now()}})
            }
            Self::CannotPull if cannot_be_pulled(container) => {
                json!({"waiting": {"reason": "ImagePullBackOff", "message": format!("Back-off pulling image {image:?}")}})
            }
            Self::CannotPull => json!({"waiting": {"reason": "PodInitializing"}}),
        };
        json!({
            "name": container.name,
            "image": image,
            "imageID": "",
            "ready": self == Self::Running,
            "started": self == Self::Running,
            "restartCount": u8::from(self == Self::Crashing),
            "lastState": if self == Self::Crashing { failure } else { json!({}) },
            "state": state,
        })
    }
}

fn cannot_be_pulled(container: &Container) -> bool {
    is_named(container, NEVER_READY) || is_named(container, NO_SUCH_IMAGE)
}

fn is_named(container: &Container, word: &str) -> bool {
    container.image.as_ref().is_some_and(|image| image.contains(word))
}

fn containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    spec.containers.iter().chain(spec.init_containers.iter().flatten())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(restart_policy: &str, image: &str) -> Value {
        let spec = json!({"restartPolicy": restart_policy, "containers": [{"name": "main", "image": image}]});
        let spec = serde_json::from_value(spec).unwrap();
        Outcome::of(&spec).status(&spec)
    }

    #[test]
    fn a_server_becomes_ready_and_a_job_succeeds() {
        let server = status("Always", "app");
        assert_eq!((&server["phase"], &server["conditions"][3]["status"]), (&json!("Running"), &json!("True")));
        assert_eq!(status("OnFailure", "app")["phase"], "Succeeded");
    }

    #[test]
    fn a_never_ready_image_backs_off_even_in_a_job() {
        let status = status("Never", "app:never-ready");
        assert_eq!(status["phase"], "Pending");
        assert_eq!(status["containerStatuses"][0]["state"]["waiting"]["reason"], "ImagePullBackOff");
    }

    #[test]
    fn a_daemon_goes_to_its_own_node() {
        let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["elsewhere"]}]});
        let affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
        let spec = serde_json::from_value(json!({"containers": [], "affinity": {"nodeAffinity": affinity}})).unwrap();
        assert_eq!(node_for("daemon", &spec), "elsewhere");
    }
}
