//! Checks that nothing is deleted or adopted unless the plan shows it and the user allows it.

mod blockers;
mod cascades;
mod crds;
mod owners;
mod races;
mod templates;

use serde_json::{Value, json};

use crate::support::{Outcome, Project, eventually};
use crate::survival::{create_unmanaged, uid};
use crate::truth::chart;
use crate::types::resources;

const SPARE: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: spare}}";
const SETTINGS: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {level: high}}";
const DISK: &str = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: disk}, \
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";

/// The two resource types that write whole objects. Every rule applies to both.
#[derive(Clone, Copy)]
enum Type {
    Chart,
    Manifest,
}

/// Generates a test for each [`Type`] from each function that takes a [`Project`], whose namespace exists, and a type.
macro_rules! for_each_type {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn chart() {
                super::$name(crate::types::with_namespace(), super::Type::Chart);
            }

            #[test]
            fn manifest() {
                super::$name(crate::types::with_namespace(), super::Type::Manifest);
            }
        }
    )*};
}
use for_each_type;

impl Type {
    /// Writes the objects' files, and returns the config line of a resource `app` that installs them.
    fn resource(self, project: &Project, objects: &[&str], more: &str) -> String {
        chart(project, objects);
        let source = match self {
            Type::Chart => "type: chart, chart: ./chart",
            Type::Manifest => "type: manifest, file: chart/templates/all.yaml",
        };
        format!("app: {{{source}, namespace: $NAME, {more}}}")
    }

    /// Writes a config with only the resource `app`.
    fn declare(self, project: &Project, objects: &[&str], more: &str) {
        resources(project, "", &[&self.resource(project, objects, more)]);
    }
}

/// Creates an object as an operator would, with owner references to `owners`.
fn create_owned(project: &Project, yaml: &str, owners: &[&Value]) -> Value {
    let reference = |owner: &&Value| json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"], "uid": uid(owner)});
    let mut object: Value = serde_yaml::from_str(yaml).unwrap();
    object["metadata"]["ownerReferences"] = owners.iter().map(reference).collect();
    create_unmanaged(project, &object.to_string())
}

/// Whether the object still exists with the same UID, and is not terminating.
fn still_exists(project: &Project, object: &Value) -> bool {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
    let (api_version, kind) = (text("/apiVersion").unwrap(), text("/kind").unwrap());
    let live =
        project.cluster("hub").get(api_version, kind, text("/metadata/namespace"), text("/metadata/name").unwrap());
    live.is_some_and(|live| uid(&live) == uid(object) && live["metadata"]["deletionTimestamp"].is_null())
}

/// Asserts that the plan flags `object`, such as `PersistentVolumeClaim disk`, as data loss, and that an apply refuses
/// to run.
#[track_caller]
fn assert_is_data_loss(project: &Project, object: &str) {
    assert_eq!(project.plan().object("app", object)["data_loss"], true);
    project.egs("apply --auto-approve").run().assert_failure().assert_stderr("--allow-data-loss");
}

#[track_caller]
fn failed_plan(project: &Project) -> Outcome {
    project.egs("plan").run().assert_failure()
}

fn wait_until_bound(project: &Project, name: &str) -> Value {
    let claim = || crate::survival::claim(project, name);
    eventually("the claim is bound", || claim().is_some_and(|claim| claim["status"]["phase"] == "Bound"));
    claim().unwrap()
}
