//! A set of whole objects that a resource owns: written by server-side apply, and deleted when they leave the set.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use egs_engine::provider::{Applied, Failure, Intent, ObjectChange, Operation, Proposal, Removal, Request, Step};
use egs_engine::{Action, Diagnostic, Reason, Value};
use egs_state::{Memory, Object, Resource, Status};
use futures::stream::{self, StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::input::guarding_passwords;
use super::{details, forget, intent, reasons, recorded_timeout};
use crate::cluster::{Api, CALLS_AT_ONCE, Patience, applying_stacks};
use crate::object::{self, Definition, Desired, Readiness, change, fact};
use crate::place::Place;

/// One object of the set. `marked` is its body with the marks of what is secret or unknown.
pub(super) struct Member {
    pub desired: Desired,
    pub marked: Value,
}

#[derive(Default, Serialize, Deserialize)]
struct Details {
    /// Of what was last applied, by each object's fact.
    digests: BTreeMap<String, String>,
}

/// `outputs` is given the objects once their scopes are settled.
pub(super) async fn plan(
    place: &Place,
    request: &Request,
    mut members: Vec<Member>,
    wait: bool,
    outputs: impl Fn(&[Object]) -> Value,
) -> Result<Proposal, Failure> {
    let (api, prior) = (place.api()?, request.prior.as_ref());
    let mut recorded = prior.map(|prior| prior.memory.objects.clone()).unwrap_or_default();
    let definitions: Vec<_> = members.iter().filter_map(|member| Definition::of(&member.desired)).collect();
    object::rescope(
        api,
        &definitions,
        members.iter_mut().map(|member| &mut member.desired.object).chain(&mut recorded).collect(),
    )
    .await?;
    let objects: Vec<Object> = members.iter().map(|member| member.desired.object.clone()).collect();
    let (wanted, owned): (HashSet<_>, HashSet<_>) =
        (objects.iter().map(fact).collect(), recorded.iter().map(fact).collect());
    let dropped: Vec<Object> = recorded.into_iter().filter(|object| !wanted.contains(&fact(object))).collect();

    let digest = |member: &Member| {
        let Object { api_version, kind, .. } = &member.desired.object;
        request.key.digest(&guarding_passwords(&member.marked).secret_if(object::is_secret(api_version, kind)))
    };
    let digests: BTreeMap<String, String> =
        members.iter().map(|member| (fact(&member.desired.object), digest(member))).collect();
    let applied = details::<Details>(prior.filter(|prior| prior.status == Status::Applied))?.digests;
    let (mut changes, mut writes, mut drifted) = (Vec::new(), Vec::new(), false);
    for (member, live) in members.iter().zip(read_all(api, &objects).await?) {
        let (object, name) = (&member.desired.object, fact(&member.desired.object));
        let unchanged = member.marked.is_known() && applied.get(&name) == digests.get(&name);
        let action = match live.filter(|live| live["metadata"]["deletionTimestamp"].is_null()) {
            None => Action::Create,
            Some(live) if !owned.contains(&name) => adoption(object, &live, &place.stack)?,
            Some(_) if unchanged => continue,
            Some(_) => Action::Update,
        };
        drifted |= unchanged;
        changes.push(change(action, object));
        writes.push(member.desired.clone());
    }
    changes.extend(existing(api, &dropped).await?.into_iter().map(deletion_of));

    let known = members.iter().all(|member| member.marked.is_known());
    // Of the bodies alone, since an object's scope may be only a guess until its CRD is there.
    let digest = request.key.digest(&json!(digests.values().collect::<BTreeSet<_>>()).into());
    let memory = Memory { digest, objects: objects.clone(), details: json!(Details { digests }) };
    let mut reasons = reasons(prior, known.then_some(&memory.digest));
    reasons.extend(drifted.then_some(Reason::Drift));
    if reasons.is_empty() && !changes.is_empty() {
        reasons.push(Reason::Config);
    }
    let facts = object::facts(members.iter().map(|member| &member.desired), &[]);
    let mut proposal = Proposal {
        intent: None,
        outputs: outputs(&objects),
        facts,
        memory: Some(memory.clone()),
        warnings: Vec::new(),
    };
    if reasons.is_empty() {
        return Ok(proposal);
    }
    let all = |action| !changes.is_empty() && changes.iter().all(|change| change.action == action);
    let (action, reasons) = match prior {
        None if all(Action::Adopt) => (Action::Adopt, vec![Reason::Exists]),
        None => (Action::Create, reasons),
        Some(_) => (Action::Update, reasons),
    };
    // Until the step has ended, the record must still name what it is to delete.
    proposal.memory = Some(Memory { objects: [objects, dropped].concat(), ..memory.clone() });
    let write =
        Write { api: api.clone(), writes, wait, timeout: request.timeout, outputs: proposal.outputs.clone(), memory };
    proposal.intent = Some(Intent { objects: changes, deferred: !known, ..intent(action, reasons, write) });
    Ok(proposal)
}

fn adoption(object: &Object, live: &Json, stack: &str) -> Result<Action, Diagnostic> {
    match applying_stacks(live).find(|other| *other != stack) {
        None => Ok(Action::Adopt),
        Some(other) => Err(Diagnostic::error(format!("{object} belongs to the stack `{other}`"))
            .help("remove it from one of the two stacks")),
    }
}

async fn read_all(api: &Api, objects: &[Object]) -> Result<Vec<Option<Json>>, Diagnostic> {
    let reads: Vec<_> = objects
        .iter()
        .map(|object| async move { api.metadata(object).await.map_err(|error| error.on("read", object)) })
        .collect();
    stream::iter(reads).buffered(CALLS_AT_ONCE).try_collect().await
}

async fn existing<'a>(api: &Api, objects: &'a [Object]) -> Result<Vec<&'a Object>, Diagnostic> {
    Ok(objects.iter().zip(read_all(api, objects).await?).filter_map(|(object, live)| live.map(|_| object)).collect())
}

fn deletion_of(object: &Object) -> ObjectChange {
    ObjectChange { unless_provided: Some(fact(object)), ..change(Action::Delete, object) }
}

pub(super) async fn plan_removal(place: &Place, record: &Resource) -> Result<Removal, Failure> {
    let api = place.api()?;
    let objects = existing(api, &record.memory.objects).await?;
    Ok(if objects.is_empty() {
        forget("its objects are gone already")
    } else {
        deletion(api, objects, recorded_timeout(record))
    })
}

pub(super) fn deletion<'a>(
    api: &Arc<Api>,
    objects: impl IntoIterator<Item = &'a Object>,
    timeout: Duration,
) -> Removal {
    let objects = objects.into_iter().map(deletion_of).collect();
    Removal { forget: false, notes: Vec::new(), objects, operation: Arc::new(Delete { api: api.clone(), timeout }) }
}

/// Objects of a lower stage are written first, and deleted last.
fn stage(object: &Object) -> u8 {
    match object::group(&object.api_version) {
        _ if object.kind == "Namespace" || object::is_definition(object) => 0,
        "" | "apps" | "batch" => 1,
        group if group.ends_with(".k8s.io") && group != "admissionregistration.k8s.io" => 1,
        _ => 2,
    }
}

struct Write {
    api: Arc<Api>,
    writes: Vec<Desired>,
    wait: bool,
    timeout: Duration,
    outputs: Value,
    memory: Memory,
}

#[async_trait]
impl Operation for Write {
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let (api, patience) = (&self.api, Patience::new(self.timeout, step.progress));
        let mut writes: Vec<&Desired> = self.writes.iter().collect();
        writes.sort_by_key(|desired| stage(&desired.object));
        for Desired { object, body } in &writes {
            while !patience.retry("apply", object, || api.apply(object, body)).await?["metadata"]["deletionTimestamp"]
                .is_null()
            {
                api.wait_until_gone(object, &patience).await?;
            }
        }
        for desired in writes.iter().filter(|desired| self.wait && object::has_readiness(&desired.object)) {
            wait_until_ready(api, &desired.object, &patience).await?;
        }
        delete_shown(api, step, &patience).await?;
        let mut memory = self.memory.clone();
        object::rescope(api, &[], memory.objects.iter_mut().collect()).await?;
        // A kind that was unknown at plan time may have turned out to have no namespace.
        let mut digests = BTreeMap::new();
        for (planned, settled) in self.memory.objects.iter().zip(&memory.objects) {
            digests.extend(
                self.memory.details["digests"][fact(planned)].as_str().map(|digest| (fact(settled), digest.to_owned())),
            );
        }
        memory.details = json!(Details { digests });
        Ok(Some(Applied { outputs: self.outputs.clone(), memory }))
    }
}

async fn wait_until_ready(api: &Api, object: &Object, patience: &Patience<'_>) -> Result<(), Diagnostic> {
    // What has gone since it was written, as a Job with a short life does, is not waited for.
    let check =
        |items: Option<&[Json]>| match items.and_then(<[Json]>::first).map_or(Readiness::Ready, object::readiness) {
            Readiness::Ready => Ok(Ok(())),
            Readiness::Failed(reason) => Ok(Err(
                Diagnostic::error(format!("{object} {reason}")).help("read its logs, delete it, and apply again")
            )),
            Readiness::NotYet(reason) => Err(format!("{object} {reason}")),
        };
    let outcome = api.watch(&object.into(), patience, check).await.map_err(|error| error.on("read", object))?;
    outcome.map_err(|reason| patience.exhausted(&reason))?
}

struct Delete {
    api: Arc<Api>,
    timeout: Duration,
}

#[async_trait]
impl Operation for Delete {
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        delete_shown(&self.api, step, &Patience::new(self.timeout, step.progress)).await?;
        Ok(None)
    }
}

/// Stage by stage, so that a custom resource goes while its operator still runs.
async fn delete_shown(api: &Api, step: &Step<'_>, patience: &Patience<'_>) -> Result<(), Diagnostic> {
    let mut doomed: Vec<&Object> =
        step.objects.iter().filter(|change| change.action == Action::Delete).map(|change| &change.object).collect();
    doomed.sort_by_key(|object| stage(object));
    doomed.reverse();
    for together in doomed.chunk_by(|a, b| stage(a) == stage(b)) {
        for object in together {
            patience.retry("delete", object, || api.delete(object)).await?;
        }
        for object in together {
            api.wait_until_gone(object, patience).await?;
        }
    }
    Ok(())
}
