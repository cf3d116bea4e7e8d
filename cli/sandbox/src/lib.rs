//! Throwaway Kubernetes clusters on loopback: real control planes, with simulated nodes and operators.
//!
//! A [`Sandbox`] is a handle on a folder. The clusters belong to a supervisor process, which runs [`serve`] and
//! outlives the command that started it. Commands and the supervisor communicate through files in that folder.

mod audit;
mod cluster;
mod control_plane;
mod credentials;
mod error;
mod folder;
mod lock;
mod process;
mod profile;
mod sandbox;
mod settings;
mod simulator;
mod stand_in;
mod supervisor;

pub use error::Error;
pub use sandbox::{Sandbox, Started};
pub use settings::{Profile, Programs, Settings};
pub use supervisor::serve;
