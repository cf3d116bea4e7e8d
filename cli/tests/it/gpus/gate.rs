//! Tests of the wait for GPU nodes, and of what `status` says of them.

use serde_json::json;

use super::{Gpus, NEW_DRIVER, STATE, labelled, pod, with_empty_dir};

#[test]
fn an_apply_ends_when_every_node_has_the_driver_and_fails_at_a_failed_node() {
    let gpus = Gpus::new(3, json!({}));
    gpus.edit_node(3, labelled("nvidia.com/gpu-driver-upgrade.skip", "true"));
    gpus.set_driver(NEW_DRIVER);
    gpus.project.apply().assert_stderr("Node gpu-3 keeps its old driver");
    assert_eq!(gpus.drivers(), [NEW_DRIVER, NEW_DRIVER, "580.82.07"]);
    let status = gpus.project.egs("status --sandbox --format json").run().assert_success().json();
    let node = json!({"cluster": "hub", "name": "gpu-1", "gpus": 8, "driver": NEW_DRIVER, "state": "is ready", "healthy": true});
    assert_eq!((&status["gpu_nodes"][0], status["gpu_nodes"].as_array().unwrap().len()), (&node, 3));

    gpus.run(&[pod("ray", 2, Some(1), &with_empty_dir())]);
    gpus.set_driver("600.0.1");
    let failed = gpus.failing_apply("--allow-evictions").assert_stderr("Node gpu-2 has failed its driver upgrade");
    failed.assert_stderr("pod default/ray has local storage").assert_stderr("upgrade-required");
    gpus.project.egs("status --sandbox").run().assert_failure().assert_stdout("Node gpu-2 has failed");
    gpus.failing_apply("").assert_stderr("Node gpu-2 has failed");

    gpus.stop_all();
    gpus.edit_node(2, labelled(STATE, "upgrade-required"));
    gpus.project.apply();
    assert_eq!(gpus.drivers()[..2], ["600.0.1"; 2]);
}

#[test]
fn a_node_that_returns_with_fewer_gpus_fails_every_apply_until_it_has_them_again() {
    let gpus = Gpus::new(1, json!({}));
    gpus.set_driver("600.0.1-loses-gpu");
    gpus.failing_apply("").assert_stderr("Node gpu-1 has 7 of its 8 GPUs");
    gpus.failing_apply("").assert_stderr("Node gpu-1 has 7 of its 8 GPUs");
    gpus.set_driver("600.0.2");
    gpus.project.apply();
    assert!(!gpus.project.egs("state pull --sandbox").run().assert_success().stdout.contains("expected_of_nodes"));
}

#[test]
fn a_node_that_was_broken_before_does_not_fail_a_change_that_cannot_repair_it() {
    let gpus = Gpus::new(2, json!({}));
    gpus.project
        .cluster("hub")
        .edit_status(&gpus.nodes()[1], json!({"conditions": [{"type": "Ready", "status": "False"}]}));
    gpus.configure(&json!({"toolkit": {"version": "v2"}}));
    gpus.project.apply().assert_stderr("Node gpu-2 is not ready; it was unhealthy before this change too");
    gpus.configure(&json!({"toolkit": {"version": "never-ready"}}));
    gpus.project.edit("egs.yaml", |config| config["resources"]["gpu"]["timeout"] = json!("8s"));
    gpus.failing_apply("").assert_stderr("nvidia-container-toolkit-daemonset has 0 of 2 pods");
}

#[test]
fn a_mig_profile_is_awaited_and_an_unknown_one_fails_until_it_is_corrected() {
    let gpus = Gpus::new(1, json!({}));
    gpus.set_mig_profile("all-1g.10gb");
    gpus.project.apply();
    assert_eq!(gpus.nodes()[0]["status"]["allocatable"]["nvidia.com/gpu"], "56");
    gpus.set_mig_profile("no-such-profile");
    gpus.failing_apply("").assert_stderr("Node gpu-1 has failed to apply the MIG profile no-such-profile");
    gpus.failing_apply("").assert_stderr("Node gpu-1 has failed to apply");
    gpus.set_driver(NEW_DRIVER);
    gpus.set_mig_profile("all-3g.40gb");
    gpus.project.edit("egs.yaml", |config| config["resources"]["gpu"]["needs"] = json!(["mig"]));
    gpus.project.apply();
    assert_eq!(gpus.nodes()[0]["status"]["allocatable"]["nvidia.com/gpu"], "16");

    gpus.run(&[pod("train", 1, Some(1), &json!({}))]);
    gpus.set_driver(NEW_DRIVER);
    gpus.failing_apply("").assert_stderr("pass --allow-evictions").assert_stdout("a MIG change needs idle ones");

    gpus.edit_node(1, labelled("nvidia.com/mig.config.state", "failed"));
    let status = gpus.project.egs("status --sandbox --format json").run().assert_failure().json();
    let patch = status["resources"].as_array().unwrap().iter().find(|it| it["address"] == "mig").unwrap();
    assert_eq!(patch["health"], "unhealthy");
}

#[test]
fn a_policy_that_lets_an_upgrade_go_on_waits_for_it() {
    let gpus = Gpus::new(1, json!({}));
    let driver =
        |is_automatic| json!({"driver": {"version": "never-ready", "upgradePolicy": {"autoUpgrade": is_automatic}}});
    gpus.configure(&driver(false));
    gpus.project.apply().assert_stderr("keeps its old driver, since autoUpgrade is off");
    gpus.configure(&json!({"driver": {"version": "never-ready", "upgradePolicy": {"maxUnavailable": 0}}}));
    gpus.project.edit("egs.yaml", |config| config["resources"]["gpu"]["wait"] = json!(false));
    gpus.project.apply_with("--allow-evictions");
    gpus.configure(&driver(true));
    gpus.failing_apply("").assert_stderr("Node gpu-1 has a driver pod that is not ready");
}
