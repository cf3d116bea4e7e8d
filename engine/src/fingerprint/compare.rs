//! Finds the differences between the changes of a saved plan (`then`) and those of a fresh one (`now`). Reasons, notes
//! and field managers are only explanations, and are ignored.

use std::collections::{BTreeMap, BTreeSet};

use egs_state::Object;

use super::paired;
use crate::Change;
use crate::provider::{DiffLine, Effect, FieldChange, ObjectChange};

/// Returns each difference with the address of its resource. No description quotes a value.
pub(super) fn changes<'a>(then: &'a [Change], now: &'a [Change]) -> Vec<(&'a str, String)> {
    // One resource may move to the address from which another is removed.
    let key = |change: &'a Change| (change.address.as_str(), change.is_removal());
    let (then, now) = (grouped(then, key), grouped(now, key));
    let mut mismatches = Vec::new();
    for ((address, _), then, now) in paired(&then, &now) {
        let [then, now] = [then, now].map(|changes| changes.map_or(&[][..], Vec::as_slice));
        let differences = match (then, now) {
            ([then], [now]) if summary(then) == summary(now) => {
                [objects(then, now), effects(then, now), batch(then, now)].concat()
            }
            _ => vec![describe_mismatch(then.iter().map(|one| summary(one)), now.iter().map(|one| summary(one)))],
        };
        mismatches.extend(differences.into_iter().map(|what| (*address, what)));
    }
    mismatches
}

/// Adjusts `then`, which was planned without dry runs, to what dry runs would have shown. It accepts only what the
/// server does to the same write: other diff lines for the same fields, defaults, or no change to the object at all.
pub(super) fn verified(then: &[Change], now: &[Change]) -> Vec<Change> {
    let verify = |then: &Change| {
        let now = now.iter().find(|now| now.address == then.address && now.is_removal() == then.is_removal());
        let (objects, effects) = now.map_or((&[][..], &[][..]), |now| (&now.objects, &now.effects));
        let is_verified = |object: &Object| then.unverified().all(|other| other != object);
        let mut change = then.clone();
        change.objects.retain_mut(|shown| {
            let found =
                objects.iter().find(|found| found.object == shown.object && found.action != crate::Action::Delete);
            if let (true, Some(found)) = (shown.unverified, found) {
                let is_covered = |field: &&FieldChange| {
                    found.server_set_paths.contains(&field.path) || shown.diff.iter().any(|it| it.overlaps(&field.path))
                };
                shown.diff = found.diff.iter().filter(is_covered).cloned().collect();
            }
            !shown.unverified || found.is_some()
        });
        let is_shown = |now: &&Effect| then.effects.iter().any(|it| it.kind == now.kind && it.object == now.object);
        change.effects.retain(|effect| is_verified(&effect.object));
        change.effects.extend(effects.iter().filter(|now| !is_verified(&now.object)).filter(is_shown).cloned());
        let has_vanished = now.is_none() && change.objects.is_empty() && then.unverified().next().is_some();
        (!has_vanished).then_some(change)
    };
    then.iter().filter_map(verify).collect()
}

/// A plan that an older egs saved has no batches, so it is not compared by them.
fn batch(then: &Change, now: &Change) -> Vec<String> {
    Vec::from_iter((then.batch.is_some() && then.batch != now.batch).then(|| "its `rollout` has changed".to_owned()))
}

fn summary(change: &Change) -> String {
    let on = change.cluster.as_ref().map(|cluster| format!(" on {cluster}")).unwrap_or_default();
    let from = change.moved_from.as_ref().map(|old| format!(" from {old}")).unwrap_or_default();
    let preview = if change.deferred { ", as a preview" } else { "" };
    format!("{} {}{from}{on}{preview}", change.action.as_str(), change.type_name)
}

fn describe_mismatch(then: impl Iterator<Item = String>, now: impl Iterator<Item = String>) -> String {
    let words =
        |all: Vec<String>| if all.is_empty() { "no change".to_owned() } else { format!("`{}`", all.join(", ")) };
    format!("the plan showed {}, and now it is {}", words(then.collect()), words(now.collect()))
}

fn objects(then: &Change, now: &Change) -> Vec<String> {
    // A resource that moves to another cluster lists each object twice.
    let (mut then, mut now) = (grouped(&then.objects, |one| &one.object), grouped(&now.objects, |one| &one.object));
    for changes in [&mut then, &mut now] {
        changes.retain(|_, changes| changes.iter().any(|change| change.needs_approval()));
    }
    let mut mismatches = Vec::new();
    for (object, then, now) in paired(&then, &now) {
        let [then, now] = [then, now].map(|changes| changes.map_or(&[][..], Vec::as_slice));
        // Credentials that may list more objects can find that a deletion loses no data after all.
        let is_covered = |(then, now): (&&ObjectChange, &&ObjectChange)| {
            then.action == now.action && (then.loses_data() || !now.loses_data())
        };
        if then.len() != now.len() || !then.iter().zip(now).all(is_covered) {
            mismatches.push(format!(
                "{object}: {}",
                describe_mismatch(then.iter().map(describe_action), now.iter().map(describe_action))
            ));
            continue;
        }
        for (then, now) in then.iter().zip(now) {
            if then.uid.is_some() && then.uid != now.uid {
                mismatches.push(format!("{object}: it was recreated since the plan"));
            }
            mismatches.extend(fields(then, now).into_iter().map(|what| format!("{object}: {what}")));
        }
    }
    mismatches
}

fn describe_action(change: &&ObjectChange) -> String {
    format!("{}{}", change.action.as_str(), if change.loses_data() { " with data loss" } else { "" })
}

fn fields(then: &ObjectChange, now: &ObjectChange) -> Vec<String> {
    fn lines(change: &ObjectChange) -> BTreeMap<&str, Vec<&DiffLine>> {
        let by_path = grouped(&change.diff, |field| field.path.as_str());
        by_path
            .into_iter()
            .map(|(path, fields)| (path, fields.iter().flat_map(|field| &field.lines).collect()))
            .collect()
    }
    let (then, now) = (lines(then), lines(now));
    let what = |(path, then, now): (&&str, Option<_>, Option<_>)| match (then, now) {
        _ if path.is_empty() => "its body is not the one that was planned".to_owned(),
        (None, _) => format!("`{path}` would change too"),
        (_, None) => format!("`{path}` would no longer change"),
        _ => format!("`{path}` would change in another way"),
    };
    paired(&then, &now).filter(|(_, then, now)| then != now).map(what).collect()
}

fn effects(then: &Change, now: &Change) -> Vec<String> {
    fn details(effects: &[Effect]) -> BTreeMap<(&str, &Object), BTreeSet<&str>> {
        let by_object = grouped(effects, |effect| (effect.kind.as_str(), &effect.object));
        let lasting = by_object.into_iter().filter(|(_, all)| all.iter().all(|one| !one.kind.is_disruptive()));
        lasting.map(|(key, all)| (key, all.iter().map(|one| one.detail.as_str()).collect())).collect()
    }
    let (then, now) = (details(&then.effects), details(&now.effects));
    let what = |((kind, object), then, now): (&(&str, &Object), Option<_>, Option<_>)| {
        let how = match (then, now) {
            (None, _) => "is new",
            (_, None) => "is gone",
            _ => "has changed",
        };
        format!("{object}: the effect `{kind}` {how}")
    };
    paired(&then, &now).filter(|(_, then, now)| then != now).map(what).collect()
}

fn grouped<'a, T, K: Ord>(items: &'a [T], key: impl Fn(&'a T) -> K) -> BTreeMap<K, Vec<&'a T>> {
    let mut groups: BTreeMap<K, Vec<&T>> = BTreeMap::new();
    items.iter().for_each(|item| groups.entry(key(item)).or_default().push(item));
    groups
}
