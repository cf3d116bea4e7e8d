//! Adds to a progress line the reason why a workload's pods are not ready, such as `ImagePullBackOff`.

use std::time::Duration;

use serde_json::Value as Json;
use tokio::time::Instant;

use crate::cluster::Api;
use crate::sync::diagnosis;

const POLL: Duration = Duration::from_secs(2);

/// Caches the pod reason for the object that the progress line names, so that it is read at most once per [`POLL`].
#[derive(Default)]
pub(super) struct PodReasonCache {
    /// The progress line that the cached value belongs to.
    reason: String,
    last_read: Option<Instant>,
    pod_reason: Option<String>,
}

impl PodReasonCache {
    pub async fn added_to(&mut self, reason: &str, api: &Api, live: &Json) -> String {
        if self.reason != reason {
            *self = PodReasonCache { reason: reason.to_owned(), last_read: Some(Instant::now()), pod_reason: None };
        } else if self.last_read.is_some_and(|last_read| last_read.elapsed() >= POLL) {
            (self.pod_reason, self.last_read) = (diagnosis::blocking_reason(api, live).await, Some(Instant::now()));
        }
        self.pod_reason.as_ref().map_or_else(|| reason.to_owned(), |pod_reason| format!("{reason} ({pod_reason})"))
    }
}
