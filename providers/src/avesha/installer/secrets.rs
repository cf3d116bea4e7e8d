//! Detects secrets heuristically in an `egs-installer-config.yaml`, whose format cannot mark a value as secret.

use egs_engine::{Secrecy, Value, is_secret_key, map_by_secrecy, mask_text, mask_urls};

/// Returns `values` with its secrets marked. The other fields stay plain, since lints read them and `egs convert`
/// writes them out.
pub(super) fn marked(values: &Value) -> Value {
    map_by_secrecy(values, |keys, secrecy, leaf| {
        let is_filled = leaf.as_bool().is_none() && leaf.to_text().is_some_and(|text| !text.is_empty());
        leaf.clone().secret_if(match secrecy {
            Secrecy::SecretData => true,
            Secrecy::Named => is_filled,
            // The worker chart takes the agent's token as `agentSecret.key`.
            Secrecy::Nested if keys.last() == Some(&"key") => is_filled,
            Secrecy::Nested | Secrecy::Plain => leaf.as_str().is_some_and(has_credentials_in_url),
        })
    })
}

/// Whether a value that is about to be written to `egs.yaml` has a secret-looking key, or a secret somewhere in its
/// text.
pub(super) fn may_hold_secret(path: &[String], value: &Value) -> bool {
    let Some(text) = value.to_text().filter(|text| !text.is_empty() && value.as_bool().is_none()) else { return false };
    let mut keys = path.iter().rev().filter(|key| *key != "value" && key.parse::<usize>().is_err());
    keys.next().is_some_and(|key| is_secret_key(key)) || mask_text(&text) != text
}

fn has_credentials_in_url(text: &str) -> bool {
    mask_urls(text) != text
}

/// Returns the part of a shell command before the first word that may hold a secret, or `None` if there is no such
/// word.
pub(super) fn before_secret(text: &str) -> Option<&str> {
    let mut start = 0;
    for word in text.split_inclusive(char::is_whitespace) {
        let keys = word.split_inclusive(['=', ':']).filter_map(|part| part.strip_suffix(['=', ':']));
        let flag = word.strip_prefix("--").map(str::trim_end);
        let names_one = keys.chain(flag).any(|name| is_secret_key(name.trim_matches(['"', '\''])));
        // Outside a `login` command, `-p` means a patch or a port.
        let is_login = (word.starts_with("-p") && text[..start].split_whitespace().any(|word| word == "login"))
            || ((word.starts_with("-u") || word.starts_with("--user")) && text[..start].contains("curl"));
        if names_one
            || is_login
            || word.starts_with("--from-literal")
            || word.trim_end() == "Bearer"
            || has_credentials_in_url(word)
        {
            return Some(&text[..start]);
        }
        start += word.len();
    }
    None
}
