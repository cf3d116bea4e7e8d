//! Reads a local chart, which is a folder or a `.tgz` archive, and makes edited copies of it for rendering.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use egs_engine::yaml::{self, Duplicates};
use egs_engine::{Diagnostic, Source};
use tempfile::TempDir;

use super::dependency::{self, Dependency};
use super::features::{self, TemplateFeatures};
use super::files::{
    Files, MAX_BYTES, digest_of, is_template, path_in_templates, read_files, read_folder, unpacked, write_edited,
    write_with_subcharts,
};
use super::ignore::IgnoreRules;
use super::manifest::SOURCE;
use super::values_index::ValuesIndex;

/// A chart on this machine, with what egs has learned from reading its files.
pub(crate) struct Package {
    path: PathBuf,
    pub name: String,
    pub version: String,
    /// The `kubeVersion` constraint in `Chart.yaml`.
    pub kube_version: Option<String>,
    /// The digest of the path and content of every file that Helm reads. An edited copy keeps the digest of the original.
    pub digest: String,
    pub features: TemplateFeatures,
    /// The paths under `templates/`, in the chart or a subchart, of the templates that use `lookup` or
    /// `.Capabilities.APIVersions`.
    cluster_templates: BTreeSet<String>,
    /// Whether the chart or a subchart has a `crds/` folder.
    pub has_crds: bool,
    /// The texts of the files under `crds/` that contain a `# Source:` comment, which looks like Helm's own file
    /// separator.
    pub(super) crds_with_markers: Arc<[String]>,
    /// The dependencies that `charts/` lacks.
    pub missing_dependencies: Vec<Dependency>,
    values_index: OnceLock<Option<ValuesIndex>>,
    _download: Option<TempDir>,
}

impl Package {
    /// Reads the chart at `path`. `download` is the temporary folder that holds it, if any, which is deleted when the
    /// package is dropped.
    pub async fn open(path: PathBuf, download: Option<TempDir>) -> Result<Package, Diagnostic> {
        let reading = tokio::task::spawn_blocking(move || Package::read(path, download));
        reading.await.map_err(|error| Diagnostic::error(format!("reading the chart ended abnormally: {error}")))?
    }

    fn read(path: PathBuf, download: Option<TempDir>) -> Result<Package, Diagnostic> {
        let invalid = |reason: String| {
            Diagnostic::error(format!("cannot read the chart {}: {reason}", path.display()))
                .help("name a chart's folder or .tgz")
        };
        let mut budget = MAX_BYTES;
        let files = read_files(&path, &mut budget).map_err(|error| invalid(error.to_string()))?;
        let (_, description) = files
            .iter()
            .find(|(name, _)| name == "Chart.yaml")
            .ok_or_else(|| invalid("it has no Chart.yaml".into()))?;
        let description = Source::new(
            path.join("Chart.yaml").display().to_string(),
            String::from_utf8_lossy(description).trim_start_matches('\u{feff}'),
        );
        let description = yaml::single(&description, Duplicates::LastWins)?.to_value();
        let field =
            |key| description.get(key).to_text().ok_or_else(|| invalid(format!("its Chart.yaml has no `{key}`")));
        let (digest, mut cluster_templates) = (digest_of(&files), BTreeSet::new());
        let (mut features, mut has_crds, mut crds_with_markers) = (TemplateFeatures::default(), false, Vec::new());
        let files = unpacked(files, &mut budget).map_err(|error| invalid(error.to_string()))?;
        let missing_dependencies = dependency::missing(&files);
        for (name, bytes) in files {
            // Helm renders a template whatever its encoding.
            let text = &*String::from_utf8_lossy(&bytes);
            if (is_template(&name) || !name.ends_with(".md")) && !name.ends_with("NOTES.txt") {
                features.scan(text);
            }
            if text.contains("lookup ") || text.contains("Capabilities.APIVersions") {
                cluster_templates.extend(path_in_templates(&name).map(str::to_owned));
            }
            has_crds |= name.contains("crds/") && !is_template(&name);
            if name.contains("crds/") && text.contains(SOURCE.trim_start()) {
                // Helm drops the byte order mark of each file that it loads.
                crds_with_markers.push(text.trim_start_matches('\u{feff}').trim_end().to_owned());
            }
        }
        Ok(Package {
            features,
            name: field("name")?,
            version: field("version")?,
            kube_version: description.get("kubeVersion").to_text(),
            digest,
            cluster_templates,
            has_crds,
            crds_with_markers: crds_with_markers.into(),
            missing_dependencies,
            values_index: OnceLock::new(),
            _download: download,
            path,
        })
    }

    /// Returns the digest that version 0.1.0 stored for a chart's folder, which also covered the files that Helm ignores.
    pub fn digest_with_ignored_files(&self) -> Option<String> {
        let (mut files, mut budget) = (Files::new(), MAX_BYTES);
        read_folder(&self.path, "", &IgnoreRules::default(), &mut files, &mut budget).ok()?;
        files.sort();
        Some(digest_of(&files))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns what the chart's files say about its values, or `None` if they cannot be read. The first call blocks.
    pub fn values_index(&self) -> Option<&ValuesIndex> {
        let read = || {
            let mut budget = MAX_BYTES;
            Some(ValuesIndex::of(&unpacked(read_files(&self.path, &mut budget).ok()?, &mut budget).ok()?))
        };
        self.values_index.get_or_init(read).as_ref()
    }

    /// Returns a copy of the chart as `helm dependency build` would leave it. Its digest covers the subcharts.
    pub async fn with_subcharts(&self, subcharts: &[Package]) -> Result<Package, Diagnostic> {
        let named = |it: &Package| (format!("{}-{}", it.name, it.version), it.path.clone());
        let (path, subcharts) = (self.path.clone(), Vec::from_iter(subcharts.iter().map(named)));
        self.copy(move || write_with_subcharts(&path, &subcharts)).await
    }

    /// Returns a copy of the chart whose templates see `apis` as not served. Without a cluster, Helm reports every API
    /// that it was built with, including removed ones, and has no flag to hide one.
    pub async fn without_apis(&self, apis: Vec<String>) -> Result<Package, Diagnostic> {
        let edit = move |text: &str| features::without_apis(text, &apis);
        self.edited(move |name, bytes| {
            if !is_template(&name) {
                return vec![(name, bytes)];
            }
            let chunks = bytes.utf8_chunks().map(|chunk| [edit(chunk.valid()).as_bytes(), chunk.invalid()].concat());
            vec![(name, chunks.flatten().collect())]
        })
        .await
    }

    /// Returns a copy of the chart in which each template is renamed to a partial and replaced by a wrapper. `wrapper`
    /// gets the partial's path under `templates/`, and returns the wrapper's text.
    pub async fn with_wrapped_templates(
        &self,
        wrapper: impl Fn(&str) -> String + Send + 'static,
    ) -> Result<Package, Diagnostic> {
        self.edited(move |name, bytes| {
            let within = path_in_templates(&name).map(|path| (path, path.rsplit('/').next().unwrap_or(path)));
            let Some((path, file)) = within.filter(|(_, file)| !file.starts_with(['_', '.']) && *file != "NOTES.txt")
            else {
                return vec![(name, bytes)];
            };
            let renamed = |path: &str| format!("{}_egs-{file}", &path[..path.len() - file.len()]);
            vec![(renamed(&name), bytes), (name.clone(), wrapper(&renamed(path)).into())]
        })
        .await
    }

    async fn edited(&self, edit: impl Fn(String, Vec<u8>) -> Files + Send + 'static) -> Result<Package, Diagnostic> {
        let path = self.path.clone();
        Ok(Package { digest: self.digest.clone(), ..self.copy(move || write_edited(&path, edit)).await? })
    }

    async fn copy(&self, write: impl FnOnce() -> io::Result<TempDir> + Send + 'static) -> Result<Package, Diagnostic> {
        let folder = tokio::task::spawn_blocking(write).await.map_err(io::Error::other).flatten();
        let folder = folder
            .map_err(|error| Diagnostic::error(format!("cannot copy the chart {}: {error}", self.path.display())))?;
        Package::open(folder.path().to_owned(), Some(folder)).await
    }

    /// Whether a render error was raised by `fail` or `required` in a template that queries the cluster.
    pub fn is_cluster_check_error(&self, error: &str) -> bool {
        error.contains("execution error")
            && self.cluster_templates.iter().any(|template| error.contains(&format!("/templates/{template}:")))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::os::archive::Archive;

    #[test]
    fn a_check_of_the_cluster_is_recognised_in_an_archived_subchart() {
        let chart = tempfile::tempdir().unwrap();
        fs::write(chart.path().join("Chart.yaml"), "name: web\nversion: 1.0.0").unwrap();
        fs::create_dir(chart.path().join("charts")).unwrap();
        let mut subchart = Archive::create(&chart.path().join("charts/db-2.0.0.tgz")).unwrap();
        subchart
            .add("db/templates/check.yaml", br#"{{ required "no login" (lookup "v1" "Secret" "a" "b") }}"#)
            .unwrap();
        subchart.add("db/templates/plain.yaml", br#"{{ required "no tag" .Values.tag }}"#).unwrap();
        subchart.finish().unwrap();
        let package = Package::read(chart.path().to_owned(), None).unwrap();
        assert!(
            package.is_cluster_check_error("execution error at (web/charts/db/templates/check.yaml:1:3): no login")
        );
        assert!(!package.is_cluster_check_error("execution error at (web/charts/db/templates/plain.yaml:1:3): no tag"));
    }

    #[tokio::test]
    async fn the_digest_that_version_0_1_0_stored_can_still_be_computed() {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in [(".helmignore", "*.bak"), ("Chart.yaml", "{name: a, version: 1.0.0}"), ("a.bak", "x")] {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let package = Package::open(folder.path().to_owned(), None).await.unwrap();
        let stored = "3198067b26b19143ca32c1a0ca6c458f9f0785109e2954d2bee93386d0704dcc";
        assert_eq!(package.digest_with_ignored_files().unwrap(), stored);
        assert_ne!(package.digest, stored);
    }
}
