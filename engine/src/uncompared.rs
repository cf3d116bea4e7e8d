//! The resources for which a plan cannot say whether, or how, they change.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Address;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Uncompared {
    pub address: Address,
    pub reason: UncomparedReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UncomparedReason {
    /// The resource depends on an unreachable cluster.
    Unreachable,
    /// The API that holds the resource did not answer.
    Unread,
    /// The resource reads a probe, which an offline comparison does not run.
    Probe,
    /// The resource reads a secret from a file that differs between the revisions.
    Secret,
    /// The resource names a file that an offline comparison cannot read in both revisions.
    File,
    /// The resource's objects cannot be rendered offline in one of the revisions.
    Unrendered,
}
