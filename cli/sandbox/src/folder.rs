//! The files in a sandbox's folder, including the messages between egs commands and the supervisor (the background
//! process that runs the clusters).
//!
//! The messages are files, because the path of a Unix socket is limited to about a hundred bytes.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::iter;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Programs, Settings};

const REMOVAL_ATTEMPTS: usize = 10;

/// Asks the supervisor to start clusters. Deleting the request's file tells the supervisor to stop.
#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    /// A random ID that matches the request with its reply.
    pub ticket: String,
    pub clusters: Vec<String>,
    pub programs: Programs,
    pub settings: Settings,
}

/// The supervisor's reply to the request with the same ticket.
#[derive(Serialize, Deserialize)]
pub(crate) struct Reply {
    pub ticket: String,
    /// All the running clusters, whether or not this request asked for them.
    pub clusters: Vec<String>,
    pub error: Option<String>,
}

/// The folder of one supervisor. Each supervisor gets a new path, so one that is slow to stop cannot disturb the next.
#[derive(Clone, Debug)]
pub(crate) struct Folder(pub PathBuf);

impl Folder {
    pub fn kubeconfig(&self) -> PathBuf {
        self.0.join("kubeconfig")
    }

    pub fn request(&self) -> PathBuf {
        self.0.join("request.json")
    }

    pub fn reply(&self) -> PathBuf {
        self.0.join("reply.json")
    }

    /// Returns the file that lists the clusters which `Sandbox::up` has already reported to a caller.
    pub fn announced(&self) -> PathBuf {
        self.0.join("announced.json")
    }

    /// Returns the file that the supervisor keeps locked while it runs.
    pub fn supervisor_lock(&self) -> PathBuf {
        self.0.join("supervisor.lock")
    }

    pub fn supervisor_log(&self) -> PathBuf {
        self.0.join("supervisor.log")
    }
}

/// Removes a folder's contents but not the folder itself, which may be locked.
pub(crate) fn empty(path: &Path) -> Result<(), Error> {
    for entry in fs::read_dir(path).map_err(Error::file(path))? {
        remove(&entry.map_err(Error::file(path))?.path())?;
    }
    Ok(())
}

pub(crate) fn link(path: &Path, target: &Path) -> Result<(), Error> {
    symlink(target, path).map_err(Error::file(path))
}

pub(crate) fn create_private_folder(path: &Path) -> Result<(), Error> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o700)))
        .map_err(Error::file(path))
}

pub(crate) fn create_private_file(path: &Path) -> Result<File, Error> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path).map_err(Error::file(path))
}

/// Replaces the file atomically, so that no reader sees a partial write.
pub(crate) fn write(path: &Path, content: &str) -> Result<(), Error> {
    let partial = path.with_added_extension("partial");
    create_private_file(&partial)?.write_all(content.as_bytes()).map_err(Error::file(&partial))?;
    fs::rename(&partial, path).map_err(Error::file(path))
}

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    write(path, &serde_json::to_string_pretty(value).map_err(|error| Error::file(path)(error.into()))?)
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Error> {
    match fs::read(path) {
        Ok(bytes) => serde_json::from_slice(&bytes).map_err(|error| Error::file(path)(error.into())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::file(path)(error)),
    }
}

/// Removes a file or a whole folder, if it exists.
pub(crate) fn remove(path: &Path) -> Result<(), Error> {
    let attempt = || if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    // Retry, since the child processes of a dead supervisor may still create a file.
    let is_final = |outcome: &io::Result<()>| {
        !outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::DirectoryNotEmpty)
    };
    match iter::repeat_with(attempt).take(REMOVAL_ATTEMPTS).find(is_final).unwrap_or_else(attempt) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::file(path)(error)),
        _ => Ok(()),
    }
}
