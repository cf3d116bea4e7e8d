//! Reads, creates, updates and deletes the remote object of an `http` resource. Each action is safe to repeat after an
//! interruption.

use egs_engine::{Diagnostic, Value};
use serde_json::{Map, Value as Json};

use super::client::{Client, Fault, FaultKind};
use super::spec::{Call, HttpSpec, overlaid};
use crate::cluster::Waiter;

/// The result of reading the remote object.
pub(super) enum Sight {
    Found(Json),
    Absent,
    /// No `read` request can be sent, so it is unknown whether the object exists.
    ClientOnly,
}

/// Sends the requests for one remote object, and retries them until the timeout.
pub(super) struct Errand<'a> {
    pub client: &'a Client,
    pub spec: &'a HttpSpec,
    /// The `read` request from the last apply.
    pub former_read: Option<&'a Call>,
    pub waiter: &'a Waiter<'a>,
}

impl Errand<'_> {
    /// Pauses before a retry. Fails if the error is permanent or the timeout has passed.
    async fn wait_out(&self, fault: Fault) -> Result<(), Diagnostic> {
        if fault.kind == FaultKind::Lasting {
            return Err(Diagnostic::error(fault.reason));
        }
        if !self.waiter.keep_waiting(&fault.reason) {
            return Err(self.waiter.timeout_error(&fault.reason));
        }
        self.waiter.pause().await;
        Ok(())
    }

    /// Reads the remote object. `known` is the object as it was last seen.
    pub async fn look(&self, known: Option<&Json>) -> Result<Sight, Diagnostic> {
        let sight = self.look_with(self.spec.read.as_ref(), known).await?;
        if !matches!(sight, Sight::Absent) || self.former_read.is_none_or(|read| Some(read) == self.spec.read.as_ref())
        {
            return Ok(sight);
        }
        // A renamed object keeps its old name until it is updated, so try the previous `read` too. Its errors are
        // ignored, since the config may have changed precisely to fix that request.
        Ok(match self.look_with(self.former_read, known).await {
            Ok(Sight::Found(thing)) if known.is_none_or(|ours| self.spec.is_same(ours, &thing)) => Sight::Found(thing),
            _ => Sight::Absent,
        })
    }

    async fn look_with(&self, read: Option<&Call>, known: Option<&Json>) -> Result<Sight, Diagnostic> {
        let Some(read) = read.filter(|read| known.is_some() || read.keys().next().is_none()) else {
            return Ok(Sight::ClientOnly);
        };
        let found = |thing| self.spec.whole(thing).map(Sight::Found);
        loop {
            let fault = match (self.client.send(read, known.unwrap_or(&Json::Null)).await, &read.wanted) {
                (Ok(Json::Null) | Err(Fault { kind: FaultKind::NotFound, .. }), None) => return Ok(Sight::Absent),
                (Ok(Json::Array(all)), _) if all.is_empty() => return Ok(Sight::Absent),
                (Ok(Json::Array(_)), None) => Fault::lasting(format!("{read} gave a list, so it needs a `where`")),
                (Ok(thing), None) => return found(overlaid(known.unwrap_or(&Json::Null), &thing)),
                (Ok(Json::Array(mut all)), Some(wanted)) => {
                    all.retain(|item| has_all(item, wanted));
                    match (all.pop(), all.is_empty()) {
                        (None, _) => return Ok(Sight::Absent),
                        (Some(thing), true) => return found(thing),
                        (Some(_), false) => Fault::lasting(format!("several items of {read} match its `where`")),
                    }
                }
                (Ok(_), Some(_)) => Fault::lasting(format!("{read} gave no list, which its `where` needs")),
                (Err(fault), _) => fault,
            };
            self.wait_out(fault).await?;
        }
    }

    /// Creates or updates the remote object, and returns it.
    pub async fn ensure(&self, known: Option<&Json>) -> Result<Json, Diagnostic> {
        let mut refusal: Option<Fault> = None;
        loop {
            match (self.look(known).await?, known) {
                (Sight::Found(thing), _) => return self.update(thing).await,
                (Sight::ClientOnly, Some(thing)) => return self.update(thing.clone()).await,
                _ => {}
            }
            // The create was rejected, and the read has shown that an existing object was not the reason.
            if let Some(fault) = refusal {
                return Err(Diagnostic::error(fault.reason));
            }
            let fault = match self.client.send(&self.spec.create, &Json::Null).await {
                Ok(answer) => return self.made(answer).await,
                Err(fault) => fault.on_a_fixed_path(),
            };
            match fault.kind {
                FaultKind::Doubtful if !self.spec.can_search() => {
                    let help = "it may have been made; give it a `read` that finds it, so that it is not made twice";
                    return Err(Diagnostic::error(fault.reason).help(help));
                }
                FaultKind::Conflict | FaultKind::Lasting => refusal = Some(fault),
                _ => self.wait_out(fault).await?,
            }
        }
    }

    /// Merges the response to `create` with a fresh read, since either may have keys that the other lacks. If the read
    /// fails, the response is kept.
    async fn made(&self, answer: Json) -> Result<Json, Diagnostic> {
        self.spec.whole(match self.look_with(self.spec.read.as_ref(), Some(&answer)).await {
            Ok(Sight::Found(thing)) => overlaid(&answer, &thing),
            _ => answer,
        })
    }

    async fn update(&self, thing: Json) -> Result<Json, Diagnostic> {
        while let Some(update) = &self.spec.update {
            match self.client.send(update, &thing).await {
                Ok(_) => break,
                Err(fault) if matches!(fault.kind, FaultKind::Early | FaultKind::Doubtful) => {
                    self.wait_out(fault).await?
                }
                Err(fault) => return Err(Diagnostic::error(fault.reason)),
            }
        }
        Ok(thing)
    }

    pub async fn delete(&self, known: Option<&Json>) -> Result<(), Diagnostic> {
        let Some(delete) = &self.spec.delete else { return Ok(()) };
        loop {
            let (thing, was_seen) = match (self.look(known).await?, known) {
                // A different object has taken the name since, and must not be deleted.
                (Sight::Found(thing), Some(ours)) if !self.spec.is_same(ours, &thing) => return Ok(()),
                (Sight::Found(thing), _) => (thing, true),
                (Sight::ClientOnly, Some(thing)) => (thing.clone(), false),
                _ => return Ok(()),
            };
            match self.client.send(delete, &thing).await {
                Ok(_) => return Ok(()),
                Err(Fault { kind: FaultKind::NotFound, .. }) if !was_seen => return Ok(()),
                Err(fault) => self.wait_out(fault).await?,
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
