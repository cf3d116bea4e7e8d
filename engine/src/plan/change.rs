//! The list of changes that a plan shows to users and programs, one for each resource.

use std::collections::{BTreeMap, HashMap};

use egs_state::State;
use serde::{Deserialize, Serialize};

use super::{Planned, PlannedRemoval};
use crate::graph::Graph;
use crate::provider::{Effect, ObjectChange, VersionChange};
use crate::{Action, Address, Batch, Reason};

/// The planned change to one resource.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub address: Address,
    #[serde(rename = "type")]
    pub type_name: String,
    pub cluster: Option<String>,
    pub action: Action,
    pub reasons: Vec<Reason>,
    pub moved_from: Option<Address>,
    /// The cluster that a replaced resource is removed from, if it differs from `cluster`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from_cluster: Option<String>,
    /// Whether this is only a preview, which is planned again during the apply.
    pub deferred: bool,
    /// Whether the credentials were not allowed to do a dry run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
    /// The old and new version of the resource's package, such as a chart, if they differ.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<VersionChange>,
    /// The resource's batch in its outermost rollout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<Batch>,
    pub notes: Vec<String>,
    pub objects: Vec<ObjectChange>,
    pub effects: Vec<Effect>,
}

impl Change {
    pub fn loses_data(&self) -> bool {
        self.objects.iter().any(ObjectChange::loses_data)
    }

    /// Whether the change has pods evicted, or blocks a node.
    pub fn is_disruptive(&self) -> bool {
        self.effects.iter().any(|effect| effect.kind.is_disruptive())
    }

    /// Returns the objects that had no dry run because the credentials may not write them.
    pub fn unverified(&self) -> impl Iterator<Item = &egs_state::Object> {
        self.objects.iter().filter(|change| change.unverified).map(|change| &change.object)
    }

    /// Whether the change removes the resource. Another resource may move to the same address in the same plan.
    pub fn is_removal(&self) -> bool {
        matches!(self.action, Action::Delete | Action::Forget)
    }
}

/// Lists the changes to the config's resources, followed by the removals.
pub(super) fn list(
    graph: &Graph,
    nodes: &[Planned],
    removals: &[PlannedRemoval],
    moves: &BTreeMap<String, String>,
    state: &State,
) -> Vec<Change> {
    let moved_from: HashMap<&str, &str> = moves.iter().map(|(old, new)| (new.as_str(), old.as_str())).collect();
    let replaced: HashMap<usize, &PlannedRemoval> =
        removals.iter().filter_map(|old| Some((old.replaced_by?, old))).collect();
    let mut changes = Vec::new();
    for (node, (resource, planned)) in graph.nodes.iter().zip(nodes).enumerate() {
        let (planned_change, moved_from) =
            (planned.change(), moved_from.get(resource.address.as_str()).copied().map(Address::from));
        let Some(action) =
            planned_change.map(|planned_change| planned_change.action).or(moved_from.as_ref().map(|_| Action::Move))
        else {
            continue;
        };
        let reasons = planned_change.into_iter().flat_map(|planned_change| planned_change.reasons.iter().copied());
        let mut change = Change {
            address: resource.address.clone(),
            type_name: resource.spec.name.to_owned(),
            cluster: resource.meta.cluster.clone(),
            action,
            reasons: reasons.chain(moved_from.as_ref().map(|_| Reason::Moved)).collect(),
            moved_from,
            from_cluster: None,
            read_only: planned_change.is_some_and(|planned_change| planned_change.read_only),
            deferred: planned_change.is_some_and(|planned_change| planned_change.deferred),
            version: planned_change.and_then(|planned_change| planned_change.version.clone()),
            batch: resource.meta.batch(),
            notes: planned_change.map(|planned_change| planned_change.notes.clone()).unwrap_or_default(),
            objects: planned_change.map(|planned_change| planned_change.objects.clone()).unwrap_or_default(),
            effects: planned_change.map(|planned_change| planned_change.effects.clone()).unwrap_or_default(),
        };
        if let Some(old) = replaced.get(&node) {
            replacing(&mut change, old, state, &graph.cluster_ids[node]);
        }
        changes.push(change);
    }
    for old in removals.iter().filter(|old| old.replaced_by.is_none()) {
        let Some((action, notes, objects)) = old.shown() else { continue };
        let record = &state.resources[&old.address];
        changes.push(Change {
            address: old.address.as_str().into(),
            type_name: record.type_name.clone(),
            cluster: record.cluster.clone(),
            action,
            reasons: vec![old.reason],
            moved_from: None,
            from_cluster: None,
            read_only: false,
            deferred: false,
            version: None,
            batch: None,
            notes: notes.to_vec(),
            objects: objects.to_vec(),
            effects: old.effects().to_vec(),
        });
    }
    changes
}

/// Merges the removal of the old resource into the creation of the new one.
fn replacing(change: &mut Change, old: &PlannedRemoval, state: &State, cluster_id: &str) {
    let record = &state.resources[&old.address];
    let is_recreated = matches!(old.reason, Reason::Dependency | Reason::Requested);
    (change.action, change.reasons) = (Action::Replace, vec![if is_recreated { old.reason } else { Reason::Identity }]);
    let on = record.cluster.as_ref().map(|cluster| format!(" on {cluster}")).unwrap_or_default();
    change.notes.insert(
        0,
        format!("first removes {} {}{on}", record.type_name, record.identity.as_deref().unwrap_or(&old.address)),
    );
    let same_cluster = super::connections::recorded_cluster_id(state, record) == cluster_id;
    change.from_cluster = record.cluster.clone().filter(|_| !same_cluster);
    fold_deletions(change, old.shown().map_or(&[][..], |(_, _, objects)| objects), same_cluster, is_recreated);
    change.effects.splice(0..0, old.effects().iter().cloned());
}

/// Adds `deletions` to `change`. An object that is deleted and then created is shown as replaced.
pub(crate) fn fold_deletions(change: &mut Change, deletions: &[ObjectChange], same_cluster: bool, is_recreated: bool) {
    let mut removed = Vec::new();
    for deletion in deletions {
        match change.objects.iter_mut().find(|creation| same_cluster && creation.object == deletion.object) {
            // The removal leaves the object in place, so only the new resource's change to it counts.
            Some(_) if !deletion.is_destructive() => {}
            Some(creation) => {
                let (diff, note) = (std::mem::take(&mut creation.diff), creation.note.take());
                let note = deletion.note.clone().or(note);
                *creation = ObjectChange { action: Action::Replace, diff, note, ..deletion.clone() }
            }
            None if is_recreated && deletion.is_destructive() && !deletion.indirect => {
                removed.push(ObjectChange { action: Action::Replace, ..deletion.clone() })
            }
            None => removed.push(deletion.clone()),
        }
    }
    change.objects.splice(0..0, removed);
}
