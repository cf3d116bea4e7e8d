//! Helpers that read and edit Kubernetes objects as JSON, for the simulated KubeSlice operators.

use serde_json::{Value, json};

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(super) fn namespace(object: &Value) -> &str {
    text(&object["metadata"]["namespace"])
}

pub(super) fn has_finalizer(object: &Value, finalizer: &str) -> bool {
    items(&object["metadata"]["finalizers"]).any(|held| held == finalizer)
}

pub(super) fn add_finalizer(object: &mut Value, finalizer: &str) {
    set_membership(&mut object["metadata"], "finalizers", finalizer, true);
}

pub(super) fn remove_finalizer(object: &mut Value, finalizer: &str) {
    set_membership(&mut object["metadata"], "finalizers", finalizer, false);
}

/// Adds `item` to the list under `key`, or removes it. Changes nothing if the list is already as wanted.
pub(super) fn set_membership(parent: &mut Value, key: &str, item: &str, is_member: bool) {
    if items(&parent[key]).any(|it| it == item) != is_member {
        let others = items(&parent[key]).filter(|it| *it != item).cloned();
        parent[key] = others.chain(is_member.then(|| json!(item))).collect();
    }
}

/// Copies the labels and annotations that do not belong to KubeSlice, Kubernetes or the sandbox.
pub(super) fn inherit_metadata(object: &mut Value, from: &Value) {
    for section in ["labels", "annotations"] {
        for (key, value) in from["metadata"][section].as_object().into_iter().flatten() {
            if !["kubeslice-", "kubernetes.io", "sandbox.invalid"].iter().any(|part| key.contains(part)) {
                object["metadata"][section][key] = value.clone();
            }
        }
    }
}

/// Rewrites the spec of a Project or Cluster as a round trip through the real operators' Go types would.
pub(super) fn round_trip_spec(object: &mut Value) {
    let zero = match text(&object["kind"]) {
        "Project" => json!({"serviceAccount": {"readOnly": [], "readWrite": []}, "defaultSliceCreation": false}),
        "Cluster" => json!({
            "nodeIP": "", "nodeIPs": [], "networkInterface": "", "enableAutoEviction": false, "requeueOnFailure": false,
            "clusterProperty": {
                "telemetry": {"enabled": false, "telemetryProvider": "", "endpoint": ""},
                "geoLocation": {"cloudProvider": "", "cloudRegion": "", "latitude": "", "longitude": ""},
                "monitoring": {
                    "grafanaDashboardBaseURL": "",
                    "kubernetesDashboard": {"enabled": false, "accessToken": "", "ingressPrefix": "", "endpoint": ""},
                },
            },
        }),
        _ => return,
    };
    object["spec"] = omit_empty(&object["spec"], &zero);
}

/// Imitates Go's `omitempty`, which drops a field that has its zero value, but always writes a struct.
fn omit_empty(value: &Value, zero: &Value) -> Value {
    let field = |(key, zero): (&String, &Value)| match &value[key] {
        given if zero.is_object() => Some((key.clone(), omit_empty(given, zero))),
        given => (!given.is_null() && given != zero).then(|| (key.clone(), given.clone())),
    };
    zero.as_object().into_iter().flatten().filter_map(field).collect()
}
