//! Checks on a real node that an apply succeeds if, and only if, its workloads run.

use serde_json::json;

use super::harness::EMPTY_REGISTRY;
use super::{App, STAY_UP, Workload};
use crate::support::Outcome;

as_chart_and_manifest!(
    healthy_workloads_succeed,
    a_crashing_daemon_set_fails,
    a_broken_upgrade_fails_although_its_one_replica_may_be_unavailable,
    a_failed_job_fails,
    a_pod_without_a_probe_that_dies_after_three_seconds_fails,
    an_image_that_the_registry_lacks_ends_the_wait_early,
);

/// A pod that crashes or fails its probe may still recover, so the apply fails only after this timeout.
const SHORT_TIMEOUT: &str = "timeout: 40s";

/// A script that prints [`CRASH_LOG`]. The text is computed, so only a container that ran can have produced it.
const CRASH: &str = "echo lost $((40 + 2)) rows; exit 3";
const CRASH_LOG: &str = "lost 42 rows";

fn running(kind: &str, name: &str) -> Workload {
    Workload::new(kind, name, STAY_UP)
}

/// Returns a Deployment that serves `/ready` two seconds after it starts, and whose readiness probe requests `path`.
fn server(path: &str) -> Workload {
    Workload::new("Deployment", "web", &format!("sleep 2; echo ok >/tmp/ready; httpd -p 8080 -h /tmp; {STAY_UP}"))
        .container("readinessProbe", json!({"httpGet": {"path": path, "port": 8080}, "periodSeconds": 1}))
}

#[track_caller]
fn assert_apply_succeeds(app: &App, workloads: &[Workload]) {
    let documents: Vec<String> = workloads.iter().map(Workload::yaml).collect();
    app.objects(&documents.iter().map(String::as_str).collect::<Vec<_>>());
    app.config("", "timeout: 3m");
    app.project.apply();
    for Workload(object) in workloads {
        let pod = app.pod(object["metadata"]["name"].as_str().unwrap());
        let (written, container) =
            (&object["spec"]["template"]["spec"]["containers"][0], &pod["spec"]["containers"][0]);
        for field in ["/image", "/command", "/readinessProbe/httpGet/path"] {
            assert_eq!(container.pointer(field), written.pointer(field), "the pod is of an earlier revision");
        }
        match object["kind"].as_str() {
            Some("Job") => assert_eq!(pod["status"]["phase"], "Succeeded", "{:#}", pod["status"]),
            _ => assert_eq!(pod["status"]["containerStatuses"][0]["ready"], true, "{:#}", pod["status"]),
        }
    }
    app.project.plan().assert_empty();
}

/// Asserts that the apply fails and names the workload, and that the next plan still has the change.
#[track_caller]
fn assert_apply_fails(app: &App, workload: Workload, timeout: &str) -> Outcome {
    app.objects(&[&workload.yaml()]);
    app.config("", timeout);
    let text = |pointer| workload.0.pointer(pointer).unwrap().as_str().unwrap();
    app.fail().assert_stderr(&app.display_name(text("/kind"), text("/metadata/name")))
}

fn healthy_workloads_succeed(app: App) {
    let job = Workload::new("Job", "load", "sleep 2");
    assert_apply_succeeds(&app, &[server("/ready"), running("DaemonSet", "agent"), running("StatefulSet", "db"), job]);
    app.project.egs("status").run().assert_success();
}

fn a_crashing_daemon_set_fails(app: App) {
    assert_apply_fails(&app, Workload::new("DaemonSet", "agent", CRASH), SHORT_TIMEOUT).assert_stderr(CRASH_LOG);
    assert_apply_succeeds(&app, &[running("DaemonSet", "agent")]);
}

fn a_broken_upgrade_fails_although_its_one_replica_may_be_unavailable(app: App) {
    let web = |path| server(path).spec("strategy", json!({"rollingUpdate": {"maxUnavailable": 1}}));
    assert_apply_succeeds(&app, &[web("/ready")]);
    assert_apply_fails(&app, web("/absent"), SHORT_TIMEOUT).assert_stderr("Readiness probe failed");
    assert_apply_succeeds(&app, &[web("/ready")]);
}

fn a_failed_job_fails(app: App) {
    // The test harness gives up long before this timeout, so the apply must fail early.
    assert_apply_fails(&app, Workload::new("Job", "load", CRASH), "timeout: 1h").assert_stderr(CRASH_LOG);
    assert_apply_succeeds(&app, &[Workload::new("Job", "load", "true")]);
}

fn a_pod_without_a_probe_that_dies_after_three_seconds_fails(app: App) {
    let dying = Workload::new("Deployment", "web", &format!("sleep 3; {CRASH}"));
    assert_apply_fails(&app, dying, SHORT_TIMEOUT).assert_stderr(CRASH_LOG);
    assert_apply_succeeds(&app, &[running("Deployment", "web")]);
}

fn an_image_that_the_registry_lacks_ends_the_wait_early(app: App) {
    let image = format!("{EMPTY_REGISTRY}/web:1");
    assert_apply_fails(&app, running("Deployment", "web").container("image", json!(image)), "timeout: 1h")
        .assert_stderr(&format!("the image {image} of {} does not exist", app.display_name("Deployment", "web")));
    assert_apply_succeeds(&app, &[running("Deployment", "web")]);
}
