//! Secrets that tell by their look or by their key. An archive is shared, so this hides more than a plan does.

use std::sync::LazyLock;

use egs_engine::names_a_secret;
use regex::Regex;
use serde_json::Value as Json;

use crate::diff;

const HIDDEN: &str = "(secret)";

/// The first group of each is what stays.
static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let key = r"[\w.-]*(?:passw|key-data)[\w.-]*|(?:[\w.-]*[_.-]|\b)pass";
    let patterns = [
        r"()eyJ[\w-]{8,}\.[\w-]+\.[\w-]*".to_owned(),
        r"()-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*-----|$)".to_owned(),
        r#"((?i-u:authorization)["'\s:=\[]+\w+ |(?i-u:bearer) )[\w.~+/=-]{6,}"#.to_owned(),
        r"(Basic )[\w.~+/=-]{12,}".to_owned(),
        r"(<\w*(?i-u:passw|secret|token)\w*>)[^<]+".to_owned(),
        format!(r#"((?:{})["']?[ \t]*[:=][ \t]*)[^\s|>].*"#, either_case(key)),
        format!(r#"(name: ["']?(?:{})["']?\s+value: ).*"#, either_case(&format!(r"{key}|\w*(?:token|secret|_key)"))),
    ];
    patterns.iter().filter_map(|pattern| Regex::new(pattern).ok()).collect()
});

fn either_case(pattern: &str) -> String {
    format!("(?i-u:{pattern})")
}

pub(super) fn is_telling(key: &str) -> bool {
    let lower = key.to_lowercase();
    names_a_secret(key)
        || ["passw", "key-data"].iter().any(|part| lower.contains(part))
        || lower.split(['_', '-', '.']).any(|word| word == "pass")
        || key.ends_with("Pass")
}

pub(super) fn hide_in_text(text: &str) -> String {
    let hide = |text: String, pattern: &Regex| pattern.replace_all(&text, format!("${{1}}{HIDDEN}")).into_owned();
    diff::guarded(PATTERNS.iter().fold(text.to_owned(), hide).split('\n')).join("\n")
}

/// `is_secret` is what its key says.
pub(super) fn hide_in(json: &mut Json, is_secret: bool) {
    match json {
        Json::String(text) => *text = if is_secret { HIDDEN.into() } else { hide_in_text(text) },
        Json::Array(items) => items.iter_mut().for_each(|item| hide_in(item, false)),
        Json::Object(map) => {
            let is_named = map.get("name").and_then(Json::as_str).is_some_and(is_telling);
            map.iter_mut().for_each(|(key, child)| hide_in(child, is_telling(key) || (is_named && key == "value")));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_sign_hides_its_secret() {
        let mut object = json!({
            "REDIS_PASSWORD_PROD": "planted", "ADMIN_PASS": "planted", "password.txt": "planted",
            "env": [{"name": "DB_PASS", "value": "planted"}],
            "texts": [
                "client-key-data: planted", "authorization: bearer planted", "Authorization: Token planted",
                "Basic plantedplanted", "- name: DB_PASSWORD\n  value: planted", "<password>planted</password>",
                "DB_PASS=planted", "eyJplantedplanted.a.b", "-----BEGIN PRIVATE KEY-----\nplanted",
            ],
            "harmless": "bypass: true; all tests pass",
        });
        hide_in(&mut object, false);
        assert!(!object.to_string().contains("planted"), "{object:#}");
        assert_eq!(object["harmless"], "bypass: true; all tests pass");
    }
}
