//! Writes the state during an apply. Each change is appended to a journal, and is durable before the call returns.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use egs_state::{Entry, Error, Resource, State, Status, Writer};

use crate::Diagnostic;

pub(super) struct StateWriter {
    pub state: State,
    /// The state that the backend holds, or `None` once the journal is in use.
    stored: Option<State>,
    writer: Box<dyn Writer>,
    /// The last write error. After an error, only the final snapshot is attempted.
    failure: Option<Diagnostic>,
    /// Whether there is a `failure`, for callers that cannot wait to lock this writer.
    pub has_failed: Arc<AtomicBool>,
}

impl StateWriter {
    pub fn new(state: State, writer: Box<dyn Writer>) -> StateWriter {
        StateWriter { stored: Some(state.clone()), state, writer, failure: None, has_failed: Arc::default() }
    }

    /// Stores the changes that were made directly in `state`, and opens the journal.
    pub async fn snapshot(&mut self) -> Result<(), Diagnostic> {
        self.stored = None;
        let written = self.writer.snapshot(&mut self.state).await;
        self.note(written)
    }

    /// Folds the journal into a snapshot, unless the run changed nothing at all.
    pub async fn close(&mut self) -> Result<(), Diagnostic> {
        if self.stored.as_ref() == Some(&self.state) { Ok(()) } else { self.snapshot().await }
    }

    /// Fails if an earlier write failed, or if this run no longer holds the state lock.
    pub async fn confirm(&mut self) -> Result<(), Diagnostic> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let confirmed = self.writer.confirm().await;
        self.note(confirmed)
    }

    pub async fn set(&mut self, address: &str, record: Option<Resource>) -> Result<(), Diagnostic> {
        if self.state.resources.get(address) == record.as_ref() {
            // A retried step finds its incomplete record already stored, so only the lock is checked.
            let begins_a_step = record.is_some_and(|record| record.status == Status::Incomplete);
            return if begins_a_step { self.confirm().await } else { Ok(()) };
        }
        if self.stored.is_some() {
            self.snapshot().await?;
        }
        let address = address.to_owned();
        let entry = match record {
            Some(resource) => Entry::Put { address, resource: Box::new(resource) },
            None => Entry::Drop { address },
        };
        // `state` is updated first. If the journal cannot be written, the final snapshot may still save the change.
        entry.clone().apply_to(&mut self.state);
        self.failure.clone().map_or(Ok(()), Err)?;
        let written = self.writer.append(&entry).await;
        self.note(written)
    }

    fn note(&mut self, outcome: Result<(), Error>) -> Result<(), Diagnostic> {
        outcome.map_err(|error| {
            self.has_failed.store(true, Ordering::Relaxed);
            self.failure.insert(error.into()).clone()
        })
    }
}
