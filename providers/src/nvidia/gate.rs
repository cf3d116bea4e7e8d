//! Waits until the GPU operator has brought a change to every node, and each node works as well as before.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use egs_engine::Diagnostic;
use egs_state::Object;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use tokio::time::Instant;

use super::change::{self, DriverChange, differs};
use super::health::{Level, Verdict, judge};
use super::installation::{Installation, has_version, is_driver, nvidia_driver_of};
use super::node::{Node, UpgradeState};
use super::{CLUSTER_POLICY, labels, mig, text, unless_forbidden};
use crate::cluster::{Api, Waiter};
use crate::object::{self, Readiness, Related, Rules, each};
use crate::sync::{StatusUse, Transition, diagnosis};

/// How long the operator may take to show any reaction. After that, the change is taken to need none.
const REACTION: Duration = Duration::from_secs(20);
/// The fields that change how many GPUs a node offers.
const RECOUNTING: [&str; 5] =
    ["devicePlugin.config", "devicePlugin.enabled", "mig", "migManager.config", "sandboxWorkloads"];

/// The allocatable GPUs that each node must have again. The state stores this while the step is unfinished.
type Expectation = BTreeMap<String, Count>;

#[derive(Serialize, Deserialize)]
struct Count {
    gpus: u64,
    /// The result of [`Node::layout`]. The count holds only for that layout, which another step may change.
    layout: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Baseline {
    gpus: Expectation,
    /// The nodes that were unhealthy already, and that the change cannot be expected to repair.
    broken: BTreeSet<String>,
    /// The generation of each DaemonSet that the change must alter.
    generations: BTreeMap<String, u64>,
    /// The MIG state of each node that gets a new profile. That label is stale until the manager reacts.
    mig_states: BTreeMap<String, Option<String>>,
}

pub(super) async fn expectation(api: &Api, transitions: &[Transition], stored: &Json) -> Result<Json, Diagnostic> {
    let is_policy = |it: &&Transition| it.object.kind == CLUSTER_POLICY;
    if transitions.iter().filter(is_policy).any(|it| RECOUNTING.iter().any(|path| differs(it, path))) {
        return Ok(json!({}));
    }
    let nodes = unless_forbidden(Node::list(api).await)?.unwrap_or_default();
    let mut gpus = Expectation::from_iter(
        nodes.iter().map(|it| (it.name.clone(), Count { gpus: it.allocatable, layout: it.layout() })),
    );
    for (name, count) in Expectation::deserialize(stored).unwrap_or_default() {
        // A node reports no layout while its feature discovery is down, so the stored count stands then too.
        if gpus.get(&name).is_some_and(|now| now.layout == count.layout || now.gpus == 0) {
            gpus.insert(name, count);
        }
    }
    Ok(json!(gpus))
}

pub(super) async fn baseline(
    api: &Api,
    transitions: &[Transition],
    expectation: &Json,
    is_resumed: bool,
) -> Result<Json, Diagnostic> {
    let mut baseline =
        Baseline { gpus: Expectation::deserialize(expectation).unwrap_or_default(), ..Baseline::default() };
    let Some(live) = unless_forbidden(Installation::read(api).await)?.flatten() else { return Ok(json!(baseline)) };
    let (relabelled, specs): (Vec<_>, Vec<_>) = transitions.iter().partition(|it| mig::is_relabelled(it));
    let restarting = Vec::from_iter(specs.iter().filter(|it| change::of_own_driver(it) > DriverChange::Policy));
    let has_new_policy =
        specs.iter().any(|it| change::of_own_driver(it).max(change::of_any_driver(it)) >= DriverChange::Policy);
    for node in &live.nodes {
        let is_relabelled = relabelled.iter().any(|it| it.object.name == node.name);
        let is_outdated = live.driver_pods.get(&node.name).is_some_and(|pod| !pod.is_current);
        let is_released = has_new_policy && (is_outdated || node.upgrade_state() != UpgradeState::Done);
        // What an unfinished step has left broken is still the step's own work.
        let is_touched = node.is_ready && (is_resumed || is_relabelled || is_released || !restarting.is_empty());
        baseline
            .broken
            .extend((!is_touched && judge(&live, node, None).level > Level::Held).then(|| node.name.clone()));
        baseline
            .mig_states
            .extend(is_relabelled.then(|| (node.name.clone(), node.label(labels::MIG_STATE).map(str::to_owned))));
    }
    let changed = Vec::from_iter(specs.iter().flat_map(|it| change::changed_operands(it)).map(|(name, _)| name));
    for daemon_set in &live.daemon_sets {
        let (name, owner) = (text(&daemon_set["metadata"]["name"]), nvidia_driver_of(daemon_set));
        let is_own_driver = owner.is_none() && is_driver(daemon_set);
        if changed.contains(if is_own_driver { &change::DRIVER } else { &name })
            || restarting.iter().any(|it| owner == Some(&it.object.name))
        {
            baseline.generations.insert(name.to_owned(), daemon_set["metadata"]["generation"].as_u64().unwrap_or(0));
        }
    }
    Ok(json!(baseline))
}

pub(super) async fn wait(
    api: &Api,
    objects: &[Object],
    baseline: &Json,
    has_waited: bool,
    rules: &Rules,
    waiter: &Waiter<'_>,
) -> Result<StatusUse, Diagnostic> {
    let baseline = Baseline::deserialize(baseline).unwrap_or_default();
    let only = objects.iter().all(object::is_node).then(|| objects.iter().map(|node| node.name.clone()).collect());
    let reacts_by = Instant::now() + if has_waited { Duration::ZERO } else { REACTION };
    let (failing_since, milestones, moved) = Default::default();
    let mut gate = Gate { baseline, only, rules, reacts_by, failing_since, milestones, moved };
    let mut waiter = waiter.restarted();
    loop {
        let reading = Instant::now();
        let Some(live) = unless_forbidden(Installation::read(api).await)? else {
            waiter.warn("cannot check the GPU nodes: listing them or the operator's pods is forbidden");
            return Ok(StatusUse::Await);
        };
        let Some(live) = live.filter(|live| !gate.leaves_it_to_the_status(live, &waiter)) else {
            return Ok(StatusUse::Await);
        };
        let (reached, blocker) = (gate.milestones.len(), gate.blocker(&live));
        let Some((subject, Verdict { level, state, pod })) = blocker else { return Ok(gate.finish(&live, &waiter)) };
        // The timeout is for one node, so it starts again whenever one has finished.
        if gate.milestones.len() > reached {
            waiter = waiter.restarted();
        }
        let reason = format!("{subject} {state}");
        let error = match level {
            Level::Failed => Diagnostic::error(reason).help(way_out(&live, &subject)),
            _ if !waiter.keep_waiting(&reason) => waiter.timeout_error(&reason),
            _ => {
                // A large cluster is read less often, so that the wait does not load its API server.
                tokio::join!(waiter.pause(), tokio::time::sleep(reading.elapsed() * 2));
                continue;
            }
        };
        let culprit = pod.unwrap_or(subject);
        let body = api.get(&culprit).await.ok().flatten().map(|body| (body, culprit.to_string()));
        let report = diagnosis::report_on(api, Vec::from_iter(body)).await;
        return Err(if report.len() > 1 { diagnosis::added_to(error, report) } else { error });
    }
}

fn way_out(live: &Installation, subject: &Object) -> String {
    match live.nodes.iter().find(|node| node.object() == *subject) {
        Some(node) if node.upgrade_state() == UpgradeState::Failed => {
            format!("fix the cause, label the node {}=upgrade-required, and apply again", labels::UPGRADE_STATE)
        }
        Some(_) => {
            format!("fix the cause and apply again; to do without the node, label it {}operands=false", labels::DEPLOY)
        }
        None => "fix the cause, and apply again".to_owned(),
    }
}

struct Gate<'a> {
    baseline: Baseline,
    /// The nodes to wait for, if the step has only relabelled some.
    only: Option<HashSet<String>>,
    rules: &'a Rules,
    /// Until then, what looks unchanged may only be stale.
    reacts_by: Instant,
    failing_since: HashMap<Object, Instant>,
    /// Each node that has become healthy, and each number of updated pods that a DaemonSet has reached.
    milestones: HashSet<(Object, u64)>,
    /// The relabelled nodes whose MIG state has changed.
    moved: HashSet<String>,
}

fn waiting(state: impl Into<String>) -> Verdict {
    Verdict { level: Level::Waiting, state: state.into(), pod: None }
}

impl Gate<'_> {
    /// Whether there is no node to wait for, or no operator yet because a later step installs it.
    fn leaves_it_to_the_status(&self, live: &Installation, waiter: &Waiter<'_>) -> bool {
        let mut conditions = each(&live.cluster_policy["status"]["conditions"]);
        let is_discovering = conditions.any(|it| it["reason"] == "NFDLabelsMissing") && Instant::now() < self.reacts_by;
        let comes_later = || live.namespace().is_none() && waiter.created_later().iter().any(object::is_workload);
        (live.nodes.is_empty() && !is_discovering) || comes_later()
    }

    fn nodes<'n>(&self, live: &'n Installation) -> impl Iterator<Item = &'n Node> {
        let is_awaited = |node: &&Node| self.only.as_ref().is_none_or(|only| only.contains(&node.name));
        live.nodes.iter().filter(is_awaited)
    }

    /// Returns the worst reason why the nodes are not ready.
    fn blocker(&mut self, live: &Installation) -> Option<(Object, Verdict)> {
        let cluster_policy = object::named(&live.cluster_policy);
        let failed = [&live.cluster_policy].into_iter().chain(&live.drivers).filter_map(|body| {
            let Readiness::Failed(state) = self.rules.readiness(body, &Related::default()) else { return None };
            Some((object::named(body), Verdict { level: Level::Failing, ..waiting(state) }))
        });
        let mut found = Vec::from_iter(failed);
        if live.nodes.is_empty() || live.namespace().is_none() {
            found.push((cluster_policy, waiting("has found no GPU node yet")));
        } else if let Some(stale) = live.daemon_sets.iter().find(|daemon_set| self.is_stale(live, daemon_set)) {
            // Until then, every node still looks as it did before the change.
            found.push((object::named(stale), waiting("does not have its new template yet")));
        } else {
            found.extend(self.unfinished_nodes(live));
            found.extend(self.unfinished_operands(live));
        }
        let (grace, before) = (self.rules.grace(&live.cluster_policy), std::mem::take(&mut self.failing_since));
        for (subject, verdict) in found.iter_mut().filter(|(_, verdict)| verdict.level == Level::Failing) {
            let since = *self
                .failing_since
                .entry(subject.clone())
                .or_insert(before.get(subject).copied().unwrap_or_else(Instant::now));
            verdict.level = if since.elapsed() >= grace { Level::Failed } else { Level::Failing };
        }
        found.into_iter().rev().max_by_key(|(_, verdict)| verdict.level)
    }

    fn is_stale(&self, live: &Installation, daemon_set: &Json) -> bool {
        let (metadata, template, spec) =
            (&daemon_set["metadata"], &daemon_set["spec"]["template"], &live.cluster_policy["spec"]);
        let before = self.baseline.generations.get(text(&metadata["name"]));
        let is_untouched =
            before.is_some_and(|before| metadata["generation"] == *before) && Instant::now() < self.reacts_by;
        let owner = nvidia_driver_of(daemon_set).map(|name| live.driver(name).map_or(&Json::Null, |it| &it["spec"]));
        let chart = spec["daemonsets"]["labels"].get(labels::CHART).filter(|_| owner.is_none());
        let has_old_label =
            chart.zip(template["metadata"]["labels"].get(labels::CHART)).is_some_and(|(new, own)| new != own);
        let version =
            owner.unwrap_or(&spec["driver"])["version"].as_str().filter(|it| is_driver(daemon_set) && !it.is_empty());
        let has_old_image =
            version.is_some_and(|it| !has_version(text(&template["spec"]["containers"][0]["image"]), it));
        is_untouched
            || has_old_label
            || has_old_image
            || daemon_set["status"]["observedGeneration"] != metadata["generation"]
    }

    fn unfinished_nodes(&mut self, live: &Installation) -> Vec<(Object, Verdict)> {
        let mut found = Vec::new();
        for node in Vec::from_iter(self.nodes(live).filter(|node| !self.baseline.broken.contains(&node.name))) {
            let before =
                self.baseline.mig_states.get(&node.name).filter(|_| mig::is_managed(node, &live.cluster_policy));
            self.moved.extend(
                before
                    .is_some_and(|before| before.as_deref() != node.label(labels::MIG_STATE))
                    .then(|| node.name.clone()),
            );
            let verdict = match before.is_some() && !self.moved.contains(&node.name) && Instant::now() < self.reacts_by
            {
                true => waiting("has not begun to apply its MIG profile"),
                false => judge(
                    live,
                    node,
                    self.baseline.gpus.get(&node.name).filter(|it| it.layout == node.layout()).map(|it| it.gpus),
                ),
            };
            if verdict.level <= Level::Held {
                self.milestones.insert((node.object(), 0));
            } else {
                found.push((node.object(), verdict));
            }
        }
        found
    }

    /// The driver is judged on each node, and the other operands by their DaemonSets.
    fn unfinished_operands(&mut self, live: &Installation) -> Vec<(Object, Verdict)> {
        let (excused, mut found) = (u64::try_from(self.baseline.broken.len()).unwrap_or(u64::MAX), Vec::new());
        for daemon_set in live.daemon_sets.iter().filter(|it| !is_driver(it) && self.only.is_none()) {
            let count = |key: &str| daemon_set["status"][key].as_u64().unwrap_or(0);
            let is_rolling = daemon_set["spec"]["updateStrategy"]["type"] != "OnDelete";
            let (wanted, updated) = (count("desiredNumberScheduled"), count("updatedNumberScheduled"));
            let done = count("numberAvailable").min(if is_rolling { updated } else { wanted });
            self.milestones.insert((object::named(daemon_set), done));
            let state = Verdict {
                level: Level::Queued,
                ..waiting(format!("has {done} of {wanted} pods updated and available"))
            };
            found.extend((done.saturating_add(excused) < wanted).then(|| (object::named(daemon_set), state)));
        }
        found
    }

    /// Warns of the nodes that the wait has accepted although they are not healthy or not upgraded.
    fn finish(&self, live: &Installation, waiter: &Waiter<'_>) -> StatusUse {
        let mut status = StatusUse::Await;
        for node in self.nodes(live) {
            let Verdict { level, state, .. } = judge(live, node, None);
            match level {
                Level::Healthy => continue,
                Level::Held => waiter.warn(&format!("{} {state}", node.object())),
                _ => waiter.warn(&format!("{} {state}; it was unhealthy before this change too", node.object())),
            }
            status = StatusUse::Ignore;
        }
        status
    }
}
