//! The loop that waits for many objects at once. It reads the pending objects, evaluates their readiness, and sleeps
//! until one of them changes.

use std::collections::HashMap;
use std::time::Duration;

use egs_engine::Diagnostic;
use egs_engine::provider::Confirmation;
use egs_state::Object;
use futures::stream::{self, StreamExt, TryStreamExt};
use serde_json::Value as Json;
use tokio::time::Instant;

use super::first_status::FirstStatus;
use super::pod_reason::PodReasonCache;
use super::read::{LiveObjects, read_live, related_to};
use super::uptime::{Uptime, Uptimes};
use crate::cluster::{Api, CALLS_AT_ONCE, Waiter};
use crate::object::{self, Readiness, Reference, Related, Rules};
use crate::sync::diagnosis;

/// How often the objects are read when no watch reports a change.
const POLL: Duration = Duration::from_secs(2);
/// A custom resource that has had no status for this long is assumed to have no controller yet.
const NO_CONTROLLER: Duration = Duration::from_secs(10);

/// What the wait is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    Ready,
    /// The objects are ready, and their containers without a readiness probe have stayed up.
    StaysUp,
    /// The Jobs or Pods have finished.
    Completed,
}

/// One wait in progress. `waiter` holds its timeout, and reports its progress.
pub(super) struct Wait<'a> {
    api: &'a Api,
    rules: &'a Rules,
    goal: Goal,
    waiter: &'a Waiter<'a>,
    pending: Vec<Awaited>,
    /// The objects that later steps of the apply create. The list is fetched only once some object is not ready.
    later: Option<Vec<Object>>,
    /// Since when all pending objects have been custom resources without a controller.
    no_controller_since: Option<Instant>,
    /// Whether the wait has given up on an object that needs a later step, and so must be repeated after that step.
    is_postponed: bool,
    first_status: FirstStatus,
}

/// An object that has not reached the goal yet.
struct Awaited {
    object: Object,
    /// The object as it was last read.
    live: Json,
    /// Why the object is not ready.
    reason: String,
    failed_since: Option<Instant>,
    /// Whether the object has failed for good, so that no grace period applies.
    is_final: bool,
    /// Whether the object looks ready, and must only stay so for a while longer.
    is_starting: bool,
    uptimes: Uptimes,
}

impl<'a> Wait<'a> {
    pub fn new(api: &'a Api, objects: &[Object], rules: &'a Rules, goal: Goal, waiter: &'a Waiter<'a>) -> Wait<'a> {
        let awaited = |object: &Object| {
            let (live, reason, failed_since, is_final, is_starting, uptimes) = Default::default();
            Awaited { object: object.clone(), live, reason, failed_since, is_final, is_starting, uptimes }
        };
        let pending = objects.iter().map(awaited).collect();
        let first_status = FirstStatus::new();
        Wait {
            first_status,
            api,
            rules,
            goal,
            waiter,
            pending,
            later: None,
            no_controller_since: None,
            is_postponed: false,
        }
    }

    /// Returns the live objects that block the wait, each with a line that says why. Failed objects come first.
    pub fn unready(mut self) -> Vec<(Json, String)> {
        self.pending.sort_by_key(|awaited| awaited.failed_since.is_none());
        let seen = self.pending.into_iter().filter(|awaited| !awaited.reason.is_empty());
        seen.map(|Awaited { object, live, reason, .. }| (live, format!("{object} {reason}"))).collect()
    }

    pub async fn run(&mut self) -> Result<Confirmation, Diagnostic> {
        let mut pod_reason = PodReasonCache::default();
        loop {
            let objects = Vec::from_iter(self.pending.iter().map(|awaited| awaited.object.clone()));
            let LiveObjects { live_objects, lists } = read_live(self.api, &objects).await?;
            let needs_polling = self.evaluate_all(live_objects).await?;
            self.postpone_blocked();
            let has_failed = |it: &&Awaited| {
                it.is_final || it.failed_since.is_some_and(|since| since.elapsed() >= self.rules.grace(&it.live))
            };
            if let Some(failed) = self.pending.iter().find(has_failed) {
                return Err(failed.failure());
            }
            let Some(first) = self.pending.iter().min_by_key(|awaited| awaited.failed_since.is_none()) else {
                return Ok(if self.is_postponed { Confirmation::Postponed } else { Confirmation::Done });
            };
            let reason = format!("{} {}", first.object, first.reason);
            let progress_line = pod_reason.added_to(&reason, self.api, &first.live).await;
            // The timeout does not cut short the time for which a running container must stay up.
            if !self.waiter.keep_waiting(&progress_line) && !self.is_only_watching_uptime() {
                return Err(self.waiter.timeout_error(&reason));
            }
            self.api.until_changed(&lists, self.waiter, if needs_polling { Duration::ZERO } else { POLL }).await;
        }
    }

    /// Drops the objects that have reached the goal. Returns whether polling is needed, because a pending object waits
    /// for something that a watch on that object would not report.
    async fn evaluate_all(&mut self, mut live_objects: HashMap<Object, Json>) -> Result<bool, Diagnostic> {
        let (api, rules, with_pods) = (self.api, self.rules, self.goal == Goal::StaysUp);
        let read = |awaited: &Awaited| {
            let (live, with_pods) =
                (live_objects.remove(&awaited.object), with_pods && !rules.min_ready(&awaited.object).is_zero());
            async move {
                let Some(live) = live else { return Ok(None) };
                related_to(api, &live, rules, with_pods).await.map(|related| Some((live, related)))
            }
        };
        let reads: Vec<_> = self.pending.iter().map(read).collect();
        let found: Vec<_> = stream::iter(reads).buffered(CALLS_AT_ONCE).try_collect().await?;
        let mut needs_polling = false;
        for (mut awaited, found) in std::mem::take(&mut self.pending).into_iter().zip(found) {
            let readiness = match found {
                None => awaited.vanished(api).await,
                Some((live, related)) => {
                    (awaited.live, awaited.is_starting) = (live, false);
                    let mut readiness = self.evaluate(&mut awaited, &related);
                    if (self.goal, &readiness) == (Goal::Ready, &Readiness::Ready)
                        && self.first_status.is_due(api, &awaited.live, rules, self.waiter.elapsed()).await
                    {
                        (readiness, needs_polling, awaited.is_starting) =
                            (Readiness::NotYet("has no status yet".into()), true, true);
                    }
                    needs_polling |=
                        readiness != Readiness::Ready && (related.pods.is_some() || related.missing.is_some());
                    readiness
                }
            };
            let has_failed = matches!(readiness, Readiness::Failed(_));
            awaited.failed_since = has_failed.then(|| awaited.failed_since.unwrap_or_else(Instant::now));
            self.pending.extend(readiness.reason().map(|reason| Awaited { reason, ..awaited }));
        }
        Ok(needs_polling)
    }

    fn evaluate(&self, awaited: &mut Awaited, related: &Related) -> Readiness {
        if self.goal == Goal::Completed {
            return object::completion(&awaited.live);
        }
        let (readiness, span) = (self.rules.readiness(&awaited.live, related), self.rules.min_ready(&awaited.object));
        let may_be_stale = self.rules.status_may_lag(&awaited.live) && self.waiter.elapsed() < span;
        if self.goal == Goal::StaysUp && readiness == Readiness::Ready && may_be_stale {
            awaited.is_starting = true;
            return Readiness::NotYet(format!("must stay ready for {span:?}"));
        }
        if self.goal == Goal::Ready || span.is_zero() || !object::lacks_a_probe(&awaited.live) {
            return readiness;
        }
        let Some(pods) = &related.pods else {
            if readiness == Readiness::Ready {
                self.waiter.warn(&format!(
                    "cannot check that the pods of {} stay up: listing them is forbidden",
                    awaited.object
                ));
            }
            return readiness;
        };
        let containers = object::unprobed_containers(&awaited.live, pods);
        match (awaited.uptimes.evaluate(&containers, span, self.api.transport.time_before(Duration::ZERO)), readiness) {
            (Uptime::Crashing(reason), _) => {
                awaited.is_final = true;
                Readiness::Failed(reason)
            }
            (Uptime::Down(reason), Readiness::Ready) => Readiness::NotYet(reason),
            (Uptime::Short, Readiness::Ready) => {
                awaited.is_starting = true;
                Readiness::NotYet(format!("must stay up for {span:?}"))
            }
            (_, readiness) => readiness,
        }
    }

    fn is_only_watching_uptime(&self) -> bool {
        let longest = |it: &Awaited| self.waiter.timeout() + self.rules.min_ready(&it.object) + POLL;
        self.pending.iter().all(|awaited| awaited.is_starting && self.waiter.elapsed() < longest(awaited))
    }

    /// Stops waiting for the objects that cannot become ready until a later step has run.
    fn postpone_blocked(&mut self) {
        if self.goal == Goal::Completed || self.pending.is_empty() {
            return;
        }
        let (later, count) = (&*self.later.get_or_insert_with(|| self.waiter.created_later()), self.pending.len());
        let comes_later = |needed: &Reference| later.iter().any(|object| needed.matches(object));
        self.pending.retain(|it| {
            later.is_empty() || it.is_final || !self.rules.prerequisites(&it.live).iter().any(comes_later)
        });
        // No field links a kind to its operator. So if a later step creates a workload and no pending object gets a
        // status, that workload is assumed to be their operator.
        let lacks_controller =
            later.iter().any(object::is_workload) && self.pending.iter().all(|it| object::lacks_a_controller(&it.live));
        self.no_controller_since = lacks_controller.then(|| self.no_controller_since.unwrap_or_else(Instant::now));
        if self.no_controller_since.is_some_and(|since| since.elapsed() >= NO_CONTROLLER) {
            self.pending.clear();
        }
        self.is_postponed |= self.pending.len() < count;
    }
}

impl Awaited {
    /// Returns the readiness of an object that no longer exists. A Job with a short TTL is deleted as soon as it ends,
    /// and then only its events show whether it failed.
    async fn vanished(&self, api: &Api) -> Readiness {
        match self.live["kind"] == "Job" && diagnosis::has_failure_event(api, &self.live).await {
            true => Readiness::Failed("has failed".into()),
            false => Readiness::Ready,
        }
    }

    fn failure(&self) -> Diagnostic {
        let runs_once = matches!(&*self.object.kind, "Job" | "Pod");
        let help =
            if runs_once { "fix the cause, delete it, and apply again" } else { "fix the cause, and apply again" };
        Diagnostic::error(format!("{} {}", self.object, self.reason)).help(help)
    }
}
