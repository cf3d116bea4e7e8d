//! Tests of how a plan shows evictions, and of the flag that an apply needs for them.

use serde_json::json;

use super::{Gpus, NEW_DRIVER, disruptions, labelled, merged, pod, with_empty_dir, without_limits};

#[test]
fn every_format_names_the_evicted_job_and_the_blocked_node() {
    let gpus = Gpus::new(2, without_limits());
    let owner =
        json!({"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "name": "train", "uid": "a", "controller": true});
    let job =
        merged(labelled("training.kubeflow.org/job-name", "train"), &json!({"metadata": {"ownerReferences": [owner]}}));
    gpus.run(&[pod("train-0", 1, Some(8), &job), pod("ray", 2, Some(1), &with_empty_dir())]);
    gpus.project.branch_off();
    gpus.set_driver(NEW_DRIVER);

    let plan = gpus.project.plan();
    let of = |kind| {
        plan.change("gpu")["effects"].as_array().unwrap().iter().find(|it| it["effect"] == kind).unwrap().clone()
    };
    let facts = ["kind", "namespace", "name", "node", "job", "gpus"].map(|key| of("eviction")[key].clone());
    assert_eq!(json!(facts), json!(["Pod", "default", "train-0", "gpu-1", "PyTorchJob default/train", 8]));
    assert!(of("eviction")["running_seconds"].is_u64());
    assert_eq!([&of("blocked_node")["kind"], &of("blocked_node")["name"]], ["Node", "gpu-2"]);
    for format in ["text", "markdown", "html"] {
        let shown = gpus.project.egs(&format!("plan --sandbox --format {format}")).run().assert_success();
        let shown = shown.assert_stdout("PyTorchJob default/train, on gpu-1, 8 GPUs, running for ");
        shown.assert_stdout("Pod default/ray has an emptyDir").assert_stdout("with evictions and blocked nodes");
    }
    let offline = gpus.project.egs("plan --base main --format json").run().assert_success().json();
    assert_eq!(disruptions(&offline["changes"][0]), ["evicts cluster-policy"]);

    let rules = json!([
        {"apiGroups": ["apps", "nvidia.com", "apiextensions.k8s.io"], "resources": ["*"], "verbs": ["get", "list"]},
        {"apiGroups": [""], "resources": ["secrets", "configmaps", "namespaces", "nodes"], "verbs": ["get", "list"]},
    ]);
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "reader"}, "rules": rules});
    let kubeconfig = gpus.project.sandbox_kubeconfig();
    gpus.project.cluster("hub").login_with(role, &gpus.project.path("reader"));
    std::fs::copy(gpus.project.path("reader"), kubeconfig).unwrap();
    gpus.project.egs("plan --sandbox").run().assert_success().assert_stdout("these credentials may not list all pods");
}

#[test]
fn an_apply_needs_the_flag_for_the_pods_that_run_at_that_moment() {
    let gpus = Gpus::new(1, json!({}));
    let lists_pods =
        || gpus.project.egs("plan --sandbox").env("EGS_LOG", "debug").run().assert_success().stderr.contains("/pods");
    assert!(!lists_pods());
    gpus.configure(&json!({"toolkit": {"version": "v2"}}));
    assert!(!lists_pods());
    gpus.set_driver(NEW_DRIVER);
    assert!(lists_pods());

    gpus.project.egs("plan --sandbox --out saved").run().assert_success().assert_never_shows("Evictions");
    gpus.run(&[pod("late", 1, Some(1), &json!({}))]);
    gpus.project
        .egs("apply saved")
        .run()
        .assert_failure()
        .assert_stderr("pass --allow-evictions")
        .assert_stdout("default/late");
    assert_eq!(gpus.drivers(), ["580.82.07"]);
    gpus.project.egs("apply saved --allow-evictions").run().assert_success();
    assert_eq!((gpus.drivers(), gpus.pods().len()), (vec![NEW_DRIVER.to_owned()], 0));

    // This pod starts during the apply, after the plan has found the node idle.
    gpus.set_driver("600.0.1");
    gpus.project.edit("egs.yaml", |config| {
        config["resources"]["job"] = json!({"type": "manifest", "objects": [pod("later", 1, Some(1), &json!({}))]});
        config["resources"]["gpu"]["needs"] = json!(["job"]);
    });
    gpus.failing_apply("").assert_stderr("it would now disrupt Pod default/later");
    assert_eq!((gpus.drivers(), gpus.pods().len()), (vec![NEW_DRIVER.to_owned()], 1));

    assert_eq!(disruptions(gpus.project.plan_with("--destroy").change("gpu")), ["may evict later"]);
    gpus.project.destroy();
}

#[test]
fn a_driver_that_the_host_has_evicts_nothing() {
    let gpus = Gpus::new(2, without_limits());
    gpus.edit_node(2, labelled("nvidia.com/gpu.deploy.driver", "pre-installed"));
    let drivers = || gpus.project.cluster("hub").list("v1", "Pod", Some("gpu-operator"));
    crate::support::eventually("one driver is left", || {
        drivers().iter().filter(|it| it["metadata"]["labels"]["app"] == "nvidia-driver-daemonset").count() == 1
    });
    gpus.run(&[pod("train", 2, Some(8), &json!({}))]);
    gpus.set_driver(NEW_DRIVER);
    gpus.project.apply();
    assert_eq!((&*gpus.drivers()[0], gpus.pods().len()), (NEW_DRIVER, 1));
}
