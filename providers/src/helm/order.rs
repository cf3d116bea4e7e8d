//! The order in which objects are written. Charts rely on Helm's, and it suits manifests too.

use egs_state::Object;

use crate::object;

/// Helm 4's order, with RuntimeClass added, since a Pod that names a missing one is refused.
const KINDS: [&str; 34] = [
    "PriorityClass",
    "RuntimeClass",
    "Namespace",
    "NetworkPolicy",
    "ResourceQuota",
    "LimitRange",
    "PodSecurityPolicy",
    "PodDisruptionBudget",
    "ServiceAccount",
    "Secret",
    "ConfigMap",
    "StorageClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "CustomResourceDefinition",
    "ClusterRole",
    "ClusterRoleBinding",
    "Role",
    "RoleBinding",
    "Service",
    "DaemonSet",
    "Pod",
    "ReplicationController",
    "ReplicaSet",
    "Deployment",
    "HorizontalPodAutoscaler",
    "StatefulSet",
    "Job",
    "CronJob",
    "IngressClass",
    "Ingress",
    "APIService",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];

/// Lower positions are written first. All other kinds share the last one.
pub(crate) fn install_position(object: &Object) -> usize {
    let known = KINDS.iter().position(|kind| *kind == object.kind && object::is_built_in(&object.api_version));
    known.unwrap_or(KINDS.len())
}
