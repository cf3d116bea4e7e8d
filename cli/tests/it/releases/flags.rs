//! Tests of the `helm_flags` that affect how a release is written. `hooks.rs` covers `--atomic`.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Helm, config_map_hook, pod_hook};
use crate::support::{Project, eventually};
use crate::survival::{history, run_failing, uid};
use crate::truth::{SERVICE, SETTINGS, WEB, app, chart, converge};
use crate::types::{config_map, live_object, with_namespace};

const ENDLESS_JOB: &str = "
apiVersion: batch/v1
kind: Job
metadata: {name: work}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: never-ready}]}}}";

/// Returns one column of `helm history`.
fn column(project: &Project, key: &str) -> Value {
    let rows = Helm::Three.run(project, "history app -o json").json();
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn force_replaces_an_object_including_other_managers_fields() {
    let project = with_namespace();
    chart(&project, &[SETTINGS, SERVICE]);
    app(&project, "");
    project.apply();
    let address = || live_object(&project, "v1", "Service", "web").unwrap()["spec"]["clusterIP"].clone();
    let (before, first_address) = (config_map(&project, "settings").unwrap(), address());
    project.cluster("hub").edit("kubectl-edit", &before, json!({"data": {"theirs": "x"}}));

    app(&project, "values: {greeting: hi}, helm_flags: --force");
    let plan = project.plan();
    assert!(plan.diff("app", "ConfigMap settings").contains("data.theirs"), "{:#}", plan.json);
    converge(&project);
    let after = config_map(&project, "settings").unwrap();
    assert_eq!(after["data"], json!({"greeting": "hi", "other": "same"}));
    assert_eq!((uid(&after), address()), (uid(&before), first_address));
}

#[test]
fn cleanup_on_fail_deletes_only_what_the_failed_upgrade_created() {
    let project = with_namespace();
    chart(&project, &[SETTINGS]);
    app(&project, "");
    project.apply();
    chart(&project, &[SETTINGS, SERVICE, &pod_hook("check", "post-upgrade", "always-fails")]);
    app(&project, "values: {greeting: hi}, helm_flags: --cleanup-on-fail");
    run_failing(&project, "apply");
    assert!(live_object(&project, "v1", "Service", "web").is_none());
    assert_eq!(config_map(&project, "settings").unwrap()["data"]["greeting"], "hi");
    assert_eq!(history(&project, "app"), ["deployed", "failed"]);

    app(&project, "values: {greeting: hi}");
    run_failing(&project, "apply");
    assert!(live_object(&project, "v1", "Service", "web").is_some());
}

#[test]
fn wait_for_jobs_delays_post_hooks_until_the_jobs_complete() {
    let project = with_namespace();
    let hub = project.cluster("hub");
    chart(&project, &[ENDLESS_JOB, &config_map_hook("after", "post-install")]);
    app(&project, "helm_flags: --wait --wait-for-jobs");
    let mut apply = project.egs("apply --auto-approve").spawn();
    let pod = || hub.list("v1", "Pod", Some(project.name())).pop().filter(|pod| pod["status"]["startTime"].is_string());
    eventually("the Job's pod waits for its image", || pod().is_some() || apply.has_ended());
    assert!(config_map(&project, "after").is_none());
    hub.edit_status(&pod().unwrap(), json!({"phase": "Succeeded"}));
    apply.finish().assert_success();
    // Resource versions from one etcd are ordered, and a Job's last write marks it complete.
    let written = |object: Value| object["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap();
    let job = live_object(&project, "batch/v1", "Job", "work").unwrap();
    assert!(job["status"]["completionTime"].is_string());
    assert!(written(job) < written(config_map(&project, "after").unwrap()));
}

#[test]
fn history_max_trims_the_oldest_records_and_description_names_each_revision() {
    let project = with_namespace();
    chart(&project, &[SETTINGS]);
    let flags = |text: &str| format!("helm_flags: [--history-max, '2', --description, '{text}']");
    app(&project, &flags("the first"));
    project.apply();
    assert_eq!(column(&project, "description"), json!(["the first"]));
    for text in ["the second", "the third"] {
        app(&project, &format!("values: {{greeting: {text}}}, {}", flags(text)));
        project.apply();
    }
    assert_eq!(column(&project, "revision"), json!([2, 3]));
    assert_eq!(column(&project, "description"), json!(["the second", "the third"]));
}

#[test]
fn no_hooks_runs_none_and_keeps_them_in_the_record() {
    let project = with_namespace();
    let events = "'pre-install,post-install,pre-upgrade,post-upgrade'";
    chart(&project, &[SETTINGS, &config_map_hook("hook", events)]);
    for greeting in ["first", "second"] {
        app(&project, &format!("values: {{greeting: {greeting}}}, helm_flags: --no-hooks"));
        converge(&project);
        assert!(config_map(&project, "hook").is_none());
    }
    Helm::Three.run(&project, "get hooks app").assert_stdout("name: hook");
    app(&project, "");
    project.apply();
    assert!(config_map(&project, "hook").is_some());
}

#[test]
fn the_timeout_flag_overrides_the_timeout_key_for_hooks_and_workloads() {
    let project = with_namespace();
    app(&project, "timeout: 7m, values: {image: never-ready}, helm_flags: --timeout 2s");
    for template in [&pod_hook("stuck", "pre-install", "never-ready"), WEB] {
        chart(&project, &[template]);
        let start = Instant::now();
        run_failing(&project, "apply").assert_stderr("gave up after 2s");
        assert!((Duration::from_secs(2)..Duration::from_secs(120)).contains(&start.elapsed()));
        assert_eq!(history(&project, "app").last().unwrap(), "failed");
    }
}
