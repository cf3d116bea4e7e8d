//! A provider of one type, `thing`, which exists only in the state.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use egs_engine::provider::{
    Accept, Applied, Claim, Connection, Description, Draft, Facts, Failure, Intent, Leaving, Operation, Progress,
    Proposal, Reading, Removal, Request, Site, Step,
};
use egs_engine::schema::{Field, Shape, TypeSpec};
use egs_engine::{Action, Cluster, Diagnostic, Event, Observer, Provider, SecretSource, Value};
use egs_state::Memory;

const TYPES: &[TypeSpec] = &[TypeSpec::new(
    "thing",
    &[Field::new("name", Shape::Text).identity().defaults_to_key(), Field::new("value", Shape::Any)],
)];

pub struct Idle;

struct Create(Memory);

fn name(draft: &Draft) -> String {
    draft.inputs.get("name").as_str().unwrap_or_default().to_owned()
}

fn outputs(memory: Option<&Memory>) -> Value {
    Value::map([("id", memory.map_or_else(Value::unknown, |memory| memory.digest.as_str().into()))])
}

fn facts(draft: &Draft) -> Facts {
    Facts { provides: vec![name(draft)], ..Facts::default() }
}

fn unused() -> Diagnostic {
    Diagnostic::error("the benchmark has no secrets, lookups or removals")
}

#[async_trait]
impl Provider for Idle {
    fn types(&self) -> &'static [TypeSpec] {
        TYPES
    }

    fn modules(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    fn describe(&self, draft: &Draft) -> Result<Description, Vec<Failure>> {
        Ok(Description {
            identity: Some(name(draft)),
            outputs: outputs(None),
            facts: facts(draft),
            implied: Vec::new(),
        })
    }

    async fn survey(&self, _: &Draft) -> Result<Option<Facts>, Failure> {
        Ok(None)
    }

    async fn secret(&self, _: &SecretSource) -> Result<String, Diagnostic> {
        Err(unused())
    }

    async fn connect(&self, _: &str, cluster: Option<&Cluster>) -> Result<Connection, Diagnostic> {
        let id = cluster.map(|cluster| cluster.name.clone()).unwrap_or_default();
        Ok(Connection { server: id.clone(), context: id.clone(), id, claim: None, salt: None, site: Arc::new(Idle) })
    }
}

#[async_trait]
impl Site for Idle {
    async fn claim(&self, _: &Claim) -> Result<(), Diagnostic> {
        Ok(())
    }

    async fn release(&self) -> Result<(), Diagnostic> {
        Ok(())
    }

    async fn plan(&self, request: &Request) -> Result<Proposal, Failure> {
        let inputs = &request.draft.inputs;
        let memory = Memory { digest: request.key.digest(inputs), objects: Vec::new(), details: Default::default() };
        let is_done = request.prior.as_ref().is_some_and(|prior| prior.memory == memory);
        let intent = (!is_done).then(|| Intent {
            action: Action::Create,
            reasons: Vec::new(),
            notes: Vec::new(),
            objects: Vec::new(),
            effects: Vec::new(),
            basis: None,
            deferred: !inputs.is_known(),
            read_only: false,
            cost: Duration::from_secs(1),
            operation: Arc::new(Create(memory.clone())),
        });
        let (outputs, facts) = (outputs(is_done.then_some(&memory)), facts(&request.draft));
        Ok(Proposal { intent, facts, ..Proposal::new(outputs, Some(memory)) })
    }

    async fn plan_removal(&self, _: &Leaving<'_>) -> Result<Removal, Failure> {
        Err(unused().into())
    }

    async fn read(&self, _: &Request, _: &Accept<'_>, _: Option<&dyn Progress>) -> Result<Reading, Failure> {
        Err(unused().into())
    }
}

#[async_trait]
impl Operation for Create {
    async fn run(&self, _: &Step<'_>) -> Result<Option<Applied>, Failure> {
        Ok(Some(Applied { outputs: outputs(Some(&self.0)), memory: self.0.clone() }))
    }
}

impl Observer for Idle {
    fn event(&self, _: Event<'_>) {}
}
