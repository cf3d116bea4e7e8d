//! Tests of temporary failures of the network, the API server or a webhook.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::{
    GADGET_CRD, create_unmanaged, gadget, gadget_yaml, history, hook, job, namespace, resume_job, run_failing,
    suspended,
};
use crate::support::{Fault, HelmMajor, Project, Proxy, eventually};
use crate::truth::{SETTINGS, WEB, app, app_with, chart, converge, on_each_helm};
use crate::types::{config_map, live_object, resources, with_namespace};

on_each_helm!(every_write_survives_a_lost_response);

fn every_write_survives_a_lost_response(mut project: Project) {
    let [hub, _west] = project.behind_proxies();
    let mut seen = HashSet::new();
    hub.rule(move |it| {
        let is_new = it.method != "GET" && seen.insert((it.method.to_owned(), it.path.to_owned(), it.body.clone()));
        is_new.then_some(Fault::LostResponse)
    });
    chart(&project, &[WEB, SETTINGS, &hook("setup", "'pre-install,pre-upgrade'", "setup")]);
    let state = "state: {backend: kubernetes, cluster: hub, namespace: $NAME}";
    for greeting in ["one", "two"] {
        resources(&project, state, &[&app_with(&format!("values: {{greeting: {greeting}}}"))]);
        converge(&project);
    }
    assert_eq!(history(&project, "app"), ["superseded", "deployed"]);
    project.destroy();
    assert!(history(&project, "app").is_empty() && config_map(&project, "settings").is_none());
    assert!(hub.counts()[1] > 20);
}

#[test]
fn an_apply_waits_out_an_outage_and_an_expired_token_during_a_hook() {
    let mut project = with_namespace();
    let [hub, _west] = project.behind_proxies();
    chart(&project, &[SETTINGS, &suspended(&hook("setup", "pre-install", "setup"))]);
    app(&project, "");
    let mut apply = project.egs("apply --auto-approve").spawn();
    eventually("the hook is there", || job(&project, "setup").is_some());
    hub.rule(|_| Some(Fault::Reset));
    resume_job(&project, "setup");
    apply.await_stderr("waiting: cannot reach the API server");
    project.write("kubeconfig", &project.read("kubeconfig").replace("first-token", "second-token"));
    hub.rule(|it| (it.token != "second-token").then_some(Fault::Status(401)));
    apply.finish().assert_success().assert_never_shows("second-token");
    assert_eq!(history(&project, "app"), ["deployed"]);
}

#[test]
fn a_release_that_cannot_be_read_is_not_treated_as_absent() {
    let mut project = with_namespace();
    let [hub, _west] = project.behind_proxies();
    chart(&project, &[SETTINGS]);
    app(&project, "");
    project.apply();
    let state = || project.read(&format!(".egs/{}/state.json", project.name()));
    let stored = state();
    let is_of_a_release = |path: &str| path.contains("owner%3Dhelm");

    let mut faults =
        vec![Fault::Status(504), Fault::Respond(404, "<html>no route</html>".into()), Fault::Status(429), Fault::Reset];
    hub.rule(move |it| is_of_a_release(it.path).then(|| faults.pop()).flatten());
    project.plan().assert_empty();
    assert_eq!(hub.counts()[1], 4);

    hub.rule(move |it| {
        is_of_a_release(it.path).then(|| Fault::Respond(404, r#"{"message":"no route matched"}"#.into()))
    });
    run_failing(&project, "destroy").assert_stderr("cannot read the release").assert_stderr("another server");
    assert_eq!(state(), stored);
}

#[test]
fn a_credential_plugin_that_fails_midway_is_not_quoted() {
    let mut project = with_namespace();
    let _proxies = project.behind_proxies();
    // The token has already expired, so the client runs the plugin again for each request.
    let credential = r#"{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"t","expirationTimestamp":"2001-01-01T00:00:00Z"}}"#;
    project.write_script(
        "login",
        &format!(
            "[ -e {} ] && echo the-refresh-token && exit 1\necho '{credential}'",
            project.path("expired").display()
        ),
    );
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": project.path("login"),
        "interactiveMode": "Never"});
    project.edit("kubeconfig", |config| config["users"][0]["user"] = json!({"exec": exec}));
    let map = "map: {type: manifest, needs: [first], objects: [{apiVersion: v1, kind: ConfigMap, \
        metadata: {name: m, namespace: $NAME}}]}";
    resources(&project, "", &["first: {type: command, run: [touch, expired]}", map]);
    run_failing(&project, "apply").assert_stderr("log in again").assert_never_shows("the-refresh-token");
}

#[test]
fn a_cluster_that_is_lost_midway_stops_only_what_depends_on_it() {
    let mut project = with_namespace();
    let [_hub, west] = project.behind_proxies();
    project.config(
        "resources:
  far:   {type: namespace, cluster: west, name: $NAME, timeout: 1s}
  after: {type: command, cluster: hub, run: [touch, after], needs: [far]}
  apart: {type: command, cluster: hub, run: [touch, apart]}",
    );
    let mut is_down = false;
    west.rule(move |it| {
        is_down |= it.method == "PATCH" && !it.path.contains("dryRun");
        is_down.then_some(Fault::Reset)
    });
    let summary = "1 done, 1 failed, 1 held back.\n  done       apart\n  failed     far\n  held back  after";
    run_failing(&project, "apply").assert_stdout(summary).assert_stderr("cannot reach the API server");
    let plan = project.egs("plan --format json").run().assert_failure().json();
    assert_eq!((&plan["complete"], &plan["changes"]), (&json!(false), &json!([])));
    west.rule(|_| None);
    converge(&project);
    assert!(project.path("after").exists());
}

#[test]
fn a_kind_that_is_not_yet_in_discovery_is_waited_for() {
    let project = with_namespace();
    chart(&project, &[&gadget_yaml("name: g")]);
    app(&project, "");
    let mut apply = project.egs("apply --auto-approve").spawn();
    apply.await_stderr("is not served yet");
    project.cluster("hub").apply(serde_yaml::from_str(&GADGET_CRD.replace("$NAME", project.name())).unwrap());
    apply.finish().assert_success();
    assert!(gadget(&project, "g").is_some());
    assert_eq!(history(&project, "app"), ["deployed"]);
}

/// A fake admission webhook in place of the pod of `web`. It admits everything while `is_up` is set, and otherwise
/// drops the connection.
struct Webhook {
    server: Proxy,
    is_up: Arc<AtomicBool>,
}

impl Webhook {
    fn start(project: &Project) -> Webhook {
        let (server, is_up) = (Proxy::in_front_of(&project.cluster("hub")), Arc::new(AtomicBool::new(false)));
        let flag = is_up.clone();
        server.rule(move |it| {
            let mut review: Value = serde_json::from_slice(it.body).unwrap();
            review["response"] = json!({"uid": review["request"]["uid"], "allowed": true});
            Some(if flag.load(Ordering::SeqCst) { Fault::Respond(200, review.to_string()) } else { Fault::Reset })
        });
        Webhook { server, is_up }
    }

    /// Returns a webhook configuration that sends the project's Gadgets to this server.
    fn configuration(&self) -> String {
        let Proxy { url, certificate, .. } = &self.server;
        format!(
            "apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{name: $NAME}}
webhooks:
  - name: guard.example.com
    clientConfig: {{url: '{url}', caBundle: {certificate}}}
    rules: [{{apiGroups: [$NAME.example.com], apiVersions: [v1], resources: [gadgets], operations: ['*']}}]
    failurePolicy: Fail
    sideEffects: None
    admissionReviewVersions: [v1]"
        )
    }

    fn set(&self, is_up: bool) {
        self.is_up.store(is_up, Ordering::SeqCst);
    }
}

/// This test uses one private sandbox for all cases that need admission webhooks, or that would disturb the shared
/// clusters.
#[test]
fn unavailable_webhooks_and_api_services_are_waited_for_or_bypassed() {
    let mut project = Project::with_own_sandbox();
    project.set_env("EGS_SANDBOX_ADMISSION", "1");
    project.use_helm(HelmMajor::Four);
    let head = "version: 1\nname: $NAME\nclusters: {hub: {}}\n";
    project.write("egs.yaml", head);
    project.egs("sandbox up").run().assert_success();
    project.set_env("KUBECONFIG", project.sandbox_kubeconfig());
    let (hub, webhook) = (project.cluster("hub"), Webhook::start(&project));
    let config = |lines: &[&str]| project.write("egs.yaml", &format!("{head}resources:\n  {}", lines.join("\n  ")));
    hub.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": project.name()}}));

    // An unavailable aggregated API must not fail anything that does not use it.
    let spec = json!({"group": "dead.example.com", "version": "v1", "groupPriorityMinimum": 1,
        "versionPriority": 1, "insecureSkipTLSVerify": true, "service": {"name": "none", "namespace": "default"}});
    hub.apply(json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
        "metadata": {"name": "v1.dead.example.com"}, "spec": spec}));

    // As in many operators' charts, the webhook and the objects that it validates are written before its pod is up.
    project.write("chart/crds/gadgets.yaml", GADGET_CRD);
    let operator = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, \
        spec: {selector: {matchLabels: {a: b}}, \
                    template: {metadata: {labels: {a: b}}, spec: {containers: [{name: web, image: web}]}}}}";
    let many: Vec<String> = (0..14).map(|n| gadget_yaml(&format!("name: runtime-{n}"))).collect();
    chart(&project, &[operator, &webhook.configuration(), &many.join("\n---\n")]);
    config(&[&app_with("timeout: 2m")]);
    let mut apply = project.egs("apply --auto-approve").spawn();
    apply.await_stderr("failed calling webhook \"guard.example.com\"");
    eventually("its pod is ready", || {
        live_object(&project, "apps/v1", "Deployment", "web").unwrap()["status"]["readyReplicas"] == 1
    });
    webhook.set(true);
    apply.finish().assert_success();
    assert_eq!(history(&project, "app"), ["deployed"]);

    // The chart is ready but its webhook is down. Both a manifest and another chart must wait.
    webhook.set(false);
    project.write("late/Chart.yaml", "apiVersion: v2\nname: late\nversion: 1.0.0\n");
    project.write("late/templates/g.yaml", &gadget_yaml("name: late"));
    let plain =
        format!("plain: {{type: manifest, namespace: $NAME, timeout: 2m, objects: [{}]}}", gadget_yaml("name: plain"));
    config(&[&app_with("timeout: 2m"), &plain, "late: {type: chart, namespace: $NAME, chart: ./late, timeout: 2m}"]);
    let mut apply = project.egs("apply --auto-approve").spawn();
    apply.await_stderr(&format!("waiting: cannot write Gadget {}/late", project.name()));
    webhook.set(true);
    apply.finish().assert_success();
    assert!(gadget(&project, "plain").is_some() && history(&project, "late") == ["deployed"]);

    // A dead webhook blocks every deletion, and also the removal of a finalizer.
    create_unmanaged(&project, &gadget_yaml("name: held, finalizers: [example.com/hold]"));
    config(&[&app_with("timeout: 4s")]);
    project.egs("apply --auto-approve").run().assert_success();
    webhook.set(false);
    run_failing(&project, "destroy")
        .assert_stderr("failed calling webhook \"guard.example.com\"")
        .assert_stderr("--remove-finalizers");
    project.set_recorded_timeouts(12);
    project.egs("destroy --auto-approve --sweep --remove-finalizers").run().assert_success();
    assert!(super::gadget_crd(&project).is_none() && history(&project, "app").is_empty());
    assert!(namespace(&project, "$NAME").is_some());
}
