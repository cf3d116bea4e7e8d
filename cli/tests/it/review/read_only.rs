//! Tests of planning with credentials that can only get and list, and of applying those plans with credentials that can
//! write.

use serde_json::{Value, json};

use super::in_repository;
use crate::support::{HelmMajor, Outcome, Plan, Project};
use crate::types::{DEPLOYMENT, live_object, resources, with_namespace, write_chart};

pub fn reader_role(project: &Project) -> Value {
    let mut role: Value =
        serde_yaml::from_slice(&std::fs::read(in_repository("fixtures/rbac/read.yaml")).unwrap()).unwrap();
    role["metadata"]["name"] = project.name().into();
    role
}

fn with_reader() -> Project {
    let project = with_namespace();
    project.cluster("hub").login_with(reader_role(&project), &project.path("reader"));
    project
}

fn as_reader(project: &Project, command: &str) -> Outcome {
    project.egs(command).env("KUBECONFIG", project.path("reader")).run()
}

fn plan_as_reader(project: &Project) -> Plan {
    Plan { json: as_reader(project, "plan --format json --out reviewed").assert_success().json() }
}

fn a_reader_gets_the_whole_plan_and_it_can_be_applied(helm: HelmMajor) {
    let project = with_reader();
    project.use_helm(helm);
    let config = |tag: u8, more: &str| {
        let deployment = DEPLOYMENT.replace("IMAGE}", &format!("'web:{tag}'}}{more}"));
        write_chart(&project, "web", "1.0.0", &format!("{deployment}# {{{{ .Release.Revision }}}}"));
        project.write("plain.yaml", &deployment.replace("web", "plain"));
        let lines = [
            "web: {type: chart, chart: ./web, namespace: $NAME}",
            "plain: {type: manifest, file: plain.yaml, namespace: $NAME}",
        ];
        resources(&project, "state: {backend: kubernetes, cluster: hub, namespace: $NAME}", &lines);
    };
    config(1, "");
    assert_eq!(plan_as_reader(&project).actions(), ["create plain", "create web"]);
    project.egs("apply reviewed").run().assert_success();
    plan_as_reader(&project).assert_empty();

    // The server adds defaults to a new container, so the dry run's diff differs from the read-only one.
    config(2, ", {name: side, image: side}");
    project.cluster("hub").delete("v1", "ConfigMap", Some(project.name()), "web");
    let (read, dry_run) = (plan_as_reader(&project), project.plan());
    assert_eq!((&read.json["tier"], &dry_run.json["tier"]), (&json!("read"), &json!("dry_run")));
    assert_eq!([read.objects("web"), read.objects("plain")], [dry_run.objects("web"), dry_run.objects("plain")]);
    assert!(read.diff("web", "Deployment web").contains("- web:1\n+ web:2\n"));
    assert_ne!(read.diff("web", "Deployment web"), dry_run.diff("web", "Deployment web"));
    assert!(read.all_objects().all(|object| object["unverified"] == true));
    assert!(read.json["warnings"][0].as_str().unwrap().starts_with("2 resources are unverified"), "{}", read.json);
    project.egs("show reviewed --format markdown").run().assert_stdout("read-only plan").assert_stdout("(unverified)");
    as_reader(&project, "apply reviewed").assert_failure().assert_stderr("forbidden");
    project.egs("apply reviewed").run().assert_success();
    plan_as_reader(&project).assert_empty();
}

#[test]
fn a_reader_gets_the_whole_plan_on_helm_3() {
    a_reader_gets_the_whole_plan_and_it_can_be_applied(HelmMajor::Three);
}

#[test]
fn a_reader_gets_the_whole_plan_on_helm_4() {
    a_reader_gets_the_whole_plan_and_it_can_be_applied(HelmMajor::Four);
}

#[test]
fn a_read_only_plan_is_rejected_after_drift_or_an_unforeseen_replacement() {
    let project = with_reader();
    project.write("web.yaml", &DEPLOYMENT.replace("IMAGE", "web:1"));
    resources(&project, "", &["web: {type: manifest, file: web.yaml, namespace: $NAME}"]);
    project.apply();
    let live = || live_object(&project, "apps/v1", "Deployment", "web").unwrap();
    let uid = live()["metadata"]["uid"].clone();

    project.replace("web.yaml", "web:1", "web:2");
    plan_as_reader(&project);
    let edit = json!({"spec": {"template": {"spec": {"containers": [{"name": "web", "image": "web:hotfix"}]}}}});
    project.cluster("hub").edit("ops", &live(), edit);
    project.egs("apply reviewed").run().assert_failure().assert_stderr("out of date");

    project.replace("web.yaml", "app: web", "app: other");
    assert_eq!(plan_as_reader(&project).objects("web"), ["update Deployment web"]);
    project.egs("apply reviewed").run().assert_failure().assert_stderr("now it is `replace`");
    assert_eq!(live()["metadata"]["uid"], uid);
}

const GUARDED: &str = "
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{name: a, port: 80}], publishNotReadyAddresses: false}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec: {podSelector: {matchLabels: {a: b}}, ingress: [{ports: [{port: 80}], from: [{podSelector: {matchLabels: {c: d}}}]}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: web}
rules: [{apiGroups: [''], resources: [secrets], verbs: [get], resourceNames: [one]}]
---";

#[test]
fn a_reader_sees_the_same_changed_fields_for_empty_and_removed_values() {
    let project = with_reader();
    project.write("all.yaml", &format!("{GUARDED}{}", DEPLOYMENT.replace("IMAGE}]", "web}], hostNetwork: false")));
    resources(&project, "", &["all: {type: manifest, file: all.yaml, namespace: $NAME}"]);
    project.apply();
    let assert_same_then_apply = |what: &str| {
        let diffs =
            |plan: Plan| Vec::from_iter(plan.all_objects().map(|object| object["diff"].as_str().unwrap().to_owned()));
        let paths = |diffs: Vec<String>| {
            Vec::from_iter(diffs.concat().lines().filter(|it| it.starts_with(char::is_alphabetic)).map(str::to_owned))
        };
        let (read, dry_run) = (paths(diffs(plan_as_reader(&project))), paths(diffs(project.plan())));
        assert!(!read.is_empty() && read == dry_run, "{what}: {read:?} {dry_run:?}");
        project.egs("apply reviewed").run().assert_success();
    };
    let edits = [
        ("hostNetwork: false", "hostNetwork: false, automountServiceAccountToken: false"),
        ("image: web}]", "image: web}], securityContext: {runAsUser: 0}"),
        ("{matchLabels: {a: b}}", "{}"),
        ("{podSelector: {matchLabels: {c: d}}}", "{podSelector: {}}"),
        ("from: [{", "from: [{namespaceSelector: {}, "),
        (", resourceNames: [one]", ""),
    ];
    for (old, new) in edits {
        project.replace("all.yaml", old, new);
        assert_same_then_apply(new);
    }
    let removal = json!({"spec": {"template": {"spec": {"automountServiceAccountToken": null}}}});
    project.cluster("hub").edit("ops", &live_object(&project, "apps/v1", "Deployment", "web").unwrap(), removal);
    assert_same_then_apply("drift");

    // The server adds default fields beside these, and a list key to the new port.
    project.replace(
        "all.yaml",
        "port: 80}], publish",
        "port: 80}, {name: b, port: 81}], sessionAffinity: ClientIP, publish",
    );
    plan_as_reader(&project);
    project.egs("apply reviewed").run().assert_success();
}

#[test]
fn a_field_that_the_review_did_not_show_is_refused() {
    let project = with_reader();
    let config = |spec: &str| {
        let job = format!(
            "{{apiVersion: batch/v1, kind: CronJob, metadata: {{name: c}}, spec: {{{spec}, jobTemplate: {{spec: {{ttlSecondsAfterFinished: 0, template: {{spec: {{restartPolicy: Never, containers: [{{name: c, image: c}}]}}}}}}}}}}}}"
        );
        write_chart(&project, "c", "1.0.0", &job);
    };
    config("schedule: '0 0 1 1 *'");
    resources(&project, "", &["c: {type: chart, chart: ./c, namespace: $NAME}"]);
    project.apply();
    // When a zero value is missing, a read-only plan cannot tell whether the server ever stored it.
    let removal = json!({"spec": {"jobTemplate": {"spec": {"ttlSecondsAfterFinished": null}}}});
    project.cluster("hub").edit("ops", &live_object(&project, "batch/v1", "CronJob", "c").unwrap(), removal);
    config("schedule: '0 0 2 1 *'");
    assert!(!plan_as_reader(&project).diff("c", "CronJob c").contains("ttl"));
    project.egs("apply reviewed").run().assert_failure().assert_stderr("ttlSecondsAfterFinished` would change too");
}

#[test]
fn a_plan_whose_only_unchecked_object_is_a_hook_is_read_only_too() {
    let project = with_reader();
    write_chart(&project, "c", "1.0.0", "");
    resources(&project, "", &["c: {type: chart, chart: ./c, namespace: $NAME}"]);
    project.apply();
    write_chart(
        &project,
        "c",
        "1.0.0",
        "{apiVersion: v1, kind: Pod, metadata: {name: h, annotations: {helm.sh/hook: pre-upgrade}}}",
    );
    assert_eq!(plan_as_reader(&project).json["tier"], "read");
}

#[test]
fn a_reader_sees_no_change_in_null_fields() {
    let project = with_reader();
    let workload = DEPLOYMENT.replace("IMAGE}", "web, resources: null}");
    let templates =
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, data: {{a: YQ==, b: null}}}}\n---{workload}");
    write_chart(&project, "c", "1.0.0", &templates);
    resources(&project, "", &["c: {type: chart, chart: ./c, namespace: $NAME}"]);
    project.apply();
    write_chart(&project, "c", "1.0.1", &templates);
    assert_eq!(plan_as_reader(&project).objects("c"), ["update ConfigMap c"]);
    project.egs("apply reviewed").run().assert_success();
    assert_eq!(crate::types::live_object(&project, "v1", "Secret", "s").unwrap()["data"]["b"], "");
}
