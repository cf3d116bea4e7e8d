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
#[non_exhaustive]
pub enum Reason {
    /// It is in the config and not in the state.
    New,
    /// It is not in the state, and is there already.
    Exists,
    Config,
    Drift,
    /// A Secret that its pods read has changed.
    Secret,
    /// Its last step failed or was cut short.
    Incomplete,
    /// Some of its inputs are known only after apply.
    Unknown,
    /// Its cluster, namespace, name or type is another.
    Identity,
    /// Another step undoes it, so it is recreated.
    Dependency,
    /// The user asked for its replacement.
    Requested,
    Moved,
    /// It has left the config.
    Dropped,
    Destroy,
    /// Its cluster is `gone`.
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
            Reason::Destroy => "destroy",
            Reason::Gone => "gone",
        }
    }
}
