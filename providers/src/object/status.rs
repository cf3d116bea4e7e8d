//! What a live object's status says. Each reason continues a sentence that begins with the object's name.

use egs_state::Object;
use serde_json::Value as Json;

use super::{group, is_definition};

pub(crate) fn has_readiness(object: &Object) -> bool {
    let kind = (group(&object.api_version), object.kind.as_str());
    is_definition(object)
        || matches!(kind, ("apps", "Deployment" | "StatefulSet" | "DaemonSet") | ("batch", "Job") | ("", "Pod"))
}

pub(crate) enum Readiness {
    Ready,
    NotYet(String),
    /// Waiting cannot help.
    Failed(String),
}

pub(crate) fn readiness(live: &Json) -> Readiness {
    let (spec, status) = (&live["spec"], &live["status"]);
    let count = |field: &str| status[field].as_u64().unwrap_or(0);
    let holds = |name: &str| conditions(live).any(|condition| condition["type"] == name);
    let unless =
        |ready: bool, reason: &str| if ready { Readiness::Ready } else { Readiness::NotYet(reason.to_owned()) };
    let replicas = spec["replicas"].as_u64().unwrap_or(1);
    let rollout = |wanted: u64, updated: u64, ready: u64| {
        let strategy = &spec["updateStrategy"];
        // Such a workload keeps old pods by design.
        let partial = strategy["type"] == "OnDelete" || strategy["rollingUpdate"]["partition"].as_u64() > Some(0);
        let ready = if partial { ready } else { ready.min(updated) };
        let observed = count("observedGeneration") >= live["metadata"]["generation"].as_u64().unwrap_or(0);
        unless(observed && ready >= wanted, &format!("has {} of {wanted} pods ready", if observed { ready } else { 0 }))
    };
    match live["kind"].as_str().unwrap_or_default() {
        "Deployment" if spec["paused"] == true => Readiness::Ready,
        "Deployment" => {
            let old = count("replicas").saturating_sub(count("updatedReplicas"));
            rollout(replicas, count("updatedReplicas"), count("availableReplicas").saturating_sub(old))
        }
        "StatefulSet" => rollout(replicas, count("updatedReplicas"), count("readyReplicas")),
        "DaemonSet" => {
            rollout(count("desiredNumberScheduled"), count("updatedNumberScheduled"), count("numberAvailable"))
        }
        "Job" if holds("Failed") => Readiness::Failed("has failed".into()),
        "Job" => unless(holds("Complete") || spec["suspend"] == true, "has not completed"),
        "Pod" if status["phase"] == "Failed" => Readiness::Failed("has failed".into()),
        "Pod" => {
            let containers = ["initContainerStatuses", "containerStatuses"].map(|list| status[list].as_array());
            let mut waits = containers.into_iter().flatten().flatten().map(|container| &container["state"]["waiting"]);
            let why = waits.find_map(|waiting| waiting["reason"].as_str()).or(status["phase"].as_str());
            unless(
                holds("Ready") || status["phase"] == "Succeeded",
                &format!("is not ready ({})", why.unwrap_or("Pending")),
            )
        }
        "CustomResourceDefinition" => unless(holds("Established"), "is not established"),
        _ => Readiness::Ready,
    }
}

pub(crate) fn why_still_there(live: &Json) -> String {
    let finalizers: Vec<&str> =
        live["metadata"]["finalizers"].as_array().into_iter().flatten().filter_map(Json::as_str).collect();
    let held =
        conditions(live).filter(|condition| condition["type"].as_str().is_some_and(|it| it.starts_with("Namespace")));
    match held
        .filter_map(|condition| condition["message"].as_str())
        .map(str::to_owned)
        .reduce(|all, next| all + "; " + &next)
    {
        Some(message) => format!("is still there: {message}"),
        None if finalizers.is_empty() => "is still there".into(),
        None => format!("is held by {}", finalizers.join(", ")),
    }
}

/// The first that is false, as in `Programmed is False (Pending)`. Its message may quote a secret.
pub(crate) fn unmet_condition(live: &Json) -> Option<String> {
    let unmet = super::each(&live["status"]["conditions"]).find(|condition| condition["status"] == "False")?;
    let reason = unmet["reason"].as_str().map(|reason| format!(" ({reason})")).unwrap_or_default();
    Some(format!("{} is False{reason}", unmet["type"].as_str()?))
}

/// Those that are true.
fn conditions(live: &Json) -> impl Iterator<Item = &Json> {
    live["status"]["conditions"].as_array().into_iter().flatten().filter(|condition| condition["status"] == "True")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_old_pods_of_a_rollout_do_not_make_it_ready() {
        let is_ready = |status: Json| {
            let live =
                json!({"kind": "Deployment", "metadata": {"generation": 2}, "spec": {"replicas": 1}, "status": status});
            matches!(readiness(&live), Readiness::Ready)
        };
        assert!(!is_ready(
            json!({"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "availableReplicas": 1})
        ));
        assert!(!is_ready(
            json!({"observedGeneration": 2, "replicas": 2, "updatedReplicas": 1, "availableReplicas": 1})
        ));
        assert!(is_ready(
            json!({"observedGeneration": 2, "replicas": 1, "updatedReplicas": 1, "availableReplicas": 1})
        ));
    }
}
