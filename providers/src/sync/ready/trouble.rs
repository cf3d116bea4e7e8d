//! Adds to a progress line the reason why a workload's pods are not ready, such as `ImagePullBackOff`.

use std::time::Duration;

use serde_json::Value as Json;
use tokio::time::Instant;

use crate::cluster::Api;
use crate::sync::diagnosis;

const POLL: Duration = Duration::from_secs(2);

/// Caches the pod reason for the object that the progress line names, so that it is read at most once per [`POLL`].
#[derive(Default)]
pub(super) struct Trouble {
    reason: String,
    read: Option<Instant>,
    word: Option<String>,
}

impl Trouble {
    pub async fn added_to(&mut self, reason: &str, api: &Api, live: &Json) -> String {
        if self.reason != reason {
            *self = Trouble { reason: reason.to_owned(), read: Some(Instant::now()), word: None };
        } else if self.read.is_some_and(|read| read.elapsed() >= POLL) {
            (self.word, self.read) = (diagnosis::trouble_in(api, live).await, Some(Instant::now()));
        }
        self.word.as_ref().map_or_else(|| reason.to_owned(), |word| format!("{reason} ({word})"))
    }
}
