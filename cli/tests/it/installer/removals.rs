//! Tests of config edits that remove something on which the rest of EGS depends. EGS is Avesha's GPU platform.

use serde_json::{Value, json};

use super::platform::EgsCluster;
use super::{CONFIG, demo, edit};
use crate::support::{Project, eventually};

#[test]
fn remaining_resources_survive_the_removal_of_their_dependencies() {
    let project = demo(Project::with_own_sandbox());
    project.apply();
    let (hub, west) = (EgsCluster::of(&project, "hub"), EgsCluster::of(&project, "west"));
    let original = project.read(CONFIG);
    let refusal = |change: fn(&mut Value)| {
        edit(&project, change);
        let outcome = project.egs("plan --sandbox").run().assert_failure();
        project.write(CONFIG, &original);
        outcome
    };
    refusal(|config| config["projects"] = json!([]))
        .assert_stderr("would delete Namespace kubeslice-demo, and so destroy registration[");

    // Only the running worker removes this finalizer, so a registration that outlived its worker could never be
    // deleted.
    let has_finalizer =
        || hub.cluster_object("demo", "far").unwrap()["metadata"]["finalizers"].to_string().contains("deregister");
    eventually("the worker holds its registration", has_finalizer);
    edit(&project, |config| _ = config["kubeslice_worker_egs"].as_array_mut().unwrap().pop());
    assert_eq!(project.plan().change("registration[far]/object")["reasons"], json!(["dependency"]));
    project.apply_with("--allow-data-loss");
    assert_eq!((has_finalizer(), west.releases()), (false, json!({"monitoring": "1"})));
    project.plan().assert_empty();

    edit(&project, |config| config["kubeslice_controller_egs"]["release"] = json!("renamed"));
    assert_eq!(project.plan().change("project[demo]/object")["action"], "replace");
    project.apply_with("--allow-data-loss");
    assert!(hub.cluster_object("demo", "near").is_some());
    project.plan().assert_empty();

    project.write(CONFIG, &project.read(CONFIG).replace("name: demo\n", "name: other\n"));
    let log = project.apply_with("--allow-data-loss").stderr;
    let at = |line: &str| log.find(line).unwrap_or_else(|| panic!("no {line:?} in {log}"));
    assert!(at("registration[near]/object on hub: deleted") < at("project[demo]/object on hub: deleting"), "{log}");
    project.plan().assert_empty();

    edit(&project, |config| (config["add_node_label"], config["run_commands"]) = (json!(false), json!(false)));
    project.destroy();
    assert_eq!([hub.releases(), west.releases()], [json!({}), json!({})]);
}

#[test]
fn a_cluster_that_is_gone_is_forgotten_and_its_registration_deleted() {
    let project = demo(Project::with_own_sandbox());
    project.apply();
    edit(&project, |config| config["clusters"] = json!({"west": {"gone": true}}));
    let actions = project.plan().actions();
    let kept: Vec<_> = actions.iter().filter(|action| !action.starts_with("forget ")).collect();
    assert_eq!(kept, ["delete registration[far]/object"]);
    project.apply();
    project.plan().assert_empty();
    assert_eq!(EgsCluster::of(&project, "west").releases()["monitoring"], "1");
}
