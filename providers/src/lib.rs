//! The resource types of egs, on Kubernetes and Helm.

mod audience;
mod claim;
mod cluster;
mod helm;
mod host;
pub mod installer;
mod lock;
mod object;
mod paths;
mod place;
mod process;
mod provider;
mod secret;
pub mod tools;
mod types;

pub use audience::Audience;
pub use lock::{Moved, Refreshed};
pub use provider::{Kubernetes, Settings};
