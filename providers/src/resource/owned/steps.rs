//! Writes the objects of a set, and deletes those that have left it.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use egs_engine::provider::{Applied, Confirmation, Failure, Operation, Request, Step};
use egs_engine::{Action, Value};
use egs_state::{Memory, Object};
use serde_json::json;

use super::Details;
use crate::cluster::{Api, Patience, rescope};
use crate::object::ObjectKey;
use crate::sync::{
    Care, Restarts, StuckPod, Work, approved_pods, confirm_running, delete_stuck_pods, wait_until_ready,
};

pub(super) struct Write {
    pub api: Arc<Api>,
    pub request: Request,
    pub care: Care,
    pub work: Work,
    pub restarts: Restarts,
    pub awaited: Vec<Object>,
    pub stuck_pods: Vec<StuckPod>,
    pub outputs: Value,
    /// What to record at the end, but for what only the writes can tell.
    pub memory: Memory,
    pub details: Details,
}

#[async_trait]
impl Operation for Write {
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let (api, key, patience) = (&self.api, &self.request.key, Patience::new(self.request.timeout, step.progress));
        let (lives, mut watch) = (self.work.carry_out(api, step, &patience).await?, self.details.watch.clone());
        self.restarts.begin(api, &patience).await?;
        watch.readers = self.restarts.finish(api, key, &patience).await?;
        let (stuck_pods, pruner) = (approved_pods(&self.stuck_pods, step), &self.work.pruner);
        tokio::select! {
            outcome = wait_until_ready(api, &self.awaited, &self.care, &patience) => outcome?,
            never = delete_stuck_pods(api, &stuck_pods, &patience) => match never {},
        }
        let mut doomed = pruner.recheck(api, step.objects, |change| change.action == Action::Delete, &patience).await?;
        pruner.recheck_namespaces(api, step.objects, &mut doomed, &patience).await?;
        pruner.prune(api, doomed, &patience).await?;
        let mut memory = self.memory.clone();
        rescope(api, &[], memory.objects.iter_mut().collect()).await?;
        // A kind that was unknown at plan time may have turned out to have no namespace.
        let mut written = BTreeMap::new();
        for (planned, settled) in self.memory.objects.iter().zip(&memory.objects) {
            let mut entry = self.details.written.get(&ObjectKey::of(planned)).cloned().unwrap_or_default();
            if let Some(live) = lives.get(planned) {
                entry.uid = live["metadata"]["uid"].as_str().map(str::to_owned);
                watch.stamp(settled, live, key, &self.care);
            }
            watch.mask(settled, watch.masked(planned));
            written.insert(ObjectKey::of(settled), entry);
        }
        memory.details = json!(Details { written, watch, ..self.details.clone() });
        Ok(Some(Applied { outputs: self.outputs.clone(), memory }))
    }

    async fn confirm(&self, step: &Step<'_>) -> Result<Confirmation, Failure> {
        let patience = Patience::new(self.request.timeout, step.progress);
        Ok(confirm_running(&self.api, &self.awaited, &self.care, &patience).await?)
    }
}
