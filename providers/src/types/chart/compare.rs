//! A render against the release's record: which objects and which values change. No value is ever shown.

use std::collections::{HashMap, HashSet};

use egs_engine::provider::ObjectChange;
use egs_engine::{Action, Value};

use super::wish::Wish;
use crate::helm::{Package, Record, Rendered};
use crate::object::{Desired, change, deletion, fact};

const MOST_NAMED: usize = 8;

/// The changed objects, and notes.
pub(super) fn compare(
    wish: &Wish,
    package: &Package,
    rendered: &Rendered,
    record: Option<&Record>,
) -> (Vec<ObjectChange>, Vec<String>) {
    let old = record.map_or(&[][..], |record| &record.objects);
    let before: HashMap<String, &Desired> = old.iter().map(|desired| (fact(&desired.object), desired)).collect();
    let changed = |desired: &Desired| match before.get(&fact(&desired.object)) {
        None => Some(change(Action::Create, &desired.object)),
        Some(before) => (before.body != desired.body).then(|| change(Action::Update, &desired.object)),
    };
    let wanted: HashSet<String> = rendered.objects.iter().map(|desired| fact(&desired.object)).collect();
    let (deletions, kept) = removed(old.iter().filter(|desired| !wanted.contains(&fact(&desired.object))));

    let Package { name, version, .. } = package;
    let mut notes = vec![match record.map(|record| &record.chart_version) {
        Some(old) if old != version => format!("chart {name} {old} -> {version}"),
        _ => format!("chart {name} {version}"),
    }];
    if let Some(record) = record {
        let mut paths = Vec::new();
        changed_paths(&Value::from(&record.values), &wish.values, "", &mut paths);
        notes.extend(listed("values that change", paths));
    }
    let runs = rendered.hooks.iter().map(|hook| &hook.object).filter(|object| matches!(&*object.kind, "Job" | "Pod"));
    notes.extend(listed("hooks that run", runs.map(|object| format!("{} {}", object.kind, object.name)).collect()));
    notes.extend(kept);
    (rendered.objects.iter().filter_map(changed).chain(deletions).collect(), notes)
}

/// The deletions of objects that leave a release, and a note on those that Helm keeps.
pub(super) fn removed<'a>(leaving: impl Iterator<Item = &'a Desired>) -> (Vec<ObjectChange>, Option<String>) {
    let policy = |desired: &Desired| {
        desired.body["metadata"]["annotations"]["helm.sh/resource-policy"]
            .as_str()
            .map(|policy| policy.trim().to_lowercase())
    };
    let (kept, deleted): (Vec<_>, Vec<_>) = leaving.partition(|desired| policy(desired).as_deref() == Some("keep"));
    let note = listed("kept by their resource policy", kept.iter().map(|desired| desired.object.to_string()).collect());
    (deleted.into_iter().map(deletion).collect(), note)
}

pub(super) fn listed(title: &str, names: Vec<String>) -> Option<String> {
    let more = names
        .len()
        .checked_sub(MOST_NAMED)
        .filter(|more| *more > 0)
        .map(|more| format!(" and {more} more"))
        .unwrap_or_default();
    (!names.is_empty()).then(|| format!("{title}: {}{more}", names[..names.len().min(MOST_NAMED)].join(", ")))
}

fn changed_paths(old: &Value, new: &Value, path: &str, found: &mut Vec<String>) {
    let is_branch = |value: &Value| value.is_map() || value.is_null();
    if !is_branch(old) || !is_branch(new) {
        found.extend((old != new).then(|| path.to_owned()));
        return;
    }
    let dropped = old.entries().filter(|(key, _)| new.entries().all(|(other, _)| other != *key));
    for (key, _) in new.entries().chain(dropped) {
        changed_paths(
            old.get(key),
            new.get(key),
            &if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") },
            found,
        );
    }
}
