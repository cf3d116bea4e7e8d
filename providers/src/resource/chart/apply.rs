//! Rolls out one revision of a Helm release: runs the pre hooks, writes and prunes objects, waits, and runs the post
//! hooks. Installs, upgrades and rollbacks all use this code.

use std::collections::HashMap;

use egs_engine::provider::{ObjectChange, Step};
use egs_engine::{Action, Diagnostic};
use egs_state::Object;
use serde_json::Value as Json;

use super::context::ReleaseContext;
use super::hooks::{HookRunner, hide_stored};
use super::members::{self, MANAGER};
use crate::cluster::{Api, Waiter, get_metadata};
use crate::helm::{Event, Revision, Verb};
use crate::object;
use crate::sync::{
    Restarts, SecretReader, StuckPod, WriteSet, confirm_running, delete_stuck_pods, has_update_entry, wait_until_ready,
};

/// Everything that is needed to roll out one revision.
pub(super) struct Rollout<'a> {
    pub ctx: &'a ReleaseContext,
    pub verb: Verb,
    pub step: &'a Step<'a>,
    /// Runs the hooks. `None` with `--no-hooks`.
    pub hooks: Option<HookRunner<'a>>,
    /// The objects to write.
    pub write_set: &'a WriteSet,
    /// The deletions of the objects that are no longer in the release.
    pub pruned: Vec<&'a ObjectChange>,
    /// The workloads to restart because a Secret that they read has changed.
    pub restarts: &'a Restarts,
    /// The pods from a failed rollout that block their replacements, and so are deleted.
    pub stuck_pods: &'a [StuckPod],
    /// The objects that must become ready.
    pub awaited: &'a [Object],
    /// The values of the previous revision, which old pods may still use. Errors must not show them.
    pub stored_values: &'a Json,
    /// The revision's description, as `helm history` shows it.
    pub description: &'a str,
}

/// What a successful rollout reports, for the state to store.
pub(super) struct Outcome {
    /// The metadata of each object after it was written.
    pub written: HashMap<Object, Json>,
    /// The workloads that read Secrets, if restarts are enabled.
    pub readers: Option<Vec<SecretReader>>,
}

/// Whether the change deletes a PVC, a PersistentVolume, a CRD or a namespace.
pub(super) fn deletes_data(change: &ObjectChange) -> bool {
    change.action == Action::Delete && !change.indirect && object::holds_data(&change.object)
}

impl Rollout<'_> {
    /// Rolls out `revision`, which must be stored as pending, and marks it as deployed. After an error, the caller must
    /// mark it as failed.
    pub async fn run(&self, revision: &mut Revision, waiter: &Waiter<'_>) -> Result<Outcome, Diagnostic> {
        let (ReleaseContext { cluster, request, spec, .. }, step) = (self.ctx, self.step);
        let api = cluster.api()?;
        self.run_hooks(revision, Event::Pre(self.verb)).await?;

        let waiter = waiter.restarted();
        let written = self.write_set.write_all(api, step, &waiter).await?;
        self.restarts.begin(api, &waiter).await?;
        let readers = self.restarts.finish(api, &request.key, &waiter).await?;
        // Prune before waiting, since an old pod may hold the port or the GPU that a new one needs. Objects with data
        // stay until [`Rollout::prune_data`].
        self.prune(api, |change| !deletes_data(change), &waiter).await?;

        // Helm runs the post hooks once the workloads are ready. Jobs and custom resources may depend on those hooks,
        // so egs waits for them afterwards.
        let precedes_hooks = |object: &Object| {
            object::is_built_in(&object.api_version) && (object.kind != "Job" || spec.flags.waits_for_jobs)
        };
        let (first, last): (Vec<_>, Vec<_>) = self.awaited.iter().cloned().partition(precedes_hooks);
        let has_post_hooks = self.hooks.is_some() && members::has_hooks_for(&revision.record, Event::Post(self.verb));
        if has_post_hooks {
            self.wait(api, &first, &waiter).await?;
            self.run_hooks(revision, Event::Post(self.verb)).await?;
            self.wait(api, &last, &waiter.restarted()).await?;
        } else {
            self.wait(api, self.awaited, &waiter).await?;
        }
        // Deleted data cannot be rolled back, so first confirm that the pods stay up.
        if self.pruned.iter().any(|change| deletes_data(change)) {
            let confirmed = confirm_running(api, self.awaited, &self.ctx.options, &waiter.restarted()).await;
            confirmed.map_err(|error| hide_stored(error, self.stored_values))?;
        }

        // If a client-side write has left a `managedFields` entry, a server-side upgrade by Helm 4 would conflict with
        // it.
        revision.set_server_side(!written.values().any(|live| has_update_entry(live, MANAGER)));
        revision.deploy(api, self.description).await?;
        Ok(Outcome { written, readers })
    }

    /// Deletes the pruned objects that hold data. This runs after the revision is deployed, since Helm cannot read a
    /// deployed revision whose CRD is gone.
    pub async fn prune_data(&self, waiter: &Waiter<'_>) -> Result<(), Diagnostic> {
        self.prune(self.ctx.cluster.api()?, deletes_data, &waiter.restarted()).await
    }

    async fn run_hooks(&self, revision: &mut Revision, event: Event) -> Result<(), Diagnostic> {
        let Some(hooks) = &self.hooks else { return Ok(()) };
        hooks.run(revision, event).await
    }

    async fn wait(&self, api: &Api, objects: &[Object], waiter: &Waiter<'_>) -> Result<(), Diagnostic> {
        tokio::select! {
            outcome = wait_until_ready(api, objects, &self.ctx.options, waiter) => {
                outcome.map_err(|error| hide_stored(error, self.stored_values))
            }
            never = delete_stuck_pods(api, self.stuck_pods, waiter) => match never {},
        }
    }

    /// Deletes the pruned objects that `is_due` selects. Each is read again first: since the step began, a hook may
    /// have marked it to be kept, or another release may have taken it over.
    async fn prune(
        &self,
        api: &Api,
        is_due: impl Fn(&ObjectChange) -> bool,
        waiter: &Waiter<'_>,
    ) -> Result<(), Diagnostic> {
        let due = Vec::from_iter(self.pruned.iter().copied().filter(|change| is_due(change)));
        let live_objects = get_metadata(api, &Vec::from_iter(due.iter().map(|change| change.object.clone()))).await?;
        let goes = |live: &Json| !members::is_taken_over(live, &self.ctx.release) && !members::is_kept_by_others(live);
        let due = due.into_iter().zip(live_objects).filter(|(_, live)| live.as_ref().is_none_or(goes));
        self.write_set.pruner.prune(api, due.map(|(change, _)| change).collect(), waiter).await
    }
}
