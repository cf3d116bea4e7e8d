//! Runs one job of an apply: it marks the state record as incomplete, does the work, and records the result.
//!
//! A "job" is an index into the apply's order, and a "node" is the index of a resource in the graph. The "early phase"
//! is the part of a step that runs ahead of the rest.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use egs_state::Status;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{Mutex, watch};

use super::event::{Event, Observer, Task};
use super::links::Links;
use super::order::{Job, Order};
use super::preview::check_against_preview;
use super::record::{RecordBuilder, keep_previous_links};
use super::state_writer::StateWriter;
use crate::plan::{Decision, Plan, RemovalKind};
use crate::provider::{Facts, Failure, ObjectChange, PlanResponse, Progress, ReadResult, Step};
use crate::{Diagnostic, Value, redact};

/// What all jobs of one apply share.
pub(super) struct Run {
    pub plan: Plan,
    pub order: Order,
    pub state_writer: Mutex<StateWriter>,
    pub observer: Arc<dyn Observer>,
    pub links: Vec<Links>,
    /// For each job, the estimated duration of the longest chain of steps that begins with it. It is set when the job
    /// starts.
    pub remaining_paths: Vec<OnceLock<Duration>>,
    pub signals: UnboundedSender<Signal>,
    /// Set each time that only postponed jobs are still running. The value is whether all other jobs succeeded.
    pub steps_ended: watch::Sender<bool>,
    pub allows_evictions: bool,
    /// Whether the user has interrupted the apply.
    pub stop: Arc<AtomicBool>,
    /// Whether only one step may work at a time.
    pub is_serial: bool,
    /// The address of each removal's state record, after the moves.
    pub removal_addresses: Vec<String>,
    /// Each node's state record from before the apply.
    pub priors: Vec<Option<egs_state::Resource>>,
}

/// A message from a job that is still running to the scheduler.
pub(super) enum Signal {
    Written(usize),
    Confirming(usize),
    Postponed,
}

/// Passes one job's progress to the observer, with secrets hidden.
struct Reporter<'a> {
    run: &'a Run,
    job: usize,
    secrets: Value,
}

impl Reporter<'_> {
    fn emit(&self, text: &str, event: impl for<'a> Fn(&'a Task, &'a str) -> Event<'a>) {
        if let Some(task) = self.run.task(self.job) {
            self.run.observer.event(event(task, &redact::scrub_text(text, &self.secrets)));
        }
    }

    fn step<'a>(&'a self, objects: &'a [ObjectChange]) -> Step<'a> {
        let remaining_path = self.run.remaining_paths[self.job].get().copied().unwrap_or_default();
        let effects = match self.run.order.jobs[self.job] {
            Job::Node(node) | Job::EarlyPhase(node) => {
                self.run.plan.nodes[node].change().map_or(&[][..], |it| &it.effects)
            }
            Job::Remove(position) | Job::PreRemove(position) => self.run.plan.removals[position].effects(),
            Job::Gate(_) => &[],
        };
        let (allows_evictions, has_followers) =
            (self.run.allows_evictions, self.run.order.followers.contains_key(&self.job));
        Step { objects, effects, allows_evictions, progress: self, has_followers, remaining_path }
    }
}

impl Progress for Reporter<'_> {
    fn set_status(&self, what: &str) {
        self.emit(what, |task, text| Event::Status(task, text));
    }

    fn warn(&self, warning: &str) {
        self.emit(warning, |task, text| Event::Warned(task, text));
    }

    fn mark_written(&self) {
        self.run.signal(Signal::Written(self.job));
    }

    fn created_later(&self) -> Vec<egs_state::Object> {
        self.run.created_later(self.job)
    }
}

impl Run {
    pub fn task(&self, job: usize) -> Option<&Task> {
        self.order.task_of[job].map(|id| &self.order.tasks[id])
    }

    pub fn signal(&self, signal: Signal) {
        // The receiver outlives every job.
        let _ = self.signals.send(signal);
    }

    pub fn is_blocked(&self, job: usize) -> bool {
        match self.order.jobs[job] {
            Job::Node(node) | Job::EarlyPhase(node) => matches!(self.plan.nodes[node].decision, Decision::Blocked),
            Job::Remove(position) | Job::PreRemove(position) => {
                matches!(self.plan.removals[position].kind, RemovalKind::Blocked)
            }
            Job::Gate(_) => false,
        }
    }

    pub async fn job(&self, job: usize) -> Result<(), Diagnostic> {
        match self.order.jobs[job] {
            Job::Node(node) => self.node(node).await,
            Job::EarlyPhase(node) => self.early_phase(job, node).await,
            Job::Remove(position) => self.remove(job, position).await,
            Job::PreRemove(position) => self.pre_remove(job, position).await,
            Job::Gate(gate) => self.soak(&self.order.gates[gate], &self.reporter(job, &Value::NULL)).await,
        }
    }

    fn reporter(&self, job: usize, inputs: &Value) -> Reporter<'_> {
        let secrets = match self.order.jobs[job] {
            Job::Node(node) | Job::EarlyPhase(node) => self.plan.eval.secrets_of(node, inputs),
            Job::Remove(_) | Job::PreRemove(_) | Job::Gate(_) => Value::NULL,
        };
        Reporter { run: self, job, secrets }
    }

    async fn store(
        &self,
        node: usize,
        facts: &Facts,
        status: Status,
        provider_data: Option<egs_state::ProviderData>,
        outputs: &Value,
    ) -> Result<(), Diagnostic> {
        let builder = RecordBuilder { plan: &self.plan, node, links: &self.links[node], facts };
        let address = self.plan.eval.graph.nodes[node].address.as_str();
        let mut record = provider_data.map(|provider_data| builder.record(status, provider_data, outputs));
        let mut state_writer = self.state_writer.lock().await;
        if let (Some(record), Some(before), Status::Incomplete) =
            (&mut record, state_writer.state.resources.get(address), status)
        {
            keep_previous_links(record, before);
        }
        state_writer.set(address, record).await
    }

    async fn early_phase(&self, job: usize, node: usize) -> Result<(), Diagnostic> {
        let planned = &self.plan.nodes[node];
        let (Decision::Manage(response), Some(change)) = (&planned.decision, planned.change()) else { return Ok(()) };
        self.store(node, &planned.facts, Status::Incomplete, response.provider_data.clone(), &Value::NULL).await?;
        let reporter = self.reporter(job, &planned.inputs);
        let step = reporter.step(&change.objects);
        change
            .operation
            .early_phase(&step)
            .await
            .map_err(|failure| self.plan.eval.explain(node, &planned.inputs, failure))
    }

    async fn node(&self, node: usize) -> Result<(), Diagnostic> {
        let (eval, planned) = (&self.plan.eval, &self.plan.nodes[node]);
        let resource = &eval.graph.nodes[node];
        let changed_error = |what: &str| {
            let error = Diagnostic::error(format!("a value that it reads has changed since the plan, in `{what}`"));
            resource.explain(error.help("nothing was done to it; plan and apply again").into())
        };
        let was_on = !matches!(planned.decision, Decision::Disabled);
        let response = match &planned.decision {
            Decision::Skipped if resource.meta.skip && resource.meta.protect => return self.protect(node).await,
            Decision::Skipped | Decision::Blocked => return Ok(()),
            _ if !resource.meta.when.is_empty() && eval.is_enabled(node)? != was_on => {
                return Err(changed_error("when"));
            }
            Decision::Disabled => return Ok(()),
            Decision::Read(_) if self.task(node).is_none() => return Ok(()),
            Decision::Share(owner) => return self.share(node, *owner),
            Decision::Read(_) => None,
            Decision::Manage(response) => Some(response),
        };
        let Some(connected) = eval.cluster(node) else { return Ok(()) };
        let request = eval.request(node, connected, self.priors[node].clone())?;
        eval.require_known(node, &request)?;
        let inputs = &request.config.inputs;
        let Some(response) = response else {
            return match eval.read(node, connected, &request, Some(&self.reporter(node, inputs))).await? {
                ReadResult::Found(outputs) | ReadResult::Absent(outputs) => {
                    eval.set_outputs(node, outputs);
                    Ok(())
                }
                ReadResult::NotYet(reason) => {
                    let error = Diagnostic::error(format!("gave up after {}s: {reason}", request.timeout.as_secs()));
                    Err(eval.explain(
                        node,
                        inputs,
                        error.help("check what should provide it, or raise `timeout`").into(),
                    ))
                }
            };
        };
        if !planned.inputs.allows(inputs) {
            let fields = inputs.entries().chain(planned.inputs.entries()).map(|(name, _)| name);
            let differing: BTreeSet<&str> =
                fields.filter(|name| !planned.inputs.get(name).allows(inputs.get(name))).collect();
            return Err(changed_error(&Vec::from_iter(differing).join("`, `")));
        }
        match planned.change().filter(|change| change.deferred) {
            None => self.apply_change(node, response, &planned.facts, inputs).await,
            Some(preview) => {
                let explain = |failure| eval.explain(node, inputs, failure);
                let replan =
                    async || check_against_preview(&self.plan, node, preview, connected.handle.plan(&request).await?);
                let (mut actual, reporter) = (replan().await.map_err(explain)?, self.reporter(node, inputs));
                if let Some(change) = actual.change.as_ref().filter(|change| change.operation.must_prepare()) {
                    self.store(node, &actual.facts, Status::Incomplete, actual.provider_data.clone(), &Value::NULL)
                        .await?;
                    change.operation.prepare(&reporter.step(&change.objects)).await.map_err(explain)?;
                    actual = replan().await.map_err(explain)?;
                }
                for warning in &actual.warnings {
                    let scrubbed = redact::scrub_text(warning, &reporter.secrets);
                    if !response.warnings.contains(&scrubbed) {
                        reporter.warn(warning);
                    }
                }
                self.apply_change(node, &actual, &actual.facts, inputs).await
            }
        }
    }

    /// Sets `protect` in the state record of a resource that is otherwise skipped.
    async fn protect(&self, node: usize) -> Result<(), Diagnostic> {
        let (address, mut state_writer) =
            (self.plan.eval.graph.nodes[node].address.as_str(), self.state_writer.lock().await);
        let Some(record) = state_writer.state.resources.get(address).cloned() else { return Ok(()) };
        state_writer.set(address, Some(egs_state::Resource { protect: true, ..record })).await
    }

    /// Copies the outputs from `owner`, which has the same identity. Inputs that were unknown at plan time must turn
    /// out equal.
    fn share(&self, node: usize, owner: usize) -> Result<(), Diagnostic> {
        let eval = &self.plan.eval;
        let (ours, theirs) = (&eval.graph.nodes[node], &eval.graph.nodes[owner]);
        if !ours.defers_to_duplicates() && ours.evaluate(&eval.bindings())? != theirs.evaluate(&eval.bindings())? {
            return Err(ours.clash_with(theirs));
        }
        eval.set_outputs(node, eval.outputs(owner));
        Ok(())
    }

    async fn apply_change(
        &self,
        node: usize,
        response: &PlanResponse,
        facts: &Facts,
        inputs: &Value,
    ) -> Result<(), Diagnostic> {
        let (mut provider_data, mut outputs) = (response.provider_data.clone(), response.outputs.clone());
        if let Some(change) = &response.change {
            self.store(node, facts, Status::Incomplete, provider_data.clone(), &Value::NULL).await?;
            let reporter = self.reporter(node, inputs);
            let step = reporter.step(&change.objects);
            match change.operation.run(&step).await {
                Ok(Some(applied)) => (provider_data, outputs) = (Some(applied.provider_data), applied.outputs),
                Ok(None) => {}
                Err(failure) => return Err(self.fail(node, inputs, failure).await),
            }
            let release = async {
                self.store(node, facts, Status::Incomplete, provider_data.clone(), &Value::NULL).await?;
                self.plan.eval.set_outputs(node, self.plan.eval.mark_outputs(node, outputs.clone()));
                Ok(())
            };
            match self.confirm(node, &*change.operation, &step, release).await {
                Ok(true) => {}
                Ok(false) => return Ok(()),
                Err(failure) => return Err(self.fail(node, inputs, failure).await),
            }
        }
        let outputs = self.plan.eval.mark_outputs(node, outputs);
        self.store(node, facts, Status::Applied, provider_data, &outputs).await?;
        self.plan.eval.set_outputs(node, outputs);
        Ok(())
    }

    /// Restores the previous state record if the step rolled its change back. Otherwise the record stays incomplete.
    async fn fail(&self, node: usize, inputs: &Value, mut failure: Failure) -> Diagnostic {
        let restored = failure.restored.take().zip(self.priors[node].clone());
        let error = self.plan.eval.explain(node, inputs, failure);
        let Some((provider_data, prior)) = restored else { return error };
        let (address, record) =
            (&self.plan.eval.graph.nodes[node].address, egs_state::Resource { provider_data: *provider_data, ..prior });
        match self.state_writer.lock().await.set(address.as_str(), Some(record)).await {
            Ok(()) => error,
            Err(second) => error.followed_by(second.message()),
        }
    }

    /// Runs the early phase of a removal. That leaves the resource itself in place, so its state record does not
    /// change.
    async fn pre_remove(&self, job: usize, position: usize) -> Result<(), Diagnostic> {
        let old = &self.plan.removals[position];
        let RemovalKind::Remove(removal) = &old.kind else { return Ok(()) };
        self.state_writer.lock().await.confirm().await?;
        let reporter = self.reporter(job, &Value::NULL);
        let result = removal.operation.early_phase(&reporter.step(&removal.objects)).await;
        result.map_err(|failure| failure.diagnostic.within(&old.address))
    }

    async fn remove(&self, job: usize, position: usize) -> Result<(), Diagnostic> {
        let (old, address) = (&self.plan.removals[position], &self.removal_addresses[position]);
        if let RemovalKind::Remove(removal) = &old.kind {
            let mut state_writer = self.state_writer.lock().await;
            let begun = state_writer
                .state
                .resources
                .get(address)
                .map(|record| egs_state::Resource { status: Status::Incomplete, ..record.clone() });
            state_writer.set(address, begun).await?;
            drop(state_writer);
            let reporter = self.reporter(job, &Value::NULL);
            let step = reporter.step(&removal.objects);
            removal.operation.run(&step).await.map_err(|failure| failure.diagnostic.within(&old.address))?;
        }
        self.state_writer.lock().await.set(address, None).await
    }
}
