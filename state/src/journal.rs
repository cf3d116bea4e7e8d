//! The journal, which lists the changes since the last snapshot (full copy) of the state, one JSON line each.
//!
//! Appending a line costs the same in a stack of any size, unlike rewriting the state after each step.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::format::{FORMAT_VERSION, decode};
use crate::{Error, Resource, State};

/// One change: a resource's state record is written or removed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Entry {
    Put { address: String, resource: Box<Resource> },
    Drop { address: String },
}

impl Entry {
    pub fn apply_to(self, state: &mut State) {
        match self {
            Entry::Put { address, resource } => state.resources.insert(address, *resource),
            Entry::Drop { address } => state.resources.remove(&address),
        };
    }
}

/// The journal's first line, which identifies the snapshot that the entries follow.
#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    format_version: u64,
    lineage: String,
    serial: u64,
}

impl Header {
    pub(crate) fn after(state: &State) -> Header {
        Header { format_version: FORMAT_VERSION, lineage: state.lineage.clone(), serial: state.serial }
    }
}

/// Applies the journal to its snapshot. A journal that follows an older snapshot is ignored.
pub(crate) fn replay(path: &Path, journal: &[u8], state: &mut State) -> Result<(), Error> {
    let damaged = |reason: String| Error::Damaged { path: path.to_owned(), reason };
    // A last line without a newline was truncated by a crash. It is ignored, since the step that it announced never
    // started.
    let mut lines = journal.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
    let Some(first) = lines.next() else { return Ok(()) };
    let header: Header = decode(path, first)?;
    if header.serial < state.serial {
        return Ok(());
    }
    if header.serial > state.serial || header.lineage != state.lineage {
        return Err(damaged("it follows another version of the state".into()));
    }
    for (index, line) in lines.enumerate() {
        let entry: Entry =
            serde_json::from_slice(line).map_err(|error| damaged(format!("entry {}: {error}", index + 1)))?;
        entry.apply_to(state);
    }
    Ok(())
}
