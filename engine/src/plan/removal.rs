//! Finds the state records that no longer match a resource in the config, and plans the removal of each. A "fact" is a
//! string, such as that a namespace exists, that one resource provides and others require.

use std::collections::{BTreeSet, HashMap, HashSet};

use egs_state::{Resource, State};
use futures::stream::{self, StreamExt};

use super::connections::recorded_cluster_id;
use super::matching::RecordPlan;
use super::{EvalContext, PlanOptions};
use crate::graph::FactIndex;
use crate::provider::{Effect, ObjectChange, Removal, RemovalReason, RemovalRequest};
use crate::{Action, Config, Diagnostic, Reason};

const AT_ONCE: usize = 32;

pub(crate) struct PlannedRemoval {
    pub address: String,
    pub reason: Reason,
    pub replaced_by: Option<usize>,
    pub kind: RemovalKind,
    /// The addresses of the other removed resources that depend on this one, directly or not.
    pub dependents: Vec<String>,
}

pub(crate) enum RemovalKind {
    Remove(Removal),
    /// The cluster is marked `gone`, so only the state record is removed.
    Forget,
    /// The removal cannot run, because its cluster or that of an earlier removal is unreachable.
    Blocked,
}

impl PlannedRemoval {
    /// Returns the action, notes and objects that the plan shows, or `None` if the removal is blocked.
    pub fn shown(&self) -> Option<(Action, &[String], &[ObjectChange])> {
        match &self.kind {
            RemovalKind::Remove(removal) => {
                Some((if removal.forget { Action::Forget } else { Action::Delete }, &removal.notes, &removal.objects))
            }
            RemovalKind::Forget => Some((Action::Forget, &[], &[])),
            RemovalKind::Blocked => None,
        }
    }

    pub fn uninstalls_dependents(&self) -> bool {
        matches!(&self.kind, RemovalKind::Remove(removal) if removal.uninstalls_dependents)
    }

    pub fn effects(&self) -> &[Effect] {
        if let RemovalKind::Remove(removal) = &self.kind { &removal.effects } else { &[] }
    }
}

/// Returns `start` and everything that is reachable from it through `next`.
fn closure<'a, I: IntoIterator<Item = &'a String>>(
    start: impl Iterator<Item = &'a String>,
    next: impl Fn(&'a String) -> I,
) -> BTreeSet<&'a String> {
    let (mut found, mut stack) = (BTreeSet::new(), start.collect::<Vec<_>>());
    while let Some(address) = stack.pop() {
        if found.insert(address) {
            stack.extend(next(address));
        }
    }
    found
}

/// Returns the addresses of the state records that this run removes.
pub(super) fn orphans<'a>(
    state: &'a State,
    record_plan: &RecordPlan,
    index: &FactIndex,
    options: &PlanOptions,
    warnings: &mut Vec<Diagnostic>,
) -> Vec<&'a String> {
    let mut dependents: HashMap<&String, Vec<&String>> = HashMap::new();
    for (address, record) in
        state.resources.iter().filter(|(address, _)| options.destroy || !record_plan.kept.contains(*address))
    {
        record.needs.iter().for_each(|first| dependents.entry(first).or_default().push(address));
    }
    // A removal includes the resource's dependents, and the resources in its `remove_after`.
    let targeted = state.resources.keys().filter(|address| {
        options.covers_record(address, &state.resources[*address])
            || record_plan.targeted.contains(*address)
            || record_plan.replaced.contains_key(*address)
    });
    let mut removed = closure(targeted.filter(|address| !record_plan.kept.contains(*address)), |address| {
        let first = state.resources.get(address).into_iter().flat_map(|record| &record.remove_after);
        dependents.get(address).into_iter().flatten().copied().chain(first).collect::<Vec<_>>()
    });
    removed.retain(|address| state.resources.contains_key(*address) && !record_plan.kept.contains(*address));
    if options.destroy {
        let is_skipped =
            |address: &&String| record_plan.kept.contains(*address) && !record_plan.forgotten.contains(*address);
        let skipped = state.resources.keys().filter(is_skipped);
        let remaining = closure(skipped, |address| {
            // A resource that owns no objects, such as a command, has done its work and needs nothing any more.
            let record = state.resources.get(address).filter(|record| !record.provider_data.objects.is_empty());
            record.into_iter().flat_map(|record| &record.needs)
        });
        let names: Vec<&str> = remaining
            .iter()
            .filter(|address| state.resources.contains_key(**address))
            .map(|address| address.as_str())
            .collect();
        if !names.is_empty() && options.selection.is_all() {
            let warning =
                Diagnostic::warning(format!("skipped resources stay, with what they need: {}", names.join(", ")));
            warnings.push(warning.help("stop skipping them to destroy them too"));
        }
        removed.retain(|address| !remaining.contains(address));
    }
    let untouched = state
        .resources
        .iter()
        .filter(|(address, _)| !removed.contains(address) && !record_plan.rewritten.contains(*address));
    let still_required: HashSet<(&str, &String)> = untouched
        .flat_map(|(_, record)| record.requires.iter().map(|fact| (recorded_cluster_id(state, record), fact)))
        .collect();
    removed.retain(|address| {
        let record = &state.resources[*address];
        let cluster_id = recorded_cluster_id(state, record);
        let is_required =
            |fact: &String| index.is_required(cluster_id, fact) || still_required.contains(&(cluster_id, fact));
        !(record.implied
            && record.provides.iter().any(|fact| is_required(fact) && !index.is_provided(cluster_id, fact)))
    });
    removed.into_iter().collect()
}

/// The removed and the remaining state records, by cluster id.
#[derive(Default)]
struct RecordsByCluster<'a> {
    removed: HashMap<&'a str, Vec<&'a Resource>>,
    remaining: HashMap<&'a str, Vec<&'a Resource>>,
    /// For each address, the removed resources that depend on it directly.
    users: HashMap<&'a String, Vec<&'a String>>,
}

impl<'a> RecordsByCluster<'a> {
    fn of(orphans: &[&String], state: &'a State) -> RecordsByCluster<'a> {
        let (mut by_cluster, orphans) =
            (RecordsByCluster::default(), HashSet::<&String>::from_iter(orphans.iter().copied()));
        for (address, record) in &state.resources {
            let is_removed = orphans.contains(address);
            let records = if is_removed { &mut by_cluster.removed } else { &mut by_cluster.remaining };
            records.entry(recorded_cluster_id(state, record)).or_default().push(record);
            record
                .needs
                .iter()
                .filter(|_| is_removed)
                .for_each(|first| by_cluster.users.entry(first).or_default().push(address));
        }
        by_cluster
    }

    fn dependents(&self, address: &String) -> BTreeSet<&'a String> {
        let users = |address: &String| self.users.get(address).into_iter().flatten().copied();
        closure(users(address), users)
    }
}

pub(super) async fn plan(
    orphans: &[&String],
    config: &Config,
    state: &State,
    record_plan: &RecordPlan,
    eval: &EvalContext,
    index: &FactIndex,
    options: &PlanOptions,
) -> Result<Vec<PlannedRemoval>, Vec<Diagnostic>> {
    let by_cluster = RecordsByCluster::of(orphans, state);
    let needed: HashSet<&String> = state.resources.values().flat_map(|record| &record.needs).collect();
    let one = async |address: &String, triggers: &[(&Resource, &Resource)]| {
        let record = &state.resources[address];
        let (replaced_by, recreate_reason) =
            (record_plan.replaced.get(address).copied(), record_plan.recreated.get(address).copied());
        let configured = record_plan.protected.get(address).copied().or(replaced_by);
        let configured = configured.or_else(|| eval.graph.position(&address.as_str().into()));
        let configured = configured.map(|node| &eval.graph.nodes[node]);
        let gone = eval.connections.is_gone(&record.cluster);
        let protection = configured.filter(|resource| resource.meta.protect).map(|resource| &resource.origin);
        let protection = protection.or_else(|| config.protection_of(address, state));
        if !gone && (record.protect || protection.is_some()) {
            let verb = if replaced_by.is_some() { "replace" } else { "remove" };
            let error = Diagnostic::error(format!("{address} is protected, and this plan would {verb} it"));
            let origin = protection.or(configured.map(|resource| &resource.origin));
            let error = origin.into_iter().fold(error, Diagnostic::at);
            return Err(error.help("apply it with `protect: false` first"));
        }
        let (cluster_id, dependents) = (recorded_cluster_id(state, record), by_cluster.dependents(address));
        let kind = match eval.connections.get(&record.cluster) {
            _ if gone => RemovalKind::Forget,
            None => RemovalKind::Blocked,
            Some(connected) => {
                let removal_reason = match () {
                    () if options.destroy => RemovalReason::Destroyed,
                    () if recreate_reason.is_some() => RemovalReason::Recreated,
                    () if replaced_by.is_some() => RemovalReason::Replaced,
                    () => RemovalReason::Dropped,
                };
                let records = dependents.iter().map(|address| &state.resources[*address]);
                let near: Vec<&Resource> =
                    records.filter(|other| recorded_cluster_id(state, other) == cluster_id).collect();
                let awaits_it =
                    |other: &Resource| eval.connections.is_gone(&other.cluster) && other.remove_after.contains(address);
                let request = RemovalRequest {
                    record,
                    key: &connected.stack_record.key,
                    reason: removal_reason,
                    options: options.removal,
                    removed: by_cluster.removed.get(cluster_id).map_or(&[], Vec::as_slice),
                    remaining: by_cluster.remaining.get(cluster_id).map_or(&[], Vec::as_slice),
                    dependents: &near,
                    is_provided: &|fact| recreate_reason.is_none() && index.is_provided(cluster_id, fact),
                    triggers,
                    has_upstream_changes: needed.contains(address) || !record.remove_after.is_empty(),
                    is_operator_gone: state.resources.values().any(awaits_it),
                };
                let removal = connected.handle.plan_removal(&request).await;
                let mut removal = removal.map_err(|failure| failure.diagnostic.within(address))?;
                if recreate_reason.is_none() {
                    super::drop_taken_over(&mut removal.objects, index, cluster_id);
                }
                RemovalKind::Remove(removal)
            }
        };
        let reason = match () {
            () if gone => Reason::Gone,
            () if options.destroy => Reason::Destroy,
            () => recreate_reason.unwrap_or(Reason::Dropped),
        };
        let dependents = dependents.into_iter().cloned().collect();
        Ok(PlannedRemoval { address: address.clone(), reason, replaced_by, kind, dependents })
    };
    let (mut removals, mut errors) = (Vec::new(), Vec::new());
    // Resources that are named in a `remove_after` are planned first, since their removal may make an operator remove
    // others.
    let firsts: HashSet<&String> = state.resources.values().flat_map(|record| &record.remove_after).collect();
    for are_first in [true, false] {
        let mut triggers = Vec::new();
        for PlannedRemoval { address, .. } in
            removals.iter().filter(|old: &&PlannedRemoval| old.uninstalls_dependents())
        {
            let dependents = state.resources.values().filter(|record| record.remove_after.contains(address));
            triggers.extend(dependents.map(|record| (record, &state.resources[address])));
        }
        let due = orphans.iter().filter(|address| firsts.contains(**address) == are_first);
        let planned = Vec::from_iter(due.map(|address| one(address, &triggers)));
        for result in stream::iter(planned).buffered(AT_ONCE).collect::<Vec<_>>().await {
            result.map_or_else(|error| errors.push(error), |one| removals.push(one));
        }
    }
    removals.sort_by(|a, b| a.address.cmp(&b.address));
    propagate_blocked(&mut removals, state);
    if errors.is_empty() { Ok(removals) } else { Err(errors) }
}

/// Blocks each removal that would have to wait for a removal on an unreachable cluster.
fn propagate_blocked(removals: &mut [PlannedRemoval], state: &State) {
    let records = || removals.iter().filter_map(|old| state.resources.get_key_value(&old.address));
    let mut later: HashMap<&String, Vec<&String>> = records().map(|(address, _)| (address, Vec::new())).collect();
    let removed_first: HashSet<&String> = records().flat_map(|(_, record)| &record.remove_after).collect();
    // A removal also waits if it would make an operator uninstall a blocked resource, which egs could not observe.
    let triggers: HashSet<&String> =
        removals.iter().filter(|old| old.uninstalls_dependents()).map(|old| &old.address).collect();
    for (address, record) in records() {
        let needs = record.needs.iter().filter(|first| !removed_first.contains(first) || triggers.contains(first));
        let needs = needs.map(|first| (address, first));
        for (first, then) in needs.chain(record.remove_after.iter().map(|first| (first, address))) {
            later.entry(first).and_modify(|later| later.push(then));
        }
    }
    let blocked = records()
        .zip(&*removals)
        .filter(|(_, old)| matches!(old.kind, RemovalKind::Blocked))
        .map(|((address, _), _)| address);
    let held = closure(blocked, |address| later.get(address).into_iter().flatten().copied());
    for old in removals.iter_mut().filter(|old| old.replaced_by.is_none() && held.contains(&old.address)) {
        old.kind = RemovalKind::Blocked;
    }
}
