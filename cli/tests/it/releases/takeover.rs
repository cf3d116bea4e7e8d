//! Checks that egs adopts a release that Helm wrote, and then owns its fields as if it had written them.

use serde_json::{Value, json};

use super::Helm;
use crate::support::Project;
use crate::survival::history;
use crate::truth::{WEB, app, chart, converge, web};
use crate::types::{config_map, live_object, with_namespace};

const EXTRAS: &str = "
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, labels: {stays: a, {{ if .Values.extras }}leaves: b{{ end }} }}
data: {stays: a, {{ if .Values.extras }}leaves: b{{ end }} }
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {stays: a, {{ if .Values.extras }}leaves: b{{ end }} }
{{ if .Values.extras }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: leaves}}
{{ end }}";

const WITH_EXTRAS: &str = "{extras: true, env: [{name: STAYS, value: a}, {name: LEAVES, value: b}]}";
const WITHOUT_EXTRAS: &str = "{env: [{name: STAYS, value: a}]}";

/// Whether each of the chart's optional parts exists: the label, the ConfigMap key, the Secret key, the environment
/// variable and the object.
fn extras(project: &Project) -> [bool; 5] {
    let settings = config_map(project, "settings").unwrap();
    [
        settings["metadata"]["labels"]["leaves"].is_string(),
        settings["data"]["leaves"].is_string(),
        live_object(project, "v1", "Secret", "login").unwrap()["data"]["leaves"].is_string(),
        web(project)["spec"]["template"]["spec"]["containers"][0]["env"][1].is_object(),
        config_map(project, "leaves").is_some(),
    ]
}

/// Returns the values that a restart or a new revision would change.
fn restart_indicators(project: &Project) -> Value {
    let pods = project.cluster("hub").list("v1", "Pod", Some(project.name()));
    let pods = Vec::from_iter(pods.iter().map(|pod| &pod["metadata"]["uid"]));
    json!([history(project, "app"), web(project)["metadata"]["generation"], pods])
}

#[track_caller]
fn drop_the_extras(project: &Project) {
    assert_eq!(extras(project), [true; 5]);
    let plan = project.plan();
    assert_eq!(
        plan.objects("app"),
        ["delete ConfigMap leaves", "update ConfigMap settings", "update Deployment web", "update Secret login"]
    );
    assert!(plan.diff("app", "ConfigMap settings").contains("data.leaves"), "{:#}", plan.json);
    converge(project);
    assert_eq!(extras(project), [false; 5]);
    assert_eq!(config_map(project, "settings").unwrap()["data"], json!({"stays": "a", "theirs": "c"}));
}

fn assert_adopted_in_place(writer: Helm) {
    let project = with_namespace();
    chart(&project, &[WEB, EXTRAS]);
    project.write("values.yaml", WITH_EXTRAS);
    writer.run(&project, &format!("install app ./chart -f values.yaml {}", writer.wait_flag()));
    let settings = config_map(&project, "settings").unwrap();
    project.cluster("hub").edit("kubectl-edit", &settings, json!({"data": {"theirs": "c"}}));
    let before = restart_indicators(&project);

    app(&project, "values_files: [values.yaml]");
    assert_eq!(project.plan().actions(), ["adopt app"]);
    converge(&project);
    assert_eq!(restart_indicators(&project), before);

    project.write("values.yaml", WITHOUT_EXTRAS);
    drop_the_extras(&project);

    // Helm 3 writes by an update, so the fields that it restores get a different owner than those of a server-side
    // apply.
    Helm::Three.run(&project, "rollback app 1");
    drop_the_extras(&project);
}

#[test]
fn a_helm_3_release_is_adopted_and_fields_removed_from_the_chart_are_pruned() {
    assert_adopted_in_place(Helm::Three);
}

#[test]
fn a_helm_4_release_is_adopted_and_fields_removed_from_the_chart_are_pruned() {
    assert_adopted_in_place(Helm::Four);
}
