//! The request that a provider gets for a resource that is to be removed. A "record" is a resource's entry in the
//! state.

use egs_state::Resource;
use serde::{Deserialize, Serialize};

use crate::Key;

/// The user's options for every removal in a run. Saved plans contain them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RemovalOptions {
    pub keep_data: bool,
    /// Whether to remove finalizers that block a deletion for too long.
    pub remove_finalizers: bool,
    /// Whether to delete what the stack created even if that also deletes objects of other owners.
    pub sweep: bool,
    pub skip_delete_hooks: bool,
}

/// Why a resource is removed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RemovalReason {
    Destroyed,
    /// The resource is no longer in the config.
    Dropped,
    /// A resource with another identity takes its address.
    Replaced,
    /// The resource is created again with the same identity.
    Recreated,
}

pub struct RemovalRequest<'a> {
    pub record: &'a Resource,
    pub key: &'a Key,
    pub reason: RemovalReason,
    pub options: RemovalOptions,
    /// The records on the same cluster that this run removes, including `record`.
    pub removed: &'a [&'a Resource],
    /// The records on the same cluster that this run keeps.
    pub remaining: &'a [&'a Resource],
    /// The records in `removed` that depend on this resource, directly or not.
    pub dependents: &'a [&'a Resource],
    /// Whether a remaining resource provides a fact (see [`crate::provider::Facts`]).
    pub is_provided: &'a (dyn Fn(&str) -> bool + Sync),
    /// Pairs of a record that an operator uninstalls in this run, and the record whose removal triggers that.
    pub triggers: &'a [(&'a Resource, &'a Resource)],
    /// Whether other steps come before this removal.
    pub has_upstream_changes: bool,
    /// Whether a resource that has this one in `remove_after` is on a cluster marked `gone`. Its operator will then
    /// never clean up after this resource.
    pub is_operator_gone: bool,
}

impl RemovalRequest<'_> {
    /// Returns the records whose removal makes an operator uninstall `record`.
    pub fn triggers_of(&self, record: &Resource) -> Vec<&Resource> {
        self.triggers.iter().filter(|(other, _)| std::ptr::eq(*other, record)).map(|(_, trigger)| *trigger).collect()
    }
}
