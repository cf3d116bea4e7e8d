//! Adds to a resource's plan what a [`NodeOperator`] will do because of it, and checks that again just before the step.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use egs_engine::Diagnostic;
use egs_engine::provider::{
    Applied, Confirmation, Effect, Failure, ObjectChange, Operation, PlanRequest, PlanResponse, Step,
};
use egs_state::Status;
use serde_json::Value as Json;

use super::{Extensions, NodeOperator, SyncOptions, SyncPlan, Transition};
use crate::cluster::Api;

/// The key in a state record's details that holds [`NodeOperator::expectation`] while the step is unfinished.
const EXPECTATION: &str = "expected_of_nodes";

/// The part of a step that concerns nodes.
pub(super) struct NodeStep {
    operator: &'static dyn NodeOperator,
    api: Arc<Api>,
    transitions: Vec<Transition>,
    expectation: Json,
    is_resumed: bool,
    baseline: Arc<OnceLock<Json>>,
}

impl SyncPlan {
    pub(super) async fn plan_node_step(
        &mut self,
        api: &Arc<Api>,
        request: &PlanRequest,
        options: &SyncOptions,
    ) -> Result<(), Diagnostic> {
        let Some(operator) = options.extensions.node_operator else { return Ok(()) };
        let mut transitions = std::mem::take(&mut self.transitions);
        transitions.extend(deletions(operator, api, &self.changes).await?);
        let unfinished = request.prior.as_ref().filter(|prior| prior.status == Status::Incomplete);
        let stored = unfinished.map_or(&Json::Null, |prior| &prior.provider_data.details[EXPECTATION]);
        let is_configured = self.changes.iter().map(|it| &it.object).chain(self.in_sync.iter().map(|(it, _)| it));
        let is_configured = is_configured.into_iter().any(|object| operator.is_configured_by(object));
        if transitions.is_empty() && stored.is_null() && !is_configured {
            return Ok(());
        }
        let mut expectation = stored.clone();
        if !transitions.is_empty() {
            let prediction = operator.predict(api, &transitions).await?;
            self.effects.extend(prediction.effects);
            self.notes.extend(prediction.notes);
            expectation = operator.expectation(api, &transitions, stored).await?;
        }
        let (api, is_resumed, baseline) = (api.clone(), unfinished.is_some(), options.baseline.clone());
        self.node_step = Some(NodeStep { operator, api, transitions, expectation, is_resumed, baseline });
        Ok(())
    }
}

/// Returns the deletions among `changes` that the operator reacts to. A replacement begins with one.
async fn deletions(
    operator: &dyn NodeOperator,
    api: &Api,
    changes: &[ObjectChange],
) -> Result<Vec<Transition>, Diagnostic> {
    let mut found = Vec::new();
    for ObjectChange { object, .. } in
        changes.iter().filter(|it| it.is_destructive() && operator.is_configured_by(&it.object))
    {
        let live = api.get(object).await.map_err(|error| error.on("read", object))?;
        found.extend(live.map(|before| Transition { object: object.clone(), before, after: Json::Null }));
    }
    Ok(found)
}

/// Returns the effects on nodes of a removal's deletions.
pub(crate) async fn deletion_effects(
    api: &Api,
    changes: &[ObjectChange],
    extensions: Extensions,
) -> Result<Vec<Effect>, Diagnostic> {
    let Some(operator) = extensions.node_operator else { return Ok(Vec::new()) };
    effects_of(api, deletions(operator, api, changes).await?, extensions).await
}

/// Returns the effects on nodes of changes that no [`SyncPlan`] holds.
pub(crate) async fn effects_of(
    api: &Api,
    mut transitions: Vec<Transition>,
    extensions: Extensions,
) -> Result<Vec<Effect>, Diagnostic> {
    let Some(operator) = extensions.node_operator else { return Ok(Vec::new()) };
    transitions.retain(|transition| operator.reacts_to(transition));
    if transitions.is_empty() { Ok(Vec::new()) } else { Ok(operator.predict(api, &transitions).await?.effects) }
}

impl NodeStep {
    pub fn add_to(self, response: &mut PlanResponse) {
        let Some(change) = &mut response.change else { return };
        let details = response.provider_data.as_mut().and_then(|data| data.details.as_object_mut());
        if let Some(details) = details.filter(|_| !self.expectation.is_null()) {
            details.insert(EXPECTATION.into(), self.expectation.clone());
        }
        change.operation = Arc::new(Guarded { node_step: self, inner: change.operation.clone() });
    }

    /// Fails if the step would now evict a pod without `--allow-evictions`. A job may have started since the plan.
    async fn check(&self, step: &Step<'_>) -> Result<(), Diagnostic> {
        if step.allows_evictions || self.transitions.is_empty() {
            return Ok(());
        }
        let effects = self.operator.predict(&self.api, &self.transitions).await?.effects;
        let Some(effect) = effects.iter().find(|effect| effect.kind.is_disruptive()) else { return Ok(()) };
        let error = Diagnostic::error(format!("it would now disrupt {}, which the plan did not show", effect.object));
        Err(error.help("plan again, and pass --allow-evictions if that is intended"))
    }
}

struct Guarded {
    node_step: NodeStep,
    inner: Arc<dyn Operation>,
}

#[async_trait]
impl Operation for Guarded {
    fn has_early_phase(&self) -> bool {
        self.inner.has_early_phase()
    }

    fn early_phase_cost(&self) -> Duration {
        self.inner.early_phase_cost()
    }

    fn early_phase_requires(&self) -> Vec<String> {
        self.inner.early_phase_requires()
    }

    async fn early_phase(&self, step: &Step<'_>) -> Result<(), Failure> {
        self.inner.early_phase(step).await
    }

    fn must_prepare(&self) -> bool {
        self.inner.must_prepare()
    }

    async fn prepare(&self, step: &Step<'_>) -> Result<(), Failure> {
        self.inner.prepare(step).await
    }

    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let NodeStep { operator, api, transitions, expectation, is_resumed, baseline } = &self.node_step;
        self.node_step.check(step).await?;
        let before = operator.baseline(api, transitions, expectation, *is_resumed).await?;
        baseline.get_or_init(|| before);
        self.inner.run(step).await
    }

    async fn confirm(&self, step: &Step<'_>) -> Result<Confirmation, Failure> {
        self.inner.confirm(step).await
    }
}
