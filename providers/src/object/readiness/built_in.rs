//! The readiness rules for the built-in kinds of Kubernetes.

use egs_state::Object;
use serde_json::Value as Json;

use super::conditions::{find, holds};
use super::{Readiness, Reference, Related, kind_of, pods};
use crate::object::{core, each};

const STORAGE: &str = "storage.k8s.io";

pub(super) fn readiness(live: &Json, related: &Related) -> Readiness {
    match kind_of(live) {
        ("apps", "Deployment") => deployment(live),
        ("apps", "StatefulSet") => stateful_set(live, related),
        ("apps", "DaemonSet") => daemon_set(live, related),
        ("apps", "ReplicaSet") => rollout(live, replicas(live), count(live, "availableReplicas")),
        ("batch", "Job") => job(live),
        ("", "Pod") => pod(live),
        ("", "PersistentVolumeClaim") => pvc(live, related),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => crd(live),
        _ => Readiness::Ready,
    }
}

/// Returns a problem of a workload that `egs status` reports, even if an apply would not wait for it to clear.
pub(super) fn problem(live: &Json) -> Option<String> {
    let (desired, ready) = match kind_of(live) {
        ("apps", _) if was_scaled_to_zero(live) => return Some("has been scaled to 0".into()),
        ("apps", "Deployment" | "StatefulSet") => (replicas(live), count(live, "readyReplicas")),
        ("apps", "DaemonSet") => (count(live, "desiredNumberScheduled"), count(live, "numberReady")),
        _ => return None,
    };
    rollout(live, desired, ready).reason()
}

/// Whether someone other than egs or Helm has scaled the workload to zero.
fn was_scaled_to_zero(live: &Json) -> bool {
    let is_ours = |entry: &Json| entry["manager"].as_str().is_some_and(|it| it == "helm" || it.starts_with("egs"));
    let sets_replicas = |entry: &&Json| entry["fieldsV1"]["f:spec"]["f:replicas"].is_object();
    live["spec"]["replicas"] == 0 && !each(&live["metadata"]["managedFields"]).filter(sets_replicas).any(is_ours)
}

fn count(live: &Json, field: &str) -> u64 {
    live["status"][field].as_u64().unwrap_or(0)
}

fn replicas(live: &Json) -> u64 {
    live["spec"]["replicas"].as_u64().unwrap_or(1)
}

fn is_observed(live: &Json) -> bool {
    count(live, "observedGeneration") >= live["metadata"]["generation"].as_u64().unwrap_or(0)
}

/// Checks that enough pods are ready. Until the controller has observed the change, its counts are for the old revision
/// and are ignored.
fn rollout(live: &Json, desired: u64, ready: u64) -> Readiness {
    let ready = if is_observed(live) { ready } else { 0 };
    Readiness::unless(is_observed(live) && ready >= desired, format!("has {ready} of {desired} pods ready"))
}

fn deployment(live: &Json) -> Readiness {
    if live["spec"]["paused"] == true {
        return Readiness::Ready;
    }
    let updated = count(live, "updatedReplicas");
    let old = count(live, "replicas").saturating_sub(updated);
    let is_overdue = find(live, "Progressing").is_some_and(|it| it["reason"] == "ProgressDeadlineExceeded");
    match rollout(live, replicas(live), count(live, "availableReplicas").saturating_sub(old).min(updated)) {
        Readiness::NotYet(reason) if is_overdue && is_observed(live) => {
            Readiness::Failed(format!("has exceeded its progress deadline, and {reason}"))
        }
        Readiness::Ready => Readiness::unless(old == 0, "still has pods of an old revision"),
        other => other,
    }
}

fn stateful_set(live: &Json, related: &Related) -> Readiness {
    let (desired, updated) = (replicas(live), count(live, "updatedReplicas"));
    if pods::keeps_old_pods(live) {
        // With `OnDelete`, new pods only need to run. A StatefulSet such as Vault's is made ready after the install, by
        // a hook or a person.
        let has_begun = desired == 0 || count(live, "replicas") > 0;
        let mut new = related.pods.iter().flatten().filter(|pod| pods::is_current(live, pod));
        let is_running = is_observed(live) && has_begun && new.all(pods::is_running);
        return Readiness::unless(is_running, "has new pods that do not run");
    }
    let held_back = live["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_u64().unwrap_or(0);
    let ready = live["status"]["availableReplicas"].as_u64().unwrap_or(count(live, "readyReplicas"));
    match rollout(live, desired, ready.min(updated.saturating_add(held_back))) {
        Readiness::Ready => Readiness::unless(count(live, "replicas") <= desired, "still has pods to remove"),
        other => other,
    }
}

fn daemon_set(live: &Json, related: &Related) -> Readiness {
    let (desired, updated) = (count(live, "desiredNumberScheduled"), count(live, "updatedNumberScheduled"));
    let available = count(live, "numberAvailable").min(updated);
    if !pods::keeps_old_pods(live) {
        return rollout(live, desired, available);
    }
    // With `OnDelete`, only the nodes without an old pod get a new one.
    let old = count(live, "currentNumberScheduled").saturating_sub(updated);
    let mut new = related.pods.iter().flatten().filter(|pod| pods::is_current(live, pod));
    match rollout(live, desired.saturating_sub(old), available) {
        Readiness::Ready => Readiness::unless(new.all(|pod| holds(pod, "Ready")), "has new pods that are not ready"),
        other => other,
    }
}

fn job(live: &Json) -> Readiness {
    if holds(live, "Failed") {
        return Readiness::Failed("has failed".into());
    }
    let is_suspended = live["spec"]["suspend"] == true || live["spec"]["parallelism"] == 0;
    Readiness::unless(holds(live, "Complete") || is_suspended, "has not completed")
}

fn pod(live: &Json) -> Readiness {
    let status = &live["status"];
    if status["phase"] == "Failed" {
        return Readiness::Failed("has failed".into());
    }
    let containers = each(&status["initContainerStatuses"]).chain(each(&status["containerStatuses"]));
    let why =
        containers.filter_map(|it| it["state"]["waiting"]["reason"].as_str()).chain(status["phase"].as_str()).next();
    let is_ready = holds(live, "Ready") || status["phase"] == "Succeeded";
    Readiness::unless(is_ready, format!("is not ready ({})", why.unwrap_or("Pending")))
}

/// Returns the StorageClass of a pending PVC, which decides whether the PVC is bound before a pod uses it.
pub(crate) fn storage_class_of(live: &Json) -> Option<Object> {
    let is_pending = kind_of(live) == ("", "PersistentVolumeClaim") && live["status"]["phase"] == "Pending";
    let name = live["spec"]["storageClassName"].as_str().filter(|name| is_pending && !name.is_empty())?;
    Some(Object { api_version: format!("{STORAGE}/v1"), ..core("StorageClass", None, name) })
}

fn pvc(live: &Json, related: &Related) -> Readiness {
    let has = |annotation: &str| live["metadata"]["annotations"][annotation].is_string();
    let waits_for_a_pod = match &related.class {
        Some(class) => {
            class["volumeBindingMode"] == "WaitForFirstConsumer" && !has("volume.kubernetes.io/selected-node")
        }
        // The class cannot be read, but the controller sets this annotation as soon as it wants a volume provisioned.
        None => related.is_class_forbidden && !has("volume.kubernetes.io/storage-provisioner"),
    };
    match live["status"]["phase"].as_str() {
        Some("Lost") => Readiness::Failed("has lost its volume".into()),
        phase => Readiness::unless(phase == Some("Bound") || waits_for_a_pod, "is not bound"),
    }
}

fn crd(live: &Json) -> Readiness {
    match find(live, "NamesAccepted").filter(|condition| condition["status"] == "False") {
        Some(refusal) => {
            Readiness::Failed(format!("has its names refused ({})", refusal["reason"].as_str().unwrap_or("Conflict")))
        }
        None => Readiness::unless(holds(live, "Established"), "is not established"),
    }
}

/// Returns the objects that a PVC needs in order to bind, or that a workload's pods need in order to start.
pub(super) fn prerequisites(live: &Json) -> Vec<Reference> {
    let reference = |group: &str, kind: &str, name: &Json| Reference {
        group: group.into(),
        kind: kind.into(),
        namespace: live["metadata"]["namespace"].as_str().map(str::to_owned),
        name: name.as_str().map(str::to_owned),
    };
    if kind_of(live) == ("", "PersistentVolumeClaim") {
        let spec = &live["spec"];
        let class = reference(STORAGE, "StorageClass", &spec["storageClassName"]);
        return vec![class, reference("", "PersistentVolume", &spec["volumeName"])];
    }
    let pod = pods::spec_of(live);
    let mut sources = vec![("ServiceAccount", pod, "serviceAccountName")];
    for container in each(&pod["initContainers"]).chain(each(&pod["containers"])) {
        for from in each(&container["env"]).map(|variable| &variable["valueFrom"]) {
            sources
                .extend([("Secret", &from["secretKeyRef"], "name"), ("ConfigMap", &from["configMapKeyRef"], "name")]);
        }
        for from in each(&container["envFrom"]) {
            sources.extend([("Secret", &from["secretRef"], "name"), ("ConfigMap", &from["configMapRef"], "name")]);
        }
    }
    for volume in each(&pod["volumes"]) {
        sources.push(("Secret", &volume["secret"], "secretName"));
        sources.push(("ConfigMap", &volume["configMap"], "name"));
        sources.push(("PersistentVolumeClaim", &volume["persistentVolumeClaim"], "claimName"));
        for from in each(&volume["projected"]["sources"]) {
            sources.extend([("Secret", &from["secret"], "name"), ("ConfigMap", &from["configMap"], "name")]);
        }
    }
    sources.retain(|(_, source, key)| source[key].is_string() && source["optional"] != true);
    sources.into_iter().map(|(kind, source, key)| reference("", kind, &source[key])).collect()
}
