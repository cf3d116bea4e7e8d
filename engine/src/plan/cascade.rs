//! Works out what a plan's deletions do to the resources that remain: each affected one is recreated, or the plan is
//! refused.
//!
//! A "fact" is a string that one resource provides and others require, such as that a CRD or a namespace exists. A
//! "record" is a resource's entry in the state.

use std::collections::{BTreeSet, HashMap, HashSet};

use egs_state::{Resource, State};

use super::connections::recorded_cluster_id;
use super::matching::RecordMatch;
use super::{Decision, Planned, PlannedRemoval, RemovalKind};
use crate::graph::{FactIndex, Graph};
use crate::provider::{ObjectChange, Removal};
use crate::{Action, Diagnostic};

/// The parts of a plan from which the effects of its deletions are computed.
pub(super) struct Cascade<'a> {
    pub state: &'a State,
    pub graph: &'a Graph,
    pub nodes: &'a [Planned],
    pub matches: &'a [RecordMatch],
    pub removals: &'a [PlannedRemoval],
    pub index: &'a FactIndex,
    /// The UIDs of all objects that the plan deletes.
    pub deleted: HashSet<String>,
}

/// The deletion of an object that contains others, such as a namespace or a CRD.
struct DeletedContainer<'a> {
    /// The address of the resource that deletes the object.
    by: &'a str,
    /// Whether a whole resource is removed. A removal is a step of its own, so other steps can be ordered around it.
    is_removal: bool,
    /// Whether an operator or the cluster deletes the object, which happens even if another resource provides it.
    is_indirect: bool,
}

impl<'a> Cascade<'a> {
    /// Returns the nodes that must be removed too, and then created again.
    pub fn recreations(&self, warnings: &mut Vec<Diagnostic>) -> Result<BTreeSet<usize>, Vec<Diagnostic>> {
        let removed: HashSet<&String> = self.removals.iter().map(|old| &old.address).collect();
        let managed = (0..self.nodes.len()).filter(|node| matches!(self.nodes[*node].decision, Decision::Manage(_)));
        let node_of_record: HashMap<&String, usize> =
            managed.filter_map(|node| Some((self.matches[node].prior.as_ref()?, node))).collect();
        let (mut recreations, mut errors, containers) = (BTreeSet::new(), self.protected(), self.containers());

        // A resource that owns no objects, such as a command, has nothing to lose.
        let remaining = self
            .state
            .resources
            .iter()
            .filter(|(address, record)| !removed.contains(address) && !record.provider_data.objects.is_empty());
        for (address, record) in remaining {
            let (cluster_id, node) = (recorded_cluster_id(self.state, record), node_of_record.get(address).copied());
            let is_still_needed =
                |fact: &&String| node.is_none_or(|node| self.nodes[node].facts.requires.contains(fact));
            let is_taken = |fact: &&String| {
                containers.get(&(cluster_id, *fact)).is_some_and(|container| container.is_indirect)
                    && node.is_none_or(|node| self.nodes[node].facts.provides.contains(fact))
            };
            let facts = record.requires.iter().filter(is_still_needed).chain(record.provides.iter().filter(is_taken));
            let mut lost = facts.filter_map(|fact| Some((fact, containers.get(&(cluster_id, fact))?)));
            match (lost.find(|(_, container)| container.by != address), node) {
                (None, _) => {}
                (Some((fact, container)), Some(node))
                    if container.is_removal && self.index.is_provided(cluster_id, fact) =>
                {
                    _ = recreations.insert(node)
                }
                (Some((fact, DeletedContainer { by, .. })), _) => errors.push(
                    Diagnostic::error(format!("{by} would delete {fact}, and so destroy {address}, which stays"))
                        .help(format!("remove {address} too, or keep {by} as it is with `skip: true`")),
                ),
            }
        }

        // A namespace that existed before the stack has no record, but must still be recreated.
        for (node, planned) in self.nodes.iter().enumerate() {
            let RecordMatch { prior, recreate_reason, .. } = &self.matches[node];
            let is_idle = matches!(planned.decision, Decision::Manage(_)) && planned.change().is_none();
            let is_lost = |fact| {
                containers
                    .get(&(self.graph.cluster_ids[node].as_str(), fact))
                    .is_some_and(|it| it.is_indirect && it.is_removal)
            };
            if is_idle && prior.is_none() && recreate_reason.is_none() && planned.facts.provides.iter().any(is_lost) {
                recreations.insert(node);
            }
        }

        for trigger in self.removals.iter().filter(|old| old.uninstalls_dependents()).map(|old| &old.address) {
            let dependents = self.state.resources.iter().filter(|(_, record)| record.remove_after.contains(trigger));
            for (address, _) in dependents.filter(|(address, _)| !removed.contains(address)) {
                match node_of_record.get(address) {
                    Some(node) => _ = recreations.insert(*node),
                    None => errors.push(
                        Diagnostic::error(format!(
                            "removing {trigger} would uninstall {address}, which is left as it is"
                        ))
                        .help(format!("stop skipping {address}, add it to --target, or make its cluster reachable")),
                    ),
                }
            }
        }

        for (address, record, removal) in self.deleting_removals() {
            for first in record
                .remove_after
                .iter()
                .filter(|first| !removed.contains(first) && self.state.resources.contains_key(*first))
            {
                match node_of_record.get(first) {
                    Some(node) => _ = recreations.insert(*node),
                    None => warnings.push(
                        Diagnostic::warning(format!(
                            "{first} should be removed before {address}, but is left as it is"
                        ))
                        .help("it may be hard to remove later; stop skipping it, or add it to --target"),
                    ),
                }
            }
            let cluster_id = recorded_cluster_id(self.state, record);
            let is_missed =
                |fact: &&String| self.index.is_required(cluster_id, fact) && !self.index.is_provided(cluster_id, fact);
            if let Some(fact) =
                record.provides.iter().filter(is_missed).find(|fact| !removal.remaining_facts.contains(fact))
            {
                let warning =
                    Diagnostic::warning(format!("removing {address} takes away {fact}, which another resource uses"));
                warnings.push(warning.help("keep it in the config with `skip: true` to leave it in place"));
            }
        }
        if errors.is_empty() { Ok(recreations) } else { Err(errors) }
    }

    fn deleting_removals(&self) -> impl Iterator<Item = (&'a String, &'a Resource, &'a Removal)> {
        self.removals.iter().filter_map(|old| match &old.kind {
            RemovalKind::Remove(removal) if !removal.forget => {
                Some((&old.address, &self.state.resources[&old.address], removal))
            }
            _ => None,
        })
    }

    /// Returns the deleted containers, by cluster id and by the fact that each one provides.
    fn containers(&self) -> HashMap<(&'a str, &'a String), DeletedContainer<'a>> {
        let mut containers = HashMap::new();
        let mut add = |cluster_id, objects: &'a [ObjectChange], by, is_removal| {
            for change in objects.iter().filter(|change| change.is_destructive() && change.will_happen(&self.deleted)) {
                let Some(fact) = &change.contains else { continue };
                let is_indirect = change.indirect
                    || containers.get(&(cluster_id, fact)).is_some_and(|it: &DeletedContainer| it.is_indirect);
                containers.insert((cluster_id, fact), DeletedContainer { by, is_removal, is_indirect });
            }
        };
        for (address, record, removal) in self.deleting_removals() {
            add(recorded_cluster_id(self.state, record), &removal.objects, address.as_str(), true);
        }
        for (node, change) in
            self.nodes.iter().enumerate().filter_map(|(node, planned)| Some((node, planned.change()?)))
        {
            add(self.graph.cluster_ids[node].as_str(), &change.objects, self.graph.nodes[node].address.as_str(), false);
        }
        containers
    }

    /// Returns an error for each update that violates `protect`. A protected resource may not have an object replaced
    /// or lose data. If it is only a set of objects, as a manifest is, it may not lose any object.
    fn protected(&self) -> Vec<Diagnostic> {
        let refusal = |(node, planned): (usize, &Planned)| {
            let resource = &self.graph.nodes[node];
            let record = self.matches[node].prior.as_ref().and_then(|address| self.state.resources.get(address));
            let is_protected = resource.meta.protect || record.is_some_and(|record| record.protect);
            let is_guarded = |change: &&ObjectChange| {
                let is_member = change.is_destructive() && !change.indirect && resource.spec.identity_may_change;
                change.will_happen(&self.deleted)
                    && (change.action == Action::Replace || change.loses_data() || is_member)
            };
            let change = planned.change().filter(|_| is_protected)?.objects.iter().find(is_guarded)?;
            let why = change.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
            let error = Diagnostic::error(format!(
                "{} is protected, and this plan would {} its {}{why}",
                resource.address,
                change.action.as_str(),
                change.object
            ));
            Some(error.at(&resource.origin).help("undo that change, or first apply `protect: false` without it"))
        };
        self.nodes.iter().enumerate().filter_map(refusal).collect()
    }
}
