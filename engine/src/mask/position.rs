//! Tracks what the keys on the path to a value say about whether that value is a secret.

use super::key::{is_secret_key, is_secret_key_v1};

/// How likely a value is to be secret, judging by the keys above it, from least to most likely.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub enum Secrecy {
    #[default]
    Plain,
    /// The value is somewhere in a map under a secret key, as `user` is in `credentials`.
    Nested,
    /// The value's own key, variable or flag names a secret.
    Named,
    /// The value is in the data of a Secret.
    SecretData,
}

/// What the keys from the root of a tree down to some value say about its secrecy. The default is the root.
#[derive(Clone, Copy, Default)]
pub struct Position {
    secrecy: Secrecy,
    is_secret_object: bool,
    is_secret_variable: bool,
    is_v1: bool,
}

impl Position {
    /// Returns the root under the older rule for secret keys, with which existing states were digested.
    pub(crate) fn v1() -> Position {
        Position { is_v1: true, ..Position::default() }
    }

    pub fn secrecy(self) -> Secrecy {
        self.secrecy
    }

    /// Records what kind of map is at this position. A map with a `name` may be an environment variable.
    pub fn at_map(self, is_secret_object: bool, name: Option<&str>) -> Position {
        let is_secret_variable = name.is_some_and(|name| self.is_secret_key(name));
        Position { is_secret_object: is_secret_object && !self.is_v1, is_secret_variable, ..self }
    }

    pub fn key(self, key: &str) -> Position {
        self.with(match (self.secrecy, key) {
            (Secrecy::SecretData, _) => Secrecy::SecretData,
            (_, "data" | "stringData") if self.is_secret_object => Secrecy::SecretData,
            (Secrecy::Named, "value") => Secrecy::Named,
            (_, "value") if self.is_secret_variable => Secrecy::Named,
            _ if self.is_secret_key(key) => Secrecy::Named,
            (Secrecy::Plain, _) => Secrecy::Plain,
            _ => Secrecy::Nested,
        })
    }

    /// Returns the position of a list's `item`, given the previous item, which may be a flag such as `--password`.
    pub fn after(self, previous: Option<&str>, item: Option<&str>) -> Position {
        let is_flag = |word: &str| word.starts_with('-') && !word.contains(['=', ' ']) && is_secret_key(word);
        let is_value = !self.is_v1 && previous.is_some_and(is_flag) && item.is_none_or(|item| !item.starts_with("--"));
        if is_value && self.secrecy < Secrecy::Named { self.with(Secrecy::Named) } else { self }
    }

    fn with(self, secrecy: Secrecy) -> Position {
        Position { secrecy, is_v1: self.is_v1, ..Position::default() }
    }

    fn is_secret_key(self, key: &str) -> bool {
        if self.is_v1 { is_secret_key_v1(key) } else { is_secret_key(key) }
    }
}
