//! Checks that a failed apply names the object that failed and the cause.

use serde_json::json;

use super::{DATABASE, create_unmanaged, hook, run_failing};
use crate::support::{Fault, Project};
use crate::truth::{WEB, app, chart, on_each_helm};
use crate::types::{DEPLOYMENT, resources, with_namespace};

on_each_helm!(a_failed_hook_is_shown_with_its_log_even_though_helm_deletes_it);

fn a_failed_hook_is_shown_with_its_log_even_though_helm_deletes_it(mut project: Project) {
    let [hub, _west] = project.behind_proxies();
    // The sandbox has no kubelet, so the proxy serves the container log.
    let log = "connecting with the-login-itself\npassword: never-told-of\nrelation \"users\" does not exist\n";
    hub.rule(move |it| it.path.contains("/log?container=run").then(|| Fault::Respond(200, log.into())));
    create_unmanaged(
        &project,
        &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"},
        "stringData": {"a": "the-login-itself"}})
        .to_string(),
    );
    let migrate = hook(
        "migrate",
        "pre-install, helm.sh/hook-delete-policy: hook-failed",
        "always-fails, envFrom: [{secretRef: {name: login}}]",
    );
    chart(&project, &[WEB, &migrate]);
    app(&project, "");
    run_failing(&project, "apply")
        .assert_stderr(&format!("Job {}/migrate has failed", project.name()))
        .assert_stderr("BackoffLimitExceeded")
        .assert_stderr("container run: Error, exit code 1")
        .assert_stderr("| relation \"users\" does not exist")
        .assert_never_shows("the-login-itself")
        .assert_never_shows("never-told-of");
    assert!(super::job(&project, "migrate").is_none());
}

#[test]
fn an_image_that_does_not_exist_ends_the_wait_early() {
    let project = with_namespace();
    chart(&project, &[&WEB.replace("web}", "other}")]);
    project.write("web.yaml", &DEPLOYMENT.replace("IMAGE", "no-such-image:1"));
    // The test harness gives up long before these timeouts, so the apply must fail early.
    let lines = [
        "app: {type: chart, namespace: $NAME, chart: ./chart, timeout: 1h, values: {image: 'no-such-image:2'}}",
        "web: {type: manifest, namespace: $NAME, file: web.yaml, timeout: 1h}",
    ];
    resources(&project, "", &lines);
    run_failing(&project, "apply")
        .assert_stderr(&format!(
            "waiting cannot help: the image no-such-image:1 of Deployment {}/web does not exist",
            project.name()
        ))
        .assert_stderr("container web: ImagePullBackOff")
        .assert_stderr("event Failed: Failed to pull image \"no-such-image:2\"")
        .assert_stdout("0 done, 2 failed");
    assert_eq!(super::history(&project, "app"), ["failed"]);
}

#[test]
fn a_timeout_reports_the_pod_the_pvc_and_their_events() {
    let project = with_namespace();
    let crashing = DEPLOYMENT.replace("IMAGE", "always-fails").replace("web", "crashing");
    chart(&project, &[WEB, &DATABASE.replace("accessModes", "storageClassName: never-bound, accessModes"), &crashing]);
    app(&project, "timeout: 4s, values: {image: never-scheduled}");
    project.failing_apply();
    project.await_text_in("Event", "ProvisioningFailed");
    project.await_text_in("Event", "FailedScheduling");
    project.await_text_in("Pod", "CrashLoopBackOff");
    project
        .failing_apply()
        .assert_stderr("event ProvisioningFailed")
        .assert_stderr(&format!("Deployment {}/web has 0 of 1 pods ready", project.name()))
        .assert_stderr("event FailedScheduling: 0/3 nodes are available: Insufficient nvidia.com/gpu")
        .assert_stderr(&format!("PersistentVolumeClaim {}/data-db-0 is not bound", project.name()))
        .assert_stderr("container crashing: CrashLoopBackOff");
}

#[test]
fn a_storage_class_that_does_not_exist_ends_the_wait_early() {
    let project = with_namespace();
    chart(&project, &[&DATABASE.replace("accessModes", "storageClassName: never-bound, accessModes")]);
    app(&project, "timeout: 1h");
    run_failing(&project, "apply").assert_stderr("asks for the storage class never-bound, which does not exist");
}

#[test]
fn a_log_leaks_no_secret_that_is_deleted_unreadable_or_only_in_the_release() {
    let mut project = with_namespace();
    let [hub, _west] = project.behind_proxies();
    hub.rule(|it| {
        it.path.contains("/log?").then(|| Fault::Respond(200, "+ curl drawn-at-install a-licence-text\n".into()))
    });
    let passing = "pre-install, helm.sh/hook-delete-policy: hook-succeeded";
    let secret = format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: a, annotations: {{helm.sh/hook: {passing}}}}}, \
            stringData: {{a: drawn-at-install}}}}"
    );
    chart(&project, &[&secret, &hook("migrate", passing, "always-fails, envFrom: [{secretRef: {name: a}}]")]);
    app(&project, "values: {licence: a-licence-text}");
    run_failing(&project, "apply").assert_stderr("| + curl").assert_never_shows("drawn-at-install");
    hub.rule(|it| match it.path {
        path if path.contains("/log?") => Some(Fault::Respond(200, "+ curl drawn-at-install a-licence-text\n".into())),
        path if it.method == "GET" && path.ends_with("/secrets/theirs") => Some(Fault::Status(403)),
        _ => None,
    });
    super::create_unmanaged(
        &project,
        "{apiVersion: v1, kind: Secret, metadata: {name: theirs}, stringData: {a: drawn-at-install}}",
    );
    chart(&project, &[&hook("migrate", passing, "always-fails, envFrom: [{secretRef: {name: theirs}}]")]);
    run_failing(&project, "apply").assert_stderr("left out, since Secret").assert_never_shows("drawn-at-install");

    chart(&project, &[&hook("farewell", "pre-delete", "always-fails")]);
    project.apply();
    run_failing(&project, "destroy").assert_stderr("| + curl").assert_never_shows("a-licence-text");
}
