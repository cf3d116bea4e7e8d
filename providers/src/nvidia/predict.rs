//! Turns changes to the GPU operator into the effects that a plan shows: evicted pods, blocked nodes and restarts.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use egs_engine::Diagnostic;
use egs_engine::provider::{Effect, EffectKind, EvictedPod};
use egs_state::Object;
use k8s_openapi::jiff::Timestamp;

use super::change::{self, DriverChange};
use super::installation::Installation;
use super::node::Node;
use super::obstacles::{Eviction, Obstacle, Outcome, Selected};
use super::pod::{self, Pod};
use super::policy::Generation;
use super::upgrade::{self, Changes, Fate};
use super::{CLUSTER_POLICY, NVIDIA_DRIVER, jobs, mig};
use crate::cluster::{Api, ApiError, ErrorKind};
use crate::os::words::listed;
use crate::sync::{Prediction, Transition};

pub(super) async fn predict(api: &Api, transitions: &[Transition]) -> Result<Prediction, Diagnostic> {
    let mut prediction = Prediction::default();
    if transitions.iter().any(may_disturb) {
        match with_names(api, transitions).await {
            Ok(named) => prediction = named,
            Err(error) if error.kind() == ErrorKind::Forbidden => {
                let why = "they are not named, since these credentials may not list all pods and nodes";
                prediction.effects.extend(transitions.iter().filter_map(|it| without_names(it, why)));
            }
            Err(error) => return Err(error.on("list", "the pods of the GPU nodes")),
        }
    }
    prediction.effects.extend(transitions.iter().flat_map(change::restarts));
    Ok(prediction)
}

/// Whether the change can affect a running job. If none can, no pod is listed.
fn may_disturb(transition: &Transition) -> bool {
    let Transition { object, before, .. } = transition;
    mig::is_relabelled(transition)
        || (object.kind == NVIDIA_DRIVER && before.is_null())
        || driver_change(transition) != DriverChange::None
}

/// Returns the most that the change does to a driver pod, of the object's own or of an NVIDIADriver.
fn driver_change(transition: &Transition) -> DriverChange {
    let has_drivers = transition.object.kind == CLUSTER_POLICY && change::is_enabled(&transition.before, "driver");
    let own = if mig::is_relabelled(transition) { DriverChange::None } else { change::of_own_driver(transition) };
    if has_drivers { own.max(change::of_any_driver(transition)) } else { own }
}

/// Returns one effect for the whole change, if it evicts pods or may. `why` says why they have no names.
pub(super) fn without_names(transition: &Transition, why: &str) -> Option<Effect> {
    let Transition { object, after, .. } = transition;
    let effect = |kind, is_uncertain, what: &str| Effect {
        is_uncertain,
        ..Effect::new(kind, object.clone(), format!("{what}; {why}"))
    };
    if mig::is_relabelled(transition) {
        return Some(effect(
            EffectKind::BlockedNode,
            true,
            "a MIG change may fail under GPU pods, or reboot the node with them",
        ));
    }
    let (is_policy, change) = (object.kind == CLUSTER_POLICY, driver_change(transition));
    // A patch holds only some fields, so a policy that is absent counts as automatic.
    let policy = if is_policy { &after["spec"]["driver"]["upgradePolicy"] } else { &after["spec"]["upgradePolicy"] };
    let is_manual = policy["autoUpgrade"] == false || after["spec"]["sandboxWorkloads"]["enabled"] == true;
    let (has_digest, has_label) = (true, is_policy && change::runs_driver(after));
    Some(match upgrade::fate(change, Generation::of(after), has_digest, has_label)? {
        Fate::Restart => return None,
        Fate::Upgrade(_) if is_manual => return None,
        Fate::Upgrade(None) => {
            effect(EffectKind::Eviction, false, "the change evicts the GPU pods of each node that runs its driver")
        }
        Fate::Upgrade(_) => {
            effect(EffectKind::Eviction, true, "the change may evict the GPU pods of each node that runs its driver")
        }
        Fate::Removal => {
            effect(EffectKind::Eviction, true, "GPU pods may fail, since their driver is removed with no cordon")
        }
        Fate::Replacement => effect(EffectKind::BlockedNode, true, "GPU pods may keep the new driver from loading"),
    })
}

async fn with_names(api: &Api, transitions: &[Transition]) -> Result<Prediction, ApiError> {
    let Some(live) = &Installation::read(api).await? else { return Ok(Prediction::default()) };
    let changes = Changes { live, transitions };
    let (upgrades, cluster_policy) = (changes.upgrades(), changes.cluster_policy());
    let relabelled =
        HashSet::<_>::from_iter(transitions.iter().filter(|it| mig::is_relabelled(it)).map(|it| &it.object.name));
    let relabelled = Vec::from_iter(
        live.nodes.iter().filter(|it| relabelled.contains(&it.name) && mig::is_managed(it, cluster_policy)),
    );
    let mut notes = Vec::from_iter(upgrades.iter().flat_map(|upgrade| upgrade.notes()));
    notes.extend(listed(
        "MIG changes at once, and restarts the device plugin, on",
        relabelled.iter().map(|it| it.name.clone()).collect(),
    ));
    let nodes = upgrades.iter().flat_map(|upgrade| upgrade.disturbed()).chain(relabelled.iter().copied());
    let nodes = HashSet::from_iter(nodes.map(|node| node.name.as_str()));
    if nodes.is_empty() {
        return Ok(Prediction { effects: Vec::new(), notes });
    }
    let reads_claims = Generation::of(cluster_policy) != Generation::Before26_7;
    let pods = pod::list(api, &nodes, live.namespace(), reads_claims).await?;
    let pods_on = |node: &str| pods.by_node.get(node).map_or(&[][..], Vec::as_slice);
    let mut outcomes =
        Vec::from_iter(relabelled.iter().map(|node| (*node, mig::outcome(pods_on(&node.name), cluster_policy))));
    for upgrade in upgrades.iter().filter(|upgrade| upgrade.disturbed().next().is_some()) {
        let mut selected = Selected::default();
        if let Some(selector) = upgrade.policy.awaited_selector() {
            selected.awaited = pod::selected(api, selector).await?;
        }
        if let Some(selector) = upgrade.policy.drain_selector() {
            selected.drained = Some(pod::selected(api, selector).await?);
        }
        outcomes.extend(upgrade.outcomes(pods_on, &selected));
    }
    if !pods.has_budgets {
        let why = "may be kept by a PodDisruptionBudget, which these credentials may not list";
        outcomes.iter_mut().for_each(|(_, outcome)| outcome.doubt(why));
    }
    let evicted = outcomes.iter().flat_map(|(_, outcome)| &outcome.evictions).map(|eviction| &eviction.pod.job);
    let tops = jobs::top_owners(api, evicted.collect()).await;
    Ok(Prediction { effects: effects(&outcomes, &tops, api.transport.time_before(Duration::ZERO)), notes })
}

pub(super) fn effects(
    outcomes: &[(&Node, Outcome<'_>)],
    tops: &HashMap<Object, Object>,
    now: Timestamp,
) -> Vec<Effect> {
    let eviction = |Eviction { pod: Pod { object, node, gpus, job, started, .. }, doubt }: &Eviction<'_>| {
        let running_seconds = started.map(|started| u64::try_from(now.as_second() - started.as_second()).unwrap_or(0));
        let pod =
            Some(EvictedPod { node: node.clone(), job: job.name(tops), gpus: gpus.unwrap_or(0), running_seconds });
        let plain = Effect::new(EffectKind::Eviction, object.clone(), doubt.unwrap_or_default().to_owned());
        Effect { is_uncertain: doubt.is_some(), pod, ..plain }
    };
    let blocked = outcomes.iter().flat_map(|(node, outcome)| {
        outcome.obstacles.iter().map(|Obstacle { cause, is_certain }| {
            let detail = if *is_certain { cause.clone() } else { format!("may stick, since {cause}") };
            Effect { is_uncertain: !is_certain, ..Effect::new(EffectKind::BlockedNode, node.object(), detail) }
        })
    });
    outcomes.iter().flat_map(|(_, outcome)| &outcome.evictions).map(eviction).chain(blocked).collect()
}
