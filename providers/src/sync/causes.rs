//! Explains the changes in an object's diff that the config did not cause: drift, changes that the API server makes by
//! itself, and fields that a full rewrite resets.

use std::collections::BTreeSet;

use egs_engine::provider::FieldChange;
use serde_json::Value as Json;

use super::target::{LastApplied, Target};
use crate::object::diff::{self, MergeMode, Pattern, PriorState};
use crate::os::words::join_limited;

/// The diff between a live object and its desired state (`target`), with what is needed to explain the diff.
pub(super) struct ChangeCauses<'a> {
    pub target: &'a Target,
    pub live: &'a Json,
    /// The fields that the config ignores or that another controller manages.
    pub others: &'a [Pattern],
    pub diff: &'a [FieldChange],
}

impl ChangeCauses<'_> {
    /// Returns the paths of the fields that differ between the live object and `after`.
    fn paths_to(&self, after: &Json) -> BTreeSet<String> {
        let ChangeCauses { target, live, .. } = self;
        diff::changes(live, after, &target.masks, &target.manager).into_iter().map(|field| field.path).collect()
    }

    /// Whether part of the diff reverts an edit that was made outside egs.
    pub fn include_drift(&self) -> bool {
        let ChangeCauses { target, live, others, diff } = *self;
        if matches!(target.last_applied, LastApplied::Same) && !target.overwrites_others() {
            return true;
        }
        let Some(last) = target
            .last_body()
            .map(|last| crate::object::with_platform_items(diff::preserved(&last, live, others), live))
        else {
            return matches!(target.last_applied, LastApplied::Other { .. })
                && diff.iter().any(|field| field.changed_by.is_some());
        };
        let mode = target.merge_mode();
        let edited = self.paths_to(&diff::merged(PriorState::Body(&last), &last, live, mode));
        diff.iter().any(|field| edited.iter().any(|path| path.starts_with(&field.path) || field.path.starts_with(path)))
    }

    /// Returns the paths in the diff that the write does not ask for, and that the API server changes by itself.
    pub fn server_set_paths(&self, preserved: &[Pattern]) -> Vec<String> {
        let asked = self.paths_to(&self.target.applied_to(self.live, preserved, MergeMode::Exact));
        let unasked = self.diff.iter().filter(|field| !asked.iter().any(|path| field.overlaps(path)));
        unasked.map(|field| field.path.clone()).collect()
    }

    /// Returns a note that names the ignored or externally managed fields which are reset because the whole object is
    /// rewritten.
    pub fn side_effect(&self) -> Option<String> {
        let ChangeCauses { target, live, others, diff } = *self;
        if others.is_empty() || !target.overwrites_others() {
            return None;
        }
        let explained = self.paths_to(&target.applied_to(live, others, MergeMode::Exact));
        let reset = Vec::from_iter(diff.iter().map(|field| field.path.clone()).filter(|it| !explained.contains(it)));
        (!reset.is_empty()).then(|| format!("the whole object is rewritten, which resets {}", join_limited(reset, 3)))
    }
}
