//! Measures the prediction of evictions on a large cluster, beside a plan that lists no pods and beside kubectl.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::{Value, json};

use crate::results::{Results, Tool, Work};
use crate::workspace::{KUBECONFIG, Workspace};
use crate::{Bench, Result, log_progress, meter};

const NODES: usize = 1000;
const PODS_PER_NODE: usize = 20;
const GPU_PODS_PER_NODE: usize = 8;

fn config(driver: &str, toolkit: &str) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "clusterpolicies.nvidia.com"},
        "spec": {
            "group": "nvidia.com", "scope": "Cluster", "names": {"kind": "ClusterPolicy", "plural": "clusterpolicies"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    let policy = json!({
        "apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "metadata": {"name": "cluster-policy"},
        "spec": {"driver": {"version": driver, "upgradePolicy": {"autoUpgrade": true}}, "toolkit": {"version": toolkit}},
    });
    let resources = json!({"gpu": {"type": "manifest", "objects": [crd, policy], "wait": false}});
    json!({"version": 1, "name": "gpus", "clusters": {"hub": {"context": "hub"}}, "resources": resources})
}

pub fn measure(bench: &Bench, results: &mut Results) -> Result {
    let mut workspace = Workspace::new(bench)?;
    workspace.write("egs.yaml", &config("1", "1"))?;
    workspace.start()?;
    meter::run(&mut workspace.egs("apply --auto-approve"))?;
    // No operator runs, so the status that says where the operands are is written here.
    meter::run(
        workspace
            .command("kubectl", "patch clusterpolicy cluster-policy --type merge -p")
            .arg(r#"{"status":{"namespace":"kube-system"}}"#),
    )?;
    log_progress("Creating 1,000 nodes and 20,000 pods");
    tokio::runtime::Runtime::new()?.block_on(populate(&workspace))?;
    for (work, config, evictions) in
        [(Work::GpuToolkit, config("1", "2"), 0), (Work::GpuDriver, config("2", "1"), NODES * GPU_PODS_PER_NODE)]
    {
        workspace.write("egs.yaml", &config)?;
        results.repeat(work, Tool::Egs, || {
            let (sample, plan) = workspace.measure(&mut workspace.egs("plan --format json"))?;
            let named = plan.matches(r#""effect": "eviction""#).count();
            if named == evictions {
                Ok(sample)
            } else {
                Err(format!("the plan names {named} evictions, not {evictions}").into())
            }
        })?;
    }
    let listing = workspace.time(&mut workspace.command("kubectl", "get pods --all-namespaces --output json"))?;
    results.add(Work::GpuDriver, Tool::KubectlGet, listing);
    Ok(())
}

async fn populate(workspace: &Workspace<'_>) -> Result {
    let kubeconfig = Kubeconfig::read_from(workspace.path(KUBECONFIG))?;
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    config.proxy_url = None;
    let client = &Client::try_from(config)?;
    let call = async |request: http::request::Builder, body: Value| -> Result<Value> {
        Ok(client
            .request(request.header("content-type", "application/json").body(body.to_string().into_bytes())?)
            .await?)
    };
    let create_all = async |path: &str, count: usize, body: fn(usize) -> Value| {
        let creations = stream::iter(0..count).map(|number| call(http::Request::post(path), body(number)));
        creations.buffer_unordered(4).try_for_each(async |_| Ok(())).await
    };
    create_all("/api/v1/nodes", NODES, node).await?;
    let policy = call(http::Request::get("/apis/nvidia.com/v1/clusterpolicies/cluster-policy"), Value::Null).await?;
    let daemon_sets = "/apis/apps/v1/namespaces/kube-system/daemonsets";
    call(http::Request::post(daemon_sets), driver(&policy["metadata"]["uid"])).await?;
    create_all("/api/v1/namespaces/default/pods", NODES * PODS_PER_NODE, pod).await?;
    for _ in 0..600 {
        let live = call(http::Request::get(format!("{daemon_sets}/nvidia-driver-daemonset")), Value::Null).await?;
        if live["status"]["numberReady"] == NODES {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Err("the driver's pods did not start".into())
}

/// A node has as many labels as Node Feature Discovery gives a real one.
fn node(number: usize) -> Value {
    let mut labels =
        Value::from_iter((0..100).map(|it| (format!("feature.node.kubernetes.io/cpu-cpuid.F{it}"), "true")));
    (labels["nvidia.com/gpu.present"], labels["nvidia.com/gpu.deploy.driver"]) = (json!("true"), json!("true"));
    let status = json!({"allocatable": {"nvidia.com/gpu": "8"}, "conditions": [{"type": "Ready", "status": "True"}]});
    json!({"metadata": {"name": format!("gpu-{number}"), "labels": labels}, "status": status})
}

fn driver(owner_uid: &Value) -> Value {
    let owner =
        json!({"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "name": "cluster-policy", "uid": owner_uid});
    let pod = json!({"nodeSelector": {"nvidia.com/gpu.deploy.driver": "true"}, "containers": [{"name": "driver", "image": "driver:1"}]});
    let (labels, metadata) =
        (json!({"app": "driver"}), json!({"name": "nvidia-driver-daemonset", "ownerReferences": [owner]}));
    json!({"metadata": metadata, "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}})
}

fn pod(number: usize) -> Value {
    let (node, job) = (number % NODES, format!("train-{}", number % 500));
    let limits = if number / NODES < GPU_PODS_PER_NODE { json!({"nvidia.com/gpu": 1}) } else { json!({"cpu": 1}) };
    let variables =
        Value::from_iter((0..20).map(|it| json!({"name": format!("SETTING_{it}"), "value": "x".repeat(40)})));
    let owner =
        json!({"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "name": job, "uid": job, "controller": true});
    json!({
        "metadata": {"name": format!("pod-{number}"), "labels": {"training.kubeflow.org/job-name": job}, "ownerReferences": [owner]},
        "spec": {"nodeName": format!("gpu-{node}"), "containers": [{"name": "main", "image": "train:1", "env": variables, "resources": {"limits": limits}}]},
    })
}
