//! The errors from reading, writing and locking the state.

use std::io;
use std::path::PathBuf;

/// Why the state could not be read or written. A `location` describes the location of a remote backend.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("{} is damaged: {reason}", path.display())]
    Damaged { path: PathBuf, reason: String },
    #[error("{} has format version {found}, and this egs reads up to {supported}", path.display())]
    TooNew { path: PathBuf, found: u64, supported: u64 },
    #[error("the state is locked by {holder}")]
    Locked { holder: String },
    #[error("this run has lost the lock on the state in {location}, and writes nothing more there")]
    LockLost { location: String },
    #[error("cannot use the state in {location}: {reason}")]
    Unavailable { location: String, reason: String, help: String },
    #[error("the state in {location} is damaged: {reason}")]
    DamagedShared { location: String, reason: String },
    #[error("the state has moved to {to}")]
    Moved { to: String },
}

impl Error {
    /// Returns advice for the user on how to fix the error.
    pub fn help(&self) -> &str {
        match self {
            Error::Io { .. } => "check the folder's permissions and free space",
            Error::Damaged { .. } | Error::DamagedShared { .. } => {
                "egs left it as it is; to go back, run `egs state pull --serial N > good.json` and `egs state push \
                 --force good.json`, or push a backup; `egs state history` lists the serials"
            }
            Error::TooNew { .. } => {
                "upgrade egs; it was left as it is, and `egs state history` and `egs state pull --serial N` give the \
                 earlier versions that this egs can read"
            }
            Error::Locked { .. } => {
                "wait for that run to end, or pass --lock-timeout; the lock is released when its run ends"
            }
            Error::LockLost { .. } => "another run has taken over; once it has ended, plan again",
            Error::Unavailable { help, .. } => help,
            Error::Moved { .. } => "set that location under `state` in the config",
        }
    }
}
