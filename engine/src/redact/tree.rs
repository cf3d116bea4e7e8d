//! Finds the secrets in a value or an object by the keys that lead to them.

use crate::Value;
use crate::mask::{Position, Secrecy};

/// The minimum length of a secret. Masking every occurrence of a shorter text would ruin messages, and protect nothing.
pub(super) const SHORTEST_SECRET: usize = 4;

/// Replaces each leaf with the result of `change`, which is also given the keys that lead to the leaf.
pub fn map_by_secrecy(value: &Value, change: impl Fn(&[&str], Secrecy, &Value) -> Value) -> Value {
    map_from(Position::default(), value, change)
}

pub(crate) fn map_from(root: Position, value: &Value, change: impl Fn(&[&str], Secrecy, &Value) -> Value) -> Value {
    walk(value, root, &mut Vec::new(), &change)
}

fn walk<'a>(
    value: &'a Value,
    position: Position,
    keys: &mut Vec<&'a str>,
    change: &dyn Fn(&[&str], Secrecy, &Value) -> Value,
) -> Value {
    if value.is_map() {
        let position = position.at_map(value.get("kind").as_str() == Some("Secret"), value.get("name").as_str());
        Value::map(value.entries().map(|(key, child)| {
            keys.push(key);
            let child = walk(child, position.key(key), keys, change);
            keys.pop();
            (key, child)
        }))
    } else if value.is_list() {
        let mut previous = None;
        Value::list(value.items().iter().map(|item| {
            let position = position.after(std::mem::replace(&mut previous, item.as_str()), item.as_str());
            walk(item, position, keys, change)
        }))
    } else {
        change(keys, position.secrecy(), value)
    }
}

/// Marks every leaf that may be secret. This suits digests and tracing, where a needless mark does no harm.
pub fn mark_secrets(value: &Value) -> Value {
    map_by_secrecy(value, mark_unless_plain)
}

/// Like [`mark_secrets`], but under the older rule with which existing states were digested.
pub fn mark_secrets_v1(value: &Value) -> Value {
    map_from(Position::v1(), value, mark_unless_plain)
}

fn mark_unless_plain(_: &[&str], secrecy: Secrecy, leaf: &Value) -> Value {
    leaf.clone().secret_if(secrecy != Secrecy::Plain)
}

/// Marks only the leaves that are surely passwords. This suits text that is then searched for, or that other resources
/// read.
pub fn mark_passwords(value: &Value) -> Value {
    map_by_secrecy(value, |keys, secrecy, leaf| {
        let text = || leaf.to_text().filter(|text| leaf.as_bool().is_none() && text.len() >= SHORTEST_SECRET);
        leaf.clone().secret_if(match secrecy {
            Secrecy::Plain | Secrecy::Nested => false,
            Secrecy::Named => text().is_some_and(|text| !keys.last().is_some_and(|key| may_name_a_secret(key, &text))),
            Secrecy::SecretData => text().is_some(),
        })
    })
}

/// Whether an entry such as `existingSecret: db-login` may hold the name of a Secret.
fn may_name_a_secret(key: &str, text: &str) -> bool {
    /// A 128-bit key in hex has this length, and would also be a valid name.
    const HEX_KEY_LENGTH: usize = 32;
    let key = key.to_lowercase();
    let is_name = text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c));
    ["secret", "credential", "credentials"].iter().any(|ending| key.ends_with(ending))
        && is_name
        && (text.contains('-') || text.len() < HEX_KEY_LENGTH)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_position_has_its_secrecy() {
        let sample = json!({
            "host": "Plain", "smtpPass": "Named", "passwords": ["Named"], "password": {"value": "Named"},
            "credentials": {"user": "Nested", "more": ["Nested"], "token": "Named"},
            "env": [{"name": "SMTP_PASS", "value": "Named"}, {"name": "SMTP_HOST", "value": "Plain"}],
            "args": ["--pass", "Named", "Plain", "--token=x", "Plain", "--use-token", "--Plain"],
            "objects": [{"kind": "Secret", "data": {"a": "SecretData"}}, {"kind": "ConfigMap", "data": {"a": "Plain"}}],
        });
        let found = map_by_secrecy(&(&sample).into(), |_, secrecy, leaf| match leaf.as_str() {
            Some("Plain" | "Nested" | "Named" | "SecretData") => format!("{secrecy:?}").into(),
            Some("--Plain") => format!("--{secrecy:?}").into(),
            _ => leaf.clone(),
        });
        assert_eq!(found.reveal(), sample);
    }

    #[test]
    fn a_switch_or_the_name_of_a_secret_is_no_password() {
        let sample = json!({
            "existingSecret": "db-login", "mountToken": false, "token": "", "credentials": {"user": "admin"},
            "clientSecret": "Zx81hGq", "password": "hunter2", "pinPass": 123456,
        });
        assert_eq!(mark_passwords(&sample.into()).secret_texts(), ["Zx81hGq", "hunter2", "123456"]);
    }

    #[test]
    fn the_rule_for_existing_digests_stays_as_it_was() {
        let sample = json!({
            "SMTP_PASS": "a", "auth": {"secret": {"user": "b"}}, "run": ["--token", "c"], "max_token": "d",
            "env": [{"name": "TOKEN", "value": "e"}], "kind": "Secret", "data": {"key": "f"},
        });
        assert_eq!(mark_secrets_v1(&sample.into()).secret_texts(), ["b", "d", "e"]);
    }
}
