//! Tests of `protect`, `--allow-data-loss` and `--replace`, and of renames that move a resource without changing its
//! objects.

use serde_json::{Value, json};

use crate::support::Project;

const CONFIG_MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Release.Name }}}\n";

const CLAIM: &str = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: disk}, \
                     spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";

const CRD: &str = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, \
                   metadata: {name: widgets.$NAME.example.com}, \
                   spec: {group: $NAME.example.com, scope: Cluster, names: {kind: Widget, plural: widgets}, \
                   versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}";

/// Creates a project with the chart `./app`, and a namespace that egs does not own.
fn project() -> Project {
    let project = Project::on_shared_clusters();
    project
        .cluster("hub")
        .apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": project.name()}}));
    project.write("app/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n");
    project.write("app/templates/all.yaml", CONFIG_MAP);
    project
}

/// Builds the config's `resources`, one for each line, all on `hub` and in the project's namespace.
fn resources(lines: &[&str]) -> String {
    let line = |line: &&str| format!("\n  {}", line.replacen('{', "{cluster: hub, namespace: $NAME, ", 1));
    format!("resources:{}", lines.iter().map(line).collect::<String>())
}

fn config_map(name: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: '{name}'}}}}")
}

fn uid(project: &Project, name: &str) -> Value {
    project.cluster("hub").get("v1", "ConfigMap", Some(project.name()), name).unwrap()["metadata"]["uid"].take()
}

/// Returns the name, UID and resource version of each ConfigMap and of each Helm release Secret.
fn versions(project: &Project) -> Vec<Value> {
    let all = ["ConfigMap", "Secret"].map(|kind| project.cluster("hub").list("v1", kind, Some(project.name())));
    let metadata = all.iter().flatten().map(|object| &object["metadata"]);
    let ours = metadata.filter(|metadata| metadata["name"] != "kube-root-ca.crt");
    ours.map(|metadata| json!([metadata["name"], metadata["uid"], metadata["resourceVersion"]])).collect()
}

#[test]
fn renaming_a_resource_or_moving_it_into_a_module_changes_no_object() {
    let project = project();
    let one = format!("type: manifest, objects: [{}]", config_map("one"));
    let each = format!("type: manifest, for_each: [a, b], objects: [{}]", config_map("${{ each.key }}"));
    let named = "type: chart, chart: ./app, release: named, protect: true";
    let stack = |[chart, defaulted, manifest, instances]: [&str; 4], more: &str| {
        resources(&[
            &format!("{chart}: {{{named}}}"),
            &format!("{defaulted}: {{type: chart, chart: ./app{more}}}"),
            &format!("{manifest}: {{{one}}}"),
            &format!("{instances}: {{{each}}}"),
        ])
    };
    project.config(&stack(["web", "db", "single", "many"], ""));
    project.apply();
    let before = versions(&project);
    assert_eq!(before.len(), 7, "{before:?}");
    let moves = |to: [&str; 5]| {
        let plan = project.plan();
        assert_eq!(plan.actions(), to.map(|address| format!("move {address}")));
        assert!(to.iter().all(|address| plan.objects(address).is_empty()));
        project.apply().assert_stdout("5 moved.");
        project.plan().assert_empty();
        assert_eq!(versions(&project), before);
    };

    project.config(&stack(["site", "store", "lone", "each"], ", moved_from: db"));
    moves(["each[a]", "each[b]", "lone", "site", "store"]);

    project.write("module.yaml", &stack(["site", "db", "lone", "each"], ""));
    for key in ["first", "second"] {
        project.config(&format!("resources: {{{key}: {{type: ./module.yaml, cluster: hub}}}}"));
        let addresses = ["db", "each[a]", "each[b]", "lone", "site"].map(|address| format!("{key}/{address}"));
        moves(addresses.each_ref().map(String::as_str));
    }
    project.egs("plan --destroy").run().assert_failure().assert_stderr("second/site is protected");
}

#[test]
fn replace_recreates_only_the_named_resources() {
    let project = project();
    let each = format!("each: {{type: manifest, for_each: [a, b], objects: [{}]}}", config_map("${{ each.key }}"));
    project.config(&resources(&["app: {type: chart, chart: ./app}", &each]));
    project.apply();
    let uids = || ["app", "a", "b"].map(|name| uid(&project, name));
    let before = uids();

    let flags = "--replace app --replace each[a]";
    let plan = project.plan_with(flags);
    assert_eq!(plan.actions(), ["replace app", "replace each[a]"]);
    assert_eq!(plan.objects("app"), ["replace ConfigMap app"]);
    assert_eq!(plan.change("app")["reasons"], json!(["requested"]));
    project.apply_with(flags).assert_stdout("asked for with --replace").assert_stdout("2 replaced.");
    let kept: Vec<bool> = before.iter().zip(uids()).map(|(before, after)| *before == after).collect();
    assert_eq!(kept, [false, false, true]);
    project.plan().assert_empty();

    project.egs("plan --replace ap").run().assert_failure().assert_stderr("did you mean `app`?");
    project.egs("plan --replace app --destroy").run().assert_failure().assert_stderr("cannot be used with");
}

#[test]
fn replace_is_blocked_by_protect_and_by_data_loss() {
    let project = project();
    let disk = |protect| resources(&[&format!("disk: {{type: manifest, protect: {protect}, objects: [{CLAIM}]}}")]);
    let claim = || project.cluster("hub").get("v1", "PersistentVolumeClaim", Some(project.name()), "disk").unwrap();
    let refused = |flags, words| {
        project
            .egs(&format!("apply --auto-approve --replace disk {flags}"))
            .run()
            .assert_failure()
            .assert_stderr(words);
    };
    project.config(&disk(true));
    project.apply();
    let before = claim()["metadata"]["uid"].take();
    refused("--allow-data-loss", "disk is protected, and this plan would replace it");
    project.config(&disk(false));
    project.apply();
    refused("", "pass --allow-data-loss");
    assert_eq!(claim()["metadata"]["uid"], before);
    project.apply_with("--replace disk --allow-data-loss");
    assert_ne!(claim()["metadata"]["uid"], before);
}

#[test]
fn deleting_a_pvc_a_crd_or_a_namespace_needs_allow_data_loss() {
    let project = project();
    let (hub, name) = (project.cluster("hub"), project.name());
    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: $NAME-more}}";
    let stays = config_map("stays");
    let set = |objects: &[&str]| {
        project.config(&resources(&[&format!("set: {{type: manifest, objects: [{}]}}", objects.join(", "))]))
    };
    let mut objects = vec![stays.as_str(), namespace, CRD, CLAIM];
    set(&objects);
    project.apply();
    for (api_version, kind, namespace, name) in [
        ("v1", "PersistentVolumeClaim", Some(name), "disk".to_owned()),
        ("apiextensions.k8s.io/v1", "CustomResourceDefinition", None, format!("widgets.{name}.example.com")),
        ("v1", "Namespace", None, format!("{name}-more")),
    ] {
        objects.pop();
        set(&objects);
        assert_eq!(project.plan().change("set")["data_loss"], true);
        let refused = project.egs("apply --auto-approve").run().assert_failure().assert_stderr("--allow-data-loss");
        refused.assert_stdout(&format!("  ! set on hub\n      - {kind} "));
        assert!(hub.get(api_version, kind, namespace, &name).unwrap()["metadata"]["deletionTimestamp"].is_null());
        project.apply_with("--allow-data-loss");
        assert_eq!(hub.get(api_version, kind, namespace, &name), None);
    }
}

#[test]
fn objects_in_a_replaced_namespace_are_recreated() {
    let project = Project::on_shared_clusters();
    let settings = resources(&[&format!("settings: {{type: manifest, objects: [{}]}}", config_map("settings"))]);
    project.config(&format!("{settings}\n  apps: {{type: namespace, cluster: hub, name: $NAME}}"));
    project.apply();
    let before = uid(&project, "settings");
    let plan = project.plan_with("--replace apps");
    assert_eq!(plan.change("apps")["data_loss"], true);
    assert_eq!(plan.change("settings")["reasons"], json!(["dependency"]));
    project.apply_with("--replace apps --allow-data-loss");
    assert_ne!(uid(&project, "settings"), before);
    project.plan().assert_empty();
}
