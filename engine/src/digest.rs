//! Digests of values that reveal nothing about the secrets in them. The state stores them, so they must not change.

use std::collections::BTreeMap;

use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use crate::{Position, Secrecy, Value, redact};

/// Digests the parts of `value` that are known and not secret. `root` selects the rule for which keys are secret.
pub(crate) fn plain_digest(value: &Value, root: Position) -> String {
    digest(without_secrets(&marked(value, root), "", &mut BTreeMap::new()))
}

/// Marks the leaves under secret keys. Nulls are marked too, so that a digest does not reveal whether a password is
/// set.
pub(crate) fn marked(value: &Value, root: Position) -> Value {
    redact::map_from(root, value, |_, secrecy, leaf| match secrecy {
        Secrecy::Plain => leaf.clone(),
        _ => leaf.clone().into_secret_leaf(),
    })
}

pub(crate) fn digest(mut json: Json) -> String {
    json.sort_all_objects();
    hex::encode(Sha256::digest(json.to_string()))
}

pub(crate) fn child(path: &str, key: &str) -> String {
    if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") }
}

/// Moves the secret leaves to `secrets`. Every leaf is encoded as text, such that no known value can be mistaken for an
/// unknown or a secret one.
pub(crate) fn without_secrets(value: &Value, path: &str, secrets: &mut BTreeMap<String, Vec<Json>>) -> Json {
    if value.is_map() {
        let entries = BTreeMap::from_iter(value.entries()).into_iter();
        let entries = entries.map(|(key, entry)| (key, without_secrets(entry, &child(path, key), secrets)));
        return entries.collect();
    }
    if value.is_list() {
        let item = |(position, item)| without_secrets(item, &format!("{path}[{position}]"), secrets);
        return value.items().iter().enumerate().map(item).collect();
    }
    match () {
        () if value.is_unknown() => "unknown".into(),
        () if value.has_secret() => {
            secrets.entry(path.to_owned()).or_default().push(value.reveal());
            "secret".into()
        }
        () => value.reveal().to_string().into(),
    }
}
