//! Tests of implied namespaces: those that an object refers to and that no resource declares.

use super::{config_map, resources, with_namespace, write_chart};
use crate::support::Project;

const MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: $NAME}}";
const NAMESPACE: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: $NAME}}";

fn manifest(more: &str) -> String {
    format!("m: {{type: manifest, timeout: 30s, objects: [{MAP}], {more}}}")
}

fn implied(project: &Project, action: &str) -> String {
    format!("{action} namespace[hub/{}]", project.name())
}

fn exists(project: &Project) -> bool {
    project.cluster("hub").get("v1", "Namespace", None, project.name()).is_some()
}

#[test]
fn a_missing_namespace_is_created_and_is_deleted_with_its_last_user() {
    let project = Project::on_shared_clusters();
    resources(&project, "", &[&manifest("")]);
    assert_eq!(project.plan().actions(), ["create m", &implied(&project, "create")]);
    project.apply();
    assert!(config_map(&project, "conf").is_some());
    project.plan().assert_empty();

    // While the manifest's objects are known only after apply, the namespace must not look unused.
    let later = format!("text: {{type: command, run: [echo, '{MAP}']}}");
    resources(&project, "", &[&later, "m: {type: manifest, yaml: '${{ resources.text.stdout }}'}"]);
    assert_eq!(project.plan().actions(), ["create text", "update m"]);

    resources(&project, "", &[]);
    assert_eq!(project.plan().actions(), ["delete m", &implied(&project, "delete")]);
    project.apply_with("--allow-data-loss");
    assert!(!exists(&project));
}

#[test]
fn a_namespace_that_exists_is_never_owned() {
    let project = with_namespace();
    resources(&project, "", &[&manifest("")]);
    assert_eq!(project.plan().actions(), ["create m"]);
    project.apply();
    assert_eq!(project.plan_with("--destroy").actions(), ["delete m"]);
}

#[test]
fn a_namespace_that_something_else_may_create_is_not_implied() {
    let project = Project::on_shared_clusters();
    let hook = "{apiVersion: v1, kind: Pod, metadata: {name: h, annotations: {helm.sh/hook: pre-install}}, \
                spec: {containers: [{name: a, image: a}]}}";
    write_chart(&project, "brings", "1.0.0", NAMESPACE);
    write_chart(&project, "hooked", "1.0.0", &format!("{MAP}\n---\n{hook}"));
    write_chart(&project, "plain", "1.0.0", MAP);
    let chart = |name: &str| format!("c: {{type: chart, release: $NAME, chart: ./{name}}}");
    let operator = "c: {type: manifest, operated_namespaces: [$NAME], \
                    objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: $NAME}}]}";
    for other in [&chart("brings"), operator] {
        resources(&project, "", &[&manifest(""), other]);
        assert_eq!(project.plan().actions(), ["create c", "create m"]);
        assert_eq!(project.plan_with("--target m").actions(), ["create c", "create m"]);
    }
    resources(&project, "", &[&chart("hooked")]);
    assert_eq!(project.plan().actions(), ["create c"]);
    resources(&project, "", &[&chart("plain")]);
    assert_eq!(project.plan().actions(), ["create c", &implied(&project, "create")]);
}

#[test]
fn a_namespace_that_an_earlier_step_creates_is_never_owned() {
    let project = Project::on_shared_clusters();
    let waits = "first: {type: command, run: [sh, -c, 'until [ -e go ]; do sleep 0.1; done'], timeout: 60s}";
    resources(&project, "", &[waits, &manifest("needs: [first]")]);
    let mut apply = project.egs("apply --auto-approve").spawn();
    apply.await_stderr("first");
    let namespace = serde_yaml::from_str(&NAMESPACE.replace("$NAME", project.name())).unwrap();
    project.cluster("hub").apply(namespace);
    project.write("go", "");
    apply.finish().assert_success();
    project.destroy();
    assert!(exists(&project) && config_map(&project, "conf").is_none());
}
