//! Summarises the changes that come before a resource, which decide whether a lookup's result can be trusted at plan
//! time.

use super::{Decision, Planned};
use crate::graph::Graph;
use crate::provider::PlannedChange;
use crate::{Action, Reason};

/// What the apply will do before it reaches a node of the graph.
#[derive(Clone, Copy, Default)]
pub(super) struct UpstreamChanges {
    /// Whether a prerequisite is on an unreachable cluster.
    pub blocked: bool,
    /// Whether a prerequisite has work to do.
    pub changes: bool,
    /// Whether objects may appear that do not exist now.
    adds: bool,
    /// Whether the nearest managed prerequisite is created or recreated, so that its current live objects are stale.
    recreates: bool,
}

/// The result of a lookup at plan time.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LookupResult {
    Found,
    Absent,
    Deferred,
}

/// What a lookup's result is used for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Input,
    /// A `when` reads the result, and cannot wait for the apply.
    Condition,
    /// The lookup is skipped and only the stack's outputs read it, which is not worth a wait.
    Display,
}

impl UpstreamChanges {
    /// Combines the changes before `node`. `after` returns the changes up to and including one prerequisite.
    pub fn before(graph: &Graph, node: usize, after: impl Fn(usize) -> UpstreamChanges) -> UpstreamChanges {
        graph.dag.prerequisites(node).map(after).fold(UpstreamChanges::default(), |all, one| UpstreamChanges {
            blocked: all.blocked || one.blocked,
            changes: all.changes || one.changes,
            adds: all.adds || one.adds,
            recreates: all.recreates || one.recreates,
        })
    }

    pub fn after(self, decision: &Decision) -> UpstreamChanges {
        match decision {
            Decision::Blocked => UpstreamChanges { blocked: true, ..self },
            Decision::Read(LookupResult::Deferred) => UpstreamChanges { changes: true, adds: true, ..self },
            Decision::Read(_) | Decision::Disabled | Decision::Share(_) => self,
            Decision::Skipped => UpstreamChanges { recreates: false, ..self },
            Decision::Manage(response) => match &response.change {
                None => UpstreamChanges { recreates: false, ..self },
                Some(planned_change) => UpstreamChanges {
                    changes: true,
                    adds: self.adds || adds(planned_change),
                    recreates: recreates(planned_change),
                    ..self
                },
            },
        }
    }

    /// Whether a lookup's result can be used at plan time. If it changes later, the apply fails the resources that read
    /// it.
    pub fn trusts(self, result: LookupResult, purpose: Purpose) -> bool {
        purpose != Purpose::Input || !(self.recreates || (self.adds && result == LookupResult::Absent))
    }
}

fn recreates(planned_change: &PlannedChange) -> bool {
    matches!(planned_change.action, Action::Create | Action::Replace)
        || planned_change.reasons.contains(&Reason::Incomplete)
}

/// Whether the change may create objects. Only a change that lists its objects, and creates none, is known not to.
fn adds(planned_change: &PlannedChange) -> bool {
    let creates = planned_change.objects.iter().any(|change| change.action == Action::Create);
    recreates(planned_change) || planned_change.deferred || planned_change.objects.is_empty() || creates
}

/// Whether edges that were inferred after planning mean that some lookup's result can no longer be trusted.
pub(super) fn has_untrusted_lookup(graph: &Graph, nodes: &[Planned], purposes: &[Purpose]) -> bool {
    let mut upstream_of = vec![UpstreamChanges::default(); nodes.len()];
    graph.dag.sorted().into_iter().any(|node| {
        let before = UpstreamChanges::before(graph, node, |first| upstream_of[first]);
        upstream_of[node] = before.after(&nodes[node].decision);
        let Decision::Read(result) = nodes[node].decision else { return false };
        result != LookupResult::Deferred && !before.trusts(result, purposes[node])
    })
}
