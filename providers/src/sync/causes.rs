//! Why the fields of a diff change, where the config is not the reason.

use std::collections::BTreeSet;

use egs_engine::provider::FieldChange;
use serde_json::Value as Json;

use super::target::{History, Method, Target};
use crate::diff::{self, Past, Pattern, Rigor};
use crate::words::some_of;

pub(super) struct Causes<'a> {
    pub target: &'a Target,
    pub live: &'a Json,
    /// The fields that are ignored, or rightly someone else's.
    pub others: &'a [Pattern],
    pub diff: &'a [FieldChange],
}

impl Causes<'_> {
    fn paths_to(&self, after: &Json) -> BTreeSet<String> {
        let Causes { target, live, .. } = self;
        diff::changes(live, after, &target.masks, &target.manager).into_iter().map(|field| field.path).collect()
    }

    pub fn include_drift(&self) -> bool {
        let Causes { target, live, others, diff } = *self;
        if matches!(target.history, History::Same) && !target.overwrites_others() {
            return true;
        }
        let Some(last) = target.last().map(|last| diff::spared(&last, live, others)) else {
            return matches!(target.history, History::Other) && diff.iter().any(|field| field.changed_by.is_some());
        };
        let rigor = target.trust();
        let edited = self.paths_to(&diff::merged(Past::Body { body: &last, nulls_clear: false }, &last, live, rigor));
        diff.iter().any(|field| edited.iter().any(|path| path.starts_with(&field.path) || field.path.starts_with(path)))
    }

    pub fn by_server(&self, spared: &[Pattern]) -> Vec<String> {
        let asked = self.paths_to(&self.target.onto(self.live, spared, Rigor::Exact));
        let unasked = self.diff.iter().filter(|field| !asked.iter().any(|path| field.overlaps(path)));
        unasked.map(|field| field.path.clone()).collect()
    }

    /// What Helm does besides that which was asked of it.
    pub fn side_effect(&self, spared: &[Pattern]) -> Option<String> {
        let Causes { target, live, others, diff } = *self;
        let beyond = |after: Json| {
            let explained = self.paths_to(&after);
            let paths = diff.iter().map(|field| field.path.clone()).filter(|path| !explained.contains(path));
            Some(paths.collect::<Vec<_>>()).filter(|paths| !paths.is_empty()).map(|paths| some_of(paths, 3))
        };
        if spared.len() < others.len() {
            return beyond(target.onto(live, others, Rigor::Exact))
                .map(|paths| format!("Helm's upgrade resets {paths}"));
        }
        let last = target.last().filter(|_| target.overwrites_others() && target.method == Method::Patch)?;
        let keeping =
            diff::merged(Past::Body { body: &last, nulls_clear: false }, &target.desired.body, live, Rigor::Exact);
        let cleared = &self.paths_to(&target.onto(live, others, Rigor::Exact)) - &self.paths_to(&keeping);
        let cleared = Vec::from_iter(cleared.into_iter().filter(|path| diff.iter().any(|field| field.path == *path)));
        (!cleared.is_empty())
            .then(|| format!("Helm's upgrade removes {}, which the chart leaves null", some_of(cleared, 3)))
    }
}
