//! Decides which nodes a change takes through a driver upgrade, and how many of them at a time.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::change::{self, DriverChange};
use super::installation::{Installation, OperandPod, has_version};
use super::node::{Node, UpgradeState};
use super::obstacles::{Eviction, Obstacle, Outcome, Selected, outcome};
use super::pod::Pod;
use super::policy::{Generation, Policy};
use super::{CLUSTER_POLICY, NVIDIA_DRIVER, labels, text};
use crate::os::words::{join_limited, listed};
use crate::sync::Transition;

/// What happens to one node's driver.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fate {
    /// The node goes through the upgrade's states. The text says why that is not certain.
    Upgrade(Option<&'static str>),
    /// The driver restarts, and the node's pods stay.
    Restart,
    /// The driver's pod is deleted at once, and another takes its place.
    Replacement,
    Removal,
}

/// The nodes that one upgrade policy governs.
pub(super) struct Upgrade<'a> {
    pub policy: Policy<'a>,
    /// Every node that has a driver pod.
    managed: Vec<&'a Node>,
    pub due: Vec<(&'a Node, Fate)>,
    skipped: Vec<&'a Node>,
    /// The nodes whose driver pods become outdated, and stay so because `autoUpgrade` is off.
    left: Vec<&'a Node>,
}

/// The live operator, and the changes to it.
pub(super) struct Changes<'a> {
    pub live: &'a Installation,
    pub transitions: &'a [Transition],
}

/// `has_label` says whether the pod's template has the chart's version among its labels.
pub(super) fn fate(change: DriverChange, generation: Generation, has_digest: bool, has_label: bool) -> Option<Fate> {
    const TEMPLATES: &str = "may stop, if the new operator installs the driver differently";
    const VERSION: &str = "may stop, unless the operator is version 26.7 or later";
    Some(match (change, generation) {
        (DriverChange::None | DriverChange::Policy, _) => return None,
        (DriverChange::Removal, _) => Fate::Removal,
        (DriverChange::Handover, Generation::Before26_7) => Fate::Replacement,
        (DriverChange::Handover, Generation::Unknown) => {
            Fate::Upgrade(Some("may stop, if the operator is version 26.7 or later"))
        }
        (DriverChange::Handover | DriverChange::Install, _) => Fate::Upgrade(None),
        (DriverChange::Chart, _) if !has_label => Fate::Upgrade(Some(TEMPLATES)),
        (_, Generation::Before26_7) => Fate::Upgrade(None),
        _ if !has_digest => Fate::Upgrade(None),
        (DriverChange::Chart, _) => Fate::Upgrade(Some(TEMPLATES)),
        (DriverChange::Placement, Generation::Unknown) => Fate::Upgrade(Some(VERSION)),
        (DriverChange::Placement, Generation::From26_7) => Fate::Restart,
    })
}

impl<'a> Changes<'a> {
    fn of_kind(&self, kind: &'static str) -> impl Iterator<Item = &'a Transition> + use<'a> {
        self.transitions.iter().filter(move |transition| transition.object.kind == kind)
    }

    /// Returns the ClusterPolicy as it will be, or as it was last if it is deleted.
    pub fn cluster_policy(&self) -> &'a Json {
        self.of_kind(CLUSTER_POLICY)
            .map(|it| &it.after)
            .find(|after| !after.is_null())
            .unwrap_or(&self.live.cluster_policy)
    }

    fn driver(&self, name: &str) -> Option<&'a Json> {
        let changed = self.of_kind(NVIDIA_DRIVER).find(|it| it.object.name == name).map(|it| &it.after);
        changed.or_else(|| self.live.driver(name))
    }

    /// Returns the name of the NVIDIADriver that will run the node's driver, and what happens to the present one.
    fn of_node(&self, node: &Node, pod: &'a OperandPod) -> (Option<&'a str>, Option<Fate>) {
        let own_name = pod.driver.as_deref();
        let is_served = |it: &&Transition| self.live.cluster_policy["metadata"]["name"] == it.object.name;
        let policies = || self.of_kind(CLUSTER_POLICY).filter(is_served);
        let change = match own_name {
            None => policies().map(change::of_own_driver).max(),
            Some(name) => {
                let own = self.of_kind(NVIDIA_DRIVER).filter(|it| it.object.name == name).map(change::of_own_driver);
                own.chain(policies().map(change::of_any_driver)).max()
            }
        };
        let (change, cluster_policy) = (change.unwrap_or(DriverChange::None), self.cluster_policy());
        let selects = |driver: &Json| !driver.is_null() && node.matches(&driver["spec"]["nodeSelector"]);
        let newcomer = self.of_kind(NVIDIA_DRIVER).find(|it| selects(&it.after) && !selects(&it.before));
        let newcomer = newcomer.map(|it| it.object.name.as_str());
        let (driver, generation) = (own_name.and_then(|name| self.driver(name)), Generation::of(cluster_policy));
        let version = |body: &'a Json| {
            text(if own_name.is_some() { &body["spec"]["version"] } else { &body["spec"]["driver"]["version"] })
        };
        let fate = match fate(change, generation, pod.has_digest, own_name.is_none()) {
            fate if change == DriverChange::Handover => return (newcomer.or(Some("default")), fate),
            _ if newcomer.is_some() && own_name.is_some() => {
                return (newcomer, Some(Fate::Upgrade(Some("may stop, if its node moves to the new NVIDIADriver"))));
            }
            _ if driver.is_some_and(|driver| !selects(driver)) => Some(Fate::Removal),
            Some(Fate::Upgrade(None))
                if !pod.is_current && has_version(&pod.image, version(driver.unwrap_or(cluster_policy))) =>
            {
                Some(Fate::Upgrade(Some(
                    "may stop, unless the change returns to the very driver that its node still runs",
                )))
            }
            None | Some(Fate::Restart) if change != DriverChange::None && !pod.is_current => Some(Fate::Upgrade(None)),
            fate => fate,
        };
        (own_name, fate)
    }

    pub fn upgrades(&self) -> Vec<Upgrade<'a>> {
        let (mut upgrades, cluster_policy) = (BTreeMap::new(), self.cluster_policy());
        for node in &self.live.nodes {
            let Some(pod) = self.live.driver_pods.get(&node.name) else { continue };
            let (name, fate) = self.of_node(node, pod);
            // Before 26.7, the ClusterPolicy's policy governs the nodes of all NVIDIADrivers together.
            let name = name.filter(|_| Generation::of(cluster_policy) != Generation::Before26_7);
            let upgrade = upgrades.entry(name).or_insert_with(|| {
                let policy = Policy::of(cluster_policy, name.map(|name| self.driver(name).unwrap_or(&Json::Null)));
                Upgrade { policy, managed: Vec::new(), due: Vec::new(), skipped: Vec::new(), left: Vec::new() }
            });
            upgrade.managed.push(node);
            match fate {
                Some(Fate::Upgrade(_) | Fate::Restart) if !upgrade.policy.is_automatic => upgrade.left.push(node),
                Some(Fate::Upgrade(_) | Fate::Restart) if node.is(labels::SKIP_UPGRADE) => upgrade.skipped.push(node),
                fate => upgrade.due.extend(fate.map(|fate| (node, fate))),
            }
        }
        upgrades.into_values().collect()
    }
}

impl<'a> Upgrade<'a> {
    /// Returns the nodes whose pods decide what happens.
    pub fn disturbed(&self) -> impl Iterator<Item = &'a Node> {
        self.due.iter().filter(|(_, fate)| *fate != Fate::Restart).map(|(node, _)| *node)
    }

    fn rolled(&self) -> impl Iterator<Item = &'a Node> {
        self.due.iter().filter(|(_, fate)| matches!(fate, Fate::Upgrade(_) | Fate::Restart)).map(|(node, _)| *node)
    }

    /// Returns the nodes that count against `maxUnavailable` for another reason than this upgrade.
    fn unavailable(&self) -> impl Iterator<Item = &'a Node> {
        let is_idle = |node: &Node| matches!(node.upgrade_state(), UpgradeState::Done | UpgradeState::Required);
        self.managed.iter().copied().filter(move |node| !node.is_ready || (node.is_cordoned && is_idle(node)))
    }

    /// Returns how many nodes are upgraded at a time, besides those that are cordoned already.
    fn slots(&self) -> usize {
        let (all, most) = (self.managed.len(), self.policy.max_unavailable(self.managed.len()));
        let free = if most >= all { all } else { most.saturating_sub(self.unavailable().count()) };
        free.min(self.policy.max_parallel().unwrap_or(all))
    }

    pub fn notes(&self) -> Vec<String> {
        let names = |nodes: &mut dyn Iterator<Item = &Node>| Vec::from_iter(nodes.map(|node| node.name.clone()));
        let (cordoned, others): (Vec<_>, Vec<_>) = self.rolled().partition(|node| node.is_cordoned);
        let pace = match self.slots() {
            0 => "the driver cannot restart yet on".to_owned(),
            slots if slots >= others.len() => "the driver restarts at once on".to_owned(),
            slots => {
                format!("the driver restarts on {slots} of these nodes at a time, in an order that the operator picks")
            }
        };
        let notes = [
            listed("the driver restarts first on the nodes that are cordoned", names(&mut cordoned.into_iter())),
            listed(&pace, names(&mut others.into_iter())),
            listed(
                &format!("the old driver stays on the nodes labelled {}", labels::SKIP_UPGRADE),
                names(&mut self.skipped.iter().copied()),
            ),
            listed(
                "autoUpgrade is off, so the old driver stays, and deleting its pod evicts the GPU pods of",
                names(&mut self.left.iter().copied()),
            ),
        ];
        notes.into_iter().flatten().collect()
    }

    pub fn outcomes<'p>(
        &self,
        pods_on: impl Fn(&str) -> &'p [Pod],
        selected: &Selected,
    ) -> Vec<(&'a Node, Outcome<'p>)> {
        let of_node =
            |&(node, fate): &(&'a Node, Fate)| (node, self.outcome(node, fate, pods_on(&node.name), selected));
        let mut outcomes = Vec::from_iter(self.due.iter().map(of_node));
        // A node that sticks or fails keeps its slot.
        let (blocked, slots) = (outcomes.iter().filter(|(_, it)| !it.obstacles.is_empty()).count(), self.slots());
        for (node, outcome) in outcomes.iter_mut().filter(|(node, _)| !node.is_cordoned) {
            if blocked - usize::from(!outcome.obstacles.is_empty()) >= slots
                && self.rolled().any(|it| it.name == node.name)
            {
                outcome.doubt("may stay, if a blocked node stops the upgrade first");
            }
        }
        outcomes
    }

    fn outcome<'p>(&self, node: &Node, fate: Fate, pods: &'p [Pod], selected: &Selected) -> Outcome<'p> {
        let gpu_pods = pods.iter().filter(|pod| pod.gpus.is_some());
        let mut found = match fate {
            Fate::Restart => Outcome::default(),
            Fate::Upgrade(_) => outcome(pods, &self.policy, selected),
            Fate::Removal => {
                let doubt = Some("may fail, since its driver is removed under it with no cordon");
                return Outcome {
                    evictions: gpu_pods.map(|pod| Eviction { pod, doubt }).collect(),
                    obstacles: Vec::new(),
                };
            }
            Fate::Replacement => {
                let cause = |pod: &Pod| {
                    format!("{} is not evicted, and a GPU in use keeps the new driver from loading", pod.object)
                };
                return Outcome {
                    evictions: Vec::new(),
                    obstacles: gpu_pods.map(cause).map(Obstacle::possible).collect(),
                };
            }
        };
        let own = match node.upgrade_state() {
            UpgradeState::Failed => Some(format!(
                "it has failed before, and is tried again only with {}=upgrade-required",
                labels::UPGRADE_STATE
            )),
            _ if !node.is_ready => Some("it is not ready".to_owned()),
            UpgradeState::Done | UpgradeState::Required if self.slots() == 0 && !node.is_cordoned => {
                let names = join_limited(self.unavailable().map(|node| node.name.clone()).collect(), 3);
                Some(format!(
                    "maxUnavailable leaves it no slot{}{names}",
                    if names.is_empty() { "" } else { " beside " }
                ))
            }
            _ => None,
        };
        if let Some(cause) = own {
            found.doubt("may stay, until its node can be upgraded");
            found.obstacles.insert(0, Obstacle::certain(cause));
        }
        if let Fate::Upgrade(Some(doubt)) = fate {
            found.doubt(doubt);
            found.obstacles.iter_mut().for_each(|obstacle| obstacle.is_certain = false);
        }
        found
    }
}
