//! Tests of the `manifest` resource type, and of `pull_secret`, which manages its objects in the same way.

use serde_json::{Value, json};

use super::server::Server;
use super::{DEPLOYMENT, WIDGET_CRD, config_map, decoded, live_object, resources, with_namespace, write_chart};
use crate::support::Mock;
use crate::support::Project;

fn maps(key: &str, names: &[(&str, u32)]) -> String {
    let objects: Vec<_> = names
        .iter()
        .map(|(name, n)| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{k: '{n}'}}}}"))
        .collect();
    format!("{key}: {{type: manifest, namespace: $NAME, objects: [{}]}}", objects.join(", "))
}

#[test]
fn objects_are_created_changed_restored_and_deleted_one_by_one() {
    let project = with_namespace();
    resources(&project, "", &[&maps("m", &[("a", 1), ("b", 1), ("c", 1)])]);
    project.apply();
    project.plan().assert_empty();

    resources(&project, "", &[&maps("m", &[("a", 1), ("b", 2), ("d", 1)])]);
    assert_eq!(project.plan().objects("m"), ["create ConfigMap d", "delete ConfigMap c", "update ConfigMap b"]);
    project.apply();
    assert_eq!(
        (config_map(&project, "b").unwrap()["data"]["k"].clone(), config_map(&project, "c")),
        (json!("2"), None)
    );

    project.cluster("hub").delete("v1", "ConfigMap", Some(project.name()), "a");
    let plan = project.plan();
    assert_eq!(
        (plan.objects("m"), &plan.change("m")["reasons"]),
        (vec!["create ConfigMap a".into()], &json!(["drift"]))
    );
    project.apply();
    project.destroy();
    assert_eq!(["a", "b", "d"].map(|name| config_map(&project, name)), [None, None, None]);
}

#[test]
fn an_object_survives_a_rename_and_a_move_to_another_manifest() {
    let project = with_namespace();
    let uid = || config_map(&project, "a").unwrap()["metadata"]["uid"].clone();
    resources(&project, "", &[&maps("old", &[("a", 1), ("b", 1)])]);
    project.apply();
    let first = uid();
    resources(&project, "", &[&maps("new", &[("a", 1), ("b", 1)])]);
    assert_eq!(project.plan().actions(), ["move new"]);
    project.apply();
    resources(&project, "", &[&maps("new", &[("b", 1)]), &maps("other", &[("a", 1)])]);
    project.apply();
    assert_eq!(uid(), first);
    project.plan().assert_empty();
}

#[test]
fn a_crd_and_its_object_are_created_in_one_apply_and_a_stuck_finalizer_is_named() {
    let project = with_namespace();
    project.write("crd.yaml", WIDGET_CRD);
    let widget =
        "{apiVersion: $NAME.example.com/v1, kind: Widget, metadata: {name: w, finalizers: [example.com/hold]}}";
    for timeout in ["5m", "3s"] {
        let widget = format!("widget: {{type: manifest, timeout: {timeout}, objects: [{widget}]}}");
        resources(&project, "", &[&widget, "crd: {type: manifest, file: crd.yaml}"]);
        project.apply();
    }
    project.plan().assert_empty();
    assert_eq!(project.plan_with("--destroy").change("crd")["data_loss"], true);
    project.egs("destroy --auto-approve").run().assert_failure().assert_stderr("Widget w is held by example.com/hold");
    let crd = format!("widgets.{}.example.com", project.name());
    let crd = project.cluster("hub").get("apiextensions.k8s.io/v1", "CustomResourceDefinition", None, &crd).unwrap();
    assert_eq!(crd["metadata"]["deletionTimestamp"], Value::Null);
}

#[test]
fn a_url_takes_overlays_and_its_workloads_are_awaited() {
    let (project, server) = (with_namespace(), Server::start(None));
    let map = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: text}\ndata:\n  k: |\n    ---\n    x\n";
    server.put("/all.yaml", format!("---\n{map}---\n---{}", DEPLOYMENT.replace("IMAGE", "web")));
    let overlays =
        "[{metadata: {labels: {all: 'yes'}}}, {kind: Deployment, metadata: {name: web}, spec: {replicas: 2}}]";
    resources(
        &project,
        "",
        &[&format!(
            "m: {{type: manifest, namespace: $NAME, url: 'http://{}/all.yaml', overlays: {overlays}}}",
            server.address
        )],
    );
    project.apply();
    let (text, web) =
        (config_map(&project, "text").unwrap(), live_object(&project, "apps/v1", "Deployment", "web").unwrap());
    assert_eq!(
        [&text["data"]["k"], &text["metadata"]["labels"]["all"], &web["metadata"]["labels"]["all"]],
        ["---\nx\n", "yes", "yes"]
    );
    assert_eq!(web["status"]["availableReplicas"], 2);

    std::fs::remove_file(project.path("egs.lock")).unwrap();
    server.put("/all.yaml", "# nothing\n");
    project.egs("plan").run().assert_failure().assert_stderr("holds no objects");
    server.clear();
    project.egs("plan").run().assert_failure().assert_stderr("404");
}

#[test]
fn an_existing_object_is_adopted_visibly() {
    let project = with_namespace();
    project.cluster("hub").apply(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": project.name()}}),
    );
    resources(&project, "", &[&maps("m", &[("a", 1)])]);
    assert_eq!(project.plan().actions(), ["adopt m"]);
    project.apply();
    project.write("other.yaml", &project.read("egs.yaml").replace("\nname: ", "\nname: other-"));
    project.egs("plan -f other.yaml").run().assert_failure().assert_stderr("belongs to the stack");
}

#[test]
fn a_refused_secret_is_not_quoted() {
    let project = with_namespace();
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {pin: 20261225, other: written-plainly}}";
    resources(&project, "", &[&format!("m: {{type: manifest, namespace: $NAME, objects: [{secret}]}}")]);
    let outcome = project.egs("apply --auto-approve").run().assert_failure().assert_stderr("pin");
    outcome.assert_never_shows("20261225").assert_never_shows("written-plainly");
}

#[test]
fn a_pull_secret_follows_its_password_and_its_namespaces() {
    let mut project = with_namespace();
    let pull = |namespaces| {
        format!(
            "$NAME: {{type: pull_secret, namespaces: [{namespaces}], registry: r.example.com, username: ci, password: '${{{{ secrets.p }}}}'}}"
        )
    };
    let secret_in = |project: &Project, namespace: &str| {
        project.cluster("hub").get("v1", "Secret", Some(namespace), project.name())
    };
    resources(&project, "secrets: {p: {file: password}}", &[&pull("$NAME, default")]);
    project.write("password", "first-password\n");
    project.apply().assert_never_shows("first-password");
    let config: Value =
        serde_json::from_str(&decoded(&secret_in(&project, "default").unwrap()["data"][".dockerconfigjson"])).unwrap();
    assert_eq!(decoded(&config["auths"]["r.example.com"]["auth"]), "ci:first-password");
    assert!(!project.stored_text().contains("first-password"));
    project.plan().assert_empty();

    project.set_env("P", "second-password");
    resources(&project, "secrets: {p: {env: P}}", &[&pull("$NAME")]);
    let name = project.name();
    assert_eq!(project.plan().objects(name), [format!("delete Secret {name}"), format!("update Secret {name}")]);
    project.apply();
    assert!(secret_in(&project, "default").is_none() && secret_in(&project, name).is_some());
}

#[test]
fn an_object_that_egs_did_not_write_is_never_deleted() {
    let project = with_namespace();
    let hub = project.cluster("hub");
    let theirs = |name| {
        hub.apply(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": project.name()}}),
        )
    };
    let bare = "bare: {type: manifest, namespace: $NAME, objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: bare}}]}";
    // Secrets are written before ConfigMaps, so this invalid one fails the resource first.
    let refused = "dry_run: warn, objects: [{apiVersion: v1, kind: Secret, metadata: {name: Bad_Name}}, ";
    let fails = maps("fails", &[("unwritten", 1)]).replacen("objects: [", refused, 1);
    resources(&project, "", &[&fails, &maps("m", &[("remade", 1)]), bare]);
    project.egs("apply --auto-approve").run().assert_failure();
    hub.delete("v1", "ConfigMap", Some(project.name()), "remade");
    theirs("remade");
    theirs("unwritten");
    assert_eq!(project.plan().objects("m"), ["adopt ConfigMap remade"]);
    project.destroy();
    assert_eq!(["remade", "unwritten", "bare"].map(|name| config_map(&project, name).is_some()), [true, true, false]);
}

#[test]
fn an_object_moves_to_a_chart_by_deletion_and_is_not_taken_from_a_chart() {
    let project = with_namespace();
    let chart = "app: {type: chart, namespace: $NAME, chart: ./echo}";
    write_chart(&project, "echo", "1.0.0", "");
    resources(&project, "", &[&maps("m", &[("app", 1)])]);
    project.apply();
    resources(&project, "", &[chart]);
    assert_eq!(project.plan().objects("m"), ["delete ConfigMap app"]);
    project.apply();
    resources(&project, "", &[chart, &maps("m", &[("app", 1)])]);
    project
        .egs("plan")
        .run()
        .assert_failure()
        .assert_stderr(&format!("belongs to the Helm release {}/app", project.name()));
}

#[test]
fn changing_all_of_a_manifests_objects_is_a_replacement_that_protect_blocks() {
    let project = with_namespace();
    resources(&project, "", &[&maps("m", &[("a", 1)])]);
    project.apply();
    resources(&project, "", &[&maps("m", &[("b", 1)])]);
    assert_eq!(project.plan().actions(), ["replace m"]);
    resources(&project, "", &[&maps("m", &[("b", 1)]).replace("type:", "protect: true, type:")]);
    project.egs("plan").run().assert_failure().assert_stderr("is protected");
}

#[test]
fn a_download_names_egs_as_its_user_agent() {
    let server = Mock::start(None, |request| match request.headers().get("user-agent") {
        Some(agent) if *agent == *concat!("egs/", env!("CARGO_PKG_VERSION")) => {
            Mock::respond(200, &[], "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")
        }
        _ => Mock::respond(403, &[], ""),
    });
    let project = with_namespace();
    resources(&project, "", &[&format!("m: {{type: manifest, namespace: $NAME, url: 'http://{}/a'}}", server.address)]);
    assert_eq!(project.plan().actions(), ["create m"]);
}
