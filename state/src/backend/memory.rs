//! A backend that keeps the state in memory only.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;

use crate::{Backend, Entry, Error, State, Writer};

/// A backend whose state lasts as long as the process. Clones share the same state.
#[derive(Clone, Default)]
pub struct MemoryBackend(Arc<Mutex<Stored>>);

#[derive(Default)]
struct Stored {
    state: Option<State>,
    holder: Option<String>,
}

impl MemoryBackend {
    fn stored(&self) -> MutexGuard<'_, Stored> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Backend for MemoryBackend {
    async fn read(&self) -> Result<Option<State>, Error> {
        Ok(self.stored().state.clone())
    }

    async fn lock(&self, holder: &str) -> Result<Box<dyn Writer>, Error> {
        let mut stored = self.stored();
        if let Some(holder) = &stored.holder {
            return Err(Error::Locked { holder: holder.clone() });
        }
        stored.holder = Some(holder.to_owned());
        Ok(Box::new(MemoryWriter(self.clone())))
    }

    async fn holder(&self) -> Result<Option<String>, Error> {
        Ok(self.stored().holder.clone())
    }
}

struct MemoryWriter(MemoryBackend);

#[async_trait]
impl Writer for MemoryWriter {
    async fn snapshot(&mut self, state: &mut State) -> Result<(), Error> {
        state.serial += 1;
        self.0.stored().state = Some(state.clone());
        Ok(())
    }

    async fn append(&mut self, entry: &Entry) -> Result<(), Error> {
        if let Some(state) = &mut self.0.stored().state {
            entry.clone().apply_to(state);
        }
        Ok(())
    }
}

impl Drop for MemoryWriter {
    fn drop(&mut self) {
        self.0.stored().holder = None;
    }
}
