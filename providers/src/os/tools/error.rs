//! The errors of finding and downloading the external programs that egs runs.

use std::io;
use std::path::{Path, PathBuf};

/// The reason why an external program is not available.
#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    #[error("`{program}` is not on PATH, and egs has no pinned build of it for this system: install {requirement}")]
    NoPin { program: &'static str, requirement: &'static str },
    #[error("cannot download {package} ({reason}): try again, or put {programs} on PATH")]
    Download { package: &'static str, programs: String, reason: String },
    #[error("the download of {package} was discarded: its SHA-256 is {actual}, not the pinned {expected}")]
    Checksum { package: &'static str, expected: &'static str, actual: String },
    #[error("cannot unpack {package}: {reason}")]
    Unpack { package: &'static str, reason: io::Error },
    #[error("gave up waiting for another process to fetch {package}; it holds {}", lock.display())]
    Busy { package: &'static str, lock: PathBuf },
    #[error("cannot use {}: {reason}", path.display())]
    File { path: PathBuf, reason: io::Error },
}

impl ToolError {
    /// Returns a closure that wraps an I/O error on `path`, for use with `map_err`.
    pub(super) fn file(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |reason| Self::File { path: path.to_owned(), reason }
    }
}
