//! Removes quoted values from the API server's error messages. The server quotes the value that it rejects, which can
//! be a whole Secret.

/// A scalar up to this length is kept, because it often explains the error. Known secrets are redacted from it later.
const MAX_KEPT_LENGTH: usize = 60;
/// The phrases after which the server quotes a value.
const OPENERS: [&str; 4] = ["Invalid value: ", "Unsupported value: ", "Duplicate value: ", ", got &"];

/// Returns a text from the server without quoted objects, and without the secrets in `secrets`.
pub(crate) fn scrubbed(message: &str, secrets: &egs_engine::Value) -> String {
    egs_engine::scrub_text(&without_quoted_objects(message), secrets)
}

pub(crate) fn without_quoted_objects(message: &str) -> String {
    let (mut kept, mut rest) = (String::new(), message);
    while let Some(start) = OPENERS.iter().filter_map(|opener| Some(rest.find(opener)? + opener.len())).min() {
        let (value, after) = rest[start..].split_at(length_of_value(&rest[start..]));
        let is_harmless = value.len() <= MAX_KEPT_LENGTH && !value.contains('{');
        kept += rest[..start].trim_end_matches('&');
        kept += if is_harmless { value } else { "(not shown)" };
        rest = after;
    }
    kept + rest
}

/// Returns the cause from a message about a patch that the server cannot decode. The message starts by quoting the
/// whole patch, which says nothing about the mistake.
pub(super) fn cause_of_invalid_patch(message: &str) -> Option<String> {
    let (_, patch) = message.split_once(" is invalid: patch: Invalid value: ")?;
    patch[length_of_value(patch)..].strip_prefix(": ").map(without_quoted_objects)
}

/// Returns the length up to the first colon, comma or newline outside quotes and brackets. A truncated value extends to
/// the end of the text.
fn length_of_value(text: &str) -> usize {
    let (mut depth, mut is_quoted, mut is_escaped) = (0usize, false, false);
    for (at, character) in text.char_indices() {
        match character {
            _ if is_escaped => is_escaped = false,
            '\\' if is_quoted => is_escaped = true,
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '{' | '[' | '(' => depth += 1,
            ':' | ',' | '\n' | '}' | ']' | ')' if depth == 0 => return at,
            '}' | ']' | ')' => depth -= 1,
            _ => {}
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_invalid_patch_is_reduced_to_its_cause() {
        let message = r#""" is invalid: patch: Invalid value: "{\"a\": \"x\"}": unknown field "a""#;
        assert_eq!(cause_of_invalid_patch(message).unwrap(), r#"unknown field "a""#);
        assert_eq!(cause_of_invalid_patch("a: Invalid value: -1: too low"), None);
    }

    #[test]
    fn quoted_objects_are_removed_and_the_explanation_stays() {
        for (message, expected) in [
            (
                r#""" is invalid: patch: Invalid value: "{\"data\":{\"a\":\"x: \\\"y\"}}": strict decoding error: unknown field "b""#,
                r#""" is invalid: patch: Invalid value: (not shown): strict decoding error: unknown field "b""#,
            ),
            (
                r#"[spec.template: Invalid value: core.Pod{Env:[]core.EnvVar{{Value:"p}w"}}}: field is immutable, a: Invalid value: -1: too low]"#,
                "[spec.template: Invalid value: (not shown): field is immutable, a: Invalid value: -1: too low]",
            ),
            (
                ".data.a: expected string, got &value.valueUnstructured{Value:1234}",
                ".data.a: expected string, got (not shown)",
            ),
            (r#"a: Invalid value: "{\"cut\":\"sho"#, "a: Invalid value: (not shown)"),
        ] {
            assert_eq!(without_quoted_objects(message), expected);
        }
    }
}
