//! Checks a resource that is planned again during the apply against the preview that the user approved.

use crate::outcome::deleted_uids;
use crate::plan::Plan;
use crate::plan::deletions::{StepId, Steps};
use crate::provider::{Failure, ObjectChange, PlanResponse, PlannedChange};
use crate::{Action, Diagnostic};

/// Returns `actual` if it has no errors or blockers, and destroys nothing that the preview did not show.
pub(super) fn check_against_preview(
    plan: &Plan,
    node: usize,
    preview: &PlannedChange,
    mut actual: PlanResponse,
) -> Result<PlanResponse, Failure> {
    if let Some(error) = std::mem::take(&mut actual.errors).into_iter().reduce(Failure::and) {
        return Err(error);
    }
    let Some(planned_change) = actual.change.as_mut().filter(|it| it.objects.iter().any(ObjectChange::is_destructive))
    else {
        return Ok(actual);
    };
    let cluster_id = &plan.eval.graph.cluster_ids[node];
    let approved = Steps { eval: &plan.eval, state: &plan.state, nodes: &plan.nodes, removals: &plan.removals };
    planned_change.objects.retain(|change| !change.is_taken_over(|fact| plan.facts.is_provided(cluster_id, fact)));
    let deleted = deleted_uids(planned_change.objects.iter().chain(approved.changes()));
    planned_change.objects.retain(|change| change.will_happen(&deleted));

    for change in planned_change.objects.iter_mut().filter(|change| change.is_destructive() && change.needs_approval())
    {
        let covers = |shown: &&ObjectChange| {
            shown.object == change.object && (shown.action == Action::Delete || shown.action == change.action)
        };
        let verb = match preview.objects.iter().find(covers) {
            None => change.action.as_str(),
            Some(shown) if change.loses_data() && !shown.loses_data() => "lose the data of",
            Some(shown) => {
                // The approval covers the object with that UID, and not a later one with the same name.
                change.uid = shown.uid.clone().or(change.uid.take());
                continue;
            }
        };
        let error = format!("with its real values it would {verb} {}, which the plan did not show", change.object);
        return Err(Diagnostic::error(error).help("nothing was done to it; plan and apply again").into());
    }
    match approved
        .unresolved_blockers(StepId::Node(node), &planned_change.objects)
        .into_iter()
        .find(|blocker| !blocker.is_warning)
    {
        Some(blocker) => Err(blocker.diagnostic().into()),
        None => Ok(actual),
    }
}
