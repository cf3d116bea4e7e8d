//! Tests of `restart_on_change`, which restarts a workload when a Secret that it reads changes.

use serde_json::{Value, json};

use super::{WEB, app_with, chart, converge, revisions, web};
use crate::support::Project;
use crate::types::{live_object, resources};

on_each_helm!(a_charts_own_secret_restarts_its_readers, a_secret_from_elsewhere_restarts_its_readers);

const LOGIN: &str = "
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {read: {{ .Values.read }}, unread: {{ .Values.unread }}}";

const ENV: &str = "env: [{name: A, valueFrom: {secretKeyRef: {name: login, key: read}}}, \
                   {name: B, valueFrom: {secretKeyRef: {name: login, key: absent, optional: true}}}]";

fn generation(project: &Project) -> Value {
    web(project)["metadata"]["generation"].clone()
}

fn a_charts_own_secret_restarts_its_readers(project: Project) {
    chart(&project, &[WEB, LOGIN]);
    let config = |restart: bool, values: &str| {
        super::app(&project, &format!("restart_on_change: {restart}, values: {{{ENV}, {values}}}"));
    };
    let pods = || web(&project)["spec"]["template"].clone();
    config(true, "read: a, unread: a");
    converge(&project);
    let first = pods();

    config(true, "read: a, unread: b");
    assert_eq!(project.plan().objects("app"), ["update Secret login"]);
    converge(&project);
    assert_eq!(pods(), first);

    config(true, "read: b, unread: b");
    let plan = project.plan();
    assert_eq!(plan.objects("app"), ["update Deployment web", "update Secret login"]);
    assert_eq!(plan.effects("app"), ["restart Deployment web"]);
    assert_eq!(plan.change("app")["effects"][0]["detail"], "to read the changed Secret login");
    converge(&project);
    let second = pods();
    assert_ne!(second, first);

    config(false, "read: c, unread: b");
    assert_eq!(project.plan().objects("app"), ["update Secret login"]);
    converge(&project);
    assert_eq!(pods(), second);
}

fn a_secret_from_elsewhere_restarts_its_readers(project: Project) {
    chart(&project, &[WEB]);
    let reader = app_with(&format!("restart_on_change: true, values: {{{ENV}}}"));
    let config = |value: &str| {
        let secret =
            format!("{{apiVersion: v1, kind: Secret, metadata: {{name: login}}, stringData: {{read: {value}}}}}");
        resources(
            &project,
            "",
            &[&reader, &format!("login: {{type: manifest, namespace: $NAME, objects: [{secret}]}}")],
        );
    };
    config("a");
    converge(&project);
    config("b");
    let plan = project.plan();
    assert_eq!(plan.change("app")["reasons"], json!(["secret"]));
    assert_eq!(plan.effects("app"), ["restart Deployment web"]);
    converge(&project);
    assert_eq!((generation(&project), revisions(&project)), (json!(2), 1));

    project.cluster("hub").delete("v1", "Secret", Some(project.name()), "login");
    config("again");
    assert_eq!(project.plan().effects("app"), ["restart Deployment web"]);
    converge(&project);

    resources(&project, "", &[&reader, "login: {type: manifest, namespace: $NAME, skip: true, objects: []}"]);
    let login = live_object(&project, "v1", "Secret", "login").unwrap();
    project.cluster("hub").edit("an-operator", &login, json!({"stringData": {"read": "c"}}));
    assert_eq!(project.plan().effects("app"), ["restart Deployment web"]);
    converge(&project);
    assert_eq!(generation(&project), 4);
}
