//! What a plan does to a resource, and why. Saved plans and the JSON output hold these names.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Create,
    Update,
    Replace,
    Delete,
    Adopt,
    Move,
    Forget,
}

impl Action {
    pub fn as_str(self) -> &'static str {
        match self {
            Action::Create => "create",
            Action::Update => "update",
            Action::Replace => "replace",
            Action::Delete => "delete",
            Action::Adopt => "adopt",
            Action::Move => "move",
            Action::Forget => "forget",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// The resource is in the config and not in the state.
    New,
    /// The resource is not in the state, but already exists.
    Exists,
    Config,
    Drift,
    /// A Secret that the resource's pods read has changed.
    Secret,
    /// The resource's last step failed or was interrupted.
    Incomplete,
    /// Some of the resource's inputs are known only after apply.
    Unknown,
    /// The resource's cluster, namespace, name or type has changed.
    Identity,
    /// Another step destroys the resource, so it is recreated.
    Dependency,
    /// The user asked for the replacement with `--replace`.
    Requested,
    Moved,
    /// The resource is no longer in the config.
    Dropped,
    /// The config lists the resource, or all that use it, under `forget`.
    Forget,
    Destroy,
    /// The resource's cluster is marked `gone`.
    Gone,
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        match self {
            Reason::New => "new",
            Reason::Exists => "exists",
            Reason::Config => "config",
            Reason::Drift => "drift",
            Reason::Secret => "secret",
            Reason::Incomplete => "incomplete",
            Reason::Unknown => "unknown",
            Reason::Identity => "identity",
            Reason::Dependency => "dependency",
            Reason::Requested => "requested",
            Reason::Moved => "moved",
            Reason::Dropped => "dropped",
            Reason::Forget => "forget",
            Reason::Destroy => "destroy",
            Reason::Gone => "gone",
        }
    }
}
