//! Tests of updates in which a plain merge, by Helm or by the API server, would not give the desired object.

use serde_json::json;

use super::{SETTINGS, app, chart, converge, web};
use crate::support::Project;
use crate::types::{DEPLOYMENT, config_map, live_object, resources, with_namespace};

on_each_helm!(
    merge_conflicts_in_a_chart_are_resolved,
    ports_that_differ_only_in_protocol_are_both_applied,
    yaml_is_read_as_helm_reads_it
);

const SERVICE: &str = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{name: http, port: 80}]}}";

/// Makes conflicting edits, and asserts that the config wins. `write` sets the resource's objects.
fn assert_conflicts_are_resolved(project: &Project, write: impl Fn(&[&str])) {
    let deployment = |env: &str| DEPLOYMENT.replace("IMAGE", &format!("web, env: [{env}]"));
    let service = || live_object(project, "v1", "Service", "web").unwrap();
    let first = deployment("{name: A, value: a}, {name: B, value: b}");
    write(&[&first, SERVICE]);
    project.apply();
    let hub = project.cluster("hub");
    hub.edit("kubectl-edit", &service(), json!({"spec": {"ports": [{"name": "http", "port": 81}]}}));
    let mut spec = web(project)["spec"].clone();
    let from_a_field = json!({"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    spec["template"]["spec"]["containers"][0]["env"][0] = from_a_field;
    hub.edit("kubectl-edit", &web(project), json!({"spec": spec}));
    let plan = project.plan();
    assert_eq!(plan.objects("app"), ["update Deployment web", "update Service web"]);
    assert!(plan.diff("app", "Service web").starts_with("spec.ports[port=81,protocol=TCP]\n- "));
    converge(project);
    assert_eq!(service()["spec"]["ports"], json!([{"name": "http", "port": 80, "protocol": "TCP", "targetPort": 80}]));

    let recreating =
        deployment("{name: A, value: a}").replace("  selector", "  strategy: {type: Recreate}\n  selector");
    write(&[&recreating, SERVICE]);
    assert!(project.plan().diff("app", "Deployment web").starts_with("spec.strategy.rollingUpdate\n- "));
    converge(project);
    let spec = &web(project)["spec"];
    assert_eq!(spec["strategy"], json!({"type": "Recreate"}));
    assert_eq!(spec["template"]["spec"]["containers"][0]["env"], json!([{"name": "A", "value": "a"}]));
}

fn merge_conflicts_in_a_chart_are_resolved(project: Project) {
    app(&project, "");
    assert_conflicts_are_resolved(&project, |objects| chart(&project, objects));
}

#[test]
fn merge_conflicts_in_a_manifest_are_resolved() {
    let project = with_namespace();
    resources(&project, "", &["app: {type: manifest, namespace: $NAME, file: all.yaml}"]);
    assert_conflicts_are_resolved(&project, |objects| project.write("all.yaml", &objects.join("\n---\n")));
}

#[test]
fn a_conflict_elsewhere_leaves_what_others_have_put_in_a_dropped_struct() {
    let project = with_namespace();
    resources(&project, "", &["app: {type: manifest, namespace: $NAME, file: all.yaml}"]);
    let write = |rest: &str| {
        project.write("all.yaml", &DEPLOYMENT.replace("IMAGE", &format!("web, env: [{{name: A, value: a}}]{rest}")));
    };
    write(", resources: {}");
    project.apply();
    let (mut spec, limits) = (web(&project)["spec"].clone(), json!({"limits": {"cpu": "1"}}));
    let container = &mut spec["template"]["spec"]["containers"][0];
    container["env"][0] = json!({"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    container["resources"] = limits.clone();
    project.cluster("hub").edit("kubectl-edit", &web(&project), json!({"spec": spec}));

    write("");
    converge(&project);
    let container = &web(&project)["spec"]["template"]["spec"]["containers"][0];
    assert_eq!((&container["env"], &container["resources"]), (&json!([{"name": "A", "value": "a"}]), &limits));
}

fn ports_that_differ_only_in_protocol_are_both_applied(project: Project) {
    app(&project, "");
    let udp = "{name: udp, port: 53, protocol: UDP}";
    for ports in [udp.to_owned(), format!("{udp}, {{name: tcp, port: 53, protocol: TCP}}")] {
        chart(&project, &[&SERVICE.replace("{name: http, port: 80}", &ports)]);
        converge(&project);
    }
    assert_eq!(live_object(&project, "v1", "Service", "web").unwrap()["spec"]["ports"].as_array().unwrap().len(), 2);
}

fn yaml_is_read_as_helm_reads_it(project: Project) {
    let odd = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: odd}\ndata:\n  on: a\n  'no': b\n  1.10: c\n  z: |+\n    d\n";
    chart(&project, &[SETTINGS, odd]);
    app(&project, "");
    converge(&project);
    let odd = config_map(&project, "odd").unwrap();
    assert_eq!([&odd["data"]["true"], &odd["data"]["no"], &odd["data"]["1.1"]], ["a", "b", "c"]);
    project.cluster("hub").edit("someone", &odd, json!({"metadata": {"labels": {"touched": "yes"}}}));
    project.plan().assert_empty();

    chart(&project, &[&SETTINGS.replace("{name: settings}", "{name: ''}")]);
    project.egs("plan").run().assert_failure().assert_stderr("has no `metadata.name`");
}
