//! Tests of `on_failure`, which decides whether a failed install or upgrade is kept or rolled back.

use super::{claim, create_unmanaged, history, hook, run_failing, uid};
use crate::support::Project;
use crate::truth::{SERVICE, SETTINGS, WEB, app, chart, converge, on_each_helm, web};
use crate::types::{config_map, live_object, with_namespace};

on_each_helm!(
    a_failed_upgrade_is_rolled_back_and_stays_in_the_plan,
    a_failed_install_is_uninstalled_except_for_adopted_objects
);

fn image(project: &Project) -> serde_json::Value {
    web(project)["spec"]["template"]["spec"]["containers"][0]["image"].clone()
}

fn a_failed_upgrade_is_rolled_back_and_stays_in_the_plan(project: Project) {
    chart(&project, &[WEB]);
    app(&project, "on_failure: rollback");
    project.apply();
    // A new selector makes egs recreate the Deployment, which `helm rollback` alone could not undo.
    chart(
        &project,
        &[&WEB.replace("app: web", "app: other"), SETTINGS, &hook("check", "post-upgrade", "always-fails")],
    );
    app(&project, "on_failure: rollback, values: {image: 'web:2'}");
    run_failing(&project, "apply").assert_stderr("was rolled back to revision 1").assert_stderr("check has failed");
    assert_eq!(history(&project, "app"), ["superseded", "failed", "deployed"]);
    assert!(image(&project) == "web:1" && config_map(&project, "settings").is_none());
    assert_eq!(project.plan().objects("app"), ["create ConfigMap settings", "replace Deployment web"]);
}

fn a_failed_install_is_uninstalled_except_for_adopted_objects(project: Project) {
    let volume = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, \
                  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";
    let found = create_unmanaged(&project, volume);
    chart(&project, &[volume, SERVICE, &hook("check", "post-install", "always-fails")]);
    app(&project, "helm_flags: --atomic");
    run_failing(&project, "apply").assert_stderr("was uninstalled");
    assert!(history(&project, "app").is_empty() && live_object(&project, "v1", "Service", "web").is_none());
    let kept = claim(&project, "data").unwrap();
    assert!(uid(&kept) == uid(&found) && kept["metadata"]["deletionTimestamp"].is_null());
    chart(&project, &[volume, SERVICE]);
    converge(&project);
}

#[test]
fn a_failed_upgrade_is_kept_and_planned_until_it_succeeds() {
    let project = with_namespace();
    let check = |image| hook("check", "post-upgrade", image);
    chart(&project, &[WEB, &check("always-fails")]);
    app(&project, "");
    project.apply();
    app(&project, "values: {image: 'web:2'}");
    run_failing(&project, "apply");
    assert_eq!((image(&project), project.plan().actions()), ("web:2".into(), vec!["update app".into()]));
    chart(&project, &[WEB, &check("check")]);
    converge(&project);
    assert_eq!(history(&project, "app"), ["superseded", "failed", "deployed"]);

    app(&project, "on_failure: keep, helm_flags: --atomic");
    project.egs("validate").run().assert_failure().assert_stderr("asks for a rollback");
}

#[test]
fn a_release_that_was_there_before_is_never_uninstalled() {
    let project = with_namespace();
    chart(&project, &[WEB, &hook("check", "'post-install,post-upgrade'", "always-fails")]);
    project.cluster("hub").helm("install app ./chart -n $NAME").run().assert_failure();
    let found = web(&project);
    app(&project, "on_failure: rollback");
    run_failing(&project, "apply").assert_stderr("was not rolled back");
    assert_eq!((history(&project, "app").len(), uid(&web(&project))), (2, uid(&found)));
}
