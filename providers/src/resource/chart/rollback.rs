//! Handles a failed install or upgrade: marks the revision as failed, and rolls it back if the config asks for that.

use std::collections::HashMap;

use egs_engine::provider::{Failure, ObjectChange, Step};
use egs_engine::{Action, Diagnostic};
use egs_state::{Object, ProviderData};

use super::apply::Rollout;
use super::context::ReleaseContext;
use super::deploy::Deploy;
use super::{Details, RevisionId, members, uninstall};
use crate::cluster::{Api, get_metadata};
use crate::helm::{LatestRevision, Record, Revision, RevisionStatus, Verb};
use crate::object::{self, ObjectKey};
use crate::sync::prune::{delete_all, keep_data_of};
use crate::sync::{Deletions, LastApplied, Restarts, Target, plan_sync, stuck_pods};

/// Whether the step's plan includes this action on the object.
fn did(step: &Step<'_>, action: Action, object: &Object) -> bool {
    step.objects.iter().any(|change| change.action == action && change.object == *object)
}

impl Deploy {
    /// Returns the number of the last revision that was deployed before this step.
    pub(super) fn rollback_target(&self) -> Option<u64> {
        self.history.base.filter(|_| self.ctx.latest.as_ref().is_some_and(|latest| latest.was_ever_deployed))
    }

    pub(super) async fn fail(&self, error: Diagnostic, mut failed: Revision, step: &Step<'_>) -> Failure {
        let mut error = self.without_secrets(error);
        let (Ok(api), spec) = (self.ctx.cluster.api(), &self.ctx.spec) else { return error.into() };
        let cause = error.message().lines().next().unwrap_or_default().to_owned();
        let subject = if self.ctx.is_upgrade { "Upgrade" } else { "Release" };
        let description = format!("{subject} {:?} failed: {cause}", self.ctx.release.name);
        let is_stored = failed.store_as(api, RevisionStatus::Failed, Some(&description)).await.is_ok();
        let undone = match self.rollback_target() {
            // No revision may follow a pending one, which the next run marks as failed.
            _ if !is_stored => Ok(None),
            Some(base) if spec.rolls_back => self.roll_back(api, base, &failed, &cause, step).await,
            None if spec.rolls_back => self.undo_install(api, &failed, step).await.map(|()| None),
            _ if spec.flags.cleans_up_on_failure && self.ctx.is_upgrade => {
                self.clean_up(api, step).await.map(|()| None)
            }
            _ => Ok(None),
        };
        let restored = undone.unwrap_or_else(|second| {
            error =
                self.without_secrets(error.clone().followed_by(&format!("and it could not be rolled back: {second}")));
            None
        });
        for object in self.write_set.restore(api).await {
            step.progress.warn(&format!("{object} was deleted to be replaced, and has been restored"));
        }
        Failure::from(error).rolled_back_to(restored)
    }

    /// Returns the deletions of the objects that only the failed revision has. No plan showed these deletions, so they
    /// exclude adopted objects, and any object with data that this step did not create.
    async fn additions(&self, api: &Api, step: &Step<'_>) -> Result<Vec<ObjectChange>, Diagnostic> {
        let was_there = |object: &Object| {
            did(step, Action::Adopt, object)
                || (object::holds_data(object) && !did(step, Action::Create, object))
                || self.history.objects.iter().any(|old| ObjectKey::of(old) == ObjectKey::of(object))
        };
        let new = Vec::from_iter(self.objects.iter().filter(|object| !was_there(object)).cloned());
        let live_objects =
            new.iter().zip(get_metadata(api, &new).await?).filter_map(|(object, live)| Some((object, live?)));
        let own = live_objects
            .filter(|(_, live)| object::release_of(live).as_ref() == Some(&self.ctx.release) && !object::is_kept(live));
        let deletion =
            |(object, live)| ObjectChange { uid: object::uid(&live), ..object::change(Action::Delete, object) };
        // The release's own namespace must stay, since it holds the release records.
        let is_home = |object: &Object| object::is_namespace(object) && object.name == self.ctx.release.namespace;
        let deletions = Vec::from_iter(own.filter(|(object, _)| !is_home(object)).map(deletion));
        let deleted = deletions.iter().map(|change| &change.object).chain(self.write_set.restorable());
        keep_data_of(api, deleted.collect(), &self.ctx.waiter(step)).await?;
        Ok(deletions)
    }

    /// Implements `--cleanup-on-fail`, which deletes the objects that the upgrade created.
    async fn clean_up(&self, api: &Api, step: &Step<'_>) -> Result<(), Diagnostic> {
        let additions = self.additions(api, step).await?;
        let created = additions.iter().filter(|change| did(step, Action::Create, &change.object));
        delete_all(api, created.collect(), &self.ctx.waiter(step)).await
    }

    async fn undo_install(&self, api: &Api, failed: &Revision, step: &Step<'_>) -> Result<(), Diagnostic> {
        let ReleaseContext { cluster, release, latest, .. } = &self.ctx;
        if latest.is_some() {
            step.progress.warn("the release was not rolled back, since it existed before and has no deployed revision");
            return Ok(());
        }
        let Some(latest) = LatestRevision::read(api, release).await?.filter(|latest| latest.uid == failed.uid()) else {
            return Ok(());
        };
        step.progress.set_status("rolling back");
        let (additions, waiter) = (self.additions(api, step).await?, self.ctx.waiter(step));
        let hooks = self.hook_runner(api, step, &waiter, &[], &[]);
        let revision = uninstall::begin(api, release, &cluster.stack, &latest, hooks.as_ref()).await?;
        delete_all(api, additions.iter().collect(), &waiter.restarted()).await?;
        uninstall::finish(api, release, revision, hooks.as_ref()).await?;
        step.progress.warn("the install has failed, and was uninstalled");
        Ok(())
    }

    /// Applies the stored manifest of `base` as a new revision. Returns the data that the state should store for the
    /// resource afterwards.
    async fn roll_back(
        &self,
        api: &Api,
        base: u64,
        failed: &Revision,
        cause: &str,
        step: &Step<'_>,
    ) -> Result<Option<ProviderData>, Diagnostic> {
        let ReleaseContext { cluster, request, release, latest, options, .. } = &self.ctx;
        step.progress.set_status("rolling back");
        let mut revision = Revision::read(api, release, base).await?;
        self.ctx.rescope(&mut revision.record).await?;
        let base = &revision.record.clone();
        let deletions = Deletions { objects: self.additions(api, step).await?, ..Deletions::default() };
        let targets = self.stored_targets(api, base, &failed.record).await?;
        let sync_plan = plan_sync(cluster.api()?, request, options, targets, deletions)
            .await
            .map_err(|failure| failure.diagnostic)?;
        let (write_set, changes) = sync_plan.into_write_set()?;
        let is_unapproved = |change: &&ObjectChange| {
            change.loses_data() && change.action == Action::Replace && !did(step, Action::Replace, &change.object)
        };
        if let Some(change) = changes.iter().find(is_unapproved) {
            return Err(Diagnostic::error(format!("that would lose the data of {}", change.object)));
        }

        let (waiter, runtime_secrets) = (self.ctx.waiter(step), self.ctx.runtime_secrets());
        revision.renumber(failed.number() + 1, Verb::Rollback);
        let labels = latest.as_ref().map(|latest| latest.labels.clone()).unwrap_or_default();
        revision.create(api, Verb::Rollback, &cluster.stack, &labels, &waiter).await?;
        let awaited = Vec::from_iter(base.objects.iter().map(|desired| desired.object.clone()));
        // This step created these stuck pods itself, so no plan could have listed them for approval.
        let stuck_pods = stuck_pods(api, &awaited, |set| did(step, Action::Update, set)).await;
        let step = Step { objects: &changes, ..*step };
        let rollout = Rollout {
            ctx: &self.ctx,
            verb: Verb::Rollback,
            step: &step,
            hooks: self.hook_runner(api, &step, &waiter, &[], &runtime_secrets),
            write_set: &write_set,
            pruned: changes.iter().filter(|change| change.action == Action::Delete && !change.indirect).collect(),
            restarts: &Restarts::default(),
            stuck_pods: &stuck_pods,
            awaited: &awaited,
            stored_values: &base.values,
            description: &format!("Rollback to {}", base.revision),
        };
        if let Err(error) = rollout.run(&mut revision, &waiter).await {
            // A failure to update the release record is ignored, so that the rollback's own error is reported.
            let _ = revision.store_as(api, RevisionStatus::Failed, Some("Rollback failed")).await;
            return Err(error);
        }
        rollout.prune_data(&waiter).await?;
        step.progress.warn(&format!("the upgrade has failed, and was rolled back to revision {}", base.revision));
        let note =
            format!("revision {} failed, and was rolled back to revision {}: {cause}", failed.number(), base.revision);
        Ok(self.previous_provider_data(&revision, note).await)
    }

    async fn stored_targets(&self, api: &Api, base: &Record, failed: &Record) -> Result<Vec<Target>, Diagnostic> {
        let ReleaseContext { release, spec, .. } = &self.ctx;
        let objects = Vec::from_iter(base.objects.iter().map(|desired| desired.object.clone()));
        let mut bodies: HashMap<_, _> = failed.objects.iter().map(|it| (ObjectKey::of(&it.object), &it.body)).collect();
        let (texts, tracked) = (members::known_secrets(&spec.values, Some(base)), self.tracked.lock().await.clone());
        let mut targets = Vec::new();
        for (desired, live) in base.objects.iter().zip(get_metadata(api, &objects).await?) {
            if live.as_ref().is_some_and(|live| members::is_taken_over(live, release)) {
                continue;
            }
            let last_applied = match bodies.remove(&ObjectKey::of(&desired.object)) {
                Some(body) if *body != desired.body => {
                    LastApplied::Was(members::with_ownership_metadata(body.clone(), release))
                }
                _ => LastApplied::Same,
            };
            let masks = members::recorded_masks(Some(&tracked), &desired.object, &texts);
            let target = members::stored(desired, release, masks, live.is_some());
            targets.push(Target {
                last_applied,
                tolerated: tracked.drift.hook_edits(&desired.object),
                is_strict: false,
                ..target
            });
        }
        Ok(targets)
    }

    /// Returns the data that the state stored before this step, updated for the new revision. Returns `None` if that
    /// data does not describe the revision that was restored.
    async fn previous_provider_data(&self, revision: &Revision, note: String) -> Option<ProviderData> {
        let ReleaseContext { request, latest, details, .. } = &self.ctx;
        let prior = request.prior.as_ref().filter(|prior| prior.status == egs_state::Status::Applied)?;
        let mut details =
            Some(details.clone()).filter(|details| details.seen == latest.as_ref().map(RevisionId::from))?;
        if let Some(tracked) = &mut details.tracked {
            tracked.keep_leftovers_of(&*self.tracked.lock().await);
        }
        let seen = Some(RevisionId { revision: revision.number(), uid: revision.uid().to_owned() });
        Some(
            Details { seen, rollback: Some(note), ..details }
                .provider_data(&prior.provider_data.digest, prior.provider_data.objects.clone()),
        )
    }
}
