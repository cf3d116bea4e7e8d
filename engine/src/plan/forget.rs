//! Plans what the config lists under `forget`: the state record and the ownership marks are removed, and no object is.

use std::sync::Arc;

use async_trait::async_trait;
use egs_state::{Resource, State};

use super::connections::recorded_cluster_id;
use super::matching::RecordPlan;
use super::{Connections, PlanOptions, PlannedRemoval, RemovalKind};
use crate::graph::FactIndex;
use crate::provider::{Applied, ClusterHandle, Failure, Operation, Removal, Step};
use crate::{Address, Config, Diagnostic, Reason};

/// Marks the listed records as kept. The rest of the plan then takes care not to delete their objects, even by cascade.
pub(super) fn set_aside(config: &Config, state: &State, record_plan: &mut RecordPlan) {
    for address in state.resources.keys() {
        if config.forget.contains(&address.as_str().into()) && record_plan.kept.insert(address.clone()) {
            record_plan.forgotten.insert(address.clone());
        }
    }
}

/// Returns the records that this run forgets. They include each implied namespace that only they use, which the next
/// plan would otherwise delete. `orphans` are the records that the run removes.
pub(super) fn records<'a>(
    config: &Config,
    state: &'a State,
    record_plan: &RecordPlan,
    orphans: &[&String],
    index: &FactIndex,
    options: &PlanOptions,
) -> Result<Vec<&'a String>, Vec<Diagnostic>> {
    let known = Vec::from_iter(state.resources.keys().map(|address| Address::from(address.as_str())));
    let mut errors = config.forget.misspellings(&known, &Vec::from_iter(orphans.iter().map(|it| it.as_str().into())));
    errors.extend(record_plan.forgotten.iter().filter(|it| record_plan.replaced.contains_key(*it)).map(|address| {
        Diagnostic::error(format!("`{address}` is under `forget`, and this plan would replace it"))
            .help("forget it first, and add its successor in a later change")
    }));
    if !errors.is_empty() {
        return Err(errors);
    }
    let (listed, others): (Vec<_>, Vec<_>) =
        state.resources.iter().filter(|(address, _)| !orphans.contains(address)).partition(|(address, record)| {
            record_plan.forgotten.contains(*address) && options.covers_record(address, record)
        });
    let is_used_by = |implied: &Resource, users: &[(&String, &Resource)]| {
        let mut near =
            users.iter().filter(|(_, it)| recorded_cluster_id(state, it) == recorded_cluster_id(state, implied));
        near.any(|(_, user)| user.requires.iter().any(|fact| implied.provides.contains(fact)))
    };
    let is_left_over = |(address, record): &&(&String, &Resource)| {
        let is_required = |fact: &String| index.is_required(recorded_cluster_id(state, record), fact);
        record.implied
            && !record_plan.rewritten.contains(*address)
            && is_used_by(record, &listed)
            && !is_used_by(record, &others)
            && !record.provides.iter().any(is_required)
    };
    Ok(listed.iter().chain(others.iter().filter(is_left_over)).map(|(address, _)| *address).collect())
}

pub(super) fn removal(address: &str, state: &State, connections: &Connections) -> PlannedRemoval {
    let record = &state.resources[address];
    let kind = match connections.get(&record.cluster) {
        _ if connections.is_gone(&record.cluster) => RemovalKind::Forget,
        None => RemovalKind::Blocked,
        Some(connected) => RemovalKind::Remove(Removal {
            forget: true,
            uninstalls_dependents: false,
            remaining_facts: record.provides.clone(),
            notes: Vec::new(),
            objects: Vec::new(),
            effects: Vec::new(),
            operation: Arc::new(Disown { handle: connected.handle.clone(), record: record.clone() }),
        }),
    };
    PlannedRemoval {
        address: address.to_owned(),
        reason: Reason::Forget,
        replaced_by: None,
        kind,
        dependents: Vec::new(),
    }
}

struct Disown {
    handle: Arc<dyn ClusterHandle>,
    record: Resource,
}

#[async_trait]
impl Operation for Disown {
    async fn run(&self, _: &Step<'_>) -> Result<Option<Applied>, Failure> {
        if self.record.cluster.is_some() {
            self.handle.disown(&self.record).await?;
        }
        Ok(None)
    }
}
