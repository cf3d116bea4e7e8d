//! A provider that does no work, so that the benchmark measures only the engine. Its one resource type, `thing`, exists
//! only in the state.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use egs_engine::provider::{
    Accept, Applied, ClusterHandle, Connection, Description, Facts, Failure, Operation, PlanRequest, PlanResponse,
    PlannedChange, Progress, ReadResult, Removal, RemovalRequest, ResourceConfig, StackRecord, Step,
};
use egs_engine::schema::{Field, Shape, TypeSpec};
use egs_engine::{Action, Cluster, Diagnostic, Event, Observer, Provider, SecretSource, Value};
use egs_state::ProviderData;

const TYPES: &[TypeSpec] = &[TypeSpec::new(
    "thing",
    &[Field::new("name", Shape::Text).identity().defaults_to_key(), Field::new("value", Shape::Any)],
)];

pub struct NoopProvider;

/// The apply step of a `thing`. It only returns the data to store in the state.
struct Create(ProviderData);

fn name(draft: &ResourceConfig) -> String {
    draft.inputs.get("name").as_str().unwrap_or_default().to_owned()
}

fn outputs(memory: Option<&ProviderData>) -> Value {
    Value::map([("id", memory.map_or_else(Value::unknown, |memory| memory.digest.as_str().into()))])
}

/// Returns the resource's facts: the strings from which the engine infers the order of resources.
fn facts(draft: &ResourceConfig) -> Facts {
    Facts { provides: vec![name(draft)], ..Facts::default() }
}

fn unused() -> Diagnostic {
    Diagnostic::error("the benchmark has no secrets, lookups or removals")
}

#[async_trait]
impl Provider for NoopProvider {
    fn types(&self) -> &'static [TypeSpec] {
        TYPES
    }

    fn modules(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    fn describe(&self, draft: &ResourceConfig) -> Result<Description, Vec<Failure>> {
        Ok(Description {
            identity: Some(name(draft)),
            outputs: outputs(None),
            facts: facts(draft),
            implied: Vec::new(),
        })
    }

    async fn discover_facts(&self, _: &ResourceConfig) -> Result<Option<Facts>, Failure> {
        Ok(None)
    }

    async fn secret(&self, _: &SecretSource) -> Result<String, Diagnostic> {
        Err(unused())
    }

    async fn connect(&self, _: &str, cluster: Option<&Cluster>) -> Result<Connection, Diagnostic> {
        let id = cluster.map(|cluster| cluster.name.clone()).unwrap_or_default();
        Ok(Connection {
            server: id.clone(),
            context: id.clone(),
            id,
            claim: None,
            salt: None,
            site: Arc::new(NoopProvider),
        })
    }
}

#[async_trait]
impl ClusterHandle for NoopProvider {
    async fn claim(&self, _: &StackRecord) -> Result<(), Diagnostic> {
        Ok(())
    }

    async fn release(&self) -> Result<(), Diagnostic> {
        Ok(())
    }

    async fn plan(&self, request: &PlanRequest) -> Result<PlanResponse, Failure> {
        let inputs = &request.draft.inputs;
        let memory =
            ProviderData { digest: request.key.digest(inputs), objects: Vec::new(), details: Default::default() };
        let is_done = request.prior.as_ref().is_some_and(|prior| prior.memory == memory);
        let intent = (!is_done).then(|| PlannedChange {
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
        Ok(PlanResponse { intent, facts, ..PlanResponse::new(outputs, Some(memory)) })
    }

    async fn plan_removal(&self, _: &RemovalRequest<'_>) -> Result<Removal, Failure> {
        Err(unused().into())
    }

    async fn read(&self, _: &PlanRequest, _: &Accept<'_>, _: Option<&dyn Progress>) -> Result<ReadResult, Failure> {
        Err(unused().into())
    }
}

#[async_trait]
impl Operation for Create {
    async fn run(&self, _: &Step<'_>) -> Result<Option<Applied>, Failure> {
        Ok(Some(Applied { outputs: outputs(Some(&self.0)), memory: self.0.clone() }))
    }
}

impl Observer for NoopProvider {
    fn event(&self, _: Event<'_>) {}
}
