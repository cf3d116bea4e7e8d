//! Tests of the output formats and exit codes of `egs plan`.

use serde_json::json;

use crate::support::Project;

const NAMESPACE: &str = "resources: {apps: {type: namespace, cluster: hub, name: $NAME}}";

#[test]
fn the_json_plan_has_the_documented_shape_and_creates_nothing() {
    let project = Project::on_shared_clusters();
    project.config(NAMESPACE);
    let namespace = json!({
        "action": "create", "api_version": "v1", "kind": "Namespace", "namespace": null, "name": project.name(),
        "diff": "", "drift": false, "changed_by": [], "note": null, "unverified": false,
        "data_loss": false, "indirect": false,
    });
    let change = json!({
        "address": "apps", "type": "namespace", "cluster": "hub", "action": "create", "reasons": ["new"],
        "deferred": false, "data_loss": false, "moved_from": null, "notes": [], "objects": [namespace], "effects": [],
        "from_cluster": null, "batch": null, "version": null,
    });
    let whole = json!({
        "format_version": 1, "stack": project.name(), "complete": true, "tier": "dry_run", "base": null,
        "changes": [change], "uncompared": [], "warnings": [],
    });
    assert_eq!(project.plan().json, whole);
    assert!(!project.path(".egs").exists());
    assert_eq!(project.cluster("hub").get("v1", "Namespace", None, project.name()), None);
}

#[test]
fn changes_affect_the_exit_code_only_with_detailed_exitcode() {
    let project = Project::on_shared_clusters();
    project.config(NAMESPACE);
    project.egs("plan").run().assert_success().assert_stdout("Plan: 1 to create.");
    project.egs("plan --detailed-exitcode").run().assert_code(2);
    project.apply();
    project.egs("plan --detailed-exitcode").run().assert_success().assert_stdout("No changes");
    project.egs("plan --detailed-exitcode --destroy").run().assert_code(2).assert_stdout("1 to delete, with data loss");
}

#[test]
fn the_text_plan_has_a_line_per_resource_and_summarises_many_objects() {
    let project = Project::on_shared_clusters();
    let object = |kind, number| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": format!("o{number}")}});
    let objects: Vec<_> = (0..12).map(|n| object(if n < 2 { "ServiceAccount" } else { "ConfigMap" }, n)).collect();
    project.config(&format!(
        "resources:
  apps: {{type: namespace, cluster: hub, name: $NAME}}
  many: {{type: manifest, cluster: hub, namespace: $NAME, objects: {}}}",
        json!(objects)
    ));
    let name = project.name();
    project
        .egs("plan")
        .run()
        .assert_stdout(&format!("  + create  apps  namespace  hub  new\n      + Namespace {name}\n"))
        .assert_stdout("      + 12 objects: 10 ConfigMap, 2 ServiceAccount\n\nPlan: 2 to create.\n")
        .assert_never_shows("/o11");
    project.egs("plan --verbose").run().assert_stdout(&format!("      + ConfigMap {name}/o11\n"));
}

#[test]
fn an_implied_namespace_takes_one_line() {
    let project = Project::on_shared_clusters();
    project.config(
        "resources: {pull: {type: pull_secret, cluster: hub, namespaces: [$NAME], registry: r, username: u, password: p}}",
    );
    let name = project.name();
    let object = format!("+ Namespace {name}");
    project.egs("plan").run().assert_stdout(&format!("namespace[hub/{name}]")).assert_never_shows(&object);
    project.egs("plan --verbose").run().assert_stdout(&object);
}

#[test]
fn a_plan_with_an_unreachable_cluster_shows_the_rest_and_fails() {
    let project = Project::on_shared_clusters();
    project.config(
        "resources:
  here:  {type: namespace, cluster: hub, name: $NAME}
  there: {type: namespace, cluster: west, name: $NAME}",
    );
    let plan = |flags| project.egs(&format!("plan --context west=nowhere {flags}")).run().assert_failure();
    plan("--detailed-exitcode").assert_stdout("Incomplete").assert_stdout("1 to create").assert_stderr("nowhere");
    let json = plan("--format json").json();
    assert_eq!((&json["complete"], &json["changes"][0]["address"]), (&json!(false), &json!("here")));
    assert!(json["warnings"][0].as_str().unwrap().contains("cluster west"), "{json}");
}

#[test]
fn a_move_names_the_old_address() {
    let project = Project::on_shared_clusters();
    project.config(NAMESPACE);
    project.apply();
    project.config(&NAMESPACE.replace("apps", "renamed"));
    let plan = project.plan();
    assert_eq!(plan.actions(), ["move renamed"]);
    assert_eq!(plan.change("renamed")["moved_from"], "apps");
    project.apply().assert_stdout("was apps").assert_stdout("1 moved.");
}

#[test]
fn an_object_that_someone_deleted_is_planned_as_drift() {
    let project = Project::on_shared_clusters();
    project.config(
        "resources:
  settings:
    type: manifest
    cluster: hub
    namespace: $NAME
    objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}]",
    );
    let hub = project.cluster("hub");
    hub.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": project.name()}}));
    project.apply();
    hub.delete("v1", "ConfigMap", Some(project.name()), "settings");
    assert_eq!(project.plan().objects("settings"), ["create ConfigMap settings"]);
    project.egs("plan").run().assert_stdout("~ update  settings  manifest  hub  drifted");
}
