//! The storage layout of a shared (remote) backend.
//!
//! Snapshots of the state, and the journal of later changes, are compressed and split into immutable values called
//! *parts*. The *head* is the only state value that changes. It lists the current parts, so a reader can never mix two
//! versions.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::path::Path;

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::format::{self, FORMAT_VERSION};
use crate::{Entry, Error, Revision};

pub(super) const HEAD: &str = "head";
/// The size limit of a part, which must fit into a Kubernetes Secret of 1 MiB.
const PART_BYTES: usize = 768 << 10;
const MAX_UNPACKED_BYTES: u64 = 1 << 30;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Head {
    pub format_version: u64,
    /// The token of the only lease (lock) whose holder may write.
    pub writer: String,
    /// The new location, if the state has moved to another backend.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<String>,
    /// The stored snapshots, oldest first.
    pub snapshots: Vec<Snapshot>,
    /// The number of parts in the latest snapshot's journal.
    pub journal_parts: usize,
    /// The newest journal entries, which are not in a part yet.
    pub journal_tail: Vec<Entry>,
}

/// Refers to one full copy of the state. The names of its parts follow from `id`.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Snapshot {
    pub revision: Revision,
    pub id: String,
    pub parts: usize,
}

impl Snapshot {
    pub fn part(&self, number: usize) -> String {
        format!("state-{}-{number}", self.id)
    }

    pub fn journal_part(&self, number: usize) -> String {
        format!("journal-{}-{number}", self.id)
    }
}

impl Head {
    pub fn empty() -> Head {
        Head {
            format_version: FORMAT_VERSION,
            writer: String::new(),
            moved_to: None,
            snapshots: Vec::new(),
            journal_parts: 0,
            journal_tail: Vec::new(),
        }
    }

    pub fn decode(location: &str, bytes: &[u8]) -> Result<Head, Error> {
        let head: Head = decode(location, bytes)?;
        let is_possible = |one: &Snapshot| (1..=MAX_UNPACKED_BYTES as usize / PART_BYTES).contains(&one.parts);
        if !head.snapshots.iter().all(is_possible) {
            return Err(damaged(location, "its head lists an impossible number of parts for a snapshot"));
        }
        Ok(head)
    }

    pub fn parts_in_use(&self) -> HashSet<String> {
        let snapshots = self.snapshots.iter().flat_map(|one| (0..one.parts).map(|number| one.part(number)));
        let last = self.snapshots.last().into_iter();
        snapshots.chain(last.flat_map(|last| (0..self.journal_parts).map(|number| last.journal_part(number)))).collect()
    }
}

pub(super) fn is_part(name: &str) -> bool {
    name.starts_with("state-") || name.starts_with("journal-")
}

pub(super) fn damaged(location: &str, reason: impl ToString) -> Error {
    Error::DamagedShared { location: location.to_owned(), reason: reason.to_string() }
}

pub(super) fn decode<T: DeserializeOwned>(location: &str, bytes: &[u8]) -> Result<T, Error> {
    format::decode(Path::new(&format!("the state in {location}")), bytes).map_err(|error| match error {
        Error::Damaged { reason, .. } => damaged(location, reason),
        other => other,
    })
}

/// Encodes the values as JSON lines, compresses them, and splits them into parts. The parts from several calls can be
/// concatenated and unpacked together.
pub(super) fn pack<T: Serialize>(values: &[T]) -> io::Result<Vec<Vec<u8>>> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    for value in values {
        packer.write_all(&serde_json::to_vec(value)?)?;
        packer.write_all(b"\n")?;
    }
    Ok(packer.finish()?.chunks(PART_BYTES).map(<[u8]>::to_vec).collect())
}

/// Decompresses concatenated parts. The gzip checksum detects a part that was modified or truncated.
pub(super) fn unpack(packed: &[u8]) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    MultiGzDecoder::new(packed).take(MAX_UNPACKED_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
