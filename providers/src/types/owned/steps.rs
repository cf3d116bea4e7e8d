//! Writes the objects of a set, and deletes those that have left it.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use egs_engine::Value;
use egs_engine::provider::{Applied, Failure, Operation, Request, Step};
use egs_state::{Memory, Object, Status};
use serde_json::json;

use super::Details;
use crate::cluster::{Api, Patience};
use crate::object::{self, fact};
use crate::sync::prune::{Teardown, delete_as_asked};
use crate::sync::{Care, Restarts, Work, revive, wait_until_ready};

pub(super) struct Write {
    pub api: Arc<Api>,
    pub request: Request,
    pub care: Care,
    pub work: Work,
    pub restarts: Restarts,
    pub wait: bool,
    pub awaited: Vec<Object>,
    /// Shown as deleted, which their controller sees to.
    pub collateral: Vec<Object>,
    pub outputs: Value,
    /// What to record at the end, but for what only the writes can tell.
    pub memory: Memory,
    pub details: Details,
}

#[async_trait]
impl Operation for Write {
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let (api, key, patience) = (&self.api, &self.request.key, Patience::new(self.request.timeout, step.progress));
        let (lives, mut watch) = (self.work.carry_out(api, &patience).await?, self.details.watch.clone());
        self.restarts.begin(api, &patience).await?;
        watch.readers = self.restarts.finish(api, key, self.wait, &patience).await?;
        let follows_a_failure = self.request.prior.as_ref().is_some_and(|prior| prior.status == Status::Incomplete);
        for object in &self.awaited {
            tokio::select! {
                outcome = wait_until_ready(api, object, &patience) => outcome?,
                never = revive(api, std::slice::from_ref(object), &patience), if follows_a_failure => match never {},
            }
        }
        let mut doomed = Teardown::shown(step);
        doomed.retain(|object| !self.collateral.contains(object));
        delete_as_asked(api, doomed, self.request.removal, &patience).await?;
        let mut memory = self.memory.clone();
        object::rescope(api, &[], memory.objects.iter_mut().collect()).await?;
        // A kind that was unknown at plan time may have turned out to have no namespace.
        let mut written = BTreeMap::new();
        for (planned, settled) in self.memory.objects.iter().zip(&memory.objects) {
            let mut entry = self.details.written.get(&fact(planned)).cloned().unwrap_or_default();
            if let Some(live) = lives.get(planned) {
                entry.uid = live["metadata"]["uid"].as_str().map(str::to_owned);
                watch.stamp(settled, live, key, &self.care);
            }
            watch.mask(settled, watch.masked(planned));
            written.insert(fact(settled), entry);
        }
        memory.details = json!(Details { written, watch, ..self.details.clone() });
        Ok(Some(Applied { outputs: self.outputs.clone(), memory }))
    }
}
