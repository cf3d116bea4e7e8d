//! The resource types of egs, on Kubernetes and Helm.

mod archive;
mod audience;
mod avesha;
mod claim;
mod cluster;
mod diagnosis;
mod diff;
mod foresight;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod helm;
mod host;
pub mod images;
pub mod inspect;
pub mod installer;
mod lint;
mod lock;
mod object;
mod once;
mod paths;
mod place;
mod process;
mod provider;
mod secret;
mod store;
mod sync;
pub mod tools;
mod types;
mod words;

pub use audience::Audience;
pub use lock::{Moved, Refreshed, Unpacked};
pub use provider::{Kubernetes, Settings};
pub use types::Checkouts;
