//! Tests of when the next removal may start while Kubernetes still deletes a namespace.

use serde_json::json;

use crate::support::{Project, eventually};
use crate::truth::chart;
use crate::types::{config_map, live_object, resources};

const BASE: &str =
    "base: {type: manifest, namespace: $NAME, objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: base}}]}";

const HOOK: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: pre-delete}}}";

/// Applies a namespace that needs `base`, and so is removed before it. Returns the namespace's name.
fn stack(project: &Project, others: &[&str]) -> String {
    let object = "{apiVersion: v1, kind: Namespace, metadata: {name: $NAME-own}}";
    resources(
        project,
        "",
        &[others, &[&format!("own: {{type: manifest, needs: [base], objects: [{object}]}}")]].concat(),
    );
    project.apply();
    format!("{}-own", project.name())
}

/// Destroys the stack, and returns whether the removal of `next` began before that of the namespace ended.
fn overlap(project: &Project, next: &str) -> bool {
    let log = project.path("egs.log");
    project.egs(&format!("destroy --auto-approve --log-file {}", log.display())).run().assert_success();
    let log = project.read("egs.log");
    let position = |text: &str| log.find(text).unwrap_or_else(|| panic!("{text} is not in {log}"));
    position(&format!("started step=\"{next}\"")) < position("done step=\"own\"")
}

#[test]
fn the_next_removal_runs_while_an_empty_namespace_terminates() {
    let project = crate::types::with_namespace();
    let namespace = stack(&project, &[BASE]);
    assert!(overlap(&project, "base"));
    assert_eq!(project.cluster("hub").get("v1", "Namespace", None, &namespace), None);
}

#[test]
fn a_command_is_destroyed_only_after_the_namespace_is_gone() {
    let project = crate::types::with_namespace();
    let command = "first: {type: command, run: ['true'], destroy: ['true']}";
    let base = BASE.replace("namespace: $NAME", "namespace: $NAME, needs: [first]");
    stack(&project, &[&base, command]);
    assert!(!overlap(&project, "first"));
}

#[test]
fn a_delete_hook_runs_only_after_the_namespace_is_gone() {
    let project = crate::types::with_namespace();
    chart(&project, &[HOOK, "{apiVersion: v1, kind: ConfigMap, metadata: {name: plain}}"]);
    stack(&project, &["base: {type: chart, namespace: $NAME, chart: ./chart}"]);
    assert!(!overlap(&project, "base"));
}

#[test]
fn a_finalizer_in_the_namespace_keeps_what_it_needs() {
    let project = crate::types::with_namespace();
    let (namespace, hub) = (stack(&project, &[BASE]), project.cluster("hub"));
    let metadata = json!({"name": "held", "namespace": namespace, "finalizers": ["example.com/hold"]});
    let held = hub.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));

    let destroying = project.egs("destroy --auto-approve --sweep").spawn();
    eventually("the namespace controller has reached the object", || {
        hub.get("v1", "ConfigMap", Some(&namespace), "held").unwrap()["metadata"]["deletionTimestamp"].is_string()
    });
    assert!(config_map(&project, "base").is_some());
    hub.edit("operator", &held, json!({"metadata": {"finalizers": null}}));
    destroying.finish().assert_success();
    assert_eq!(live_object(&project, "v1", "ConfigMap", "base"), None);
}
