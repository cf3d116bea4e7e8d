//! Backstops that keep secrets out of text that egs did not write: error messages, and quoted config lines.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;

use crate::{Diagnostic, Value};

const MASK: &str = "(secret)";

/// Below this length a secret is hidden only as a whole word: a hole in `kt-postgresql` would give `postgres` away.
const DISTINCTIVE: usize = 12;

/// Whether a key's name says that its value is a password, a token or the like.
pub fn names_a_secret(key: &str) -> bool {
    let key = key.to_lowercase().replace(['_', '-', '.'], "");
    let ends = ["token", "secret", "credential", "credentials", "apikey", "accesskey", "secretkey", "privatekey"];
    let passwords = ["password", "passwd", "passphrase", "pwd", "dbpass", "dockerconfigjson"];
    passwords.iter().chain(&ends).any(|word| key.ends_with(word))
}

/// Hides the secrets of `inputs`, plain, encoded or decoded, in a diagnostic's text.
pub fn scrub(diagnostic: Diagnostic, inputs: &Value) -> Diagnostic {
    let mut forms = Vec::new();
    for secret in inputs.secret_texts() {
        forms.push(STANDARD.encode(&secret));
        forms.extend(STANDARD.decode(&secret).ok().and_then(|bytes| String::from_utf8(bytes).ok()));
        forms.extend(secret.lines().filter(|line| line.len() >= DISTINCTIVE).map(str::to_owned));
        forms.push(serde_json::Value::from(secret.as_str()).to_string().trim_matches('"').to_owned());
        forms.push(secret.trim().to_owned());
        // As a schema's validator quotes it, and as YAML's parser does once it has taken a sign for syntax.
        forms.push(secret.replace('\\', "\\\\").replace('\'', "\\'"));
        forms.push(secret.replace('\'', "''"));
        forms.push(secret.trim_matches(|c: char| !c.is_alphanumeric()).to_owned());
    }
    forms.retain(|form| !form.is_empty());
    forms.sort_by_key(|form| std::cmp::Reverse(form.len()));
    diagnostic.map_text(|text| forms.iter().fold(text.to_owned(), |text, form| hide(&text, form)))
}

fn hide(text: &str, secret: &str) -> String {
    let (mut hidden, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(secret) {
        let end = start + secret.len();
        let inside_word =
            text[..start].ends_with(char::is_alphanumeric) || text[end..].starts_with(char::is_alphanumeric);
        if secret.len() >= DISTINCTIVE || !inside_word {
            hidden += &text[copied..start];
            hidden += MASK;
            copied = end;
        }
    }
    hidden + &text[copied..]
}

/// A file's text for quoting, with every byte where it was: values at passwords' places starred, controls blanked.
pub(crate) fn mask_source(text: &str) -> String {
    text.split_inclusive("\n---").map(mask_document).collect()
}

fn mask_document(text: &str) -> String {
    let mut masked = String::with_capacity(text.len());
    // Where its YAML is broken, nothing says which lines are a Secret's data.
    let is_secret = text.lines().any(|line| line.trim_end() == "kind: Secret");
    let any_value_start = |line: &str| line.find(':').map_or(0, |colon| colon + 1);
    // The indentation of a secret's key, while its value goes on in the lines below.
    let mut open: Option<usize> = None;
    for line in text.split_inclusive('\n') {
        let indentation = line.len() - line.trim_start().len();
        let continues = open.is_some_and(|depth| indentation > depth || line.trim().is_empty());
        let start = secret_start(line);
        if !continues {
            open = start.filter(|start| line[*start..].starts_with(['|', '>'])).map(|_| indentation);
        }
        let starts = [start, url_login_start(line), flag_value_start(line), continues.then_some(indentation)];
        let in_a_secret = (is_secret && !line.starts_with("---")).then(|| any_value_start(line));
        let secret_from = starts.into_iter().chain([in_a_secret]).flatten().min().unwrap_or(line.len());
        for (offset, character) in line.char_indices() {
            match character {
                '\r' | '\n' | '\t' => masked.push(character),
                _ if offset >= secret_from => masked += &"*".repeat(character.len_utf8()),
                _ if character.is_control() => masked += &" ".repeat(character.len_utf8()),
                _ => masked.push(character),
            }
        }
    }
    masked
}

/// Where a line's first literal secret may begin. It is generous, since the error may be a misspelt key.
fn secret_start(line: &str) -> Option<usize> {
    let in_key = |character: char| character.is_alphanumeric() || "_-.".contains(character);
    let names_the_kind = line.contains("Secret");
    line.match_indices([':', '=']).find_map(|(separator, _)| {
        let key = line[..separator].trim_end_matches(['"', '\'', ' ']).rsplit(|c| !in_key(c)).next()?.to_lowercase();
        let tail = key.rsplit(['_', '-', '.']).next()?;
        let suspect = names_a_secret(&key)
            || tail == "key"
            || key.contains("pass")
            || ["password", "token"].iter().any(|word| strsim::damerau_levenshtein(tail, word) <= word.len() / 4);
        let value = line[separator + 1..].trim_start();
        let harmless =
            value.is_empty() || value.trim_start_matches(['"', '\'']).starts_with("${{") || value.starts_with('{');
        let is_secret_data = key == "stringdata" || (key == "data" && names_the_kind);
        (suspect && !harmless || is_secret_data).then(|| line.len() - value.len())
    })
}

/// Where the word after a flag such as `--password` begins.
fn flag_value_start(line: &str) -> Option<usize> {
    /// Or a line of dashes would take time by the square of its length.
    const LONGEST_FLAG: usize = 100;
    line.match_indices("--").find_map(|(at, _)| {
        let flag = line[at..line.floor_char_boundary(at + LONGEST_FLAG)].split([' ', ',']).next()?;
        Some(at + flag.len() + 1)
            .filter(|start| *start < line.len() && names_a_secret(flag.trim_end_matches(['"', '\''])))
    })
}

/// Where `user:password@` begins in a URL.
fn url_login_start(line: &str) -> Option<usize> {
    let mut authorities = line.match_indices("://").map(|(at, marker)| at + marker.len());
    authorities.find(|start| line[*start..].split(['/', ' ']).next().is_some_and(|authority| authority.contains('@')))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scrubbed(text: &str, secret: &str) -> String {
        scrub(Diagnostic::error(text), &Value::from(secret).into_secret()).to_string()
    }

    #[test]
    fn a_secret_is_hidden_plain_and_in_base64() {
        assert_eq!(scrubbed("got hunter2 and aHVudGVyMg==", "hunter2"), "got (secret) and (secret)");
        assert_eq!(scrubbed("got hunter2", "aHVudGVyMg=="), "got (secret)");
        assert_eq!(scrubbed("xa-long-enough-tokenx", "a-long-enough-token"), "x(secret)x");
    }

    #[test]
    fn a_short_secret_leaves_no_hole_in_a_longer_word() {
        assert_eq!(scrubbed("kt-postgresql refused postgres", "postgres"), "kt-postgresql refused (secret)");
    }

    #[test]
    fn quoted_lines_lose_their_passwords_and_keep_their_length() {
        assert_eq!(mask_source("  pasword: hüñ\nname: x\n"), "  pasword: *****\nname: x\n");
        assert_eq!(mask_source("a: {user: u, postgresPassword: p}"), "a: {user: u, postgresPassword: **");
        assert_eq!(mask_source("flags: --set db.password=abc"), "flags: --set db.password=***");
        assert_eq!(mask_source("flags: --password abc"), "flags: --password ***");
        assert_eq!(mask_source("token: |\n  abc\n\n  d\nname: x"), "token: *\n  ***\n\n  *\nname: x");
        assert_eq!(mask_source("repo: https://u:p@h/x"), "repo: https://*******");
        assert_eq!(mask_source("- {kind: Secret, data: {a: b}}"), "- {kind: Secret, data: *******");
        assert_eq!(mask_source("a: b\n---\nkind: Secret\n c: d\nef\n"), "a: b\n---\nkind:*******\n c:**\n**\n");
        assert_eq!(mask_source("password: ${{ secrets.x }}"), "password: ${{ secrets.x }}");
    }
}
