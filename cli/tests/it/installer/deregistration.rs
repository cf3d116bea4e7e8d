//! An EGS worker uninstalls itself when its registration on the hub is deleted. This test checks that plans show that.
//! EGS is Avesha's GPU platform.

use serde_json::{Value, json};

use super::platform::EgsCluster;
use super::{CONFIG, demo, edit};
use crate::support::{Project, eventually};

const WORKER: &str = "worker[far]/release";

fn rename(config: &mut Value) {
    config["cluster_registration"][1]["cluster_name"] = json!("farther");
    config["kubeslice_worker_egs"][1]["name"] = json!("farther");
}

#[test]
fn the_plan_shows_what_a_deregistered_worker_deletes_and_the_guards_apply() {
    let project = demo(Project::with_own_sandbox());
    let (hub, west) = (EgsCluster::of(&project, "hub"), EgsCluster::of(&project, "west"));
    project.egs("sandbox up").run().assert_success();
    // The vendor's scripts create this namespace, so it is not in the stack's state.
    project
        .cluster("west")
        .apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kubeslice-system"}}));
    project.apply();
    let has_finalizer =
        |name| hub.cluster_object("demo", name).unwrap()["metadata"]["finalizers"].to_string().contains("deregister");
    eventually("the worker holds its registration", || has_finalizer("far"));
    let theirs = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "theirs", "namespace": "kubeslice-system"}});
    project.cluster("west").apply(theirs.clone());
    let lost = |flags: &str| {
        let plan = project.plan_with(flags);
        let lost = plan.all_objects().filter(|object| object["data_loss"] == true);
        let mut names = Vec::from_iter(lost.map(|object| object["name"].as_str().unwrap().to_owned()));
        // These namespaces belong to the worker module, and are deleted with any worker.
        names.retain(|name| !["spire", "kubeslice-nsm-webhook-system"].contains(&&**name));
        names.sort();
        names
    };
    let expected = ["far", "kubeslice-system", "slices.networking.kubeslice.io", "theirs"];

    let original = project.read(CONFIG);
    edit(&project, |config| _ = config["kubeslice_worker_egs"].as_array_mut().unwrap().pop());
    assert_eq!(lost(""), expected);
    assert!(!project.plan().change(WORKER)["notes"].to_string().contains("stay"));
    assert_eq!(lost("--keep-data"), [""; 0]);

    project.write(CONFIG, &original);
    edit(&project, rename);
    assert_eq!(lost(""), expected);
    assert_eq!(project.plan().change("worker[farther]/release")["action"], "replace");
    project.egs("apply --sandbox --auto-approve").run().assert_failure().assert_stderr("--allow-data-loss");
    project.apply_with("--allow-data-loss");
    project.plan().assert_empty();
    assert_eq!(west.releases()["egs-worker"], "1");
    assert!(west.get("v1", "ConfigMap", Some("kubeslice-system"), "theirs").is_none());

    eventually("the worker holds its new registration", || has_finalizer("farther"));
    project.cluster("west").apply(theirs);
    project.apply_with("--replace worker[farther]/release --allow-data-loss");
    project.plan().assert_empty();
    assert_eq!(west.get("v1", "Namespace", None, "kubeslice-system").unwrap()["status"]["phase"], "Active");

    edit(&project, |config| config["cluster_registration"][1]["cluster_name"] = json!("farthest"));
    edit(&project, |config| config["kubeslice_worker_egs"][1]["name"] = json!("farthest"));
    edit(&project, |config| config["kubeslice_worker_egs"][1]["skip_installation"] = json!(true));
    project.egs("plan --sandbox").run().assert_failure().assert_stderr("would uninstall worker[farther]/release");

    project.write(CONFIG, &original);
    edit(&project, rename);
    project.egs("convert").run().assert_success();
    project.edit("egs.yaml", |config| {
        let resources = config["resources"].as_object_mut().unwrap().values_mut();
        resources.filter(|it| it["type"] == "worker").for_each(|worker| worker["protect"] = json!(true));
    });
    project.egs("plan --sandbox --replace registration[farther]").run().assert_failure().assert_stderr("is protected");
}
