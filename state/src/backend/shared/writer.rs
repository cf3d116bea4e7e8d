//! Writes a shared state, which consists of immutable *parts* and one mutable *head* that lists them.
//!
//! Every change is committed by one conditional write of the head. A run that takes the lease (the lock) first writes
//! its token into the head. This *fences* the previous holder, whose writes then fail however long it was paused.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, StreamExt};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::head::{self, HEAD, Head, Snapshot};
use super::lease::HeldLease;
use super::{MAX_CONCURRENT_CALLS, Store, Version, reader};
use crate::backend::REVISIONS_KEPT;
use crate::{Entry, Error, Revision, State, Writer};

/// The limit on the journal entries that the head holds inline. More are moved to a part, so that an append costs the
/// same in a stack of any size.
const MAX_TAIL_BYTES: usize = 16 << 10;
/// No write is retried after this long.
const RETRY_TIMEOUT: Duration = Duration::from_secs(45);
const BACKOFF: [Duration; 3] = [Duration::from_millis(100), Duration::from_millis(500), Duration::from_secs(2)];

pub(super) struct SharedWriter {
    store: Arc<dyn Store>,
    held_lease: Arc<HeldLease>,
    holder: String,
    head: Head,
    /// The version of the stored head. `None` while there is no head.
    version: Option<Version>,
    /// Whether appends are allowed. A snapshot sets this and a failed write clears it, since the end of the journal is
    /// then unknown.
    is_journal_open: bool,
    /// The task that renews the lease. It stops when the writer is dropped.
    _renewing: JoinSet<()>,
}

impl SharedWriter {
    pub async fn take_over(
        store: Arc<dyn Store>,
        held_lease: Arc<HeldLease>,
        holder: &str,
    ) -> Result<SharedWriter, Error> {
        let (mut renewing, renewer) = (JoinSet::new(), held_lease.clone());
        renewing.spawn(async move { renewer.keep_alive().await });
        let (head, version) = fence(store.as_ref(), &held_lease).await?;
        let holder = holder.to_owned();
        Ok(SharedWriter { store, held_lease, holder, head, version, is_journal_open: false, _renewing: renewing })
    }

    async fn commit(&mut self, head: Head) -> Result<(), Error> {
        let (store, mut backoff) = (self.store.as_ref(), backoff());
        let bytes = serde_json::to_vec(&head).map_err(|error| unwritable(store, error))?;
        let version = loop {
            let failure = match store.put(HEAD, &bytes, self.version.as_ref()).await {
                Ok(Some(version)) => break version,
                Ok(None) => unwritable(store, "its head keeps changing"),
                Err(error) => error,
            };
            // The write may have succeeded although its response was lost.
            let is_ours = |found: &[u8]| head::decode::<Head>("", found).is_ok_and(|found| found.writer == head.writer);
            match store.get(HEAD).await {
                Ok(Some((found, version))) if found == bytes => break version,
                Ok(Some((found, version))) if is_ours(&found) => self.version = Some(version),
                Ok(found) if found.as_ref().map(|(_, version)| version) != self.version.as_ref() => {
                    return Err(Error::LockLost { location: store.location() });
                }
                _ => {}
            }
            tokio::time::sleep(backoff.next().ok_or(failure)?).await;
        };
        (self.head, self.version) = (head, Some(version));
        Ok(())
    }

    async fn write_part(&self, name: String, bytes: &[u8]) -> Result<(), Error> {
        let (store, mut backoff) = (self.store.as_ref(), backoff());
        loop {
            let failure = match store.put(&name, bytes, None).await {
                Ok(Some(_)) => return Ok(()),
                Ok(None) if store.get(&name).await?.is_some_and(|(found, _)| found == bytes) => return Ok(()),
                Ok(None) => unwritable(store, format!("the name {name} is taken")),
                Err(error) => error,
            };
            tokio::time::sleep(backoff.next().ok_or(failure)?).await;
        }
    }
}

/// Writes this lease's token into the head. A damaged head is left as it is, so that only a deliberate snapshot
/// replaces it.
pub(super) async fn fence(store: &dyn Store, held_lease: &HeldLease) -> Result<(Head, Option<Version>), Error> {
    const ATTEMPTS: usize = 20;
    let ours = |head| Head { writer: held_lease.token().to_owned(), ..head };
    for _ in 0..ATTEMPTS {
        let (head, over) = match reader::head(store).await {
            Ok(Some((head, version))) => (ours(head), Some(version)),
            Ok(None) => (ours(Head::empty()), None),
            Err(Error::DamagedShared { .. }) => {
                let version = store.get(HEAD).await?.map(|(_, version)| version);
                let head = ours(reader::salvage(store).await?);
                return held_lease.renew().await.map(|()| (head, version));
            }
            Err(error) => return Err(error),
        };
        // Renew the lease between the read and the write. Any later holder has then either changed the version that was
        // read, or has yet to fence.
        held_lease.renew().await?;
        let bytes = serde_json::to_vec(&head).map_err(|error| unwritable(store, error))?;
        if let Some(version) = store.put(HEAD, &bytes, over.as_ref()).await? {
            return Ok((head, Some(version)));
        }
    }
    Err(unwritable(store, "its head keeps changing"))
}

#[async_trait]
impl Writer for SharedWriter {
    async fn snapshot(&mut self, state: &mut State) -> Result<(), Error> {
        self.is_journal_open = false;
        self.held_lease.confirm().await?;
        let last = self.head.snapshots.last().map_or(0, |last| last.revision.serial);
        state.serial = state.serial.max(last).saturating_add(1);
        let parts = head::pack(&[&*state]).map_err(|error| unwritable(self.store.as_ref(), error))?;
        let id = format!("{}-{:08x}", state.serial, fastrand::u32(..));
        let snapshot = Snapshot { revision: Revision::of(state, &self.holder), id, parts: parts.len() };
        for (number, part) in parts.iter().enumerate() {
            self.write_part(snapshot.part(number), part).await?;
        }
        // List the parts before the commit. If the commit then succeeds, none of the listed parts belongs to a later
        // lease holder.
        let mut unused = self.store.list().await.unwrap_or_default();
        let mut snapshots = [&self.head.snapshots[..], &[snapshot]].concat();
        snapshots.drain(..snapshots.len().saturating_sub(REVISIONS_KEPT));
        self.commit(Head { writer: self.head.writer.clone(), snapshots, ..Head::empty() }).await?;
        self.is_journal_open = true;

        let (store, in_use) = (self.store.as_ref(), self.head.parts_in_use());
        unused.retain(|name| head::is_part(name) && !in_use.contains(name));
        // A part that cannot be deleted now is deleted with the next snapshot.
        let delete = |name: String| async move { _ = store.delete(&name).await };
        stream::iter(unused).for_each_concurrent(MAX_CONCURRENT_CALLS, delete).await;
        Ok(())
    }

    async fn append(&mut self, entry: &Entry) -> Result<(), Error> {
        self.held_lease.confirm().await?;
        let (store, mut head) = (self.store.as_ref(), self.head.clone());
        let last = self.head.snapshots.last().filter(|_| std::mem::take(&mut self.is_journal_open));
        let last = last.ok_or_else(|| unwritable(store, "an earlier write of this run has failed"))?;
        head.journal_tail.push(entry.clone());
        if serde_json::to_vec(&head.journal_tail).map_or(0, |tail| tail.len()) > MAX_TAIL_BYTES {
            for part in head::pack(&std::mem::take(&mut head.journal_tail)).map_err(|error| unwritable(store, error))? {
                self.write_part(last.journal_part(head.journal_parts), &part).await?;
                head.journal_parts += 1;
            }
        }
        self.commit(head).await?;
        self.is_journal_open = true;
        Ok(())
    }

    async fn confirm(&mut self) -> Result<(), Error> {
        self.held_lease.renew().await
    }

    async fn mark_moved(&mut self, to: &str) -> Result<(), Error> {
        self.commit(Head { moved_to: Some(to.to_owned()), ..self.head.clone() }).await
    }
}

fn backoff() -> impl Iterator<Item = Duration> {
    let began = Instant::now();
    BACKOFF.into_iter().take_while(move |_| began.elapsed() < RETRY_TIMEOUT)
}

fn unwritable(store: &dyn Store, reason: impl ToString) -> Error {
    let help = "run the command again; the next plan says what is left to do".into();
    Error::Unavailable { location: store.location(), reason: reason.to_string(), help }
}
