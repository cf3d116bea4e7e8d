//! What is known of the server's ways, for where it cannot be asked. A guess that errs should show too much.

use serde_json::Value as Json;

pub(super) fn is_selector(key: &str) -> bool {
    matches!(key, "selector" | "podSelector" | "namespaceSelector" | "labelSelector" | "objectSelector")
}

/// Whether this is a workload's strategy. Written as `{}`, it looks owned in one piece, and yet its defaults are
/// merged.
pub(super) fn is_strategy(key: &str) -> bool {
    matches!(key, "strategy" | "updateStrategy")
}

/// Whether the server stores this field even when it is false, zero or empty, since that says more than its absence.
pub(super) fn is_stored_empty(key: &str) -> bool {
    const KEYS: [&str; 17] = [
        "allowPrivilegeEscalation",
        "automountServiceAccountToken",
        "backoffLimit",
        "emptyDir",
        "enableServiceLinks",
        "fsGroup",
        "hostUsers",
        "maxUnavailable",
        "minAvailable",
        "privileged",
        "readOnlyRootFilesystem",
        "replicas",
        "runAsGroup",
        "runAsNonRoot",
        "runAsUser",
        "shareProcessNamespace",
        "storageClassName",
    ];
    // A Service drops an empty `selector`.
    KEYS.contains(&key) || (is_selector(key) && key != "selector")
}

/// Whether the server fills this in within a list or a map that is replaced whole.
pub(super) fn is_default(key: &str, value: &Json) -> bool {
    match (key, value.as_str()) {
        ("protocol", Some("TCP")) | ("scope", Some("*")) | ("volumeMode", Some("Filesystem")) => true,
        ("apiVersion", Some("v1")) | ("kind", Some("PersistentVolumeClaim")) | ("divisor", Some("0")) => true,
        ("apiGroup", Some("rbac.authorization.k8s.io")) | ("creationTimestamp", _) => true,
        _ => key == "status" && value["phase"] == "Pending",
    }
}
