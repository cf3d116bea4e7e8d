//! Plans the write of an object that already exists: an in-place update, a replacement, or no change.

use egs_engine::provider::ObjectChange;
use egs_engine::{Action, Diagnostic};
use serde_json::Value as Json;

use super::causes::Causes;
use super::object_plan::{CLIENT_SIDE, DryRunIssue, ObjectPlan, ObjectPlanner};
use super::repair::Repair;
use super::target::{LastApplied, Method, Origin, Presence, Target};
use super::{adoption, externally_managed};
use crate::cluster::{ApiError, ErrorKind, Verb, Write};
use crate::object::crd::check_stored_versions;
use crate::object::diff::{self, MergeMode, Pattern};
use crate::object::{self, CrdInfo, GroupKind};
use crate::os::words::join_limited;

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
    pub async fn update(&self, forecast: &mut ObjectPlan) -> Result<(), Diagnostic> {
        let others = self.others_fields(&forecast.target, &forecast.live).await;
        forecast.preserved = if forecast.target.overwrites_others() { Vec::new() } else { others.clone() };
        let (mut setback, mut note) = (self.try_update(forecast).await?, None);
        if let (Some(UpdateBlocker::DryRunIssue(DryRunIssue::Unfit(_))), Some(target)) =
            (&setback, forecast.target.client_side())
        {
            (forecast.target, forecast.repair) = (target, None);
            setback = self.try_update(forecast).await?;
            note = setback.is_none().then(|| CLIENT_SIDE.to_owned());
        }
        let ObjectPlan { target, live, after, preserved, repair, doubt, .. } = forecast;
        let object = &target.desired.object;
        let is_adopted = matches!(target.presence, Presence::Adopted | Presence::Taken);
        let mut change = object::change(if is_adopted { Action::Adopt } else { Action::Update }, object);
        if let Some(setback) = setback {
            *after = target.onto(live, preserved, MergeMode::Predicted);
            if let Some(repair) = repair {
                *after = repair.onto(target, live, after, preserved);
            }
            let (is_same, is_whole) = (matches!(target.history, LastApplied::Same), target.overwrites_others());
            let is_kept = object::is_kept(live) || object::is_kept(&target.desired.body);
            let holds_data = change.holds_data || object::deletes_its_pvcs(live) || is_kept;
            // Such an object differs only by what admission control changed at its creation, and nobody has edited it
            // since.
            let is_met = is_same && target.is_met_by(live);
            match setback {
                UpdateBlocker::Immutable(_) if target.origin == Origin::Hook => {}
                UpdateBlocker::Immutable(fields) if is_same && is_whole && (is_met || holds_data) => {
                    let error = format!("`--force` would fail on {object}: it resets {fields}, which cannot change");
                    *doubt = Some(DryRunIssue::Unfit(
                        Diagnostic::error(error).help("give the chart the value that is live"),
                    ));
                }
                UpdateBlocker::Immutable(_) | UpdateBlocker::DryRunIssue(DryRunIssue::Unchecked(_)) if is_met => {
                    *after = live.clone()
                }
                _ if is_met && !is_whole => *after = live.clone(),
                UpdateBlocker::Immutable(fields) if is_same && holds_data => {
                    let warning =
                        format!("{object} has drifted in {fields}, and stays so: a repair would lose its data");
                    (*after, *doubt) = (live.clone(), Some(DryRunIssue::Left(Diagnostic::warning(warning))));
                }
                UpdateBlocker::Immutable(fields) if is_kept => {
                    let error = format!("{object} must be replaced to change {fields}, and is marked to be kept");
                    let help = "undo the change, or give the new object another name";
                    *doubt = Some(DryRunIssue::Wrong(Diagnostic::error(error).help(help)));
                }
                UpdateBlocker::Immutable(fields) => {
                    change.action = Action::Replace;
                    change.note = Some(format!("{fields} cannot be changed in place"));
                    change.contains = CrdInfo::of(&target.desired).map(|it| it.fact().id()).or(change.contains);
                    *doubt = self.try_creation(target, true).await?;
                }
                UpdateBlocker::DryRunIssue(found) => *doubt = Some(found),
            }
        }
        if target.presence == Presence::Taken {
            json_patch::merge(after, &object::without_owner_markers(live, &target.desired.body));
            change.note = change.note.or(object::owner_of(live).map(|owner| format!("it is taken from {owner}")));
        } else if is_adopted
            && let Err(error) = adoption::check_crd_is_not_downgraded(object, live, after, self.options)
        {
            *doubt = Some(DryRunIssue::Wrong(error));
        }
        let mut diff = diff::changes(live, after, &target.masks, &target.manager);
        diff.iter_mut().for_each(|field| _ = field.changed_by.take_if(|manager| target.succeeds(manager)));
        if !diff.is_empty() {
            let causes = Causes { target, live, others: &others, diff: &diff };
            change.drifted = !self.options.ignores_all_of(object) && causes.include_drift();
            change.server_set_paths = causes.server_set_paths(preserved);
            change.note = change.note.or_else(|| causes.side_effect()).or(note);
        }
        if change.action == Action::Replace {
            forecast.expansion = self.expansion(forecast).await?;
        }
        if forecast.expansion.keeps_pods {
            change.note = Some("its claim templates cannot be changed in place; its pods and claims stay".into());
        }
        forecast.change =
            (!diff.is_empty() || change.action != Action::Update).then_some(ObjectChange { diff, ..change });
        Ok(())
    }

    async fn others_fields(&self, target: &Target, live: &Json) -> Vec<Pattern> {
        let (object, count) = (&target.desired.object, &target.desired.body["spec"]["replicas"]);
        let is_rescaled = count.is_number() && *count != live["spec"]["replicas"];
        let rightful = externally_managed::fields(
            target,
            live,
            is_rescaled && externally_managed::is_autoscaled(self.api, object).await,
        );
        [self.options.ignored_fields(object), target.tolerated.clone(), rightful].concat()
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
    async fn try_update(&self, forecast: &mut ObjectPlan) -> Result<Option<UpdateBlocker>, Diagnostic> {
        let ObjectPlan { target, live, after, preserved, repair, .. } = forecast;
        *after = target.onto(live, preserved, MergeMode::Exact);
        if after == live
            && matches!((target.method, &target.history), (Method::Patch, _) | (Method::Apply, LastApplied::Same))
        {
            return Ok(None);
        }
        if let Err(error) = check_stored_versions(live, &target.desired.body) {
            return Ok(Some(UpdateBlocker::DryRunIssue(DryRunIssue::Wrong(error))));
        }
        *repair = Repair::if_needed(target, live, after, preserved);
        let repaired = repair.as_ref().map(|repair| repair.onto(target, live, after, preserved));
        if diff::changes_headless(repaired.as_ref().unwrap_or(after), live) {
            return Ok(Some(UpdateBlocker::Immutable("spec.clusterIP".into())));
        }
        if let Some(doubt) = self.untriable(target).await? {
            return Ok(Some(
                self.immutable_by_old_schema(target, live, after).await.unwrap_or(UpdateBlocker::DryRunIssue(doubt)),
            ));
        }
        match self.rehearse_update(forecast).await {
            Ok(answer) => forecast.after = answer,
            Err(error) => {
                return Ok(Some(match immutable(&error) {
                    Some(setback) => setback,
                    None => UpdateBlocker::DryRunIssue(self.doubt(&forecast.target, &forecast.live, error)?),
                }));
            }
        }
        Ok(None)
    }
}
