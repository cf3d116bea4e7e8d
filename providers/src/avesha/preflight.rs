//! The preflight checks for EGS: GPU and gateway nodes, and the software that a worker needs. EGS is Avesha's GPU
//! platform.

use std::collections::BTreeSet;

use egs_engine::{Config, Diagnostic, ResourceView};
use serde_json::Value as Json;

use crate::cluster::Api;
use crate::inspect::preflight::{Check, Requirements};
use crate::inspect::{name, query};
use crate::os::words::join_limited;

const GATEWAY: &str = "kubeslice.io/node-type";
/// Node labels that reveal a GPU before any driver is installed.
const GPU_LABELS: [&str; 4] = [
    "nvidia.com/gpu.present",
    "feature.node.kubernetes.io/pci-10de.present",
    "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator",
];

/// The software to look for: the name of the check, the name of the product, and the usual names of its workloads.
const SOFTWARE: [(&str, &str, &[&str]); 3] = [
    (
        "prometheus",
        "Prometheus",
        &["prometheus", "prometheus-operator", "prometheus-server", "kube-prometheus-stack-operator"],
    ),
    ("gpu-operator", "GPU Operator", &["gpu-operator"]),
    ("postgresql", "PostgreSQL", &["postgresql", "postgres"]),
];

/// Whether the cluster gets an EGS worker. Without a config, the cluster is assumed to get all of EGS.
fn has_worker(requirements: &Requirements<'_>) -> bool {
    requirements.views.as_ref().is_none_or(|views| views.iter().any(|view| view.is("worker", "chart")))
}

/// Whether a config's stack has a part of EGS. Without a config, the clusters are assumed to get all of it.
pub(super) fn is_in(config: Option<&Config>) -> bool {
    let is_part =
        |view: &ResourceView<'_>| ["controller", "ui", "worker"].iter().any(|module| view.is(module, "chart"));
    config.is_none_or(|config| config.views().iter().any(is_part))
}

pub(super) fn nodes(nodes: &[Json], requirements: &Requirements<'_>) -> Vec<Check> {
    let count = |holds: &dyn Fn(&Json) -> bool| nodes.iter().filter(|node| holds(node)).count();
    let labels_gateways = requirements.views.iter().flatten().any(|view| view.is("worker", "patch"));
    let gateways = count(&|node| node["metadata"]["labels"][GATEWAY] == "gateway");
    let gpus = count(&|node| {
        let mut capacity = node["status"]["capacity"].as_object().into_iter().flatten();
        capacity.any(|(resource, amount)| resource.ends_with("/gpu") && amount != "0")
            || GPU_LABELS.iter().any(|label| node["metadata"]["labels"][label].as_str().is_some_and(|it| it != "false"))
    });
    let (of_all, label) = (format!("of {}", nodes.len()), format!("label a node {GATEWAY}=gateway"));
    let mut checks = vec![match gpus {
        0 if has_worker(requirements) => {
            Check::warn("gpu-nodes", "no node shows a GPU", "add one, unless an autoscaler will")
        }
        _ => Check::pass("gpu-nodes", format!("{gpus} {of_all} have a GPU")),
    }];
    checks.extend(has_worker(requirements).then(|| match gateways {
        0 if labels_gateways => Check::pass("gateway-nodes", "there is none, and apply labels up to two"),
        0 if requirements.views.is_some() => Check::fail(
            "gateway-nodes",
            "there is none, and a worker needs one",
            label + ", or let the config label them",
        ),
        0 => Check::warn("gateway-nodes", "there is none, and a worker needs one", label),
        _ => Check::pass("gateway-nodes", format!("{gateways} {of_all} are gateways")),
    }));
    checks
}

fn is_named(workload: &Json, names: &[&str]) -> bool {
    let label = |key: &str| workload["metadata"]["labels"][key].as_str();
    let own =
        [label("app.kubernetes.io/name"), label("app.kubernetes.io/component"), label("app"), Some(name(workload))];
    own.into_iter().flatten().any(|own| names.contains(&own))
}

pub(super) async fn software(api: &Api, requirements: &Requirements<'_>) -> Result<Vec<Check>, Diagnostic> {
    let kinds = ["Deployment", "StatefulSet"].map(|kind| query("apps/v1", kind, None));
    let (deployments, sets) = tokio::try_join!(api.list_metadata(&kinds[0]), api.list_metadata(&kinds[1]))?;
    let check = |(check, product, names): (&'static str, &str, &[&str])| {
        let found = deployments.iter().chain(&sets).filter(|it| is_named(it, names));
        let found = BTreeSet::from_iter(found.filter_map(|it| it["metadata"]["namespace"].as_str()).map(str::to_owned));
        let others = Vec::from_iter(found.difference(&requirements.namespaces).cloned());
        let mut workloads =
            requirements.objects.iter().filter(|it| crate::object::diff::has_rolling_updates(&it.object));
        match (workloads.any(|it| is_named(&it.body, names)), found.is_empty()) {
            // Two PostgreSQL servers do not conflict, unlike two operators.
            (true, _) if !others.is_empty() && check != "postgresql" => Check::warn(
                check,
                format!("the plan installs {product}, which is there already in {}", join_limited(others, 4)),
                "use that one and take this one out of the config, or keep the two from watching the same objects",
            ),
            (_, false) => Check::pass(check, format!("found in {}", join_limited(Vec::from_iter(found), 4))),
            (true, true) => Check::pass(check, "not there, and the plan installs it"),
            (false, true) if has_worker(requirements) && check != "postgresql" => Check::warn(
                check,
                format!("no {product} was found, and a worker needs one"),
                "install it, or add its chart to the config",
            ),
            (false, true) => Check::pass(check, "not found"),
        }
    };
    Ok(SOFTWARE.into_iter().map(check).collect())
}
