//! State in a folder: `state.json`, the version before it, a journal and a lock.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use serde::Serialize;

use crate::journal::{self, Header};
use crate::{Backend, Entry, Error, State, Writer, format};

const SNAPSHOT: &str = "state.json";
const BACKUP: &str = "state.backup.json";
const JOURNAL: &str = "journal.jsonl";
const LOCK: &str = "lock";

pub struct LocalBackend {
    dir: PathBuf,
}

impl LocalBackend {
    /// The folder is created when the lock is first taken.
    pub fn new(dir: PathBuf) -> LocalBackend {
        LocalBackend { dir }
    }
}

#[async_trait]
impl Backend for LocalBackend {
    async fn read(&self) -> Result<Option<State>, Error> {
        let (journal_path, snapshot_path) = (self.dir.join(JOURNAL), self.dir.join(SNAPSHOT));
        // In this order a concurrent snapshot can only make the journal stale, which replay notices.
        let journal = read_if_present(&journal_path)?;
        let Some(snapshot) = read_if_present(&snapshot_path)? else {
            return match journal {
                None => Ok(None),
                Some(_) => Err(Error::Damaged { path: journal_path, reason: format!("{SNAPSHOT} is missing") }),
            };
        };
        let mut state = format::decode(&snapshot_path, &snapshot)?;
        journal::replay(&journal_path, &journal.unwrap_or_default(), &mut state)?;
        Ok(Some(state))
    }

    async fn lock(&self, holder: &str) -> Result<Box<dyn Writer>, Error> {
        fs::create_dir_all(&self.dir).map_err(at(&self.dir))?;
        let path = self.dir.join(LOCK);
        let mut lock = OpenOptions::new().create(true).truncate(false).write(true).open(&path).map_err(at(&path))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(at(&path)(error)),
            Err(TryLockError::WouldBlock) => {
                let holder = fs::read_to_string(&path).ok().filter(|holder| !holder.is_empty());
                return Err(Error::Locked { holder: holder.unwrap_or_else(|| "another run".into()) });
            }
        }
        lock.set_len(0).and_then(|()| lock.write_all(holder.as_bytes())).map_err(at(&path))?;
        Ok(Box::new(LocalWriter { dir: self.dir.clone(), _lock: lock, header: None, journal: None }))
    }
}

struct LocalWriter {
    dir: PathBuf,
    _lock: File,
    /// Taken when the journal is opened.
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
        state.serial += 1;
        let mut bytes = serde_json::to_vec_pretty(state).map_err(|error| at(&path)(error.into()))?;
        bytes.push(b'\n');
        self.replace(SNAPSHOT, &bytes)?;
        (self.header, self.journal) = (Some(Header::after(state)), None);
        let journal = self.dir.join(JOURNAL);
        match fs::remove_file(&journal) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(at(&journal)(error)),
            _ => Ok(()),
        }
    }

    async fn append(&mut self, entry: &Entry) -> Result<(), Error> {
        let path = self.dir.join(JOURNAL);
        if let Some(header) = self.header.take() {
            self.replace(JOURNAL, &line(&header).map_err(at(&path))?)?;
            self.journal = Some(OpenOptions::new().append(true).open(&path).map_err(at(&path))?);
        }
        // After a failed write the file may end in half a line, so it is not used again.
        let mut journal = self.journal.take().ok_or_else(|| at(&path)(io::Error::other("the journal is not open")))?;
        line(entry).and_then(|line| journal.write_all(&line)).and_then(|()| journal.sync_data()).map_err(at(&path))?;
        self.journal = Some(journal);
        Ok(())
    }
}

impl LocalWriter {
    /// Leaves either the old file or the new one, whenever the machine stops.
    fn replace(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let path = self.dir.join(name);
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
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

fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Io { path: path.to_owned(), source }
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;

    use super::*;
    use crate::{Memory, Resource, Status};

    fn put(address: &str) -> Entry {
        let resource = Resource {
            type_name: "thing".into(),
            cluster: None,
            identity: None,
            likeness: None,
            status: Status::Incomplete,
            protect: false,
            implied: false,
            timeout_seconds: 1,
            needs: vec![],
            remove_after: vec![],
            provides: vec![],
            requires: vec![],
            outputs: Default::default(),
            memory: Memory::default(),
        };
        Entry::Put { address: address.into(), resource: Box::new(resource) }
    }

    /// A backend whose writer died after journalling `a` and `b`.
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
    fn a_journal_cut_at_any_byte_gives_its_whole_entries() {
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
    fn an_empty_or_newer_file_is_never_an_empty_state() {
        let (dir, backend) = crashed();
        fs::write(dir.path().join(SNAPSHOT), "").unwrap();
        assert!(matches!(block_on(backend.read()), Err(Error::Damaged { .. })));
        fs::write(dir.path().join(SNAPSHOT), r#"{"format_version": 2, "other": []}"#).unwrap();
        assert!(matches!(block_on(backend.read()), Err(Error::TooNew { found: 2, .. })));
        fs::remove_file(dir.path().join(SNAPSHOT)).unwrap();
        assert!(matches!(block_on(backend.read()), Err(Error::Damaged { .. })));
    }
}
