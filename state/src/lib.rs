//! The stored state of a stack: its format, its journal and where it is kept.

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
