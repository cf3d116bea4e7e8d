//! The edits that the randomised plan test makes to the fixture's config and, as a third party, to its cluster.

use serde_json::{Value, json};

use crate::support::{Cluster, Project};

/// The name of the labels and sidecars that third parties add, which egs must keep.
pub const FOREIGN: &str = "foreign";

const CRD_FILE: &str = "charts/operator/crds/widgets.yaml";

/// An object's kind, namespace and name, such as `Deployment apps/web`.
type Key = &'static str;

const WEB: Key = "Deployment apps/web";
const READER: Key = "Deployment apps/reader";
const STORE: Key = "StatefulSet operator/store";
const CRD: Key = "CustomResourceDefinition widgets.oracle.example.com";

#[derive(Clone, Copy, Debug)]
pub enum Edit {
    /// Runs `helm rollback` on the release with this name and namespace.
    RollBack(&'static str, &'static str),
    /// Sets the value at this JSON pointer under `resources` to the next one in a JSON list. The given object must then
    /// change.
    Cycle(&'static str, &'static str, Key),
    /// Like `Cycle`, but the values are equivalent, so no object needs to change.
    CycleEquivalent(&'static str, &'static str),
    RotatePassword,
    ChangeCrd,
    /// Adds an object to a manifest, or removes it again.
    ToggleObject,
    /// Causes drift by a merge patch of fields that the stack sets.
    Drift(Key, &'static str),
    SetImage(Key),
    AddLabel(Key),
    AddSidecar(Key),
    Delete(Key),
}

use Edit::*;

/// All edits. A round makes its edits in this order, so that no edit finds its object already deleted.
pub const EDITS: &[Edit] = &[
    RollBack("app", "apps"),
    RollBack("operator", "operator"),
    Cycle("/app/values/image", r#"["web:1", "web:2", "web:3"]"#, WEB),
    Cycle("/app/values/replicas", "[1, 2]", WEB),
    Cycle("/app/values/memory", r#"["1024Mi", "0.5Gi"]"#, WEB),
    Cycle("/app/values/env", r#"[{"MODE": "fast"}, {"DEBUG": "1", "MODE": "slow"}, {}]"#, WEB),
    Cycle("/app/values/stamp", "[false, true]", WEB),
    Cycle("/app/values/settings/log/level", r#"["info", "debug"]"#, "ConfigMap apps/web"),
    Cycle("/app/values/verbs", r#"[["get"], ["get", "list"]]"#, "Role apps/web"),
    Cycle("/app/values/migration", "[1, 2, 3]", "Job apps/migrate"),
    Cycle("/app/values/hookNote", r#"["first", "second"]"#, "ConfigMap apps/hook"),
    Cycle("/app/values/metrics", "[false, true]", "Service apps/web"),
    Cycle("/app/values/extra", "[true, false]", "ConfigMap apps/extra"),
    Cycle("/app/values/session", "[false, true]", "Secret apps/session"),
    Cycle("/operator/values/image", r#"["store:1", "store:2"]"#, STORE),
    Cycle("/operator/values/serviceName", r#"["store", "other"]"#, STORE),
    Cycle("/operator/values/watchPods", "[false, true]", "ClusterRole operator"),
    Cycle("/operator/values/widgetSize", "[1, 2]", "Widget operator/built-in"),
    Cycle(
        "/extras/objects/0/spec",
        r#"[{"size": 1, "tags": ["a"]}, {"size": 2, "colour": "red"}]"#,
        "Widget apps/loose",
    ),
    Cycle("/extras/objects/2/spec/template/spec/containers/0/image", r#"["reader:1", "reader:2"]"#, READER),
    Cycle("/extras/objects/3/data/edition", r#"["first", "second"]"#, "ConfigMap apps/frozen"),
    Cycle("/notes/when", "[true, false]", "ConfigMap apps/notes"),
    CycleEquivalent("/app/values/cpu", r#"["1000m", "1"]"#),
    CycleEquivalent("/extras/objects/2/spec/template/spec/containers/0/resources/requests/cpu", r#"[0.5, "500m"]"#),
    RotatePassword,
    ChangeCrd,
    ToggleObject,
    Drift("ConfigMap apps/web", r#"{"data": {"greeting": null, "settings.yaml": "log: {level: tampered}\n"}}"#),
    Drift("Secret apps/login", r#"{"stringData": {"password": "tampered"}}"#),
    Drift("Secret apps/reader", r#"{"stringData": {"password": "tampered"}}"#),
    Drift("Service apps/web", r#"{"spec": {"selector": {"app": "tampered"}}}"#),
    Drift("Role apps/web", r#"{"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]}"#),
    Drift("Widget operator/built-in", r#"{"spec": {"size": 9}}"#),
    SetImage(WEB),
    SetImage(READER),
    AddLabel("ConfigMap apps/web"),
    AddLabel("Widget apps/loose"),
    AddLabel(STORE),
    AddSidecar(WEB),
    AddSidecar(READER),
    Delete("Service apps/web"),
    Delete("RoleBinding apps/web"),
    Delete("Secret apps/login"),
    Delete("Widget apps/loose"),
    Delete(STORE),
];

impl Edit {
    pub fn is_rollback(&self) -> bool {
        matches!(self, RollBack(..))
    }

    /// Makes the edit, and returns the object that the next apply must change as a result.
    pub fn make(self, project: &Project, hub: &Cluster) -> Option<Key> {
        match self {
            // The rollback may fail halfway, on an immutable field or a conflict. The plan must handle that state too.
            RollBack(release, namespace) => {
                hub.helm(&format!("rollback {release} --namespace {namespace}")).run();
            }
            Cycle(pointer, values, _) | CycleEquivalent(pointer, values) => project.edit("egs.yaml", |config| {
                let values: Vec<Value> = serde_json::from_str(values).unwrap();
                let value = config["resources"].pointer_mut(pointer).unwrap();
                let position = values.iter().position(|candidate| candidate == value).unwrap();
                *value = values[(position + 1) % values.len()].clone();
            }),
            RotatePassword => project.write("password.txt", &format!("{}x", project.read("password.txt").trim())),
            ChangeCrd => project.edit(CRD_FILE, |crd| {
                let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
                let maximum = &mut schema["properties"]["spec"]["properties"]["size"]["maximum"];
                *maximum = json!(maximum.as_u64().unwrap() + 1);
            }),
            ToggleObject => project.edit("egs.yaml", |config| {
                let objects = config["resources"]["extras"]["objects"].as_array_mut().unwrap();
                if objects.pop_if(|last| last["kind"] == "ServiceAccount").is_none() {
                    objects.push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "spare"}}));
                }
            }),
            Drift(key, text) => patch(hub, key, "kubectl-edit", |_| serde_json::from_str(text).unwrap()),
            SetImage(key) => edit_containers(hub, key, "kubectl-set", |containers| {
                let own = containers.iter_mut().find(|container| container["name"] != FOREIGN);
                own.unwrap()["image"] = json!("tampered");
            }),
            AddLabel(key) => patch(hub, key, "labeller", |_| json!({"metadata": {"labels": {FOREIGN: "yes"}}})),
            AddSidecar(key) => edit_containers(hub, key, "injector", |containers| {
                containers.retain(|container| container["name"] != FOREIGN);
                containers.push(json!({"name": FOREIGN, "image": "sidecar"}));
            }),
            Delete(key) => {
                let (api_version, kind, namespace, name) = parse_key(key);
                hub.delete(api_version, kind, Some(namespace), name);
            }
        }
        match self {
            Cycle(.., key) | Drift(key, _) | SetImage(key) | Delete(key) => Some(key),
            RotatePassword => Some(READER),
            ChangeCrd => Some(CRD),
            ToggleObject => Some("ServiceAccount apps/spare"),
            RollBack(..) | CycleEquivalent(..) | AddLabel(_) | AddSidecar(_) => None,
        }
    }
}

fn parse_key(key: Key) -> (&'static str, &'static str, &'static str, &'static str) {
    let (kind, path) = key.split_once(' ').unwrap();
    let (namespace, name) = path.split_once('/').unwrap();
    let api_version = match kind {
        "Deployment" | "StatefulSet" => "apps/v1",
        "Role" | "RoleBinding" => "rbac.authorization.k8s.io/v1",
        "Widget" => "oracle.example.com/v1",
        _ => "v1",
    };
    (api_version, kind, namespace, name)
}

fn patch(hub: &Cluster, key: Key, manager: &str, patch_for: impl FnOnce(&Value) -> Value) {
    let (api_version, kind, namespace, name) = parse_key(key);
    let object = hub.get(api_version, kind, Some(namespace), name).unwrap();
    hub.edit(manager, &object, patch_for(&object));
}

fn edit_containers(hub: &Cluster, key: Key, manager: &str, change: impl FnOnce(&mut Vec<Value>)) {
    patch(hub, key, manager, |workload| {
        let mut containers = workload["spec"]["template"]["spec"]["containers"].as_array().unwrap().clone();
        change(&mut containers);
        json!({"spec": {"template": {"spec": {"containers": containers}}}})
    });
}
