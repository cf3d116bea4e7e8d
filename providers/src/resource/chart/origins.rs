//! Finds the file and the line that gave each of a chart's values.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use egs_engine::provider::{Failure, ResourceConfig};
use egs_engine::schema::DOCUMENTS;
use egs_engine::yaml::{self, Duplicates, Entry, Node};
use egs_engine::{Config, Diagnostic, Source, Value};

use super::spec::ChartSpec;
use super::{SPEC, offline};
use crate::helm::Overlay;
use crate::os::paths;
use crate::resource::input::known_part;

/// A chart's merged values, and the layers that they were merged from.
pub(crate) struct ValueOrigins {
    pub values: Value,
    /// Each layer's values and origin. A later layer wins.
    layers: Vec<(Value, Layer)>,
}

enum Layer {
    /// One document of a values file.
    File(PathBuf, Node),
    Values,
    /// A `--set` in `helm_flags`.
    Flags,
}

impl ValueOrigins {
    /// Returns `None` for a resource that is not a chart.
    pub fn of(config: &ResourceConfig) -> Result<Option<ValueOrigins>, Failure> {
        let known =
            (config.type_name == SPEC.name).then(|| ChartSpec::of(&known_part(&offline::without_login(config))));
        known.transpose()?.flatten().map(|spec| ValueOrigins::of_spec(config, &spec)).transpose()
    }

    pub(super) fn of_spec(config: &ResourceConfig, spec: &ChartSpec) -> Result<ValueOrigins, Failure> {
        let (dir, mut layers) = (&config.dir, Vec::new());
        for entry in config.inputs.get("values_files").items() {
            // An optional file that is missing has no documents.
            if let Some(path) = path_of(entry).filter(|_| !entry.is_map() || !entry.get(DOCUMENTS).items().is_empty()) {
                layers.extend(file_layers(&paths::resolve(dir, path), entry.get(DOCUMENTS).items())?);
            }
        }
        layers.push((config.inputs.get("values").clone(), Layer::Values));
        for overlay in &spec.flags.overlays {
            match overlay {
                Overlay::File(path) => layers.extend(file_layers(&paths::resolve(dir, path), &[])?),
                Overlay::Set(assignment) => layers.push((assignment.applied_to(&Value::NULL, dir)?, Layer::Flags)),
            }
        }
        Ok(ValueOrigins { values: spec.values.clone(), layers })
    }

    fn layer_of(&self, path: &[String]) -> Option<&Layer> {
        let sets = |values: &Value| {
            path.iter()
                .try_fold(values, |map, step| map.entries().find(|(key, _)| key == step).map(|it| it.1))
                .is_some()
        };
        self.layers.iter().rev().find(|(values, _)| sets(values)).map(|(_, layer)| layer)
    }

    /// Points `diagnostic` at the last place that sets the key at `path`.
    pub fn locate(&self, path: &[String], diagnostic: Diagnostic) -> Failure {
        match self.layer_of(path) {
            Some(Layer::File(_, document)) => {
                let span = document.entry_at(path).map(|entry| &entry.key_span).or(document.locate(path));
                diagnostic.at(span.unwrap_or(&document.span)).into()
            }
            Some(Layer::Flags) => Failure::from(diagnostic).field(["helm_flags"]),
            Some(Layer::Values) | None => Failure::from(diagnostic).field(["values".to_owned()].iter().chain(path)),
        }
    }

    /// Returns the values file that sets the key at `path`, if a file does.
    pub(super) fn file_of(&self, path: &[String]) -> Option<&Path> {
        if let Some(Layer::File(file, _)) = self.layer_of(path) { Some(file) } else { None }
    }

    /// Whether a values file defines a YAML anchor under the key, which is then of use although no chart reads it.
    pub(super) fn has_anchor(&self, path: &[String]) -> bool {
        matches!(self.layer_of(path), Some(Layer::File(_, document)) if document.entry_at(path).is_some_and(Entry::has_anchor))
    }
}

fn path_of(entry: &Value) -> Option<&str> {
    entry.as_str().or(entry.get("path").as_str())
}

/// Returns a layer for each document of a file. `evaluated` has the documents' values if the file has expressions.
fn file_layers(path: &Path, evaluated: &[Value]) -> Result<Vec<(Value, Layer)>, Diagnostic> {
    let documents = yaml::documents(&Source::read(&paths::shown(path))?, Duplicates::LastWins)?;
    let layer = |(at, document): (usize, Node)| {
        (evaluated.get(at).cloned().unwrap_or_else(|| document.to_value()), Layer::File(paths::real(path), document))
    };
    Ok(documents.into_iter().enumerate().map(layer).collect())
}

/// Returns the values files that the config gives to more than one chart.
pub(crate) fn shared_values_files(config: &Config) -> BTreeSet<PathBuf> {
    let mut charts = BTreeMap::<PathBuf, BTreeSet<Option<String>>>::new();
    for ResourceConfig { inputs, dir, .. } in config.static_resources().map(|resource| resource.config) {
        for path in inputs.get("values_files").items().iter().filter_map(path_of) {
            charts.entry(paths::real(&paths::resolve(&dir, path))).or_default().insert(inputs.get("chart").to_text());
        }
    }
    charts.into_iter().filter(|(_, charts)| charts.len() > 1).map(|(path, _)| path).collect()
}
