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

/// A place where one stack's state is kept.
#[async_trait]
pub trait Backend: Send + Sync {
    /// The last snapshot with its journal replayed, or `None` if nothing was ever stored. Takes no lock.
    async fn read(&self) -> Result<Option<State>, Error>;

    /// Takes the write lock, which lasts as long as the writer. `holder` is shown to whoever is turned away.
    async fn lock(&self, holder: &str) -> Result<Box<dyn Writer>, Error>;

    /// Frees at once a lock that this backend took, where it would otherwise have to expire.
    async fn release(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Who has the lock, dead or alive.
    async fn holder(&self) -> Result<Option<String>, Error>;

    /// Takes the lock away from `holder`, as [`Backend::holder`] gave it. That run can write no more.
    async fn break_lock(&self, holder: &str) -> Result<(), Error> {
        Err(Error::Locked { holder: holder.to_owned() })
    }

    /// The snapshots that are kept, oldest first.
    async fn history(&self) -> Result<Vec<Revision>, Error> {
        Ok(Vec::new())
    }

    /// One of [`Backend::history`], without its journal.
    async fn read_revision(&self, _serial: u64) -> Result<Option<State>, Error> {
        Ok(None)
    }
}

/// Has an error about damage name the version to go back to.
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

/// The right to change the state.
#[async_trait]
pub trait Writer: Send {
    /// Replaces the snapshot atomically, under the next serial, and starts an empty journal.
    async fn snapshot(&mut self, state: &mut State) -> Result<(), Error>;

    /// Makes one change durable. A snapshot must have come first.
    async fn append(&mut self, entry: &Entry) -> Result<(), Error>;

    /// Fails if the lock has been lost. It is for work that no write comes before.
    async fn confirm(&mut self) -> Result<(), Error> {
        Ok(())
    }

    /// Until the next snapshot, whoever reads here is told that the state has moved `to` another place.
    async fn retire(&mut self, _to: &str) -> Result<(), Error> {
        Ok(())
    }
}

/// What the history says of a snapshot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub serial: u64,
    pub written: Timestamp,
    /// The holder of the lock.
    pub by: String,
    pub resources: usize,
}

impl Revision {
    fn of(state: &State, by: &str) -> Revision {
        Revision { serial: state.serial, written: this_second(), by: by.to_owned(), resources: state.resources.len() }
    }
}

fn this_second() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default()
}
