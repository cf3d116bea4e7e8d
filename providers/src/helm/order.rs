//! The order in which objects are written, by kind. Charts rely on Helm's order, and egs uses it for manifests too.

use egs_state::Object;

use crate::object;

/// Helm 4's install order, with RuntimeClass added, because the server rejects a Pod that names a missing RuntimeClass.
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

/// Returns the object's position in the install order, where lower comes first. Unlisted kinds share the last position.
pub(crate) fn install_position(object: &Object) -> usize {
    let known = KINDS.iter().position(|kind| *kind == object.kind && object::is_built_in(&object.api_version));
    known.unwrap_or(KINDS.len())
}
