//! Takes snapshots of a whole cluster and compares them, without using any of egs's code.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::core::Request;
use kube::discovery::{Discovery, verbs};
use kube::{Client, Resource};
use serde_json::{Map, Value, json};

use crate::support::{Cluster, SERVER_MANAGED_KEYS, block_on, eventually};

/// Kinds that only controllers write.
const SKIPPED_KINDS: [&str; 9] = [
    "APIService",
    "ComponentStatus",
    "Endpoints",
    "EndpointSlice",
    "Event",
    "IPAddress",
    "Lease",
    "Node",
    "ServiceCIDR",
];

/// Kinds that workload controllers replace at will. Objects of these kinds are ignored if they have an owner.
const WORKLOAD_CHILD_KINDS: [&str; 3] = ["ControllerRevision", "Pod", "ReplicaSet"];

/// A label selector that excludes Kubernetes' own RBAC objects and Helm's release records.
const SELECTOR: &str = "!kubernetes.io/bootstrapping,owner!=helm";

/// The objects of a cluster, by [`key`].
pub struct Snapshot(BTreeMap<String, Value>);

/// How one object changed between two snapshots. `action` is `create`, `update`, `replace` or `delete`.
#[derive(Debug)]
pub struct Difference {
    pub action: &'static str,
    /// The paths of the changed fields. The list is empty if the object was created or deleted.
    pub fields: Vec<String>,
}

/// Returns a key such as `Deployment apps/web` or `Namespace apps`.
pub fn key(kind: &str, namespace: &str, name: &str) -> String {
    if namespace.is_empty() { format!("{kind} {name}") } else { format!("{kind} {namespace}/{name}") }
}

pub fn key_of(object: &Value) -> String {
    let [kind, namespace, name] = identity(object);
    key(kind, namespace, name)
}

pub fn is_volume(object: &Value) -> bool {
    object["kind"] == "PersistentVolume" || object["kind"] == "PersistentVolumeClaim"
}

fn is_provisioned(volume: &Value) -> bool {
    volume["metadata"]["annotations"]["pv.kubernetes.io/provisioned-by"].is_string()
}

impl Snapshot {
    /// Takes a snapshot once the garbage collector and the other controllers have nothing left to create or delete.
    pub fn settled(cluster: &Cluster) -> Snapshot {
        let (client, mut objects) = (cluster.client(), Vec::new());
        eventually("the controllers have settled", || {
            objects = block_on(list_all(&client));
            let alive = BTreeSet::from_iter(objects.iter().filter_map(|object| object["metadata"]["uid"].as_str()));
            objects.iter().all(|object| is_settled(object, &alive))
        });
        let entry = |mut object: Value| {
            object.as_object_mut().unwrap().remove("status");
            (key_of(&object), without_server_managed_keys(&object))
        };
        Snapshot(objects.into_iter().filter(|object| !is_system_object(object)).map(entry).collect())
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// Returns the objects of `earlier` that have since been deleted or recreated.
    pub fn vanished_since(&self, earlier: &Snapshot) -> BTreeMap<String, Value> {
        let is_gone = |(key, old): &(&String, &Value)| self.0.get(*key).is_none_or(|new| !is_same(old, new));
        earlier.0.iter().filter(is_gone).map(|(key, old)| (key.clone(), old.clone())).collect()
    }

    /// Returns the differences from `earlier` that a plan must show.
    pub fn since(&self, earlier: &Snapshot) -> BTreeMap<String, Difference> {
        let keys: BTreeSet<&String> = self.0.keys().chain(earlier.0.keys()).collect();
        // No config in this test has a PVC, so new PVCs and their volumes come from StatefulSets.
        let is_by_controller = |new: &Value| new["kind"] == "PersistentVolumeClaim" || is_provisioned(new);
        let difference = |key: &String| {
            let old = earlier.0.get(key);
            let new = self.0.get(key).filter(|new| !is_by_controller(new) || old.is_some_and(|old| is_same(old, new)));
            Some((key.clone(), old.or(new).and_then(|_| compare(old, new))?))
        };
        keys.into_iter().filter_map(difference).collect()
    }
}

async fn list_all(client: &Client) -> Vec<Value> {
    let discovery = Discovery::new(client.clone()).run_aggregated().await.unwrap();
    let kinds = discovery.groups().flat_map(|group| group.resources_by_stability());
    let kinds =
        kinds.filter(|(kind, can)| can.supports_operation(verbs::LIST) && !SKIPPED_KINDS.contains(&&*kind.kind));
    // List StatefulSets first. Only then does a settled status prove that their PVCs are in the snapshot.
    let (sets, others): (Vec<_>, Vec<_>) = kinds.map(|(kind, _)| kind).partition(|kind| kind.kind == "StatefulSet");
    let mut objects = Vec::new();
    for kinds in [sets, others] {
        objects.extend(join_all(kinds.iter().map(|kind| list(client, kind))).await.into_iter().flatten());
    }
    objects
}

async fn list(client: &Client, kind: &ApiResource) -> Vec<Value> {
    let request = Request::new(DynamicObject::url_path(kind, None)).list(&ListParams::default().labels(SELECTOR));
    let mut list: Value = client.request(request.unwrap()).await.unwrap();
    let mut items = std::mem::take(list["items"].as_array_mut().unwrap());
    // The items of a list response have no `kind`.
    items.iter_mut().for_each(|item| item["kind"] = json!(kind.kind));
    items
}

fn is_settled(object: &Value, alive: &BTreeSet<&str>) -> bool {
    let (metadata, spec, status) = (&object["metadata"], &object["spec"], &object["status"]);
    let is_alive = |reference: &Value| reference["uid"].as_str().is_some_and(|uid| alive.contains(uid));
    let is_stable = match identity(object)[0] {
        "StatefulSet" => {
            status["observedGeneration"] == metadata["generation"] && status["replicas"] == spec["replicas"]
        }
        "PersistentVolumeClaim" => status["phase"] == "Bound",
        "PersistentVolume" => !is_provisioned(object) || is_alive(&spec["claimRef"]),
        _ => true,
    };
    let mut owners = metadata["ownerReferences"].as_array().into_iter().flatten();
    is_stable && metadata["deletionTimestamp"].is_null() && owners.all(is_alive)
}

fn is_same(old: &Value, new: &Value) -> bool {
    old["metadata"]["uid"] == new["metadata"]["uid"]
}

fn identity(object: &Value) -> [&str; 3] {
    ["/kind", "/metadata/namespace", "/metadata/name"]
        .map(|pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default())
}

/// Whether Kubernetes creates the object by itself, or it is in a `kube-` namespace, where egs keeps its own records.
fn is_system_object(object: &Value) -> bool {
    let ([kind, namespace, name], metadata) = (identity(object), &object["metadata"]);
    (WORKLOAD_CHILD_KINDS.contains(&kind) && metadata["ownerReferences"].is_array())
        || namespace.starts_with("kube-")
        || [("ConfigMap", "kube-root-ca.crt"), ("ServiceAccount", "default")].contains(&(kind, name))
}

fn without_server_managed_keys(value: &Value) -> Value {
    match value {
        Value::Object(map) => {
            let kept = map.iter().filter(|(key, _)| !SERVER_MANAGED_KEYS.contains(&key.as_str()));
            kept.map(|(key, child)| (key.clone(), without_server_managed_keys(child))).collect()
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
    // The garbage collector and `--keep-data` both remove references to deleted owners from a PVC.
    fields.retain(|field| field != "metadata.uid" && !(is_volume(new) && field == "metadata.ownerReferences"));
    // A Helm hook is recreated each time that it runs.
    let is_hook = new["metadata"]["annotations"]["helm.sh/hook"].is_string();
    if !is_same(old, new) && !is_hook {
        return Some(Difference { action: "replace", fields });
    }
    (!fields.is_empty()).then_some(Difference { action: "update", fields })
}

fn changed_fields(path: &str, old: &Value, new: &Value, found: &mut Vec<String>) {
    if old == new {
        return;
    }
    // Descend into a map that was added or removed, so that each label and annotation is reported.
    let is_metadata = ["labels", "annotations"].iter().any(|end| path.ends_with(end));
    let parts = |value: &Value| if is_metadata && value.is_null() { Some(Map::new()) } else { children(path, value) };
    let (Some(old), Some(new)) = (parts(old), parts(new)) else { return found.push(path.to_owned()) };
    for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let [old, new] = [&old, &new].map(|map| map.get(key).unwrap_or(&Value::Null));
        changed_fields(format!("{path}.{key}").trim_start_matches('.'), old, new, found);
    }
}

/// Returns a map's entries, or a pod's containers or environment variables by name. Any other list counts as one field.
fn children(path: &str, value: &Value) -> Option<Map<String, Value>> {
    match value {
        Value::Object(map) => Some(map.clone()),
        Value::Array(items) if path.ends_with(".containers") || path.ends_with(".env") => {
            Some(items.iter().map(|item| (item["name"].as_str().unwrap().to_owned(), item.clone())).collect())
        }
        _ => None,
    }
}

/// Returns the lines of a plan's diff that name a field.
pub fn paths_in(diff: &str) -> impl Iterator<Item = &str> {
    diff.lines().filter(|line| line.starts_with(char::is_alphabetic))
}

/// Whether a path in a plan names `field` or a part of it, ignoring brackets and quotes.
pub fn is_within(path: &str, field: &str) -> bool {
    let words = |text: &str| -> Vec<String> {
        let text = text.replace("[name=", "[");
        text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).map(Into::into).collect()
    };
    words(path).starts_with(&words(field))
}
