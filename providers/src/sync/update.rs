//! Plans the write of an object that already exists: an in-place update, a replacement, or no change.

use egs_engine::provider::ObjectChange;
use egs_engine::{Action, Diagnostic};
use serde_json::Value as Json;

use super::causes::ChangeCauses;
use super::object_plan::{CLIENT_SIDE, DryRunIssue, ObjectPlan, ObjectPlanner};
use super::repair::Repair;
use super::target::{LastApplied, Method, Origin, Presence, Target};
use super::{adoption, externally_managed};
use crate::cluster::{ApiError, ErrorKind, Verb, Write};
use crate::object::crd::check_stored_versions;
use crate::object::diff::{self, MergeMode, Pattern};
use crate::object::{self, CrdInfo, GroupKind};
use crate::os::words::join_limited;

/// Why a dry run did not confirm an in-place update.
enum UpdateBlocker {
    /// The update changes immutable fields, which the string names.
    Immutable(String),
    DryRunIssue(DryRunIssue),
}

fn immutable(error: &ApiError) -> Option<UpdateBlocker> {
    let fields = if error.fields().is_empty() { "a field".into() } else { join_limited(error.fields().to_vec(), 3) };
    (error.kind() == ErrorKind::Immutable).then_some(UpdateBlocker::Immutable(fields))
}

impl ObjectPlanner<'_> {
    /// Fills in `plan` for a live object: its expected result, its diff, and whether it must be replaced.
    pub async fn update(&self, plan: &mut ObjectPlan) -> Result<(), Diagnostic> {
        let mut others = self.fields_to_preserve(&plan.target, &plan.live).await;
        for (field, warning) in
            externally_managed::overwritten(&plan.target, &plan.live, self.options.extensions.overwritten)
        {
            plan.contradictions.extend(warning.filter(|_| !others.contains(&field)));
            others.push(field);
        }
        plan.preserved = if plan.target.overwrites_others() { Vec::new() } else { others.clone() };
        let (mut blocker, mut note) = (self.try_update(plan).await?, None);
        if let (Some(UpdateBlocker::DryRunIssue(DryRunIssue::SchemaViolation(_))), Some(target)) =
            (&blocker, plan.target.client_side())
        {
            (plan.target, plan.repair) = (target, None);
            blocker = self.try_update(plan).await?;
            note = blocker.is_none().then(|| CLIENT_SIDE.to_owned());
        }
        let ObjectPlan { target, live, after, preserved, repair, issue, .. } = plan;
        let object = &target.desired.object;
        let is_adopted = matches!(target.presence, Presence::Adopted | Presence::Taken);
        let mut change = object::change(if is_adopted { Action::Adopt } else { Action::Update }, object);
        if let Some(blocker) = blocker {
            *after = target.applied_to(live, preserved, MergeMode::Predicted);
            if let Some(repair) = repair {
                *after = repair.applied_to(target, live, after, preserved);
            }
            let (is_same, is_whole) = (matches!(target.last_applied, LastApplied::Same), target.overwrites_others());
            let is_kept = object::is_kept(live) || object::is_kept(&target.desired.body);
            let holds_data = change.holds_data || object::deletes_its_pvcs(live) || is_kept;
            // Such an object differs only by what admission control changed at its creation, and nobody has edited it
            // since.
            let is_satisfied = is_same && target.is_satisfied_by(live);
            match blocker {
                UpdateBlocker::Immutable(_) if target.origin == Origin::Hook => {}
                UpdateBlocker::Immutable(fields) if is_same && is_whole && (is_satisfied || holds_data) => {
                    let error = format!("`--force` would fail on {object}: it resets {fields}, which cannot change");
                    *issue = Some(DryRunIssue::SchemaViolation(
                        Diagnostic::error(error).help("give the chart the value that is live"),
                    ));
                }
                UpdateBlocker::Immutable(_) | UpdateBlocker::DryRunIssue(DryRunIssue::Unchecked(_)) if is_satisfied => {
                    *after = live.clone()
                }
                _ if is_satisfied && !is_whole => *after = live.clone(),
                UpdateBlocker::Immutable(fields) if is_same && holds_data => {
                    let warning = format!(
                        "{object} has drifted in {fields}, and is left as it is: reverting that would lose its data"
                    );
                    (*after, *issue) = (live.clone(), Some(DryRunIssue::UnrepairedDrift(Diagnostic::warning(warning))));
                }
                UpdateBlocker::Immutable(fields) if is_kept => {
                    let error = format!("{object} must be replaced to change {fields}, and is marked to be kept");
                    let help = "undo the change, or give the new object another name";
                    *issue = Some(DryRunIssue::Invalid(Diagnostic::error(error).help(help)));
                }
                UpdateBlocker::Immutable(fields) => {
                    change.action = Action::Replace;
                    change.note = Some(format!("{fields} cannot be changed in place"));
                    change.contains = CrdInfo::of(&target.desired).map(|it| it.fact().id()).or(change.contains);
                    *issue = self.try_creation(target, true).await?;
                }
                UpdateBlocker::DryRunIssue(found) => *issue = Some(found),
            }
        }
        if target.presence == Presence::Taken {
            json_patch::merge(after, &object::without_owner_markers(live, &target.desired.body));
            change.note = change.note.or(object::owner_of(live).map(|owner| format!("it is taken from {owner}")));
        } else if is_adopted
            && let Err(error) = adoption::check_crd_is_not_downgraded(object, live, after, self.options)
        {
            *issue = Some(DryRunIssue::Invalid(error));
        }
        let mut diff = diff::changes(live, after, &target.masks, &target.manager);
        diff.iter_mut().for_each(|field| _ = field.changed_by.take_if(|manager| target.is_successor_of(manager)));
        if !diff.is_empty() {
            let causes = ChangeCauses { target, live, others: &others, diff: &diff };
            change.drifted = !self.options.ignores_all_of(object) && causes.include_drift();
            change.server_set_paths = causes.server_set_paths(preserved);
            change.note = change.note.or_else(|| causes.side_effect()).or(note);
        }
        if change.action == Action::Replace {
            plan.expansion = self.expansion(plan).await?;
        }
        if plan.expansion.keeps_pods {
            change.note = Some("its claim templates cannot be changed in place; its pods and claims stay".into());
        }
        plan.change = (!diff.is_empty() || change.action != Action::Update).then_some(ObjectChange { diff, ..change });
        Ok(())
    }

    /// Returns the fields that keep their live values: the ignored ones, and those that other controllers manage.
    async fn fields_to_preserve(&self, target: &Target, live: &Json) -> Vec<Pattern> {
        let (object, count) = (&target.desired.object, &target.desired.body["spec"]["replicas"]);
        let is_rescaled = count.is_number() && *count != live["spec"]["replicas"];
        let externally_managed = externally_managed::fields(
            target,
            live,
            is_rescaled && externally_managed::is_autoscaled(self.api, object).await,
        );
        [self.options.ignored_fields(object), target.tolerated.clone(), externally_managed].concat()
    }

    /// Checks for immutable fields against the current schema of a CRD that is about to change. The answer is valid
    /// only if the CRD keeps its validation rules.
    async fn immutable_by_old_schema(&self, target: &Target, live: &Json, after: &Json) -> Option<UpdateBlocker> {
        let object = &target.desired.object;
        self.kinds_with_same_rules.get(&GroupKind::of(object))?;
        let body = diff::merge_patch(live, after);
        let write = Write { verb: Verb::Patch, manager: &target.manager, body, is_strict: false };
        immutable(&self.dry_run(target, self.api.dry_run(object, &write, false)).await.err()?)
    }

    /// Dry-runs the update if that is needed. If there is no blocker, `plan.after` is exact.
    async fn try_update(&self, plan: &mut ObjectPlan) -> Result<Option<UpdateBlocker>, Diagnostic> {
        let ObjectPlan { target, live, after, preserved, repair, .. } = plan;
        *after = target.applied_to(live, preserved, MergeMode::Exact);
        if after == live
            && matches!((target.method, &target.last_applied), (Method::Patch, _) | (Method::Apply, LastApplied::Same))
        {
            return Ok(None);
        }
        if let Err(error) = check_stored_versions(live, &target.desired.body) {
            return Ok(Some(UpdateBlocker::DryRunIssue(DryRunIssue::Invalid(error))));
        }
        *repair = Repair::if_needed(target, live, after, preserved);
        let repaired = repair.as_ref().map(|repair| repair.applied_to(target, live, after, preserved));
        if diff::changes_headless(repaired.as_ref().unwrap_or(after), live) {
            return Ok(Some(UpdateBlocker::Immutable("spec.clusterIP".into())));
        }
        if let Some(issue) = self.check_before_dry_run(target).await? {
            return Ok(Some(
                self.immutable_by_old_schema(target, live, after).await.unwrap_or(UpdateBlocker::DryRunIssue(issue)),
            ));
        }
        match self.dry_run_update(plan).await {
            Ok(answer) => plan.after = answer,
            Err(error) => {
                return Ok(Some(match immutable(&error) {
                    Some(blocker) => blocker,
                    None => UpdateBlocker::DryRunIssue(self.classify_error(&plan.target, &plan.live, error)?),
                }));
            }
        }
        Ok(None)
    }
}
