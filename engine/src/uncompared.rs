//! The resources of which a plan cannot say whether, or how, they change.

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
    /// It depends on a cluster that is out of reach.
    Unreachable,
    /// The API that holds it did not answer.
    Unread,
    /// It reads a probe, which an offline comparison does not run.
    Probe,
    /// It reads a secret from a file that differs between the revisions.
    Secret,
    /// It names a file that an offline comparison cannot read in both revisions.
    File,
    /// Its objects cannot be rendered offline in one of the revisions.
    Unrendered,
}
