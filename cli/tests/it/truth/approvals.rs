//! Tests of changes that no diff shows, but that still invalidate a saved plan or trigger a guard.

use super::{SETTINGS, app, app_with, chart, converge};
use crate::support::Project;
use crate::types::server::Server;
use crate::types::{resources, with_namespace};

const MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: m}}";

#[track_caller]
fn refused(project: &Project, words: &str) {
    project.egs("apply saved").run().assert_failure().assert_stderr(words);
}

#[test]
fn a_saved_plan_covers_the_files_of_a_resource_that_is_known_after_apply() {
    let project = with_namespace();
    let unknown = "'${{ resources.first.stdout | from_json }}'";
    let manifest = format!("m: {{type: manifest, namespace: $NAME, file: m.yaml, overlays: [{unknown}]}}");
    let chart_line = app_with(&format!("values_files: [values.yaml], values: {unknown}"));
    resources(&project, "", &["first: {type: command, run: [echo, '{}']}", &chart_line, &manifest]);
    chart(&project, &[SETTINGS]);
    project.write("values.yaml", "greeting: hi");
    project.write("m.yaml", MAP);
    project.egs("plan --out saved").run().assert_success();
    for (file, old, new, words) in [
        ("values.yaml", "hi", "bye", "app: the input `values.greeting`"),
        ("chart/templates/all.yaml", "same", "other", "app: the input `chart`"),
        ("m.yaml", "name: m", "name: other", "m: the input `objects`"),
    ] {
        let approved = project.read(file);
        project.write(file, &approved.replace(old, new));
        refused(&project, words);
        project.write(file, &approved);
    }
    project.egs("apply saved").run().assert_success();
}

#[test]
fn a_saved_plan_covers_helm_flags_and_protection() {
    let project = with_namespace();
    chart(&project, &[SETTINGS]);
    app(&project, "protect: true");
    project.apply();
    app(&project, "protect: true, values: {greeting: hi}");
    project.egs("plan --out saved").run().assert_success();
    app(&project, "protect: true, values: {greeting: hi}, helm_flags: --history-max 1");
    refused(&project, "`helm_flags` has changed");
    app(&project, "values: {greeting: hi}");
    refused(&project, "it would lose its protection");
    assert!(project.plan().json["warnings"].to_string().contains("removes the protection of app"));
}

#[test]
fn protection_holds_through_a_rename_and_for_a_skipped_resource() {
    let project = with_namespace();
    let manifest = |key: &str, more: &str| {
        resources(&project, "", &[&format!("{key}: {{type: manifest, namespace: $NAME, objects: [{MAP}], {more}}}")]);
    };
    manifest("a", "");
    project.apply();
    manifest("b", "protect: true");
    project.egs("plan --destroy").run().assert_failure().assert_stderr("a is protected");
    manifest("a", "protect: true, skip: true");
    project.apply();
    project.config("");
    project.egs("plan").run().assert_failure().assert_stderr("a is protected");
}

#[test]
fn a_timestamp_without_seconds_is_recognised_as_generated() {
    let project = with_namespace();
    chart(&project, &[&SETTINGS.replace("other: same", r#"other: {{ now | date "Jan 2 15:04" | quote }}"#)]);
    app(&project, "");
    assert!(project.plan_with("--verbose").diff("app", "ConfigMap settings").contains("other: (generated)"));
}

#[test]
fn commands_and_remote_manifests_can_be_moved() {
    let (project, server) = (with_namespace(), Server::start(None));
    server.put("/m.yaml", MAP);
    let command = "{type: command, run: [sh, -c, 'echo ran >> runs'], destroy: [rm, runs]}";
    let remote = format!("{{type: manifest, namespace: $NAME, url: 'http://{}/m.yaml'}}", server.address);
    resources(&project, "", &[&format!("c: {command}"), &format!("u: {remote}")]);
    project.apply();
    project.write("module.yaml", &format!("resources: {{c: {command}, remote: {remote}}}"));
    for module in ["first", "second"] {
        resources(&project, "", &[&format!("{module}: {{type: ./module.yaml}}")]);
        assert_eq!(project.plan().actions(), [format!("move {module}/c"), format!("move {module}/remote")]);
        converge(&project);
    }
    assert_eq!(project.read("runs"), "ran\n");
    resources(&project, "", &["other: {type: command, run: ['true']}"]);
    assert_eq!(project.plan().actions(), ["create other", "delete second/c", "delete second/remote"]);
}
