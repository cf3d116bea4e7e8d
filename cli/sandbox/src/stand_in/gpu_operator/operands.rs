//! The DaemonSets that the simulated GPU operator makes of a ClusterPolicy and of NVIDIADrivers.

use k8s_openapi::api::apps::v1::DaemonSet;
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::{Operator, World, text};

pub(super) const COMPONENT: &str = "app.kubernetes.io/component";
pub(super) const DRIVER: &str = "nvidia-driver";
pub(super) const VALIDATOR: &str = "nvidia-operator-validator";
pub(super) const DIGEST: &str = "DRIVER_CONFIG_DIGEST";

/// Each operand but the driver: its section of the ClusterPolicy, its DaemonSet, and the end of its node label.
pub(super) const OTHERS: [(&str, &str, &str); 7] = [
    ("toolkit", "nvidia-container-toolkit-daemonset", "container-toolkit"),
    ("devicePlugin", "nvidia-device-plugin-daemonset", "device-plugin"),
    ("validator", VALIDATOR, "operator-validator"),
    ("dcgm", "nvidia-dcgm", "dcgm"),
    ("dcgmExporter", "nvidia-dcgm-exporter", "dcgm-exporter"),
    ("migManager", "nvidia-mig-manager", "mig-manager"),
    ("gfd", "gpu-feature-discovery", "gpu-feature-discovery"),
];

pub(super) fn is_on(policy: &Value, section: &str) -> bool {
    let own = &policy["spec"][section];
    own.is_object() && own["enabled"].as_bool().unwrap_or(section != "dcgm")
}

fn hash(value: &Value) -> String {
    hex::encode(&digest(&SHA256, value.to_string().as_bytes()).as_ref()[..8])
}

fn without(section: &Value, keys: &[&str]) -> Value {
    let entries = section.as_object().into_iter().flatten().filter(|(key, _)| !keys.contains(&key.as_str()));
    entries.map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn image(section: &Value) -> String {
    format!("{}/{}:{}", text(&section["repository"]), text(&section["image"]), text(&section["version"]))
}

/// `inputs` stands for the settings that the real operator writes into the pod's template.
fn daemon_set(owner: &Value, name: &str, component: &str, node_label: &str, image: String, inputs: &Value) -> Value {
    let (common, metadata) = (&owner["spec"]["daemonsets"], &owner["metadata"]);
    let mut labels = without(&common["labels"], &[]);
    (labels["app"], labels[COMPONENT]) = (json!(name), json!(component));
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": true});
    json!({
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": name, "labels": labels, "ownerReferences": [reference]},
        "spec": {
            "selector": {"matchLabels": {"app": name}},
            // The real operands roll one node at a time, which would only make a rehearsal slow.
            "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "100%"}},
            "template": {
                "metadata": {"labels": labels, "annotations": {"sandbox.invalid/inputs": hash(&json!([inputs, common]))}},
                "spec": {
                    "nodeSelector": {format!("nvidia.com/gpu.deploy.{node_label}"): "true"},
                    "containers": [{"name": component, "image": image}],
                },
            },
        },
    })
}

fn driver(world: &World, owner: &Value, name: &str, section: &Value) -> Value {
    let spec = &world.policy["spec"];
    let add_ons = ["gds", "gdrcopy"].map(|key| Some(&owner["spec"][key]).filter(|it| it["enabled"] == true));
    let inputs = without(section, &["upgradePolicy", "gds", "gdrcopy"]);
    let placement = [
        "resources",
        "startupProbe",
        "livenessProbe",
        "readinessProbe",
        "labels",
        "annotations",
        "tolerations",
        "priorityClassName",
    ];
    let installed = json!([without(&inputs, &placement), add_ons, spec["hostPaths"]["rootFS"]]);
    let mut body =
        daemon_set(owner, name, DRIVER, "driver", image(section) + "-ubuntu24.04", &json!([inputs, installed]));
    body["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
    let pod = &mut body["spec"]["template"]["spec"];
    for (key, value) in section["nodeSelector"].as_object().into_iter().flatten() {
        pod["nodeSelector"][key] = value.clone();
    }
    if world.version() >= (26, 3) {
        pod["containers"][0]["env"] = json!([{"name": DIGEST, "value": hash(&installed)}]);
    }
    body
}

fn wanted(world: &World) -> Vec<Value> {
    let (policy, spec) = (&world.policy, &world.policy["spec"]);
    let others = OTHERS.iter().filter(|(section, ..)| is_on(policy, section)).map(|(section, name, node_label)| {
        let shared = match *section {
            "toolkit" | "migManager" => json!([spec["cdi"]]),
            "devicePlugin" => json!([spec["cdi"], spec["mig"]]),
            "gfd" => json!([spec["mig"], spec["devicePlugin"]["config"]]),
            "validator" => json!([spec["mig"]]),
            _ => Value::Null,
        };
        let inputs =
            json!([without(&spec[section], &["service", "serviceMonitor"]), shared, image(&spec["validator"])]);
        daemon_set(policy, name, name, node_label, image(&spec[section]), &inputs)
    });
    let named =
        |it: &Value| driver(world, it, &format!("nvidia-gpu-driver-{}", text(&it["metadata"]["name"])), &it["spec"]);
    let drivers = match () {
        () if !is_on(policy, "driver") => Vec::new(),
        () if spec["driver"]["useNvidiaDriverCRD"] == true => world.drivers.iter().map(named).collect(),
        () => vec![driver(world, policy, "nvidia-driver-daemonset", &spec["driver"])],
    };
    others.chain(drivers).collect()
}

impl Operator {
    /// Returns whether it has changed a DaemonSet, so that what the pass has read is out of date.
    pub(super) async fn write_operands(&mut self, world: &World) -> kube::Result<bool> {
        let (api, wanted) = (Api::<DaemonSet>::namespaced(self.client.clone(), &world.namespace), wanted(world));
        let mut has_written = false;
        for live in
            world.daemon_sets.iter().filter(|live| wanted.iter().all(|it| it["metadata"]["name"] != live.name_any()))
        {
            api.delete(&live.name_any(), &DeleteParams::background()).await?;
        }
        for body in wanted {
            let name = text(&body["metadata"]["name"]).to_owned();
            if self.applied.get(&name) != Some(&body) || world.daemon_sets.iter().all(|live| live.name_any() != name) {
                api.patch(&name, &PatchParams::apply("gpu-operator").force(), &Patch::Apply(&body)).await?;
                self.applied.insert(name, body);
                has_written = true;
            }
        }
        Ok(has_written)
    }
}
