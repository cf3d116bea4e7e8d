//! Merges and diffs Kubernetes objects: what a write would do to a live object, and how a plan shows that. This module
//! never contacts a cluster.

mod access;
mod defaults;
mod derived;
mod dropped;
mod edits;
mod effects;
mod fields;
mod lines;
mod mask;
mod merge;
mod overwrite;
mod owners;
mod path;
mod preserve;
mod quantity;

pub(crate) use derived::{changes_headless, with_new_defaults};
pub(crate) use dropped::{Extent, empties_a_map, without_dropped, without_unowned_empty_lists};
pub(crate) use effects::{effects, has_rolling_updates, is_generated, lost_fields};
pub(crate) use fields::{body, changes, content};
pub(crate) use mask::{Masks, UNKNOWN, differing, former_secret_texts, mark_fields, secret_texts, with_dummy_secrets};
pub(crate) use merge::{MergeMode, PriorState, merge_patch, merged};
pub(crate) use overwrite::{conflicts, overwritten};
pub(crate) use owners::{Manager, Owners};
pub(crate) use path::Pattern;
pub(crate) use preserve::{conflicting_fields, preserved};
#[cfg(any(test, fuzzing))]
pub(crate) use quantity::is_same;
pub(crate) use quantity::{invalid_quantities, nanos};

#[cfg(test)]
mod tests;
