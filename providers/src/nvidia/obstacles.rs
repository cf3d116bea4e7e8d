//! Works out what the operator does on one node in a driver upgrade: which pods it evicts, and what stops it.

use std::collections::{HashMap, HashSet};

use egs_state::Object;

use super::pod::{Controller, Pod};
use super::policy::{Policy, Removal};

/// The pods that the policy's label selectors match.
#[derive(Default)]
pub(super) struct Selected {
    /// The pods of `waitForCompletion`.
    pub awaited: HashSet<Object>,
    /// The pods of `drain`, or `None` if it has no selector.
    pub drained: Option<HashSet<Object>>,
}

#[derive(Default)]
pub(super) struct Outcome<'a> {
    pub evictions: Vec<Eviction<'a>>,
    pub obstacles: Vec<Obstacle>,
}

pub(super) struct Eviction<'a> {
    pub pod: &'a Pod,
    /// Why the eviction is not certain.
    pub doubt: Option<&'static str>,
}

pub(super) struct Obstacle {
    pub cause: String,
    pub is_certain: bool,
}

impl Obstacle {
    pub fn certain(cause: String) -> Obstacle {
        Obstacle { cause, is_certain: true }
    }

    pub fn possible(cause: String) -> Obstacle {
        Obstacle { cause, is_certain: false }
    }
}

impl<'a> Outcome<'a> {
    fn is_blocked(&self) -> bool {
        self.obstacles.iter().any(|obstacle| obstacle.is_certain)
    }

    fn evicts(&self, pod: &Pod) -> bool {
        self.evictions.iter().any(|eviction| eviction.pod.object == pod.object)
    }

    /// Makes each eviction uncertain that is not so already.
    pub fn doubt(&mut self, why: &'static str) {
        self.evictions.iter_mut().for_each(|eviction| eviction.doubt = eviction.doubt.or(Some(why)));
    }
}

/// `pods` are the node's unfinished pods.
pub(super) fn outcome<'a>(pods: &'a [Pod], policy: &Policy<'_>, selected: &Selected) -> Outcome<'a> {
    let is_awaited = |pod: &&Pod| selected.awaited.contains(&pod.object);
    let Some(awaited) = pods.iter().find(is_awaited) else {
        return after_the_wait(&Vec::from_iter(pods), policy, selected);
    };
    if !policy.waits_for_ever() {
        let mut outcome = after_the_wait(&Vec::from_iter(pods), policy, selected);
        let ending = outcome.evictions.iter_mut().filter(|eviction| is_awaited(&eviction.pod));
        ending.for_each(|eviction| eviction.doubt = Some("may finish first, since waitForCompletion selects it"));
        return outcome;
    }
    let mut outcome = after_the_wait(&Vec::from_iter(pods.iter().filter(|pod| !is_awaited(pod))), policy, selected);
    outcome.doubt("may stop only once the pods of waitForCompletion have finished");
    let cause = format!("waitForCompletion has no timeout, and waits until {} finishes", awaited.object);
    outcome.obstacles.insert(0, Obstacle::certain(cause));
    outcome
}

fn after_the_wait<'a>(pods: &[&'a Pod], policy: &Policy<'_>, selected: &Selected) -> Outcome<'a> {
    let mut outcome = remove(pods.iter().copied().filter(|pod| pod.gpus.is_some()), &policy.pod_deletion());
    // The operator drains a node only if it has failed to delete the GPU pods.
    if let Some(drain) = policy.drain().filter(|_| !outcome.obstacles.is_empty()) {
        let is_drained = |pod: &&Pod| {
            let is_selected = selected.drained.as_ref().is_none_or(|all| all.contains(&pod.object));
            let is_fixed = matches!(pod.controller, Controller::DaemonSet | Controller::Kubelet);
            is_selected && !is_fixed && !pod.skips_drain && !outcome.evicts(pod)
        };
        let mut drained = remove(pods.iter().copied().filter(is_drained), &drain);
        if !outcome.is_blocked() {
            drained.doubt("may be drained, if the GPU pods do not stop in time");
            drained.obstacles.iter_mut().for_each(|obstacle| obstacle.is_certain = false);
        }
        outcome.evictions.extend(drained.evictions);
        outcome.obstacles = drained.obstacles;
    }
    if !outcome.is_blocked() {
        let holders = pods.iter().filter(|pod| (pod.gpus.is_some() || pod.sees_gpus) && !outcome.evicts(pod));
        let holders = Vec::from_iter(holders.map(|pod| {
            let how = if pod.gpus.is_some() { "is not drained" } else { "sets NVIDIA_VISIBLE_DEVICES" };
            Obstacle::possible(format!("{} {how}, and a GPU in use keeps the driver from unloading", pod.object))
        }));
        outcome.obstacles.extend(holders);
    }
    outcome
}

/// Evicts pods as `kubectl drain` does, which evicts none if its filters refuse one.
fn remove<'a>(pods: impl Iterator<Item = &'a Pod> + Clone, settings: &Removal) -> Outcome<'a> {
    let refusals = Vec::from_iter(pods.clone().filter_map(|pod| refusal(pod, settings)).map(Obstacle::certain));
    if !refusals.is_empty() {
        return Outcome { evictions: Vec::new(), obstacles: refusals };
    }
    let (mut outcome, mut demand) = (Outcome::default(), HashMap::<_, u64>::new());
    pods.clone().flat_map(|pod| &pod.budgets).for_each(|budget| *demand.entry(&budget.object).or_default() += 1);
    for pod in pods {
        let (name, mut doubt) = (&pod.object, None);
        match &pod.budgets[..] {
            [first, second, ..] => {
                let cause =
                    format!("{name} cannot be evicted, since both {} and {} select it", first.object, second.object);
                outcome.obstacles.push(Obstacle::certain(cause));
                continue;
            }
            [budget] if budget.allowed == 0 => {
                outcome.obstacles.push(Obstacle::certain(format!("{} allows no disruption of {name}", budget.object)));
                continue;
            }
            [budget] if demand.get(&budget.object) > Some(&budget.allowed) => {
                let cause = format!("{} can keep {name} until another pod is ready", budget.object);
                outcome.obstacles.push(Obstacle::possible(cause));
                doubt = Some("may be kept by its PodDisruptionBudget");
            }
            _ => {}
        }
        outcome.evictions.push(Eviction { pod, doubt });
        outcome.obstacles.extend(delay(pod, settings).map(Obstacle::possible));
    }
    outcome
}

fn refusal(pod: &Pod, Removal { key, force, deletes_empty_dirs, .. }: &Removal) -> Option<String> {
    let why = match pod.controller {
        Controller::DaemonSet => "belongs to a DaemonSet".to_owned(),
        Controller::Kubelet => "is a static pod".to_owned(),
        _ if pod.has_empty_dir && !deletes_empty_dirs => format!("has an emptyDir, and {key}.deleteEmptyDir is off"),
        Controller::None if !force => format!("has no controller, and {key}.force is off"),
        _ => return None,
    };
    Some(format!("{} {why}", pod.object))
}

/// Returns why an evicted pod may outlast the timeout.
fn delay(pod: &Pod, &Removal { key, timeout_seconds, .. }: &Removal) -> Option<String> {
    let why = match &pod.finalizer {
        Some(finalizer) => format!("the finalizer {finalizer}"),
        None if timeout_seconds > 0 && pod.grace_seconds > timeout_seconds => {
            format!("a grace period of {}s", pod.grace_seconds)
        }
        None => return None,
    };
    Some(format!("{} has {why}, which can outlast {key}.timeoutSeconds", pod.object))
}
