//! Where the value of an entry under the config's `secrets` comes from.

use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug)]
pub enum SecretSource {
    Env(String),
    /// The path as written, which is relative to the config's folder.
    File(PathBuf),
    Command(SecretCommand),
}

/// A program that prints a secret.
#[derive(Clone, Debug)]
pub struct SecretCommand {
    pub program: String,
    pub arguments: Vec<String>,
    pub timeout: Duration,
}
