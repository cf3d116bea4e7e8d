//! Looks at the deletions of all resources together: which dependent objects are deleted by cascade, what blocks a
//! deletion, and under which resource the plan shows each object.

use std::collections::{HashMap, HashSet};

use egs_state::State;

use super::connections::recorded_cluster_id;
use super::{Change, EvalContext, Planned, PlannedRemoval, RemovalKind};
use crate::provider::{Blocker, ObjectChange, drop_surviving_dependents};
use crate::{Action, Diagnostic, redact};

/// A step of the plan, as an index into the graph's nodes or into the removals.
#[derive(Clone, Copy)]
pub(crate) enum StepId {
    Node(usize),
    Removal(usize),
}

/// A view of the object changes of all steps.
pub(crate) struct Steps<'a> {
    pub eval: &'a EvalContext,
    pub state: &'a State,
    pub nodes: &'a [Planned],
    pub removals: &'a [PlannedRemoval],
}

impl<'a> Steps<'a> {
    fn all(&self) -> impl Iterator<Item = (StepId, &'a [ObjectChange])> {
        let writes =
            self.nodes.iter().enumerate().filter_map(|(at, it)| Some((StepId::Node(at), &it.change()?.objects[..])));
        writes
            .chain(self.removals.iter().enumerate().filter_map(|(at, old)| Some((StepId::Removal(at), old.shown()?.2))))
    }

    pub fn changes(&self) -> impl Iterator<Item = &'a ObjectChange> {
        self.all().flat_map(|(_, changes)| changes)
    }

    fn cluster_id(&self, step: StepId) -> &str {
        match step {
            StepId::Node(node) => &self.eval.graph.cluster_ids[node],
            StepId::Removal(at) => recorded_cluster_id(self.state, &self.state.resources[&self.removals[at].address]),
        }
    }

    /// Whether `then` cannot start until `first` has finished.
    fn precedes(&self, first: StepId, then: StepId) -> bool {
        let leads = |first: usize, then: usize| first != then && self.eval.graph.dag.leads(first, then);
        match (first, then) {
            (StepId::Node(first), StepId::Node(then)) => leads(first, then),
            (StepId::Node(first), StepId::Removal(at)) => {
                self.removals[at].replaced_by.is_some_and(|it| leads(first, it))
            }
            (StepId::Removal(at), StepId::Node(then)) => {
                self.removals[at].replaced_by.is_some_and(|successor| successor == then || leads(successor, then))
            }
            (StepId::Removal(first), StepId::Removal(then)) => {
                self.removals[then].dependents.contains(&self.removals[first].address)
            }
        }
    }

    /// Returns the first unresolved blocker of each change in `own`, which are the changes of `step`. A blocker is
    /// resolved by a change on the same cluster that does not wait for `step`.
    pub fn unresolved_blockers<'b>(&self, step: StepId, own: &'b [ObjectChange]) -> Vec<&'b Blocker> {
        if own.iter().all(|change| change.blockers.is_empty()) {
            return Vec::new();
        }
        let in_time = self
            .all()
            .filter(|(other, _)| self.cluster_id(*other) == self.cluster_id(step) && !self.precedes(step, *other));
        // Objects that are deleted with another resource's namespace go too late to resolve a blocker.
        let containers = containers(self.changes());
        let others = in_time.flat_map(|(_, changes)| changes).filter(|change| !is_contained(change, &containers));
        let mut by_object: HashMap<_, Vec<&ObjectChange>> = HashMap::new();
        own.iter().chain(others).for_each(|change| by_object.entry(&change.object).or_default().push(change));
        let resolves = |user: &ObjectChange, blocked: &ObjectChange| match user.action {
            Action::Delete => true,
            // A plain deletion runs after the replacement exists, and the replacement may use the blocked object again.
            Action::Replace if blocked.indirect || blocked.action == Action::Replace => true,
            _ => user.stops_using.contains(&blocked.object),
        };
        let unresolved_blockers = |blocked: &'b ObjectChange| {
            blocked.blockers.iter().find(|blocker| {
                !blocker
                    .resolved_by
                    .iter()
                    .filter_map(|user| by_object.get(user))
                    .flatten()
                    .any(|user| resolves(user, blocked))
            })
        };
        own.iter().filter_map(unresolved_blockers).collect()
    }
}

/// Drops the deletion of each dependent object that has a surviving owner. Returns the errors and warnings for blocked
/// deletions.
pub(super) fn resolve(
    eval: &EvalContext,
    state: &State,
    nodes: &mut [Planned],
    removals: &mut [PlannedRemoval],
) -> Vec<Diagnostic> {
    let writes = nodes.iter_mut().filter_map(|planned| Some(&mut planned.change_mut()?.objects));
    let deletions = removals.iter_mut().filter_map(|old| match &mut old.kind {
        RemovalKind::Remove(removal) => Some(&mut removal.objects),
        _ => None,
    });
    drop_surviving_dependents(writes.chain(deletions).collect());

    let (steps, mut found) = (Steps { eval, state, nodes, removals }, Vec::new());
    for (step, changes) in steps.all() {
        found.extend(steps.unresolved_blockers(step, changes).into_iter().map(|blocker| match step {
            StepId::Node(node) => {
                let resource = &eval.graph.nodes[node];
                let diagnostic = redact::scrub(blocker.diagnostic(), &eval.secrets_of(node, &nodes[node].inputs));
                diagnostic.at(&resource.origin).within(&resource.address)
            }
            StepId::Removal(at) => blocker.diagnostic().within(&removals[at].address),
        }));
    }
    found
}

/// Leaves each deleted object in only one change: the one that deletes it directly, or else the one that deletes its
/// owner, or else the one that deletes its namespace or CRD.
pub(super) fn show_once(changes: &mut [Change]) {
    let all = || changes.iter().flat_map(|change| &change.objects).filter(|change| change.is_destructive());
    let containers: HashSet<String> = containers(all()).into_iter().map(str::to_owned).collect();
    let containers = containers.iter().map(String::as_str).collect();
    let distance = |change: &ObjectChange| (change.indirect, is_contained(change, &containers));
    let mut nearest = HashMap::new();
    for (uid, change) in all().filter_map(|change| Some((change.uid.clone()?, change))) {
        let (least, holds_data) = nearest.entry(uid).or_insert((distance(change), false));
        (*least, *holds_data) = (distance(change).min(*least), *holds_data || change.holds_data);
    }
    let mut seen = HashSet::new();
    for change in changes {
        change.objects.retain_mut(|change| match change.uid.as_ref().and_then(|uid| nearest.get_key_value(uid)) {
            Some((uid, (least, holds_data))) if change.is_destructive() => {
                change.holds_data = *holds_data;
                !change.indirect || (distance(change) == *least && seen.insert(uid))
            }
            _ => true,
        });
    }
}

/// Returns the UIDs of the namespaces and CRDs among `changes`.
fn containers<'a>(changes: impl Iterator<Item = &'a ObjectChange>) -> HashSet<&'a str> {
    changes.filter(|change| change.contains.is_some()).filter_map(|change| change.uid.as_deref()).collect()
}

fn is_contained(change: &ObjectChange, containers: &HashSet<&str>) -> bool {
    change.deleted_with.iter().any(|uid| containers.contains(uid.as_str()))
}
