//! The deletions of all resources together: which dependents go, what is in their way, and who shows each.

use std::collections::{HashMap, HashSet};

use egs_state::State;

use super::sites::recorded_place;
use super::{Change, Doomed, Fate, Planned, World};
use crate::provider::{Blocker, ObjectChange, retain_certain};
use crate::{Diagnostic, redact};

/// The object changes of every step, each list with its cluster.
pub(crate) fn lists<'a>(
    world: &'a World,
    state: &'a State,
    nodes: &'a [Planned],
    doomed: &'a [Doomed],
) -> impl Iterator<Item = (&'a str, &'a [ObjectChange])> {
    let places = world.graph.places.iter().map(String::as_str);
    let writes = places.zip(nodes).filter_map(|(place, planned)| Some((place, &planned.intent()?.objects[..])));
    let place = |old: &Doomed| recorded_place(state, &state.resources[&old.address]);
    writes.chain(doomed.iter().filter_map(move |old| Some((place(old), old.shown()?.2))))
}

/// Drops each dependent that an owner outside the plan keeps alive. Gives the errors and warnings of what is blocked.
pub(super) fn settle(world: &World, state: &State, nodes: &mut [Planned], doomed: &mut [Doomed]) -> Vec<Diagnostic> {
    let writes = nodes.iter_mut().filter_map(|planned| Some(&mut planned.intent_mut()?.objects));
    let removals = doomed.iter_mut().filter_map(|old| match &mut old.fate {
        Fate::Remove(removal) => Some(&mut removal.objects),
        _ => None,
    });
    retain_certain(writes.chain(removals).collect());

    let mut by_place: HashMap<&str, Vec<&[ObjectChange]>> = HashMap::new();
    lists(world, state, nodes, doomed).for_each(|(place, list)| by_place.entry(place).or_default().push(list));
    let mut found = Vec::new();
    for (node, planned) in nodes.iter().enumerate() {
        let (Some(intent), resource) = (planned.intent(), &world.graph.nodes[node]) else { continue };
        for blocker in standing(&intent.objects, &by_place[world.graph.places[node].as_str()]) {
            let diagnostic = redact::scrub(blocker.diagnostic(), &world.secrets_of(node, &planned.inputs));
            found.push(diagnostic.at(&resource.origin).within(&resource.address));
        }
    }
    for (old, (_, _, objects)) in doomed.iter().filter_map(|old| Some((old, old.shown()?))) {
        let blockers = standing(objects, &by_place[recorded_place(state, &state.resources[&old.address])]);
        found.extend(blockers.into_iter().map(|blocker| blocker.diagnostic().within(&old.address)));
    }
    found
}

/// The first blocker of each of `own` that no change on its cluster lifts. `all` has those changes.
pub(crate) fn standing<'a>(own: &'a [ObjectChange], all: &[&[ObjectChange]]) -> Vec<&'a Blocker> {
    if own.iter().all(|change| change.blockers.is_empty()) {
        return Vec::new();
    }
    // Another resource's namespace goes after this step, and so too late to help it.
    let containers = containers(all.iter().copied().flatten());
    let others = all.iter().copied().flatten().filter(|change| !is_contained(change, &containers));
    let mut by_object: HashMap<_, Vec<&ObjectChange>> = HashMap::new();
    own.iter().chain(others).for_each(|change| by_object.entry(&change.object).or_default().push(change));
    let is_lifted = |blocker: &Blocker| {
        blocker.lifted_by.iter().any(|(object, paths)| {
            let mut changes = by_object.get(object).into_iter().flatten();
            changes.any(|it| {
                it.is_destructive() || it.diff.iter().any(|field| paths.iter().any(|path| field.overlaps(path)))
            })
        })
    };
    own.iter().filter_map(|change| change.blockers.iter().find(|blocker| !is_lifted(blocker))).collect()
}

/// Shows each object once: where egs deletes it, or else under its owner, or else under its namespace or CRD.
pub(super) fn show_once(changes: &mut [Change]) {
    let all = || changes.iter().flat_map(|change| &change.objects).filter(|change| change.is_destructive());
    let containers: HashSet<String> = containers(all()).into_iter().map(str::to_owned).collect();
    let containers = containers.iter().map(String::as_str).collect();
    let distance = |change: &ObjectChange| (change.indirect, is_contained(change, &containers));
    let mut nearest = HashMap::new();
    for (uid, change) in all().filter_map(|change| Some((change.uid.clone()?, change))) {
        let (least, holds_data) = nearest.entry(uid).or_insert((distance(change), false));
        (*least, *holds_data) = (distance(change).min(*least), *holds_data || change.holds_data);
    }
    let mut seen = HashSet::new();
    for change in changes {
        change.objects.retain_mut(|change| match change.uid.as_ref().and_then(|uid| nearest.get_key_value(uid)) {
            Some((uid, (least, holds_data))) if change.is_destructive() => {
                change.holds_data = *holds_data;
                !change.indirect || (distance(change) == *least && seen.insert(uid))
            }
            _ => true,
        });
    }
}

fn containers<'a>(changes: impl Iterator<Item = &'a ObjectChange>) -> HashSet<&'a str> {
    changes.filter(|change| change.contains.is_some()).filter_map(|change| change.uid.as_deref()).collect()
}

fn is_contained(change: &ObjectChange, containers: &HashSet<&str>) -> bool {
    change.goes_with.iter().any(|uid| containers.contains(uid.as_str()))
}
