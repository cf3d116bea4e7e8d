//! The resource types of egs, implemented on Kubernetes and Helm.
//!
//! The modules are layered: each imports only the modules that `docs/architecture.md` lists before it.

pub mod avesha;
mod backend;
mod cluster;
pub mod convert;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod helm;
pub mod inspect;
mod lock;
mod nvidia;
mod object;
mod os;
mod provider;
mod resource;
mod sync;

pub use lock::Unpacked;
pub use os::{Notifier, Settings, tools};
pub use provider::Kubernetes;
pub use resource::{Checkout, Checkouts, PinChange, PinRefresh};
