//! Decides what to do about the thing, and does that.

use std::time::Duration;

use async_trait::async_trait;
use egs_engine::provider::{Applied, Failure, Intent, Operation, Proposal, Request, Step};
use egs_engine::{Action, Diagnostic, Reason};
use egs_state::{Resource, Status};
use serde_json::json;

use super::client::Client;
use super::steps::{Errand, Sight};
use super::wish::{Wish, overlaid};
use super::{Known, SKIPPED, SPEC, outputs, sends, shown, wish_of};
use crate::cluster::Patience;
use crate::os::words::listed;
use crate::resource::Place;
use crate::resource::input::text;
use crate::resource::{intent, preview, prior_memory};

/// How long a plan waits out a fault of the API.
const WHILE_PLANNING: Duration = Duration::from_secs(5);
const MAY_ADOPT: &str = "if it is there by then, it is adopted";

pub(super) async fn plan(place: &Place, request: &Request) -> Result<Proposal, Failure> {
    let (inputs, key) = (&request.draft.inputs, &request.key);
    let (wish, old) = (wish_of(inputs)?, Known::of(request.prior.as_ref(), key)?);
    let mut proposal = Proposal::new(outputs(inputs, None), Some(prior_memory(request)));
    let ours = old.as_ref().and_then(|old| old.thing.as_ref());
    if !inputs.is_known() {
        let notes = [Some(sends(&wish.create, &wish)), wish.can_search().then(|| MAY_ADOPT.to_owned())];
        let notes = notes.into_iter().flatten().filter(|_| ours.is_none()).collect();
        return Ok(Proposal { intent: Some(Intent { notes, ..preview(request) }), ..proposal });
    }
    refuse_a_second_owner(&wish, request)?;

    let (client, mut sight) = (Client::of(place, &wish)?, Sight::Blind);
    // An earlier step may yet bring the API or the way to it, or remove what is there now.
    let is_settled = !request.after_changes && request.displaced.is_none();
    let is_reachable = is_settled || old.as_ref().is_some_and(|old| old.wish.way == wish.way && ours.is_some());
    if let Some(client) = client.as_ref().filter(|_| is_reachable) {
        let (former_read, patience) =
            (old.as_ref().and_then(|old| old.wish.read.as_ref()), &Patience::silent(WHILE_PLANNING));
        match (Errand { client, wish: &wish, former_read, patience }).look(ours).await {
            Ok(seen) => sight = seen,
            Err(error) => {
                proposal.warnings.push(format!("whether it exists could not be checked: {error}"));
                proposal.is_unread = true;
            }
        }
    }

    let [updated, lasting] = old.as_ref().map(|old| wish.changes_since(&old.wish)).unwrap_or_default();
    let is_unfinished = request.prior.as_ref().is_some_and(|prior| prior.status == Status::Incomplete);
    let may_be_there = ours.is_some() || old.as_ref().is_some_and(|old| old.wish.can_search());
    let change = is_unfinished.then_some(Reason::Incomplete).or((!updated.is_empty()).then_some(Reason::Config));
    let update = change.map(|reason| (Action::Update, reason));
    let (verdict, thing) = match (&sight, ours) {
        (Sight::Absent, Some(_)) => (Some((Action::Create, Reason::Drift)), None),
        (Sight::Found(_) | Sight::Blind, _) if may_be_there && !lasting.is_empty() => {
            (Some((Action::Replace, Reason::Config)), None)
        }
        (Sight::Found(found), Some(ours)) if wish.is_same(ours, found) => (update, Some(overlaid(ours, found))),
        (Sight::Found(found), _) => (Some((Action::Adopt, Reason::Exists)), Some(found.clone())),
        (Sight::Blind, Some(ours)) => (update, Some(ours.clone())),
        (_, None) => (Some((Action::Create, if is_unfinished { Reason::Incomplete } else { Reason::New })), None),
    };
    let thing = thing.map(|thing| if verdict.is_some() { wish.updated(&thing) } else { thing });
    let known = Known { wish, thing };
    proposal.outputs = outputs(inputs, known.thing.as_ref().filter(|_| !request.outputs_read.is_empty()));
    // What is to be changed stays on record as it is until that is done.
    let former = old.clone().filter(|_| matches!(verdict, Some((Action::Replace | Action::Update, _))));
    if former.is_none() && old.as_ref() != Some(&known) {
        proposal.memory = Some(known.memory(key)?);
    }
    let Some((action, reason)) = verdict else { return Ok(proposal) };

    let wish = &known.wish;
    let calls = match action {
        Action::Replace => [former.as_ref().and_then(|former| former.wish.delete.as_ref()), Some(&wish.create)],
        Action::Create => [None, Some(&wish.create)],
        _ => [None, wish.update.as_ref()],
    };
    let mut notes = Vec::from_iter(calls.into_iter().flatten().map(|call| sends(call, wish)));
    match (action, sight) {
        (Action::Create, Sight::Blind) if wish.can_search() => notes.push(MAY_ADOPT.into()),
        (Action::Create, Sight::Blind) if is_unfinished => {
            proposal.warnings.push("an earlier run may have made it, and no `read` can tell".into());
        }
        _ => {}
    }
    notes.extend(listed("changes", [lasting, updated].concat()));
    notes.extend(client.is_none().then(|| SKIPPED.into()));
    let (objects, replaces) = (shown(action, text(inputs, "name"), wish), action == Action::Replace);
    let write = Write { client, known, former, replaces, request: request.clone() };
    let whole = if replaces { Action::Update } else { action };
    proposal.intent = Some(Intent { notes, objects, ..intent(whole, vec![reason], write) });
    Ok(proposal)
}

/// It would adopt the thing, and the other would delete it on leaving.
fn refuse_a_second_owner(wish: &Wish, request: &Request) -> Result<(), Diagnostic> {
    if request.prior.is_some() || !wish.can_search() {
        return Ok(());
    }
    let is_other = |record: &&Resource| record.type_name == SPEC.name && request.displaced.as_ref() != Some(*record);
    let mut others =
        request.records.iter().filter(is_other).filter_map(|record| Known::of(Some(record), &request.key).ok()?);
    if others.any(|other| wish.seeks_as(&other.wish)) {
        let error = Diagnostic::error("its `read` finds the thing of another resource in the state");
        return Err(error.help("if that one was renamed, add `moved_from` and keep its `name`"));
    }
    Ok(())
}

struct Write {
    client: Option<Client>,
    known: Known,
    former: Option<Known>,
    replaces: bool,
    request: Request,
}

#[async_trait]
impl Operation for Write {
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let Write { known: Known { wish, thing }, former, request, .. } = self;
        let (patience, mut now) = (&Patience::new(request.timeout, step.progress), json!({}));
        match &self.client {
            None => patience.warn(SKIPPED),
            Some(client) => {
                if let Some(Known { wish, thing }) = former.as_ref().filter(|_| self.replaces) {
                    Errand { client, wish, former_read: None, patience }.delete(thing.as_ref()).await?;
                }
                let former_read = former.as_ref().filter(|_| !self.replaces).and_then(|it| it.wish.read.as_ref());
                now = Errand { client, wish, former_read, patience }.ensure(thing.as_ref()).await?;
            }
        }
        // Its readers keep what they were planned with.
        let now = thing.clone().filter(|thing| wish.is_same(thing, &now)).unwrap_or(now);
        let outputs = outputs(&request.draft.inputs, Some(&now).filter(|_| !request.outputs_read.is_empty()));
        Ok(Some(Applied { outputs, memory: Known { wish: wish.clone(), thing: Some(now) }.memory(&request.key)? }))
    }
}
