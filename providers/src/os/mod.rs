//! Access to the operating system: processes, files, downloads and settings. This module does not know about Kubernetes
//! objects.

pub(crate) mod archive;
pub(crate) mod git;
pub(crate) mod http;
mod notifier;
pub(crate) mod once;
pub(crate) mod paths;
pub(crate) mod process;
mod settings;
pub mod tools;
pub(crate) mod tree;
pub(crate) mod words;

pub use self::notifier::Notifier;
pub use self::settings::Settings;
