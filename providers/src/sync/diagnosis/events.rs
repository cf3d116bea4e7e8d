//! Finds the Kubernetes events that explain why an object is not ready.

use serde_json::Value as Json;

use super::{cause, pods};
use crate::cluster::Api;

const MAX_EVENTS: usize = 3;

pub(super) fn time_of(event: &Json) -> Option<&str> {
    event["lastTimestamp"].as_str().or(event["eventTime"].as_str())
}

/// Returns the events of a live object, oldest first.
pub(super) async fn of(api: &Api, live: &Json) -> Vec<Json> {
    let uid = live["metadata"]["uid"].as_str().unwrap_or_default();
    let namespace = live["metadata"]["namespace"].as_str().unwrap_or("default");
    let mut events = api.list_where("Event", namespace, &format!("involvedObject.uid={uid}")).await.unwrap_or_default();
    events.sort_by(|a, b| time_of(a).cmp(&time_of(b)));
    events
}

/// Whether the Job controller has recorded an event that says this Job failed.
pub(crate) async fn has_failure_event(api: &Api, job: &Json) -> bool {
    const REASONS: [&str; 5] =
        ["BackoffLimitExceeded", "DeadlineExceeded", "PodFailurePolicy", "MaxFailedIndexesExceeded", "FailedIndexes"];
    of(api, job).await.iter().any(|event| REASONS.iter().any(|reason| event["reason"] == *reason))
}

/// Returns one line for each of the latest events that are relevant to the object's state.
pub(super) async fn lines(api: &Api, live: &Json) -> Vec<String> {
    let events = of(api, live).await;
    let mut lines =
        Vec::from_iter(events.iter().filter(|it| is_relevant(it, live)).map(|it| format!("event {}", cause(it))));
    lines.dedup();
    lines.split_off(lines.len().saturating_sub(MAX_EVENTS))
}

fn is_relevant(event: &Json, live: &Json) -> bool {
    match live["kind"].as_str() {
        // A PVC that waits for its provisioner gets only `Normal` events.
        Some("PersistentVolumeClaim") => true,
        Some("Pod") => event["type"] == "Warning" && is_relevant_to_pod(event, live),
        _ => event["type"] == "Warning",
    }
}

/// Whether a warning explains the pod's current state. A warning about a startup stage that the pod has passed, or
/// about a healthy container, does not.
fn is_relevant_to_pod(event: &Json, pod: &Json) -> bool {
    let path = event["involvedObject"]["fieldPath"].as_str().unwrap_or_default();
    let name = path.split_once('{').and_then(|(_, rest)| rest.strip_suffix('}'));
    let subjects = || pods::containers(pod).filter(|container| name.is_none_or(|name| container["name"] == name));
    let waits_for = |container: &Json, word: &str| {
        container["state"]["waiting"]["reason"].as_str().is_some_and(|it| it.contains(word))
    };
    let has_begun =
        |container: &Json| container["state"]["waiting"].is_null() || container["lastState"]["terminated"].is_object();
    let is_healthy = |container: &Json| container["ready"] == true && container["lastState"]["terminated"].is_null();
    match event["reason"].as_str().unwrap_or_default() {
        "FailedScheduling" => pod["spec"]["nodeName"].is_null(),
        "FailedToRetrieveImagePullSecret" => subjects().any(|container| waits_for(container, "Image")),
        "FailedMount" | "FailedAttachVolume" | "FailedMapVolume" | "FailedCreatePodSandBox" | "NetworkNotReady" => {
            !subjects().any(|container| has_begun(container) || waits_for(container, "Image"))
        }
        "DNSConfigForming" | "MissingClusterDNS" => false,
        // The kubelet uses this reason when it cannot pull, create or start a container.
        "Failed" if name.is_some() => subjects().any(|container| {
            let could_not_start =
                [&container["state"], &container["lastState"]].map(|it| it["terminated"]["reason"] == "StartError");
            !has_begun(container)
                || waits_for(container, "Err")
                || waits_for(container, "Image")
                || could_not_start.contains(&true)
        }),
        _ => name.is_none() || !subjects().all(is_healthy),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_warning_is_relevant_only_while_its_stage_blocks_the_pod() {
        let waiting = |reason: &str| json!({"name": "main", "state": {"waiting": {"reason": reason}}});
        let mut crashing = waiting("CrashLoopBackOff");
        crashing["lastState"] = json!({"terminated": {"exitCode": 1, "reason": "Error"}});
        let (pulling, creating) = (waiting("ImagePullBackOff"), waiting("ContainerCreating"));
        let unready = json!({"name": "main", "ready": false, "state": {"running": {}}});
        let healthy = json!({"name": "main", "ready": true, "state": {"running": {}}});
        for (reason, path, container, expected) in [
            ("FailedToRetrieveImagePullSecret", "", &pulling, true),
            ("FailedToRetrieveImagePullSecret", "", &crashing, false),
            ("FailedScheduling", "", &crashing, false),
            ("FailedMount", "", &creating, true),
            ("FailedMount", "", &crashing, false),
            ("FailedMount", "", &pulling, false),
            ("DNSConfigForming", "", &crashing, false),
            ("Failed", "spec.containers{main}", &pulling, true),
            ("Failed", "spec.containers{main}", &crashing, false),
            ("BackOff", "spec.containers{main}", &crashing, true),
            ("Unhealthy", "spec.containers{main}", &unready, true),
            ("Unhealthy", "spec.containers{main}", &healthy, false),
            ("Evicted", "", &healthy, true),
        ] {
            let event = json!({"type": "Warning", "reason": reason, "involvedObject": {"fieldPath": path}});
            let pod = json!({"kind": "Pod", "spec": {"nodeName": "a"}, "status": {"containerStatuses": [container]}});
            assert_eq!(is_relevant(&event, &pod), expected, "{reason} of {container}");
        }
    }
}
