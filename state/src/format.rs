//! The types that make up the stored state. Every released version of this format must stay readable.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Error;

pub(crate) const FORMAT_VERSION: u64 = 1;

/// The state of one stack: everything that egs manages for one config, on all its clusters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    format_version: u64,
    pub name: String,
    /// A unique ID that distinguishes this state from any other, even one with the same name, as in Terraform.
    pub lineage: String,
    /// A counter that increases each time that the whole state is written.
    pub serial: u64,
    /// The git commit of the config that last changed the stack, followed by `-dirty` if there were uncommitted edits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    pub clusters: BTreeMap<String, Cluster>,
    /// The state record of each resource, by address.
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
            commit: None,
            clusters: BTreeMap::new(),
            resources: BTreeMap::new(),
            outputs: BTreeMap::new(),
        }
    }

    /// Parses a stored state. `path` is only used in errors.
    pub fn from_json(path: &Path, bytes: &[u8]) -> Result<State, Error> {
        decode(path, bytes)
    }
}

/// A cluster that the stack uses. It is stored so that egs can reach it after it is removed from the config, and can
/// notice when its name refers to a different cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cluster {
    /// Identifies the cluster, whatever it is called.
    pub id: String,
    pub context: String,
    /// The path as written in the config, so a relative path starts at the config's folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubeconfig: Option<PathBuf>,
    /// The namespace that holds the stack record and gives `id`, if the config names one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub home_namespace: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Applied,
    /// A step started and is not known to have finished, so any part of it may have happened.
    Incomplete,
}

/// The state record of one managed resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resource {
    #[serde(rename = "type")]
    pub type_name: String,
    pub cluster: Option<String>,
    /// Identifies what the resource manages within its cluster and type, such as a release's namespace and name.
    pub identity: Option<String>,
    /// For a resource without an identity, a digest of its config, by which egs recognises it after a change of
    /// address.
    #[serde(rename = "likeness", default, skip_serializing_if = "Option::is_none")]
    pub config_digest: Option<String>,
    pub status: Status,
    #[serde(default)]
    pub protect: bool,
    /// Whether egs added the resource because others need it, although the config does not declare it.
    #[serde(default)]
    pub implied: bool,
    pub timeout_seconds: u64,
    /// The addresses of the resources that were applied before this one, and so are removed after it.
    #[serde(default)]
    pub needs: Vec<String>,
    /// The addresses of the resources that must be removed before this one, whatever `needs` says.
    #[serde(default)]
    pub remove_after: Vec<String>,
    /// The facts that the resource provides. A fact is a string, such as "this kind is served", from which the engine
    /// infers the order of the steps.
    #[serde(default)]
    pub provides: Vec<String>,
    /// The facts that the resource requires.
    #[serde(default)]
    pub requires: Vec<String>,
    /// The outputs that are not secret.
    #[serde(default)]
    pub outputs: BTreeMap<String, serde_json::Value>,
    #[serde(flatten)]
    pub provider_data: ProviderData,
}

/// The part of a state record that the provider writes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProviderData {
    /// A digest of the applied inputs, to detect changes.
    pub digest: String,
    #[serde(default)]
    pub objects: Vec<Object>,
    /// Data that is specific to the resource type.
    #[serde(default)]
    pub details: serde_json::Value,
}

/// A reference to an object that a resource owns.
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

/// One of the stack's outputs. The value of a secret output is not stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Output {
    Value(serde_json::Value),
    Secret,
}

/// Parses a versioned document. The version is checked first, so that a newer file is never reported as damaged.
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
