//! Tests of the `command` resource type, which runs a local program on apply and another on destroy.

use serde_json::Value;

use super::resources;
use crate::support::{Project, eventually};

#[test]
fn a_command_runs_once_per_change_and_is_undone_from_state_alone() {
    let mut project = Project::new();
    project.set_env("TOKEN", "command-token");
    let config = |trigger: u32| {
        let scripts = r#"run: [sh, -c, 'echo "run $T $0" >> log; echo unread-$T', 'a; b'], destroy: [sh, -c, 'echo "undo $T" >> log']"#;
        project.config(&format!("secrets: {{t: {{env: TOKEN}}}}\nresources:\n  c: {{type: command, {scripts}, env: {{T: '${{{{ secrets.t }}}}'}}, triggers: {trigger}}}"));
    };
    config(1);
    project.apply().assert_never_shows("command-token");
    project.apply();
    config(2);
    project.apply();
    assert!(!project.stored_text().contains("command-token"));
    project.config("");
    project.egs("apply --auto-approve").env("TOKEN", "").run().assert_success();
    assert_eq!(project.read("log"), "run command-token a; b\nrun command-token a; b\nundo command-token\n");
}

#[test]
fn stdout_is_passed_to_other_resources_and_stored() {
    let project = Project::new();
    project.config(
        "resources:
  first: {type: command, run: [sh, -c, 'echo made-$((6*7))'], secret: true}
  second: {type: command, run: [sh, -c, 'printf %s \"$GOT\" > got'], env: {GOT: '${{ resources.first.stdout }}'}}",
    );
    project.apply().assert_never_shows("made-42");
    assert_eq!(project.read("got"), "made-42");
    assert!(!project.stored_text().contains("made-42"));
    project.plan().assert_empty();
}

#[test]
fn a_command_sees_its_own_cluster_and_no_other() {
    let project = Project::on_shared_clusters();
    project.config(
        r#"resources:
  placed: {type: command, cluster: west, run: [sh, -c, 'cp "$KUBECONFIG" placed; helm list']}
  loose: {type: command, run: [sh, -c, 'cp "$KUBECONFIG" loose']}"#,
    );
    project.apply();
    let seen: Value = serde_json::from_str(&project.read("placed")).unwrap();
    assert_eq!(["contexts", "clusters", "users"].map(|key| seen[key].as_array().unwrap().len()), [1, 1, 1]);
    assert_eq!((seen["current-context"].as_str(), project.read("loose").as_str()), (Some("west"), ""));
}

#[test]
fn a_failure_is_quoted_without_secrets_and_a_timeout_kills_the_process_group() {
    let mut project = Project::on_shared_clusters();
    project.set_env("TOKEN", "command-token");
    resources(
        &project,
        "secrets: {t: {env: TOKEN}}",
        &[
            "fails: {type: command, run: [sh, -c, 'echo \"no luck with ${T#user:}\" >&2; exit 3'], env: {T: 'user:${{ secrets.t }}'}}",
            "hangs: {type: command, timeout: 5s, run: [sh, -c, 'sleep 1000 & echo $! > child; wait']}",
            "absent: {type: command, run: [./absent]}",
        ],
    );
    let outcome = project.egs("apply --auto-approve").run().assert_failure().assert_never_shows("command-token");
    outcome.assert_stderr("no luck with (secret)").assert_stderr("did not end within 5s").assert_stderr("cannot run");
    let status = format!("/proc/{}/status", project.read("child").trim());
    eventually("the child has ended", || {
        std::fs::read_to_string(&status).map_or(true, |status| status.contains("zombie"))
    });
}
