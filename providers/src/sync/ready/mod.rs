//! Waits for the objects that egs has written.

mod first_status;
mod look;
mod trouble;
mod uptime;
mod wait;

use egs_engine::Diagnostic;
use egs_engine::provider::Confirmation;
use egs_state::Object;

pub(crate) use self::look::{look_at, related_to};
use self::wait::{Goal, Wait};
use super::Care;
use crate::cluster::{Api, Patience};
use crate::object::{self, Rules};
use crate::sync::diagnosis;

/// Waits until all of `objects` are ready, and fails as soon as one has failed. An object that is gone is passed over,
/// and so is one that only a later step can make ready, for which [`confirm_running`] answers.
pub(crate) async fn wait_until_ready(
    api: &Api,
    objects: &[Object],
    care: &Care,
    patience: &Patience<'_>,
) -> Result<(), Diagnostic> {
    wait(api, objects, &care.readiness, Goal::Ready, patience).await.map(drop)
}

/// The whole of an operation's `confirm`: `objects` are still ready, and each container without a readiness probe has
/// stayed up. `patience` should be new, since `confirm` may be called long after `run`.
pub(crate) async fn confirm_running(
    api: &Api,
    objects: &[Object],
    care: &Care,
    patience: &Patience<'_>,
) -> Result<Confirmation, Diagnostic> {
    let lasting = Vec::from_iter(objects.iter().filter(|object| !object::is_definition(object)).cloned());
    wait(api, &lasting, &care.readiness, Goal::StaysUp, patience).await
}

/// Waits until a hook that is a Job or a Pod has run to its end. A hook of another kind is complete once it is written.
pub(crate) async fn wait_until_completed(api: &Api, hook: &Object, patience: &Patience<'_>) -> Result<(), Diagnostic> {
    let hooks = Vec::from_iter(matches!(&*hook.kind, "Job" | "Pod").then(|| hook.clone()));
    wait(api, &hooks, &Rules::default(), Goal::Completed, patience).await.map(drop)
}

async fn wait(
    api: &Api,
    objects: &[Object],
    rules: &Rules,
    goal: Goal,
    patience: &Patience<'_>,
) -> Result<Confirmation, Diagnostic> {
    let awaited = Vec::from_iter(objects.iter().filter(|object| rules.cover(object)).cloned());
    if awaited.is_empty() {
        return Ok(Confirmation::Done);
    }
    let mut wait = Wait::new(api, &awaited, rules, goal, patience);
    // The future is boxed, so that proving each caller `Send` stays cheap.
    let waiting: futures::future::BoxFuture<'_, _> = Box::pin(wait.run());
    match diagnosis::unless_hopeless(api, &awaited, patience, waiting).await {
        Ok(confirmation) => Ok(confirmation),
        Err(error) => Err(diagnosis::added_to(error, diagnosis::report_on(api, wait.unready()).await)),
    }
}
