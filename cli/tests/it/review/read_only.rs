//! Plans with credentials that can only get and list, and applies of those plans with credentials that can write.

use serde_json::{Value, json};

use super::in_repository;
use crate::support::{HelmMajor, Outcome, Plan, Project};
use crate::types::{DEPLOYMENT, own, resources, with_namespace, write_chart};

fn with_reader() -> Project {
    let project = with_namespace();
    let mut role: Value =
        serde_yaml::from_slice(&std::fs::read(in_repository("fixtures/rbac/read.yaml")).unwrap()).unwrap();
    role["metadata"]["name"] = project.name().into();
    project.cluster("hub").login_with(role, &project.path("reader"));
    project
}

fn as_reader(project: &Project, command: &str) -> Outcome {
    project.egs(command).env("KUBECONFIG", project.path("reader")).run()
}

fn review(project: &Project) -> Plan {
    Plan { json: as_reader(project, "plan --format json --out reviewed").assert_success().json() }
}

fn p23_a_reader_gets_the_whole_plan_and_it_can_be_applied(helm: HelmMajor) {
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
    assert_eq!(review(&project).actions(), ["create plain", "create web"]);
    project.egs("apply reviewed").run().assert_success();
    review(&project).assert_empty();

    // The server gives a new container defaults, so its dry run reads otherwise than the review.
    config(2, ", {name: side, image: side}");
    project.cluster("hub").delete("v1", "ConfigMap", Some(project.name()), "web");
    let (read, tried) = (review(&project), project.plan());
    assert_eq!((&read.json["tier"], &tried.json["tier"]), (&json!("read"), &json!("dry_run")));
    assert_eq!([read.objects("web"), read.objects("plain")], [tried.objects("web"), tried.objects("plain")]);
    assert!(read.diff("web", "Deployment web").contains("- web:1\n+ web:2\n"));
    assert_ne!(read.diff("web", "Deployment web"), tried.diff("web", "Deployment web"));
    assert!(read.all_objects().all(|object| object["unverified"] == true));
    assert!(read.json["warnings"][0].as_str().unwrap().starts_with("3 objects are unverified"), "{}", read.json);
    project.egs("show reviewed --format markdown").run().assert_stdout("read-only plan").assert_stdout("(unverified)");
    as_reader(&project, "apply reviewed").assert_failure().assert_stderr("forbidden");
    project.egs("apply reviewed").run().assert_success();
    review(&project).assert_empty();
}

#[test]
fn p23_on_helm_3() {
    p23_a_reader_gets_the_whole_plan_and_it_can_be_applied(HelmMajor::Three);
}

#[test]
fn p23_on_helm_4() {
    p23_a_reader_gets_the_whole_plan_and_it_can_be_applied(HelmMajor::Four);
}

#[test]
fn a_read_only_plan_does_not_cover_what_it_could_not_see() {
    let project = with_reader();
    project.write("web.yaml", &DEPLOYMENT.replace("IMAGE", "web:1"));
    resources(&project, "", &["web: {type: manifest, file: web.yaml, namespace: $NAME}"]);
    project.apply();
    let live = || own(&project, "apps/v1", "Deployment", "web").unwrap();
    let uid = live()["metadata"]["uid"].clone();

    project.replace("web.yaml", "web:1", "web:2");
    review(&project);
    let edit = json!({"spec": {"template": {"spec": {"containers": [{"name": "web", "image": "web:hotfix"}]}}}});
    project.cluster("hub").edit("ops", &live(), edit);
    project.egs("apply reviewed").run().assert_failure().assert_stderr("out of date");

    project.replace("web.yaml", "app: web", "app: other");
    assert_eq!(review(&project).objects("web"), ["update Deployment web"]);
    project.egs("apply reviewed").run().assert_failure().assert_stderr("now it is `replace`");
    assert_eq!(live()["metadata"]["uid"], uid);
}
