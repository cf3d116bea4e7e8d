//! Connects the engine to one cluster: passes its plan, read and removal requests on to the right resource type.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use egs_engine::provider::{
    Applied, ClusterHandle, Confirmation, Failure, Operation, OutputCheck, PlanRequest, PlanResponse, PrefetchHint,
    Progress, ReadResult, Removal, RemovalRequest, ResourceConfig, StackRecord, Step,
};
use egs_engine::{Action, Diagnostic};

use crate::backend::stack_record;
use crate::cluster::{Api, RetryBudget};
use crate::object::{Fact, Rules};
use crate::resource;
use crate::resource::RunContext;
use crate::resource::prefetch::Prefetch;
use crate::sync::deletion_effects;

/// The limit on concurrent prefetch reads across all clusters, since each read takes a file descriptor.
const MAX_CONCURRENT_READS: usize = 256;

/// What a resource type needs to work on one cluster for one stack (the set of resources that share a state).
#[derive(Clone)]
pub(crate) struct ClusterContext {
    pub run: Arc<RunContext>,
    pub stack: String,
    /// The cluster's API server. `None` for the resources that have no cluster and act on this machine.
    pub api: Option<Arc<Api>>,
    /// How long the API server took to answer the first requests.
    pub latency: Duration,
    /// The CRDs and hooks that charts have already applied in the early phase, which runs before their main step.
    pub early_results: resource::EarlyPhaseResults,
}

impl ClusterContext {
    pub fn new(run: &Arc<RunContext>, stack: &str, api: Option<Arc<Api>>) -> ClusterContext {
        ClusterContext {
            run: run.clone(),
            stack: stack.to_owned(),
            api,
            latency: Duration::ZERO,
            early_results: Default::default(),
        }
    }

    /// Returns how many prefetch reads run concurrently. Each opens a connection, whose handshake only pays off when
    /// latency is high.
    fn concurrent_reads(&self) -> usize {
        let share = MAX_CONCURRENT_READS / self.run.clusters_reached.load(Ordering::Relaxed).max(1);
        usize::try_from(self.latency.as_millis() / 4).unwrap_or(share).min(share.min(64)).max(4)
    }

    pub fn is_in_sandbox(&self) -> bool {
        self.run.settings.sandbox_kubeconfig.is_some()
    }

    pub fn api(&self) -> Result<&Arc<Api>, Diagnostic> {
        self.api.as_ref().ok_or_else(|| Diagnostic::error("it has no cluster").help("add `cluster:`"))
    }
}

#[async_trait]
impl ClusterHandle for ClusterContext {
    async fn write_stack_record(&self, claim: &StackRecord) -> Result<(), Diagnostic> {
        match &self.api {
            Some(api) => stack_record::write(api, &self.stack, claim).await,
            None => self.run.key_store(&self.stack).await?.write(&self.stack, claim).await,
        }
    }

    async fn delete_stack_record(&self) -> Result<(), Diagnostic> {
        stack_record::remove(self.api()?, &self.stack).await
    }

    async fn has_stack(&self, name: &str) -> Result<bool, Diagnostic> {
        Ok(stack_record::find(self.api()?, name).await?.is_some())
    }

    fn begin_planning(&self, expected: &[PrefetchHint<'_>]) {
        let (Some(api), mut prefetch) = (&self.api, Prefetch::default()) else { return };
        for resource in expected {
            resource::named(resource.config.type_name).into_iter().for_each(|it| it.prefetch(resource, &mut prefetch));
        }
        prefetch.read_ahead(api, self.concurrent_reads());
    }

    fn end_planning(&self) {
        self.api.iter().for_each(|api| api.end_planning());
    }

    async fn plan(&self, request: &PlanRequest) -> Result<PlanResponse, Failure> {
        let mut response = resource::managed(request.config.type_name)?.plan(self, request).await?;
        if let Some(change) = &mut response.change {
            // A recreated object loses the fields that a `patch` resource had set. Announcing that as a fact (a string
            // from which the engine infers the order) makes the engine plan the patch again after this step.
            let restored = change.objects.iter().filter(|it| it.drifted && it.action == Action::Create);
            let removed_first = request.replaces.iter().flat_map(|record| &record.provider_data.objects);
            let recreated = removed_first.filter(|object| response.facts.provides.contains(&Fact::object(object).id()));
            response
                .facts
                .affects
                .extend(restored.map(|change| &change.object).chain(recreated).map(Fact::unpatched).map(Fact::id));
            change.operation = Arc::new(Retrying(change.operation.clone(), request.timeout));
        }
        Ok(response)
    }

    async fn plan_removal(&self, request: &RemovalRequest<'_>) -> Result<Removal, Failure> {
        let mut removal = resource::managed(&request.record.type_name)?.plan_removal(self, request).await?;
        if let Some(api) = &self.api {
            removal.effects.extend(deletion_effects(api, &removal.objects, self.run.extensions).await?);
        }
        Ok(Removal {
            operation: Arc::new(Retrying(removal.operation, resource::recorded_timeout(request.record))),
            ..removal
        })
    }

    async fn disown(&self, record: &egs_state::Resource) -> Result<(), Diagnostic> {
        resource::disown(self.api()?, &self.stack, record).await
    }

    async fn problems(&self, config: &ResourceConfig, record: &egs_state::Resource) -> Result<Vec<String>, Diagnostic> {
        let Some(api) = self.api.as_ref().filter(|_| config.inputs.get("wait").as_bool() != Some(false)) else {
            return Ok(Vec::new());
        };
        let extensions = self.run.extensions;
        let rules = Rules::read(&config.inputs, extensions.readiness).map_err(|failure| failure.diagnostic)?;
        Ok(resource::health(api, record, &rules.for_rollout(), extensions).await?.problems)
    }

    async fn read(
        &self,
        request: &PlanRequest,
        accept: &OutputCheck<'_>,
        progress: Option<&dyn Progress>,
    ) -> Result<ReadResult, Failure> {
        let reader =
            resource::reader(request.config.type_name).ok_or_else(|| Diagnostic::error("it cannot be read"))?;
        let reading = reader.read(self, request, accept, progress);
        match progress {
            Some(progress) => RetryBudget::run_step(request.timeout, Duration::ZERO, progress, reading).await,
            None => reading.await,
        }
    }
}

/// Wraps an operation so that its API calls retry transient errors for up to the given timeout.
struct Retrying(Arc<dyn Operation>, Duration);

#[async_trait]
impl Operation for Retrying {
    fn has_early_phase(&self) -> bool {
        self.0.has_early_phase()
    }

    fn early_phase_cost(&self) -> Duration {
        self.0.early_phase_cost()
    }

    fn early_phase_requires(&self) -> Vec<String> {
        self.0.early_phase_requires()
    }

    async fn early_phase(&self, step: &Step<'_>) -> Result<(), Failure> {
        RetryBudget::run_step(self.1, step.remaining_path, step.progress, self.0.early_phase(step)).await
    }

    fn must_prepare(&self) -> bool {
        self.0.must_prepare()
    }

    async fn prepare(&self, step: &Step<'_>) -> Result<(), Failure> {
        RetryBudget::run_step(self.1, step.remaining_path, step.progress, self.0.prepare(step)).await
    }

    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        RetryBudget::run_step(self.1, step.remaining_path, step.progress, self.0.run(step)).await
    }

    async fn confirm(&self, step: &Step<'_>) -> Result<Confirmation, Failure> {
        RetryBudget::run_step(self.1, step.remaining_path, step.progress, self.0.confirm(step)).await
    }
}
