//! The local backend, which stores the state in a folder.
//!
//! `state.json` is the latest *snapshot* (a full copy of the state), and `journal.jsonl` lists the changes made since
//! then. The folder also holds earlier snapshots and a lock file.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{REVISIONS_KEPT, Revision, with_last_good};
use crate::journal::{self, Header};
use crate::{Backend, Entry, Error, State, Writer, format};

const SNAPSHOT: &str = "state.json";
const BACKUP: &str = "state.backup.json";
const JOURNAL: &str = "journal.jsonl";
const LOCK: &str = "lock";
const HISTORY: &str = "history";
/// A file that exists once the state has moved to another backend, and that names the new location.
const MOVED: &str = "moved";
/// The name prefix of a temporary file that is still being written.
const TEMP_PREFIX: &str = ".tmp";

/// The contents of one file in the `history` folder.
#[derive(Serialize, Deserialize)]
struct HistoryFile<S> {
    revision: Revision,
    state: S,
}

pub struct LocalBackend {
    dir: PathBuf,
}

impl LocalBackend {
    /// Opens the backend. The folder is only created when the lock is first taken.
    pub fn new(dir: PathBuf) -> LocalBackend {
        LocalBackend { dir }
    }

    fn latest(&self) -> Result<Option<State>, Error> {
        if let Some(to) = read_if_present(&self.dir.join(MOVED))? {
            return Err(Error::Moved { to: String::from_utf8_lossy(&to).into_owned() });
        }
        let (journal_path, snapshot_path) = (self.dir.join(JOURNAL), self.dir.join(SNAPSHOT));
        // Read the journal before the snapshot. A concurrent snapshot can then only make the journal stale, which
        // replay detects.
        let journal = read_if_present(&journal_path)?;
        let had_snapshot = journal.is_some() || self.dir.join(HISTORY).exists();
        let Some(snapshot) = read_if_present(&snapshot_path)? else {
            let missing = Error::Damaged { path: self.dir.clone(), reason: format!("{SNAPSHOT} is missing") };
            return if had_snapshot { Err(missing) } else { Ok(None) };
        };
        let mut state = format::decode(&snapshot_path, &snapshot)?;
        journal::replay(&journal_path, &journal.unwrap_or_default(), &mut state)?;
        Ok(Some(state))
    }

    fn read_history_file(&self, serial: u64) -> Result<Option<HistoryFile<State>>, Error> {
        let path = history_path(&self.dir, serial);
        let Some(bytes) = read_if_present(&path)? else { return Ok(None) };
        let HistoryFile { revision, state } = serde_json::from_slice::<HistoryFile<serde_json::Value>>(&bytes)
            .map_err(|error| Error::Damaged { path: path.clone(), reason: error.to_string() })?;
        Ok(Some(HistoryFile { revision, state: format::decode(&path, state.to_string().as_bytes())? }))
    }

    /// Removes the temporary files of runs that were killed. This is safe because only the lock holder writes such
    /// files.
    fn remove_temp_files(&self) {
        for entry in fs::read_dir(&self.dir).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(TEMP_PREFIX) {
                // A file that cannot be removed does no harm.
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}

#[async_trait]
impl Backend for LocalBackend {
    async fn read(&self) -> Result<Option<State>, Error> {
        match self.latest() {
            Err(error) => Err(with_last_good(self, error).await),
            found => found,
        }
    }

    async fn lock(&self, holder: &str) -> Result<Box<dyn Writer>, Error> {
        fs::create_dir_all(&self.dir).map_err(at(&self.dir))?;
        let path = self.dir.join(LOCK);
        let mut lock = OpenOptions::new().create(true).truncate(false).write(true).open(&path).map_err(at(&path))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(at(&path)(error)),
            Err(TryLockError::WouldBlock) => return Err(Error::Locked { holder: read_holder(&path) }),
        }
        lock.set_len(0).and_then(|()| lock.write_all(holder.as_bytes())).map_err(at(&path))?;
        self.remove_temp_files();
        let (dir, holder) = (self.dir.clone(), holder.to_owned());
        Ok(Box::new(LocalWriter { dir, holder, _lock: lock, header: None, journal: None }))
    }

    async fn holder(&self) -> Result<Option<String>, Error> {
        let path = self.dir.join(LOCK);
        match File::open(&path).map_err(TryLockError::Error).and_then(|lock| lock.try_lock_shared()) {
            Err(TryLockError::WouldBlock) => Ok(Some(read_holder(&path))),
            Err(TryLockError::Error(error)) if error.kind() != io::ErrorKind::NotFound => Err(at(&path)(error)),
            _ => Ok(None),
        }
    }

    /// Skips unreadable files, since they cannot be restored.
    async fn history(&self) -> Result<Vec<Revision>, Error> {
        let revision = |serial| Some(self.read_history_file(serial).ok()??.revision);
        Ok(history_serials(&self.dir)?.into_iter().filter_map(revision).collect())
    }

    async fn read_revision(&self, serial: u64) -> Result<Option<State>, Error> {
        Ok(self.read_history_file(serial)?.map(|file| file.state))
    }
}

fn read_holder(lock: &Path) -> String {
    fs::read_to_string(lock).ok().filter(|holder| !holder.is_empty()).unwrap_or_else(|| "another run".into())
}

fn history_path(dir: &Path, serial: u64) -> PathBuf {
    dir.join(HISTORY).join(format!("{serial}.json"))
}

/// Returns the serials of the snapshots in the history, oldest first.
fn history_serials(dir: &Path) -> Result<Vec<u64>, Error> {
    let folder = dir.join(HISTORY);
    let entries = match fs::read_dir(&folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(at(&folder))?,
    };
    let serial = |entry: fs::DirEntry| entry.file_name().to_str()?.strip_suffix(".json")?.parse().ok();
    let mut serials: Vec<u64> = entries.flatten().filter_map(serial).collect();
    serials.sort_unstable();
    Ok(serials)
}

struct LocalWriter {
    dir: PathBuf,
    holder: String,
    _lock: File,
    /// The first line for the next journal. A snapshot sets it, and the first append after that writes it.
    header: Option<Header>,
    journal: Option<File>,
}

#[async_trait]
impl Writer for LocalWriter {
    async fn snapshot(&mut self, state: &mut State) -> Result<(), Error> {
        let path = self.dir.join(SNAPSHOT);
        if let Some(previous) = read_if_present(&path)? {
            self.replace(BACKUP, &previous)?;
        }
        let serials = history_serials(&self.dir)?;
        state.serial = state.serial.max(serials.last().copied().unwrap_or(0)).saturating_add(1);
        let mut bytes = serde_json::to_vec_pretty(state).map_err(|error| at(&path)(error.into()))?;
        bytes.push(b'\n');
        self.replace(SNAPSHOT, &bytes)?;
        (self.header, self.journal) = (Some(Header::after(state)), None);
        remove_if_present(&self.dir.join(JOURNAL))?;
        remove_if_present(&self.dir.join(MOVED))?;
        self.add_to_history(state, &serials)
    }

    async fn mark_moved(&mut self, to: &str) -> Result<(), Error> {
        self.replace(MOVED, to.as_bytes())
    }

    async fn append(&mut self, entry: &Entry) -> Result<(), Error> {
        let path = self.dir.join(JOURNAL);
        if let Some(header) = self.header.take() {
            self.replace(JOURNAL, &line(&header).map_err(at(&path))?)?;
            self.journal = Some(OpenOptions::new().append(true).open(&path).map_err(at(&path))?);
        }
        // A failed write may leave half a line, so the file is only put back for reuse on success.
        let mut journal = self.journal.take().ok_or_else(|| at(&path)(io::Error::other("the journal is not open")))?;
        line(entry).and_then(|line| journal.write_all(&line)).and_then(|()| journal.sync_data()).map_err(at(&path))?;
        self.journal = Some(journal);
        Ok(())
    }
}

impl LocalWriter {
    /// Adds the state to the history, and deletes the oldest snapshots beyond the limit. `serials` lists those that are
    /// already there.
    fn add_to_history(&self, state: &State, serials: &[u64]) -> Result<(), Error> {
        let (path, revision) = (history_path(&self.dir, state.serial), Revision::of(state, &self.holder));
        let write = || {
            fs::create_dir_all(self.dir.join(HISTORY))?;
            let mut file = tempfile::NamedTempFile::with_prefix_in(TEMP_PREFIX, &self.dir)?;
            file.write_all(&line(&HistoryFile { revision, state })?)?;
            file.persist(&path).map(drop).map_err(|error| error.error)
        };
        write().map_err(at(&path))?;
        serials
            .iter()
            .rev()
            .skip(REVISIONS_KEPT - 1)
            .try_for_each(|old| remove_if_present(&history_path(&self.dir, *old)))
    }

    /// Replaces a file atomically, so that a crash leaves either the old contents or the new.
    fn replace(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let path = self.dir.join(name);
        let write = || {
            let mut file = tempfile::NamedTempFile::with_prefix_in(TEMP_PREFIX, &self.dir)?;
            file.write_all(bytes)?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            File::open(&self.dir)?.sync_all()
        };
        write().map_err(at(&path))
    }
}

fn line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(value)?;
    bytes.push(b'\n');
    Ok(bytes)
}

fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>, Error> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(at(path)(error)),
    }
}

fn remove_if_present(path: &Path) -> Result<(), Error> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(at(path)(error)),
        _ => Ok(()),
    }
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Io { path: path.to_owned(), source }
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;

    use super::*;
    use crate::tests::put;

    /// Returns a backend whose writer died after it appended `a` and `b` to the journal.
    fn crashed() -> (tempfile::TempDir, LocalBackend) {
        let dir = tempfile::tempdir().unwrap();
        let backend = LocalBackend::new(dir.path().to_owned());
        let mut writer = block_on(backend.lock("test")).unwrap();
        block_on(writer.snapshot(&mut State::new("s".into(), "l".into()))).unwrap();
        block_on(writer.append(&put("a"))).unwrap();
        block_on(writer.append(&put("b"))).unwrap();
        (dir, backend)
    }

    fn addresses(backend: &LocalBackend) -> Vec<String> {
        block_on(backend.read()).unwrap().unwrap().resources.into_keys().collect()
    }

    #[test]
    fn reading_nothing_creates_nothing() {
        let dir = tempfile::tempdir().unwrap();
        assert_eq!(block_on(LocalBackend::new(dir.path().join("x")).read()).unwrap(), None);
        assert!(!dir.path().join("x").exists());
    }

    #[test]
    fn a_journal_truncated_at_any_byte_yields_its_complete_entries() {
        let (dir, backend) = crashed();
        let journal = fs::read(dir.path().join(JOURNAL)).unwrap();
        for length in 0..=journal.len() {
            fs::write(dir.path().join(JOURNAL), &journal[..length]).unwrap();
            let entries = journal[..length].iter().filter(|byte| **byte == b'\n').count().saturating_sub(1);
            assert_eq!(addresses(&backend), ["a", "b"][..entries]);
        }
    }

    #[test]
    fn a_journal_that_outlived_its_snapshot_is_ignored() {
        let (dir, backend) = crashed();
        let journal = fs::read(dir.path().join(JOURNAL)).unwrap();
        let mut state = block_on(backend.read()).unwrap().unwrap();
        state.resources.remove("a");
        block_on(block_on(backend.lock("test")).unwrap().snapshot(&mut state)).unwrap();
        fs::write(dir.path().join(JOURNAL), journal).unwrap();
        assert_eq!(addresses(&backend), ["b"]);
    }

    #[test]
    fn the_lock_names_its_holder_and_ends_with_the_writer() {
        let (_dir, backend) = crashed();
        let writer = block_on(backend.lock("first")).unwrap();
        assert!(matches!(block_on(backend.lock("second")), Err(Error::Locked { holder }) if holder == "first"));
        drop(writer);
        assert!(block_on(backend.lock("second")).is_ok());
    }

    #[test]
    fn taking_the_lock_removes_the_temp_files_of_a_killed_run() {
        let (dir, backend) = crashed();
        let (writer, temp_file) = (block_on(backend.lock("alive")).unwrap(), dir.path().join(".tmpAbC123"));
        fs::write(&temp_file, "{").unwrap();
        assert!(block_on(backend.lock("turned away")).is_err() && temp_file.exists());
        drop(writer);
        block_on(backend.lock("next")).unwrap();
        assert!(!temp_file.exists());
        assert_eq!(addresses(&backend), ["a", "b"]);
    }

    #[test]
    fn the_history_keeps_the_last_snapshots_and_a_serial_is_never_used_twice() {
        let (_dir, backend) = crashed();
        let mut writer = block_on(backend.lock("me")).unwrap();
        for _ in 0..REVISIONS_KEPT + 2 {
            block_on(writer.snapshot(&mut State::new("s".into(), "l".into()))).unwrap();
        }
        let serials = Vec::from_iter(block_on(backend.history()).unwrap().iter().map(|revision| revision.serial));
        assert_eq!(serials, Vec::from_iter(4..=23));
        assert_eq!(block_on(backend.read_revision(4)).unwrap().unwrap().serial, 4);
        assert_eq!(block_on(backend.read_revision(3)).unwrap(), None);
    }

    #[test]
    fn an_empty_or_newer_file_is_never_an_empty_state() {
        let (dir, backend) = crashed();
        fs::write(dir.path().join(SNAPSHOT), "").unwrap();
        assert!(matches!(block_on(backend.read()), Err(Error::Damaged { .. })));
        fs::write(dir.path().join(SNAPSHOT), r#"{"format_version": 2, "other": []}"#).unwrap();
        assert!(matches!(block_on(backend.read()), Err(Error::TooNew { found: 2, .. })));
        for file in [SNAPSHOT, JOURNAL] {
            fs::remove_file(dir.path().join(file)).unwrap();
            assert!(matches!(block_on(backend.read()), Err(Error::Damaged { .. })));
        }
    }
}
