//! Objects compared as data: what a write makes of a live one, and how that is shown. Nothing here reaches a cluster.

mod access;
mod effects;
mod fields;
mod lines;
mod mask;
mod merge;
mod owners;
mod path;
mod quantity;
mod spare;

pub(crate) use effects::{effects, is_workload};
pub(crate) use fields::{body, changes, content};
pub(crate) use mask::{Masks, differing, secret_texts, stand_ins};
pub(crate) use merge::{Past, Rigor, merge_patch, merged};
pub(crate) use owners::{Manager, Owners};
pub(crate) use path::Pattern;
pub(crate) use spare::{disputed, spared};

#[cfg(test)]
mod tests;
