//! Tests of `patches`, against kubectl's own patching and on a live release.

use serde_json::{Value, json};

use super::{assert_refused, documents, only, rendered};
use crate::support::{Project, TestTool};
use crate::types::{DEPLOYMENT, live_object, resources, with_namespace, write_chart};

const IMAGE: &str = "{target: {kind: Deployment, name: web}, \
    merge: {spec: {template: {spec: {containers: [{name: web, image: 'patched:1'}]}}}}}";

fn image(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]["containers"][0]["image"]
}

fn declare(project: &Project, patches: &str) {
    write_chart(project, "app", "1.0.0", &DEPLOYMENT.replace("IMAGE", "plain:1"));
    resources(project, "", &[&format!("app: {{type: chart, namespace: $NAME, chart: ./app, patches: [{patches}]}}")]);
}

#[test]
fn each_patch_gives_what_kubectl_gives() {
    let pod = json!({
        "containers": [
            {"name": "a", "image": "a", "args": ["x", "y"], "ports": [{"containerPort": 80, "name": "web"}],
             "env": [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}],
             "volumeMounts": [{"name": "v", "mountPath": "/v"}]},
            {"name": "b", "image": "b"}],
        "volumes": [{"name": "v", "emptyDir": {}}],
        "tolerations": [{"key": "a"}],
        "nodeSelector": {"a": "b", "c": "d"}});
    let object = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": pod});
    let merge = |spec: Value| ("merge", json!({"spec": spec}));
    let container = |change: Value| merge(json!({"containers": [change]}));
    let operation = |operation: Value| ("json", json!([operation]));
    let patches = [
        container(json!({"name": "b", "image": "new"})),
        container(json!({"name": "sidecar", "image": "s"})),
        container(json!({"name": "b", "$patch": "delete"})),
        container(json!({"name": "a", "args": ["z"], "env": [{"name": "B", "value": "3"}, {"name": "C"}]})),
        container(json!({"name": "a", "ports": [{"containerPort": 80, "name": "http"}, {"containerPort": 81}]})),
        container(json!({"name": "a", "volumeMounts": [{"mountPath": "/v", "readOnly": true}]})),
        merge(json!({"tolerations": [{"key": "b"}], "nodeSelector": {"a": null}})),
        merge(json!({"nodeSelector": {"$patch": "replace", "e": "f"}})),
        merge(json!({"volumes": [{"$patch": "replace"}, {"name": "w", "emptyDir": {}}]})),
        operation(json!({"op": "add", "path": "/spec/containers/0/args/-", "value": "z"})),
        operation(json!({"op": "remove", "path": "/spec/containers/1"})),
        operation(json!({"op": "add", "path": "/spec/nodeSelector/x~1y", "value": "z"})),
        operation(json!({"op": "test", "path": "/spec/nodeSelector/a", "value": "b"})),
        operation(json!({"op": "move", "from": "/spec/containers/0/env", "path": "/spec/containers/1/env"})),
    ];
    let project = Project::new();
    project.write("pod.json", &object.to_string());
    for (key, patch) in patches {
        let entry = json!([{"target": {"kind": "Pod"}, key: patch}]);
        resources(&project, "", &[&format!("p: {{type: manifest, file: pod.json, patches: {entry}}}")]);
        project.write("patch.json", &patch.to_string());
        let kind = if key == "merge" { "strategic" } else { key };
        let kubectl = format!("patch --local --filename pod.json --type {kind} --patch-file patch.json --output json");
        let expected = project.program(TestTool::Kubectl.path(), &kubectl).run().assert_success().json();
        assert_eq!(only(&rendered(&project, ""), "Pod")["spec"], expected["spec"], "{patch}");
    }
}

#[test]
fn a_patch_is_in_the_plan_the_images_and_the_record_and_no_pod_runs_without_it() {
    let project = with_namespace();
    declare(&project, IMAGE);
    project.branch_off();
    assert_eq!(project.egs("images").run().assert_success().stdout, "docker.io/library/patched:1\n");
    project.apply();
    let replica_sets = project.cluster("hub").list("apps/v1", "ReplicaSet", Some(project.name()));
    assert_eq!(Vec::from_iter(replica_sets.iter().map(image)), ["patched:1"]);
    let manifest = project.cluster("hub").helm("get manifest app --namespace $NAME").run().assert_success().stdout;
    assert_eq!(image(only(&documents(&manifest), "Deployment")), "patched:1");
    project.plan().assert_empty();

    declare(&project, &IMAGE.replace("patched:1", "patched:2"));
    for plan in [project.plan(), project.plan_with("--base main")] {
        assert!(plan.diff("app", "Deployment web").contains("- patched:1\n+ patched:2"));
    }
    declare(&project, "");
    project.apply();
    assert_eq!(image(&live_object(&project, "apps/v1", "Deployment", "web").unwrap()), "plain:1");
}

#[test]
fn a_patch_that_cannot_be_applied_is_an_error_before_anything_changes() {
    let project = with_namespace();
    let on_deployment = |patch| format!("{{target: {{kind: Deployment}}, {patch}}}");
    let cases = [
        (IMAGE.replace("name: web}, merge", "name: wbe}, merge"), "did you mean `web`"),
        (IMAGE.replace("Deployment", "StatefulSet"), "there is no StatefulSet"),
        (IMAGE.replace("{name: web, image", "{image"), "needs a `name`"),
        (on_deployment("json: [{op: replace, path: /spec/replicas, value: 2}]"), "has no /spec/replicas"),
        (on_deployment("merge: {metadata: {name: other}}"), "cannot change an object's kind"),
    ];
    for (patch, message) in cases {
        declare(&project, &patch);
        assert_refused(&project, "validate", "egs.yaml:6", message);
        assert_refused(&project, "apply --auto-approve", "egs.yaml:6", message);
    }
    assert!(live_object(&project, "apps/v1", "Deployment", "web").is_none());
}

#[test]
fn a_secret_in_a_patch_is_applied_and_never_shown() {
    let mut project = with_namespace();
    project.set_env("WORD", "hunter2-in-a-patch");
    declare(&project, &IMAGE.replace("image: 'patched:1'", "env: [{name: A, value: '${{ secrets.word }}'}]"));
    project.replace("egs.yaml", "\nresources:", "secrets: {word: {env: WORD}}\nresources:");
    for command in ["render", "plan --verbose", "apply --auto-approve --verbose"] {
        project.egs(command).run().assert_success().assert_never_shows("hunter2");
    }
    assert!(live_object(&project, "apps/v1", "Deployment", "web").unwrap().to_string().contains("hunter2-in-a-patch"));
    project.set_env("WORD", "another-hunter2");
    project.egs("plan --verbose").run().assert_success().assert_stdout("1 to update").assert_never_shows("hunter2");
    assert!(!project.stored_text().contains("hunter2"));
}
