//! The state of a stack, which records what egs manages: its format, its journal of changes, and the backends that
//! store it.

mod backend;
mod error;
mod format;
mod journal;

pub use backend::shared::{Lease, SharedBackend, Store, Version};
pub use backend::{Backend, LocalBackend, MemoryBackend, Revision, Writer};
pub use error::Error;
pub use format::{Cluster, Object, Output, ProviderData, Resource, State, Status};
pub use journal::Entry;

#[cfg(test)]
mod tests;
