//! Decides whether a GPU node is healthy. The ClusterPolicy's own status cannot say: it has no `observedGeneration`,
//! and can be ready in the middle of an upgrade.

use egs_state::Object;
use serde_json::Value as Json;

use super::change::{is_enabled, runs_driver};
use super::installation::{Installation, OperandPod};
use super::node::{Node, UpgradeState};
use super::policy::Policy;
use super::{labels, mig, text};
use crate::sync::{NodeHealth, NodesHealth, StatusUse};

/// The reasons for which a container will not start without help.
const HOPELESS: [&str; 4] = ["ImagePullBackOff", "ErrImagePull", "InvalidImageName", "CreateContainerConfigError"];

/// How a node is doing, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    Healthy,
    /// The node works, and keeps its old driver on purpose.
    Held,
    /// The node waits for its turn in an upgrade.
    Queued,
    Waiting,
    /// The node counts as failed if this lasts.
    Failing,
    Failed,
}

pub(super) struct Verdict {
    pub level: Level,
    /// A few words that follow the node's name.
    pub state: String,
    /// The pod whose events and log explain the state.
    pub pod: Option<Object>,
}

fn verdict(level: Level, state: impl Into<String>) -> Option<Verdict> {
    Some(Verdict { level, state: state.into(), pod: None })
}

pub(super) fn of(live: &Installation) -> NodesHealth {
    let verdicts = Vec::from_iter(live.nodes.iter().map(|node| judge(live, node, None)));
    let status = if verdicts.iter().any(|it| it.level == Level::Held) { StatusUse::Ignore } else { StatusUse::Await };
    let health = |(node, Verdict { level, state, .. }): (&Node, Verdict)| {
        let (name, driver) = (node.name.clone(), node.label(labels::DRIVER_VERSION).map(str::to_owned));
        NodeHealth { name, gpus: node.allocatable, driver, state, is_healthy: level <= Level::Held }
    };
    NodesHealth { nodes: live.nodes.iter().zip(verdicts).map(health).collect(), status }
}

/// `gpus_before` is how many allocatable GPUs the node must have again.
pub(super) fn judge(live: &Installation, node: &Node, gpus_before: Option<u64>) -> Verdict {
    let (held, driver) = match driver(live, node) {
        Some(held) if held.level == Level::Held => (Some(held), None),
        other => (None, other),
    };
    let found = labelled(live, node).or(driver).or_else(|| upgrade(node).filter(|_| held.is_none()));
    let found = found.or_else(|| validator(live, node)).or_else(|| count(live, node, gpus_before)).or(held);
    found.unwrap_or(Verdict { level: Level::Healthy, state: "is ready".into(), pod: None })
}

fn labelled(live: &Installation, node: &Node) -> Option<Verdict> {
    let mig_state = node.label(labels::MIG_STATE).filter(|_| mig::is_managed(node, &live.cluster_policy));
    let profile = node.label(labels::MIG_CONFIG).unwrap_or_default();
    match mig_state {
        _ if node.upgrade_state() == UpgradeState::Failed => verdict(Level::Failed, "has failed its driver upgrade"),
        Some("failed") => verdict(Level::Failed, format!("has failed to apply the MIG profile {profile}")),
        Some(state) if state != "success" => {
            verdict(Level::Waiting, format!("is applying the MIG profile {profile} ({state})"))
        }
        _ if !node.is_ready => verdict(Level::Waiting, "is not ready"),
        _ if !node.is(labels::PRESENT) => verdict(Level::Waiting, "has not been labelled by the operator"),
        _ => None,
    }
}

/// Returns the section that configures the node's driver and its NVIDIADriver, unless the host has its own driver.
fn wanted_driver<'a>(live: &'a Installation, node: &Node) -> Option<(&'a Json, Option<&'a Json>)> {
    if !node.runs("driver") || !is_enabled(&live.cluster_policy, "driver") {
        return None;
    }
    if runs_driver(&live.cluster_policy) {
        return Some((&live.cluster_policy["spec"]["driver"], None));
    }
    let selecting = live.drivers.iter().filter(|driver| node.matches(&driver["spec"]["nodeSelector"]));
    selecting.min_by_key(|driver| driver["spec"]["default"] == true).map(|driver| (&driver["spec"], Some(driver)))
}

fn driver(live: &Installation, node: &Node) -> Option<Verdict> {
    let (spec, owner) = wanted_driver(live, node)?;
    let Some(pod) = live.driver_pods.get(&node.name) else { return verdict(Level::Waiting, "has no driver pod") };
    if !pod.is_current || pod.driver.as_deref() != owner.map(|driver| text(&driver["metadata"]["name"])) {
        return match node.upgrade_state() {
            _ if node.is(labels::SKIP_UPGRADE) => {
                verdict(Level::Held, "keeps its old driver, since it is labelled to be skipped")
            }
            _ if !Policy::of(&live.cluster_policy, owner).is_automatic => {
                verdict(Level::Held, "keeps its old driver, since autoUpgrade is off")
            }
            UpgradeState::InProgress => upgrade(node),
            _ => verdict(Level::Queued, "waits for its turn in the driver upgrade"),
        };
    }
    // A precompiled driver's version names only the branch, and a digest names no version at all.
    let wanted =
        text(&spec["version"]).split('-').next().filter(|it| it.starts_with(|first: char| first.is_ascii_digit()));
    let found = node.label(labels::DRIVER_VERSION).unwrap_or("none");
    let is_wanted =
        |wanted: &&str| found.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    let is_labelled = is_enabled(&live.cluster_policy, "gfd") && node.runs("gpu-feature-discovery");
    unready(pod, "driver").or_else(|| {
        let wanted = wanted.filter(|wanted| is_labelled && !is_wanted(wanted))?;
        verdict(Level::Waiting, format!("reports the driver {found}, and not {wanted}"))
    })
}

fn unready(pod: &OperandPod, operand: &str) -> Option<Verdict> {
    let is_hopeless = pod.trouble.as_deref().is_some_and(|reason| HOPELESS.contains(&reason));
    let why = pod.stage.iter().chain(&pod.trouble).map(|word| format!(" ({word})"));
    let state = format!("has a {operand} pod that is not ready{}", String::from_iter(why));
    let level = if is_hopeless { Level::Failing } else { Level::Waiting };
    (!pod.is_ready).then(|| Verdict { level, state, pod: Some(pod.object.clone()) })
}

fn upgrade(node: &Node) -> Option<Verdict> {
    let state = node.label(labels::UPGRADE_STATE).filter(|_| node.upgrade_state() == UpgradeState::InProgress)?;
    verdict(Level::Waiting, format!("is in the upgrade state {state}"))
}

fn validator(live: &Installation, node: &Node) -> Option<Verdict> {
    match live.validator_pods.get(&node.name) {
        _ if let Some(label) = node.pause() => verdict(Level::Waiting, format!("has the label {label}")),
        _ if !node.runs("operator-validator") => None,
        Some(pod) => unready(pod, "validator"),
        None => verdict(Level::Waiting, "has no validator pod"),
    }
}

fn count(live: &Installation, node: &Node, before: Option<u64>) -> Option<Verdict> {
    let (has, expected) = (node.allocatable, before.unwrap_or(0).max(node.capacity));
    match () {
        () if !is_enabled(&live.cluster_policy, "devicePlugin") || !node.runs("device-plugin") => None,
        () if node.label(labels::PRODUCT).is_some_and(|it| it.ends_with("-MIG-INVALID")) => {
            verdict(Level::Failing, "has unlike MIG slices, which the strategy `single` cannot offer")
        }
        () if has == 0 => verdict(Level::Waiting, "offers no GPU"),
        () if has < expected => verdict(Level::Failing, format!("has {has} of its {expected} GPUs")),
        () => None,
    }
}
