//! Everything that egs knows about NVIDIA's GPU operator. It is read from the source of versions 25.3 and 26.7.
//!
//! An *operand* is a DaemonSet that the operator makes of its ClusterPolicy, such as the driver or the device plugin.

mod change;
mod gate;
mod health;
mod installation;
mod jobs;
mod labels;
mod mig;
mod node;
mod obstacles;
mod pod;
mod policy;
mod predict;
#[cfg(test)]
mod tests;
mod upgrade;

use async_trait::async_trait;
use egs_engine::Diagnostic;
use egs_engine::provider::Effect;
use egs_state::Object;
use serde_json::Value as Json;

use crate::cluster::{Api, ApiError, ErrorKind, Waiter};
use crate::object::{self, Rules};
use crate::sync::{NodeOperator, NodesHealth, Prediction, StatusUse, Transition};

const CLUSTER_POLICY: &str = "ClusterPolicy";
const NVIDIA_DRIVER: &str = "NVIDIADriver";

pub(crate) struct GpuOperator;

#[async_trait]
impl NodeOperator for GpuOperator {
    fn is_configured_by(&self, object: &Object) -> bool {
        object::group(&object.api_version) == "nvidia.com" && [CLUSTER_POLICY, NVIDIA_DRIVER].contains(&&*object.kind)
    }

    fn reacts_to(&self, transition: &Transition) -> bool {
        let Transition { object, before, after } = transition;
        (self.is_configured_by(object) && before["spec"] != after["spec"]) || mig::is_relabelled(transition)
    }

    fn predict_offline(&self, transition: &Transition) -> Vec<Effect> {
        let unnamed = predict::without_names(transition, "only a live plan can name them");
        unnamed.into_iter().chain(change::restarts(transition)).collect()
    }

    async fn predict(&self, api: &Api, transitions: &[Transition]) -> Result<Prediction, Diagnostic> {
        predict::predict(api, transitions).await
    }

    async fn expectation(&self, api: &Api, transitions: &[Transition], stored: &Json) -> Result<Json, Diagnostic> {
        gate::expectation(api, transitions, stored).await
    }

    async fn baseline(
        &self,
        api: &Api,
        transitions: &[Transition],
        expectation: &Json,
        is_resumed: bool,
    ) -> Result<Json, Diagnostic> {
        gate::baseline(api, transitions, expectation, is_resumed).await
    }

    async fn wait(
        &self,
        api: &Api,
        objects: &[Object],
        baseline: &Json,
        has_waited: bool,
        rules: &Rules,
        waiter: &Waiter<'_>,
    ) -> Result<StatusUse, Diagnostic> {
        gate::wait(api, objects, baseline, has_waited, rules, waiter).await
    }

    async fn health(&self, api: &Api) -> Result<NodesHealth, Diagnostic> {
        let installation = unless_forbidden(installation::Installation::read(api).await)?.flatten();
        Ok(installation.map_or(NodesHealth { nodes: Vec::new(), status: StatusUse::Await }, |it| health::of(&it)))
    }
}

/// Turns a missing permission into `None`, since credentials for one namespace may list neither nodes nor pods.
fn unless_forbidden<T>(read: Result<T, ApiError>) -> Result<Option<T>, Diagnostic> {
    match read {
        Err(error) if error.kind() == ErrorKind::Forbidden => Ok(None),
        other => other.map(Some).map_err(|error| error.on("read", "the GPU nodes")),
    }
}

fn text(json: &Json) -> &str {
    json.as_str().unwrap_or_default()
}
