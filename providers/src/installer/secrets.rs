//! Finds the secrets in a config that has no way to say which values are secret.

use egs_engine::{Value, names_a_secret};

/// `values` with whatever stands at a password's place marked.
pub(super) fn marked(values: &Value) -> Value {
    marked_under("", values)
}

fn marked_under(parent: &str, value: &Value) -> Value {
    if value.is_list() {
        return Value::list(value.items().iter().map(|item| marked_under(parent, item)));
    }
    if !value.is_map() {
        return value.clone().secret_if(value.as_str().is_some_and(has_password_in_url));
    }
    let is_secret_object = value.get("kind").as_str() == Some("Secret");
    let is_secret_variable = value.get("name").as_str().is_some_and(is_secret_name);
    Value::map(value.entries().map(|(key, child)| {
        let at_secret_place =
            is_secret_name(key) || (key == "key" && names_a_secret(parent)) || (key == "value" && is_secret_variable);
        let can_be_secret = child.as_bool().is_none() && child.to_text().is_some_and(|text| !text.is_empty());
        let is_secret =
            (at_secret_place && can_be_secret) || (is_secret_object && ["data", "stringData"].contains(&key));
        (key, if is_secret { child.clone().into_secret() } else { marked_under(key, child) })
    }))
}

/// More generous than [`marked`], for what is about to be committed.
pub(super) fn may_hold_one(path: &[String], value: &Value) -> bool {
    let Some(text) = value.to_text().filter(|text| !text.is_empty() && value.as_bool().is_none()) else { return false };
    let mut keys = path.iter().rev().filter(|key| *key != "value" && key.parse::<usize>().is_err());
    let is_named = keys.next().is_some_and(|key| {
        let is_short_form = key.ends_with("Pass") || key.to_lowercase().rsplit(['_', '-', '.']).next() == Some("pass");
        is_short_form
            || is_secret_name(key)
            || ["passwords", "tokens"].iter().any(|end| key.to_lowercase().ends_with(end))
    });
    is_named || text.contains("PRIVATE KEY-----") || crate::diff::guarded(text.split('\n')).join("\n") != text
}

fn is_secret_name(name: &str) -> bool {
    let letters = name.to_lowercase().replace(['_', '-', '.'], "");
    names_a_secret(name) || ["licensekey", "tlskey", "gwkey", "signingkey"].iter().any(|end| letters.ends_with(end))
}

fn has_password_in_url(text: &str) -> bool {
    text.split("://").skip(1).any(|rest| {
        let authority = rest.split(['/', ' ', '\n']).next().unwrap_or_default();
        authority.rsplit_once('@').is_some_and(|(user, _)| user.contains(':'))
    })
}

/// Shell text up to where a secret may begin, or `None` if it shows no sign of one.
pub(super) fn before_secret(text: &str) -> Option<&str> {
    let mut start = 0;
    for word in text.split_inclusive(char::is_whitespace) {
        let keys = word.split_inclusive(['=', ':']).filter_map(|part| part.strip_suffix(['=', ':']));
        let flag = word.strip_prefix("--").map(str::trim_end);
        let names_one = keys.chain(flag).any(|name| is_secret_name(name.trim_matches(['"', '\''])));
        // Elsewhere `-p` is a patch or a port.
        let is_login = (word.starts_with("-p") && text[..start].split_whitespace().any(|word| word == "login"))
            || ((word.starts_with("-u") || word.starts_with("--user")) && text[..start].contains("curl"));
        if names_one
            || is_login
            || word.starts_with("--from-literal")
            || word.trim_end() == "Bearer"
            || has_password_in_url(word)
        {
            return Some(&text[..start]);
        }
        start += word.len();
    }
    None
}
