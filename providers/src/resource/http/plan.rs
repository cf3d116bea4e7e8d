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
use super::steps::{ReadOutcome, RemoteObject};
use super::{SKIPPED, SPEC, StoredState, object_changes, outputs, sends, spec_of};
use crate::cluster::Waiter;
use crate::os::words::listed;
use crate::resource::ClusterContext;
use crate::resource::input::text;
use crate::resource::{planned_change, preview, prior_provider_data};

/// How long planning retries a failing API.
const WHILE_PLANNING: Duration = Duration::from_secs(5);
const MAY_ADOPT: &str = "if it is there by then, it is adopted";

pub(super) async fn plan(cluster: &ClusterContext, request: &PlanRequest) -> Result<PlanResponse, Failure> {
    let (inputs, key) = (&request.config.inputs, &request.key);
    let (spec, old) = (spec_of(inputs)?, StoredState::of(request.prior.as_ref(), key)?);
    let mut response = PlanResponse::new(outputs(inputs, None), Some(prior_provider_data(request)));
    let ours = old.as_ref().and_then(|old| old.object.as_ref());
    if !inputs.is_known() {
        let notes = [Some(sends(&spec.create, &spec)), spec.can_search().then(|| MAY_ADOPT.to_owned())];
        let notes = notes.into_iter().flatten().filter(|_| ours.is_none()).collect();
        return Ok(PlanResponse { change: Some(PlannedChange { notes, ..preview(request) }), ..response });
    }
    refuse_a_second_owner(&spec, request)?;

    let (client, mut read_outcome) = (Client::of(cluster, &spec)?, ReadOutcome::Unknown);
    // An earlier step may still deploy the API or the route to it, or may delete the current object.
    let is_settled = !request.has_upstream_changes && request.replaces.is_none();
    let is_reachable =
        is_settled || old.as_ref().is_some_and(|old| old.spec.endpoint == spec.endpoint && ours.is_some());
    if let Some(client) = client.as_ref().filter(|_| is_reachable) {
        let (former_read, waiter) =
            (old.as_ref().and_then(|old| old.spec.read.as_ref()), &Waiter::silent(WHILE_PLANNING));
        match (RemoteObject { client, spec: &spec, former_read, waiter }).find(ours).await {
            Ok(seen) => read_outcome = seen,
            Err(error) => {
                response.warnings.push(format!("whether it exists could not be checked: {error}"));
                response.is_unreadable = true;
            }
        }
    }

    let [updated, replacing] = old.as_ref().map(|old| spec.changes_since(&old.spec)).unwrap_or_default();
    let is_unfinished = request.prior.as_ref().is_some_and(|prior| prior.status == Status::Incomplete);
    let may_be_there = ours.is_some() || old.as_ref().is_some_and(|old| old.spec.can_search());
    let change = is_unfinished.then_some(Reason::Incomplete).or((!updated.is_empty()).then_some(Reason::Config));
    let update = change.map(|reason| (Action::Update, reason));
    let (decision, object) = match (&read_outcome, ours) {
        (ReadOutcome::Absent, Some(_)) => (Some((Action::Create, Reason::Drift)), None),
        (ReadOutcome::Found(_) | ReadOutcome::Unknown, _) if may_be_there && !replacing.is_empty() => {
            (Some((Action::Replace, Reason::Config)), None)
        }
        (ReadOutcome::Found(found), Some(ours)) if spec.is_same(ours, found) => (update, Some(overlaid(ours, found))),
        (ReadOutcome::Found(found), _) => (Some((Action::Adopt, Reason::Exists)), Some(found.clone())),
        (ReadOutcome::Unknown, Some(ours)) => (update, Some(ours.clone())),
        (_, None) => (Some((Action::Create, if is_unfinished { Reason::Incomplete } else { Reason::New })), None),
    };
    let object = object.map(|object| if decision.is_some() { spec.updated(&object) } else { object });
    let known = StoredState { spec, object };
    response.outputs = outputs(inputs, known.object.as_ref().filter(|_| !request.outputs_read.is_empty()));
    // The state keeps the old requests and object until the update or replacement has succeeded.
    let former = old.clone().filter(|_| matches!(decision, Some((Action::Replace | Action::Update, _))));
    if former.is_none() && old.as_ref() != Some(&known) {
        response.provider_data = Some(known.provider_data(key)?);
    }
    let Some((action, reason)) = decision else { return Ok(response) };

    let spec = &known.spec;
    let request_specs = match action {
        Action::Replace => [former.as_ref().and_then(|former| former.spec.delete.as_ref()), Some(&spec.create)],
        Action::Create => [None, Some(&spec.create)],
        _ => [None, spec.update.as_ref()],
    };
    let mut notes = Vec::from_iter(request_specs.into_iter().flatten().map(|request_spec| sends(request_spec, spec)));
    match (action, read_outcome) {
        (Action::Create, ReadOutcome::Unknown) if spec.can_search() => notes.push(MAY_ADOPT.into()),
        (Action::Create, ReadOutcome::Unknown) if is_unfinished => {
            response.warnings.push("an earlier run may have made it, and no `read` can tell".into());
        }
        _ => {}
    }
    notes.extend(listed("changes", [replacing, updated].concat()));
    notes.extend(client.is_none().then(|| SKIPPED.into()));
    let (objects, replaces) = (object_changes(action, text(inputs, "name"), spec), action == Action::Replace);
    let write = Write { client, known, former, replaces, request: request.clone() };
    let resource_action = if replaces { Action::Update } else { action };
    response.change = Some(PlannedChange { notes, objects, ..planned_change(resource_action, vec![reason], write) });
    Ok(response)
}

/// Fails if `read` would find the object of another `http` resource. This resource would adopt the object, and removing
/// the other one would then delete it.
fn refuse_a_second_owner(spec: &HttpSpec, request: &PlanRequest) -> Result<(), Diagnostic> {
    if request.prior.is_some() || !spec.can_search() {
        return Ok(());
    }
    let is_other = |record: &&Resource| record.type_name == SPEC.name && request.replaces.as_ref() != Some(*record);
    let mut others = request
        .records
        .iter()
        .filter(is_other)
        .filter_map(|record| StoredState::of(Some(record), &request.key).ok()?);
    if others.any(|other| spec.has_same_read_as(&other.spec)) {
        let error = Diagnostic::error("its `read` finds the object of another resource in the state");
        return Err(error.help("if that one was renamed, add `moved_from` and keep its `name`"));
    }
    Ok(())
}

/// The operation that creates, updates or replaces the remote object.
struct Write {
    /// `None` in a sandbox that has no mock of this API.
    client: Option<Client>,
    known: StoredState,
    /// What was last applied, if this is an update or a replacement.
    former: Option<StoredState>,
    replaces: bool,
    request: PlanRequest,
}

#[async_trait]
impl Operation for Write {
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let Write { known: StoredState { spec, object }, former, request, .. } = self;
        let (waiter, mut now) = (&Waiter::new(request.timeout, step.progress), json!({}));
        match &self.client {
            None => waiter.warn(SKIPPED),
            Some(client) => {
                if let Some(StoredState { spec, object }) = former.as_ref().filter(|_| self.replaces) {
                    RemoteObject { client, spec, former_read: None, waiter }.delete(object.as_ref()).await?;
                }
                let former_read = former.as_ref().filter(|_| !self.replaces).and_then(|it| it.spec.read.as_ref());
                now = RemoteObject { client, spec, former_read, waiter }.ensure(object.as_ref()).await?;
            }
        }
        // If the object is still the planned one, keep the planned outputs, since other resources were planned with
        // them.
        let now = object.clone().filter(|object| spec.is_same(object, &now)).unwrap_or(now);
        let outputs = outputs(&request.config.inputs, Some(&now).filter(|_| !request.outputs_read.is_empty()));
        Ok(Some(Applied {
            outputs,
            provider_data: StoredState { spec: spec.clone(), object: Some(now) }.provider_data(&request.key)?,
        }))
    }
}
