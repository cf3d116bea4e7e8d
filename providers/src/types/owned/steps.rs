//! Writes and deletes the objects of a set.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use egs_engine::provider::{Applied, Failure, Operation, Step};
use egs_engine::{Action, Diagnostic, Value};
use egs_state::{Memory, Object};
use serde_json::{Value as Json, json};

use super::Details;
use crate::cluster::{Api, Patience};
use crate::object::{self, Desired, Readiness, fact};

/// Objects of a lower stage are written first, and deleted last.
fn stage(object: &Object) -> u8 {
    match object::group(&object.api_version) {
        _ if object.kind == "Namespace" || object::is_definition(object) => 0,
        "" | "apps" | "batch" => 1,
        group if group.ends_with(".k8s.io") && group != "admissionregistration.k8s.io" => 1,
        _ => 2,
    }
}

pub(super) struct Write {
    pub api: Arc<Api>,
    pub writes: Vec<Desired>,
    pub wait: bool,
    pub timeout: Duration,
    pub outputs: Value,
    /// What to record at the end, but for the UIDs of what is written.
    pub memory: Memory,
    pub details: Details,
}

#[async_trait]
impl Operation for Write {
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let (api, patience) = (&self.api, Patience::new(self.timeout, step.progress));
        let mut writes: Vec<&Desired> = self.writes.iter().collect();
        writes.sort_by_key(|desired| stage(&desired.object));
        let mut uids = HashMap::new();
        for Desired { object, body } in &writes {
            let mut live = patience.retry("apply", object, || api.apply(object, body)).await?;
            while !live["metadata"]["deletionTimestamp"].is_null() {
                api.wait_until_gone(object, &patience).await?;
                live = patience.retry("apply", object, || api.apply(object, body)).await?;
            }
            uids.insert(object, live["metadata"]["uid"].as_str().unwrap_or_default().to_owned());
        }
        for desired in writes.iter().filter(|desired| self.wait && object::has_readiness(&desired.object)) {
            wait_until_ready(api, &desired.object, &patience).await?;
        }
        delete_shown(api, step, &[], &patience).await?;
        let mut memory = self.memory.clone();
        object::rescope(api, &[], memory.objects.iter_mut().collect()).await?;
        // A kind that was unknown at plan time may have turned out to have no namespace.
        let mut written = BTreeMap::new();
        for (planned, settled) in self.memory.objects.iter().zip(&memory.objects) {
            let mut entry = self.details.written.get(&fact(planned)).cloned().unwrap_or_default();
            entry.uid = uids.remove(planned).or(entry.uid);
            written.insert(fact(settled), entry);
        }
        memory.details = json!(Details { written, operated: self.details.operated.clone() });
        Ok(Some(Applied { outputs: self.outputs.clone(), memory }))
    }
}

async fn wait_until_ready(api: &Api, object: &Object, patience: &Patience<'_>) -> Result<(), Diagnostic> {
    // What has gone since it was written, as a Job with a short life does, is not waited for.
    let check =
        |items: Option<&[Json]>| match items.and_then(<[Json]>::first).map_or(Readiness::Ready, object::readiness) {
            Readiness::Ready => Ok(Ok(())),
            Readiness::Failed(reason) => Ok(Err(
                Diagnostic::error(format!("{object} {reason}")).help("read its logs, delete it, and apply again")
            )),
            Readiness::NotYet(reason) => Err(format!("{object} {reason}")),
        };
    let outcome = api.watch(&object.into(), patience, check).await.map_err(|error| error.on("read", object))?;
    outcome.map_err(|reason| patience.exhausted(&reason))?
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

/// Stage by stage, so that a custom resource goes while its operator still runs.
async fn delete_shown(
    api: &Api,
    step: &Step<'_>,
    except: &[Object],
    patience: &Patience<'_>,
) -> Result<(), Diagnostic> {
    let mut doomed: Vec<&Object> =
        step.objects.iter().filter(|change| change.action == Action::Delete).map(|change| &change.object).collect();
    doomed.retain(|object| !except.contains(object));
    doomed.sort_by_key(|object| stage(object));
    doomed.reverse();
    for together in doomed.chunk_by(|a, b| stage(a) == stage(b)) {
        for object in together {
            patience.retry("delete", object, || api.delete(object)).await?;
        }
        for object in together {
            api.wait_until_gone(object, patience).await?;
        }
    }
    Ok(())
}
