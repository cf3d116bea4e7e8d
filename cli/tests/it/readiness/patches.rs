//! Checks that a `patch` resource waits for the rollout that it causes, and that its plan warns of a misspelt name.

use serde_json::json;

use super::{deployment, failed_apply};
use crate::support::Project;
use crate::types::{live_object, resources, with_namespace};

fn with_deployment(image: &str) -> Project {
    let (project, mut object) = (with_namespace(), deployment(image));
    object["metadata"]["namespace"] = project.name().into();
    project.cluster("hub").apply(object);
    project
}

fn patch(keys: &str) -> String {
    format!("p: {{type: patch, api_version: apps/v1, kind: Deployment, namespace: $NAME, {keys}}}")
}

fn image(image: &str) -> String {
    format!("fields: {}", json!({"spec": {"template": {"spec": {"containers": [{"name": "web", "image": image}]}}}}))
}

#[test]
fn a_patch_fails_with_its_rollout_and_stays_in_the_plan() {
    let project = with_deployment("web:1");
    let write = |to: &str, keys: &str| resources(&project, "", &[&patch(&format!("name: web, {}, {keys}", image(to)))]);
    write("never-scheduled", "timeout: 3s");
    let expected_text = format!("Deployment {}/web has 0 of 1 pods ready", project.name());
    failed_apply(&project).assert_stderr(&expected_text);
    assert_eq!(project.plan().actions(), ["update p"]);
    failed_apply(&project).assert_stderr(&expected_text);

    write("never-scheduled", "wait: false");
    project.apply();
    project.egs("status").run().assert_failure().assert_stdout(&expected_text);

    write("exits-soon", "readiness: [{min_ready: 1m}]");
    failed_apply(&project).assert_stderr("does not stay up");
    write("web:2", "");
    project.apply();
    project.plan().assert_empty();
    project.egs("status").run().assert_success();
    project.destroy();
    let restored = live_object(&project, "apps/v1", "Deployment", "web").unwrap();
    assert_eq!(restored["spec"]["template"]["spec"]["containers"][0]["image"], "web:1");
}

#[test]
fn a_label_causes_no_rollout_to_wait_for() {
    let project = with_deployment("never-ready");
    resources(&project, "", &[&patch("name: web, fields: {metadata: {labels: {team: ml}}}")]);
    project.apply();
    project.egs("status").run().assert_success();
}

#[test]
fn a_misspelt_name_gets_a_warning_with_the_nearest_one() {
    let project = with_deployment("web:1");
    let coming = deployment("api:1").to_string().replace("\"web\"", "\"backend\"");
    let coming = format!("app: {{type: manifest, namespace: $NAME, objects: [{coming}]}}");
    let warnings = |name: &str| {
        resources(&project, "", &[&coming, &patch(&format!("name: {name}, {}", image("web:2")))]);
        project.plan().json["warnings"].to_string()
    };
    let warning =
        format!("Deployment {}/wbe does not exist, and no resource creates it; did you mean `web`?", project.name());
    assert!(warnings("wbe").contains(&warning), "{}", warnings("wbe"));
    assert!(warnings("bakend").contains("did you mean `backend`?"));
    assert_eq!(warnings("backend"), "[]");
}
