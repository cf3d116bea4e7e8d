//! The operation that installs or upgrades a Helm release during apply.
//!
//! The operation has an *early phase*, which the engine runs before all inputs are known. The early phase writes the
//! chart's CRDs and, with `early_hooks`, runs its pre-install hooks.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use egs_engine::provider::{Applied, Confirmation, Failure, ObjectChange, Operation, Step};
use egs_engine::{Action, Diagnostic, Value};
use egs_state::Object;
use serde_json::Value as Json;
use tokio::sync::Mutex;

use super::apply::{Rollout, deletes_data};
use super::context::ReleaseContext;
use super::history::HistorySummary;
use super::hooks::{HookRunner, hide_stored};
use super::tracked::Tracked;
use super::{Details, RevisionId, baseline, members, outputs, recovery, scrubbed};
use crate::cluster::{Api, Waiter, get_metadata};
use crate::helm::{Event, Package, PackedRevision, Revision, RevisionStatus, Status, Verb};
use crate::object::{self, Desired, Packed};
use crate::sync::{Restarts, StuckPod, WriteSet, approved_pods, confirm_running};

/// A planned install or upgrade.
pub(super) struct Deploy {
    pub ctx: ReleaseContext,
    pub package: Arc<Package>,
    /// The digest of the chart, values and flags, which the state stores to detect changes.
    pub digest: String,
    /// The release record from Helm's dry run. An error says why there is none yet, in which case the plan is only a
    /// preview.
    pub revision: Result<PackedRevision, Diagnostic>,
    pub objects: Vec<Object>,
    pub hooks: Packed<Vec<Desired>>,
    /// The hooks that an earlier, failed install has already run.
    pub hooks_done: Vec<(Event, Object)>,
    /// With `early_hooks`, the release record under which the hooks run in the early phase.
    pub early_record: Option<Revision>,
    /// The objects that already exist without this release's ownership annotations.
    pub unannotated: Vec<Object>,
    /// The namespaces in `unannotated` that existed before the release, and so must never be deleted with it.
    pub preexisting_namespaces: Vec<Object>,
    /// The CRDs from `crds/` that are not yet written.
    pub crds: Mutex<WriteSet>,
    /// The CRDs from `templates/` whose kinds must be served before Helm's dry run can succeed.
    pub templated_crds: WriteSet,
    /// The release's objects to write.
    pub write_set: WriteSet,
    /// The pods from a failed rollout that block their replacements, and so are deleted.
    pub stuck_pods: Vec<StuckPod>,
    pub history: HistorySummary,
    pub restarts: Restarts,
    /// The data that the state stores to detect drift and to clean up later.
    pub tracked: Mutex<Tracked>,
    /// The values of all masked fields, which errors must not show.
    pub secrets: Value,
}

#[async_trait]
impl Operation for Deploy {
    fn has_early_phase(&self) -> bool {
        self.early_record.is_some() || self.crds.try_lock().is_ok_and(|crds| !crds.is_empty())
    }

    fn early_phase_cost(&self) -> Duration {
        members::cost_of(&self.early_hooks())
    }

    fn early_phase_requires(&self) -> Vec<String> {
        object::facts([].into_iter(), &self.early_hooks()).requires
    }

    async fn early_phase(&self, step: &Step<'_>) -> Result<(), Failure> {
        self.write_crds(step).await?;
        self.run_early_hooks(step).await
    }

    fn must_prepare(&self) -> bool {
        self.revision.is_err()
    }

    async fn prepare(&self, step: &Step<'_>) -> Result<(), Failure> {
        Ok(self.prepare_for_dry_run(step).await.map_err(|error| self.without_secrets(error))?)
    }

    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let ReleaseContext { cluster, request, release, latest, spec, .. } = &self.ctx;
        let (api, waiter) = (cluster.api()?, self.ctx.waiter(step));
        let packed = self.revision.as_ref().map_err(Diagnostic::clone)?;
        self.check_no_edits_since_plan(api).await?;
        self.write_crds(step).await?;
        let mut revision = packed.unpack()?;
        self.ctx.rescope(&mut revision.record).await?;
        if let Some(latest) = latest.as_ref().filter(|latest| latest.status != Status::Deployed) {
            recovery::resume(api, release, latest, &self.hooks_to_clear(), &waiter).await?;
        }
        let waiter = waiter.restarted();
        let pruned = self.deletions(api, step, &waiter).await?;
        self.mark_preexisting_namespaces(api, &waiter).await?;

        let (early_hooks, stuck_pods) = (self.completed_early_hooks(step), approved_pods(&self.stuck_pods, step));
        self.begin(api, &mut revision, &waiter).await?;
        let done = [
            self.hooks_done.clone(),
            early_hooks.iter().map(|it| (Event::Pre(Verb::Install), it.object.clone())).collect(),
        ];
        let (done, runtime_secrets) = (done.concat(), self.ctx.runtime_secrets());
        let default_description = if self.ctx.is_upgrade { "Upgrade complete" } else { "Install complete" };
        let rollout = Rollout {
            ctx: &self.ctx,
            verb: self.ctx.verb(),
            step,
            hooks: self.hook_runner(api, step, &waiter, &done, &runtime_secrets),
            write_set: &self.write_set,
            pruned,
            restarts: &self.restarts,
            stuck_pods: &stuck_pods,
            awaited: self.awaited(),
            stored_values: &self.history.values,
            description: spec.flags.description.as_deref().unwrap_or(default_description),
        };
        let outcome = match rollout.run(&mut revision, &waiter).await {
            Ok(outcome) => outcome,
            Err(error) => return Err(self.fail(error, revision, step).await),
        };

        rollout.prune_data(&waiter).await?;
        let mut tracked = self.tracked.lock().await.clone();
        tracked.drift.readers = outcome.readers;
        baseline::record_live_state(self, &revision.record, outcome.written, &early_hooks, &mut tracked, step.progress)
            .await?;
        let seen = Some(RevisionId { revision: revision.number(), uid: revision.uid().to_owned() });
        let version = Some(self.package.version.clone());
        let provider_data = Details { seen, version, ..Details::of(request, None, tracked) }
            .provider_data(&self.digest, self.objects.clone());
        Ok(Some(Applied { outputs: outputs(release, Some(revision.number())), provider_data }))
    }

    async fn confirm(&self, step: &Step<'_>) -> Result<Confirmation, Failure> {
        let ReleaseContext { cluster, release, options, next_revision, .. } = &self.ctx;
        let api = cluster.api()?;
        let error = match confirm_running(api, self.awaited(), options, &self.ctx.waiter(step)).await {
            Ok(confirmation) => return Ok(confirmation),
            Err(error) => hide_stored(error, &self.history.values),
        };
        // The previous revision cannot be restored once its data has been deleted.
        if step.objects.iter().any(deletes_data) {
            return Err(self.without_secrets(error).into());
        }
        let reopen = async {
            // As in Helm, a failed upgrade leaves the previous revision marked as deployed, and the next upgrade starts
            // from that.
            if let Some(base) = self.rollback_target() {
                let mut base = Revision::read(api, release, base).await?;
                base.store_as(api, RevisionStatus::Deployed, None).await?;
            }
            Revision::read(api, release, *next_revision).await
        };
        match reopen.await {
            Ok(revision) => Err(self.fail(error, revision, step).await),
            Err(second) => {
                Err(self.without_secrets(error.followed_by(&format!("and its record stays as it is: {second}"))).into())
            }
        }
    }
}

impl Deploy {
    fn awaited(&self) -> &[Object] {
        if self.ctx.spec.wait { &self.objects } else { &[] }
    }

    /// Removes secret values from an error.
    pub(super) fn without_secrets(&self, error: Diagnostic) -> Diagnostic {
        egs_engine::scrub(scrubbed(error, &self.ctx.spec), &self.secrets)
    }

    /// Returns the hook runner, or `None` with `--no-hooks`.
    pub(super) fn hook_runner<'a>(
        &'a self,
        api: &'a Api,
        step: &'a Step<'a>,
        waiter: &'a Waiter<'a>,
        done: &'a [(Event, Object)],
        runtime_secrets: &'a [Object],
    ) -> Option<HookRunner<'a>> {
        let (flags, stored_values): (_, &Json) = (&self.ctx.spec.flags, &self.history.values);
        let is_strict = flags.validates_objects() && !self.ctx.options.tolerates_refusals;
        (!flags.no_hooks).then_some(HookRunner { api, step, waiter, done, runtime_secrets, stored_values, is_strict })
    }

    pub(super) fn hooks_to_clear(&self) -> Vec<Desired> {
        let is_done = |hook: &Desired| self.hooks_done.iter().any(|(_, done)| *done == hook.object);
        self.hooks.unpack().into_iter().filter(|hook| !self.ctx.is_runtime_secret(hook) && !is_done(hook)).collect()
    }

    /// Stores the revision as pending. If hooks ran in the early phase, the revision replaces the release record that
    /// they ran under.
    pub(super) async fn begin(
        &self,
        api: &Api,
        revision: &mut Revision,
        waiter: &Waiter<'_>,
    ) -> Result<(), Diagnostic> {
        let ReleaseContext { cluster, release, latest, spec, next_revision, is_upgrade, .. } = &self.ctx;
        revision.renumber(*next_revision, self.ctx.verb());
        revision.set_server_side(!spec.flags.replaces_objects() || !is_upgrade);
        if let Some(uid) = cluster.early_results.take_record(release) {
            revision.set_uid(&uid);
            return revision.store_as(api, RevisionStatus::Pending(self.ctx.verb()), Some("Begun by egs")).await;
        }
        let labels = latest.as_ref().map(|latest| latest.labels.clone()).unwrap_or_default();
        revision.create(api, self.ctx.verb(), &cluster.stack, &labels, waiter).await?;
        match spec.flags.history_max().filter(|_| *is_upgrade) {
            Some(most) => revision.trim_history(api, most).await,
            None => Ok(()),
        }
    }

    /// Returns the planned deletions, after checking that the objects are still as the plan saw them.
    async fn deletions<'a>(
        &self,
        api: &Api,
        step: &Step<'a>,
        waiter: &Waiter<'_>,
    ) -> Result<Vec<&'a ObjectChange>, Diagnostic> {
        let pruner = &self.write_set.pruner;
        let mut to_delete = pruner.recheck(api, step.objects, |change| change.action == Action::Delete, waiter).await?;
        pruner.recheck_namespaces(api, step.objects, &mut to_delete, waiter).await?;
        // Before a hook is recreated, its dependents may have to be detached.
        let hooks = self.hooks.unpack();
        let is_hook = |change: &ObjectChange| {
            change.action == Action::Replace && hooks.iter().any(|hook| hook.object == change.object)
        };
        pruner.recheck(api, step.objects, is_hook, waiter).await?;
        Ok(to_delete)
    }

    pub(super) async fn check_no_edits_since_plan(&self, api: &Api) -> Result<(), Diagnostic> {
        self.ctx.check_release_unchanged().await?;
        self.ctx.spec.check_chart_is_unchanged(&self.ctx.cluster.run, &self.package).await?;
        self.write_set.check_no_edits_since_plan(api).await?;
        self.check_names_are_free(api).await
    }

    /// Fails if someone else has created one of the new objects since the plan. Server-side apply would take the object
    /// over, and a destroy would later delete it.
    async fn check_names_are_free(&self, api: &Api) -> Result<(), Diagnostic> {
        let ReleaseContext { cluster, release, .. } = &self.ctx;
        let absent = Vec::from_iter(self.write_set.absent_objects().cloned());
        for (object, live) in absent.iter().zip(get_metadata(api, &absent).await?) {
            let is_ours = |live: &Json| match object::release_of(live) {
                Some(owner) => owner == *release,
                None => object::is_applied_by(live, &cluster.stack) || object::is_crd(object),
            };
            if live.is_some_and(|live| !is_ours(&live)) {
                let error = Diagnostic::error(format!("{object} was created by someone else since the plan"));
                return Err(error.help("it was not touched; plan and apply again"));
            }
        }
        Ok(())
    }
}
