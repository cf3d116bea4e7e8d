//! The addresses by which the config, the state and the command line name resources.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The address of a resource, such as `db`, `worker[west]` or `platform/controller`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Address(Arc<str>);

impl Address {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this address is `target`, one of its `for_each` instances, or a resource in the module `target`.
    pub fn is_within(&self, target: &str) -> bool {
        self.0.strip_prefix(target).is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '[']))
    }

    /// Like [`Address::is_within`], but `*` in `pattern` stands for any text, and `?` for any one character.
    pub fn matches(&self, pattern: &str) -> bool {
        if !pattern.contains(['*', '?']) {
            return self.is_within(pattern);
        }
        // Brackets enclose an instance's key, and are not a character class.
        let parts = pattern.split_inclusive('*').enumerate().filter(|(at, part)| *at == 0 || *part != "*");
        let escaped = String::from_iter(parts.map(|(_, part)| part.replace('[', "[[]")));
        let outer = self.0.match_indices(['/', '[']).map(|(at, _)| &self.0[..at]);
        glob::Pattern::new(&escaped).is_ok_and(|glob| outer.chain([self.as_str()]).any(|it| glob.matches(it)))
    }

    /// Returns the address of the outermost module or resource, with its instance key: `a[x/y]` for `a[x/y]/b`.
    pub(crate) fn root(&self) -> &str {
        let mut in_brackets = false;
        let ends_root = |character: char| {
            in_brackets = character == '[' || (in_brackets && character != ']');
            character == '/' && !in_brackets
        };
        self.0.split(ends_root).next().unwrap_or_default()
    }

    pub(crate) fn child(parent: Option<&Address>, key: &str) -> Address {
        parent.map_or_else(|| key.into(), |parent| format!("{parent}/{key}").as_str().into())
    }

    pub(crate) fn instance(&self, key: &str) -> Address {
        format!("{self}[{key}]").as_str().into()
    }

    /// Returns the resource's key, without its module or its instance.
    pub(crate) fn bare_key(&self) -> &str {
        let path = self.without_instance();
        path.rsplit('/').next().unwrap_or(path)
    }

    /// Returns the address of the module that contains the resource.
    pub(crate) fn module(&self) -> Option<&str> {
        self.without_instance().rsplit_once('/').map(|(module, _)| module)
    }

    fn without_instance(&self) -> &str {
        self.0.strip_suffix(']').and_then(|open| open.rsplit_once('[')).map_or(&self.0, |(path, _)| path)
    }
}

impl From<&str> for Address {
    fn from(address: &str) -> Address {
        Address(address.into())
    }
}

impl From<String> for Address {
    fn from(address: String) -> Address {
        Address(address.into())
    }
}

impl From<Address> for String {
    fn from(address: Address) -> String {
        address.as_str().to_owned()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slash_in_an_instance_key_does_not_end_the_root() {
        for (address, root) in
            [("db", "db"), ("a/b[x/y]", "a"), ("namespace[gpu/ray]", "namespace[gpu/ray]"), ("a[x/y]/b", "a[x/y]")]
        {
            assert_eq!(Address::from(address).root(), root);
        }
    }
}
