//! Reads a local chart, which is a folder or a `.tgz` archive, and makes edited copies of it for rendering.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use egs_engine::yaml::{self, Duplicates};
use egs_engine::{Diagnostic, Source};
use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::features::{self, TemplateFeatures};
use super::ignore::IgnoreRules;
use super::manifest::SOURCE;
use crate::os::paths::read_plain_file;

/// A folder that is nested deeper than this is assumed to be a symlink loop.
const MAX_DEPTH: usize = 32;
/// Helm's own size limit for an unpacked chart.
const MAX_BYTES: u64 = 100 << 20;
/// These folders are ignored, because their content changes although the chart does not.
const IGNORED_FOLDERS: [&str; 2] = [".git", ".egs"];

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
    _download: Option<TempDir>,
}

/// A chart's files, each as its relative path and content.
type Files = Vec<(String, Vec<u8>)>;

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
        for (name, bytes) in unpacked(files, &mut budget).map_err(|error| invalid(error.to_string()))? {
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
        let writing = tokio::task::spawn_blocking(move || write_edited(&path, edit));
        let folder =
            writing.await.map_err(io::Error::other).flatten().map_err(|error| {
                Diagnostic::error(format!("cannot copy the chart {}: {error}", self.path.display()))
            })?;
        let copy = Package::open(folder.path().to_owned(), Some(folder)).await?;
        Ok(Package { digest: self.digest.clone(), ..copy })
    }

    /// Whether a render error was raised by `fail` or `required` in a template that queries the cluster.
    pub fn is_cluster_check_error(&self, error: &str) -> bool {
        error.contains("execution error")
            && self.cluster_templates.iter().any(|template| error.contains(&format!("/templates/{template}:")))
    }
}

/// Whether Helm renders the file. A file in some other folder named `templates` may be printed verbatim.
fn is_template(name: &str) -> bool {
    path_in_templates(name).is_some()
}

/// Returns the file's path within the `templates/` folder of the chart or of a subchart.
fn path_in_templates(name: &str) -> Option<&str> {
    name.strip_prefix("templates/").or_else(|| path_in_templates(name.strip_prefix("charts/")?.split_once('/')?.1))
}

/// Writes an edited copy of the chart to a temporary folder.
///
/// An archive has already been filtered by `.helmignore`, and Helm would filter a folder again. So an archived subchart
/// stays an archive, and the copy of an archived chart has no `.helmignore`.
fn write_edited(chart: &Path, edit: impl Fn(String, Vec<u8>) -> Files) -> io::Result<TempDir> {
    let (folder, mut budget) = (tempfile::tempdir()?, MAX_BYTES);
    let mut files = read_files(chart, &mut budget)?;
    files.retain(|(name, _)| name != ".helmignore" || chart.is_dir());
    for (name, bytes) in edit_all(files, &edit, &mut budget)? {
        if !Path::new(&name).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(io::Error::other(format!("its file {name} lies outside it")));
        }

        let path = folder.path().join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, bytes))?;
    }
    Ok(folder)
}

fn edit_all(files: Files, edit: &dyn Fn(String, Vec<u8>) -> Files, budget: &mut u64) -> io::Result<Files> {
    let mut edited = Files::new();
    for (name, bytes) in files {
        if subchart_folder(&name).is_none() {
            edited.extend(edit(name, bytes));
            continue;
        }
        let mut inner = Files::new();
        read_archive(&bytes[..], &mut inner, budget)?;
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (name, bytes) in edit_all(inner, edit, budget)? {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o644);
            archive.append_data(&mut header, format!("chart/{name}"), &bytes[..])?;
        }
        edited.push((name, archive.into_inner()?.finish()?));
    }
    Ok(edited)
}

/// If `name` is an archived subchart, returns the folder that it would be unpacked to.
fn subchart_folder(name: &str) -> Option<&str> {
    name.strip_suffix(".tgz").filter(|stem| Path::new(stem).parent().is_some_and(|folder| folder.ends_with("charts")))
}

fn digest_of(files: &Files) -> String {
    let mut digest = Sha256::new();
    for part in files.iter().flat_map(|(name, bytes)| [name.as_bytes(), bytes]) {
        digest.update((part.len() as u64).to_le_bytes());
        digest.update(part);
    }
    hex::encode(digest.finalize())
}

fn read_files(chart: &Path, budget: &mut u64) -> io::Result<Files> {
    let mut files = Files::new();
    if chart.is_dir() {
        let rules = read_plain_file(&chart.join(".helmignore")).unwrap_or_default();
        read_folder(chart, "", &IgnoreRules::parse(&String::from_utf8_lossy(&rules)), &mut files, budget)?;
    } else {
        read_archive(File::open(chart)?, &mut files, budget)?;
    }
    files.sort();
    Ok(files)
}

/// Replaces each archived subchart with its files. Helm has already unpacked the nested subcharts within such an
/// archive.
fn unpacked(files: Files, budget: &mut u64) -> io::Result<Files> {
    let mut all = Files::new();
    for (name, bytes) in files {
        match subchart_folder(&name) {
            Some(folder) => {
                let mut inner = Files::new();
                read_archive(&bytes[..], &mut inner, budget)?;
                all.extend(inner.into_iter().map(|(name, bytes)| (format!("{folder}/{name}"), bytes)));
            }
            None => all.push((name, bytes)),
        }
    }
    Ok(all)
}

fn content(from: impl Read, budget: &mut u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let length = from.take(*budget + 1).read_to_end(&mut bytes)? as u64;
    *budget = budget.checked_sub(length).ok_or_else(|| io::Error::other("it is larger than 100 MiB"))?;
    Ok(bytes)
}

fn read_folder(
    folder: &Path,
    prefix: &str,
    rules: &IgnoreRules,
    files: &mut Files,
    budget: &mut u64,
) -> io::Result<()> {
    if prefix.matches('/').count() > MAX_DEPTH {
        return Err(io::Error::other("its links form a loop"));
    }
    for entry in fs::read_dir(folder)? {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name().to_string_lossy().into_owned()))?;
        if rules.ignores(&format!("{prefix}{name}"), path.is_dir()) {
            continue;
        }
        if path.is_file() {
            files.push((format!("{prefix}{name}"), content(File::open(&path)?, budget)?));
        } else if path.is_dir() && !IGNORED_FOLDERS.contains(&name.as_str()) {
            read_folder(&path, &format!("{prefix}{name}/"), rules, files, budget)?;
        }
    }
    Ok(())
}

fn read_archive(archive: impl Read, files: &mut Files, budget: &mut u64) -> io::Result<()> {
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(archive)).entries()? {
        let entry = entry?;
        // An archive has one top-level folder, named after the chart.
        let name = entry.path()?.components().skip(1).collect::<PathBuf>().display().to_string();
        if entry.header().entry_type().is_file() {
            files.push((name, content(entry, budget)?));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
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
