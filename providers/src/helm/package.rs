//! A chart on this machine: a folder or an archive.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use egs_engine::yaml::{self, Duplicates};
use egs_engine::{Diagnostic, Source};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::Habits;

/// Beyond this a folder is a loop of links.
const MAX_DEPTH: usize = 32;
/// Helm's own limit for an unpacked chart.
const MAX_BYTES: u64 = 100 << 20;
/// They change without the chart changing.
const NOT_THE_CHART: [&str; 2] = [".git", ".egs"];

pub(crate) struct Package {
    path: PathBuf,
    pub name: String,
    pub version: String,
    /// Of every file's path and content.
    pub digest: String,
    pub habits: Habits,
    /// The templates that ask the cluster something, by their paths within the chart.
    inquisitive: BTreeSet<String>,
    _download: Option<TempDir>,
}

type Files = Vec<(String, Vec<u8>)>;

impl Package {
    /// `download` is the folder that holds it, if that is to go when the package does.
    pub async fn open(path: PathBuf, download: Option<TempDir>) -> Result<Package, Diagnostic> {
        let reading = tokio::task::spawn_blocking(move || Package::read(path, download));
        reading.await.map_err(|error| Diagnostic::error(format!("reading the chart ended abnormally: {error}")))?
    }

    fn read(path: PathBuf, download: Option<TempDir>) -> Result<Package, Diagnostic> {
        let unfit = |reason: String| {
            Diagnostic::error(format!("cannot read the chart {}: {reason}", path.display()))
                .help("name a chart's folder or .tgz")
        };
        let (mut files, mut budget) = (Files::new(), MAX_BYTES);
        let read = if path.is_dir() {
            read_folder(&path, "", &mut files, &mut budget)
        } else {
            File::open(&path).and_then(|file| read_archive(file, &mut files, &mut budget))
        };
        read.map_err(|error| unfit(error.to_string()))?;
        files.sort();
        let (_, description) =
            files.iter().find(|(name, _)| name == "Chart.yaml").ok_or_else(|| unfit("it has no Chart.yaml".into()))?;
        let description = Source::new(
            path.join("Chart.yaml").display().to_string(),
            String::from_utf8_lossy(description).trim_start_matches('\u{feff}'),
        );
        let description = yaml::single(&description, Duplicates::LastWins)?.to_value();
        let field = |key| description.get(key).to_text().ok_or_else(|| unfit(format!("its Chart.yaml has no `{key}`")));
        let mut digest = Sha256::new();
        for part in files.iter().flat_map(|(name, bytes)| [name.as_bytes(), bytes]) {
            digest.update((part.len() as u64).to_le_bytes());
            digest.update(part);
        }
        let asks = |bytes: &[u8]| {
            str::from_utf8(bytes)
                .is_ok_and(|text| text.contains("lookup ") || text.contains("Capabilities.APIVersions"))
        };
        let inquisitive = files
            .iter()
            .filter(|(name, bytes)| name.contains("templates/") && asks(bytes))
            .map(|(name, _)| name.clone())
            .collect();
        let mut habits = Habits::default();
        note_habits(&files, &mut habits, &mut budget).map_err(|error| unfit(error.to_string()))?;
        Ok(Package {
            habits,
            name: field("name")?,
            version: field("version")?,
            digest: hex::encode(digest.finalize()),
            inquisitive,
            _download: download,
            path,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether a render's error is a template's own verdict on what it found in the cluster.
    pub fn blames_the_cluster(&self, error: &str) -> bool {
        error.contains("execution error")
            && self.inquisitive.iter().any(|template| error.contains(&format!("/{template}:")))
    }
}

/// A subchart may be an archive, in which Helm has unpacked its own subcharts.
fn note_habits(files: &Files, habits: &mut Habits, budget: &mut u64) -> io::Result<()> {
    let mut packed = Files::new();
    for (name, bytes) in files {
        if name.contains("charts/") && name.ends_with(".tgz") {
            read_archive(&bytes[..], &mut packed, budget)?;
        } else if !name.ends_with(".md") && !name.ends_with("NOTES.txt") {
            habits.note(str::from_utf8(bytes).unwrap_or_default());
        }
    }
    packed.retain(|(name, _)| !name.ends_with(".tgz"));
    if packed.is_empty() { Ok(()) } else { note_habits(&packed, habits, budget) }
}

fn content(from: impl Read, budget: &mut u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let length = from.take(*budget + 1).read_to_end(&mut bytes)? as u64;
    *budget = budget.checked_sub(length).ok_or_else(|| io::Error::other("it is larger than 100 MiB"))?;
    Ok(bytes)
}

fn read_folder(folder: &Path, prefix: &str, files: &mut Files, budget: &mut u64) -> io::Result<()> {
    if prefix.matches('/').count() > MAX_DEPTH {
        return Err(io::Error::other("its links form a loop"));
    }
    for entry in fs::read_dir(folder)? {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name().to_string_lossy().into_owned()))?;
        if path.is_file() {
            files.push((format!("{prefix}{name}"), content(File::open(&path)?, budget)?));
        } else if path.is_dir() && !NOT_THE_CHART.contains(&name.as_str()) {
            read_folder(&path, &format!("{prefix}{name}/"), files, budget)?;
        }
    }
    Ok(())
}

fn read_archive(archive: impl Read, files: &mut Files, budget: &mut u64) -> io::Result<()> {
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(archive)).entries()? {
        let entry = entry?;
        // An archive holds one folder, named as the chart is.
        let name = entry.path()?.components().skip(1).collect::<PathBuf>().display().to_string();
        if entry.header().entry_type().is_file() {
            files.push((name, content(entry, budget)?));
        }
    }
    Ok(())
}
