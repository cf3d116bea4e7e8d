//! What a plan says of a release as a whole: its chart, its values, its hooks, and the objects that leave it.

use egs_engine::Value;
use egs_engine::provider::{Effect, EffectKind, ObjectChange};

use super::members::runs;
use super::spec::ChartSpec;
use crate::helm::{Event, Hook, Package, Record, Verb};
use crate::object::{Desired, Fact, deletion};
use crate::os::words::listed;
use crate::resource::offline::changed_paths;

/// No value is shown here.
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

/// The hooks that run come before those that only serve them.
pub(crate) fn hook_effects<'a>(hooks: impl IntoIterator<Item = &'a Desired>, verb: Verb) -> Vec<Effect> {
    let mut hooks: Vec<&Desired> = hooks.into_iter().collect();
    hooks.sort_by_key(|hook| !runs(hook));
    let effect = |hook: &Desired| {
        let events = Hook::of(hook).events.into_iter().filter(|event| event.verb() == Some(verb));
        let detail = Vec::from_iter(events.map(Event::as_str)).join(", ");
        (!detail.is_empty()).then(|| Effect { kind: EffectKind::Hook, object: hook.object.clone(), detail })
    };
    hooks.into_iter().filter_map(effect).collect()
}

/// For an object that leaves a release. Another release may take it over instead.
pub(super) fn departure(desired: &Desired) -> ObjectChange {
    ObjectChange { unless_provided: Some(Fact::object(&desired.object).id()), ..deletion(desired) }
}

pub(crate) fn kept_note<'a>(kept: impl IntoIterator<Item = &'a Desired>) -> Option<String> {
    listed("kept by their resource policy", kept.into_iter().map(|desired| desired.object.to_string()).collect())
}
