//! Tests of when the hook after a Job starts. A proxy hides the Job's completion until then.

use serde_json::{Value, json};

use crate::support::{Fault, Project, Proxy};
use crate::truth::{app, chart};
use crate::types::config_map;

const JOB: &str = "
apiVersion: batch/v1
kind: Job
metadata: {name: first, annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: '1'}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: first}]}}}";
const NEXT: &str = "
apiVersion: v1
kind: ConfigMap
metadata: {name: next, annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: '2'}}";
const PLAIN: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: plain}}";

/// Writes the chart. Its Job seems to run until the next hook is created, and then to have the given condition.
fn project_whose_job_ends_as(condition: &'static str) -> (Project, Proxy) {
    let mut project = crate::types::with_namespace();
    let [hub, _west] = project.behind_proxies();
    chart(&project, &[JOB, NEXT, PLAIN]);
    app(&project, "timeout: 60s");
    let (metadata, mut conditions) = (json!({"name": "first", "namespace": project.name()}), Vec::<Value>::new());
    hub.rule(move |seen| {
        if seen.method == "POST" && seen.path.contains("/configmaps") && !seen.path.contains("dryRun") {
            conditions.push(json!({"type": condition, "status": "True"}));
        }
        let job = json!({"metadata": metadata, "status": {"conditions": conditions}});
        let is_read = seen.method == "GET" && seen.path.contains("/jobs?") && !seen.path.contains("watch");
        is_read.then(|| Fault::Respond(200, json!({"metadata": {"resourceVersion": "1"}, "items": [job]}).to_string()))
    });
    (project, hub)
}

#[test]
fn the_next_hook_starts_once_the_jobs_pod_has_succeeded() {
    let (project, _hub) = project_whose_job_ends_as("Complete");
    project.apply();
    assert!(config_map(&project, "next").is_some() && config_map(&project, "plain").is_some());
}

#[test]
fn a_job_that_fails_after_its_pod_has_succeeded_still_fails_the_release() {
    let (project, _hub) = project_whose_job_ends_as("Failed");
    project.failing_apply().assert_stderr("pre-install hook").assert_stderr("first");
    assert!(config_map(&project, "next").is_some() && config_map(&project, "plain").is_none());
}
