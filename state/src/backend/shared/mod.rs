//! A backend for state that several machines share. It works on any [`Store`] with conditional writes, and locks the
//! state with a lease that must be renewed.

mod head;
mod lease;
mod reader;
mod store;
#[cfg(test)]
mod tests;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Mutex;

pub use store::{Lease, Store, Version};

use self::lease::HeldLease;
use self::writer::SharedWriter;
use crate::{Backend, Error, Revision, State, Writer};

const MAX_CONCURRENT_CALLS: usize = 8;

pub struct SharedBackend {
    store: Arc<dyn Store>,
    term: Duration,
    held_lease: Mutex<Option<Arc<HeldLease>>>,
}

impl SharedBackend {
    /// Creates the backend. Its lock expires if it is not renewed for `term`.
    pub fn new(store: Arc<dyn Store>, term: Duration) -> SharedBackend {
        SharedBackend { store, term, held_lease: Mutex::default() }
    }
}

#[async_trait]
impl Backend for SharedBackend {
    async fn read(&self) -> Result<Option<State>, Error> {
        match reader::state(self.store.as_ref()).await {
            Err(error) => Err(super::with_last_good(self, error).await),
            found => found,
        }
    }

    /// If the lock is held, waits until the holder renews it, which is an error, or until it expires.
    async fn lock(&self, holder: &str) -> Result<Box<dyn Writer>, Error> {
        self.store.prepare().await?;
        let held_lease = Arc::new(HeldLease::acquire(&self.store, holder, self.term).await?);
        *self.held_lease.lock().await = Some(held_lease.clone());
        Ok(Box::new(SharedWriter::take_over(self.store.clone(), held_lease, holder).await?))
    }

    async fn release(&self) -> Result<(), Error> {
        let Some(held_lease) = self.held_lease.lock().await.take() else { return Ok(()) };
        held_lease.release().await
    }

    async fn holder(&self) -> Result<Option<String>, Error> {
        match self.store.get_lease().await? {
            Some((lease, _)) => Ok(lease.held_by()),
            // A misconfigured endpoint would also report no lease, so list the store to check that it exists.
            None => self.store.list().await.map(|_| None),
        }
    }

    async fn break_lock(&self, holder: &str) -> Result<(), Error> {
        const ATTEMPTS: usize = 10;
        for _ in 0..ATTEMPTS {
            let Some((lease, version)) = self.store.get_lease().await? else { return Ok(()) };
            match lease.held_by() {
                None => return Ok(()),
                Some(other) if other != holder => return Err(Error::Locked { holder: other }),
                Some(_) => {}
            }
            if let Some(held_lease) =
                HeldLease::take(&self.store, "`egs state unlock`", self.term, Some(&version)).await?
            {
                let fenced = writer::fence(self.store.as_ref(), &held_lease).await;
                return held_lease.release().await.and(fenced.map(drop));
            }
        }
        Err(Error::Locked { holder: holder.to_owned() })
    }

    async fn history(&self) -> Result<Vec<Revision>, Error> {
        Ok(reader::snapshots(self.store.as_ref()).await?.into_iter().map(|snapshot| snapshot.revision).collect())
    }

    async fn read_revision(&self, serial: u64) -> Result<Option<State>, Error> {
        let snapshots = reader::snapshots(self.store.as_ref()).await?;
        let Some(snapshot) = snapshots.iter().rfind(|snapshot| snapshot.revision.serial == serial) else {
            return Ok(None);
        };
        reader::snapshot(self.store.as_ref(), snapshot).await.map(Some)
    }
}
