//! Tests of the `patch` resource type, which sets fields on objects that egs does not own.

use serde_json::{Value, json};

use super::{config_map, resources, with_namespace};
use crate::support::Project;

fn put(project: &Project, name: &str, labels: Value) {
    project.cluster("hub").apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": project.name(), "labels": labels}}));
}

fn roles(project: &Project, names: &[&str]) -> Value {
    names.iter().map(|name| config_map(project, name).unwrap()["metadata"]["labels"]["role"].clone()).collect()
}

fn patch(project: &Project, more: &str) {
    let fields = "{metadata: {labels: {role: gateway}}}";
    resources(
        project,
        "",
        &[&format!("p: {{type: patch, api_version: v1, kind: ConfigMap, namespace: $NAME, fields: {fields}, {more}}}")],
    );
}

#[test]
fn a_patch_keeps_its_selected_objects_and_restores_their_old_values() {
    let project = with_namespace();
    put(&project, "b", json!({"pool": "x", "role": "theirs"}));
    put(&project, "c", json!({"pool": "x"}));
    put(&project, "d", json!({"pool": "x"}));
    patch(&project, "selector: {pool: x}, limit: 2, unless: role=gateway");
    project.apply();
    assert_eq!(roles(&project, &["b", "c", "d"]), json!(["gateway", "gateway", null]));

    put(&project, "a", json!({"pool": "x"}));
    project.plan().assert_empty();
    project.cluster("hub").delete("v1", "ConfigMap", Some(project.name()), "c");
    assert_eq!(project.plan().objects("p"), ["update ConfigMap a"]);
    project.apply();
    project.destroy();
    assert_eq!(roles(&project, &["a", "b", "d"]), json!([null, "theirs", null]));
}

#[test]
fn a_patch_does_nothing_if_its_unless_selector_matches() {
    let project = with_namespace();
    put(&project, "a", json!({"pool": "x"}));
    put(&project, "b", json!({"role": "gateway"}));
    patch(&project, "selector: pool=x, unless: role=gateway");
    project.plan().assert_empty();
}

#[test]
fn a_patch_waits_for_the_object_that_it_names() {
    let project = with_namespace();
    patch(&project, "name: late");
    let mut apply = project.egs("apply --auto-approve").spawn();
    apply.await_stderr("does not exist yet");
    put(&project, "late", json!({}));
    apply.finish().assert_success();
    assert_eq!(roles(&project, &["late"]), json!(["gateway"]));
    project.plan().assert_empty();
}

#[test]
fn a_patch_that_is_renamed_and_changed_keeps_the_fields_that_both_set() {
    let project = with_namespace();
    put(&project, "a", json!({}));
    patch(&project, "name: a");
    project.apply();
    project.write(
        "egs.yaml",
        &project.read("egs.yaml").replace("  p: ", "  q: ").replace("role: gateway", "role: gateway, more: x"),
    );
    project.apply();
    assert_eq!(roles(&project, &["a"]), json!(["gateway"]));
    project.destroy();
    assert_eq!(roles(&project, &["a"]), json!([null]));
}
