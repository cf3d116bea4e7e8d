//! Finds what a reviewer must not miss in a plan: data loss, and effects such as wider access or restarted pods. A
//! finding that is the same on many clusters is reported once.

use std::collections::BTreeMap;

use egs_engine::provider::{Effect, EffectKind};
use egs_engine::{Action, Change};
use egs_state::Object;

/// The findings (`items`) of one resource, or the identical findings of its instances on several clusters.
pub struct Highlight<'a, T> {
    pub changes: Vec<&'a Change>,
    pub items: Vec<T>,
}

impl<T> Highlight<'_, T> {
    /// Returns the resource's address, with `*` for the cluster's name if the highlight covers several clusters.
    pub fn address(&self) -> String {
        match self.changes.as_slice() {
            [only] => only.address.to_string(),
            several => several.first().map(|change| wildcard_address(change)).unwrap_or_default(),
        }
    }

    pub fn clusters(&self) -> Vec<&str> {
        self.changes.iter().filter_map(|change| change.cluster.as_deref()).collect()
    }

    pub fn is_first_install(&self) -> bool {
        self.changes.iter().all(|change| change.action == Action::Create)
    }
}

/// Returns each object that loses its data, with the action (delete or replace) that causes the loss.
pub fn losses(changes: &[Change]) -> Vec<Highlight<'_, (Action, &Object)>> {
    group_findings(changes, |change| {
        let lost = change.objects.iter().filter(|object| object.loses_data());
        lost.map(|lost| (lost.action, &lost.object)).collect()
    })
}

/// Returns each object that has an effect of this kind, with the effect's description.
pub fn effects(changes: &[Change], kind: EffectKind) -> Vec<Highlight<'_, (&Object, &str)>> {
    group_findings(changes, |change| {
        let effects = change.effects.iter().filter(|effect| effect.kind == kind);
        effects.map(|effect| (&effect.object, effect.detail.as_str())).collect()
    })
}

/// Like [`effects`], for evictions and blocked nodes. `describe` gives the text for each.
pub fn disruptions(
    changes: &[Change],
    kind: EffectKind,
    describe: fn(&Effect) -> String,
) -> Vec<Highlight<'_, (&Object, String)>> {
    group_findings(changes, |change| {
        change
            .effects
            .iter()
            .filter(|effect| effect.kind == kind)
            .map(|effect| (&effect.object, describe(effect)))
            .collect()
    })
}

fn group_findings<'a, T: Clone + Ord>(
    changes: &'a [Change],
    items_of: impl Fn(&'a Change) -> Vec<T>,
) -> Vec<Highlight<'a, T>> {
    let (mut highlights, mut positions) = (Vec::new(), BTreeMap::new());
    for change in changes {
        let items = items_of(change);
        if items.is_empty() {
            continue;
        }
        let position = *positions.entry((wildcard_address(change), items.clone())).or_insert_with(|| {
            highlights.push(Highlight { changes: Vec::new(), items });
            highlights.len() - 1
        });
        highlights[position].changes.push(change);
    }
    highlights
}

/// Returns the change's address with `*` in place of its cluster's name, as in `worker[*]/release`.
pub(super) fn wildcard_address(change: &Change) -> String {
    let address = change.address.to_string();
    let Some(cluster) = &change.cluster else { return address };
    address.replace(&format!("[{cluster}]"), "[*]").replace(&format!("[{cluster}/"), "[*/")
}
