//! Marks the secrets inside a value, and removes known secrets from diagnostics.

mod known;
mod scrub;
mod tree;

pub(crate) use self::known::KnownSecrets;
pub use self::scrub::{DISTINCTIVE_LENGTH, contains_secret, scrub, scrub_text};
pub(crate) use self::tree::map_from;
pub use self::tree::{map_by_secrecy, mark_passwords, mark_secrets, mark_secrets_v1};
