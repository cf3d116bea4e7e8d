//! Resolves the paths in an `egs-installer-config.yaml`, and reads the YAML files that they name. That file is the
//! config of Avesha's Bash installer ("the scripts") for EGS, its GPU platform.

use std::cell::Cell;
use std::path::{Component, Path, PathBuf};

use egs_engine::yaml::{self, Duplicates, Node};
use egs_engine::{Diagnostic, Source, Value};

use crate::avesha::installer::diagnostics::Diagnostics;
use crate::avesha::installer::model::Text;

const MAX_BYTES_EXPANDED: usize = 64 << 20;

/// Resolves paths against the config's folder (`dir`) and its `base_path`. Relative paths stay relative, so that a
/// checkout can be moved.
pub(super) struct Paths {
    pub dir: PathBuf,
    base: PathBuf,
    /// The total size of the documents read so far, with their YAML aliases expanded.
    bytes_expanded: Cell<usize>,
}

impl Paths {
    pub fn new(file: &Path, base_path: Option<Text>) -> Paths {
        let dir = file.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."));
        Paths {
            dir: dir.to_owned(),
            base: base_path.map(|base| base.value.into()).unwrap_or_default(),
            bytes_expanded: Cell::new(0),
        }
    }

    /// Resolves `path` against `base_path`. The Bash installer prefixes absolute paths too, so an absolute path is
    /// prefixed if only the prefixed file exists.
    pub fn under_base(&self, path: &Text) -> Text {
        let prefixed = self.base.join(path.value.trim_start_matches('/'));
        let is_rooted = Path::new(&path.value).has_root() || path.value.starts_with("~/");
        let as_written = is_rooted && (self.locate(&path.value).exists() || !self.locate(&prefixed).exists());
        Text::new(normalized(if as_written { Path::new(&path.value) } else { &prefixed }), &path.span)
    }

    fn locate(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        let in_home = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        in_home.unwrap_or_else(|| self.dir.join(path).components().collect())
    }

    pub fn exists(&self, path: &Text) -> bool {
        self.locate(&path.value).exists()
    }

    /// Returns the document with its aliases expanded, or null once all documents together exceed the size limit.
    pub fn expanded(&self, document: &Node, origin: &Text, diagnostics: &Diagnostics) -> Value {
        if self.bytes_expanded.get() > MAX_BYTES_EXPANDED {
            return Value::NULL;
        }
        let value = document.to_value();
        self.bytes_expanded.update(|bytes| bytes + value.size());
        if self.bytes_expanded.get() > MAX_BYTES_EXPANDED {
            let message = format!("the values and manifests expand to more than {} MiB", MAX_BYTES_EXPANDED >> 20);
            diagnostics.error(&origin.span, message, "use fewer aliases, or split the config");
        }
        value
    }

    /// Returns the documents of a YAML file. A missing file is only a warning, since the Bash installer continues
    /// without it.
    pub fn documents(&self, path: &Text, diagnostics: &Diagnostics) -> Vec<Node> {
        if !self.exists(path) {
            let message = format!("{} does not exist, so nothing is taken from it", path.value);
            diagnostics.warn(&path.span, message, "correct the path, or remove it");
            return Vec::new();
        }
        let source = Source::read(&self.locate(&path.value)).map_err(|error: Diagnostic| error.at(&path.span));
        source.and_then(|source| yaml::documents(&source, Duplicates::LastWins)).unwrap_or_else(|error| {
            diagnostics.add(error);
            Vec::new()
        })
    }
}

/// Formats a path, with a leading `./` if it is relative. The prefix distinguishes a chart's folder from a chart's
/// name.
fn normalized(path: &Path) -> String {
    let path: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
    let is_anchored = path.has_root() || path.starts_with("..") || path.starts_with("~");
    if is_anchored { path } else { Path::new(".").join(path) }.display().to_string()
}
