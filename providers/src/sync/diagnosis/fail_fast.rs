//! Ends a wait for readiness early when only a person can fix the problem, such as a missing image or storage class.
//!
//! A pod that crashes or cannot be scheduled does not end the wait, since a dependency or a node may still be starting.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use egs_engine::Diagnostic;
use egs_state::Object;
use serde_json::Value as Json;
use tokio::time::Instant;

use super::{events, pods};
use crate::cluster::{Api, Waiter};
use crate::object::{self, ObjectKey};

const POLL: Duration = Duration::from_secs(2);
const NO_SUCH_IMAGE: [&str; 4] = ["not found", "manifest unknown", "name unknown", "does not exist"];
/// Pull errors that come from the node and not from the registry, although the container runtime words them as "not
/// found" too.
const NODE_ERRORS: [&str; 4] = ["lease does not", "content digest", "parent snapshot", "no match for platform"];
const NO_ACCESS: [&str; 5] =
    ["unauthorized", "access denied", "403 forbidden", "no basic auth", "authorization failed"];

/// A description of a fault, and how long the fault must last before the wait fails. The delay allows for an image, a
/// pull secret or a storage class that is about to be created.
type Fault = (String, Duration);

/// Runs `wait`, but fails early if one of the `awaited` objects has a fault that waiting cannot fix.
pub(crate) async fn fail_fast<T>(
    api: &Api,
    awaited: &[Object],
    waiter: &Waiter<'_>,
    wait: impl Future<Output = Result<T, Diagnostic>>,
) -> Result<T, Diagnostic> {
    let watch = async {
        let mut first_seen = HashMap::new();
        loop {
            tokio::time::sleep(POLL).await;
            let faults = faults(api, awaited, waiter).await;
            first_seen.retain(|fault: &String, _| faults.iter().any(|(other, _)| other == fault));
            for (fault, grace) in faults {
                if first_seen.entry(fault.clone()).or_insert_with(Instant::now).elapsed() >= grace {
                    return Diagnostic::error(format!("waiting cannot help: {fault}"))
                        .help("fix that, then run egs again");
                }
            }
        }
    };
    tokio::select! { outcome = wait => outcome, error = watch => Err(error) }
}

async fn faults(api: &Api, awaited: &[Object], waiter: &Waiter<'_>) -> Vec<Fault> {
    let (mut faults, mut claims) =
        (Vec::new(), BTreeSet::from_iter(awaited.iter().filter(|it| object::is_volume(it)).cloned()));
    let workloads = || awaited.iter().filter(|object| object::is_workload(object));
    // Pods older than this wait are ignored. They may be about to be replaced, or to retry with what egs has just
    // fixed.
    let began = api.transport.time_before(waiter.elapsed());
    for namespace in BTreeSet::from_iter(workloads().filter_map(|object| object.namespace.as_deref())) {
        for pod in api.list_where("Pod", namespace, "status.phase=Pending").await.unwrap_or_default() {
            let is_new = !object::is_terminating(&pod) && object::created(&pod).is_some_and(|created| created >= began);
            if let Some(workload) = workloads().find(|workload| is_new && object::is_pod_of(workload, &pod)) {
                faults.extend(image_fault(api, workload, &pod).await);
                claims.extend(pods::claims(&pod));
            }
        }
    }
    for claim in claims {
        faults.extend(storage_class_fault(api, &claim, waiter).await);
    }
    faults
}

async fn image_fault(api: &Api, workload: &Object, pod: &Json) -> Option<Fault> {
    let (container, reason) = pods::containers(pod).find_map(|container| {
        let reason = container["state"]["waiting"]["reason"].as_str()?;
        reason.contains("Image").then_some((container, reason))
    })?;
    let fault =
        |what: &str| format!("the image {} of {workload} {what}", container["image"].as_str().unwrap_or_default());
    match reason {
        "InvalidImageName" => return Some((fault("has no valid name"), Duration::ZERO)),
        "ErrImageNeverPull" => return Some((fault("is not on its node, and may not be pulled"), Duration::ZERO)),
        _ => {}
    }
    // The container's waiting reason remains after the next pull has started, and during a back-off only the events may
    // give the cause.
    let events = events::of(api, pod).await;
    let is_a_failure =
        |event: &&Json| event["message"].as_str().is_some_and(|it| it.starts_with("Failed to pull image"));
    let (failure, pull) =
        (events.iter().rfind(is_a_failure)?, events.iter().rfind(|event| event["reason"] == "Pulling"));
    if pull.is_some_and(|pull| events::time_of(pull) > events::time_of(failure)) {
        return None;
    }
    let message = failure["message"].as_str()?.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|words| message.contains(words));
    match () {
        () if says(&NODE_ERRORS) => None,
        () if says(&NO_ACCESS) => Some((fault("is refused by its registry"), Duration::from_secs(45))),
        () if says(&NO_SUCH_IMAGE) => Some((fault("does not exist"), Duration::from_secs(20))),
        () => None,
    }
}

async fn storage_class_fault(api: &Api, claim: &Object, waiter: &Waiter<'_>) -> Option<Fault> {
    let class = object::storage_class_of(&api.get(claim).await.ok()??)?;
    let name = &class.name;
    let is_missing = api.metadata(&class).await.ok()?.is_none()
        && !waiter.created_later().iter().any(|later| ObjectKey::of(later) == ObjectKey::of(&class));
    is_missing
        .then(|| (format!("{claim} asks for the storage class {name}, which does not exist"), Duration::from_secs(30)))
}
