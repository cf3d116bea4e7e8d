//! Writes and deletes the objects of a set.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use egs_engine::provider::{Applied, Failure, Operation, Request, Step};
use egs_engine::{Action, Diagnostic, Value};
use egs_state::{Memory, Object};
use serde_json::json;

use super::Details;
use crate::cluster::{Api, Patience};
use crate::object::{self, fact};
use crate::sync::{Care, Restarts, Work, delete_all, wait_until_ready};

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
        for object in &self.awaited {
            wait_until_ready(api, object, &patience).await?;
        }
        delete_shown(api, step, &self.collateral, &patience).await?;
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
        memory.details = json!(Details { written, operated: self.details.operated.clone(), watch });
        Ok(Some(Applied { outputs: self.outputs.clone(), memory }))
    }
}

pub(super) struct Delete {
    pub api: Arc<Api>,
    pub timeout: Duration,
    /// Shown as deleted, which their operator sees to.
    pub operated: Vec<Object>,
}

#[async_trait]
impl Operation for Delete {
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        delete_shown(&self.api, step, &self.operated, &Patience::new(self.timeout, step.progress)).await?;
        Ok(None)
    }
}

async fn delete_shown(
    api: &Api,
    step: &Step<'_>,
    except: &[Object],
    patience: &Patience<'_>,
) -> Result<(), Diagnostic> {
    let mut doomed: Vec<&Object> =
        step.objects.iter().filter(|change| change.action == Action::Delete).map(|change| &change.object).collect();
    doomed.retain(|object| !except.contains(object));
    delete_all(api, doomed, patience).await
}
