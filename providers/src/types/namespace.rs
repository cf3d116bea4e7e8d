//! `namespace`, written out or implied. Only one that egs created is ever deleted.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use egs_engine::provider::{
    Applied, Description, Draft, Facts, Failure, Implied, Intent, Operation, Proposal, Removal, Request, Step,
};
use egs_engine::schema::{Field, Shape, TypeSpec};
use egs_engine::{Action, Key, Reason, Value};
use egs_state::{Memory, Object, Resource};
use serde_json::{Value as Json, json};

use super::input::{Name, all_clear, text};
use super::{Managed, ResourceType, forget, intent, owned, preview, reasons, recorded_timeout};
use crate::claim::STACK_MARK;
use crate::cluster::{Api, ApiError, Patience};
use crate::object::{self, Desired, change, handover_fact, namespace_fact};
use crate::place::Place;

pub(super) const SPEC: TypeSpec = TypeSpec::new(
    "namespace",
    &[
        Field::new("name", Shape::Text).identity().defaults_to_key(),
        Field::new("labels", Shape::Map(&Shape::Text)),
        Field::new("annotations", Shape::Map(&Shape::Text)),
    ],
);

pub(super) struct Namespace;

pub(super) fn implied(name: &str) -> Implied {
    Implied {
        type_name: SPEC.name,
        name: name.to_owned(),
        inputs: Value::map([("name", name.into())]),
        fact: namespace_fact(name),
    }
}

fn description(inputs: &Value) -> Description {
    let name = text(inputs, "name").unwrap_or_default();
    let facts = Facts {
        provides: vec![namespace_fact(name), handover_fact(&object::core("Namespace", None, name))],
        ..Facts::default()
    };
    Description {
        identity: Some(name.to_owned()),
        outputs: Value::map([("name", name.into())]),
        facts,
        implied: Vec::new(),
    }
}

impl ResourceType for Namespace {
    fn describe(&self, draft: &Draft) -> Result<Description, Vec<Failure>> {
        all_clear([Name::Namespace.check("name", draft.inputs.get("name"))])?;
        Ok(description(&draft.inputs))
    }
}

/// The mark is on the live object, so it says nothing of a namespace that someone has made anew.
fn was_created_by(live: &Json, stack: &str) -> bool {
    live["metadata"]["annotations"][STACK_MARK] == stack
}

fn is_terminating(live: &Json) -> bool {
    !live["metadata"]["deletionTimestamp"].is_null()
}

#[async_trait]
impl Managed for Namespace {
    async fn plan(&self, place: &Place, request: &Request) -> Result<Proposal, Failure> {
        let (api, inputs, prior) = (place.api()?, &request.draft.inputs, request.prior.as_ref());
        let Description { outputs, facts, .. } = description(inputs);
        let object = object::core("Namespace", None, text(inputs, "name").unwrap_or_default());
        let metadata = Value::map(
            inputs
                .entries()
                .filter(|(_, value)| value.entries().next().is_some())
                .map(|(key, value)| (key, value.clone())),
        );
        let memory =
            Memory { digest: request.key.digest(&metadata), objects: vec![object.clone()], details: Json::Null };
        let mut proposal = Proposal {
            intent: None,
            outputs,
            facts,
            memory: Some(memory),
            warnings: Vec::new(),
            objections: Vec::new(),
        };
        let live = api
            .metadata(&object)
            .await
            .map_err(|error| error.on("read", &object))?
            .filter(|live| !is_terminating(live));
        let ours = live.as_ref().is_some_and(|live| was_created_by(live, &place.stack));
        let reasons = reasons(prior, proposal.memory.as_ref().map(|memory| memory.digest.as_str()));
        let (action, reasons) = match (&live, prior) {
            _ if !inputs.is_known() => return Ok(Proposal { intent: Some(preview(request)), ..proposal }),
            (None, _) if reasons.is_empty() => (Action::Create, vec![Reason::Drift]),
            (None, _) => (Action::Create, reasons),
            (Some(_), None) if request.implied && !ours => return Ok(Proposal { memory: None, ..proposal }),
            (Some(_), None) => (Action::Adopt, vec![Reason::Exists]),
            (Some(_), Some(_)) if reasons.is_empty() => return Ok(proposal),
            (Some(_), Some(_)) => (Action::Update, reasons),
        };
        let notes =
            (action == Action::Adopt && !ours).then(|| "egs did not create it, and will never delete it".to_owned());
        let objects = vec![change(action, &object)];
        let write = Write {
            api: api.clone(),
            stack: place.stack.clone(),
            object,
            metadata: metadata.reveal(),
            timeout: request.timeout,
        };
        proposal.intent =
            Some(Intent { notes: notes.into_iter().collect(), objects, ..intent(action, reasons, write) });
        Ok(proposal)
    }

    async fn plan_removal(&self, place: &Place, record: &Resource, _: &Key) -> Result<Removal, Failure> {
        let (api, timeout) = (place.api()?, recorded_timeout(record));
        let object = object::core("Namespace", None, record.identity.as_deref().unwrap_or_default());
        match api.metadata(&object).await.map_err(|error| error.on("read", &object))? {
            None => Ok(forget("it is gone already")),
            Some(live) if was_created_by(&live, &place.stack) => {
                Ok(owned::deletion(api, &Desired { object, body: live }, timeout))
            }
            Some(_) => {
                let withdrawal = Withdraw { api: api.clone(), object };
                Ok(Removal {
                    operation: Arc::new(withdrawal),
                    ..forget("egs did not create it, so it stays, less any labels and annotations that egs set")
                })
            }
        }
    }
}

fn body(object: &Object, metadata: &Json) -> Json {
    let mut body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    body["metadata"]["name"] = object.name.as_str().into();
    body
}

struct Write {
    api: Arc<Api>,
    stack: String,
    object: Object,
    metadata: Json,
    timeout: Duration,
}

impl Write {
    async fn write(&self) -> Result<Json, ApiError> {
        let live = self.api.metadata(&self.object).await?;
        let mut body = body(&self.object, &self.metadata);
        if live.as_ref().is_none_or(|live| was_created_by(live, &self.stack)) {
            body["metadata"]["annotations"][STACK_MARK] = self.stack.as_str().into();
        }
        // No live object has this version, so the mark cannot land on a namespace that someone has just made.
        if live.is_none() {
            body["metadata"]["resourceVersion"] = "1".into();
        }
        self.api.apply(&self.object, &body).await
    }
}

#[async_trait]
impl Operation for Write {
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let Write { api, object, .. } = self;
        let patience = Patience::new(self.timeout, step.progress);
        let settled = |live: Option<&Json>| {
            if live.is_some_and(is_terminating) { Err("is still being deleted".into()) } else { Ok(()) }
        };
        api.wait_for(object, &patience, settled).await?;
        patience.retry("apply", object, || self.write()).await?;
        Ok(None)
    }
}

struct Withdraw {
    api: Arc<Api>,
    object: Object,
}

#[async_trait]
impl Operation for Withdraw {
    async fn run(&self, _: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let Withdraw { api, object } = self;
        // An apply would bring back a namespace that has gone since the plan.
        if api.metadata(object).await?.is_some_and(|live| !is_terminating(&live)) {
            api.apply(object, &body(object, &json!({}))).await.map_err(|error| error.on("update", object))?;
        }
        Ok(None)
    }
}
