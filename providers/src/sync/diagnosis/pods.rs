//! Finds the pod that keeps a workload from being ready, and describes what is wrong with that pod.

use egs_state::Object;
use serde_json::Value as Json;

use super::{cause, events, indented, logs};
use crate::cluster::{Api, Query};
use crate::object::{self, each};

/// Returns the statuses of a pod's init containers and containers.
pub(crate) fn containers(pod: &Json) -> impl Iterator<Item = &Json> {
    each(&pod["status"]["initContainerStatuses"]).chain(each(&pod["status"]["containerStatuses"]))
}

/// Returns the PVCs that a pod mounts.
pub(super) fn claims(pod: &Json) -> impl Iterator<Item = Object> {
    let names =
        each(&pod["spec"]["volumes"]).filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str());
    names.map(|name| object::core("PersistentVolumeClaim", pod["metadata"]["namespace"].as_str(), name))
}

/// Returns the current pods of a workload, oldest first.
pub(crate) async fn of(api: &Api, workload: &Json) -> Vec<Json> {
    let is_a_controller = workload["kind"] != "Pod" && object::is_workload(&object::named(workload));
    let Some(labels) = object::pod_selector(workload).filter(|_| is_a_controller) else { return Vec::new() };
    let pods = object::core("Pod", workload["metadata"]["namespace"].as_str(), "");
    let query = Query { name: None, labels: Some(labels), ..Query::from(&pods) };
    let mut pods = api.list(&query).await.ok().flatten().map(|listing| listing.items).unwrap_or_default();
    pods.retain(|pod| !object::is_terminating(pod) && object::is_pod_of(&object::named(workload), pod));
    pods.sort_by_key(object::created);
    pods
}

/// Returns the newest pod that is not ready or has restarted, and prefers a pod whose status gives a reason.
pub(super) async fn blocking_pod(api: &Api, workload: &Json) -> Option<Json> {
    let is_unfinished = |pod: &Json| workload["kind"] == "Job" && pod["status"]["phase"] == "Running";
    let is_unready = |pod: &Json| object::readiness(pod).reason().is_some() || is_unfinished(pod);
    // A container in a crash loop can be ready between its exits.
    let suspects =
        of(api, workload).await.into_iter().filter(|pod| is_unready(pod) || containers(pod).any(has_restarted));
    suspects.max_by_key(|pod| (is_unready(pod), reason(pod).is_some()))
}

fn has_restarted(container: &Json) -> bool {
    container["lastState"]["terminated"].is_object()
}

fn unscheduled(pod: &Json) -> Option<&Json> {
    each(&pod["status"]["conditions"])
        .find(|condition| condition["type"] == "PodScheduled" && condition["status"] == "False")
}

/// Returns the `waiting` or `terminated` state that keeps a container from being ready, if there is one.
fn failure_state(container: &Json) -> Option<&Json> {
    let (waiting, ended) = (&container["state"]["waiting"], &container["state"]["terminated"]);
    let is_starting = matches!(waiting["reason"].as_str(), None | Some("PodInitializing" | "ContainerCreating"));
    if is_starting {
        Some(ended).filter(|ended| ended["exitCode"].as_i64().is_some_and(|code| code != 0))
    } else {
        Some(waiting)
    }
}

/// Returns the reason why a pod is not ready, such as `Unschedulable` or `ImagePullBackOff`.
pub(crate) fn reason(pod: &Json) -> Option<String> {
    Some(unscheduled(pod).or_else(|| containers(pod).find_map(failure_state))?["reason"].as_str()?.to_owned())
}

/// Describes an unready pod: its scheduling, containers, events, PVCs and last log lines, with secrets redacted.
pub(super) async fn details(api: &Api, pod: &Json) -> Vec<String> {
    let mut lines = Vec::from_iter(unscheduled(pod).map(cause));
    lines.extend(pod["status"]["reason"].is_string().then(|| cause(&pod["status"])));
    for (container, state) in containers(pod).filter_map(|container| Some((container, failure_state(container)?))) {
        let ended =
            [state, &container["lastState"]["terminated"]].into_iter().find(|state| state["exitCode"].is_number());
        let code = ended.map(|ended| format!(", exit code {}", ended["exitCode"])).unwrap_or_default();
        // A termination message may be a copy of the log, so it is omitted. The log is added below, and redacted.
        let description = if state["exitCode"].is_number() {
            state["reason"].as_str().unwrap_or("Error").into()
        } else {
            cause(state)
        };
        lines.push(format!("container {}: {description}{code}", container["name"].as_str().unwrap_or_default()));
    }
    lines.extend(events::lines(api, pod).await);
    for claim in claims(pod) {
        if let Ok(Some(live)) = api.get(&claim).await
            && let Some(reason) = object::readiness(&live).reason()
        {
            lines.push(format!("{claim} {reason}"));
            lines.extend(indented(events::lines(api, &live).await));
        }
    }
    let has_run = |container: &&Json| container["state"]["waiting"].is_null() || has_restarted(container);
    let is_done = |container: &Json| container["state"]["terminated"]["exitCode"] == 0;
    let ran = containers(pod).filter(has_run).filter(|container| !is_done(container));
    if let Some(container) =
        ran.min_by_key(|container| (failure_state(container).is_none(), container["ready"] == true))
    {
        lines.extend(logs::last_lines(api, pod, container).await);
    }
    logs::without_secrets(api, pod, lines).await
}
