//! Reads a manifest's `files`, and builds its `kustomize`. Either may be on this machine or in a git repository.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use egs_engine::provider::{Failure, ResourceConfig};
use egs_engine::yaml::{self, Duplicates, Node};
use egs_engine::{Diagnostic, Source, Value, mask_text, matching_paths};
use tokio::process::Command;

use crate::lock::Kind;
use crate::os::paths;
use crate::os::process::{self, RunOptions};
use crate::os::tools::Tool;
use crate::resource::git::GitSource;
use crate::resource::input::{text, texts};
use crate::resource::{RemoteSource, RunContext};

/// The files that are read from a folder, as by `kubectl apply -f`.
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const KUSTOMIZE_TIMEOUT: Duration = Duration::from_secs(300);

fn in_files(position: usize) -> impl Fn(Diagnostic) -> Failure {
    move |error| Failure::from(error).field(["files".to_owned(), position.to_string()])
}

fn in_kustomize(error: Diagnostic) -> Failure {
    Failure::from(error).field(["kustomize"])
}

pub(super) fn remote_source(inputs: &Value) -> Result<RemoteSource, Failure> {
    const FIELDS: &[&str] = &["files", "kustomize"];
    if !FIELDS.iter().all(|field| inputs.get(field).is_known()) {
        return Ok(RemoteSource::Unknown(Kind::Git, FIELDS));
    }
    let (mut sources, mut field) = (Vec::new(), "files");
    for (position, entry) in texts(inputs.get("files")).iter().enumerate() {
        sources.extend(GitSource::parse(entry).map_err(in_files(position))?);
    }
    if let Some(source) = text(inputs, "kustomize").map(GitSource::parse).transpose().map_err(in_kustomize)?.flatten() {
        (sources, field) = (vec![source], "kustomize");
    }
    Ok(if sources.is_empty() { RemoteSource::Nothing } else { RemoteSource::Git(sources, field) })
}

/// Checks the paths on this machine. Returns the documents of `files`, unless an entry is unknown or is in git.
pub(super) fn local(config: &ResourceConfig) -> Result<Option<Vec<Value>>, Failure> {
    let is_local = |path: &str| matches!(GitSource::parse(path), Ok(None));
    if let Some(folder) = text(&config.inputs, "kustomize").filter(|path| is_local(path)) {
        check_has_kustomization(&paths::resolve(&config.dir, folder), folder).map_err(in_kustomize)?;
    }
    let (entries, mut found) = (config.inputs.get("files"), Vec::new());
    let mut is_whole = entries.is_list();
    for (position, entry) in entries.items().iter().enumerate() {
        match entry.as_str().filter(|path| is_local(path)) {
            Some(pattern) => found.push((position, local_paths(&config.dir, pattern).map_err(in_files(position))?)),
            None => is_whole = false,
        }
    }
    read(found).map(|documents| is_whole.then_some(documents))
}

/// Returns the documents of `files`, whose entries must be known.
pub(super) async fn fetch(run: &RunContext, config: &ResourceConfig) -> Result<Vec<Value>, Failure> {
    let mut found = Vec::new();
    for (position, entry) in texts(config.inputs.get("files")).iter().enumerate() {
        let paths = async {
            let Some(source) = GitSource::parse(entry)? else { return local_paths(&config.dir, entry) };
            expand(matching_paths(&source.checkout(run).await?, &source.path).map_err(|_| source.lacks_its_path())?)
        };
        found.push((position, paths.await.map_err(in_files(position))?));
    }
    read(found)
}

fn local_paths(dir: &Path, pattern: &str) -> Result<Vec<PathBuf>, Diagnostic> {
    let (dir, pattern) =
        pattern.strip_prefix("~/").map_or((dir.to_owned(), pattern), |rest| (paths::resolve(dir, "~"), rest));
    expand(matching_paths(&dir, pattern)?)
}

/// Replaces each folder with the manifests in it, at any depth.
fn expand(matches: Vec<PathBuf>) -> Result<Vec<PathBuf>, Diagnostic> {
    let mut files = Vec::new();
    for path in matches {
        if !path.is_dir() {
            files.push(path);
            continue;
        }
        let is_manifest = |file: &PathBuf| {
            file.is_file() && file.extension().is_some_and(|it| EXTENSIONS.iter().any(|known| it == *known))
        };
        let is_empty = std::fs::read_dir(&path).is_ok_and(|mut entries| {
            entries.all(|it| it.is_ok_and(|it| it.file_name().as_encoded_bytes().starts_with(b".")))
        });
        files
            .extend(if is_empty { Vec::new() } else { matching_paths(&path, "**/*")? }.into_iter().filter(is_manifest));
    }
    if let Some(found) = files.iter().find(|file| KUSTOMIZATIONS.iter().any(|name| file.ends_with(name))) {
        let error = Diagnostic::error(format!("{} is a kustomization", paths::shown(found).display()));
        return Err(error.help("name its folder under `kustomize`, in place of `files`"));
    }
    if files.is_empty() {
        return Err(Diagnostic::error("this folder holds no .yaml, .yml or .json file").help("correct the path"));
    }
    Ok(files)
}

/// Reads the files of each entry. A file that two entries match is read once.
fn read(entries: Vec<(usize, Vec<PathBuf>)>) -> Result<Vec<Value>, Failure> {
    let (mut seen, mut documents) = (std::collections::HashSet::new(), Vec::new());
    for (position, files) in entries {
        for file in files.iter().filter(|file| seen.insert(paths::real(file))) {
            let nodes =
                Source::read(&paths::shown(file)).and_then(|source| yaml::documents(&source, Duplicates::LastWins));
            for node in nodes.map_err(in_files(position))? {
                documents.push(object(&node).map_err(in_files(position))?);
            }
        }
    }
    Ok(documents)
}

/// A folder may hold other YAML too, such as a values file, so the error points into the file.
fn object(document: &Node) -> Result<Value, Diagnostic> {
    let Some(key) = ["apiVersion", "kind"].into_iter().find(|key| document.get(key).is_none()) else {
        return Ok(document.to_value());
    };
    let error = Diagnostic::error(format!("this is not a Kubernetes object, since it has no `{key}`"));
    Err(error.at(&document.span).help("move the file, or narrow `files` with a wildcard"))
}

fn check_has_kustomization(folder: &Path, written: &str) -> Result<(), Diagnostic> {
    if KUSTOMIZATIONS.iter().any(|name| folder.join(name).is_file()) {
        return Ok(());
    }
    let error = Diagnostic::error(format!("there is no kustomization.yaml in `{}`", egs_engine::mask_urls(written)));
    Err(error.help("name its folder; one in git is written as in git+https://example.com/app.git//overlay?ref=v1"))
}

/// Returns the output of `kustomize build`, which runs once for each folder.
pub(super) async fn kustomize(run: &RunContext, dir: &Path, written: &str) -> Result<Arc<Source>, Failure> {
    let folder = match GitSource::parse(written).map_err(in_kustomize)? {
        Some(source) => source.locate(run).await.map_err(in_kustomize)?,
        None => paths::resolve(dir, written),
    };
    let build = async {
        check_has_kustomization(&folder, written)?;
        let program = run.settings.tools.locate(Tool::Kustomize).await;
        let mut command = Command::new(program.map_err(|error| Diagnostic::error(error.to_string()))?);
        command.arg("build").arg(&folder);
        let output = process::run(command, RunOptions::within(KUSTOMIZE_TIMEOUT)).await?;
        tracing::debug!(code = output.status.code(), "kustomize");
        if output.status.success() {
            return Ok(Source::new("kustomize", output.stdout));
        }
        let error = mask_text(&process::tail(&output.stderr)).replacen("Error: ", "", 1);
        Err(Diagnostic::error(format!("Kustomize: {error}")).help("correct the kustomization"))
    };
    run.kustomizations.get(folder.clone(), build).await.map_err(in_kustomize)
}
