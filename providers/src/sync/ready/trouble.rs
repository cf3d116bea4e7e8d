//! Adds to a progress line what holds up a workload's pods.

use std::time::Duration;

use serde_json::Value as Json;
use tokio::time::Instant;

use crate::cluster::Api;
use crate::sync::diagnosis;

const POLL: Duration = Duration::from_secs(2);

/// What holds up the pods of the object that the progress line names. It is read at most once in each [`POLL`].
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
