//! Checks that `--target` also includes the dependencies that egs infers, beyond those written in the config.

use crate::support::Project;
use crate::types::{WIDGET_CRD, config_map, resources, with_namespace, write_chart};

fn chart(key: &str, more: &str) -> String {
    format!("{key}: {{type: chart, namespace: $NAME, chart: ./{key}, {more}}}")
}

fn with_charts(keys: &[&str]) -> Project {
    let project = with_namespace();
    keys.iter().for_each(|key| write_chart(&project, key, "1.0.0", ""));
    project
}

#[test]
fn a_target_includes_the_chart_that_installs_its_crd() {
    let project = with_charts(&["operator", "other"]);
    project.write("operator/crds/widget.yaml", WIDGET_CRD);
    write_chart(&project, "app", "1.0.0", "{apiVersion: $NAME.example.com/v1, kind: Widget, metadata: {name: w}}");
    resources(&project, "", &[&chart("app", "timeout: 20s"), &chart("operator", ""), &chart("other", "")]);
    assert_eq!(project.plan_with("--target app").actions(), ["create app", "create operator"]);
    project.apply_with("--target app");
    assert_eq!(project.plan().actions(), ["create other"]);

    let log = project.path("helm.log");
    project.log_helm_arguments(&log);
    project.plan_with("--target app").assert_empty();
    assert!(!log.exists(), "a plan with no change has started Helm");

    project.replace("operator/crds/widget.yaml", "maximum: 10", "maximum: 20");
    project.replace("app/templates/all.yaml", "{name: w}", "{name: w}, spec: {size: 15}");
    assert_eq!(project.plan_with("--target app").actions(), ["update app", "update operator"]);
}

#[test]
fn a_target_includes_the_chart_whose_object_it_looks_up_or_patches() {
    let project = with_charts(&["source", "broken"]);
    project.write("broken/templates/all.yaml", "{{ fail \"no\" }}");
    let object = "api_version: v1, kind: ConfigMap, namespace: $NAME, name: source";
    let lines = [
        &chart("source", ""),
        &chart("broken", ""),
        &format!("look: {{type: lookup, {object}}}"),
        "reader: {type: command, run: [echo, '${{ resources.look.data.version }}']}",
        &format!("p: {{type: patch, {object}, fields: {{data: {{a: b}}}}}}"),
    ];
    resources(&project, "", &lines);
    assert_eq!(project.plan_with("--target p").actions(), ["create p", "create source"]);
    let plan = project.plan_with("--target reader");
    assert_eq!(plan.actions(), ["create reader", "create source"]);
    assert!(plan.json["warnings"].to_string().contains("whether broken provides it"), "{}", plan.json);
}

#[test]
fn a_target_includes_the_patch_that_its_step_would_undo() {
    let project = with_charts(&["app", "other"]);
    let patch = |name: &str| {
        let object = format!("api_version: v1, kind: ConfigMap, namespace: $NAME, name: {name}");
        format!("{name}-patch: {{type: patch, {object}, fields: {{data: {{version: patched}}}}}}")
    };
    resources(&project, "", &[&chart("app", ""), &chart("other", ""), &patch("app"), &patch("other")]);
    project.apply();
    let apply = |flags: &str, expected: &str| {
        assert_eq!(project.plan_with(flags).actions(), [expected, "update app-patch"]);
        project.apply_with(flags);
        assert_eq!(config_map(&project, "app").unwrap()["data"]["version"], "patched", "{flags}");
        project.plan().assert_empty();
    };
    write_chart(&project, "app", "2.0.0", "");
    assert_eq!(project.plan_with("--target app").actions(), ["update app"]);
    project.apply_with("--target app");
    assert_eq!(config_map(&project, "app").unwrap()["data"]["version"], "patched");
    apply("--target app --replace app", "replace app");
    project.cluster("hub").delete("v1", "ConfigMap", Some(project.name()), "app");
    apply("--target app", "update app");
}

#[test]
fn an_unknown_target_lists_whole_addresses() {
    let project = Project::on_shared_clusters();
    write_chart(&project, "app", "1.0.0", "");
    resources(&project, "", &[&chart("app", "")]);
    let refused = project.egs("plan --target xxxxxxxx").run().assert_failure();
    let refused = refused.assert_stderr(&format!("namespace[hub/{}]", project.name()));
    assert_eq!(refused.stderr.matches('[').count(), refused.stderr.matches(']').count(), "{}", refused.stderr);
}
