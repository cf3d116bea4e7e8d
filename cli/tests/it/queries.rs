//! Tests of `egs output` and of the read-only `egs state` commands.

use serde_json::json;

use crate::support::Project;

const PASSWORD: &str = "correct-horse-battery";

fn applied() -> Project {
    let mut project = Project::on_shared_clusters();
    project.set_env("PASSWORD", PASSWORD);
    project.config(
        r#"secrets: {password: {env: PASSWORD}}
resources:
  apps: {type: namespace, cluster: hub, name: $NAME}
outputs:
  namespace: ${{ resources.apps.name }}
  ports: [80, 443]
  banner: "one\ntwo\e[2J"
  login: "admin:${{ secrets.password }}""#,
    );
    project.apply().assert_stdout("  login = (secret)\n").assert_never_shows(PASSWORD);
    // These commands need neither clusters nor secrets.
    project.set_env("KUBECONFIG", project.path("missing"));
    project.set_env("PASSWORD", "");
    project
}

#[test]
fn outputs_are_shown_as_text_or_json_with_secrets_masked() {
    let project = applied();
    let (name, output) = (project.name(), |arguments| project.egs(&format!("output {arguments}")).run());
    assert_eq!(
        output("").assert_success().stdout,
        format!("banner = one\\ntwo\\u{{1b}}[2J\nlogin = (secret)\nnamespace = {name}\nports = [80,443]\n")
    );
    assert_eq!(output("namespace").assert_success().stdout, format!("{name}\n"));
    assert_eq!(output("banner --format json").json(), "one\ntwo\u{1b}[2J");
    let all = output("--format json").json();
    assert_eq!(all["ports"], json!({"secret": false, "value": [80, 443]}));
    assert_eq!(all["login"], json!({"secret": true, "value": null}));

    assert_eq!(output("login").assert_failure().assert_stderr("is secret").stdout, "");
    output("port").assert_failure().assert_stderr("did you mean `ports`?");
    assert!(!project.stored_text().contains(PASSWORD));
}

#[test]
fn the_state_is_listed_and_shown() {
    let project = applied();
    let state = |arguments| project.egs(&format!("state {arguments}")).run();
    assert_eq!(state("list").assert_success().stdout, "apps  namespace  hub  applied\n");
    state("show apps").assert_success().assert_stdout("type: namespace\ncluster: hub\n");
    let record = state("show apps --format json").json();
    assert_eq!(record["outputs"]["name"], project.name());
    assert_eq!(state("list --format json").json(), json!([record]));
    state("show app").assert_failure().assert_stderr("did you mean `apps`?");
}

#[test]
fn a_missing_state_gives_empty_output_and_a_damaged_state_is_an_error() {
    let project = Project::new();
    project.config("");
    for query in ["output", "state list", "state list --sandbox"] {
        assert_eq!(project.egs(query).run().assert_success().assert_stderr("no state").stdout, "");
    }
    assert_eq!(project.egs("output --format json").run().json(), json!({}));
    assert!(!project.path(".egs").exists());

    let file = format!(".egs/{}/state.json", project.name());
    project.write(&file, "{");
    for command in ["state list", "plan", "apply --auto-approve"] {
        project.egs(command).run().assert_failure().assert_stderr("state.json is damaged");
    }
    assert_eq!(project.read(&file), "{");
}
