//! Works out what a plan's deletions do to the resources that remain: each affected one is recreated, or the plan is
//! refused.
//!
//! A "fact" is a string that one resource provides and others require, such as that a CRD or a namespace exists. A
//! "record" is a resource's entry in the state.

use std::collections::{BTreeSet, HashMap, HashSet};

use egs_state::{Resource, State};

use super::matching::Candidate;
use super::sites::recorded_place;
use super::{Decision, Planned, PlannedRemoval, RemovalKind};
use crate::graph::{FactIndex, Graph};
use crate::provider::{ObjectChange, Removal};
use crate::{Action, Diagnostic};

/// The parts of a plan from which the effects of its deletions are computed.
pub(super) struct Fallout<'a> {
    pub state: &'a State,
    pub graph: &'a Graph,
    pub nodes: &'a [Planned],
    pub candidates: &'a [Candidate],
    pub doomed: &'a [PlannedRemoval],
    pub index: &'a FactIndex,
    /// The UIDs of all objects that the plan deletes.
    pub deleted: HashSet<String>,
}

/// The deletion of an object that contains others, such as a namespace or a CRD.
struct Loss<'a> {
    /// The address of the resource that deletes the object.
    by: &'a str,
    /// Whether a whole resource is removed. A removal is a step of its own, so other steps can be ordered around it.
    is_removal: bool,
    /// Whether an operator or the cluster deletes the object, which happens even if another resource provides it.
    is_indirect: bool,
}

impl<'a> Fallout<'a> {
    /// Returns the nodes that must be removed too, and then created again.
    pub fn renewals(&self, warnings: &mut Vec<Diagnostic>) -> Result<BTreeSet<usize>, Vec<Diagnostic>> {
        let going: HashSet<&String> = self.doomed.iter().map(|old| &old.address).collect();
        let managed = (0..self.nodes.len()).filter(|node| matches!(self.nodes[*node].decision, Decision::Manage(_)));
        let planners: HashMap<&String, usize> =
            managed.filter_map(|node| Some((self.candidates[node].same.as_ref()?, node))).collect();
        let (mut renewals, mut errors, losses) = (BTreeSet::new(), self.protected(), self.losses());

        // A resource that owns no objects, such as a command, has nothing to lose.
        let staying = self
            .state
            .resources
            .iter()
            .filter(|(address, record)| !going.contains(address) && !record.provider_data.objects.is_empty());
        for (address, record) in staying {
            let (place, node) = (recorded_place(self.state, record), planners.get(address).copied());
            let is_still_needed =
                |fact: &&String| node.is_none_or(|node| self.nodes[node].facts.requires.contains(fact));
            let is_taken = |fact: &&String| {
                losses.get(&(place, *fact)).is_some_and(|loss| loss.is_indirect)
                    && node.is_none_or(|node| self.nodes[node].facts.provides.contains(fact))
            };
            let facts = record.requires.iter().filter(is_still_needed).chain(record.provides.iter().filter(is_taken));
            let mut lost = facts.filter_map(|fact| Some((fact, losses.get(&(place, fact))?)));
            match (lost.find(|(_, loss)| loss.by != address), node) {
                (None, _) => {}
                (Some((fact, loss)), Some(node)) if loss.is_removal && self.index.is_provided(place, fact) => {
                    _ = renewals.insert(node)
                }
                (Some((fact, Loss { by, .. })), _) => errors.push(
                    Diagnostic::error(format!("{by} would delete {fact}, and so destroy {address}, which stays"))
                        .help(format!("remove {address} too, or keep {by} as it is with `skip: true`")),
                ),
            }
        }

        // A namespace that existed before the stack has no record, but must still be recreated.
        for (node, planned) in self.nodes.iter().enumerate() {
            let Candidate { same, renewed, .. } = &self.candidates[node];
            let is_idle = matches!(planned.decision, Decision::Manage(_)) && planned.change().is_none();
            let is_lost = |fact| {
                losses.get(&(self.graph.places[node].as_str(), fact)).is_some_and(|it| it.is_indirect && it.is_removal)
            };
            if is_idle && same.is_none() && renewed.is_none() && planned.facts.provides.iter().any(is_lost) {
                renewals.insert(node);
            }
        }

        for trigger in self.doomed.iter().filter(|old| old.uninstalls_dependents()).map(|old| &old.address) {
            let dependents = self.state.resources.iter().filter(|(_, record)| record.remove_after.contains(trigger));
            for (address, _) in dependents.filter(|(address, _)| !going.contains(address)) {
                match planners.get(address) {
                    Some(node) => _ = renewals.insert(*node),
                    None => errors.push(
                        Diagnostic::error(format!(
                            "removing {trigger} would uninstall {address}, which is left as it is"
                        ))
                        .help(format!(
                            "stop skipping {address}, take it into the targets, or bring its cluster in reach"
                        )),
                    ),
                }
            }
        }

        for (address, record, removal) in self.removals() {
            for first in record
                .remove_after
                .iter()
                .filter(|first| !going.contains(first) && self.state.resources.contains_key(*first))
            {
                match planners.get(first) {
                    Some(node) => _ = renewals.insert(*node),
                    None => warnings.push(
                        Diagnostic::warning(format!(
                            "{first} should be removed before {address}, but is left as it is"
                        ))
                        .help("it may be hard to remove later; stop skipping it, or take it into the targets"),
                    ),
                }
            }
            let place = recorded_place(self.state, record);
            let is_missed =
                |fact: &&String| self.index.is_required(place, fact) && !self.index.is_provided(place, fact);
            if let Some(fact) =
                record.provides.iter().filter(is_missed).find(|fact| !removal.remaining_facts.contains(fact))
            {
                let warning =
                    Diagnostic::warning(format!("removing {address} takes away {fact}, which another resource uses"));
                warnings.push(warning.help("keep it in the config with `skip: true` to leave it in place"));
            }
        }
        if errors.is_empty() { Ok(renewals) } else { Err(errors) }
    }

    fn removals(&self) -> impl Iterator<Item = (&'a String, &'a Resource, &'a Removal)> {
        self.doomed.iter().filter_map(|old| match &old.fate {
            RemovalKind::Remove(removal) if !removal.forget => {
                Some((&old.address, &self.state.resources[&old.address], removal))
            }
            _ => None,
        })
    }

    /// Returns the deleted containers, by cluster id and by the fact that each one provides.
    fn losses(&self) -> HashMap<(&'a str, &'a String), Loss<'a>> {
        let mut losses = HashMap::new();
        let mut add = |place, objects: &'a [ObjectChange], by, is_removal| {
            for change in objects.iter().filter(|change| change.is_destructive() && change.will_happen(&self.deleted)) {
                let Some(fact) = &change.contains else { continue };
                let is_indirect = change.indirect || losses.get(&(place, fact)).is_some_and(|it: &Loss| it.is_indirect);
                losses.insert((place, fact), Loss { by, is_removal, is_indirect });
            }
        };
        for (address, record, removal) in self.removals() {
            add(recorded_place(self.state, record), &removal.objects, address.as_str(), true);
        }
        for (node, intent) in
            self.nodes.iter().enumerate().filter_map(|(node, planned)| Some((node, planned.change()?)))
        {
            add(self.graph.places[node].as_str(), &intent.objects, self.graph.nodes[node].address.as_str(), false);
        }
        losses
    }

    /// Returns an error for each update that violates `protect`. A protected resource may not have an object replaced
    /// or lose data. If it is only a set of objects, as a manifest is, it may not lose any object.
    fn protected(&self) -> Vec<Diagnostic> {
        let refusal = |(node, planned): (usize, &Planned)| {
            let resource = &self.graph.nodes[node];
            let record = self.candidates[node].same.as_ref().and_then(|address| self.state.resources.get(address));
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
