use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Where a resource stands in the config: `db`, `worker[west]`, `platform/controller`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Address(Arc<str>);

impl Address {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this is `target`, one of its instances, or a resource of that module.
    pub fn is_within(&self, target: &str) -> bool {
        self.0.strip_prefix(target).is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '[']))
    }

    pub(crate) fn child(parent: Option<&Address>, key: &str) -> Address {
        parent.map_or_else(|| key.into(), |parent| format!("{parent}/{key}").as_str().into())
    }

    pub(crate) fn instance(&self, key: &str) -> Address {
        format!("{self}[{key}]").as_str().into()
    }

    /// The last key, without its module or its instance.
    pub(crate) fn bare_key(&self) -> &str {
        let path = self.without_instance();
        path.rsplit('/').next().unwrap_or(path)
    }

    /// The address of the module that it is in.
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
