//! Groups a plan's changes, so that a change that is identical on many clusters is shown once.

use std::collections::{BTreeSet, HashMap};

use egs_engine::provider::ObjectChange;
use egs_engine::{Action, Change};
use serde_json::json;

use super::highlights::wildcard_address;

/// Changes that are identical except for their address and cluster.
pub struct Group<'a> {
    /// The first member, which is shown on behalf of the whole group.
    pub first: &'a Change,
    /// Every change in the group, with its index in the plan.
    pub members: Vec<(usize, &'a Change)>,
}

/// Groups identical changes, and keeps the order of the plan.
pub fn groups(changes: &[Change]) -> Vec<Group<'_>> {
    let (mut groups, mut positions) = (Vec::<Group>::new(), HashMap::new());
    for (position, change) in changes.iter().enumerate() {
        let Change { type_name, action, reasons, moved_from, deferred, version, notes, objects, effects, .. } = change;
        // A change with no objects or no cluster is grouped only with other instances of the same address.
        let address = (objects.is_empty() || change.cluster.is_none()).then(|| wildcard_address(change));
        let key = json!([
            address,
            change.from_cluster,
            change.batch,
            type_name,
            action,
            reasons,
            moved_from,
            deferred,
            version,
            notes,
            objects,
            effects
        ]);
        let group = *positions.entry(key.to_string()).or_insert(groups.len());
        if group == groups.len() {
            groups.push(Group { first: change, members: Vec::new() });
        }
        groups[group].members.push((position, change));
    }
    groups
}

impl<'a> Group<'a> {
    pub fn addresses(&self) -> Vec<&'a str> {
        self.members.iter().map(|(_, change)| change.address.as_str()).collect()
    }

    pub fn clusters(&self) -> Vec<&'a str> {
        Vec::from_iter(BTreeSet::from_iter(self.members.iter().filter_map(|(_, change)| change.cluster.as_deref())))
    }

    /// Returns the members' clusters, and the old cluster if a replacement moves the resource.
    pub fn touched_clusters(&self) -> BTreeSet<&'a str> {
        self.clusters().into_iter().chain(self.first.from_cluster.as_deref()).collect()
    }

    /// Returns one address for the whole group, with `*` for the part in which the members differ.
    pub fn label(&self) -> String {
        let (first, addresses) = (self.first.address.as_str(), self.addresses());
        if addresses.len() == 1 {
            return first.to_owned();
        }
        let is_break = |character| "[]/".contains(character);
        let starts = first.match_indices(is_break).map(|(at, _)| &first[..=at]);
        let start = starts.rev().find(|start| addresses.iter().all(|it| it.starts_with(start))).unwrap_or_default();
        let mut ends = first.match_indices(is_break).filter(|(at, _)| *at >= start.len()).map(|(at, _)| &first[at..]);
        match (start, ends.find(|end| addresses.iter().all(|it| it.ends_with(end)))) {
            ("", None) => format!("{first} and {} more", addresses.len() - 1),
            (start, end) => format!("{start}*{}", end.unwrap_or_default()),
        }
    }

    /// Returns the objects that are deleted or replaced. Those that lose data come first.
    pub fn destroyed(&self) -> Vec<&'a ObjectChange> {
        let mut objects = Vec::from_iter(self.first.objects.iter().filter(|object| object.is_destructive()));
        objects.sort_by_key(|object| !object.loses_data());
        objects
    }

    pub fn is_destructive(&self) -> bool {
        matches!(self.first.action, Action::Delete | Action::Replace) || !self.destroyed().is_empty()
    }
}
