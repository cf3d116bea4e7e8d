//! Uninstalls a Helm release: runs the pre-delete hooks, deletes the objects, runs the post-delete hooks, and deletes
//! the release records.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use egs_engine::provider::{Applied, Failure, ObjectChange, Operation, Step};
use egs_engine::{Action, Diagnostic};
use egs_state::Object;
use serde_json::Value as Json;

use super::hooks::HookRunner;
use super::{members, recovery};
use crate::cluster::{Api, Waiter, get_metadata};
use crate::helm::{self, Event, LatestRevision, Release, Revision, RevisionStatus, Status, Verb};
use crate::object::{self, Desired};
use crate::resource::ClusterContext;
use crate::sync::prune::{DeletePhase, Teardown};

/// How long to wait for an uninstall that someone else has started.
const OTHER_UNINSTALL_TIMEOUT: Duration = Duration::from_secs(60);

/// A planned uninstall.
pub(super) struct Uninstall {
    pub cluster: ClusterContext,
    pub release: Release,
    /// The latest revision at plan time.
    pub latest: Option<LatestRevision>,
    /// The objects of the latest revision.
    pub stored: Vec<Object>,
    /// The values of the latest revision, which errors must not show.
    pub values: Json,
    /// The delete hooks. `None` if hooks are turned off.
    pub hooks: Option<Vec<Desired>>,
    /// Deletes the objects in a safe order.
    pub teardown: Teardown,
}

#[async_trait]
impl Operation for Uninstall {
    fn has_early_phase(&self) -> bool {
        self.teardown.has_early_phase()
    }

    async fn early_phase(&self, step: &Step<'_>) -> Result<(), Failure> {
        self.current(self.cluster.api()?).await?;
        self.teardown.early_phase(step).await
    }

    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let api = self.cluster.api()?;
        self.wait_for_other_uninstall(api, step).await?;
        let is_uninstalled = self.latest.is_some() && self.current(api).await?.is_none();
        let (mut own, others): (Vec<_>, Vec<_>) =
            self.teardown.recheck(step).await?.into_iter().partition(|change| self.stored.contains(&change.object));
        members::drop_taken_over(api, &self.release, &mut own).await?;
        let to_delete = [own, others].concat();

        self.teardown.custom_resources(&to_delete, step).await?;
        if let Some(latest) = self.current(api).await? {
            self.uninstall(api, &latest, &to_delete, step).await?;
        }
        let leftovers = self.delete_hooks_left(api).await?;
        let rest = leftovers
            .iter()
            .chain(to_delete.into_iter().filter(|it| leftovers.iter().all(|hook| hook.object != it.object)));
        self.teardown.rest(&Vec::from_iter(rest), step).await?;
        self.teardown.follow_uninstaller(is_uninstalled, step).await?;
        Ok(None)
    }
}

impl Uninstall {
    /// Returns the deletions of the objects that the delete hooks have left behind.
    async fn delete_hooks_left(&self, api: &Api) -> Result<Vec<ObjectChange>, Diagnostic> {
        let hooks = self
            .hooks
            .iter()
            .flatten()
            .filter(|hook| !object::holds_data(&hook.object) && !object::is_kept(&hook.body));
        let hooks: Vec<Object> = hooks.map(|hook| hook.object.clone()).collect();
        let deletion = |(hook, live): (&Object, Option<Json>)| {
            Some(ObjectChange {
                uid: object::uid(&live.filter(helm::is_hook)?),
                ..object::change(Action::Delete, hook)
            })
        };
        Ok(hooks.iter().zip(get_metadata(api, &hooks).await?).filter_map(deletion).collect())
    }

    /// Returns the latest revision, or `None` if the release has been uninstalled since the plan. Fails if the revision
    /// has changed.
    async fn current(&self, api: &Api) -> Result<Option<LatestRevision>, Diagnostic> {
        let (latest, release) = (LatestRevision::read(api, &self.release).await?, &self.release);
        if latest.as_ref().is_some_and(|latest| self.latest.as_ref().is_none_or(|planned| planned.uid != latest.uid)) {
            let error = Diagnostic::error(format!("the release {release} has changed since the plan"));
            return Err(error.help("it was not touched; plan again"));
        }
        Ok(latest)
    }

    /// Waits for someone else's uninstall to finish. An operator may uninstall its own release once its registration is
    /// deleted.
    async fn wait_for_other_uninstall(&self, api: &Api, step: &Step<'_>) -> Result<(), Diagnostic> {
        let waiter = Waiter::new(OTHER_UNINSTALL_TIMEOUT.min(self.teardown.timeout), step.progress);
        let is_busy = |latest: LatestRevision| matches!(latest.status, Status::Busy(_));
        while self.current(api).await?.is_some_and(is_busy) && waiter.keep_waiting("someone else is uninstalling it") {
            waiter.pause().await;
        }
        Ok(())
    }

    async fn uninstall(
        &self,
        api: &Api,
        latest: &LatestRevision,
        to_delete: &[&ObjectChange],
        step: &Step<'_>,
    ) -> Result<(), Diagnostic> {
        let Uninstall { cluster, release, teardown, values: stored_values, .. } = self;
        let (mut hooks, waiter) =
            (self.hooks.as_deref().unwrap_or_default(), Waiter::new(teardown.timeout, step.progress));
        if let Some(why) = self.why_hooks_cannot_run(api).await?.filter(|_| !hooks.is_empty()) {
            step.progress.warn(&format!("removed without its hooks, since {why}"));
            hooks = &[];
        }
        if latest.status != Status::Deployed && !hooks.is_empty() {
            recovery::wait_for_hooks(api, &latest.record(api, release).await?.hooks, &waiter).await?;
            recovery::clear_hooks(api, latest, hooks, &waiter.restarted()).await?;
        }
        let waiter = &waiter;
        let runner = HookRunner { api, step, waiter, done: &[], runtime_secrets: &[], stored_values, is_strict: false };
        let runner = Some(&runner).filter(|_| !hooks.is_empty());
        let help_text = "fix the cause and run egs again; if a hook cannot be fixed, pass --skip-delete-hooks";
        let begun = begin(api, release, &cluster.stack, latest, runner).await;
        let revision = begun.map_err(|error| if runner.is_some() { error.help(help_text) } else { error })?;
        // The deletions are requested but not awaited yet, since a `post-delete` hook may be what removes the objects'
        // finalizers.
        let is_due = |change: &&ObjectChange| {
            self.stored.contains(&change.object)
                && (DeletePhase::Webhook..DeletePhase::Crd).contains(&DeletePhase::of(&change.object))
        };
        teardown.request_deletion(to_delete.iter().copied().filter(is_due).collect(), step).await?;
        finish(api, release, revision, runner).await
    }

    async fn why_hooks_cannot_run(&self, api: &Api) -> Result<Option<String>, Diagnostic> {
        let hooks = self.hooks.iter().flatten().map(|hook| &hook.object);
        for (api_version, kind) in
            BTreeSet::from_iter(self.stored.iter().chain(hooks).map(|it| (&it.api_version, &it.kind)))
        {
            let is_served = match object::is_built_in(api_version) {
                true => api.kind(api_version, kind).await?.is_some(),
                false => api.serves(api_version, kind).await?,
            };
            if !is_served {
                return Ok(Some(format!("the cluster no longer serves {kind} in {api_version}")));
            }
        }
        let home = object::core("Namespace", None, &self.release.namespace);
        // Without permission to read the namespace, assume that the hooks can run. They report their own errors.
        let is_going = api.metadata(&home).await.ok().flatten().is_some_and(|live| object::is_terminating(&live));
        Ok(is_going.then(|| format!("{home} is being deleted")))
    }
}

/// Marks the release as uninstalling, and runs its `pre-delete` hooks unless an earlier run has completed them.
pub(super) async fn begin(
    api: &Api,
    release: &Release,
    stack: &str,
    latest: &LatestRevision,
    hooks: Option<&HookRunner<'_>>,
) -> Result<Revision, Diagnostic> {
    const EVENT: Event = Event::Pre(Verb::Delete);
    latest.mark_uninstall(api, release, stack).await?;
    let mut revision = Revision::read(api, release, latest.revision).await?;
    if !latest.is_uninstalling() {
        revision.forget_hook_runs();
        revision.store_as(api, RevisionStatus::Pending(Verb::Delete), Some("Deletion in progress")).await?;
    }
    if let Some(hooks) = hooks.filter(|_| !members::has_completed(&revision.record, EVENT)) {
        hooks.run(&mut revision, EVENT).await?;
    }
    Ok(revision)
}

/// Runs the `post-delete` hooks, and deletes the release records. As in Helm, the records are deleted even if a hook
/// fails.
pub(super) async fn finish(
    api: &Api,
    release: &Release,
    mut revision: Revision,
    hooks: Option<&HookRunner<'_>>,
) -> Result<(), Diagnostic> {
    if let Some(hooks) = hooks
        && let Err(error) = hooks.run(&mut revision, Event::Post(Verb::Delete)).await
    {
        hooks.step.progress.warn(&format!("the release was uninstalled despite this error: {error}"));
    }
    LatestRevision::purge(api, release).await
}
