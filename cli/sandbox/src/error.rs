//! The errors of the sandbox, which runs throwaway Kubernetes control planes on this machine.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Why a sandbox could not be started or stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {}: {reason}", path.display())]
    File { path: PathBuf, reason: io::Error },
    #[error("cannot run {}: {reason}", program.display())]
    Spawn { program: PathBuf, reason: io::Error },
    #[error("{process} stopped ({status}); its log ends:\n{log}")]
    Exited { process: String, status: String, log: String },
    #[error("{process} was not ready after {} s; its log ends:\n{log}", waited.as_secs())]
    NotReady { process: String, waited: Duration, log: String },
    #[error("gave up after {} s of waiting for {awaited}", waited.as_secs())]
    Timeout { awaited: String, waited: Duration },
    #[error("cannot find a free loopback port: {0}")]
    Port(io::Error),
    #[error("cannot make the sandbox's credentials: {0}")]
    Credentials(String),
    #[error("cannot set up sandbox cluster {cluster}: {reason}")]
    Cluster { cluster: String, reason: String },
    /// The rule file of a stand-in (a simulated operator) does not parse.
    #[error("the stand-in {name} is invalid: {reason}")]
    StandIn { name: &'static str, reason: String },
    /// An error from the supervisor, which is the background process that runs the clusters.
    #[error("{0}")]
    Supervisor(String),
}

impl Error {
    pub(crate) fn file(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |reason| Self::File { path: path.to_owned(), reason }
    }

    pub(crate) fn cluster(cluster: &str, reason: impl ToString) -> Self {
        Self::Cluster { cluster: cluster.to_owned(), reason: reason.to_string() }
    }
}
