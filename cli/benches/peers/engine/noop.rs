//! A provider that does no work, so that the benchmark measures only the engine. Its one resource type, `thing`, exists
//! only in the state.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use egs_engine::provider::{
    Applied, ClusterHandle, Connection, Description, Facts, Failure, Operation, OutputCheck, PlanRequest, PlanResponse,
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

fn name(config: &ResourceConfig) -> String {
    config.inputs.get("name").as_str().unwrap_or_default().to_owned()
}

fn outputs(provider_data: Option<&ProviderData>) -> Value {
    Value::map([(
        "id",
        provider_data.map_or_else(Value::unknown, |provider_data| provider_data.digest.as_str().into()),
    )])
}

/// Returns the resource's facts: the strings from which the engine infers the order of resources.
fn facts(config: &ResourceConfig) -> Facts {
    Facts { provides: vec![name(config)], ..Facts::default() }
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

    fn describe(&self, config: &ResourceConfig) -> Result<Description, Vec<Failure>> {
        Ok(Description {
            identity: Some(name(config)),
            outputs: outputs(None),
            facts: facts(config),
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
            stack_record: None,
            salt: None,
            handle: Arc::new(NoopProvider),
        })
    }
}

#[async_trait]
impl ClusterHandle for NoopProvider {
    async fn write_stack_record(&self, _: &StackRecord) -> Result<(), Diagnostic> {
        Ok(())
    }

    async fn delete_stack_record(&self) -> Result<(), Diagnostic> {
        Ok(())
    }

    async fn plan(&self, request: &PlanRequest) -> Result<PlanResponse, Failure> {
        let inputs = &request.config.inputs;
        let provider_data =
            ProviderData { digest: request.key.digest(inputs), objects: Vec::new(), details: Default::default() };
        let is_done = request.prior.as_ref().is_some_and(|prior| prior.provider_data == provider_data);
        let change = (!is_done).then(|| PlannedChange {
            action: Action::Create,
            reasons: Vec::new(),
            version: None,
            notes: Vec::new(),
            objects: Vec::new(),
            effects: Vec::new(),
            effective_inputs: None,
            deferred: !inputs.is_known(),
            read_only: false,
            cost: Duration::from_secs(1),
            operation: Arc::new(Create(provider_data.clone())),
        });
        let (outputs, facts) = (outputs(is_done.then_some(&provider_data)), facts(&request.config));
        Ok(PlanResponse { change, facts, ..PlanResponse::new(outputs, Some(provider_data)) })
    }

    async fn plan_removal(&self, _: &RemovalRequest<'_>) -> Result<Removal, Failure> {
        Err(unused().into())
    }

    async fn read(
        &self,
        _: &PlanRequest,
        _: &OutputCheck<'_>,
        _: Option<&dyn Progress>,
    ) -> Result<ReadResult, Failure> {
        Err(unused().into())
    }
}

#[async_trait]
impl Operation for Create {
    async fn run(&self, _: &Step<'_>) -> Result<Option<Applied>, Failure> {
        Ok(Some(Applied { outputs: outputs(Some(&self.0)), provider_data: self.0.clone() }))
    }
}

impl Observer for NoopProvider {
    fn event(&self, _: Event<'_>) {}
}
