//! Reads a shared state without taking the lock.
//!
//! The state is stored as immutable *parts*, and as one mutable *head* that lists the parts of each snapshot and of the
//! journal.

use std::collections::BTreeMap;

use futures::stream::{self, StreamExt, TryStreamExt};

use super::head::{self, HEAD, Head, Snapshot, damaged};
use super::{MAX_CONCURRENT_CALLS, Store, Version};
use crate::{Entry, Error, Revision, State};

/// How often to retry a read whose parts were deleted meanwhile. A writer deletes parts only when it stores a snapshot,
/// which happens a few times in an apply.
const ATTEMPTS: usize = 10;

/// Reads the head. Returns `None` if nothing was ever stored.
pub(super) async fn head(store: &dyn Store) -> Result<Option<(Head, Version)>, Error> {
    let mut found = store.get(HEAD).await?;
    // Listing the store also distinguishes a missing value from a missing bucket.
    if found.is_none() && store.list().await?.iter().any(|name| head::is_part(name)) {
        let missing = || damaged(&store.location(), "its parts are there, and its head is missing");
        found = Some(store.get(HEAD).await?.ok_or_else(missing)?);
    }
    found.map(|(bytes, version)| Ok((Head::decode(&store.location(), &bytes)?, version))).transpose()
}

/// Rebuilds a lost or damaged head from the snapshots that are still intact.
pub(super) async fn salvage(store: &dyn Store) -> Result<Head, Error> {
    let names = store.list().await?;
    let (mut head, mut parts) = (Head::empty(), BTreeMap::<&str, usize>::new());
    for (id, _) in names.iter().filter_map(|name| name.strip_prefix("state-")?.rsplit_once('-')) {
        *parts.entry(id).or_default() += 1;
    }
    for (id, parts) in parts {
        let revision =
            Revision { serial: 0, written: Default::default(), by: "unknown".into(), resources: 0, commit: None };
        let mut found = Snapshot { revision, id: id.to_owned(), parts };
        match snapshot(store, &found).await {
            Ok(state) => (found.revision.serial, found.revision.resources) = (state.serial, state.resources.len()),
            Err(Error::DamagedShared { .. } | Error::TooNew { .. }) => continue,
            Err(error) => return Err(error),
        }
        head.snapshots.push(found);
    }
    head.snapshots.sort_by_key(|found| found.revision.serial);
    Ok(head)
}

/// Returns the stored snapshots, oldest first.
pub(super) async fn snapshots(store: &dyn Store) -> Result<Vec<Snapshot>, Error> {
    match head(store).await {
        Err(Error::DamagedShared { .. } | Error::TooNew { .. }) => Ok(salvage(store).await?.snapshots),
        found => Ok(found?.map(|(head, _)| head.snapshots).unwrap_or_default()),
    }
}

/// Returns the latest snapshot with its journal replayed.
pub(super) async fn state(store: &dyn Store) -> Result<Option<State>, Error> {
    let mut latest = head(store).await?;
    for _ in 0..ATTEMPTS {
        let Some((head, version)) = latest else { return Ok(None) };
        let error = match assemble(store, head).await {
            Err(error @ Error::DamagedShared { .. }) => error,
            other => return other,
        };
        latest = self::head(store).await?;
        if latest.as_ref().is_none_or(|(_, now)| *now == version) {
            return Err(error);
        }
    }
    let (reason, help) = ("it kept changing while it was read".into(), "try again".into());
    Err(Error::Unavailable { location: store.location(), reason, help })
}

async fn assemble(store: &dyn Store, head: Head) -> Result<Option<State>, Error> {
    if let Some(to) = head.moved_to {
        return Err(Error::Moved { to });
    }
    let Some(last) = head.snapshots.last() else { return Ok(None) };
    let journal = read_parts(store, head.journal_parts, |number| last.journal_part(number));
    let (mut state, journal) = futures::try_join!(snapshot(store, last), journal)?;
    for entry in serde_json::Deserializer::from_slice(&journal).into_iter::<Entry>() {
        entry.map_err(|error| damaged(&store.location(), format!("its journal: {error}")))?.apply_to(&mut state);
    }
    head.journal_tail.into_iter().for_each(|entry| entry.apply_to(&mut state));
    Ok(Some(state))
}

pub(super) async fn snapshot(store: &dyn Store, snapshot: &Snapshot) -> Result<State, Error> {
    head::decode(&store.location(), &read_parts(store, snapshot.parts, |number| snapshot.part(number)).await?)
}

async fn read_parts(store: &dyn Store, parts: usize, name: impl Fn(usize) -> String) -> Result<Vec<u8>, Error> {
    if parts == 0 {
        return Ok(Vec::new());
    }
    let read = |name: String| async move {
        let missing = || damaged(&store.location(), format!("its part {name} is missing"));
        store.get(&name).await?.map(|(bytes, _)| bytes).ok_or_else(missing)
    };
    let packed: Vec<u8> =
        stream::iter(0..parts).map(&name).map(read).buffered(MAX_CONCURRENT_CALLS).try_concat().await?;
    head::unpack(&packed).map_err(|error| damaged(&store.location(), format!("{} does not unpack: {error}", name(0))))
}
