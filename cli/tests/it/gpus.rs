//! Tests of plans and applies on GPU nodes. The nodes and NVIDIA's operator are the sandbox's stand-ins.

mod gate;
mod plans;
mod random;
mod rollouts;
pub mod table;

use serde_json::{Value, json};

use crate::support::{Project, eventually};

const CHART: &str = "gpu-operator";
const STATE: &str = "nvidia.com/gpu-driver-upgrade-state";
const NEW_DRIVER: &str = "580.95.05";

/// A project that installs the chart in its folder `gpu-operator` on one cluster with GPU nodes.
pub struct Gpus {
    pub project: Project,
    /// The values under those that a test gives.
    base: Value,
}

/// Returns the values of an upgrade policy that takes all nodes at once.
fn without_limits() -> Value {
    json!({"driver": {"upgradePolicy": {"maxParallelUpgrades": 0, "maxUnavailable": "100%"}}})
}

fn merged(mut base: Value, more: &Value) -> Value {
    match (&mut base, more) {
        (Value::Object(own), Value::Object(more)) => {
            for (key, value) in more {
                own.insert(key.clone(), merged(own.get(key).cloned().unwrap_or_default(), value));
            }
            base
        }
        _ => more.clone(),
    }
}

/// Returns a running pod of a Job in `default`, which has `gpus` unless that is `None`. The Job does not exist, so
/// nothing replaces the pod.
fn pod(name: &str, node: usize, gpus: Option<u64>, more: &Value) -> Value {
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Job", "name": name, "uid": name, "controller": true});
    let limits = gpus.map_or(json!({}), |gpus| json!({"nvidia.com/gpu": gpus}));
    let spec = json!({"nodeName": format!("gpu-{node}"), "containers": [{"name": "main", "image": "train:1", "resources": {"limits": limits}}]});
    let metadata = json!({"name": name, "namespace": "default", "ownerReferences": [owner]});
    merged(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}), more)
}

fn bare() -> Value {
    json!({"metadata": {"ownerReferences": []}})
}

fn with_empty_dir() -> Value {
    json!({"spec": {"volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}]}})
}

fn as_static() -> Value {
    json!({"metadata": {"ownerReferences": [], "annotations": {"kubernetes.io/config.mirror": "a"}}})
}

fn seeing_gpus() -> Value {
    let container =
        json!({"name": "main", "image": "train:1", "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]});
    json!({"spec": {"containers": [container]}})
}

fn labelled(key: &str, value: &str) -> Value {
    json!({"metadata": {"labels": {key: value}}})
}

/// Returns a PodDisruptionBudget for the pods whose label `budget` is its name.
fn budget(name: &str, min_available: u64) -> Value {
    let spec = json!({"minAvailable": min_available, "selector": {"matchLabels": {"budget": name}}});
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name, "namespace": "default"}, "spec": spec})
}

/// Returns a change's evictions and blocked nodes, such as `evicts a` and `may block gpu-1`, sorted and each once.
fn disruptions(change: &Value) -> Vec<String> {
    let describe = |effect: &Value| {
        let verb = match (effect["effect"].as_str()?, effect["may"] == true) {
            ("eviction", false) => "evicts",
            ("eviction", true) => "may evict",
            ("blocked_node", false) => "blocks",
            ("blocked_node", true) => "may block",
            _ => return None,
        };
        Some(format!("{verb} {}", effect["name"].as_str()?))
    };
    Vec::from_iter(std::collections::BTreeSet::from_iter(
        change["effects"].as_array().unwrap().iter().filter_map(describe),
    ))
}

impl Gpus {
    /// Installs the stand-in chart.
    fn new(nodes: usize, base: Value) -> Gpus {
        let project = Project::with_own_sandbox();
        project.copy_fixture("gpu");
        Gpus::install(project, nodes, base)
    }

    pub fn install(mut project: Project, nodes: usize, base: Value) -> Gpus {
        project.set_env("EGS_SANDBOX_GPU_NODES", nodes.to_string());
        let gpus = Gpus { project, base };
        gpus.configure(&json!({}));
        gpus.project.apply();
        gpus
    }

    fn configure(&self, values: &Value) {
        let chart = json!({
            "type": "chart", "chart": format!("./{CHART}"), "namespace": "gpu-operator",
            "values": merged(self.base.clone(), values), "readiness": [{"kind": "ClusterPolicy", "grace": "2s"}],
        });
        let config = json!({"version": 1, "name": "$NAME", "clusters": {"hub": {"context": "hub"}}, "resources": {"gpu": chart}});
        self.project.write("egs.yaml", &format!("{config:#}"));
    }

    fn set_driver(&self, version: &str) {
        self.configure(&json!({"driver": {"version": version}}));
    }

    /// Adds a resource that sets the MIG profile of `gpu-1`.
    fn set_mig_profile(&self, profile: &str) {
        let fields = labelled("nvidia.com/mig.config", profile);
        let patch = json!({"type": "patch", "api_version": "v1", "kind": "Node", "name": "gpu-1", "fields": fields});
        self.project.edit("egs.yaml", |config| config["resources"]["mig"] = patch);
    }

    fn failing_apply(&self, flags: &str) -> crate::support::Outcome {
        self.project.egs(&format!("apply --sandbox --auto-approve {flags}")).run().assert_failure()
    }

    /// Creates the objects, and waits until each pod is ready and each budget has counted its pods.
    fn run(&self, objects: &[Value]) {
        let hub = self.project.cluster("hub");
        objects.iter().for_each(|object| hub.create("test", object));
        eventually("the pods are ready", || self.pods().iter().all(|pod| pod["status"]["phase"] == "Running"));
        for budget in objects.iter().filter(|object| object["kind"] == "PodDisruptionBudget") {
            let name = &budget["metadata"]["name"];
            let count = self.pods().iter().filter(|pod| pod["metadata"]["labels"]["budget"] == *name).count();
            let live = || hub.get("policy/v1", "PodDisruptionBudget", Some("default"), name.as_str().unwrap()).unwrap();
            eventually("the budget has counted its pods", || live()["status"]["currentHealthy"] == count);
        }
    }

    fn pods(&self) -> Vec<Value> {
        self.project.cluster("hub").list("v1", "Pod", Some("default"))
    }

    fn stop_all(&self) {
        let hub = self.project.cluster("hub");
        for (api_version, kind) in [("apps/v1", "DaemonSet"), ("policy/v1", "PodDisruptionBudget"), ("v1", "Pod")] {
            for object in hub
                .list(api_version, kind, Some("default"))
                .iter()
                .filter(|it| it["metadata"]["generateName"].is_null())
            {
                hub.delete(api_version, kind, Some("default"), object["metadata"]["name"].as_str().unwrap());
            }
        }
        eventually("the pods are gone", || self.pods().is_empty());
    }

    fn nodes(&self) -> Vec<Value> {
        let mut nodes = self.project.cluster("hub").list("v1", "Node", None);
        nodes.retain(|node| node["metadata"]["name"].as_str().unwrap().starts_with("gpu-"));
        nodes
    }

    fn node_labels(&self, key: &str) -> Vec<String> {
        self.nodes()
            .iter()
            .map(|node| node["metadata"]["labels"][key].as_str().unwrap_or_default().to_owned())
            .collect()
    }

    fn drivers(&self) -> Vec<String> {
        self.node_labels("nvidia.com/cuda.driver-version.full")
    }

    /// Merges `patch` into the GPU node with this number.
    fn edit_node(&self, number: usize, patch: Value) {
        self.project.cluster("hub").edit("test", &self.nodes()[number - 1], patch);
    }
}
