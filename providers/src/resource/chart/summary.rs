//! Describes a Helm release's changes for the plan: its chart version, its values, its hooks, and the objects that are
//! removed from it.

use egs_engine::Value;
use egs_engine::provider::{Effect, EffectKind, ObjectChange};

use super::members::is_job_or_pod;
use super::spec::ChartSpec;
use crate::helm::{Event, Hook, Package, Record, Verb};
use crate::object::{Desired, Fact, deletion};
use crate::os::words::listed;
use crate::resource::offline::changed_paths;

/// Returns notes on the chart version and on the paths of the changed values. The values themselves are never shown.
pub(super) fn notes(spec: &ChartSpec, package: &Package, record: Option<&Record>) -> Vec<String> {
    let Package { name, version, .. } = package;
    let mut notes = vec![match record.map(|record| &record.chart_version) {
        Some(old) if old != version => format!("chart {name} {old} -> {version}"),
        _ => format!("chart {name} {version}"),
    }];
    if let Some(record) = record {
        let mut paths = Vec::new();
        changed_paths(&Value::from(&record.values), &spec.values, "", &mut paths);
        notes.extend(listed("values that change", paths));
    }
    notes
}

/// Returns the hooks that run for `verb`, for the plan to list. Jobs and Pods come before supporting objects such as
/// ServiceAccounts.
pub(crate) fn hook_effects<'a>(hooks: impl IntoIterator<Item = &'a Desired>, verb: Verb) -> Vec<Effect> {
    let mut hooks: Vec<&Desired> = hooks.into_iter().collect();
    hooks.sort_by_key(|hook| !is_job_or_pod(hook));
    let effect = |hook: &Desired| {
        let events = Hook::of(hook).events.into_iter().filter(|event| event.verb() == Some(verb));
        let detail = Vec::from_iter(events.map(Event::as_str)).join(", ");
        (!detail.is_empty()).then(|| Effect::new(EffectKind::Hook, hook.object.clone(), detail))
    };
    hooks.into_iter().filter_map(effect).collect()
}

/// Returns the deletion of an object that is removed from a release. The deletion is dropped if another release takes
/// the object over.
pub(super) fn deletion_unless_taken_over(desired: &Desired) -> ObjectChange {
    ObjectChange { unless_provided: Some(Fact::object(&desired.object).id()), ..deletion(desired) }
}

pub(crate) fn kept_note<'a>(kept: impl IntoIterator<Item = &'a Desired>) -> Option<String> {
    listed("kept by their resource policy", kept.into_iter().map(|desired| desired.object.to_string()).collect())
}
