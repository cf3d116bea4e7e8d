//! Finds and masks undeclared secrets in files, URLs and command lines.

use std::ops::Range;

use super::{MASK, Position, Secrecy, is_secret_key};

/// A user name, or a word after `Bearer`, of at least this length is treated as a token.
const TOKEN_LENGTH: usize = 20;
const PRIVATE_KEY: &str = "PRIVATE KEY-----";
const QUOTES: [char; 2] = ['"', '\''];

/// Returns one masked line for each line.
pub fn mask_lines<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut scanner = Scanner::default();
    lines.map(|line| replace(line, scanner.secrets(line))).collect()
}

pub fn mask_text(text: &str) -> String {
    mask_lines(text.split('\n')).join("\n")
}

/// Masks only the credentials in URLs, which leaves a sentence such as `invalid token: expired` readable.
pub fn mask_urls(text: &str) -> String {
    replace(text, url_secrets(text))
}

/// Masks a program's arguments.
pub fn mask_arguments(arguments: &[String]) -> Vec<String> {
    let previous = [None].into_iter().chain(arguments.iter().map(|argument| Some(argument.as_str())));
    let mask = |(argument, previous): (&String, _)| match Position::default().after(previous, Some(argument)).secrecy()
    {
        Secrecy::Plain => mask_text(argument),
        _ => MASK.to_owned(),
    };
    arguments.iter().zip(previous).map(mask).collect()
}

/// Replaces each range with a mask. Overlapping ranges share one mask.
pub(crate) fn replace(text: &str, mut secrets: Vec<Range<usize>>) -> String {
    secrets.sort_by_key(|secret| secret.start);
    let (mut masked, mut copied) = (String::new(), 0);
    for secret in secrets {
        if secret.start >= copied {
            masked += &text[copied..secret.start];
            masked += MASK;
        }
        copied = copied.max(secret.end);
    }
    masked + &text[copied..]
}

/// Scans a text line by line, and keeps state because a secret may continue below its key.
#[derive(Default)]
pub(super) struct Scanner {
    /// The indentation of a secret key whose value is a YAML block.
    block: Option<usize>,
    is_in_private_key: bool,
    /// Whether the previous line gave a variable a secret `name`, so that this line's `value` is secret.
    follows_secret_name: bool,
}

impl Scanner {
    /// Returns the ranges of the secrets in the next line. A value's end is unknown, so it extends to the end of the
    /// line.
    pub fn secrets(&mut self, line: &str) -> Vec<Range<usize>> {
        let indentation = line.len() - line.trim_start().len();
        self.block = self.block.filter(|depth| indentation > *depth || line.trim().is_empty());
        self.is_in_private_key &= !line.contains("-----END");
        if self.block.is_some() || (self.is_in_private_key && !line.trim().contains(' ')) {
            return Vec::from_iter(Some(indentation..line.len()));
        }
        let mut value = self.assigned_secret(line);
        if value.take_if(|start| matches!(line[*start..].trim_end(), "|" | "|-" | "|+" | ">" | ">-")).is_some() {
            self.block = Some(indentation);
        }
        let key = line.find(PRIVATE_KEY).filter(|at| line[..*at].contains("-----BEGIN"));
        self.is_in_private_key |= key.is_some_and(|at| !line[at..].contains("-----END"));
        let key = key.map(|at| at + PRIVATE_KEY.len()).filter(|start| !line[*start..].trim().is_empty());
        let rest = [value, key, bearer_token(line)].into_iter().flatten().map(|start| start..line.len());
        rest.chain(url_secrets(line)).collect()
    }

    /// Finds the `x` in `password: x`, `"token": "x"`, `a=b password=x`, `--password x` and `name: TOKEN, value: x`.
    fn assigned_secret(&mut self, line: &str) -> Option<usize> {
        let mut is_secret_variable = std::mem::take(&mut self.follows_secret_name);
        line.match_indices([':', '=', ' ']).find_map(|(at, separator)| {
            if separator == " " && line[..at].ends_with(' ') {
                return None;
            }
            let (key, value) = (key_before(&line[..at]), line[at + 1..].trim_start());
            if separator == " " && (!key.starts_with("--") || value.starts_with('-')) {
                return None;
            }
            if key == "name" {
                is_secret_variable = is_secret_key(key_after(value.trim_start_matches(QUOTES)));
                self.follows_secret_name = is_secret_variable;
            }
            let is_secret = is_secret_key(key) || (is_secret_variable && key == "value");
            (is_secret && !is_harmless(value)).then(|| line.len() - value.len())
        })
    }
}

fn is_in_key(character: char) -> bool {
    character.is_alphanumeric() || "_-.".contains(character)
}

/// Returns the key at the end of `text`.
pub(super) fn key_before(text: &str) -> &str {
    text.trim_end_matches(['"', '\'', ' ']).rsplit(|c| !is_in_key(c)).next().unwrap_or_default()
}

/// Returns the key at the start of `text`.
fn key_after(text: &str) -> &str {
    text.split(|c| !is_in_key(c)).next().unwrap_or_default()
}

/// Whether a value is empty, a boolean, a reference to a variable, or already masked.
fn is_harmless(value: &str) -> bool {
    let bare = value.trim_end().trim_end_matches(',').trim_matches(QUOTES);
    let is_variable = |name: &str| name.starts_with(char::is_uppercase) && !name.contains(char::is_lowercase);
    matches!(bare, "" | "true" | "false" | "null" | "{" | "[" | "{}" | "[]")
        || ["${", "$(", "{{", MASK, "(generated)", "(known after apply)"].iter().any(|start| bare.starts_with(start))
        || bare.strip_prefix('$').map(key_after).is_some_and(is_variable)
}

fn bearer_token(line: &str) -> Option<usize> {
    let mut starts = line.match_indices("Bearer ").map(|(at, scheme)| at + scheme.len());
    starts.find(|start| key_after(&line[*start..]).len() >= TOKEN_LENGTH)
}

fn url_secrets(text: &str) -> Vec<Range<usize>> {
    let logins = text.match_indices("://").filter_map(|(at, marker)| login_secret(text, at + marker.len()));
    let parameters = text.match_indices(['?', '&']).filter_map(|(at, _)| parameter_secret(text, at + 1));
    logins.chain(parameters).filter(|secret| !is_harmless(&text[secret.clone()])).collect()
}

/// Finds the password in the URL authority at `start`, or a token that is given as the user name.
fn login_secret(text: &str, start: usize) -> Option<Range<usize>> {
    let authority = text[start..].split(|c: char| c == '/' || c.is_whitespace()).next()?;
    let (login, _) = authority.rsplit_once('@')?;
    let skipped = match login.split_once(':') {
        Some((user, _)) if user.len() < TOKEN_LENGTH => user.len() + 1,
        _ if login.len() >= TOKEN_LENGTH => 0,
        _ => return None,
    };
    Some(start + skipped..start + login.len())
}

/// Finds the value of the query parameter at `start`, if that is a token or the signature of a signed URL.
fn parameter_secret(text: &str, start: usize) -> Option<Range<usize>> {
    let name = key_after(&text[start..]);
    let value = text[start + name.len()..].strip_prefix('=')?;
    let lower = name.to_lowercase();
    if !is_secret_key(name) && !matches!(&*lower, "sig" | "key" | "auth") && !lower.ends_with("signature") {
        return None;
    }
    let start = text.len() - value.len();
    Some(start..start + value.find(|c: char| c.is_whitespace() || "?&#\"'`".contains(c)).unwrap_or(value.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_are_masked_and_other_text_is_kept() {
        for (text, expected) in [
            ("host=db password=x", "host=db password=(secret)"),
            ("SMTP_PASS=x", "SMTP_PASS=(secret)"),
            (r#"{"user":"u","password":"x"}"#, r#"{"user":"u","password":(secret)"#),
            ("password = $x", "password = (secret)"),
            ("run --set=db.password=x", "run --set=db.password=(secret)"),
            ("run --token  x", "run --token  (secret)"),
            ("a: db://u:x@h/p http://h:80/a@b", "a: db://u:(secret)@h/p http://h:80/a@b"),
            ("https://0123456789abcdefghij@h/p ssh://git@h", "https://(secret)@h/p ssh://git@h"),
            ("https://h/p?sv=1&sig=x%3D&se=2", "https://h/p?sv=1&sig=(secret)&se=2"),
            ("https://h/p?token=x", "https://h/p?token=(secret)"),
            ("Authorization: Bearer 0123456789abcdefghij", "Authorization: Bearer (secret)"),
            ("password: |\n  x\nuser: u", "password: |\n  (secret)\nuser: u"),
            (
                "- name: DB_PASS\n  value: x\n- name: A\n  value: b",
                "- name: DB_PASS\n  value: (secret)\n- name: A\n  value: b",
            ),
            (r#"{"name": "TOKEN", "value": "x"}"#, r#"{"name": "TOKEN", "value": (secret)"#),
            (
                "-----BEGIN EC PRIVATE KEY-----\nx\n-----END EC PRIVATE KEY-----\ny",
                "-----BEGIN EC PRIVATE KEY-----\n(secret)\n-----END EC PRIVATE KEY-----\ny",
            ),
        ] {
            assert_eq!(mask_text(text), expected);
        }
        for text in [
            "the token is here",
            "mountToken: false",
            "password: ${FROM_ENV}",
            "login --password \"$PASSWORD\" host",
            "secret:\n  name: a",
            "db://u:$(P)@h",
            "bypass: x",
            "secretName: x",
            "https://h/p?ref=main",
            "Bearer authentication is off",
        ] {
            assert_eq!(mask_text(text), text);
        }
    }

    #[test]
    fn an_argument_is_masked_by_its_flag_or_by_its_own_text() {
        let arguments = ["login", "--password", "x", "--token=x", "host"].map(String::from);
        assert_eq!(mask_arguments(&arguments), ["login", "--password", "(secret)", "--token=(secret)", "host"]);
    }
}
