//! Tests of the secret source `{command: […]}`, which reads a secret from a program's output.

use std::fs;

use serde_json::json;

use crate::support::Project;

const SECRET: &str = "planted-by-a-command";

/// Returns a resource that stores `secret` in a Secret named after the resource.
fn reader(name: &str, cluster: &str, secret: &str, more: &str) -> String {
    let object = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": format!("$NAME-{name}")},
        "stringData": {"value": format!("${{{{ secrets.{secret} }}}}")},
    });
    format!("  {name}: {{type: manifest, cluster: {cluster}, objects: [{object}]{more}}}\n")
}

#[test]
fn the_command_runs_once_in_the_config_folder_and_only_if_the_secret_is_used() {
    use base64::Engine as _;
    let project = Project::on_shared_clusters();
    project.write_script("stack/get", &format!("echo \"$1\" >> runs; echo {SECRET} >&2; echo \"{SECRET} $1\""));
    let readers = [
        reader("a", "hub", "one", ""),
        reader("b", "west", "one", ""),
        reader("c", "hub", "same", ""),
        reader("d", "hub", "idle", ", skip: true"),
        reader("e", "hub", "idle", ", when: false"),
    ];
    project.config(&format!(
        "secrets:\n  one: {{command: [./get, '$HOME; *']}}\n  same: {{command: [./get, '$HOME; *']}}\n  \
         idle: {{command: [./get, idle]}}\nresources:\n{}",
        readers.concat()
    ));
    fs::rename(project.path("egs.yaml"), project.path("stack/egs.yaml")).unwrap();
    for command in ["validate", "graph", "lock"] {
        project.egs(&format!("{command} -f stack/egs.yaml")).run().assert_success();
    }
    assert!(!project.path("stack/runs").exists());

    project.apply_with("-f stack/egs.yaml").assert_never_shows(SECRET);
    for (name, cluster) in [("a", "hub"), ("b", "west"), ("c", "hub")] {
        let live = project.cluster(cluster).get("v1", "Secret", Some("default"), &format!("{}-{name}", project.name()));
        let expected = base64::engine::general_purpose::STANDARD.encode(format!("{SECRET} $HOME; *"));
        assert_eq!(live.unwrap()["data"]["value"], expected);
    }
    project.egs("destroy --auto-approve -f stack/egs.yaml").run().assert_success();
    assert_eq!(project.read("stack/runs"), "$HOME; *\n");
}

#[test]
fn a_failure_is_reported_at_its_line_without_the_commands_output() {
    let project = Project::on_shared_clusters();
    let fails = format!("echo ran >> runs; echo {SECRET}; echo 'Error: Permission denied for {SECRET}' >&2; exit 3");
    project.write_script("fails", &fails);
    project.write_script("binary", &format!("printf '{SECRET}\\377'"));
    project.write_script("stalls", &format!("echo {SECRET}; exec sleep 600"));
    project.write_script("asks", "read -r answer || exit 7");
    let cases = [
        ("[./fails]", "./fails failed (exit status: 3), saying \"permission denied\""),
        ("[./fails]", "./fails failed (exit status: 3)"),
        ("[./binary]", "the output of ./binary is not UTF-8"),
        ("[echo]", "the output of echo is empty"),
        ("[no-such-program]", "cannot run no-such-program"),
        ("[./stalls], timeout: 100ms", "./stalls did not end within 100ms"),
        ("[./asks]", "./asks failed (exit status: 7)"),
    ];
    let numbered = || cases.iter().enumerate();
    let secrets: String = numbered().map(|(n, (command, _))| format!("  s{n}: {{command: {command}}}\n")).collect();
    let readers: String = numbered().map(|(n, _)| reader(&format!("r{n}"), "hub", &format!("s{n}"), "")).collect();
    project.config(&format!("secrets:\n{secrets}resources:\n{readers}"));
    let mut outcome = project.egs("plan").stdin("yes\n").run().assert_failure().assert_never_shows(SECRET);
    for (n, (_, expected_text)) in numbered() {
        outcome =
            outcome.assert_stderr(&format!("s{n}: {expected_text}")).assert_stderr(&format!("egs.yaml:{}", n + 5));
    }
    assert_eq!(project.read("runs"), "ran\n");
}

#[test]
fn validate_rejects_an_invalid_secret_source() {
    let project = Project::new();
    for (source, expected_text) in [
        ("{command: sops -d key}", "`command` must be a list"),
        ("{command: []}", "`command` names no program"),
        ("{command: [get], env: KEY}", "needs one source"),
        ("{command: [get, '${{ secrets.key }}']}", "not from secrets"),
        ("{command: [get], timeout: soon}", "`timeout` must be"),
        ("{env: KEY, timeout: 5s}", "only a `command` takes a `timeout`"),
    ] {
        project.config(&format!("secrets:\n  key: {source}"));
        project.egs("validate").run().assert_failure().assert_stderr(expected_text).assert_stderr("egs.yaml:5");
    }
}
