//! Redacts text that looks like a secret, such as a JWT or a private key. A troubleshooting archive is meant to be
//! shared, so this hides more than a plan does.

use std::sync::LazyLock;

use egs_engine::mask_text;
use regex::Regex;
use serde_json::Value as Json;

const HIDDEN: &str = "(secret)";

/// In each pattern, the first capture group is kept, and the rest of the match is redacted.
static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let patterns = [
        r"()eyJ[\w-]{8,}\.[\w-]+\.[\w-]*",
        r"()-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*-----|$)",
        r#"((?i-u:authorization)["'\s:=\[]+\w+ |(?i-u:bearer) )[\w.~+/=-]{6,}"#,
        r"(Basic )[\w.~+/=-]{12,}",
        r"(<\w*(?i-u:passw|secret|token)\w*>)[^<]+",
        // Unlike the masking in diffs, this matches any key that contains `passw`, even if its value looks like a
        // reference.
        r#"((?i-u:[\w.-]*passw[\w.-]*)["']?[ \t]*[:=][ \t]*)[^\s|>].*"#,
        r#"(name: ["']?(?i-u:\w*_key)["']?\s+value: ).*"#,
    ];
    patterns.map(|pattern| Regex::new(pattern).expect("the patterns are constants")).into()
});

pub(super) fn hide_in_text(text: &str) -> String {
    let hide = |text: String, pattern: &Regex| pattern.replace_all(&text, format!("${{1}}{HIDDEN}")).into_owned();
    mask_text(&PATTERNS.iter().fold(text.to_owned(), hide))
}

/// Applies the patterns to each string in `json`. The caller has already masked the values of secret-looking keys, as
/// for a diff.
pub(super) fn hide_in(json: &mut Json) {
    match json {
        Json::String(text) => *text = hide_in_text(text),
        Json::Array(items) => items.iter_mut().for_each(hide_in),
        Json::Object(map) => map.values_mut().for_each(hide_in),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_pattern_hides_its_secret() {
        let object = json!({
            "REDIS_PASSWORD_PROD": "planted", "ADMIN_PASS": "planted", "password.txt": "planted",
            "env": [{"name": "DB_PASS", "value": "planted"}],
            "texts": [
                "client-key-data: planted", "authorization: bearer planted", "Authorization: Token planted",
                "Basic plantedplanted", "- name: DB_PASSWORD\n  value: planted", "<password>planted</password>",
                "DB_PASS=planted", "eyJplantedplanted.a.b", "-----BEGIN PRIVATE KEY-----\nplanted",
            ],
            "harmless": "bypass: true; all tests pass",
        });
        let mut object = crate::object::diff::Masks::default().masked(&object);
        hide_in(&mut object);
        assert!(!object.to_string().contains("planted"), "{object:#}");
        assert_eq!(object["harmless"], "bypass: true; all tests pass");
    }
}
