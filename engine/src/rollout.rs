//! The batches in which a `rollout` applies the instances of a `for_each`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Address;

/// One batch of a rollout.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Batch {
    /// The batch's place in the rollout, from 1.
    pub number: usize,
    /// How many batches the rollout has.
    pub of: usize,
    pub canary: bool,
    /// How long the earlier batches must have been healthy before this one starts.
    pub soak_seconds: u64,
}

/// The part that a resource has in one rollout.
#[derive(Clone)]
pub(crate) struct Membership {
    /// The entry that has the `for_each`.
    pub rollout: Address,
    /// The instance of that entry which is the resource, or contains it.
    pub instance: Address,
    pub batch: Batch,
}
