//! The interface that a storage service must offer to hold shared state: named values, and writes that are conditional
//! on a value's version.

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Error;

/// An opaque version, such as an ETag or a `resourceVersion`, that changes whenever its value does.
#[derive(Clone, Debug, PartialEq)]
pub struct Version(pub String);

/// The stored lock on the state. A released lock has no holder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub holder: Option<String>,
    /// A random string that is unique to each acquisition of the lock.
    pub token: String,
    pub acquired: Timestamp,
    /// The time of the last renewal, by the holder's clock. The time is informational and makes each write differ.
    /// Expiry does not depend on it.
    pub renewed: Timestamp,
    /// The lease duration. Another run may take the lock after seeing it unchanged for this long.
    pub seconds: u64,
}

/// One stack's values in a storage service. A read returns `None` only if the service itself says that the value does
/// not exist.
///
/// A write succeeds only if the value has the version `over`, or does not exist if `over` is `None`. It returns the new
/// version, or `None` if that condition fails.
#[async_trait]
pub trait Store: Send + Sync {
    /// Describes the store's location, for messages.
    fn location(&self) -> String;

    /// Prepares the store for writing, for example by creating its namespace.
    async fn prepare(&self) -> Result<(), Error>;

    async fn get(&self, name: &str) -> Result<Option<(Vec<u8>, Version)>, Error>;

    async fn put(&self, name: &str, bytes: &[u8], over: Option<&Version>) -> Result<Option<Version>, Error>;

    async fn delete(&self, name: &str) -> Result<(), Error>;

    async fn list(&self) -> Result<Vec<String>, Error>;

    async fn get_lease(&self) -> Result<Option<(Lease, Version)>, Error>;

    async fn put_lease(&self, lease: &Lease, over: Option<&Version>) -> Result<Option<Version>, Error>;
}
