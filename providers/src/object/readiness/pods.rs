//! Finds the pods of a workload's current revision, and their containers that have no readiness probe.

use std::time::Duration;

use egs_state::Object;
use k8s_openapi::jiff::Timestamp;
use serde_json::Value as Json;

use super::kind_of;
use crate::object::{each, is_terminating, named};

/// The margin for uptime: a start time is rounded down to the second, and the kubelet takes another second to report an
/// exit.
const REPORTING_LAG: Duration = Duration::from_secs(2);

/// A container without a readiness probe, which Kubernetes reports as ready as soon as it starts.
pub(crate) struct UnprobedContainer {
    pub pod: String,
    pub name: String,
    pub restarts: u64,
    /// When the container started, or `None` if it is not running.
    pub started: Option<Timestamp>,
}

impl UnprobedContainer {
    pub fn has_stayed_up(&self, span: Duration, now: Timestamp) -> bool {
        let uptime = |started| Duration::try_from(now.duration_since(started)).unwrap_or_default();
        span.is_zero() || self.started.is_some_and(|started| uptime(started) >= span + REPORTING_LAG)
    }

    pub fn problem(&self) -> String {
        format!("has a container that does not stay up ({} in {})", self.name, self.pod)
    }
}

pub(super) fn spec_of(live: &Json) -> &Json {
    if live["kind"] == "Pod" { &live["spec"] } else { &live["spec"]["template"]["spec"] }
}

/// Whether the workload replaces a pod only when someone deletes it.
pub(crate) fn keeps_old_pods(live: &Json) -> bool {
    kind_of(live).0 == "apps" && live["spec"]["updateStrategy"]["type"] == "OnDelete"
}

/// Returns a workload's selector in the syntax of the `labelSelector` query parameter.
pub(crate) fn pod_selector(workload: &Json) -> Option<String> {
    let selector = &workload["spec"]["selector"];
    let labels = selector["matchLabels"].as_object().into_iter().flatten();
    let labels = labels.filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?)));
    let expressions = each(&selector["matchExpressions"]).filter_map(|term| {
        let (key, values) = (term["key"].as_str()?, Vec::from_iter(each(&term["values"]).filter_map(Json::as_str)));
        Some(match term["operator"].as_str()? {
            "Exists" => key.to_owned(),
            "DoesNotExist" => format!("!{key}"),
            operator => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
        })
    });
    Some(Vec::from_iter(labels.chain(expressions)).join(",")).filter(|selector| !selector.is_empty())
}

/// Whether the workload owns the pod. Labels are not enough, because the selectors of two workloads may overlap.
pub(crate) fn is_pod_of(workload: &Object, pod: &Json) -> bool {
    let metadata = &pod["metadata"];
    let (kind, name) = match &*workload.kind {
        "Pod" => return *workload == named(pod),
        "Deployment" => {
            let hash = metadata["labels"]["pod-template-hash"].as_str().unwrap_or_default();
            ("ReplicaSet", format!("{}-{hash}", workload.name))
        }
        kind => (kind, workload.name.clone()),
    };
    metadata["namespace"].as_str() == workload.namespace.as_deref()
        && each(&metadata["ownerReferences"]).any(|owner| owner["kind"] == kind && owner["name"] == *name)
}

/// Whether a pod belongs to the workload's current revision and is meant to run. For a Deployment, the result is valid
/// only after its rollout has finished.
pub(super) fn is_current(workload: &Json, pod: &Json) -> bool {
    let labels = &pod["metadata"]["labels"];
    let is_new = match kind_of(workload).1 {
        "StatefulSet" => labels["controller-revision-hash"] == workload["status"]["updateRevision"],
        "DaemonSet" if keeps_old_pods(workload) => {
            let generation = &workload["metadata"]["annotations"]["deprecated.daemonset.template.generation"];
            labels["pod-template-generation"] == *generation
        }
        _ => true,
    };
    let has_ended = matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
    is_new && !has_ended && !is_terminating(pod) && is_pod_of(&named(workload), pod)
}

pub(super) fn is_running(pod: &Json) -> bool {
    let mut containers = each(&pod["status"]["containerStatuses"]);
    pod["status"]["phase"] == "Running" && containers.all(|container| container["state"]["running"].is_object())
}

/// Returns the containers and sidecars that have no readiness probe. A startup probe does not count, because it checks
/// only the start.
fn without_probe(spec: &Json) -> impl Iterator<Item = &Json> {
    let sidecars = each(&spec["initContainers"]).filter(|container| container["restartPolicy"] == "Always");
    each(&spec["containers"]).chain(sidecars).filter(|container| container["readinessProbe"].is_null())
}

/// Whether the object's pods are meant to keep running, and have a container without a readiness probe.
pub(crate) fn lacks_a_probe(live: &Json) -> bool {
    let keeps_running = matches!(kind_of(live), ("apps", _) | ("", "Pod")) && live["spec"]["paused"] != true;
    keeps_running && without_probe(spec_of(live)).next().is_some()
}

/// Returns the containers without a readiness probe in the pods of the current revision. A container that has completed
/// is left out if its pod's restart policy allows that.
pub(crate) fn unprobed_containers(workload: &Json, pods: &[Json]) -> Vec<UnprobedContainer> {
    let mut found = Vec::new();
    for pod in pods.iter().filter(|pod| lacks_a_probe(workload) && is_current(workload, pod)) {
        let may_complete = matches!(pod["spec"]["restartPolicy"].as_str(), Some("Never" | "OnFailure"));
        let statuses = each(&pod["status"]["containerStatuses"]).chain(each(&pod["status"]["initContainerStatuses"]));
        for status in statuses.filter(|status| without_probe(&pod["spec"]).any(|it| it["name"] == status["name"])) {
            if !(may_complete && status["state"]["terminated"]["exitCode"] == 0) {
                found.push(UnprobedContainer {
                    pod: named(pod).name,
                    name: status["name"].as_str().unwrap_or_default().to_owned(),
                    restarts: status["restartCount"].as_u64().unwrap_or(0),
                    started: status["state"]["running"]["startedAt"].as_str().and_then(|time| time.parse().ok()),
                });
            }
        }
    }
    found
}
