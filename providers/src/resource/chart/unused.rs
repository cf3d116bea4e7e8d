//! Warns of values that do nothing: the chart does not have their keys, and it renders the same without them.

use std::collections::BTreeSet;
use std::sync::Arc;

use egs_engine::provider::{Failure, ResourceConfig};
use egs_engine::{Diagnostic, Value};
use futures::future::join_all;

use super::origins::ValueOrigins;
use super::preview::Renderer;
use crate::helm::{Mode, Package, Record, RenderRequest, Rendered, UnknownKey};
use crate::object::diff::{Pattern, differing};
use crate::object::{Desired, Patches, yaml_safe_json};
use crate::resource::RunContext;
use crate::resource::input::with_placeholders;

/// If some of the unknown keys do change an object, up to this many are tried one by one.
const MOST_TRIED_ALONE: usize = 8;

/// Returns a warning for each such key. Helm runs only if the chart lacks a key. `installed` is the release's record.
pub(super) async fn warnings(
    run: &RunContext,
    config: &ResourceConfig,
    renderer: &Renderer<'_>,
    package: &Arc<Package>,
    installed: Option<&Record>,
) -> Vec<Failure> {
    let installed = installed.filter(|record| record.chart_version != package.version);
    let old_defaults = installed.map_or(Value::NULL, |record| (&record.chart_defaults).into());
    let (values, chart) = (renderer.spec.values.clone(), package.clone());
    if values.entries().next().is_none() {
        return Vec::new();
    }
    let search = tokio::task::spawn_blocking(move || Some(chart.values_index()?.unknown_keys(&values, &old_defaults)));
    let Some(mut keys) = search.await.ok().flatten().filter(|keys| !keys.is_empty()) else { return Vec::new() };
    let Ok(origins) = ValueOrigins::of_spec(config, renderer.spec) else { return Vec::new() };
    let is_shared = |file| run.shared_values_files.get().is_some_and(|shared| shared.contains(file));
    keys.retain(|UnknownKey { path, nearest, is_dropped }| {
        let is_for_another_chart = origins.file_of(path).is_some_and(is_shared) && nearest.is_none() && !is_dropped;
        !is_for_another_chart && !origins.has_anchor(path)
    });
    let warning = |key: &UnknownKey| origins.locate(&key.path, describe(key, package, installed));
    without_effect(renderer, &keys).await.unwrap_or_default().into_iter().map(warning).collect()
}

fn describe(key: &UnknownKey, package: &Package, installed: Option<&Record>) -> Diagnostic {
    let (Package { name, version, .. }, path) = (package, key.path.join("."));
    let warning = Diagnostic::warning(match installed.filter(|_| key.is_dropped) {
        Some(old) => format!(
            "the value `{path}` does nothing: {name} {version} has dropped it, and {} had it",
            old.chart_version
        ),
        None => format!("the value `{path}` does nothing: {name} {version} has no such key"),
    });
    warning.help(match &key.nearest {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None if key.is_dropped => "see what replaces it in the chart's release notes".into(),
        None => "check its indentation against the chart's values.yaml, or remove it".into(),
    })
}

/// Returns the keys without which the chart renders the same objects, or `None` if it does not render.
async fn without_effect<'a>(renderer: &Renderer<'_>, keys: &'a [UnknownKey]) -> Option<Vec<&'a UnknownKey>> {
    let Renderer { helm, api, release, package, spec, .. } = *renderer;
    let render_without = async |keys: &[UnknownKey]| {
        let values = keys.iter().fold(spec.values.clone(), |values, key| without(&values, &key.path));
        let values = yaml_safe_json(&with_placeholders(&values));
        let request = RenderRequest::new(release, package, &values, Patches::NONE, &spec.flags);
        let rendered =
            helm.render_in_mode(api, &RenderRequest { lists_crds: false, ..request }, Mode::ClientOnly).await;
        let Rendered { objects, hooks, delete_hooks, rollback_hooks, .. } = rendered.ok()?;
        Some([objects, hooks, delete_hooks, rollback_hooks].concat())
    };
    if keys.is_empty() {
        return None;
    }
    let (full, reduced) = tokio::join!(render_without(&[]), render_without(keys));
    let full = full?;
    let changes = |other: Option<Vec<Desired>>| {
        let other = other.filter(|other| other.len() == full.len())?;
        let both_ways = |(a, b): (&Desired, &Desired)| &differing(&a.body, &b.body) | &differing(&b.body, &a.body);
        Some(Vec::from_iter(full.iter().zip(&other).map(both_ways)))
    };
    let mut generated = vec![BTreeSet::<Pattern>::new(); full.len()];
    let all_changes = changes(reduced);
    if package.features.varies() && all_changes.as_ref() != Some(&generated) {
        generated = changes(render_without(&[]).await)?;
    }
    let is_same = |changes: Option<Vec<BTreeSet<Pattern>>>| {
        changes.is_some_and(|changes| {
            changes.iter().zip(&generated).all(|(changed, generated)| changed.is_subset(generated))
        })
    };
    if is_same(all_changes) {
        return Some(keys.iter().collect());
    }
    let alone = keys.chunks(1).take(if keys.len() > 1 { MOST_TRIED_ALONE } else { 0 });
    let renders = join_all(alone.map(&render_without)).await;
    Some(keys.iter().zip(renders).filter_map(|(key, render)| is_same(changes(render)).then_some(key)).collect())
}

fn without(values: &Value, path: &[String]) -> Value {
    match path {
        [] => values.clone(),
        [last] => Value::map(values.entries().filter(|(key, _)| key != last).map(|(key, value)| (key, value.clone()))),
        [first, rest @ ..] => values.with(first, without(values.get(first), rest)),
    }
}
