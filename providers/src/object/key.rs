//! Keys that identify an object within a cluster.

use std::fmt;
use std::str::FromStr;

use egs_state::Object;
use serde::{Deserialize, Serialize};

use super::group;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct GroupKind {
    /// The API group, which is empty for the core group.
    pub group: String,
    pub kind: String,
}

/// Identifies an object by group, kind, namespace and name. The API version is left out, because every version serves
/// the same object.
///
/// The state stores a key as text, such as `Deployment.apps web/frontend`, so that format must not change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct ObjectKey {
    pub kind: GroupKind,
    pub namespace: Option<String>,
    pub name: String,
}

impl GroupKind {
    pub fn new(api_version: &str, kind: &str) -> GroupKind {
        GroupKind { group: group(api_version).to_owned(), kind: kind.to_owned() }
    }

    pub fn of(object: &Object) -> GroupKind {
        GroupKind::new(&object.api_version, &object.kind)
    }
}

impl ObjectKey {
    pub fn of(object: &Object) -> ObjectKey {
        ObjectKey { kind: GroupKind::of(object), namespace: object.namespace.clone(), name: object.name.clone() }
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.group.is_empty() { f.write_str(&self.kind) } else { write!(f, "{}.{}", self.kind, self.group) }
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

impl FromStr for ObjectKey {
    type Err = String;

    fn from_str(text: &str) -> Result<ObjectKey, String> {
        let (kind, path) = text.split_once(' ').ok_or_else(|| format!("`{text}` names no object"))?;
        let (kind, group) = kind.split_once('.').unwrap_or((kind, ""));
        let (namespace, name) = path.rsplit_once('/').map_or((None, path), |(namespace, name)| (Some(namespace), name));
        let kind = GroupKind { group: group.to_owned(), kind: kind.to_owned() };
        Ok(ObjectKey { kind, namespace: namespace.map(str::to_owned), name: name.to_owned() })
    }
}

impl TryFrom<String> for ObjectKey {
    type Error = String;

    fn try_from(text: String) -> Result<ObjectKey, String> {
        text.parse()
    }
}

impl From<ObjectKey> for String {
    fn from(key: ObjectKey) -> String {
        key.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_reads_back_from_its_stored_text() {
        for (api_version, kind, namespace, name, text) in [
            ("v1", "Namespace", None, "web", "Namespace web"),
            ("apps/v1", "Deployment", Some("web"), "a.b", "Deployment.apps web/a.b"),
            ("rbac.authorization.k8s.io/v1", "ClusterRole", None, "a: b", "ClusterRole.rbac.authorization.k8s.io a: b"),
        ] {
            let key = ObjectKey::of(&Object {
                api_version: api_version.into(),
                ..crate::object::core(kind, namespace, name)
            });
            assert_eq!(key.to_string(), text);
            assert_eq!(text.parse(), Ok(key));
        }
        assert!("Namespace".parse::<ObjectKey>().is_err());
    }
}
