//! Reads the live objects of an install and compares them with those of another, without using any of egs's code.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::config::{CLUSTER_SCOPED, Install, Object};
use crate::support::{Cluster, SERVER_MANAGED_KEYS, eventually};

/// An annotation that the test adds as a third party, and the name of its field manager.
pub const FOREIGN: &str = "foreign";

/// Keys that differ between two installs of one config, besides those that the server manages.
const NOT_COMPARED: [&str; 3] = ["status", "uid", FOREIGN];

/// Keys that a PVC or a pod gets when it is bound or scheduled, some time after its creation.
const SET_ON_BINDING: [&str; 6] = [
    "nodeName",
    "pv.kubernetes.io/bind-completed",
    "pv.kubernetes.io/bound-by-controller",
    "volume.beta.kubernetes.io/storage-provisioner",
    "volume.kubernetes.io/storage-provisioner",
    "volumeName",
];

/// Returns a key that is the same in every install, such as `Service $PLACE-chart-service-0`. `$PLACE` stands for the
/// install's name.
pub fn key(kind: &Value, name: &Value, install: &Install) -> String {
    format!("{} {}", kind.as_str().unwrap(), name.as_str().unwrap().replace(&install.name, "$PLACE"))
}

pub fn key_of(body: &Value, install: &Install) -> String {
    key(&body["kind"], &body["metadata"]["name"], install)
}

/// Reads every object of the config's kinds that is named after the install, except those that workloads create.
pub fn read(hub: &Cluster, objects: &[Object], install: &Install) -> BTreeMap<String, Value> {
    let text = |json: &Value| json.as_str().unwrap().to_owned();
    let bodies = objects.iter().map(|object| object.body(install));
    let kinds = BTreeSet::from_iter(bodies.map(|body| (text(&body["apiVersion"]), text(&body["kind"]))));
    let mut found = Vec::new();
    for (api_version, kind) in kinds {
        let namespace = (!CLUSTER_SCOPED.contains(&&*kind)).then_some(&*install.name);
        let is_own = |live: &Value| {
            let name = text(&live["metadata"]["name"]);
            let is_named = name.split('.').any(|part| part.starts_with(&install.name));
            // Test `generateName` and not the owner, because recreating a StatefulSet briefly orphans its pods.
            is_named && live["metadata"]["generateName"].is_null()
        };
        let mut live_objects = Vec::new();
        // Only a bound PVC can be resized.
        eventually("the claims are bound", || {
            live_objects = Vec::from_iter(hub.list(&api_version, &kind, namespace).into_iter().filter(is_own));
            live_objects
                .iter()
                .all(|it| it["spec"]["storageClassName"] != "standard" || it["status"]["phase"] == "Bound")
        });
        found.extend(live_objects);
    }
    found.into_iter().map(|live| (key_of(&live, install), live)).collect()
}

/// Returns `live` without the fields that may differ between two installs of one config.
pub fn comparable(live: &Value, install: &Install) -> Value {
    serde_json::from_str(&masked("", live).to_string().replace(&install.name, "$PLACE")).unwrap()
}

fn masked(key: &str, value: &Value) -> Value {
    match value {
        Value::Object(map) => {
            let is_compared = |key: &str| {
                !SERVER_MANAGED_KEYS.contains(&key) && !NOT_COMPARED.contains(&key) && !SET_ON_BINDING.contains(&key)
            };
            let is_subresources = key == "subresources";
            // A custom resource can store a null, which is equivalent to an absent field.
            let kept = map.iter().filter(|(key, child)| !child.is_null() && (is_subresources || is_compared(key)));
            let entries = kept.map(|(key, child)| (key, masked(key, child)));
            entries.filter(|(key, child)| *key != "annotations" || *child != json!({})).collect()
        }
        Value::Array(items) => items.iter().map(|item| masked(key, item)).collect(),
        Value::String(name) if name.starts_with("kube-api-access-") => json!("kube-api-access"),
        _ if matches!(key, "clusterIP" | "clusterIPs") && value != "None" => json!("allocated"),
        _ if matches!(key, "nodePort" | "healthCheckNodePort") => json!("allocated"),
        _ => value.clone(),
    }
}

/// Describes each field that differs, as `PATH: ONE, and not OTHER`.
pub fn differences(path: &str, one: &Value, other: &Value) -> Vec<String> {
    let shown = |value: Option<&Value>| value.map_or("absent".to_owned(), Value::to_string);
    match (one, other) {
        _ if one == other => Vec::new(),
        (Value::Object(one), Value::Object(other)) => {
            let at = |key: &String| match (one.get(key), other.get(key)) {
                (Some(one), Some(other)) => differences(&format!("{path}/{key}"), one, other),
                (one, other) => vec![format!("{path}/{key}: {}, and not {}", shown(one), shown(other))],
            };
            BTreeSet::from_iter(one.keys().chain(other.keys())).into_iter().flat_map(at).collect()
        }
        (Value::Array(one), Value::Array(other)) if one.len() == other.len() => {
            (0..one.len()).flat_map(|at| differences(&format!("{path}/{at}"), &one[at], &other[at])).collect()
        }
        _ => vec![format!("{path}: {one}, and not {other}")],
    }
}

#[test]
fn the_comparison_ignores_only_allocated_values() {
    let install = |name: &str| Install { name: name.into(), first_node_port: 30000 };
    let service =
        |name: &str, spec: Value| comparable(&json!({"metadata": {"name": name}, "spec": spec}), &install(name));
    let edited = service("edited", json!({"clusterIP": "10.0.0.1", "ports": [{"port": 1, "nodePort": 31000}]}));
    let against = |spec| differences("", &edited, &service("fresh", spec));
    assert!(against(json!({"clusterIP": "10.0.0.2", "ports": [{"port": 1, "nodePort": 32000}]})).is_empty());
    assert_eq!(
        against(json!({"clusterIP": "None", "ports": [{"port": 1}], "selector": {}})),
        [
            r#"/spec/clusterIP: "allocated", and not "None""#,
            r#"/spec/ports/0/nodePort: "allocated", and not absent"#,
            "/spec/selector: absent, and not {}"
        ]
    );
}
