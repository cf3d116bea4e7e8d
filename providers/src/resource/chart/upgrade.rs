//! Plans the install or upgrade of a Helm release, by comparing the rendered objects with the live ones.

use std::sync::Arc;
use std::time::Duration;

use egs_engine::provider::{Facts, Failure, PlanResponse, PlannedChange, VersionChange};
use egs_engine::{Action, Diagnostic, Reason, Value};
use egs_state::Object;
use futures::future::OptionFuture;

use super::context::ReleaseContext;
use super::deploy::Deploy;
use super::history::ReleaseHistory;
use super::members::{self, MANAGER};
use super::preview::Preview;
use super::targets::TargetBuilder;
use super::{Details, crds, early, facts, outputs, recovery, scrubbed, summary};
use crate::helm::{Mode, Package, PackedRevision, Record, Rendered, Revision, Status};
use crate::object::{self, CrdInfo, Fact, Packed};
use crate::resource::planned_change;
use crate::sync::{Deletions, Origin, Restarts, SyncPlan, plan_sync};

/// A rendered chart that is to be installed or upgraded, with the reasons why.
pub(super) struct Upgrade {
    pub action: Action,
    pub reasons: Vec<Reason>,
    pub package: Arc<Package>,
    /// The digest of the chart, values and flags. `None` while some values are known only after apply.
    pub digest: Option<String>,
    pub preview: Preview,
    pub warning: Option<String>,
}

pub(super) async fn plan(ctx: ReleaseContext, upgrade: Upgrade) -> Result<PlanResponse, Failure> {
    let Upgrade { action, mut reasons, package, digest, mut preview, warning } = upgrade;
    let ReleaseContext { cluster, request, release, latest, spec, options, .. } = &ctx;
    let api = cluster.api()?;
    let mut history = ReleaseHistory::read(&ctx).await?;
    rescope(&ctx, &mut preview, &mut history).await?;
    history.add_recorded_objects(request.prior.as_ref(), &preview.rendered.objects);
    let unreadable = history.check_stays_readable(&preview.rendered.crds).err();
    let objects: Vec<Object> = preview.rendered.objects.iter().map(|desired| desired.object.clone()).collect();
    let mut facts = facts_of(&ctx, &preview, &objects);

    let (rendered, mut tracked) = (&preview.rendered, ctx.details.tracked.clone().unwrap_or_default());
    tracked.record_leftovers(&rendered.objects, rendered.hooks.iter().chain(&rendered.delete_hooks));
    let is_written = cluster.early_results.crds(release).map(|written| tracked.crds = written).is_some();
    let crd_planner =
        crds::CrdPlanner { api, request, options, release, is_adopted: action == Action::Adopt, is_written };
    let (mut targets, crd_note) = crd_planner.targets(std::mem::take(&mut preview.rendered.crds), &mut tracked).await?;
    let (found, unannotated, taken, preexisting_namespaces) = Default::default();
    let mut members = TargetBuilder {
        ctx: &ctx,
        history: &history,
        tracked: &mut tracked,
        found,
        unannotated,
        taken,
        preexisting_namespaces,
    };
    targets.extend(members.targets(&preview).await?);
    let TargetBuilder { mut found, unannotated, taken, preexisting_namespaces, .. } = members;
    facts.takes_over = taken;
    let secrets = Value::list(targets.iter().map(|target| target.masks.hidden(&target.desired.body)));
    // Until the step has finished, the state must still list the objects that it will delete.
    let removed = found.changes.iter().filter(|change| change.action == Action::Delete).map(|change| &change.object);
    let recorded = Vec::from_iter(objects.iter().chain(removed).cloned());
    let deletions = Deletions { objects: std::mem::take(&mut found.changes), ..Deletions::default() };
    let mut sync_plan = plan_sync(api, request, options, targets, deletions).await?;
    let mut write_set = std::mem::take(&mut sync_plan.write_set);
    let crds = write_set.split_off(Origin::Manifest);

    let early_record = early::record(&ctx, &preview, &package)?;
    let hooks_done = recovery::hooks_done(&history, &preview.rendered.hooks);
    sync_plan.notes.splice(0..0, summary::notes(spec, &package, history.record.as_ref()));
    let version = history.record.as_ref().and_then(|old| VersionChange::between(&old.chart_version, &package.version));
    sync_plan.notes.extend(preview.notes.iter().cloned().chain(crd_note));
    sync_plan.notes.extend(early_record.is_some().then(|| early::NOTE.into()));
    sync_plan.merge(found);
    unreadable
        .filter(|_| crds::are_upgraded(&request.config.inputs))
        .into_iter()
        .for_each(|error| sync_plan.add_error(error));
    sync_plan
        .notes
        .extend(latest.as_ref().and_then(recovery::note).into_iter().chain(recovery::note_on_hooks(&hooks_done)));
    if action == Action::Adopt && digest.is_none() {
        sync_plan.notes.push("if its real values render what is installed, it is adopted without an upgrade".into());
    }
    let is_unowned = !unannotated.is_empty() && !cluster.run.helm().await?.can_take_ownership;
    let unserved = Vec::from_iter(crds::unserved(api, &preview.rendered.objects).await?.into_iter().cloned());
    let is_pending = latest.as_ref().is_some_and(|latest| matches!(latest.status, Status::Interrupted(_)));
    let needs_preparing = is_unowned || is_pending || !unserved.is_empty();
    let revision = revision(&ctx, &mut preview, !crds.is_empty(), needs_preparing, &mut sync_plan).await;
    let rendered = &preview.rendered;
    let due = rendered.hooks.iter().filter(|hook| hooks_done.iter().all(|(_, done)| *done != hook.object));
    sync_plan.effects.extend(summary::hook_effects(due, ctx.verb()));
    if reasons.contains(&Reason::Drift) {
        note_external_helm_change(&mut sync_plan, latest.is_some(), history.record.as_ref(), reasons.len() == 1);
    } else if sync_plan.has_drift() && action == Action::Update {
        reasons.push(Reason::Drift);
    }
    let mut restarts = Restarts::default();
    if options.restarts {
        let earlier = tracked.drift.readers.take().unwrap_or_default();
        restarts = Restarts::plan(api, request, Restarts::readers(&rendered.objects), &earlier, &mut sync_plan).await?;
    }
    tracked.drift.readers.clone_from(&restarts.readers);
    for (object, live) in
        sync_plan.in_sync.iter().filter(|(object, _)| tracked.crds.iter().any(|crd| crd.object == *object))
    {
        tracked.drift.stamp(object, live, &request.key, options);
    }
    let follows_a_failure = spec.wait && latest.as_ref().is_some_and(|latest| latest.status != Status::Deployed);
    let stuck_pods = if follows_a_failure { sync_plan.plan_stuck_pods(api, &objects).await } else { Vec::new() };
    show_generated_names(&preview, &mut sync_plan);

    let templated_crds = write_set.split_off_crds_of(&unserved);
    let (digest, hooks) = (digest.unwrap_or_default(), Packed::new(&rendered.hooks));
    let provider_data = Some(Details::of(request, latest.as_ref(), tracked.clone()).provider_data(&digest, recorded));
    let (outputs, deferred) = (outputs(release, None), revision.is_err());
    let cost = Duration::from_secs(if spec.wait { 10 } else { 3 }) + members::cost_of(&rendered.hooks);
    let effective_inputs = Some(spec.effective_inputs(&request.config.inputs, &package));
    let mut warnings = spec.warnings(&request.config.inputs, &package);
    warnings.extend(warning);
    warnings
        .extend(rendered.repeated.iter().map(|it| format!("the chart renders {it} twice, and the last one counts")));
    let deploy = Deploy {
        ctx,
        package,
        digest,
        revision,
        objects,
        hooks,
        hooks_done,
        early_record,
        unannotated,
        preexisting_namespaces,
        crds: crds.into(),
        templated_crds,
        write_set,
        stuck_pods,
        history: history.summary(),
        restarts,
        tracked: tracked.into(),
        secrets,
    };
    let change =
        Some(PlannedChange { version, deferred, cost, effective_inputs, ..planned_change(action, reasons, deploy) });
    Ok(sync_plan.report(PlanResponse { change, facts, warnings, ..PlanResponse::new(outputs, provider_data) }))
}

/// Returns the release's facts: what it provides and requires, from which the engine infers the order of the steps.
fn facts_of(ctx: &ReleaseContext, preview: &Preview, objects: &[Object]) -> Facts {
    // A new Service has its address before its pods are ready, so dependents can read it during the step. In an upgrade
    // the Service already exists, so finding it would not show that it is up to date.
    let is_new_service =
        |object: &&Object| ctx.latest.is_none() && (&*object.api_version, &*object.kind) == ("v1", "Service");
    Facts {
        provided_on_write: objects.iter().filter(is_new_service).map(Fact::object).map(Fact::id).collect(),
        owns: object::ownership(objects),
        affected_by: preview.affected_by.clone(),
        ..facts(&ctx.release, &preview.rendered)
    }
}

/// Returns the release record that the step will store. An error means that the plan is only a preview, and that the
/// chart is planned again during apply.
///
/// `needs_preparing` says that Helm's dry run is blocked by something that the step itself will fix.
async fn revision(
    ctx: &ReleaseContext,
    preview: &mut Preview,
    writes_crds: bool,
    needs_preparing: bool,
    sync_plan: &mut SyncPlan,
) -> Result<PackedRevision, Diagnostic> {
    let (ReleaseContext { request, latest, spec, .. }, rendered) = (ctx, &mut preview.rendered);
    let packed = OptionFuture::from(rendered.revision.take().map(Revision::pack)).await.transpose()?;
    if let Some(Err(error)) = packed.as_ref().map(PackedRevision::check_size) {
        sync_plan.add_error(error);
    }
    if preview.looks_up && (rendered.mode == Mode::ClientOnly || (request.has_upstream_changes && latest.is_some())) {
        sync_plan.notes.push("what its templates look up is known only during apply".into());
    }
    // The render may be outdated if earlier writes can change what the templates look up. A first install also waits
    // for APIs that an earlier step's operator may add, which no plan can predict.
    let may_be_outdated = ((request.has_upstream_changes || writes_crds)
        && (preview.looks_up || preview.uses_other_apis))
        || (request.has_upstream_changes && latest.is_none() && !preview.affected_by.is_empty());
    let error = match (packed, rendered.dry_run_error.take()) {
        (Some(revision), _) if !may_be_outdated => return Ok(revision),
        (_, Some(error)) => scrubbed(error, spec).help("correct the values or the chart"),
        (_, None) => {
            let error = Diagnostic::error("the cluster does not yet serve all that the chart needs");
            return Err(error.help("plan and apply again"));
        }
    };
    let may_pass = request.has_upstream_changes || writes_crds || needs_preparing;
    if !may_pass && !sync_plan.has_errors() {
        sync_plan.add_error(error.clone());
    }
    Err(error)
}

fn show_generated_names(preview: &Preview, sync_plan: &mut SyncPlan) {
    let named = sync_plan.changes.iter_mut().map(|change| &mut change.object);
    for object in named.chain(sync_plan.effects.iter_mut().map(|effect| &mut effect.object)) {
        if let Some(name) = preview.names.get(object) {
            object.name.clone_from(name);
        }
    }
}

/// Drops the skipped CRDs, and corrects every object's namespace according to whether its kind is namespaced.
pub(super) async fn rescope(
    ctx: &ReleaseContext,
    preview: &mut Preview,
    history: &mut ReleaseHistory,
) -> Result<(), Failure> {
    let Rendered { crds, objects, hooks, delete_hooks, install_hooks, .. } = &mut preview.rendered;
    crds.retain(|crd| ctx.spec.creates_crds && !ctx.spec.skips(crd));
    let definitions: Vec<CrdInfo> = crds.iter().chain(&*objects).filter_map(CrdInfo::of).collect();
    let rendered = [crds, objects, hooks, delete_hooks, install_hooks].into_iter().flatten();
    let mut names: Vec<(Object, String)> = preview.names.drain().collect();
    let everything = rendered.chain(history.all_mut()).map(|desired| &mut desired.object);
    let everything = everything.chain(names.iter_mut().map(|(object, _)| object)).collect();
    crate::cluster::rescope(ctx.cluster.api()?, &definitions, everything).await?;
    preview.names.extend(names);
    Ok(())
}

/// Notes that someone has run Helm on the release outside egs. If that is the only reason for the upgrade, every change
/// is marked as drift caused by Helm.
fn note_external_helm_change(sync_plan: &mut SyncPlan, exists: bool, record: Option<&Record>, is_all: bool) {
    sync_plan.notes.push(match record {
        None if exists => "the release was reinstalled outside egs".into(),
        None => "the release was uninstalled outside egs".into(),
        Some(record) if record.is_rollback => {
            format!("the release was rolled back outside egs, as revision {}", record.revision)
        }
        Some(_) => "the release was upgraded outside egs".to_owned(),
    });
    for change in sync_plan.changes.iter_mut().filter(|_| is_all && record.is_some()) {
        change.drifted = true;
        for field in &mut change.diff {
            field.changed_by.get_or_insert_with(|| MANAGER.into());
        }
    }
}
