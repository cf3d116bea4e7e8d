//! What egs knows about the API server's defaulting, for diffs that are computed without a dry run. A wrong guess
//! should show too many changes rather than too few.

use serde_json::Value as Json;

pub(super) fn is_selector(key: &str) -> bool {
    matches!(key, "selector" | "podSelector" | "namespaceSelector" | "labelSelector" | "objectSelector")
}

/// Whether the key is a workload's update strategy. A strategy that is written as `{}` looks atomic in the managed
/// fields, but the server still merges its defaults.
pub(super) fn is_strategy(key: &str) -> bool {
    matches!(key, "strategy" | "updateStrategy")
}

/// Whether the server stores this field even when it is false, zero or empty, because such a value differs from an
/// unset one.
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
    // The server drops an empty `selector` from a Service.
    KEYS.contains(&key) || (is_selector(key) && key != "selector")
}

/// Whether the value is a default that the server fills in within an atomic list or map.
pub(super) fn is_default(key: &str, value: &Json) -> bool {
    match (key, value.as_str()) {
        ("protocol", Some("TCP")) | ("scope", Some("*")) | ("volumeMode", Some("Filesystem")) => true,
        ("apiVersion", Some("v1")) | ("kind", Some("PersistentVolumeClaim")) | ("divisor", Some("0")) => true,
        ("apiGroup", Some("rbac.authorization.k8s.io")) | ("creationTimestamp", _) => true,
        _ => key == "status" && value["phase"] == "Pending",
    }
}
