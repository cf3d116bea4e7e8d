//! What a shared backend needs of a service: named values, and writes that are conditional on their versions.

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Error;

/// Changes whenever a value does.
#[derive(Clone, Debug, PartialEq)]
pub struct Version(pub String);

/// The lock, as it is stored. A free one has no holder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub holder: Option<String>,
    /// Tells one tenure from every other.
    pub token: String,
    pub acquired: Timestamp,
    /// By the holder's clock. It is for people, and makes each write differ; nobody's expiry depends on it.
    pub renewed: Timestamp,
    /// It may be taken by whoever has seen it unchanged for this long.
    pub seconds: u64,
}

/// One stack's part of a service. `None` from a read is the service's own word that there is no such value.
///
/// A write succeeds only `over` that version, or with `None` only where there is no value. It gives the new version, or
/// `None` if that condition does not hold.
#[async_trait]
pub trait Store: Send + Sync {
    /// For messages.
    fn place(&self) -> String;

    /// Makes it fit for writing.
    async fn prepare(&self) -> Result<(), Error>;

    async fn get(&self, name: &str) -> Result<Option<(Vec<u8>, Version)>, Error>;

    async fn put(&self, name: &str, bytes: &[u8], over: Option<&Version>) -> Result<Option<Version>, Error>;

    async fn delete(&self, name: &str) -> Result<(), Error>;

    async fn list(&self) -> Result<Vec<String>, Error>;

    async fn get_lease(&self) -> Result<Option<(Lease, Version)>, Error>;

    async fn put_lease(&self, lease: &Lease, over: Option<&Version>) -> Result<Option<Version>, Error>;
}
