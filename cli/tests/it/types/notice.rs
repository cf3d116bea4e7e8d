//! Tests of the `notice` and `probe` resource types and of a lookup's `admits`, and of clusters that a cloud provider
//! or Argo CD partly manages.

use serde_json::json;

use super::{WIDGET_CRD, resources, with_namespace};
use crate::support::{Fault, Project};

#[test]
fn a_probe_runs_at_plan_time_and_a_notice_informs_warns_or_fails() {
    let project = Project::new();
    project.config(
        "resources:
  look: {type: probe, run: [cat, mood]}
  good: {type: notice, when: '${{ resources.look.stdout == \"good\" }}', note: all is well, on_removal: farewell}
  odd: {type: notice, when: '${{ resources.look.stdout == \"odd\" }}', warning: it is odd}
  bad: {type: notice, when: '${{ resources.look.code != 0 }}', error: 'no mood: ${{ resources.look.stderr }}', help: get one}",
    );
    project
        .egs("plan")
        .run()
        .assert_failure()
        .assert_stderr("no mood: cat")
        .assert_stderr("get one")
        .assert_stderr("egs.yaml:8");
    project.write("mood", "good\n");
    project.apply().assert_stdout("all is well");
    project.plan().assert_empty();
    project.write("mood", "odd");
    project.apply().assert_stdout("farewell").assert_stderr("it is odd");
    project.egs("plan --detailed-exitcode").run().assert_success().assert_stderr("it is odd");
}

#[test]
fn admits_waits_for_the_kind_and_its_webhook_and_writes_nothing() {
    let mut project = with_namespace();
    let [hub, _west] = project.behind_proxies();
    let mut failures_left = 3;
    hub.rule(move |it| {
        let refusal =
            json!({"kind": "Status", "code": 500, "message": "failed calling webhook \"w\": connection refused"});
        let is_dry_run = it.method == "POST" && it.path.contains("/widgets?");
        (is_dry_run && failures_left > 0).then(|| failures_left -= 1).map(|()| Fault::Respond(500, refusal.to_string()))
    });
    project.write("crd.yaml", WIDGET_CRD);
    let lookup = "ready: {type: lookup, admits: {apiVersion: $NAME.example.com/v1, kind: Widget, metadata: {name: w}}}";
    resources(&project, "", &["crd: {type: manifest, file: crd.yaml}", lookup]);
    project.apply();
    assert_eq!(hub.counts()[1], 3);
    assert!(project.cluster("hub").list(&format!("{}.example.com/v1", project.name()), "Widget", None).is_empty());
}

#[test]
fn the_stack_record_goes_elsewhere_if_kube_system_is_managed() {
    let mut project = with_namespace();
    let [hub, _west] = project.behind_proxies();
    hub.rule(|it| {
        let refusal = json!({"kind": "Status", "code": 403, "message": "the namespace \"kube-system\" is managed and the request's verb is denied"});
        (it.method != "GET" && it.path.contains("/kube-system/")).then(|| Fault::Respond(403, refusal.to_string()))
    });
    resources(&project, "", &["pull: {type: pull_secret, namespaces: [$NAME], registry: r, username: u, password: p}"]);
    let record =
        || project.cluster("hub").get("v1", "Secret", Some("default"), &format!("egs-stack-{}", project.name()));
    project.apply();
    project.plan().assert_empty();
    assert!(record().is_some());
    project.destroy();
    assert!(record().is_none());
}

#[test]
fn an_object_that_argo_cd_tracks_is_not_adopted() {
    let project = with_namespace();
    let annotations = json!({"argocd.argoproj.io/tracking-id": "settings:/ConfigMap:a/theirs"});
    let metadata = json!({"name": "theirs", "namespace": project.name(), "annotations": annotations});
    project.cluster("hub").apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    let ours =
        "m: {type: manifest, namespace: $NAME, objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}}]}";
    resources(&project, "", &[ours]);
    project.egs("plan").run().assert_failure().assert_stderr("belongs to the Argo CD application `settings`");
}
