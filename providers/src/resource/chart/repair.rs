//! Plans a Helm release whose inputs are unchanged. Drift is detected without running Helm, and is repaired from the
//! release record without a new revision.

use std::collections::HashMap;

use async_trait::async_trait;
use egs_engine::provider::{Applied, Confirmation, Facts, Failure, Operation, PlanResponse, PlannedChange, Step};
use egs_engine::{Action, Diagnostic, Reason, Value};
use egs_state::{Object, ProviderData, Resource};
use serde_json::Value as Json;

use super::context::ReleaseContext;
use super::tracked::Tracked;
use super::{Details, crds, members, outputs};
use crate::cluster::get_metadata;
use crate::helm::{self, LatestRevision, Record};
use crate::object::{self, Desired};
use crate::resource::planned_change;
use crate::sync::{
    Deletions, Presence, Restarts, SyncPlan, Target, WriteSet, confirm_running, plan_sync, wait_until_ready,
};

/// A release that needs no upgrade.
pub(super) struct Installed {
    pub digest: String,
    /// The chart's version, where it is known without a download.
    pub version: Option<String>,
    pub objects: Vec<Object>,
    /// What the release provides and requires, from which the engine infers the order of the steps.
    pub facts: Facts,
    pub warnings: Vec<String>,
    pub adoption: Option<Adoption>,
}

/// The data for a release that is being adopted, and so has no state record (no entry in the state) yet.
pub(super) struct Adoption {
    pub record: Record,
    pub tracked: Tracked,
    pub crds: Vec<Desired>,
    pub notes: Vec<String>,
    /// The inputs whose digest a saved plan stores, to detect changes before it is applied.
    pub effective_inputs: Value,
}

impl Installed {
    pub fn as_recorded(prior: &Resource, version: Option<String>, warnings: Vec<String>) -> Installed {
        let facts = Facts { provides: prior.provides.clone(), requires: prior.requires.clone(), ..Facts::default() };
        let ProviderData { digest, objects, .. } = prior.provider_data.clone();
        Installed { digest, version, objects, facts, warnings, adoption: None }
    }
}

pub(super) async fn plan(
    mut ctx: ReleaseContext,
    latest: &LatestRevision,
    installed: Installed,
) -> Result<PlanResponse, Failure> {
    let Installed { digest, version, objects, mut facts, mut warnings, adoption } = installed;
    let (mut action, mut effective_inputs, mut found) = (Action::Update, Value::NULL, SyncPlan::default());
    let (mut record, mut crds) = (None, None);
    if let Some(adoption) = adoption {
        (action, effective_inputs, found.notes) = (Action::Adopt, adoption.effective_inputs, adoption.notes);
        (record, crds, ctx.details.tracked) = (Some(adoption.record), Some(adoption.crds), Some(adoption.tracked));
    }
    let ReleaseContext { cluster, request, release, options, .. } = &ctx;
    let api = cluster.api()?;
    let mut tracked = ctx.details.tracked.clone().unwrap_or_default();
    let (modified, crds_modified) = find_modified(&ctx, &objects, &tracked).await?;

    let mut readers = tracked.drift.readers.take().filter(|_| options.restarts);
    let (earlier, mut targets) = (readers.clone().unwrap_or_default(), Vec::new());
    if !modified.is_empty() || (options.restarts && readers.is_none()) {
        let record = match record {
            Some(record) => record,
            None => {
                let mut record = latest.record(api, release).await?;
                ctx.rescope(&mut record).await.map(|()| record)?
            }
        };
        readers = options.restarts.then(|| Restarts::readers(&record.objects));
        targets = stored_targets(&ctx, &record, &modified, ctx.details.tracked.as_ref(), &mut found).await?;
    }
    if crds_modified {
        crds = Some(ctx.crds().await?);
    }
    if let Some(crds) = crds {
        let crd_planner =
            crds::CrdPlanner { api, request, options, release, is_adopted: action == Action::Adopt, is_written: false };
        let (changed, note) = crd_planner.targets(crds, &mut tracked).await?;
        targets.extend(changed);
        // The note becomes a warning, since notes are not shown when nothing else changes.
        warnings.extend(note);
    }
    let mut sync_plan = plan_sync(api, request, options, targets, Deletions::default()).await?;
    sync_plan.merge(found);
    sync_plan.in_sync.iter().for_each(|(object, live)| tracked.drift.stamp(object, live, &request.key, options));
    let mut reasons = Vec::from_iter(
        (!sync_plan.changes.is_empty()).then(|| if sync_plan.has_drift() { Reason::Drift } else { Reason::Config }),
    );
    let mut restarts = Restarts::default();
    if let Some(readers) = readers {
        restarts = Restarts::plan(api, request, readers, &earlier, &mut sync_plan).await?;
        reasons.extend((!restarts.is_empty()).then_some(Reason::Secret));
    }
    tracked.drift.readers.clone_from(&restarts.readers);

    let is_repaired = reasons.contains(&Reason::Drift);
    if action == Action::Adopt {
        reasons = vec![Reason::Exists];
        show_as_adopted(&mut sync_plan, &objects);
    } else if latest.stack.as_ref() != Some(&cluster.stack) && reasons.is_empty() {
        // An adoption was interrupted before it had labelled the release with the stack's name.
        reasons.push(Reason::Incomplete);
    }

    facts.owns = object::ownership(&objects);
    let mut details =
        Details { repairing: !reasons.is_empty(), version, ..Details::of(request, Some(latest), tracked) };
    // A state record from an older egs does not say which fields are secret. Keep it so until the next render, or it
    // would seem to have no secrets.
    if ctx.details.tracked.is_none() {
        (details.tracked, details.crds) = (None, ctx.details.crds);
    }
    let provider_data = details.provider_data(&digest, objects);
    let outputs = outputs(release, Some(latest.revision));
    let mut response = PlanResponse { facts, warnings, ..PlanResponse::new(outputs, Some(provider_data.clone())) };
    if !reasons.is_empty() {
        sync_plan.notes.extend(is_repaired.then(|| "repaired without an upgrade, so no hook runs".into()));
        let repair = Repair {
            ctx,
            write_set: std::mem::take(&mut sync_plan.write_set).only_changes(),
            restarts,
            details,
            provider_data,
        };
        response.change =
            Some(PlannedChange { effective_inputs: Some(effective_inputs), ..planned_change(action, reasons, repair) });
    }
    Ok(sync_plan.report(response))
}

fn show_as_adopted(sync_plan: &mut SyncPlan, objects: &[Object]) {
    let updates = sync_plan.changes.iter_mut().filter(|change| change.action == Action::Update);
    updates.filter(|change| objects.contains(&change.object)).for_each(|change| change.action = Action::Adopt);
    let settled = sync_plan.in_sync.iter().filter(|(object, live)| !live.is_null() && objects.contains(object));
    sync_plan.changes.extend(settled.map(|(object, _)| object::change(Action::Adopt, object)));
}

/// Returns the objects that have changed since they were last in sync, with their live metadata, and whether any CRD
/// from `crds/` has changed.
async fn find_modified(
    ctx: &ReleaseContext,
    objects: &[Object],
    tracked: &Tracked,
) -> Result<(HashMap<Object, Option<Json>>, bool), Diagnostic> {
    let all: Vec<Object> = objects.iter().chain(tracked.crds_and_hooks()).cloned().collect();
    let live_objects = get_metadata(ctx.cluster.api()?, &all).await?;
    let (mut modified, mut crds_modified) = (HashMap::new(), false);
    for (object, live) in all.into_iter().zip(live_objects) {
        let is_unchanged = match &live {
            Some(live) => tracked.drift.is_unchanged(&object, live, &ctx.request.key, &ctx.options),
            None => tracked.expiring.contains(&object),
        };
        match tracked.crds.iter().find(|crd| crd.object == object) {
            Some(_) if !crds::are_upgraded(&ctx.request.config.inputs) => crds_modified |= live.is_none(),
            Some(crd) => crds_modified |= !is_unchanged || crd.digest.is_none(),
            None => modified.extend((!is_unchanged).then_some((object, live))),
        }
    }
    Ok((modified, crds_modified))
}

/// Returns the sync targets that restore the objects in `wanted` from the release record. `wanted` has the live
/// metadata of each object that exists.
async fn stored_targets(
    ctx: &ReleaseContext,
    record: &Record,
    wanted: &HashMap<Object, Option<Json>>,
    tracked: Option<&Tracked>,
    found: &mut SyncPlan,
) -> Result<Vec<Target>, Diagnostic> {
    let (texts, mut targets) = (members::known_secrets(&ctx.spec.values, Some(record)), Vec::new());
    for desired in record.objects.iter().chain(record.hooks.iter().filter(|hook| members::persists(hook))) {
        // Two hooks for different events may share a name. Only the one that ran is restored.
        let is_shadowed = record.hooks_run().any(|run| run.object == desired.object && run.body != desired.body);
        let Some(live) = wanted.get(&desired.object).filter(|_| !is_shadowed || !helm::is_hook(&desired.body)) else {
            continue;
        };
        let mut is_taken = false;
        if let Some(live) = live.as_ref().filter(|_| !helm::is_hook(&desired.body)) {
            match members::presence(ctx, &desired.object, live, true).await? {
                Ok(presence) => is_taken = presence == Presence::Taken,
                Err(error) => {
                    found.add_error(error);
                    continue;
                }
            }
        }
        let masks = members::recorded_masks(tracked, &desired.object, &texts);
        let tolerated = tracked.map(|tracked| tracked.drift.hook_edits(&desired.object)).unwrap_or_default();
        let target = members::stored(desired, &ctx.release, masks, live.is_some());
        targets.push(Target {
            tolerated,
            presence: if is_taken { Presence::Taken } else { target.presence },
            ..target
        });
    }
    Ok(targets)
}

/// The operation that repairs drift, restarts workloads whose Secrets changed, or labels an adopted release.
struct Repair {
    ctx: ReleaseContext,
    write_set: WriteSet,
    restarts: Restarts,
    details: Details,
    provider_data: ProviderData,
}

impl Repair {
    fn awaited(&self) -> Vec<Object> {
        self.write_set.objects().chain(self.restarts.workloads()).filter(|_| self.ctx.spec.wait).cloned().collect()
    }
}

#[async_trait]
impl Operation for Repair {
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let ReleaseContext { cluster, request, release, latest, options, .. } = &self.ctx;
        let (api, waiter) = (cluster.api()?, self.ctx.waiter(step));
        self.ctx.check_release_unchanged().await?;
        if let Some(latest) = latest.as_ref().filter(|latest| latest.stack.as_ref() != Some(&cluster.stack)) {
            latest.claim(api, release, &cluster.stack).await?;
        }
        let written = self.write_set.apply(api, step, &waiter).await?;
        crds::wait_until_served(api, crds::kinds_defined_by(&self.write_set), &waiter).await?;
        self.restarts.begin(api, &waiter).await?;
        let readers = self.restarts.finish(api, &request.key, &waiter).await?;
        wait_until_ready(api, &self.awaited(), options, &waiter).await?;
        let mut details = Details { repairing: false, ..self.details.clone() };
        if let Some(tracked) = &mut details.tracked {
            tracked.drift.readers = readers;
            written.iter().for_each(|(object, live)| tracked.drift.stamp(object, live, &request.key, options));
        }
        let provider_data = details.provider_data(&self.provider_data.digest, self.provider_data.objects.clone());
        Ok(Some(Applied { outputs: outputs(release, latest.as_ref().map(|latest| latest.revision)), provider_data }))
    }

    async fn confirm(&self, step: &Step<'_>) -> Result<Confirmation, Failure> {
        let ReleaseContext { cluster, options, .. } = &self.ctx;
        Ok(confirm_running(cluster.api()?, &self.awaited(), options, &self.ctx.waiter(step)).await?)
    }
}
