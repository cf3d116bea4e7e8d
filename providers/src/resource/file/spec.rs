//! Computes the files that a `file` resource should write, from its `content` or `source`, its `edits` and its `mode`.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use egs_engine::Value;
use egs_engine::provider::{Failure, ResourceConfig};
use regex::bytes::{NoExpand, Regex};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::os::paths;
use crate::resource::input::{field_error, text};

/// The limit on folder depth, since a symbolic link may form a loop.
const MAX_DEPTH: usize = 32;

#[derive(Clone, PartialEq)]
pub(super) struct Content {
    pub bytes: Vec<u8>,
    pub mode: u32,
}

impl Content {
    pub fn sum(&self) -> Value {
        hex::encode(Sha256::digest(&self.bytes)).into()
    }

    pub fn read(path: &Path) -> io::Result<Content> {
        Ok(Content { bytes: paths::read_plain_file(path)?, mode: path.metadata()?.permissions().mode() & 0o777 })
    }
}

/// A search and replace. It applies to the files whose paths end with `ending`, and there to the lines that match
/// `lines`.
pub(super) struct Edit {
    ending: String,
    lines: Regex,
    pattern: Regex,
    replacement: String,
}

/// An [`Edit`] as the config writes it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawEdit {
    #[serde(default)]
    ending: String,
    #[serde(default)]
    lines: String,
    pattern: String,
    replacement: String,
}

/// Parses the entries of `edits`, skipping those that are known only after apply.
pub(super) fn edits(inputs: &Value) -> Result<Vec<Edit>, Failure> {
    let invalid = |why: &dyn std::fmt::Display| {
        field_error(
            "edits",
            format!("in `edits`: {why}"),
            "give each a `pattern` and a `replacement`, and perhaps `ending` and `lines`",
        )
    };
    let edit = |written: &Value| {
        let RawEdit { ending, lines, pattern, replacement } =
            serde_json::from_value(written.reveal()).map_err(|error| invalid(&error))?;
        let compiled = |pattern: &str| Regex::new(pattern).map_err(|error| invalid(&error));
        Ok(Edit { ending, lines: compiled(&lines)?, pattern: compiled(&pattern)?, replacement })
    };
    inputs.get("edits").items().iter().filter(|edit| edit.is_known()).map(edit).collect()
}

impl Edit {
    fn applied_to(&self, bytes: &[u8]) -> Vec<u8> {
        let mut edited = Vec::with_capacity(bytes.len());
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            let text = line.strip_suffix(b"\n").unwrap_or(line);
            match self.lines.is_match(text) {
                true => edited.extend(&*self.pattern.replace_all(text, NoExpand(self.replacement.as_bytes()))),
                false => edited.extend(text),
            }
            edited.extend(&line[text.len()..]);
        }
        edited
    }
}

pub(super) fn mode(inputs: &Value) -> Result<Option<u32>, Failure> {
    let parsed = |mode: &str| u32::from_str_radix(mode.trim_start_matches("0o"), 8).ok().filter(|mode| *mode <= 0o777);
    let invalid = || field_error("mode", "`mode` is not a file mode", "write three octal digits, as in `0600`");
    text(inputs, "mode").map(|mode| parsed(mode).ok_or_else(invalid)).transpose()
}

/// Fails if `path` is the `source` or lies inside it. In the first case a removal would delete the original, and in the
/// second the copy would grow at each apply.
pub(super) fn check_path_outside_source(config: &ResourceConfig, dir: &Path) -> Result<(), Failure> {
    let Some(source) = text(&config.inputs, "source") else { return Ok(()) };
    let (from, to) = (
        paths::real(&paths::resolve(&config.dir, source)),
        paths::real(&paths::resolve(dir, super::identity(&config.inputs))),
    );
    if to.starts_with(&from) {
        Err(field_error("path", "`path` is its own `source`, or within it", "copy it elsewhere"))
    } else {
        Ok(())
    }
}

/// Returns the files to write, keyed by their paths as the config would write them. All inputs must be known.
pub(super) fn files(config: &ResourceConfig) -> Result<BTreeMap<PathBuf, Content>, Failure> {
    let (inputs, mut files) = (&config.inputs, BTreeMap::new());
    let path = PathBuf::from(super::identity(inputs));
    match text(inputs, "source") {
        Some(source) => collect_files(&paths::resolve(&config.dir, source), path, 0, &mut files)?,
        None => {
            let mode = if inputs.get("content").has_secret() { 0o600 } else { 0o644 };
            files.insert(path, Content { bytes: text(inputs, "content").unwrap_or_default().into(), mode });
        }
    }
    let (edits, mode) = (edits(inputs)?, mode(inputs)?);
    for (path, content) in &mut files {
        for edit in edits.iter().filter(|edit| path.to_string_lossy().ends_with(&edit.ending)) {
            content.bytes = edit.applied_to(&content.bytes);
        }
        content.mode = mode.unwrap_or(content.mode);
    }
    Ok(files)
}

fn collect_files(
    from: &Path,
    to: PathBuf,
    depth: usize,
    files: &mut BTreeMap<PathBuf, Content>,
) -> Result<(), Failure> {
    let cannot =
        |error: io::Error| field_error("source", format!("cannot read {}: {error}", from.display()), "check the path");
    if !from.is_dir() {
        let Content { bytes, mode } = Content::read(from).map_err(cannot)?;
        // Only keep whether the file is executable and whether it is private. The other mode bits depend on the umask
        // of whoever unpacked it.
        let mode = (if mode & 0o100 == 0 { 0o644 } else { 0o755 }) & (if mode & 0o077 == 0 { 0o700 } else { 0o777 });
        files.insert(to, Content { bytes, mode });
        return Ok(());
    }
    if depth == MAX_DEPTH {
        return Err(cannot(io::Error::other(format!("it is more than {MAX_DEPTH} folders deep"))));
    }
    for entry in fs::read_dir(from).map_err(cannot)? {
        let entry = entry.map_err(cannot)?;
        let name =
            entry.file_name().into_string().map_err(|_| cannot(io::Error::other("a name in it is not UTF-8")))?;
        collect_files(&entry.path(), to.join(name), depth + 1, files)?;
    }
    Ok(())
}
