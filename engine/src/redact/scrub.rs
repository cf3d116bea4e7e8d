//! Hides known secrets in text that egs did not write, such as another program's error.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::mask::mask_urls;
use crate::{Diagnostic, Value};

/// A secret shorter than this is masked only as a whole word, since masking part of `kt-postgresql` would reveal
/// `postgres`.
pub const DISTINCTIVE_LENGTH: usize = 12;

const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Applies [`scrub_text`] to all the text of a diagnostic.
pub fn scrub(diagnostic: Diagnostic, inputs: &Value) -> Diagnostic {
    diagnostic.map_text(|text| scrub_text(text, inputs))
}

/// Hides the secrets of `inputs` (plain, encoded or decoded) and the credentials of any URL in `text`.
pub fn scrub_text(text: &str, inputs: &Value) -> String {
    let mut forms = Vec::new();
    for secret in inputs.secret_texts() {
        forms.extend(encodings(&secret));
        forms.extend(secret.lines().filter(|line| line.len() >= DISTINCTIVE_LENGTH).map(str::to_owned));
        // Schema validators quote a secret in these ways, and the YAML parser drops punctuation that it takes for
        // syntax.
        forms.push(secret.replace('\\', "\\\\").replace('\'', "\\'"));
        forms.push(secret.replace('\'', "''"));
        forms.push(secret.trim_matches(|c: char| !c.is_alphanumeric()).to_owned());
    }
    forms.retain(|form| !form.is_empty());
    forms.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
    forms.dedup();
    mask_urls(&forms.iter().fold(text.to_owned(), |text, form| hide(&text, form)))
}

/// Returns the secret itself, its base64, JSON and URL encodings, and its decoded form if it is base64.
pub(super) fn encodings(secret: &str) -> impl Iterator<Item = String> {
    let in_url = utf8_percent_encode(secret, ESCAPED_IN_URLS).to_string();
    let in_json = serde_json::Value::from(secret).to_string().trim_matches('"').to_owned();
    let decoded = STANDARD.decode(secret).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    [secret.trim().to_owned(), STANDARD.encode(secret), in_json, in_url.replace("%20", "+"), in_url]
        .into_iter()
        .chain(decoded)
}

pub fn contains_secret(text: &str, secret: &str) -> bool {
    occurrences(text, secret).next().is_some()
}

fn occurrences(text: &str, secret: &str) -> impl Iterator<Item = usize> {
    text.match_indices(secret).map(|(start, _)| start).filter(move |start| {
        let is_inside_word = text[..*start].ends_with(char::is_alphanumeric)
            || text[start + secret.len()..].starts_with(char::is_alphanumeric);
        secret.len() >= DISTINCTIVE_LENGTH || !is_inside_word
    })
}

fn hide(text: &str, secret: &str) -> String {
    crate::mask::replace(text, occurrences(text, secret).map(|start| start..start + secret.len()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scrubbed(text: &str, secret: &str) -> String {
        scrub(Diagnostic::error(text), &Value::from(secret).into_secret()).to_string()
    }

    #[test]
    fn a_secret_is_hidden_plain_and_encoded() {
        assert_eq!(scrubbed("got hunter2 and aHVudGVyMg==", "hunter2"), "got (secret) and (secret)");
        assert_eq!(scrubbed("got hunter2", "aHVudGVyMg=="), "got (secret)");
        assert_eq!(scrubbed("got a%40b%20c and a%40b+c", "a@b c"), "got (secret) and (secret)");
        assert_eq!(scrubbed("xa-long-enough-tokenx", "a-long-enough-token"), "x(secret)x");
    }

    #[test]
    fn a_short_secret_leaves_no_hole_in_a_longer_word() {
        assert_eq!(scrubbed("kt-postgresql refused postgres", "postgres"), "kt-postgresql refused (secret)");
    }

    #[test]
    fn a_url_loses_its_credentials_even_if_they_are_not_known() {
        assert_eq!(
            scrubbed("GET https://u:p@h/?token=t failed", "x"),
            "GET https://u:(secret)@h/?token=(secret) failed"
        );
    }
}
