//! Reads the files of a chart from a folder or an archive as Helm does, and writes copies of them.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::ignore::IgnoreRules;
use crate::os::paths::read_plain_file;

/// A folder that is nested deeper than this is assumed to be a symlink loop.
const MAX_DEPTH: usize = 32;
/// Helm's own size limit for an unpacked chart.
pub(super) const MAX_BYTES: u64 = 100 << 20;
/// These folders are ignored, because their content changes although the chart does not.
const IGNORED_FOLDERS: [&str; 2] = [".git", ".egs"];

/// A chart's files, each as its relative path and content.
pub(super) type Files = Vec<(String, Vec<u8>)>;

/// Whether Helm renders the file. A file in some other folder named `templates` may be printed verbatim.
pub(super) fn is_template(name: &str) -> bool {
    path_in_templates(name).is_some()
}

/// Returns the file's path within the `templates/` folder of the chart or of a subchart.
pub(super) fn path_in_templates(name: &str) -> Option<&str> {
    name.strip_prefix("templates/").or_else(|| path_in_templates(name.strip_prefix("charts/")?.split_once('/')?.1))
}

/// Writes an edited copy of the chart to a temporary folder.
///
/// An archive has already been filtered by `.helmignore`, and Helm would filter a folder again. So an archived subchart
/// stays an archive, and the copy of an archived chart has no `.helmignore`.
pub(super) fn write_edited(chart: &Path, edit: impl Fn(String, Vec<u8>) -> Files) -> io::Result<TempDir> {
    let mut budget = MAX_BYTES;
    let mut files = read_files(chart, &mut budget)?;
    files.retain(|(name, _)| name != ".helmignore" || chart.is_dir());
    write_folder(edit_all(files, &edit, &mut budget)?)
}

/// Writes a copy of the chart to a temporary folder, with each of `subcharts` under `charts/`.
pub(super) fn write_with_subcharts(chart: &Path, subcharts: &[(String, PathBuf)]) -> io::Result<TempDir> {
    let mut budget = MAX_BYTES;
    let mut files = read_files(chart, &mut budget)?;
    // The chart is already filtered by `.helmignore`, which could now hide a subchart's files.
    files.retain(|(name, _)| name != ".helmignore");
    for (folder, path) in subcharts {
        let inner = read_files(path, &mut budget)?.into_iter();
        files.extend(inner.map(|(name, bytes)| (format!("charts/{folder}/{name}"), bytes)));
    }
    write_folder(files)
}

fn write_folder(files: Files) -> io::Result<TempDir> {
    let folder = tempfile::tempdir()?;
    for (name, bytes) in files {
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

pub(super) fn digest_of(files: &Files) -> String {
    let mut digest = Sha256::new();
    for part in files.iter().flat_map(|(name, bytes)| [name.as_bytes(), bytes]) {
        digest.update((part.len() as u64).to_le_bytes());
        digest.update(part);
    }
    hex::encode(digest.finalize())
}

pub(super) fn read_files(chart: &Path, budget: &mut u64) -> io::Result<Files> {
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
pub(super) fn unpacked(files: Files, budget: &mut u64) -> io::Result<Files> {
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

pub(super) fn read_folder(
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
