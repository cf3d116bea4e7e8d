//! Waits for the objects that egs has written to become ready.

mod first_status;
mod pod_reason;
mod read;
mod uptime;
mod wait;

use egs_engine::Diagnostic;
use egs_engine::provider::Confirmation;
use egs_state::Object;

pub(crate) use self::read::{read_live, related_to};
use self::wait::{Goal, Wait};
use super::{StatusUse, SyncOptions};
use crate::cluster::{Api, Waiter};
use crate::object::{self, Rules};
use crate::sync::diagnosis;

/// Waits until all of `objects` are ready, and fails as soon as one of them has failed. The wait skips an object that
/// is gone. It also skips an object that only a later step can make ready, which [`confirm_running`] checks afterwards.
pub(crate) async fn wait_until_ready(
    api: &Api,
    objects: &[Object],
    options: &SyncOptions,
    waiter: &Waiter<'_>,
) -> Result<(), Diagnostic> {
    wait_with_nodes(api, objects, options, Goal::Ready, waiter).await.map(drop)
}

/// Checks that `objects` are still ready, and that each container without a readiness probe has stayed up. This
/// implements an operation's `confirm`. Pass a new `waiter`, since `confirm` may be called long after `run`.
pub(crate) async fn confirm_running(
    api: &Api,
    objects: &[Object],
    options: &SyncOptions,
    waiter: &Waiter<'_>,
) -> Result<Confirmation, Diagnostic> {
    let lasting = Vec::from_iter(objects.iter().filter(|object| !object::is_crd(object)).cloned());
    wait_with_nodes(api, &lasting, options, Goal::StaysUp, waiter).await
}

/// Waits until a Helm hook that is a Job or a Pod has finished. A hook of another kind is complete once it is written.
pub(crate) async fn wait_until_completed(api: &Api, hook: &Object, waiter: &Waiter<'_>) -> Result<(), Diagnostic> {
    let hooks = Vec::from_iter(matches!(&*hook.kind, "Job" | "Pod").then(|| hook.clone()));
    wait(api, &hooks, &Rules::default(), Goal::Completed, waiter).await.map(drop)
}

/// Waits for `objects`, and for the nodes on which an operator works because of them.
async fn wait_with_nodes(
    api: &Api,
    objects: &[Object],
    options: &SyncOptions,
    goal: Goal,
    waiter: &Waiter<'_>,
) -> Result<Confirmation, Diagnostic> {
    let rules = &options.readiness;
    let Some((operator, baseline)) = options.extensions.node_operator.zip(options.baseline.get()) else {
        return wait(api, objects, rules, goal, waiter).await;
    };
    let is_gated = |it: &Object| (operator.is_configured_by(it) || object::is_node(it)) && rules.is_standard(it);
    let (gated, others): (Vec<_>, Vec<_>) = objects.iter().cloned().partition(is_gated);
    // The operator itself is among the others, and does nothing until it is ready.
    let first = wait(api, &others, rules, goal, waiter).await?;
    if gated.is_empty()
        || operator.wait(api, &gated, baseline, goal == Goal::StaysUp, rules, waiter).await? == StatusUse::Ignore
    {
        return Ok(first);
    }
    let second = wait(api, &gated, rules, goal, &waiter.restarted()).await?;
    Ok(if first == Confirmation::Done { second } else { first })
}

async fn wait(
    api: &Api,
    objects: &[Object],
    rules: &Rules,
    goal: Goal,
    waiter: &Waiter<'_>,
) -> Result<Confirmation, Diagnostic> {
    let awaited = Vec::from_iter(objects.iter().filter(|object| rules.applies_to(object)).cloned());
    if awaited.is_empty() {
        return Ok(Confirmation::Done);
    }
    let mut wait = Wait::new(api, &awaited, rules, goal, waiter);
    // The future is boxed, so that the compiler can cheaply prove that each caller is `Send`.
    let waiting: futures::future::BoxFuture<'_, _> = Box::pin(wait.run());
    match diagnosis::fail_fast(api, &awaited, waiter, waiting).await {
        Ok(confirmation) => Ok(confirmation),
        Err(error) => Err(diagnosis::added_to(error, diagnosis::report_on(api, wait.unready()).await)),
    }
}
