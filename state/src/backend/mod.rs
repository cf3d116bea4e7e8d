mod local;
mod memory;

use async_trait::async_trait;

pub use local::LocalBackend;
pub use memory::MemoryBackend;

use crate::{Entry, Error, State};

/// A place where one stack's state is kept.
#[async_trait]
pub trait Backend: Send + Sync {
    /// The last snapshot with its journal replayed, or `None` if nothing was ever stored. Takes no lock.
    async fn read(&self) -> Result<Option<State>, Error>;

    /// Takes the write lock, which lasts as long as the writer. `holder` is shown to whoever is turned away.
    async fn lock(&self, holder: &str) -> Result<Box<dyn Writer>, Error>;
}

/// The right to change the state.
#[async_trait]
pub trait Writer: Send {
    /// Replaces the snapshot atomically, under the next serial, and starts an empty journal.
    async fn snapshot(&mut self, state: &mut State) -> Result<(), Error>;

    /// Makes one change durable. A snapshot must have come first.
    async fn append(&mut self, entry: &Entry) -> Result<(), Error>;
}
