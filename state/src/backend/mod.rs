//! The traits for backends, which store and lock the state as Terraform's backends do.
//!
//! A backend holds a *snapshot* (a full copy of the state) and a *journal* (the changes made since that snapshot). Each
//! snapshot has a *serial*, which increases with every new one.

mod local;
mod memory;
pub(crate) mod shared;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use local::LocalBackend;
pub use memory::MemoryBackend;

use crate::{Entry, Error, State};

const REVISIONS_KEPT: usize = 20;

/// Stores the state of one stack.
#[async_trait]
pub trait Backend: Send + Sync {
    /// Returns the latest snapshot with its journal replayed, or `None` if nothing was ever stored. Takes no lock.
    async fn read(&self) -> Result<Option<State>, Error>;

    /// Takes the write lock, which is held as long as the writer exists. `holder` describes this run to others that
    /// find the state locked.
    async fn lock(&self, holder: &str) -> Result<Box<dyn Writer>, Error>;

    /// Releases this backend's lock immediately, for backends whose locks would otherwise have to expire.
    async fn release(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Returns who holds the lock, even if that run has died.
    async fn holder(&self) -> Result<Option<String>, Error>;

    /// Forcibly removes the lock of `holder`, as returned by [`Backend::holder`]. That run can no longer write.
    async fn break_lock(&self, holder: &str) -> Result<(), Error> {
        Err(Error::Locked { holder: holder.to_owned() })
    }

    /// Lists the stored snapshots, oldest first.
    async fn history(&self) -> Result<Vec<Revision>, Error> {
        Ok(Vec::new())
    }

    /// Returns one snapshot from [`Backend::history`], without its journal.
    async fn read_revision(&self, _serial: u64) -> Result<Option<State>, Error> {
        Ok(None)
    }
}

/// If the error says that the state is damaged, adds the serial of the last readable snapshot to it.
async fn with_last_good(backend: &dyn Backend, mut error: Error) -> Error {
    let (Error::Damaged { reason, .. } | Error::DamagedShared { reason, .. }) = &mut error else { return error };
    for revision in backend.history().await.unwrap_or_default().iter().rev() {
        match backend.read_revision(revision.serial).await {
            Ok(Some(_)) => *reason += &format!("; the last good version is serial {}", revision.serial),
            Ok(None) | Err(Error::Damaged { .. } | Error::DamagedShared { .. }) => continue,
            Err(_) => {}
        }
        break;
    }
    error
}

/// Writes the state while holding the lock.
#[async_trait]
pub trait Writer: Send {
    /// Atomically stores a new snapshot with the next serial, and starts an empty journal.
    async fn snapshot(&mut self, state: &mut State) -> Result<(), Error>;

    /// Durably appends one change to the journal. This writer must have stored a snapshot first.
    async fn append(&mut self, entry: &Entry) -> Result<(), Error>;

    /// Fails if the lock has been lost. Call this before work that is not preceded by a write, which would detect the
    /// loss.
    async fn confirm(&mut self) -> Result<(), Error> {
        Ok(())
    }

    /// Marks the state as moved. Until the next snapshot, reads fail with an error that names the new location `to`.
    async fn mark_moved(&mut self, _to: &str) -> Result<(), Error> {
        Ok(())
    }
}

/// Describes one snapshot in the history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub serial: u64,
    pub written: Timestamp,
    /// Who held the lock when the snapshot was written.
    pub by: String,
    /// The number of resources in the snapshot.
    pub resources: usize,
    /// See [`State::commit`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

impl Revision {
    fn of(state: &State, by: &str) -> Revision {
        Revision {
            serial: state.serial,
            written: now_in_whole_seconds(),
            by: by.to_owned(),
            resources: state.resources.len(),
            commit: state.commit.clone(),
        }
    }
}

fn now_in_whole_seconds() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default()
}
