//! Compares a plan with what its apply did to the cluster. An object's key is its kind, namespace and name.

use std::collections::BTreeMap;

use serde_json::Value;

use super::edits::FOREIGN;
use super::snapshot::{self, Difference, Snapshot};
use crate::support::Plan;

/// The outcome that a round's edits require. Without this check, an egs that planned nothing and did nothing would
/// pass.
#[derive(Default)]
pub struct Expected {
    /// Whether the round passes `--keep-data`.
    pub keeps_data: bool,
    /// The keys of the objects that the apply must change.
    pub changed: Vec<String>,
    /// The keys of the objects that must keep their UIDs.
    pub surviving: Vec<String>,
}

/// How many objects were deleted or recreated, and how many of those were PVCs or PersistentVolumes.
#[derive(Default)]
pub struct Losses {
    pub objects: usize,
    pub volumes: usize,
}

impl std::ops::AddAssign for Losses {
    fn add_assign(&mut self, other: Losses) {
        self.objects += other.objects;
        self.volumes += other.volumes;
    }
}

/// The planned change to one object.
struct Planned<'a> {
    action: &'a str,
    diff: &'a str,
    /// Whether the plan flags the object's resource for data loss.
    is_flagged: bool,
}

pub fn loses_data(plan: &Plan) -> bool {
    changes(plan).any(|change| change["data_loss"] == true)
}

/// Asserts that the apply did what the plan showed, and reports all failures of the round at once.
pub fn assert_as_planned(plan: &Plan, before: &Snapshot, after: &Snapshot, expected: &Expected) -> Losses {
    let (planned, done, vanished) = (planned(plan), after.since(before), after.vanished_since(before));
    let mut failures = Vec::new();
    for (key, object) in &vanished {
        let entry = planned.get(key).filter(|entry| ["delete", "replace"].contains(&entry.action));
        if entry.is_none() && !runs_hook(plan, key) {
            failures.push(format!("{key} vanished, and the plan neither deletes nor replaces it"));
        }
        if snapshot::is_volume(object) && !entry.is_some_and(|entry| entry.is_flagged) {
            failures.push(format!("{key} was lost, and the plan does not flag it as data loss"));
        }
        if (snapshot::is_volume(object) && expected.keeps_data) || expected.surviving.contains(key) {
            failures.push(format!("{key} should have survived"));
        }
    }
    for (key, entry) in planned.iter().filter(|(key, _)| !done.contains_key(*key)) {
        failures.push(format!("{key} was left as it was, but the plan says {}", entry.action));
    }
    for (key, difference) in &done {
        match planned.get(key) {
            Some(entry) if entry.action == difference.action => {
                failures.extend(diff_failures(key, difference, entry.diff))
            }
            Some(entry) => {
                failures.push(format!("{key}: the plan says {}, but apply did {difference:?}", entry.action))
            }
            None => failures.push(format!("{key} is not in the plan, but apply did {difference:?}")),
        }
    }
    let unchanged = expected.changed.iter().filter(|key| !done.contains_key(*key));
    failures.extend(unchanged.map(|key| format!("{key} should have changed")));
    let unseen = expected.surviving.iter().filter(|key| !before.has(key));
    failures.extend(unseen.map(|key| format!("{key} should have been there before the apply")));
    assert!(failures.is_empty(), "{:#}\n{}", plan.json, failures.join("\n"));
    Losses { objects: vanished.len(), volumes: vanished.values().filter(|it| snapshot::is_volume(it)).count() }
}

fn changes(plan: &Plan) -> impl Iterator<Item = &Value> {
    plan.json["changes"].as_array().unwrap().iter()
}

fn key_of(entry: &Value) -> String {
    let [kind, namespace, name] = ["kind", "namespace", "name"].map(|key| entry[key].as_str().unwrap_or_default());
    snapshot::key(kind, namespace, name)
}

/// Returns the objects that the plan will write, by key. An adoption appears on the cluster as an update.
fn planned(plan: &Plan) -> BTreeMap<String, Planned<'_>> {
    let mut planned = BTreeMap::new();
    for change in changes(plan) {
        for object in change["objects"].as_array().unwrap() {
            let action = match object["action"].as_str().unwrap() {
                "forget" => continue,
                "adopt" => "update",
                other => other,
            };
            let entry =
                Planned { action, diff: object["diff"].as_str().unwrap(), is_flagged: change["data_loss"] == true };
            assert!(planned.insert(key_of(object), entry).is_none(), "named twice: {object}\n{:#}", plan.json);
        }
    }
    planned
}

/// Whether the plan runs this object as a hook. The hook's previous object is deleted before it runs again.
fn runs_hook(plan: &Plan, key: &str) -> bool {
    let mut effects = changes(plan).flat_map(|change| change["effects"].as_array().unwrap());
    effects.any(|effect| effect["effect"] == "hook" && key_of(effect) == key)
}

fn diff_failures(key: &str, difference: &Difference, diff: &str) -> Vec<String> {
    let (shown, mut failures) = (Vec::from_iter(snapshot::paths_in(diff)), Vec::new());
    for field in &difference.fields {
        if field.contains(FOREIGN) {
            // Fields that third parties added are expected to be lost when the object is recreated.
            if difference.action != "replace" {
                failures.push(format!("{key} lost {field}, which is someone else's"));
            }
        } else if !shown.iter().any(|path| snapshot::is_within(path, field)) {
            failures.push(format!("{field} of {key} changed, and is not in its diff"));
        }
    }
    if difference.action == "update" {
        let has_changed = |path: &str| difference.fields.iter().any(|field| snapshot::is_within(path, field));
        let idle = shown.iter().filter(|path| !has_changed(path));
        failures.extend(
            idle.map(|path| format!("{path} of {key} is in its diff, but only {:?} changed", difference.fields)),
        );
    }
    failures
}
