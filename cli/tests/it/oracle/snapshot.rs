//! What is on a cluster and how that changes, found without any of egs's code.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use crate::support::Cluster;

/// Only controllers write these.
const SKIPPED_KINDS: [&str; 10] = [
    "APIService",
    "ComponentStatus",
    "Endpoints",
    "EndpointSlice",
    "Event",
    "IPAddress",
    "Lease",
    "Node",
    "PersistentVolume",
    "ServiceCIDR",
];

/// Keys that the API server and the controllers keep, at any depth.
const BOOKKEEPING: [&str; 8] = [
    "batch.kubernetes.io/controller-uid",
    "controller-uid",
    "creationTimestamp",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "generation",
    "managedFields",
    "resourceVersion",
];

pub struct Snapshot(BTreeMap<String, Value>);

#[derive(Debug)]
pub struct Difference {
    pub action: &'static str,
    /// Empty if the object is new or gone.
    pub fields: Vec<String>,
}

/// `Deployment apps/web`, or `Namespace apps`.
pub fn key(kind: &str, namespace: &str, name: &str) -> String {
    if namespace.is_empty() { format!("{kind} {name}") } else { format!("{kind} {namespace}/{name}") }
}

impl Snapshot {
    pub fn of(cluster: &Cluster) -> Snapshot {
        let objects = cluster.everything(&SKIPPED_KINDS).into_iter().filter(|object| !is_machinery(object));
        let entry = |mut object: Value| {
            object.as_object_mut().unwrap().remove("status");
            let [kind, namespace, name] = identity(&object);
            (key(kind, namespace, name), without_bookkeeping(&object))
        };
        Snapshot(objects.map(entry).collect())
    }

    pub fn since(&self, earlier: &Snapshot) -> BTreeMap<String, Difference> {
        let keys: BTreeSet<&String> = self.0.keys().chain(earlier.0.keys()).collect();
        keys.into_iter().filter_map(|key| Some((key.clone(), compare(earlier.0.get(key), self.0.get(key))?))).collect()
    }
}

fn identity(object: &Value) -> [&str; 3] {
    ["/kind", "/metadata/namespace", "/metadata/name"]
        .map(|pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default())
}

/// What Kubernetes makes by itself, and the records of Helm and egs.
fn is_machinery(object: &Value) -> bool {
    let ([kind, namespace, name], metadata) = (identity(object), &object["metadata"]);
    metadata["ownerReferences"].is_array()
        || metadata["labels"]["kubernetes.io/bootstrapping"].is_string()
        || namespace.starts_with("kube-")
        || [("ConfigMap", "kube-root-ca.crt"), ("ServiceAccount", "default")].contains(&(kind, name))
        || object["type"] == "helm.sh/release.v1"
}

fn without_bookkeeping(value: &Value) -> Value {
    match value {
        Value::Object(map) => {
            let kept = map.iter().filter(|(key, _)| !BOOKKEEPING.contains(&key.as_str()));
            kept.map(|(key, child)| (key.clone(), without_bookkeeping(child))).collect()
        }
        other => other.clone(),
    }
}

fn compare(old: Option<&Value>, new: Option<&Value>) -> Option<Difference> {
    let (Some(old), Some(new)) = (old, new) else {
        return Some(Difference { action: if new.is_some() { "create" } else { "delete" }, fields: Vec::new() });
    };
    let mut fields = Vec::new();
    changed_fields("", old, new, &mut fields);
    fields.retain(|field| field != "metadata.uid");
    // Helm makes a hook anew each time that it runs it.
    let is_hook = new["metadata"]["annotations"]["helm.sh/hook"].is_string();
    if old["metadata"]["uid"] != new["metadata"]["uid"] && !is_hook {
        return Some(Difference { action: "replace", fields });
    }
    (!fields.is_empty()).then_some(Difference { action: "update", fields })
}

fn changed_fields(path: &str, old: &Value, new: &Value, found: &mut Vec<String>) {
    if old == new {
        return;
    }
    // A map that comes or goes is followed too, so that each label and annotation is named.
    let is_metadata = ["labels", "annotations"].iter().any(|end| path.ends_with(end));
    let parts = |value: &Value| if is_metadata && value.is_null() { Some(Map::new()) } else { children(path, value) };
    let (Some(old), Some(new)) = (parts(old), parts(new)) else { return found.push(path.to_owned()) };
    for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let [old, new] = [&old, &new].map(|map| map.get(key).unwrap_or(&Value::Null));
        changed_fields(format!("{path}.{key}").trim_start_matches('.'), old, new, found);
    }
}

/// A map's entries, or a pod's containers or variables by their names. Any other list is one field.
fn children(path: &str, value: &Value) -> Option<Map<String, Value>> {
    match value {
        Value::Object(map) => Some(map.clone()),
        Value::Array(items) if path.ends_with(".containers") || path.ends_with(".env") => {
            Some(items.iter().map(|item| (item["name"].as_str().unwrap().to_owned(), item.clone())).collect())
        }
        _ => None,
    }
}

/// The lines of a plan's diff that name a field.
pub fn paths_in(diff: &str) -> impl Iterator<Item = &str> {
    diff.lines().filter(|line| line.starts_with(char::is_alphabetic))
}

/// Whether a path in a plan names `field` or a part of it, however it writes brackets and quotes.
pub fn is_within(path: &str, field: &str) -> bool {
    let words = |text: &str| -> Vec<String> {
        let text = text.replace("[name=", "[");
        text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).map(Into::into).collect()
    };
    words(path).starts_with(&words(field))
}
