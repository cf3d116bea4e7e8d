//! Tests of the next run after a failed Helm install or upgrade.

use serde_json::Value;

use crate::support::Project;
use crate::survival::{DATABASE, claim, history, hook, run_failing, uid};
use crate::truth::{SETTINGS, WEB, app, chart, converge, on_each_helm};
use crate::types::{config_map, live_object, with_namespace};

on_each_helm!(a_release_that_was_never_deployed_is_installed_with_its_corrected_hooks);

fn job(project: &Project, name: &str) -> Value {
    live_object(project, "batch/v1", "Job", name).unwrap()
}

fn a_release_that_was_never_deployed_is_installed_with_its_corrected_hooks(project: Project) {
    let mode = "{apiVersion: v1, kind: ConfigMap, metadata: {name: mode}, data: {install: '{{ .Release.IsInstall }}'}}";
    let (check, setup) = (hook("check", "pre-install", "check"), |image| hook("setup", "pre-install", image));
    let failed_job = hook("task", "none", "always-fails").replace(", annotations: {helm.sh/hook: none}", "");
    chart(&project, &[DATABASE, mode, &check, &setup("setup:1"), &failed_job]);
    app(&project, "");
    run_failing(&project, "apply").assert_stderr("task has failed");
    crate::support::eventually("the claim is there", || claim(&project, "data-db-0").is_some());
    let (volume, first_check) = (claim(&project, "data-db-0").unwrap(), job(&project, "check"));

    chart(&project, &[DATABASE, mode, &check, &setup("setup:2")]);
    assert_eq!(project.plan().effects("app"), ["hook Job setup"]);
    converge(&project);
    assert_eq!(job(&project, "setup")["spec"]["template"]["spec"]["containers"][0]["image"], "setup:2");
    assert_eq!(config_map(&project, "mode").unwrap()["data"]["install"], "true");
    assert_eq!(uid(&job(&project, "check")), uid(&first_check));
    assert_eq!(uid(&claim(&project, "data-db-0").unwrap()), uid(&volume));
}

#[test]
fn after_a_rollback_status_says_why_and_the_good_config_plans_nothing() {
    let project = with_namespace();
    let check = hook("check", "post-upgrade", "always-fails");
    let undo = hook("undo", "pre-rollback", "undo");
    chart(&project, &[WEB, SETTINGS, &check, &undo]);
    app(&project, "on_failure: rollback");
    project.apply();
    app(&project, "on_failure: rollback, values: {image: 'web:2'}");
    run_failing(&project, "apply");
    assert_eq!(job(&project, "undo")["status"]["succeeded"], 1);
    let status = project.egs("status").run().assert_success();
    status.assert_stdout("revision 2 failed, and was rolled back to revision 1").assert_stdout("check has failed");
    assert_eq!(project.plan().actions(), ["update app"]);

    app(&project, "on_failure: rollback");
    project.plan().assert_empty();
    project.apply();
    assert_eq!(history(&project, "app"), ["superseded", "failed", "deployed"]);
    project.destroy();
    assert_eq!(live_object(&project, "batch/v1", "Job", "check"), None);
}

#[test]
fn a_pvc_removed_from_the_chart_survives_an_upgrade_whose_pods_crash() {
    let project = with_namespace();
    let disk = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, \
                spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";
    chart(&project, &[WEB, disk]);
    app(&project, "");
    project.apply();
    let before = claim(&project, "data").unwrap();
    chart(&project, &[WEB]);
    app(&project, "on_failure: rollback, values: {image: exits-soon}");
    run_failing(&project, "apply --allow-data-loss").assert_stderr("was rolled back to revision 1");
    assert_eq!(uid(&claim(&project, "data").unwrap()), uid(&before));
}

#[test]
fn a_retried_install_keeps_what_its_job_wrote_into_an_earlier_hook() {
    let project = with_namespace();
    let blank = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a-seed, annotations: {helm.sh/hook: pre-install}}}";
    let check = |image| hook("check", "post-install", image);
    chart(&project, &[blank, &hook("fill", "pre-install", "fill"), &check("always-fails")]);
    app(&project, "");
    run_failing(&project, "apply");
    let filled = serde_json::json!({"data": {"key": "filled"}});
    project.cluster("hub").edit("job", &config_map(&project, "a-seed").unwrap(), filled);
    chart(&project, &[blank, &hook("fill", "pre-install", "fill"), &check("check")]);
    converge(&project);
    assert_eq!(config_map(&project, "a-seed").unwrap()["data"]["key"], "filled");
}
