//! The interface to an operator that works on nodes when its custom resources change, as one that installs a driver
//! does. No diff shows that work, and the resource's status does not say when it is done.

use async_trait::async_trait;
use egs_engine::Diagnostic;
use egs_engine::provider::Effect;
use egs_state::Object;
use serde_json::Value as Json;

use crate::cluster::{Api, Waiter};
use crate::object::Rules;

/// An object before and after a change. Either body is null if the object does not exist then.
#[derive(Clone)]
pub(crate) struct Transition {
    pub object: Object,
    pub before: Json,
    pub after: Json,
}

#[derive(Default)]
pub(crate) struct Prediction {
    pub effects: Vec<Effect>,
    pub notes: Vec<String>,
}

/// Whether the status of the operator's custom resources can be expected to become ready.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StatusUse {
    Await,
    /// A node is held back on purpose, or was broken before, and keeps the status from ever being ready.
    Ignore,
}

pub(crate) struct NodesHealth {
    pub nodes: Vec<NodeHealth>,
    pub status: StatusUse,
}

pub(crate) struct NodeHealth {
    pub name: String,
    pub gpus: u64,
    pub driver: Option<String>,
    /// A few words that follow the node's name.
    pub state: String,
    pub is_healthy: bool,
}

#[async_trait]
pub(crate) trait NodeOperator: Sync {
    /// Whether the object is one of the operator's custom resources.
    fn is_configured_by(&self, object: &Object) -> bool;

    /// Whether the operator does anything because of this change.
    fn reacts_to(&self, transition: &Transition) -> bool;

    /// Returns the effects that follow from the objects alone, which name no pod and no node.
    fn predict_offline(&self, transition: &Transition) -> Vec<Effect>;

    async fn predict(&self, api: &Api, transitions: &[Transition]) -> Result<Prediction, Diagnostic>;

    /// Returns what the nodes must have again after the change. The state stores it until the step succeeds, and
    /// `stored` is what an unfinished step left there.
    async fn expectation(&self, api: &Api, transitions: &[Transition], stored: &Json) -> Result<Json, Diagnostic>;

    /// Returns what [`NodeOperator::wait`] must know of the moment before the change.
    async fn baseline(
        &self,
        api: &Api,
        transitions: &[Transition],
        expectation: &Json,
        is_resumed: bool,
    ) -> Result<Json, Diagnostic>;

    /// Waits until the operator has finished its work on the nodes. `objects` are its custom resources, or Nodes.
    /// `has_waited` says that an earlier call has already seen the operator react.
    async fn wait(
        &self,
        api: &Api,
        objects: &[Object],
        baseline: &Json,
        has_waited: bool,
        rules: &Rules,
        waiter: &Waiter<'_>,
    ) -> Result<StatusUse, Diagnostic>;

    async fn health(&self, api: &Api) -> Result<NodesHealth, Diagnostic>;
}
