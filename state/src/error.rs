use std::io;
use std::path::PathBuf;

/// Why state could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot use {}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("{} is damaged: {reason}", path.display())]
    Damaged { path: PathBuf, reason: String },
    #[error("{} has format version {found}, and this egs reads up to {supported}", path.display())]
    TooNew { path: PathBuf, found: u64, supported: u64 },
    #[error("the state is locked by {holder}")]
    Locked { holder: String },
}

impl Error {
    /// The way out, for the user.
    pub fn help(&self) -> &'static str {
        match self {
            Error::Io { .. } => "check the folder's permissions and free space",
            Error::Damaged { .. } => {
                "egs left the file as it is; to go back to the last good version, copy state.backup.json over \
                 state.json and delete journal.jsonl"
            }
            Error::TooNew { .. } => "upgrade egs; the file was left as it is",
            Error::Locked { .. } => "wait for that run to end; the lock goes when its process does",
        }
    }
}
