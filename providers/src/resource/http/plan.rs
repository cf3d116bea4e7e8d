//! Plans whether the remote object of an `http` resource is created, adopted, updated or replaced, and applies that
//! plan.

use std::time::Duration;

use async_trait::async_trait;
use egs_engine::provider::{Applied, Failure, Operation, PlanRequest, PlanResponse, PlannedChange, Step};
use egs_engine::{Action, Diagnostic, Reason};
use egs_state::{Resource, Status};
use serde_json::json;

use super::client::Client;
use super::spec::{HttpSpec, overlaid};
use super::steps::{Errand, Sight};
use super::{Known, SKIPPED, SPEC, outputs, sends, shown, wish_of};
use crate::cluster::Waiter;
use crate::os::words::listed;
use crate::resource::ClusterContext;
use crate::resource::input::text;
use crate::resource::{planned_change, preview, prior_memory};

/// How long planning retries a failing API.
const WHILE_PLANNING: Duration = Duration::from_secs(5);
const MAY_ADOPT: &str = "if it is there by then, it is adopted";

pub(super) async fn plan(cluster: &ClusterContext, request: &PlanRequest) -> Result<PlanResponse, Failure> {
    let (inputs, key) = (&request.config.inputs, &request.key);
    let (spec, old) = (wish_of(inputs)?, Known::of(request.prior.as_ref(), key)?);
    let mut proposal = PlanResponse::new(outputs(inputs, None), Some(prior_memory(request)));
    let ours = old.as_ref().and_then(|old| old.thing.as_ref());
    if !inputs.is_known() {
        let notes = [Some(sends(&spec.create, &spec)), spec.can_search().then(|| MAY_ADOPT.to_owned())];
        let notes = notes.into_iter().flatten().filter(|_| ours.is_none()).collect();
        return Ok(PlanResponse { change: Some(PlannedChange { notes, ..preview(request) }), ..proposal });
    }
    refuse_a_second_owner(&spec, request)?;

    let (client, mut sight) = (Client::of(cluster, &spec)?, Sight::ClientOnly);
    // An earlier step may still deploy the API or the route to it, or may delete the current object.
    let is_settled = !request.has_upstream_changes && request.replaces.is_none();
    let is_reachable = is_settled || old.as_ref().is_some_and(|old| old.spec.way == spec.way && ours.is_some());
    if let Some(client) = client.as_ref().filter(|_| is_reachable) {
        let (former_read, waiter) =
            (old.as_ref().and_then(|old| old.spec.read.as_ref()), &Waiter::silent(WHILE_PLANNING));
        match (Errand { client, spec: &spec, former_read, waiter }).look(ours).await {
            Ok(seen) => sight = seen,
            Err(error) => {
                proposal.warnings.push(format!("whether it exists could not be checked: {error}"));
                proposal.is_unreadable = true;
            }
        }
    }

    let [updated, lasting] = old.as_ref().map(|old| spec.changes_since(&old.spec)).unwrap_or_default();
    let is_unfinished = request.prior.as_ref().is_some_and(|prior| prior.status == Status::Incomplete);
    let may_be_there = ours.is_some() || old.as_ref().is_some_and(|old| old.spec.can_search());
    let change = is_unfinished.then_some(Reason::Incomplete).or((!updated.is_empty()).then_some(Reason::Config));
    let update = change.map(|reason| (Action::Update, reason));
    let (verdict, thing) = match (&sight, ours) {
        (Sight::Absent, Some(_)) => (Some((Action::Create, Reason::Drift)), None),
        (Sight::Found(_) | Sight::ClientOnly, _) if may_be_there && !lasting.is_empty() => {
            (Some((Action::Replace, Reason::Config)), None)
        }
        (Sight::Found(found), Some(ours)) if spec.is_same(ours, found) => (update, Some(overlaid(ours, found))),
        (Sight::Found(found), _) => (Some((Action::Adopt, Reason::Exists)), Some(found.clone())),
        (Sight::ClientOnly, Some(ours)) => (update, Some(ours.clone())),
        (_, None) => (Some((Action::Create, if is_unfinished { Reason::Incomplete } else { Reason::New })), None),
    };
    let thing = thing.map(|thing| if verdict.is_some() { spec.updated(&thing) } else { thing });
    let known = Known { spec, thing };
    proposal.outputs = outputs(inputs, known.thing.as_ref().filter(|_| !request.outputs_read.is_empty()));
    // The state keeps the old requests and object until the update or replacement has succeeded.
    let former = old.clone().filter(|_| matches!(verdict, Some((Action::Replace | Action::Update, _))));
    if former.is_none() && old.as_ref() != Some(&known) {
        proposal.provider_data = Some(known.provider_data(key)?);
    }
    let Some((action, reason)) = verdict else { return Ok(proposal) };

    let spec = &known.spec;
    let calls = match action {
        Action::Replace => [former.as_ref().and_then(|former| former.spec.delete.as_ref()), Some(&spec.create)],
        Action::Create => [None, Some(&spec.create)],
        _ => [None, spec.update.as_ref()],
    };
    let mut notes = Vec::from_iter(calls.into_iter().flatten().map(|call| sends(call, spec)));
    match (action, sight) {
        (Action::Create, Sight::ClientOnly) if spec.can_search() => notes.push(MAY_ADOPT.into()),
        (Action::Create, Sight::ClientOnly) if is_unfinished => {
            proposal.warnings.push("an earlier run may have made it, and no `read` can tell".into());
        }
        _ => {}
    }
    notes.extend(listed("changes", [lasting, updated].concat()));
    notes.extend(client.is_none().then(|| SKIPPED.into()));
    let (objects, replaces) = (shown(action, text(inputs, "name"), spec), action == Action::Replace);
    let write = Write { client, known, former, replaces, request: request.clone() };
    let whole = if replaces { Action::Update } else { action };
    proposal.change = Some(PlannedChange { notes, objects, ..planned_change(whole, vec![reason], write) });
    Ok(proposal)
}

/// Fails if `read` would find the object of another `http` resource. This resource would adopt the object, and removing
/// the other one would then delete it.
fn refuse_a_second_owner(spec: &HttpSpec, request: &PlanRequest) -> Result<(), Diagnostic> {
    if request.prior.is_some() || !spec.can_search() {
        return Ok(());
    }
    let is_other = |record: &&Resource| record.type_name == SPEC.name && request.replaces.as_ref() != Some(*record);
    let mut others =
        request.records.iter().filter(is_other).filter_map(|record| Known::of(Some(record), &request.key).ok()?);
    if others.any(|other| spec.seeks_as(&other.spec)) {
        let error = Diagnostic::error("its `read` finds the thing of another resource in the state");
        return Err(error.help("if that one was renamed, add `moved_from` and keep its `name`"));
    }
    Ok(())
}

/// The operation that creates, updates or replaces the remote object.
struct Write {
    /// `None` in a sandbox that has no mock of this API.
    client: Option<Client>,
    known: Known,
    /// What was last applied, if this is an update or a replacement.
    former: Option<Known>,
    replaces: bool,
    request: PlanRequest,
}

#[async_trait]
impl Operation for Write {
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let Write { known: Known { spec, thing }, former, request, .. } = self;
        let (waiter, mut now) = (&Waiter::new(request.timeout, step.progress), json!({}));
        match &self.client {
            None => waiter.warn(SKIPPED),
            Some(client) => {
                if let Some(Known { spec, thing }) = former.as_ref().filter(|_| self.replaces) {
                    Errand { client, spec, former_read: None, waiter }.delete(thing.as_ref()).await?;
                }
                let former_read = former.as_ref().filter(|_| !self.replaces).and_then(|it| it.spec.read.as_ref());
                now = Errand { client, spec, former_read, waiter }.ensure(thing.as_ref()).await?;
            }
        }
        // If the object is still the planned one, keep the planned outputs, since other resources were planned with
        // them.
        let now = thing.clone().filter(|thing| spec.is_same(thing, &now)).unwrap_or(now);
        let outputs = outputs(&request.config.inputs, Some(&now).filter(|_| !request.outputs_read.is_empty()));
        Ok(Some(Applied {
            outputs,
            provider_data: Known { spec: spec.clone(), thing: Some(now) }.provider_data(&request.key)?,
        }))
    }
}
