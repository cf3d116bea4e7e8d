//! Tests of the `namespace` resource type, for namespaces that egs creates and for those that it adopts.

use serde_json::{Value, json};

use super::{resources, with_namespace};
use crate::support::Project;

const MAP: &str =
    "m: {type: manifest, namespace: $NAME, objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]}";

fn live(project: &Project) -> Option<Value> {
    project.cluster("hub").get("v1", "Namespace", None, project.name())
}

#[test]
fn a_namespace_that_egs_created_is_owned_whether_declared_or_implied() {
    let project = Project::on_shared_clusters();
    resources(&project, "", &["$NAME: {type: namespace, labels: {a: one, b: two}}", MAP]);
    project.apply();
    assert_eq!(live(&project).unwrap()["metadata"]["labels"]["b"], "two");

    resources(&project, "", &["$NAME: {type: namespace, labels: {a: changed}}", MAP]);
    project.apply();
    let labels = live(&project).unwrap()["metadata"]["labels"].clone();
    assert_eq!((&labels["a"], &labels["b"]), (&json!("changed"), &Value::Null));

    resources(&project, "", &[MAP]);
    project.apply();
    project.plan().assert_empty();
    assert_eq!(live(&project).unwrap()["metadata"]["labels"]["a"], Value::Null);
    project.destroy();
    assert_eq!(live(&project), None);
}

#[test]
fn destroying_an_adopted_namespace_removes_only_its_labels() {
    let project = with_namespace();
    resources(&project, "", &[MAP]);
    assert_eq!(project.plan().actions(), ["create m"]);
    resources(&project, "", &["ns: {type: namespace, name: $NAME, labels: {a: one}}"]);
    assert_eq!(project.plan().actions(), ["adopt ns"]);
    project.apply();
    assert_eq!(live(&project).unwrap()["metadata"]["labels"]["a"], "one");
    assert_eq!(project.plan_with("--destroy").actions(), ["forget ns"]);
    project.destroy();
    let metadata = live(&project).unwrap()["metadata"].clone();
    assert_eq!((&metadata["labels"]["a"], &metadata["deletionTimestamp"]), (&Value::Null, &Value::Null));
}
