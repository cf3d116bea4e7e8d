//! Digests of the inputs that determine what a step writes. A saved plan stores them by path, so that an error can say
//! which input has changed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::paired;
use crate::digest::{child, digest, marked, without_secrets};
use crate::{Key, Position, Value};

/// How many levels of a path get their own digest. Two levels can name `values.image`.
const NAMED_DEPTH: usize = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct InputDigests {
    /// The digests by path. Only the presence of a secret counts here, and not its value. They are keyed if there is a
    /// key, since a var may hold a password too.
    plain: BTreeMap<String, String>,
    /// The digest of each secret leaf by its path, or `None` if there was no key.
    secret: Option<BTreeMap<String, String>>,
}

impl InputDigests {
    pub fn of(value: &Value, address: &str, key: Option<&Key>) -> InputDigests {
        let (mut secrets, mut parts) = (BTreeMap::new(), BTreeMap::new());
        split(without_secrets(&marked(value, Position::default()), "", &mut secrets), "", NAMED_DEPTH, &mut parts);
        // The address and path are digested too, so that equal values do not have equal digests.
        let digests = |values: BTreeMap<String, Vec<Json>>| {
            let one = |(path, values): (String, Vec<Json>)| {
                let plain = digest(json!([address, path, values]));
                (path, key.map(|key| key.digest(&Value::from(plain.as_str()).into_secret())).unwrap_or(plain))
            };
            values.into_iter().map(one).collect()
        };
        InputDigests { plain: digests(parts), secret: key.map(|_| digests(secrets)) }
    }

    pub fn differences(&self, now: &InputDigests) -> Vec<String> {
        let changed = |what: &str, then, now| -> Vec<String> {
            let paths =
                paired(then, now).filter(|(_, then, now)| then != now).map(|(path, _, _): (&String, _, _)| path);
            paths
                .map(|path| {
                    if path.is_empty() {
                        format!("its {what} has changed")
                    } else {
                        format!("the {what} `{path}` has changed")
                    }
                })
                .collect()
        };
        match (&self.secret, &now.secret) {
            (Some(then), Some(secret)) => {
                [changed("input", &self.plain, &now.plain), changed("secret input", then, secret)].concat()
            }
            (None, None) => changed("input", &self.plain, &now.plain),
            _ => vec![
                "its inputs cannot be checked: the stack record has another key than the plan was made with".into(),
            ],
        }
    }
}

/// Splits `json` into parts by path, down to `depth`. A key may contain a dot, so several parts may share a path.
fn split(json: Json, path: &str, depth: usize, parts: &mut BTreeMap<String, Vec<Json>>) {
    match json {
        Json::Object(entries) if depth > 0 && !entries.is_empty() => {
            entries.into_iter().for_each(|(key, entry)| split(entry, &child(path, &key), depth - 1, parts))
        }
        whole => parts.entry(path.to_owned()).or_default().push(whole),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digests(value: impl Into<Value>, key: Option<u8>) -> InputDigests {
        InputDigests::of(&value.into(), "db", key.and_then(|byte| Key::from_bytes(&[byte; 32])).as_ref())
    }

    #[test]
    fn a_password_cannot_be_tried_without_the_key() {
        let shapes: [fn(&str) -> Value; 3] = [
            |text| Value::map([("plain", Value::from(text).into_secret())]),
            |text| json!({"db": {"adminPassword": [text]}}).into(),
            |text| json!({"env": [{"name": "DB_PASSWORD", "value": text}]}).into(),
        ];
        for shape in shapes {
            assert_eq!(json!(digests(shape("a"), None)), json!(digests(shape("b"), None)));
            assert_eq!(digests(shape("a"), Some(1)).plain, digests(shape("b"), Some(1)).plain);
            assert_ne!(digests(shape("a"), Some(1)).plain, digests(shape("a"), Some(2)).plain);
            assert_ne!(digests(shape("a"), Some(1)).secret, digests(shape("b"), Some(1)).secret);
            assert_ne!(digests(shape("a"), Some(1)).secret, digests(shape("a"), Some(2)).secret);
        }
    }

    #[test]
    fn an_unknown_equals_only_an_unknown_and_key_order_is_ignored() {
        let with = |value| digests(Value::map([("a", value)]), Some(1));
        assert_eq!(with(Value::unknown()).differences(&with(Value::unknown().into_secret())), [""; 0]);
        for known in [Value::NULL, "unknown".into()] {
            assert_eq!(with(Value::unknown()).differences(&with(known)), ["the input `a` has changed"]);
        }
        let (one, other) = (json!({"v": {"w": {"a": 1, "b": 2}}}), json!({"v": {"w": {"b": 2, "a": 1}}}));
        assert_eq!(digests(one, None).differences(&digests(other, None)), [""; 0]);
    }
}
