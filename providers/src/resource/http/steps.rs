//! Reads, creates, updates and deletes the remote object of an `http` resource. Each action is safe to repeat after an
//! interruption.

use egs_engine::{Diagnostic, Value};
use serde_json::{Map, Value as Json};

use super::client::{Client, RequestError, RequestErrorKind};
use super::spec::{HttpSpec, RequestSpec, overlaid};
use crate::cluster::Waiter;

/// The result of reading the remote object.
pub(super) enum ReadOutcome {
    Found(Json),
    Absent,
    /// No `read` request can be sent, so it is unknown whether the object exists.
    Unknown,
}

/// Sends the requests for one remote object, and retries them until the timeout.
pub(super) struct RemoteObject<'a> {
    pub client: &'a Client,
    pub spec: &'a HttpSpec,
    /// The `read` request from the last apply.
    pub former_read: Option<&'a RequestSpec>,
    pub waiter: &'a Waiter<'a>,
}

impl RemoteObject<'_> {
    /// Pauses before a retry. Fails if the error is permanent or the timeout has passed.
    async fn pause_or_fail(&self, request_error: RequestError) -> Result<(), Diagnostic> {
        if request_error.kind == RequestErrorKind::Permanent {
            return Err(Diagnostic::error(request_error.reason));
        }
        if !self.waiter.keep_waiting(&request_error.reason) {
            return Err(self.waiter.timeout_error(&request_error.reason));
        }
        self.waiter.pause().await;
        Ok(())
    }

    /// Reads the remote object. `known` is the object as it was last seen.
    pub async fn find(&self, known: Option<&Json>) -> Result<ReadOutcome, Diagnostic> {
        let read_outcome = self.find_with(self.spec.read.as_ref(), known).await?;
        if !matches!(read_outcome, ReadOutcome::Absent)
            || self.former_read.is_none_or(|read| Some(read) == self.spec.read.as_ref())
        {
            return Ok(read_outcome);
        }
        // A renamed object keeps its old name until it is updated, so try the previous `read` too. Its errors are
        // ignored, since the config may have changed precisely to fix that request.
        Ok(match self.find_with(self.former_read, known).await {
            Ok(ReadOutcome::Found(object)) if known.is_none_or(|ours| self.spec.is_same(ours, &object)) => {
                ReadOutcome::Found(object)
            }
            _ => ReadOutcome::Absent,
        })
    }

    async fn find_with(&self, read: Option<&RequestSpec>, known: Option<&Json>) -> Result<ReadOutcome, Diagnostic> {
        let Some(read) = read.filter(|read| known.is_some() || read.keys().next().is_none()) else {
            return Ok(ReadOutcome::Unknown);
        };
        let found = |object| self.spec.stored_part(object).map(ReadOutcome::Found);
        loop {
            let request_error = match (self.client.send(read, known.unwrap_or(&Json::Null)).await, &read.wanted) {
                (Ok(Json::Null) | Err(RequestError { kind: RequestErrorKind::NotFound, .. }), None) => {
                    return Ok(ReadOutcome::Absent);
                }
                (Ok(Json::Array(all)), _) if all.is_empty() => return Ok(ReadOutcome::Absent),
                (Ok(Json::Array(_)), None) => {
                    RequestError::permanent(format!("{read} gave a list, so it needs a `where`"))
                }
                (Ok(object), None) => return found(overlaid(known.unwrap_or(&Json::Null), &object)),
                (Ok(Json::Array(mut all)), Some(wanted)) => {
                    all.retain(|item| has_all(item, wanted));
                    match (all.pop(), all.is_empty()) {
                        (None, _) => return Ok(ReadOutcome::Absent),
                        (Some(object), true) => return found(object),
                        (Some(_), false) => {
                            RequestError::permanent(format!("several items of {read} match its `where`"))
                        }
                    }
                }
                (Ok(_), Some(_)) => RequestError::permanent(format!("{read} gave no list, which its `where` needs")),
                (Err(request_error), _) => request_error,
            };
            self.pause_or_fail(request_error).await?;
        }
    }

    /// Creates or updates the remote object, and returns it.
    pub async fn ensure(&self, known: Option<&Json>) -> Result<Json, Diagnostic> {
        let mut refusal: Option<RequestError> = None;
        loop {
            match (self.find(known).await?, known) {
                (ReadOutcome::Found(object), _) => return self.update(object).await,
                (ReadOutcome::Unknown, Some(object)) => return self.update(object.clone()).await,
                _ => {}
            }
            // The create was rejected, and the read has shown that an existing object was not the reason.
            if let Some(request_error) = refusal {
                return Err(Diagnostic::error(request_error.reason));
            }
            let request_error = match self.client.send(&self.spec.create, &Json::Null).await {
                Ok(answer) => return self.after_create(answer).await,
                Err(request_error) => request_error.retry_not_found(),
            };
            match request_error.kind {
                RequestErrorKind::Ambiguous if !self.spec.can_search() => {
                    let help = "it may have been made; give it a `read` that finds it, so that it is not made twice";
                    return Err(Diagnostic::error(request_error.reason).help(help));
                }
                RequestErrorKind::Conflict | RequestErrorKind::Permanent => refusal = Some(request_error),
                _ => self.pause_or_fail(request_error).await?,
            }
        }
    }

    /// Merges the response to `create` with a fresh read, since either may have keys that the other lacks. If the read
    /// fails, the response is kept.
    async fn after_create(&self, answer: Json) -> Result<Json, Diagnostic> {
        self.spec.stored_part(match self.find_with(self.spec.read.as_ref(), Some(&answer)).await {
            Ok(ReadOutcome::Found(object)) => overlaid(&answer, &object),
            _ => answer,
        })
    }

    async fn update(&self, object: Json) -> Result<Json, Diagnostic> {
        while let Some(update) = &self.spec.update {
            match self.client.send(update, &object).await {
                Ok(_) => break,
                Err(request_error)
                    if matches!(request_error.kind, RequestErrorKind::Retryable | RequestErrorKind::Ambiguous) =>
                {
                    self.pause_or_fail(request_error).await?
                }
                Err(request_error) => return Err(Diagnostic::error(request_error.reason)),
            }
        }
        Ok(object)
    }

    pub async fn delete(&self, known: Option<&Json>) -> Result<(), Diagnostic> {
        let Some(delete) = &self.spec.delete else { return Ok(()) };
        loop {
            let (object, was_seen) = match (self.find(known).await?, known) {
                // A different object has taken the name since, and must not be deleted.
                (ReadOutcome::Found(object), Some(ours)) if !self.spec.is_same(ours, &object) => return Ok(()),
                (ReadOutcome::Found(object), _) => (object, true),
                (ReadOutcome::Unknown, Some(object)) => (object.clone(), false),
                _ => return Ok(()),
            };
            match self.client.send(delete, &object).await {
                Ok(_) => return Ok(()),
                Err(RequestError { kind: RequestErrorKind::NotFound, .. }) if !was_seen => return Ok(()),
                Err(request_error) => self.pause_or_fail(request_error).await?,
            }
        }
    }
}

/// Whether the item has all the wanted values. A number matches the same number as a string, since APIs and configs
/// write IDs both ways.
fn has_all(item: &Json, wanted: &Map<String, Json>) -> bool {
    wanted.iter().all(|(key, value)| match (value, Value::from(value).to_text()) {
        (Json::Object(inner), _) => has_all(&item[key], inner),
        (_, Some(text)) => Value::from(&item[key]).to_text() == Some(text),
        (_, None) => item[key] == *value,
    })
}
