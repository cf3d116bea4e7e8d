//! Tests of `egs sandbox` and `--sandbox`, which run a config against local API servers.

mod kubeslice;

use std::fs;

use crate::support::{Project, eventually};

/// Returns a config with a namespace on each cluster. The stack is named `sandbox`, like the folder that holds the
/// sandboxes' state, to test that the two do not collide.
fn config(clusters: &[&str]) -> String {
    let each = |line: &str| clusters.iter().map(|name| line.replace('*', name)).collect::<String>();
    let (clusters, resources) = (each("  *: {context: real-*}\n"), each("  on-*: {type: namespace, cluster: *}\n"));
    format!("version: 1\nname: sandbox\nclusters:\n{clusters}resources:\n{resources}")
}

#[test]
fn a_sandbox_follows_its_config_and_can_be_stopped_without_it() {
    let project = Project::with_own_sandbox();
    project.write("egs.yaml", &config(&["hub"]));
    project.egs("sandbox up --pod-delay 0").run().assert_success().assert_stderr("To stop it:      egs sandbox down\n");
    assert_eq!(project.plan().actions(), ["create on-hub"]);
    assert!(!project.path(".egs").exists());

    project.write("egs.yaml", &config(&["hub", "west"]));
    project.apply().assert_stderr("Started west in the sandbox").assert_stderr("The sandbox keeps running.");
    project.write("egs.yaml", &config(&["hub"]));
    assert_eq!(project.plan().actions(), ["delete on-west"]);

    // Neither the real stack of that name nor another config in the folder sees the sandbox's state.
    project.write("other.yaml", &config(&["hub"]));
    project.egs("state list --sandbox").run().assert_stdout("on-west");
    for elsewhere in ["state list", "state list --sandbox -f other.yaml"] {
        project.egs(elsewhere).run().assert_success().assert_stderr("no state");
    }
    project.egs("sandbox down -f other.yaml").run().assert_success().assert_stderr("no sandbox running");
    project.write(".egs/sandbox/state.json", "the real stack's");

    project.write("egs.yaml", "name: [");
    project.egs("sandbox env").run().assert_success().assert_stderr("contexts: hub, west");
    let kubeconfig = project.sandbox_kubeconfig();
    assert!(project.cluster("west").get("v1", "Namespace", None, "on-west").is_some());
    fs::remove_file(project.path("egs.yaml")).unwrap();
    project.egs("sandbox down").run().assert_success().assert_stderr("has stopped");
    assert!(!kubeconfig.exists() && !project.stored_text().contains("on-west"));
    assert_eq!(project.read(".egs/sandbox/state.json"), "the real stack's");
}

#[test]
fn the_state_of_a_dead_sandbox_is_discarded() {
    let project = Project::with_own_sandbox();
    project.write("egs.yaml", &config(&["hub"]));
    project.apply();
    let folder = project.sandbox_kubeconfig().parent().unwrap().to_owned();
    eventually("the sandbox's folder is gone", || fs::remove_dir_all(&folder).is_ok());
    project.egs("state list --sandbox").run().assert_success().assert_stderr("no state");
    assert_eq!(project.plan().change("on-hub")["reasons"][0], "new");
}

#[test]
fn only_commands_that_need_clusters_start_a_sandbox() {
    let project = Project::new();
    project.write("my stack.yaml", &config(&["hub"]));
    let egs = |command| project.egs(&format!("{command} -f 'my stack.yaml'"));
    egs("destroy --sandbox").run().assert_success().assert_stdout("Nothing to destroy");
    egs("plan --sandbox").env("EGS_SANDBOX_POD_DELAY", "soon").run().assert_failure().assert_stderr("POD_DELAY");
    let outcome = egs("sandbox env").run().assert_failure().assert_stderr("egs sandbox up -f 'my stack.yaml'");
    assert_eq!(outcome.stdout, "");
}
