//! Decides the final status of a simulated pod. Keywords in its image names select failures, so that tests can provoke
//! them.

use k8s_openapi::api::core::v1::{Container, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::SignedDuration;
use serde_json::{Value, json};

use super::now;

/// An image with `never-ready` in its name fails to pull for no stated reason. With `no-such-image`, an Event also says
/// that the image was not found.
const NEVER_READY: &str = "never-ready";
pub(super) const NO_SUCH_IMAGE: &str = "no-such-image";
pub(super) const NEVER_SCHEDULED: &str = "never-scheduled";
const ALWAYS_FAILS: &str = "always-fails";
/// A container whose image has `just-started` or `exits-soon` in its name reports its real start time. With
/// `exits-soon`, it crashes after [`SHORT_LIFE`].
const JUST_STARTED: &str = "just-started";
pub(super) const EXITS_SOON: &str = "exits-soon";
pub(super) const SHORT_LIFE: SignedDuration = SignedDuration::from_secs(4);
/// Any other running container reports that it started this long ago, so that egs does not wait to see whether it stays
/// up.
const BACKDATE: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Running,
    Succeeded,
    CannotPull,
    Failed,
    Crashing,
}

impl Outcome {
    pub fn of(spec: &PodSpec) -> Self {
        if containers(spec).any(cannot_be_pulled) {
            Self::CannotPull
        } else if containers(spec).any(|container| image_contains(container, ALWAYS_FAILS)) {
            if spec.restart_policy.as_deref() == Some("Never") { Self::Failed } else { Self::Crashing }
        } else if matches!(spec.restart_policy.as_deref(), Some("Never" | "OnFailure")) {
            Self::Succeeded
        } else {
            Self::Running
        }
    }

    /// Returns the pod's status. The status has no pod IP, so Services get no endpoints and the API server never
    /// connects to the pod.
    pub fn status(self, spec: &PodSpec) -> Value {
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
            Self::Running if image_contains(container, JUST_STARTED) || image_contains(container, EXITS_SOON) => {
                json!({"running": {"startedAt": now()}})
            }
            Self::Running => json!({"running": {"startedAt": Time(now().0 - BACKDATE)}}),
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
            "restartCount": if self == Self::Crashing { 3 } else { 0 },
            "lastState": if self == Self::Crashing { failure } else { json!({}) },
            "state": state,
        })
    }
}

fn cannot_be_pulled(container: &Container) -> bool {
    image_contains(container, NEVER_READY) || image_contains(container, NO_SUCH_IMAGE)
}

pub(super) fn image_contains(container: &Container, word: &str) -> bool {
    container.image.as_ref().is_some_and(|image| image.contains(word))
}

pub(super) fn containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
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
}
