//! The files of a sandbox, among them the messages between commands and the supervisor.
//!
//! The messages are files because a socket's path may be only about a hundred bytes long.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::iter;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Programs, Settings};

const REMOVAL_ATTEMPTS: usize = 10;

/// Asks the supervisor for clusters. Removing it asks the supervisor to stop.
#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    pub ticket: String,
    pub clusters: Vec<String>,
    pub programs: Programs,
    pub settings: Settings,
}

/// The supervisor's answer to the request with the same ticket.
#[derive(Serialize, Deserialize)]
pub(crate) struct Reply {
    pub ticket: String,
    /// All that are up, asked for or not.
    pub clusters: Vec<String>,
    pub error: Option<String>,
}

/// The files of one supervisor. No later one gets the same path, so one that is slow to stop can harm none.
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

    /// The clusters that a caller of `up` has been told about.
    pub fn announced(&self) -> PathBuf {
        self.0.join("announced.json")
    }

    /// Locked for as long as the supervisor lives.
    pub fn supervisor_lock(&self) -> PathBuf {
        self.0.join("supervisor.lock")
    }

    pub fn supervisor_log(&self) -> PathBuf {
        self.0.join("supervisor.log")
    }
}

/// Removes what is in a folder but not the folder, which may carry a lock.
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

/// Replaces the file in one step, so that no reader sees half of it.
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

/// Removes a file or a whole folder, if it is there.
pub(crate) fn remove(path: &Path) -> Result<(), Error> {
    let attempt = || if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    // The processes of a supervisor that has died may add a last file.
    let is_final = |outcome: &io::Result<()>| {
        !outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::DirectoryNotEmpty)
    };
    match iter::repeat_with(attempt).take(REMOVAL_ATTEMPTS).find(is_final).unwrap_or_else(attempt) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::file(path)(error)),
        _ => Ok(()),
    }
}
