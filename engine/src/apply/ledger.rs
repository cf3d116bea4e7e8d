//! The state during an apply. Each change is durable before the call returns.

use egs_state::{Entry, Error, Resource, State, Writer};

pub(super) struct Ledger {
    pub state: State,
    /// What the backend holds; `None` once the journal is in use.
    stored: Option<State>,
    writer: Box<dyn Writer>,
}

impl Ledger {
    pub fn new(state: State, writer: Box<dyn Writer>) -> Ledger {
        Ledger { stored: Some(state.clone()), state, writer }
    }

    /// Stores what was changed directly in `state`, and opens the journal.
    pub async fn snapshot(&mut self) -> Result<(), Error> {
        self.stored = None;
        self.writer.snapshot(&mut self.state).await
    }

    /// Folds the journal into a snapshot, unless the run changed nothing at all.
    pub async fn close(&mut self) -> Result<(), Error> {
        if self.stored.as_ref() == Some(&self.state) { Ok(()) } else { self.snapshot().await }
    }

    pub async fn set(&mut self, address: &str, record: Option<Resource>) -> Result<(), Error> {
        if self.state.resources.get(address) == record.as_ref() {
            return Ok(());
        }
        if self.stored.is_some() {
            self.snapshot().await?;
        }
        let address = address.to_owned();
        let entry = match record {
            Some(resource) => Entry::Put { address, resource: Box::new(resource) },
            None => Entry::Drop { address },
        };
        // Memory first: if the journal cannot be written, the closing snapshot may still keep what was done.
        entry.clone().apply_to(&mut self.state);
        self.writer.append(&entry).await
    }
}
