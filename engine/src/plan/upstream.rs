//! What the work before a node means for it, and so whether a lookup can be believed at plan time.

use super::{Decision, Planned};
use crate::graph::Graph;
use crate::provider::PlannedChange;
use crate::{Action, Reason};

/// What the apply will do before some node.
#[derive(Clone, Copy, Default)]
pub(super) struct UpstreamChanges {
    /// Something is out of reach.
    pub blocked: bool,
    /// Something has work to do.
    pub changes: bool,
    /// Something may appear that is not there now.
    adds: bool,
    /// The nearest managed resource is recreated, so what stands in its name now is stale.
    renews: bool,
}

/// What planning made of a lookup.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sight {
    Found,
    Absent,
    Deferred,
}

/// What a lookup is read for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Input,
    /// A `when`, which cannot wait for the apply.
    Condition,
    /// It is skipped and only the stack's outputs read it, which is not worth a wait.
    Display,
}

impl UpstreamChanges {
    /// `after` gives the outlook that each prerequisite leaves.
    pub fn before(graph: &Graph, node: usize, after: impl Fn(usize) -> UpstreamChanges) -> UpstreamChanges {
        graph.dag.prerequisites(node).map(after).fold(UpstreamChanges::default(), |all, one| UpstreamChanges {
            blocked: all.blocked || one.blocked,
            changes: all.changes || one.changes,
            adds: all.adds || one.adds,
            renews: all.renews || one.renews,
        })
    }

    pub fn after(self, decision: &Decision) -> UpstreamChanges {
        match decision {
            Decision::Blocked => UpstreamChanges { blocked: true, ..self },
            Decision::Read(Sight::Deferred) => UpstreamChanges { changes: true, adds: true, ..self },
            Decision::Read(_) | Decision::Off | Decision::Share(_) => self,
            Decision::Leave => UpstreamChanges { renews: false, ..self },
            Decision::Manage(proposal) => match &proposal.intent {
                None => UpstreamChanges { renews: false, ..self },
                Some(intent) => {
                    UpstreamChanges { changes: true, adds: self.adds || adds(intent), renews: renews(intent), ..self }
                }
            },
        }
    }

    /// Whether a lookup can be taken at its word now. If it then moves, apply stops its readers.
    pub fn trusts(self, sight: Sight, purpose: Purpose) -> bool {
        purpose != Purpose::Input || !(self.renews || (self.adds && sight == Sight::Absent))
    }
}

fn renews(intent: &PlannedChange) -> bool {
    matches!(intent.action, Action::Create | Action::Replace) || intent.reasons.contains(&Reason::Incomplete)
}

/// Only a change that lists its objects, and creates none, is known to add nothing.
fn adds(intent: &PlannedChange) -> bool {
    let creates = intent.objects.iter().any(|change| change.action == Action::Create);
    renews(intent) || intent.deferred || intent.objects.is_empty() || creates
}

/// Whether edges that were inferred after the walk put some lookup's reading in doubt.
pub(super) fn doubts_a_reading(graph: &Graph, nodes: &[Planned], purposes: &[Purpose]) -> bool {
    let mut outlooks = vec![UpstreamChanges::default(); nodes.len()];
    graph.dag.sorted().into_iter().any(|node| {
        let before = UpstreamChanges::before(graph, node, |first| outlooks[first]);
        outlooks[node] = before.after(&nodes[node].decision);
        let Decision::Read(sight) = nodes[node].decision else { return false };
        sight != Sight::Deferred && !before.trusts(sight, purposes[node])
    })
}
