//! What a provider is told of a resource that is to be removed.

use egs_state::Resource;
use serde::{Deserialize, Serialize};

use crate::Key;

/// What the user asks of every removal in a run. Saved plans hold it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RemovalOptions {
    pub keep_data: bool,
    /// Clear whatever holds up a deletion for too long.
    pub remove_finalizers: bool,
    /// What the stack made goes even if that takes others' objects along.
    pub sweep: bool,
    pub skip_delete_hooks: bool,
}

/// Why a resource goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RemovalReason {
    Destroyed,
    /// It has left the config.
    Dropped,
    /// Something else takes its address.
    Replaced,
    /// It is made again as it was.
    Renewed,
}

pub struct RemovalRequest<'a> {
    pub record: &'a Resource,
    pub key: &'a Key,
    pub reason: RemovalReason,
    pub options: RemovalOptions,
    /// The records on its cluster that this run removes, itself among them.
    pub going: &'a [&'a Resource],
    /// The others on its cluster.
    pub staying: &'a [&'a Resource],
    /// Those of `going` that need it, directly or not.
    pub dependents: &'a [&'a Resource],
    /// Whether a resource that stays provides a fact.
    pub is_provided: &'a (dyn Fn(&str) -> bool + Sync),
    /// Each record that an operator uninstalls in this run, with the one whose removal has it do so.
    pub triggers: &'a [(&'a Resource, &'a Resource)],
    /// Other steps come before it.
    pub after_changes: bool,
    /// It was to go before a resource whose cluster is gone, so that one will do nothing more for it.
    pub is_abandoned: bool,
}

impl RemovalRequest<'_> {
    /// The records whose removal has an operator uninstall `record`.
    pub fn triggers_of(&self, record: &Resource) -> Vec<&Resource> {
        self.triggers.iter().filter(|(other, _)| std::ptr::eq(*other, record)).map(|(_, trigger)| *trigger).collect()
    }
}
