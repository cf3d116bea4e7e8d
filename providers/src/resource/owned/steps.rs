//! Applies a resource's set of objects, waits for them to be ready, and prunes those that were removed from the set.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use egs_engine::provider::{Applied, Confirmation, Failure, Operation, PlanRequest, Step};
use egs_engine::{Action, Value};
use egs_state::{Object, ProviderData};
use serde_json::json;

use super::Details;
use crate::cluster::{Api, Waiter, rescope};
use crate::object::ObjectKey;
use crate::sync::{
    Restarts, StuckPod, SyncOptions, WriteSet, approved_pods, confirm_running, delete_stuck_pods, wait_until_ready,
};

/// A planned apply of the set.
pub(super) struct Write {
    pub api: Arc<Api>,
    pub request: PlanRequest,
    pub options: SyncOptions,
    pub write_set: WriteSet,
    /// The workloads to restart because a Secret that they read has changed.
    pub restarts: Restarts,
    /// The objects that must become ready.
    pub awaited: Vec<Object>,
    /// The pods from a failed rollout that block their replacements, and so are deleted.
    pub stuck_pods: Vec<StuckPod>,
    pub outputs: Value,
    /// The data to store in the state afterwards. The writes still add the objects' UIDs and metadata digests.
    pub provider_data: ProviderData,
    pub details: Details,
}

#[async_trait]
impl Operation for Write {
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let (api, key, waiter) = (&self.api, &self.request.key, Waiter::new(self.request.timeout, step.progress));
        let (live_objects, mut drift) = (self.write_set.apply(api, step, &waiter).await?, self.details.drift.clone());
        self.restarts.begin(api, &waiter).await?;
        drift.readers = self.restarts.finish(api, key, &waiter).await?;
        let (stuck_pods, pruner) = (approved_pods(&self.stuck_pods, step), &self.write_set.pruner);
        tokio::select! {
            outcome = wait_until_ready(api, &self.awaited, &self.options, &waiter) => outcome?,
            never = delete_stuck_pods(api, &stuck_pods, &waiter) => match never {},
        }
        let mut to_delete =
            pruner.recheck(api, step.objects, |change| change.action == Action::Delete, &waiter).await?;
        pruner.recheck_namespaces(api, step.objects, &mut to_delete, &waiter).await?;
        pruner.prune(api, to_delete, &waiter).await?;
        let mut provider_data = self.provider_data.clone();
        rescope(api, &[], provider_data.objects.iter_mut().collect()).await?;
        // A kind that was not served at plan time may have turned out to be cluster-scoped, which changes the object's
        // key.
        let mut written = BTreeMap::new();
        for (planned, settled) in self.provider_data.objects.iter().zip(&provider_data.objects) {
            let mut entry = self.details.written.get(&ObjectKey::of(planned)).cloned().unwrap_or_default();
            if let Some(live) = live_objects.get(planned) {
                entry.uid = live["metadata"]["uid"].as_str().map(str::to_owned);
                drift.stamp(settled, live, key, &self.options);
            }
            drift.mask(settled, drift.masked(planned));
            written.insert(ObjectKey::of(settled), entry);
        }
        provider_data.details = json!(Details { written, drift, ..self.details.clone() });
        Ok(Some(Applied { outputs: self.outputs.clone(), provider_data }))
    }

    async fn confirm(&self, step: &Step<'_>) -> Result<Confirmation, Failure> {
        let waiter = Waiter::new(self.request.timeout, step.progress);
        Ok(confirm_running(&self.api, &self.awaited, &self.options, &waiter).await?)
    }
}
