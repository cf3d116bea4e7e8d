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
    #[error("this run has lost the lock on the state in {place}, and writes nothing more there")]
    LockLost { place: String },
    #[error("cannot use the state in {place}: {reason}")]
    Unavailable { place: String, reason: String, help: String },
    #[error("the state in {place} is damaged: {reason}")]
    DamagedShared { place: String, reason: String },
    #[error("the state has moved to {to}")]
    Moved { to: String },
}

impl Error {
    /// The way out, for the user.
    pub fn help(&self) -> &str {
        match self {
            Error::Io { .. } => "check the folder's permissions and free space",
            Error::Damaged { .. } => {
                "egs left the file as it is; to go back to the last good version, copy state.backup.json over \
                 state.json and delete journal.jsonl"
            }
            Error::TooNew { .. } => "upgrade egs; the file was left as it is",
            Error::Locked { .. } => "wait for that run to end, or pass --lock-timeout; the lock goes when its run does",
            Error::LockLost { .. } => "another run has taken over; once it has ended, plan again",
            Error::Unavailable { help, .. } => help,
            Error::DamagedShared { .. } => {
                "egs left it as it is; find a good version with `egs state history` and `egs state pull --serial N`, \
                 or in a backup, and store it with `egs state push --force`"
            }
            Error::Moved { .. } => "name that place under `state` in the config",
        }
    }
}
