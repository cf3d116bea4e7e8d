//! Tests of plans that involve Helm hooks, and of plans after a failed install or upgrade.

use serde_json::json;

use super::{SERVICE, SETTINGS, WEB, app, chart, converge, web};
use crate::support::{Project, eventually};
use crate::types::{config_map, live_object};

on_each_helm!(
    reverting_a_failed_upgrade_removes_everything_that_it_wrote,
    a_replaced_object_survives_a_failed_hook_and_is_restored_after_a_failed_write,
    hooks_are_listed_in_the_plan_and_checked_for_drift,
);

fn hook(metadata: &str, event: &str, image: &str) -> String {
    format!(
        "apiVersion: batch/v1\nkind: Job\nmetadata: {{{metadata}, annotations: {{helm.sh/hook: {event}}}}}\n\
         spec: {{template: {{spec: {{restartPolicy: Never, containers: [{{name: run, image: {image}}}]}}}}}}"
    )
}

fn reverting_a_failed_upgrade_removes_everything_that_it_wrote(project: Project) {
    chart(&project, &[WEB]);
    app(&project, "");
    project.apply();
    chart(&project, &[WEB, SETTINGS]);
    app(&project, "timeout: 3s, values: {image: never-ready, env: [{name: BAD, value: x}]}");
    project.failing_apply().assert_stderr(&format!("Deployment {}/web", project.name()));
    chart(&project, &[WEB]);
    app(&project, "");
    let plan = project.plan();
    assert_eq!(plan.objects("app"), ["delete ConfigMap settings", "update Deployment web"]);
    assert!(plan.diff("app", "Deployment web").contains("BAD"));
    converge(&project);
    assert!(config_map(&project, "settings").is_none() && !web(&project)["spec"].to_string().contains("BAD"));
}

fn a_replaced_object_survives_a_failed_hook_and_is_restored_after_a_failed_write(project: Project) {
    chart(&project, &[WEB]);
    app(&project, "");
    project.apply();
    let (first, other) = (web(&project), WEB.replace("app: web", "app: other"));
    chart(&project, &[&other, &crate::survival::hook("check", "pre-upgrade", "always-fails")]);
    assert_eq!(project.plan().objects("app"), ["replace Deployment web"]);
    crate::survival::run_failing(&project, "apply").assert_stderr("check has failed");
    assert_eq!(web(&project)["metadata"]["uid"], first["metadata"]["uid"]);

    chart(&project, &[&other, "{apiVersion: v1, kind: ConfigMap, metadata: {name: Refused}}"]);
    app(&project, "dry_run: warn");
    crate::survival::run_failing(&project, "apply").assert_stderr("has been restored");
    assert_eq!(web(&project)["spec"]["selector"]["matchLabels"]["app"], "web");
}

fn hooks_are_listed_in_the_plan_and_checked_for_drift(project: Project) {
    let once = SETTINGS.replace("{name: settings}", "{name: settings, annotations: {helm.sh/hook: pre-install}}");
    let nameless = hook("generateName: migrate-", "pre-upgrade, helm.sh/hook-delete-policy: hook-failed", "migrate");
    chart(&project, &[&once, SERVICE]);
    app(&project, "");
    project.apply();
    app(&project, "values: {unused: 1}");
    converge(&project);
    project.cluster("hub").delete("v1", "ConfigMap", Some(project.name()), "settings");
    assert_eq!(project.plan().objects("app"), ["create ConfigMap settings"]);
    converge(&project);
    chart(&project, &[&once, SERVICE, &nameless]);
    assert_eq!(project.plan().effects("app"), ["hook Job migrate-*"]);
}

#[test]
fn install_hooks_that_a_failed_install_did_not_reach_run_with_the_next() {
    let project = crate::types::with_namespace();
    chart(&project, &[WEB, &hook("name: init", "post-install", "init")]);
    app(&project, "timeout: 3s, values: {image: never-ready}");
    project.failing_apply().assert_stderr(&format!("Deployment {}/web", project.name()));
    app(&project, "");
    assert!(project.plan().effects("app").contains(&"hook Job init".into()));
    converge(&project);
    assert!(live_object(&project, "batch/v1", "Job", "init").is_some());
}

#[test]
fn a_field_changed_during_a_hook_is_reported_once_and_is_not_drift() {
    let project = crate::types::with_namespace();
    let hub = project.cluster("hub");
    chart(
        &project,
        &[SETTINGS, &hook("name: adjust", "post-install", "adjust").replace("spec: {t", "spec: {suspend: true, t")],
    );
    app(&project, "");
    let applying = project.egs("apply --auto-approve").spawn();
    eventually("the hook runs", || live_object(&project, "batch/v1", "Job", "adjust").is_some());
    let settings = config_map(&project, "settings").unwrap();
    hub.edit("kubectl-patch", &settings, json!({"data": {"greeting": "adjusted"}}));
    hub.edit("test", &live_object(&project, "batch/v1", "Job", "adjust").unwrap(), json!({"spec": {"suspend": false}}));
    applying.finish().assert_success().assert_stderr("data.greeting of ConfigMap");
    hub.edit("someone", &settings, json!({"data": {"other": "edited"}}));
    assert_eq!(project.plan().diff("app", "ConfigMap settings"), "data.other\n- edited\n+ same\n");
}
