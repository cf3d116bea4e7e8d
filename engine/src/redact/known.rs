//! Recognises a known secret when a cluster, a program or an API returns it.

use std::collections::BTreeSet;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::scrub::encodings;
use super::tree::SHORTEST_SECRET;
use super::{contains_secret, map_by_secrecy, mark_passwords};
use crate::Value;

/// The texts of secrets, in each of their encodings.
#[derive(Clone, Default)]
pub(crate) struct KnownSecrets(BTreeSet<String>);

impl KnownSecrets {
    /// Adds the secrets in `value`, and the passwords that are written plainly in it.
    pub fn add(&mut self, value: &Value) {
        let is_distinctive = |text: &str| text.len() >= SHORTEST_SECRET && !matches!(text, "true" | "false");
        for secret in mark_passwords(value).secret_texts().iter().filter(|secret| is_distinctive(secret.trim())) {
            self.0.extend(encodings(secret).filter(|form| is_distinctive(form)));
        }
    }

    /// Marks each leaf that contains a known secret, or whose key says that it is a password.
    pub fn mark(&self, value: &Value) -> Value {
        map_by_secrecy(&mark_passwords(value), |keys, _, leaf| {
            // Object names stay unmarked, since plans show them and other resources need them as plain text.
            let is_name = matches!(keys, [.., "metadata", "name" | "namespace"]);
            leaf.clone().secret_if(!is_name && leaf.to_text().is_some_and(|text| self.is_in(&text)))
        })
    }

    /// Whether `text` contains a known secret. Base64 words are decoded, since a secret's own base64 need not appear in
    /// that of a longer text.
    fn is_in(&self, text: &str) -> bool {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"+/".contains(c));
        let mut decoded = words
            .filter(|word| word.len() > SHORTEST_SECRET && !self.0.is_empty())
            .filter_map(|word| String::from_utf8(STANDARD_NO_PAD.decode(word).ok()?).ok());
        self.0.iter().any(|secret| secret.len() <= text.len() && contains_secret(text, secret))
            || decoded.any(|inner| self.is_in(&inner))
    }
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_recognised_in_each_form_and_nothing_else_is() {
        let mut known = KnownSecrets::default();
        known.add(&Value::from(json!(["p@ss\"word", "postgres", "1", "true"])).into_secret());
        known.add(&json!({"SMTP_PASS": "hunter2", "host": "mail.example.com"}).into());
        let in_base64 = STANDARD.encode("u:p@ss\"word");
        for (text, is_secret) in [
            ("p@ss\"word", true),
            ("user=u word=hunter2", true),
            (r#"{"word": "p@ss\"word"}"#, true),
            ("db://u:p%40ss%22word@host", true),
            (&format!("Basic {in_base64}"), true),
            (&STANDARD.encode(format!("auth: {in_base64}")), true),
            ("kt-postgresql", false),
            ("mail.example.com", false),
            ("1", false),
            ("true", false),
        ] {
            assert_eq!(known.mark(&text.into()).has_secret(), is_secret, "{text}");
        }
        assert!(!known.mark(&json!({"metadata": {"name": "postgres"}}).into()).has_secret());
        assert!(known.mark(&json!({"data": {"password": "unheard-of"}}).into()).has_secret());
    }
}
