//! What a reviewer must not miss, with the same on many clusters said once.

use std::collections::BTreeMap;

use egs_engine::provider::EffectKind;
use egs_engine::{Action, Change};
use egs_state::Object;

/// The same items, of one resource or of its like on each of several clusters.
pub struct Highlight<'a, T> {
    pub changes: Vec<&'a Change>,
    pub items: Vec<T>,
}

impl<T> Highlight<'_, T> {
    /// With `*` for the cluster's name, if it stands for several.
    pub fn address(&self) -> String {
        match self.changes.as_slice() {
            [only] => only.address.to_string(),
            several => several.first().map(|change| fleet_address(change)).unwrap_or_default(),
        }
    }

    pub fn clusters(&self) -> Vec<&str> {
        self.changes.iter().filter_map(|change| change.cluster.as_deref()).collect()
    }

    pub fn is_first_install(&self) -> bool {
        self.changes.iter().all(|change| change.action == Action::Create)
    }
}

/// Each object that goes with its data, and whether it is deleted or replaced.
pub fn losses(changes: &[Change]) -> Vec<Highlight<'_, (Action, &Object)>> {
    gather(changes, |change| {
        let lost = change.objects.iter().filter(|object| object.loses_data());
        lost.map(|lost| (lost.action, &lost.object)).collect()
    })
}

/// Each object with an effect of this kind, and its detail.
pub fn effects(changes: &[Change], kind: EffectKind) -> Vec<Highlight<'_, (&Object, &str)>> {
    gather(changes, |change| {
        let effects = change.effects.iter().filter(|effect| effect.kind == kind);
        effects.map(|effect| (&effect.object, effect.detail.as_str())).collect()
    })
}

fn gather<'a, T: Clone + Ord>(changes: &'a [Change], items_of: impl Fn(&'a Change) -> Vec<T>) -> Vec<Highlight<'a, T>> {
    let (mut highlights, mut positions) = (Vec::new(), BTreeMap::new());
    for change in changes {
        let items = items_of(change);
        if items.is_empty() {
            continue;
        }
        let position = *positions.entry((fleet_address(change), items.clone())).or_insert_with(|| {
            highlights.push(Highlight { changes: Vec::new(), items });
            highlights.len() - 1
        });
        highlights[position].changes.push(change);
    }
    highlights
}

pub(super) fn fleet_address(change: &Change) -> String {
    let address = change.address.to_string();
    let Some(cluster) = &change.cluster else { return address };
    address.replace(&format!("[{cluster}]"), "[*]").replace(&format!("[{cluster}/"), "[*/")
}
