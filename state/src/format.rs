//! What is stored. Every released version of these types must stay readable.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Error;

pub(crate) const FORMAT_VERSION: u64 = 1;

/// All that egs remembers of one stack.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    format_version: u64,
    pub name: String,
    /// Tells this state from any other, even one of the same name.
    pub lineage: String,
    /// Grows with each snapshot.
    pub serial: u64,
    pub clusters: BTreeMap<String, Cluster>,
    pub resources: BTreeMap<String, Resource>,
    pub outputs: BTreeMap<String, Output>,
}

impl State {
    pub fn new(name: String, lineage: String) -> State {
        State {
            format_version: FORMAT_VERSION,
            name,
            lineage,
            serial: 0,
            clusters: BTreeMap::new(),
            resources: BTreeMap::new(),
            outputs: BTreeMap::new(),
        }
    }

    /// Reads a snapshot. `path` is for errors.
    pub fn from_json(path: &Path, bytes: &[u8]) -> Result<State, Error> {
        decode(path, bytes)
    }
}

/// Enough to find a cluster again after it has left the config, and to notice when its name points elsewhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cluster {
    pub id: String,
    pub context: String,
    /// As the config wrote it, so relative to the config's folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubeconfig: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Applied,
    /// A step began and was not seen to end, so any part of it may have happened.
    Incomplete,
}

/// One managed resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resource {
    #[serde(rename = "type")]
    pub type_name: String,
    pub cluster: Option<String>,
    pub identity: Option<String>,
    /// For one without an identity: a digest of how the config wrote it, to know it again at another address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub likeness: Option<String>,
    pub status: Status,
    #[serde(default)]
    pub protect: bool,
    /// It exists because other resources need it, not because the config names it.
    #[serde(default)]
    pub implied: bool,
    pub timeout_seconds: u64,
    /// Addresses that were applied before it, and so are removed after it.
    #[serde(default)]
    pub needs: Vec<String>,
    /// Addresses that must be removed before it, whatever `needs` says.
    #[serde(default)]
    pub remove_after: Vec<String>,
    #[serde(default)]
    pub provides: Vec<String>,
    #[serde(default)]
    pub requires: Vec<String>,
    /// Only those that are not secret.
    #[serde(default)]
    pub outputs: BTreeMap<String, serde_json::Value>,
    #[serde(flatten)]
    pub memory: ProviderData,
}

/// The part of a resource's record that its provider writes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProviderData {
    pub digest: String,
    #[serde(default)]
    pub objects: Vec<Object>,
    #[serde(default)]
    pub details: serde_json::Value,
}

/// Names something that a resource owns.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Object {
    pub api_version: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

/// One of the stack's outputs. Of a secret one, only its existence is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Output {
    Value(serde_json::Value),
    Secret,
}

/// Reads a versioned document. The version goes first, so that a newer file is never reported as a damaged one.
pub(crate) fn decode<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T, Error> {
    #[derive(Deserialize)]
    struct Versioned {
        format_version: u64,
    }
    let damaged = |error: serde_json::Error| Error::Damaged { path: path.to_owned(), reason: error.to_string() };
    let found = serde_json::from_slice::<Versioned>(bytes).map_err(damaged)?.format_version;
    if found > FORMAT_VERSION {
        return Err(Error::TooNew { path: path.to_owned(), found, supported: FORMAT_VERSION });
    }
    serde_json::from_slice(bytes).map_err(damaged)
}
