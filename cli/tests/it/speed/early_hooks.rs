//! Tests of two keys of a chart resource. `early_hooks` runs the chart's pre-install hooks while some values are still
//! unknown, and `uses_kinds` declares the Kubernetes kinds that the chart needs.

use serde_json::{Value, json};

use crate::support::{HelmMajor, Project, eventually};
use crate::truth::{self, app, app_with, chart, converge, on_each_helm};
use crate::types::{WIDGET_CRD, config_map, live_object, resources};

on_each_helm!(
    hooks_run_once_while_the_values_are_awaited,
    a_jobs_edit_to_a_hook_object_is_kept,
    a_destroy_after_a_failed_early_hook_runs_the_delete_hooks
);

const EARLY_NOTE: &str = "its hooks run ahead";
const LOGIN: &str = "login: {type: lookup, api_version: v1, kind: ConfigMap, namespace: $NAME, name: login}";
const EARLY: &str = "early_hooks: true, values: {token: '${{ resources.login.data.token }}'}";
const USER: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: user}, data: {token: '{{ .Values.token }}'}}";
const SCRIPT: &str = "
apiVersion: v1
kind: ConfigMap
metadata: {name: script, annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: '2'}}
data: {text: '{{ \"{{ left as it is }}\" }}', at: '{{ now | date \"2006-01-02T15:04:05.000Z\" }}'}";
const JOB: &str = "
apiVersion: batch/v1
kind: Job
metadata: {name: prepare, annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: '1'}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: prepare}]}}, backoffLimit: 0}";

fn stack(project: &Project, templates: &[&str]) {
    chart(project, &[templates, &[USER]].concat());
    resources(project, "", &[LOGIN, &app_with(EARLY)]);
}

fn create_token(project: &Project) {
    let metadata = json!({"name": "login", "namespace": project.name()});
    project
        .cluster("hub")
        .apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"token": "t"}}));
}

fn job(project: &Project) -> Value {
    live_object(project, "batch/v1", "Job", "prepare").unwrap()
}

fn releases(project: &Project) -> Value {
    project.cluster("hub").helm("list -n $NAME --deployed --failed --pending -o json").run().json()
}

fn hooks_run_once_while_the_values_are_awaited(project: Project) {
    stack(&project, &[SCRIPT, JOB]);
    project.write("chart/crds/widgets.yaml", WIDGET_CRD);
    assert!(project.plan().change("app").to_string().contains(EARLY_NOTE));
    let applying = project.egs("apply --auto-approve").spawn();
    eventually("the last hook is there", || config_map(&project, "script").is_some());
    let first = job(&project);
    assert_eq!(
        (&first["status"]["succeeded"], &releases(&project)[0]["status"]),
        (&json!(1), &json!("pending-install"))
    );
    // Edit the CRD, as the hook Job might have done.
    let (hub, name) = (project.cluster("hub"), format!("widgets.{}.example.com", project.name()));
    let crd = || hub.get("apiextensions.k8s.io/v1", "CustomResourceDefinition", None, &name);
    let mut versions = crd().unwrap()["spec"]["versions"].clone();
    versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["size"]["maximum"] = json!(99);
    hub.edit("kubectl", &crd().unwrap(), json!({"spec": {"versions": versions}}));

    create_token(&project);
    applying.finish().assert_success();
    assert_eq!(job(&project)["metadata"]["uid"], first["metadata"]["uid"]);
    assert_eq!(crd().unwrap()["spec"]["versions"], versions);
    assert_eq!(config_map(&project, "user").unwrap()["data"]["token"], "t");
    assert_eq!(crate::survival::history(&project, "app"), ["deployed"]);
    let status = hub.helm("status app -n $NAME -o json").run().json();
    assert_eq!([0, 1].map(|at| &status["hooks"][at]["last_run"]["phase"]), ["Succeeded"; 2]);
    project.plan().assert_empty();

    hub.delete("v1", "ConfigMap", Some(project.name()), "script");
    converge(&project);
    assert_eq!(config_map(&project, "script").unwrap()["data"]["text"], "{{ left as it is }}");
    project.destroy();
    assert_eq!((crd(), config_map(&project, "script")), (None, None));
}

fn a_jobs_edit_to_a_hook_object_is_kept(project: Project) {
    stack(&project, &[SCRIPT, JOB]);
    let applying = project.egs("apply --auto-approve").spawn();
    eventually("the last hook is there", || config_map(&project, "script").is_some());
    let first = config_map(&project, "script").unwrap();
    project.cluster("hub").edit("job", &first, json!({"data": {"text": "filled in"}}));
    create_token(&project);
    applying.finish().assert_success();
    let last = config_map(&project, "script").unwrap();
    assert_eq!(last["data"]["text"], "filled in");
    project.plan().assert_empty();
}

fn a_destroy_after_a_failed_early_hook_runs_the_delete_hooks(project: Project) {
    let undo = JOB.replace("prepare", "undo").replace("pre-install", "pre-delete");
    stack(&project, &[SCRIPT, &JOB.replace("image: prepare", "image: always-fails"), &undo]);
    resources(&project, "", &[&LOGIN.replace('}', ", timeout: 1s}"), &app_with(EARLY)]);
    project.egs("apply --auto-approve").run().assert_failure().assert_stderr("app on hub: failed");
    assert_eq!((&releases(&project)[0]["status"], config_map(&project, "script")), (&json!("failed"), None));
    assert_eq!(job(&project)["status"]["failed"], 1);
    assert_eq!(project.plan_with("--destroy").effects("app"), ["hook Job undo"]);
    project.destroy();
    assert_eq!((live_object(&project, "batch/v1", "Job", "prepare"), releases(&project)), (None, json!([])));
    let is_of_undo = |event: &Value| event["involvedObject"]["name"] == "undo" && event["reason"] == "Completed";
    eventually("the delete hook has run", || {
        project.cluster("hub").list("v1", "Event", Some(project.name())).iter().any(is_of_undo)
    });
}

#[test]
fn hooks_that_the_real_values_change_run_again() {
    let project = truth::project(HelmMajor::Three);
    stack(&project, &[&SCRIPT.replace("\"{{ left as it is }}\"", "eq .Values.token \"t\"")]);
    let applying = project.egs("apply --auto-approve").spawn();
    eventually("the hook is there", || config_map(&project, "script").is_some());
    create_token(&project);
    applying.finish().assert_success().assert_stderr("run again");
    assert_eq!(config_map(&project, "script").unwrap()["data"]["text"], "true");
}

#[test]
fn hooks_wait_for_their_namespace_even_with_parallelism_one() {
    let project = Project::on_shared_clusters();
    chart(&project, &[SCRIPT, USER]);
    let app = app_with("early_hooks: true, timeout: 20s, values: {token: '${{ resources.token.stdout }}'}");
    let home = "home: {type: namespace, name: $NAME, needs: [token]}";
    resources(&project, "", &["token: {type: command, run: [echo, t]}", home, &app]);
    project.apply_with("--parallelism 1").assert_stdout(EARLY_NOTE).assert_stderr("app on hub: prepared");
    assert!(config_map(&project, "script").is_some());
}

#[test]
fn only_fully_known_and_repeatable_hooks_run_early() {
    let project = truth::project(HelmMajor::Three);
    let unfit = [
        SCRIPT.replace("\"{{ left as it is }}\"", ".Values.token"),
        SCRIPT.replace("\"{{ left as it is }}\"", "randAlpha 9"),
        SCRIPT.replace("pre-install", "pre-delete").replace("\"{{ left as it is }}\"", ".Values.token"),
        SCRIPT.replace("pre-install", "pre-install, helm.sh/hook-delete-policy: hook-failed"),
    ];
    for hook in unfit {
        stack(&project, &[JOB, &hook]);
        assert!(!project.plan().change("app").to_string().contains(EARLY_NOTE), "{hook}");
    }
    chart(&project, &[JOB, USER]);
    resources(&project, "", &[LOGIN, &app_with(&EARLY.replace("true", "false"))]);
    assert!(!project.plan().change("app").to_string().contains(EARLY_NOTE));
}

#[test]
fn uses_kinds_needs_a_group_and_version() {
    let project = Project::on_shared_clusters();
    chart(&project, &[USER]);
    for kind in ["Certificate", "v1/Certificate", "cert-manager.io/v1/"] {
        app(&project, &format!("uses_kinds: [{kind}]"));
        project.egs("validate").run().assert_failure().assert_stderr("names no kind").assert_stderr("egs.yaml:");
    }
}
