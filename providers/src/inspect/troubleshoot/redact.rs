//! Redacts secrets from the troubleshooting archive. A secret is recognised by the field that holds it, by its known
//! value wherever that appears, or by a pattern.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::{Config, Value, is_secret_key, mark_secrets};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value as Json;

use super::collect::Collection;
use super::patterns;
use crate::inspect::name;
use crate::object::diff::Masks;
use crate::object::each;
use crate::resource;
use crate::resource::RunContext;

/// Endings of Secret keys whose values are not secret. Redacting those values everywhere would make the archive
/// unreadable.
const PUBLIC_KEYS: [&str; 13] = [
    "name",
    "username",
    "namespace",
    "endpoint",
    "host",
    "addr",
    "port",
    "user",
    "db",
    "database",
    "sslmode",
    "ca.crt",
    "type",
];
/// The minimum length at which a value counts as secret when its key does not say so.
const MIN_SECRET_LENGTH: usize = 6;
/// The characters that are percent-encoded when a secret appears in a URL.
const IN_A_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The known secret values of a stack and its clusters: `masks` hides them in objects, and `secrets` in text.
pub(super) struct Redactor {
    masks: Masks,
    secrets: Value,
}

impl Redactor {
    /// Collects the secrets from the config and from the clusters' Secrets. A config secret that cannot be read, and so
    /// cannot be redacted, is reported in `gaps`.
    pub async fn new<'a>(
        run: &RunContext,
        config: Option<&Config>,
        collections: impl Iterator<Item = &'a Collection> + Clone,
        gaps: &mut Vec<String>,
    ) -> Redactor {
        let mut texts = BTreeSet::new();
        for (name, source) in config.iter().flat_map(|config| config.secret_sources()) {
            match run.secret(source).await {
                Ok(text) => _ = texts.insert(text),
                Err(error) => {
                    gaps.push(format!("the secret {name}, which is hidden only where a Secret holds it: {error}"))
                }
            }
        }
        for view in config.map(Config::views).unwrap_or_default() {
            let inputs = mark_secrets(&Value::list([resource::values_of(&view.config), view.config.inputs]));
            texts.extend(inputs.secret_texts());
        }
        let data = collections
            .clone()
            .flat_map(|it| it.all("Secret"))
            .filter_map(|secret| secret["data"].as_object())
            .flatten();
        for (key, encoded) in data {
            let decoded = encoded.as_str().and_then(|it| String::from_utf8(STANDARD.decode(it).ok()?).ok());
            decoded.into_iter().for_each(|text| collect_secrets(key, &text, &mut texts));
        }
        let public = BTreeSet::from_iter(collections.flat_map(public_words));
        texts.retain(|text| !text.trim().is_empty() && !public.contains(text.trim()));
        let in_urls = Vec::from_iter(texts.iter().map(|text| utf8_percent_encode(text, IN_A_URL).to_string()));
        texts.extend(in_urls.into_iter().flat_map(|text| [text.replace("%20", "+"), text]));
        let forms = texts.iter().flat_map(|text| [text.trim().to_owned(), STANDARD.encode(text)]);
        let masks = Masks { texts: Arc::new(forms.collect()), ..Masks::default() };
        Redactor { masks, secrets: Value::list(texts.into_iter().map(Value::from)).into_secret() }
    }

    pub fn object(&self, object: &Json) -> Json {
        let mut object = object.clone();
        if let Some(metadata) = object.get_mut("metadata").and_then(Json::as_object_mut) {
            metadata.shift_remove("managedFields");
        }
        let mut object = self.masks.masked(&object);
        patterns::hide_in(&mut object);
        object
    }

    pub fn text(&self, text: &str) -> String {
        patterns::hide_in_text(&egs_engine::scrub_text(text, &self.secrets))
    }
}

/// Returns the words in object names and images. A secret that equals one, such as the password `postgres`, is not
/// redacted, since the gaps in those names would reveal it.
fn public_words(collection: &Collection) -> impl Iterator<Item = &str> {
    let containers = collection.all("Pod").flat_map(|pod| each(&pod["spec"]["containers"]));
    let images = containers.filter_map(|container| container["image"].as_str());
    let names = ["Namespace", "Deployment", "StatefulSet", "DaemonSet", "Service"]
        .into_iter()
        .flat_map(|kind| collection.all(kind))
        .map(name);
    let whole = names.chain(images).chain(collection.namespaces.iter().map(String::as_str));
    whole.flat_map(|text| text.split(['-', '/', ':']).chain([text]))
}

/// Adds the secrets in one value of a Secret to `texts`. The value may be a file, such as a Docker config, that has
/// further secrets inside.
fn collect_secrets(key: &str, text: &str, texts: &mut BTreeSet<String>) {
    let is_secret = |key: &str, text: &str| is_secret_key(key) || (!is_public(key) && text.len() >= MIN_SECRET_LENGTH);
    texts.extend((is_secret(key, text) || text.contains('@')).then(|| text.to_owned()));
    for line in text.lines().map(str::trim).filter(|_| key != "ca.crt") {
        let logins = line.split("://").skip(1).filter_map(|rest| rest.rsplit_once('@')?.0.split_once(':'));
        for (_, password) in logins {
            texts.extend([password.to_owned(), percent_decode_str(password).decode_utf8_lossy().into_owned()]);
        }
        let setting =
            line.split_once(['=', ':']).map(|(key, value)| (key.trim(), value.trim_matches([' ', '"', '\''])));
        texts.extend(match setting.filter(|(_, value)| !value.trim_matches('=').is_empty()) {
            Some((key, value)) => (is_secret_key(key) && value.len() >= MIN_SECRET_LENGTH).then(|| value.to_owned()),
            None => (is_secret(key, line) && line.len() >= MIN_SECRET_LENGTH && !line.contains([' ', ':']))
                .then(|| line.to_owned()),
        });
    }
    if let Ok(file @ Json::Object(_)) = serde_yaml::from_str::<Json>(text) {
        texts.extend(mark_secrets(&(&file).into()).secret_texts());
        let logins = file["auths"].as_object().into_iter().flat_map(|auths| auths.values());
        texts.extend(logins.filter_map(|login| login["auth"].as_str()).map(str::to_owned));
    }
}

/// Whether the key's last word, as in `postgresUser` or `db.user`, marks its value as not secret.
fn is_public(key: &str) -> bool {
    let begins_a_word =
        |at: usize| !key[..at].ends_with(char::is_alphanumeric) || key[at..].starts_with(char::is_uppercase);
    key.is_ascii()
        && PUBLIC_KEYS.iter().any(|end| key.to_lowercase().ends_with(end) && begins_a_word(key.len() - end.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_secrets_within_a_value_are_looked_for_too() {
        let found = |key: &str, text: &str| {
            let mut texts = BTreeSet::new();
            collect_secrets(key, text, &mut texts);
            texts
        };
        for (key, text) in [
            ("url", "postgres://bob:pl%61nted@db/x"),
            ("app.env", "MODE=production\nexport DB_PASS='planted'\n"),
            ("keys", "planted\nanother"),
            ("mongodb", "planted"),
        ] {
            assert!(found(key, text).contains("planted") && !found(key, text).contains("production"), "{key}");
        }
        assert!(["postgresDB", "db.user", "namespace"].iter().all(|key| found(key, "ordinary").is_empty()));
    }
}
