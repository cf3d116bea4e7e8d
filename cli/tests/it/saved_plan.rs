//! Tests of saved plans: `egs plan --out`, `egs show` and `egs apply PLAN`.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::Project;

const TOKEN: &str = "first-planted-token";

const SETTINGS: &str = r#"vars: {mode: calm}
secrets: {token: {env: TOKEN}}
resources:
  settings:
    type: manifest
    cluster: hub
    namespace: $NAME
    objects:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {mode: "${{ vars.mode }}"}}
      - {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {login: "${{ secrets.token }}"}}
  other:
    type: manifest
    cluster: hub
    namespace: $NAME
    objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: other}}]"#;

/// Creates a project in a namespace that egs does not own, so that no test waits for its deletion.
fn project() -> Project {
    let mut project = Project::on_shared_clusters();
    project.set_env("TOKEN", TOKEN);
    project.config(SETTINGS);
    project
        .cluster("hub")
        .apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": project.name()}}));
    project
}

fn config_map(project: &Project, name: &str) -> Option<Value> {
    project.cluster("hub").get("v1", "ConfigMap", Some(project.name()), name)
}

#[track_caller]
fn succeeds(project: &Project, arguments: &str) -> String {
    project.egs(arguments).run().assert_success().stdout
}

#[track_caller]
fn refuses(project: &Project, arguments: &str, words: &str) {
    project.egs(arguments).run().assert_failure().assert_stderr(words).assert_never_shows(TOKEN);
}

#[test]
fn a_saved_plan_is_shown_anywhere_and_applied_once_without_approval() {
    let (project, elsewhere) = (project(), Project::new());
    for flags in ["", "--verbose", "--format json", "--format json --verbose"] {
        let planned = succeeds(&project, &format!("plan --out saved {flags}"));
        elsewhere.write("saved", &project.read("saved"));
        assert_eq!(succeeds(&elsewhere, &format!("show saved {flags}")), planned);
        assert_eq!(succeeds(&project, &format!("plan {flags}")), planned);
    }
    assert_eq!(project.path("saved").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let salt = project.cluster("hub").get("v1", "Namespace", None, "default").unwrap()["metadata"]["uid"].take();
    for hidden in [TOKEN, "Zmlyc3QtcGxhbnRlZC10b2tlb", salt.as_str().unwrap()] {
        assert!(!project.read("saved").contains(hidden), "{hidden}");
    }

    project.config(&format!("# A comment.\n{SETTINGS}"));
    project.egs("apply saved").run().assert_success().assert_stdout("2 created");
    project.plan().assert_empty();
    refuses(&project, "apply saved", "has been applied already");
}

#[test]
fn a_stale_plan_is_rejected_with_what_changed() {
    let project = project();
    project.apply();
    succeeds(&project, "plan --var mode=loud --out saved");
    refuses(&project, "apply saved", "pass --var mode=VALUE again");
    refuses(&project, "apply saved --var mode=other", "settings: the input `objects` has changed");
    let rotated = project.egs("apply saved --var mode=loud").env("TOKEN", "second-planted-token").run();
    rotated.assert_failure().assert_stderr("settings: the secret input `").assert_never_shows("planted");

    project.cluster("hub").delete("v1", "ConfigMap", Some(project.name()), "other");
    refuses(&project, "apply saved --var mode=loud", "other: the plan showed no change, and now it is `update");
    assert_eq!(config_map(&project, "settings").unwrap()["data"]["mode"], "calm");

    project.apply_with("--target other");
    succeeds(&project, "apply saved --var mode=loud");
    assert_eq!(config_map(&project, "settings").unwrap()["data"]["mode"], "loud");
}

#[test]
fn a_plan_remembers_its_flags_and_survives_an_unrelated_apply() {
    let project = project();
    project.apply_with("--target other");
    project.write("prod.yaml", &project.read("egs.yaml").replace("{context: hub}", "{context: nowhere}"));
    project.write("vars.yaml", "mode: filed");
    succeeds(&project, "plan -f prod.yaml --context hub=hub --var-file vars.yaml --target settings --out saved");
    project.apply_with("--target other --replace other");
    std::fs::remove_file(project.path("egs.yaml")).unwrap();
    for flag in ["--target other", "--replace other", "--adopt", "--sandbox"] {
        refuses(&project, &format!("apply saved {flag}"), "was not made with this --");
    }
    project.egs("apply saved").run().assert_success().assert_stdout("Limited by --target to settings");
    assert_eq!(config_map(&project, "settings").unwrap()["data"]["mode"], "filed");
}

#[test]
fn a_plan_is_for_one_stack_on_its_own_clusters_and_must_be_complete() {
    let project = project();
    succeeds(&project, "plan --out saved");
    refuses(&project, "apply saved --context hub=west", "cluster hub: its context leads to another cluster");
    refuses(&project, "apply saved --context hub=nowhere", "cannot be checked while a cluster is out of reach");
    project.write("other.yaml", "version: 1\nname: other\n");
    refuses(&project, "apply saved -f other.yaml", &format!("is for the stack `{}`, not `other`", project.name()));

    refuses(&project, "plan --context hub=nowhere --out partial", "nowhere");
    project.egs("show partial").run().assert_success().assert_stdout("Incomplete");
    refuses(&project, "apply partial --context hub=hub", "the plan is incomplete");
    assert_eq!(config_map(&project, "settings"), None);
}

#[test]
fn a_saved_replacement_happens_once() {
    let project = project();
    project.apply();
    let uid = || config_map(&project, "other").unwrap()["metadata"]["uid"].take();
    let before = uid();
    succeeds(&project, "plan --replace other --out saved");
    succeeds(&project, "apply saved");
    let after = uid();
    refuses(&project, "apply saved", "other: an apply since the plan may have changed it");
    assert!(before != after && uid() == after);
}

#[test]
fn a_saved_destroy_plan_still_needs_allow_data_loss() {
    let project = Project::on_shared_clusters();
    project.config("resources: {apps: {type: namespace, cluster: hub, name: $NAME}}");
    project.apply();
    succeeds(&project, "plan --destroy --out saved");
    refuses(&project, "apply saved", "pass --allow-data-loss");
    project.egs("apply saved --allow-data-loss").run().assert_success().assert_stdout("Destroy complete");
    assert_eq!(project.cluster("hub").get("v1", "Namespace", None, project.name()), None);
}

#[test]
fn a_var_is_not_stored() {
    let project = Project::new();
    let note = "{type: command, run: [touch, ran], env: {PIN: '${{ vars.pin }}'}}";
    project.write("egs.yaml", &format!("version: 1\nname: local\nvars: {{pin: none}}\nresources: {{note: {note}}}"));
    succeeds(&project, "plan --var pin=planted-pin --out saved");
    assert!(!project.read("saved").contains("planted-pin"));
    refuses(&project, "apply saved --var pin=another", "note: the input `env.PIN` has changed");
    assert!(!project.path("ran").exists());
    succeeds(&project, "apply saved --var pin=planted-pin");
    assert!(project.path("ran").exists());
}

#[test]
fn a_plan_in_the_first_format_is_still_read() {
    let project = Project::new();
    project.copy_fixture("plan/v1");
    let shown = project.egs("show plan.json").run().assert_success().assert_stderr("egs.yaml:9: ");
    shown.assert_stdout("Data loss").assert_stdout("image: db:1 -> db:2").assert_stdout("edited by kubectl-edit");
    let json = project.egs("show plan.json --format json").run().assert_success().json();
    assert_eq!(json["changes"][0]["effects"].as_array().unwrap().len(), 5);
    assert_eq!((&json["changes"][1]["data_loss"], &json["changes"][2]["moved_from"]), (&json!(true), &json!("note")));
}

#[test]
fn a_file_that_is_not_a_readable_plan_is_reported() {
    let project = Project::new();
    project.copy_fixture("plan/v1");
    project.config("");
    let good = project.read("plan.json");
    project.write("cut", &good[..good.find("\"changes\"").unwrap()]);
    project.write("mangled", &good.replace("\"update\"", "\"upend\""));
    project.write("newer", r#"{"egs_plan_version": 2}"#);
    project.write("report", &succeeds(&project, "plan --format json"));
    project.write("empty", "");
    for (file, words) in [
        ("cut", "the plan cut is damaged"),
        ("mangled", "the plan mangled is damaged"),
        ("newer", "use the newer egs"),
        ("report", "report is not a saved plan"),
        ("empty", "empty is not a saved plan"),
        ("egs.yaml", "a config is named with -f"),
        ("lost", "cannot read the plan lost"),
    ] {
        ["show", "apply"].iter().for_each(|command| refuses(&project, &format!("{command} {file}"), words));
    }
    assert!(!project.path(".egs").exists());
}

#[test]
fn a_plan_is_not_saved_over_its_config_or_to_an_invalid_path() {
    let project = Project::new();
    project.config("");
    let config = project.read("egs.yaml");
    refuses(&project, "plan --out ./egs.yaml", "the plan is made from that file");
    refuses(&project, "plan --out .", "not a regular file");
    refuses(&project, "plan --out lost/saved", "its folder does not exist");
    assert_eq!(project.read("egs.yaml"), config);
}
