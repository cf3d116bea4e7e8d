//! Tests of the rules that need no cluster: the names of jobs, what counts as a GPU pod, and versions.

use std::collections::HashMap;

use serde_json::{Value as Json, json};

use super::installation::has_version;
use super::pod::{Pod, add_claims, claim};
use super::policy::Generation;
use super::{mig, obstacles};

fn pod(metadata: Json, spec: Json) -> Pod {
    let mut live = json!({"metadata": metadata, "spec": spec, "status": {"phase": "Running"}});
    (live["metadata"]["namespace"], live["metadata"]["name"]) = (json!("ml"), json!("p"));
    Pod::of(&live, &[])
}

#[test]
fn a_job_is_named_by_its_labels_or_else_by_its_owner() {
    let rows = [
        (json!({"training.kubeflow.org/job-name": "train"}), "PyTorchJob", "PyTorchJob ml/train"),
        (json!({"jobset.sigs.k8s.io/jobset-name": "train"}), "Job", "JobSet ml/train"),
        (json!({"ray.io/cluster": "owner-1"}), "RayCluster", "RayCluster ml/owner-1"),
        (json!({"kueue.x-k8s.io/local-queue-name": "a"}), "Job", "Job ml/owner-1 in queue a"),
        (json!({"release": "bert", "createdBy": "TFJob"}), "TFJob", "TFJob ml/bert"),
        (json!({"servingName": "llm", "release": "llm-1"}), "ReplicaSet", "Arena serving ml/llm"),
        (json!({"function-id": "f1"}), "ReplicaSet", "NVCF function f1"),
        (json!({"task-id": "t1"}), "Job", "NVCF task t1"),
        (json!({"pod-template-hash": "1"}), "ReplicaSet", "Deployment ml/owner"),
    ];
    for (labels, kind, name) in rows {
        let owners = json!([{"apiVersion": "a/v1", "kind": kind, "name": "owner-1", "controller": true}]);
        let job = pod(json!({"labels": labels, "ownerReferences": owners}), json!({})).job;
        assert_eq!(job.name(&HashMap::new()).as_deref(), Some(name));
    }
    assert_eq!(pod(json!({}), json!({})).job.name(&HashMap::new()), None);
}

#[test]
fn a_gpu_pod_names_a_gpu_resource_in_a_container_that_is_not_an_init_container() {
    let gpus = |list: &str, resources: Json| pod(json!({}), json!({list: [{"resources": resources}]})).gpus;
    assert_eq!(gpus("containers", json!({"limits": {"nvidia.com/gpu.shared": "2"}})), Some(2));
    assert_eq!(gpus("containers", json!({"requests": {"nvidia.com/mig-1g.10gb": "1"}})), Some(1));
    assert_eq!(gpus("containers", json!({"limits": {"nvidia.com/gpu": "0"}})), Some(0));
    assert_eq!(gpus("containers", json!({"limits": {"aliyun.com/gpu-mem": "1"}})), None);
    assert_eq!(gpus("initContainers", json!({"limits": {"nvidia.com/gpu": "1"}})), None);
}

#[test]
fn a_claim_counts_if_it_holds_a_gpu_or_cannot_be_read() {
    let results = [
        ("gpu", json!({"driver": "gpu.nvidia.com"})),
        ("admin", json!({"driver": "gpu.nvidia.com", "adminAccess": true})),
        ("other", json!({"driver": "net.example.com"})),
    ];
    let live = |(name, device)| json!({"metadata": {"namespace": "ml", "name": name}, "status": {"allocation": {"devices": {"results": [device]}}}});
    let claims = HashMap::from_iter(results.map(live).iter().filter_map(claim));
    for (name, gpus) in [("gpu", Some(1)), ("admin", None), ("other", None), ("unread", Some(0))] {
        let mut pod = pod(json!({}), json!({"resourceClaims": [{"resourceClaimName": name}]}));
        add_claims(&mut pod, &claims);
        assert_eq!(pod.gpus, gpus, "{name}");
    }
}

#[test]
fn a_finalizer_may_block_a_node_and_a_reboot_may_stop_any_pod() {
    let gpu = json!({"containers": [{"resources": {"limits": {"nvidia.com/gpu": "1"}}}]});
    let with =
        |finalizer| [pod(json!({"finalizers": [finalizer], "ownerReferences": [{"controller": true}]}), gpu.clone())];
    let blocked = |pods: &[Pod]| {
        let outcome = obstacles::outcome(pods, &super::policy::Policy::of(&Json::Null, None), &Default::default());
        (outcome.evictions.len(), Vec::from_iter(outcome.obstacles.iter().map(|it| it.is_certain)))
    };
    assert_eq!(blocked(&with("example.com/keep")), (1, vec![false]));
    assert_eq!(blocked(&with("batch.kubernetes.io/job-tracking")), (1, vec![]));

    let (web, rebooting) = (
        [pod(json!({}), json!({}))],
        json!({"spec": {"migManager": {"env": [{"name": "WITH_REBOOT", "value": "true"}]}}}),
    );
    assert_eq!([&rebooting, &Json::Null].map(|policy| mig::outcome(&web, policy).evictions.len()), [1, 0]);
}

#[test]
fn versions_are_read_from_labels_and_images() {
    let generation = |chart| Generation::of(&json!({"metadata": {"labels": {"helm.sh/chart": chart}}}));
    assert!(generation("gpu-operator-v26.3.3") == Generation::Before26_7);
    assert!(generation("gpu-operator-26.10.0") == Generation::From26_7);
    assert!(generation("gpu-operator-v1.0.0-devel") == Generation::Unknown);
    assert!(
        has_version("r:5000/driver:580.82.07-ubuntu22.04", "580.82.07") && has_version("driver@sha256:ab", "sha256:ab")
    );
    assert!(!has_version("driver:580.82.07-ubuntu22.04", "580.82.0"));
}

#[test]
fn a_resource_that_is_no_longer_offered_and_a_stray_pause_do_not_count() {
    let capacity = json!({"nvidia.com/gpu": "8", "nvidia.com/mig-1g.10gb": "56"});
    let status = json!({"capacity": capacity, "allocatable": {"nvidia.com/gpu": "0", "nvidia.com/mig-1g.10gb": "56"}});
    let node = |operand: &str| {
        let labels = json!({format!("nvidia.com/gpu.deploy.{operand}"): "paused-for-mig-change"});
        super::node::Node::of(&json!({"metadata": {"labels": labels}, "status": status}))
    };
    assert_eq!((node("nvsm").capacity, node("nvsm").pause(), node("dcgm").pause().is_some()), (56, None, true));
}
