//! Waits for changes in a cluster, by watching or polling. Every wait has a deadline.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use egs_engine::Diagnostic;
use egs_engine::provider::Progress;
use egs_state::Object;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http_body_util::BodyExt;
use kube::api::WatchEvent;
use serde::de::IgnoredAny;
use serde_json::Value as Json;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{Api, ApiError, Query};

/// The shortest polling interval, for what cannot be watched: a kind that is not served, a raw path or a rejected
/// write.
const POLL: Duration = Duration::from_millis(200);
const LONGEST_POLL: Duration = Duration::from_secs(3);
/// A watch is restarted after this long without an event, because its connection may be dead.
const LONGEST_WATCH: Duration = Duration::from_secs(30);
/// A wait ends only when all its objects are ready, so watching a few of them is enough.
const MAX_WATCHES: usize = 8;
/// The delay after a watch event, so that a burst of events causes only one list request.
const DEBOUNCE: Duration = Duration::from_millis(30);

/// The timeout of one step of an apply, and the progress display on which the step reports what it is waiting for.
pub(crate) struct Waiter<'a> {
    started: Instant,
    timeout: Duration,
    progress: Option<&'a dyn Progress>,
    reported: Mutex<String>,
}

impl<'a> Waiter<'a> {
    pub fn new(timeout: Duration, progress: &'a dyn Progress) -> Waiter<'a> {
        Waiter { progress: Some(progress), ..Waiter::silent(timeout) }
    }

    pub fn silent(timeout: Duration) -> Waiter<'a> {
        Waiter { started: Instant::now(), timeout, progress: None, reported: Mutex::default() }
    }

    /// Returns a waiter whose timeout starts again from now.
    pub fn restarted(&self) -> Waiter<'a> {
        Waiter { progress: self.progress, ..Waiter::silent(self.timeout) }
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Returns a waiter that reports no progress, and times out after `span` or at this waiter's deadline, whichever is
    /// first.
    pub fn silent_within(&self, span: Duration) -> Waiter<'a> {
        Waiter::silent(span.min(self.timeout.saturating_sub(self.elapsed())))
    }

    pub fn warn(&self, warning: &str) {
        self.progress.inspect(|progress| progress.warn(warning));
    }

    /// Returns the objects that are created by steps that wait for this one. See [`Progress::created_later`].
    pub fn created_later(&self) -> Vec<Object> {
        self.progress.map(Progress::created_later).unwrap_or_default()
    }

    fn deadline(&self) -> Instant {
        self.started + self.timeout
    }

    /// Reports why the step is waiting. Returns `false` once the deadline has passed.
    pub fn keep_waiting(&self, reason: &str) -> bool {
        let mut reported = self.reported.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(progress) = self.progress.filter(|_| *reported != reason) {
            reason.clone_into(&mut reported);
            progress.set_status(&format!("waiting: {reason}"));
        }
        Instant::now() < self.deadline()
    }

    /// Sleeps for one polling interval, which grows with the time that the step has waited.
    pub async fn pause(&self) {
        let pause = (self.started.elapsed() / 20).clamp(POLL, LONGEST_POLL);
        sleep_until(self.deadline().min(Instant::now() + pause)).await;
    }

    pub fn timeout_error(&self, reason: &str) -> Diagnostic {
        Diagnostic::error(format!("gave up after {:?}: {reason}", self.timeout))
            .help("fix the cause or raise `timeout`, then run egs again")
    }

    /// Retries a write until the deadline, while it fails for a temporary reason such as a webhook that is not up yet.
    pub async fn retry<T, F>(&self, verb: &str, object: &Object, write: impl Fn() -> F) -> Result<T, Diagnostic>
    where
        F: Future<Output = Result<T, ApiError>>,
    {
        loop {
            match write().await {
                Err(error) if error.kind().is_retryable() => {
                    let reason = format!("cannot {verb} {object}: {error}");
                    if !self.keep_waiting(&format!("{reason}; retrying")) {
                        return Err(self.timeout_error(&reason));
                    }
                    self.pause().await;
                }
                other => return other.map_err(|error| error.on(verb, object)),
            }
        }
    }
}

impl Api {
    /// Watches until `check` returns `Ok`. On timeout, returns the last `Err` of `check`. `check` gets `None` while the
    /// kind is not served.
    pub async fn watch<T>(
        &self,
        query: &Query,
        waiter: &Waiter<'_>,
        mut check: impl FnMut(Option<&[Json]>) -> Result<T, String>,
    ) -> Result<Result<T, String>, ApiError> {
        loop {
            let listing = self.list(query).await?;
            match check(listing.as_ref().map(|listing| &listing.items[..])) {
                Err(reason) if waiter.keep_waiting(&reason) => {}
                outcome => return Ok(outcome),
            }
            let until = waiter.deadline().min(Instant::now() + LONGEST_WATCH);
            match listing {
                Some(listing) if timeout_at(until, self.next_event(query, &listing.version)).await != Ok(None) => {
                    tokio::time::sleep(DEBOUNCE).await
                }
                _ => waiter.pause().await,
            }
        }
    }

    /// Waits until one of `lists` has changed since its `resourceVersion`, or for `span`, but at least for a short
    /// pause.
    pub async fn until_changed(&self, lists: &[(Query, String)], waiter: &Waiter<'_>, span: Duration) {
        let watches = lists.iter().take(MAX_WATCHES).map(|(query, version)| self.next_event(query, version));
        let mut watches: FuturesUnordered<_> = watches.collect();
        let now = Instant::now();
        let until = (now + span).min(waiter.deadline()).max(now + (waiter.elapsed() / 20).clamp(POLL, LONGEST_POLL));
        match timeout_at(until, watches.next()).await {
            Ok(Some(Some(()))) => tokio::time::sleep(DEBOUNCE).await,
            Ok(_) => tokio::time::sleep(POLL.max(span / 4)).await,
            Err(_) => {}
        }
    }

    /// Waits until `check` returns `Ok` for the live object. `check` gets `None` while the object does not exist.
    pub async fn wait_for(
        &self,
        object: &Object,
        waiter: &Waiter<'_>,
        check: impl Fn(Option<&Json>) -> Result<(), String>,
    ) -> Result<(), Diagnostic> {
        let check = |items: Option<&[Json]>| {
            check(items.and_then(<[Json]>::first)).map_err(|reason| format!("{object} {reason}"))
        };
        let outcome = self.watch(&object.into(), waiter, check).await.map_err(|error| error.on("read", object))?;
        outcome.map_err(|reason| waiter.timeout_error(&reason))
    }

    pub async fn wait_until_gone(&self, object: &Object, waiter: &Waiter<'_>) -> Result<(), Diagnostic> {
        self.wait_for(object, waiter, |live| live.map_or(Ok(()), |live| Err(crate::object::why_still_there(live))))
            .await
    }

    /// Waits for the next watch event. Returns `None` if the watch failed; the caller's next list request reports a
    /// lasting error.
    async fn next_event(&self, query: &Query, version: &str) -> Option<()> {
        let parameters =
            [query.parameters(), vec![("watch", "true".into()), ("resourceVersion", version.into())]].concat();
        let request = http::Request::get(self.path(query, None, &parameters).await.ok()?).body(Bytes::new()).ok()?;
        let mut body = self.transport.stream(request).await.ok().filter(|it| it.status().is_success())?.into_body();
        // The server sends each event as one line of JSON.
        let mut received = Vec::new();
        while !received.contains(&b'\n') {
            received.extend_from_slice(body.frame().await?.ok()?.data_ref()?);
        }
        let event =
            serde_json::Deserializer::from_slice(&received).into_iter::<WatchEvent<IgnoredAny>>().next()?.ok()?;
        (!matches!(event, WatchEvent::Error(_))).then_some(())
    }
}
