//! The last phase of a step: its operation confirms that the change stays healthy, while dependent steps already run. A
//! "job" is the index of a step in the apply's order.

use std::collections::HashSet;
use std::pin::pin;

use egs_state::Object;
use tokio::sync::Notify;

use super::job::{Run, Signal};
use super::order::Job;
use crate::provider::{Confirmation, Failure, Operation, Progress, Step};
use crate::{Action, Diagnostic};

/// Forwards progress reports, and signals when the operation starts to wait for something.
struct ConfirmProgress<'a> {
    inner: &'a dyn Progress,
    waits: Notify,
    /// Whether the steps for which the confirmation was postponed have run.
    is_last_call: bool,
}

impl Progress for ConfirmProgress<'_> {
    fn set_status(&self, what: &str) {
        self.waits.notify_one();
        self.inner.set_status(what);
    }

    fn warn(&self, warning: &str) {
        self.inner.warn(warning);
    }

    fn mark_written(&self) {
        self.inner.mark_written();
    }

    fn created_later(&self) -> Vec<Object> {
        if self.is_last_call { Vec::new() } else { self.inner.created_later() }
    }
}

impl Run {
    /// Returns whether the operation has confirmed its change. If it has to wait for that, `release` is awaited
    /// first, to record the change and to hand its outputs to the dependents.
    pub(super) async fn confirm(
        &self,
        job: usize,
        operation: &dyn Operation,
        step: &Step<'_>,
        release: impl Future<Output = Result<(), Diagnostic>>,
    ) -> Result<bool, Failure> {
        let progress = ConfirmProgress { inner: step.progress, waits: Notify::new(), is_last_call: false };
        let watched = Step { progress: &progress, ..*step };
        let mut confirming = pin!(operation.confirm(&watched));
        let early = tokio::select! {
            biased;
            answer = &mut confirming => Some(answer?),
            () = progress.waits.notified() => None,
        };
        if early == Some(Confirmation::Done) {
            return Ok(true);
        }
        release.await?;
        self.signal(Signal::Confirming(job));
        let answer = match early {
            Some(answer) => answer,
            None => confirming.await?,
        };
        if answer == Confirmation::Done {
            return Ok(true);
        }
        let mut steps_ended = self.steps_ended.subscribe();
        self.signal(Signal::Postponed);
        steps_ended.changed().await.map_err(|_| ended())?;
        if !*steps_ended.borrow() {
            step.progress.warn("it stays in the plan, since it was to be checked after steps that did not finish");
            return Ok(false);
        }
        let progress = ConfirmProgress { inner: step.progress, waits: Notify::new(), is_last_call: true };
        Ok(operation.confirm(&Step { progress: &progress, ..*step }).await? == Confirmation::Done)
    }

    /// Returns the objects that steps which cannot start before this job will create on the job's cluster.
    pub(super) fn created_later(&self, job: usize) -> Vec<Object> {
        let Job::Node(node) = self.order.jobs[job] else { return Vec::new() };
        let held = self.order.dag.dependents(job).filter(|next| self.order.awaits_confirmation(job, *next));
        let (held, dependents) = (self.descendants(held), self.descendants(self.order.dag.dependents(job)));
        let lacks_a_slot = |other: usize| self.is_serial && self.remaining_paths[other].get().is_none();
        let cluster_ids = &self.plan.eval.graph.cluster_ids;
        let later = (0..self.plan.nodes.len()).filter(|other| {
            (dependents.contains(other) || lacks_a_slot(*other))
                && !held.contains(other)
                && cluster_ids[*other] == cluster_ids[node]
        });
        let changes = later
            .filter_map(|other| self.plan.nodes[other].change())
            .flat_map(|planned_change| &planned_change.objects);
        changes.filter(|change| change.action == Action::Create).map(|change| change.object.clone()).collect()
    }

    /// Returns `jobs` and all jobs that wait for them.
    fn descendants(&self, jobs: impl Iterator<Item = usize>) -> HashSet<usize> {
        let (mut found, mut left) = (HashSet::new(), Vec::from_iter(jobs));
        while let Some(job) = left.pop() {
            if found.insert(job) {
                left.extend(self.order.dag.dependents(job));
            }
        }
        found
    }
}

fn ended() -> Diagnostic {
    Diagnostic::error("the apply ended before this step").help("apply again")
}
