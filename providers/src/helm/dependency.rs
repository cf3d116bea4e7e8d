//! Reads a chart's dependencies from `Chart.yaml` and `Chart.lock`, or from the older `requirements` files.

use egs_engine::yaml::{self, Duplicates};
use egs_engine::{Source, Value};
use nodejs_semver::{Range, Version};

use super::files::Files;

#[derive(Clone, PartialEq)]
pub(crate) struct Dependency {
    pub name: String,
    /// The version in the chart's own lock file, or else the range that the chart asks for.
    pub version: Option<String>,
    pub repository: String,
}

/// Parses one YAML file of a chart. A file that is absent or invalid gives null, and is left for Helm to report.
pub(super) fn parsed(files: &Files, path: &str) -> Value {
    let text = files.iter().find(|(name, _)| name == path).map(|(_, bytes)| String::from_utf8_lossy(bytes));
    let source = Source::new(path, text.unwrap_or_default().trim_start_matches('\u{feff}'));
    let documents = yaml::documents(&source, Duplicates::LastWins).unwrap_or_default();
    documents.iter().fold(Value::NULL, |all, document| all.merged(&document.with_typed_keys().to_value()))
}

/// Returns the entries under `dependencies` of the chart in `folder`, which is empty or ends with a slash.
pub(super) fn declared(files: &Files, folder: &str) -> Vec<Value> {
    entries(files, [format!("{folder}Chart.yaml"), format!("{folder}requirements.yaml")])
}

fn entries(files: &Files, paths: [String; 2]) -> Vec<Value> {
    paths.iter().flat_map(|path| parsed(files, path).get("dependencies").items().to_vec()).collect()
}

/// Returns the folder and the name of each direct subchart of the chart in `folder`.
pub(super) fn subcharts<'a>(files: &'a Files, folder: &str) -> Vec<(&'a str, String)> {
    let subchart = |path: &'a String| {
        let own = path.strip_suffix("Chart.yaml")?;
        let is_direct = own.strip_prefix(folder)?.strip_prefix("charts/")?.split_once('/')?.1.is_empty();
        is_direct.then(|| Some((own, parsed(files, path).get("name").to_text()?)))?
    };
    files.iter().filter_map(|(path, _)| subchart(path)).collect()
}

/// Returns the dependencies that have no subchart. Like Helm, it goes by their names alone.
pub(super) fn missing(files: &Files) -> Vec<Dependency> {
    let read = |entry: &Value| Dependency {
        name: entry.get("name").to_text().unwrap_or_default(),
        version: entry.get("version").to_text().filter(|version| !version.is_empty()),
        repository: entry.get("repository").to_text().unwrap_or_default(),
    };
    let locked = Vec::from_iter(entries(files, ["Chart.lock", "requirements.lock"].map(String::from)).iter().map(read));
    let (present, mut missing) = (subcharts(files, ""), Vec::new());
    for wanted in declared(files, "").iter().map(read).filter(|it| present.iter().all(|(_, name)| *name != it.name)) {
        let dependency = locked.iter().find(|locked| locked.satisfies(&wanted)).cloned().unwrap_or(wanted);
        missing.extend((!missing.contains(&dependency)).then_some(dependency));
    }
    missing
}

impl Dependency {
    /// Whether this entry of a lock file still fits `wanted`. The chart may have been edited since it was locked.
    fn satisfies(&self, wanted: &Dependency) -> bool {
        let range = Range::parse(wanted.version.as_deref().unwrap_or("*").replace(',', " ")).ok();
        let version = self.version.as_ref().and_then(|version| Version::parse(version).ok());
        (&self.name, &self.repository) == (&wanted.name, &wanted.repository)
            && version.zip(range).is_some_and(|(version, range)| version.satisfies(&range))
    }
}
