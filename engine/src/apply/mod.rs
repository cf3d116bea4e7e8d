//! Applies a plan: runs its jobs in dependency order, and keeps the state up to date. A "stack record" is the note on a
//! cluster that says that the stack is installed there.

mod confirm;
mod event;
mod gate;
mod job;
mod links;
mod order;
mod preview;
mod record;
mod sequence;
mod state_writer;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use egs_state::{Output, State, Writer};
use futures::future::{FutureExt, join_all};
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinSet;

pub use event::{Event, Observer, Report, Task, Work};

use self::job::{Run, Signal};
use self::order::Job;
use self::state_writer::StateWriter;
use crate::plan::{Decision, Plan, recorded_cluster_id};
use crate::schedule::Schedule;
use crate::{Diagnostic, expr};

pub struct ApplyOptions {
    /// How many steps may work at once. A lookup that is waiting does not count.
    pub parallelism: usize,
    /// Once this is set, running steps finish and no new step starts.
    pub stop: Arc<AtomicBool>,
    /// Whether the plan may lose data. If not, such a plan is refused before anything is changed.
    pub allow_data_loss: bool,
    /// Whether the plan may have pods evicted, or block nodes. If not, such a plan is refused too.
    pub allow_evictions: bool,
    /// The git commit of the config. The state records it if the plan has changes.
    pub commit: Option<String>,
}

/// Applies `plan`. The caller must have held `writer`, and with it the state lock, since it read the plan's state.
pub async fn apply(plan: Plan, writer: Box<dyn Writer>, options: &ApplyOptions, observer: Arc<dyn Observer>) -> Report {
    let mut report = Report { errors: plan.unreachable().to_vec(), ..Report::default() };
    if let Err(error) = plan.check_data_loss(options.allow_data_loss).and(plan.check_evictions(options.allow_evictions))
    {
        report.errors.push(error);
        return report;
    }
    let mut state_writer = StateWriter::new(plan.state.clone(), writer);
    if !plan.changes().is_empty() {
        state_writer.state.commit.clone_from(&options.commit);
    }
    let removal_addresses = record::move_records(&plan, &mut state_writer.state);
    if let Err(error) = write_stack_records(&plan, &mut state_writer).await {
        report.errors.push(error);
        return report;
    }
    let priors = plan.records.iter().map(|address| plan.state.resources.get(address.as_ref()?).cloned()).collect();
    let (order, links) = (order::Order::of(&plan), links::links(&plan, &state_writer.state));
    let (signals, signalled) = mpsc::unbounded_channel();
    let remaining_paths = order.jobs.iter().map(|_| OnceLock::new()).collect();
    let run = Arc::new(Run {
        plan,
        remaining_paths,
        signals,
        steps_ended: Default::default(),
        allows_evictions: options.allow_evictions,
        stop: options.stop.clone(),
        is_serial: options.parallelism <= 1,
        order,
        state_writer: Mutex::new(state_writer),
        observer,
        links,
        removal_addresses,
        priors,
    });
    run_jobs(&run, signalled, options, &mut report).await;

    let mut state_writer = run.state_writer.lock().await;
    if report.succeeded() && run.plan.options.selection.is_all() {
        match outputs(&run.plan) {
            Ok(outputs) => state_writer.state.outputs = outputs,
            Err(error) => report.errors.push(error),
        }
    }
    // If the lock was lost, the stack records may belong to another run by now.
    match state_writer.confirm().await {
        Ok(()) => report.errors.extend(delete_stack_records(&run.plan, &mut state_writer.state).await),
        Err(error) => report.errors.push(error),
    }
    report.errors.extend(state_writer.close().await.err());
    // If the state cannot be written, every step fails with the same error.
    let mut seen = HashSet::new();
    report.errors.retain(|error| seen.insert(format!("{error:?}")));
    report.outputs = state_writer.state.outputs.clone();
    report
}

async fn run_jobs(
    run: &Arc<Run>,
    mut signalled: mpsc::UnboundedReceiver<Signal>,
    options: &ApplyOptions,
    report: &mut Report,
) {
    run.observer.event(Event::Scheduled(&run.order.tasks));
    let mut schedule = Schedule::new(&run.order.dag, run.order.costs.clone(), options.parallelism);
    let has_lost_its_state = run.state_writer.lock().await.has_failed.clone();
    let is_stopped = || options.stop.load(Ordering::Relaxed) || has_lost_its_state.load(Ordering::Relaxed);
    let (mut running, mut ended) = (JoinSet::new(), vec![false; run.order.tasks.len()]);
    let (mut postponed, mut has_skipped) = (0, false);
    loop {
        while let Some(job) = schedule.start() {
            // A job without a task only passes on outputs and refreshes a state record, so it runs even after an
            // interrupt.
            if run.is_blocked(job) || (run.task(job).is_some() && is_stopped()) {
                has_skipped |= run.task(job).is_some();
                schedule.finish(job, false);
                continue;
            }
            run.task(job).into_iter().for_each(|task| run.observer.event(Event::Started(task)));
            run.remaining_paths[job].get_or_init(|| schedule.remaining_path(job));
            let (run, started) = (run.clone(), Instant::now());
            running.spawn(async move {
                let result = AssertUnwindSafe(run.job(job)).catch_unwind().await;
                let panicked = |_| Err(Diagnostic::error("a step ended abnormally").help("apply again"));
                (job, result.unwrap_or_else(panicked), started.elapsed())
            });
        }
        if postponed > 0 && postponed == running.len() {
            run.steps_ended.send_replace(report.errors.is_empty() && !has_skipped);
            postponed = 0;
        }
        let joined = tokio::select! {
            biased;
            Some(signal) = signalled.recv() => {
                postponed += usize::from(matches!(signal, Signal::Postponed));
                release_on(signal, run, &mut schedule);
                continue;
            }
            joined = running.join_next() => joined,
        };
        // A task fails to join only when the runtime shuts down.
        let Some(Ok((job, result, took))) = joined else { break };
        if result.is_ok() && matches!(run.order.jobs[job], Job::Gate(_)) && is_stopped() {
            // The interrupt has cut the soak short, so it counts as not started.
            schedule.finish(job, false);
            has_skipped = true;
            continue;
        }
        schedule.finish(job, result.is_ok());
        if let Some(task) = run.task(job) {
            ended[task.id] = true;
            run.observer.event(if result.is_ok() { Event::Done(task, took) } else { Event::Failed(task, took) });
            if result.is_ok() { &mut report.done } else { &mut report.failed }.push(task.clone());
        }
        report.errors.extend(result.err());
    }
    report.not_started = run.order.tasks.iter().filter(|task| !ended[task.id]).cloned().collect();
}

/// Starts the jobs that no longer need to wait for the job that sent `signal`.
fn release_on(signal: Signal, run: &Run, schedule: &mut Schedule<'_, ()>) {
    match signal {
        Signal::Written(job) => {
            run.task(job).into_iter().for_each(|task| run.observer.event(Event::Written(task)));
            run.order.followers.get(&job).into_iter().flatten().for_each(|next| schedule.release(job, *next));
        }
        Signal::Confirming(job) => {
            run.task(job).into_iter().for_each(|task| run.observer.event(Event::Confirming(task)));
            schedule.free_slot(job);
            let dependents = run.order.dag.dependents(job).filter(|next| !run.order.awaits_confirmation(job, *next));
            dependents.for_each(|next| schedule.release(job, next));
        }
        Signal::Postponed => {}
    }
}

/// Adds each cluster that will hold a resource to the state, and then writes the stack record to it.
async fn write_stack_records(plan: &Plan, state_writer: &mut StateWriter) -> Result<(), Diagnostic> {
    let eval = &plan.eval;
    let owning = eval.graph.nodes.iter().zip(&plan.nodes).filter(
        |(_, planned)| matches!(&planned.decision, Decision::Manage(response) if response.provider_data.is_some()),
    );
    let names: BTreeSet<_> = owning.map(|(resource, _)| &resource.meta.cluster).collect();
    let mut unrecorded = BTreeMap::new();
    for (name, connected) in names.into_iter().filter_map(|name| Some((name, eval.connections.get(name)?))) {
        state_writer.state.clusters.extend(name.clone().map(|name| (name, connected.record.clone())));
        unrecorded.extend((!connected.has_stack_record).then_some((&connected.record.id, (name, connected))));
    }
    if !unrecorded.is_empty() {
        state_writer.snapshot().await?;
    }
    let writes = unrecorded.values().map(async |(name, connected)| {
        connected
            .handle
            .write_stack_record(&connected.stack_record)
            .await
            .map_err(|error| error.within(name.as_deref().unwrap_or("this machine")))
    });
    join_all(writes).await.into_iter().collect()
}

/// Deletes the stack record from each cluster that no longer holds a resource of the stack.
async fn delete_stack_records(plan: &Plan, state: &mut State) -> Vec<Diagnostic> {
    let connections = &plan.eval.connections;
    let cluster_ids: HashSet<String> =
        state.resources.values().map(|record| recorded_cluster_id(state, record).to_owned()).collect();
    let names: HashSet<&String> = state.resources.values().filter_map(|record| record.cluster.as_ref()).collect();
    let unused = state.clusters.iter().filter(|(name, _)| !names.contains(name)).map(async |(name, cluster)| {
        let key = Some(name.clone());
        match connections.get(&key) {
            _ if cluster_ids.contains(&cluster.id) || connections.is_gone(&key) => Ok(Some(name.clone())),
            Some(connected) => connected
                .handle
                .delete_stack_record()
                .await
                .map(|()| Some(name.clone()))
                .map_err(|error| error.within(name)),
            None => Ok(None),
        }
    });
    let mut errors = Vec::new();
    for released in join_all(unused).await {
        released.map_or_else(|error| errors.push(error), |name| _ = name.and_then(|name| state.clusters.remove(&name)));
    }
    errors
}

fn outputs(plan: &Plan) -> Result<BTreeMap<String, Output>, Diagnostic> {
    let output = |(name, value): &(String, crate::Value)| {
        let value =
            expr::evaluate(value, &plan.eval.bindings()).map_err(|error| error.within(format!("output {name}")))?;
        Ok((name.clone(), if value.has_secret() { Output::Secret } else { Output::Value(value.reveal()) }))
    };
    plan.outputs.iter().map(output).collect()
}
