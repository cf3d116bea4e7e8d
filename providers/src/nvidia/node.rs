//! A GPU node, reduced to what the operator reads and writes.

use std::collections::BTreeMap;

use egs_state::Object;
use serde_json::Value as Json;

use super::{labels, mig, text};
use crate::cluster::{Api, ApiError, Query};
use crate::object::{self, diff, each};

pub(super) struct Node {
    pub name: String,
    labels: BTreeMap<String, String>,
    pub is_cordoned: bool,
    pub is_ready: bool,
    pub capacity: u64,
    pub allocatable: u64,
}

/// Where a node is in a driver upgrade.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum UpgradeState {
    Done,
    /// The node waits for its turn.
    Required,
    InProgress,
    Failed,
}

/// Returns the number of GPUs, slices and replicas in a map of resources, or `None` if it names none.
pub(super) fn gpus_in(resources: &Json) -> Option<u64> {
    let own = resources.as_object()?.iter().filter(|(name, _)| labels::is_gpu_resource(name));
    own.map(|(_, amount)| diff::nanos(amount).and_then(|it| u64::try_from(it / 1_000_000_000).ok()).unwrap_or(0))
        .reduce(u64::saturating_add)
}

impl Node {
    /// Lists the GPU nodes that the operator manages, by name.
    pub async fn list(api: &Api) -> Result<Vec<Node>, ApiError> {
        api.list_paged(&Query::all("v1", "Node"), None, |live| Some(Node::of(live)).filter(Node::is_managed)).await
    }

    pub fn of(live: &Json) -> Node {
        let (labels, status) = (live["metadata"]["labels"].as_object().into_iter().flatten(), &live["status"]);
        // The kubelet keeps a resource in `capacity` for five minutes after the device plugin has stopped offering it.
        let is_offered = |name: &str| diff::nanos(&status["allocatable"][name]).is_some_and(|amount| amount > 0);
        let offered = status["capacity"].as_object().into_iter().flatten().filter(|(name, _)| is_offered(name));
        let offered = offered.map(|(name, amount)| (name.clone(), amount.clone()));
        Node {
            name: text(&live["metadata"]["name"]).to_owned(),
            labels: labels.map(|(key, value)| (key.clone(), text(value).to_owned())).collect(),
            is_cordoned: live["spec"]["unschedulable"] == true,
            is_ready: each(&status["conditions"]).any(|it| it["type"] == "Ready" && it["status"] == "True"),
            capacity: gpus_in(&Json::from_iter(offered)).unwrap_or(0),
            allocatable: gpus_in(&status["allocatable"]).unwrap_or(0),
        }
    }

    fn is_managed(&self) -> bool {
        labels::PCI.iter().chain([&labels::PRESENT]).any(|key| self.is(key))
            && self.deploys("operands") != Some("false")
    }

    pub fn object(&self) -> Object {
        object::core("Node", None, &self.name)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub fn is(&self, key: &str) -> bool {
        self.label(key) == Some("true")
    }

    fn deploys(&self, operand: &str) -> Option<&str> {
        self.label(&format!("{}{operand}", labels::DEPLOY))
    }

    /// Whether the operand is meant to run here, although it may be paused.
    pub fn runs(&self, operand: &str) -> bool {
        self.deploys(operand).is_some_and(|value| value == "true" || value.starts_with("paused-"))
    }

    /// Returns the label of an operand that is stopped for a driver upgrade or a MIG change, as `KEY=VALUE`.
    pub fn pause(&self) -> Option<String> {
        // After a failed change, the MIG manager leaves other such labels paused for good.
        let operands = ["operator-validator", "device-plugin", "gpu-feature-discovery", "dcgm", "dcgm-exporter"];
        let paused = |operand| Some((operand, self.deploys(operand).filter(|value| value.starts_with("paused-"))?));
        operands.into_iter().find_map(paused).map(|(operand, value)| format!("{}{operand}={value}", labels::DEPLOY))
    }

    /// Returns the labels that decide how many GPUs the node offers.
    pub fn layout(&self) -> Vec<String> {
        let keys = [(labels::MIG_CONFIG, mig::DEFAULT_PROFILE), (labels::PLUGIN_CONFIG, ""), (labels::REPLICAS, "1")];
        keys.map(|(key, default)| self.label(key).unwrap_or(default).to_owned()).into()
    }

    pub fn matches(&self, selector: &Json) -> bool {
        selector.as_object().into_iter().flatten().all(|(key, value)| self.label(key) == value.as_str())
    }

    pub fn upgrade_state(&self) -> UpgradeState {
        match self.label(labels::UPGRADE_STATE) {
            None | Some("" | "upgrade-done") => UpgradeState::Done,
            Some("upgrade-required") => UpgradeState::Required,
            Some("upgrade-failed") => UpgradeState::Failed,
            Some(_) => UpgradeState::InProgress,
        }
    }
}
