//! Masks a config file so that an error can quote it. This hides more than a diff does, since the error may be about a
//! misspelt key.

use super::is_secret_key;
use super::text::{Scanner, key_before};

/// Replaces secrets with asterisks and control characters with spaces, keeping all byte offsets.
pub(crate) fn mask_source(text: &str) -> String {
    text.split_inclusive("\n---").map(mask_document).collect()
}

fn mask_document(text: &str) -> String {
    let mut masked = String::with_capacity(text.len());
    // If the YAML is broken, there is no telling which lines are a Secret's data, so all of its values are masked.
    let is_secret = text.lines().any(|line| line.trim_end() == "kind: Secret");
    let any_value_start = |line: &str| line.find(':').map_or(0, |colon| colon + 1);
    let mut scanner = Scanner::default();
    // This holds the indentation of a suspect key while its value continues on the following lines.
    let mut open: Option<usize> = None;
    for line in text.split_inclusive('\n') {
        let indentation = line.len() - line.trim_start().len();
        let continues = open.is_some_and(|depth| indentation > depth || line.trim().is_empty());
        let start = suspect_value_start(line);
        if !continues {
            open = start.filter(|start| line[*start..].starts_with(['|', '>'])).map(|_| indentation);
        }
        // A map in braces, as under `secrets:`, is judged by its own keys.
        let found = scanner.secrets(line).into_iter().map(|secret| secret.start);
        let found = found.filter(|start| !line[*start..].starts_with('{')).min();
        let in_a_secret = (is_secret && !line.starts_with("---")).then(|| any_value_start(line));
        let continued = continues.then_some(indentation);
        let starts = [found, start, url_credentials_start(line), flag_value_start(line), continued, in_a_secret];
        let secret_from = starts.into_iter().flatten().min().unwrap_or(line.len());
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

/// Returns where the value starts for the first key that is secret, or is spelt almost like a secret one.
fn suspect_value_start(line: &str) -> Option<usize> {
    let names_the_kind = line.contains("Secret");
    line.match_indices([':', '=']).find_map(|(separator, _)| {
        let written = key_before(&line[..separator]);
        let key = written.to_lowercase();
        let tail = key.rsplit(['_', '-', '.']).next()?;
        let suspect = is_secret_key(written)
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

/// Returns where the item after a flag such as `--password` starts, in a list that is written on one line.
fn flag_value_start(line: &str) -> Option<usize> {
    /// Without this limit, a line of dashes would take quadratic time.
    const LONGEST_FLAG: usize = 100;
    line.match_indices("--").find_map(|(at, _)| {
        let flag = line[at..line.floor_char_boundary(at + LONGEST_FLAG)].split([' ', ',']).next()?;
        Some(at + flag.len() + 1).filter(|start| *start < line.len() && is_secret_key(flag))
    })
}

/// Returns where the first URL's login or query starts. The whole query counts, since a token can have any name there.
fn url_credentials_start(line: &str) -> Option<usize> {
    let mut authorities = line.match_indices("://").map(|(at, marker)| at + marker.len()).peekable();
    let query = authorities.peek().and_then(|start| Some(start + line[*start..].find('?')? + 1));
    // A git source's query holds only the ref.
    let query = query.filter(|at| !line[*at..].starts_with("ref=") || line[*at..].contains(['&', '?']));
    let has_login = |start: &usize| line[*start..].split(['/', ' ']).next().is_some_and(|it| it.contains('@'));
    authorities.find(has_login).into_iter().chain(query).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_lines_lose_their_passwords_and_keep_their_length() {
        for (text, expected) in [
            ("  pasword: hüñ\nname: x\n", "  pasword: *****\nname: x\n"),
            ("a: {user: u, postgresPassword: p}", "a: {user: u, postgresPassword: **"),
            ("a: git+https://h/a?ref=v1", "a: git+https://h/a?ref=v1"),
            ("a: https://h/a?ref=v1&t=x", "a: https://h/a?**********"),
            ("flags: --set db.password=abc", "flags: --set db.password=***"),
            ("flags: --password abc", "flags: --password ***"),
            ("token: |\n  abc\n\n  d\nname: x", "token: *\n  ***\n\n  *\nname: x"),
            ("repo: https://u:p@h/x", "repo: https://*******"),
            ("repo: https://h/x?t=abc", "repo: https://h/x?*****"),
            ("- name: DB_PASSWORD\n  value: abc\n", "- name: DB_PASSWORD\n  value: ***\n"),
            ("- {kind: Secret, data: {a: b}}", "- {kind: Secret, data: *******"),
            ("a: b\n---\nkind: Secret\n c: d\nef\n", "a: b\n---\nkind:*******\n c:**\n**\n"),
            ("password: ${{ secrets.x }}", "password: ${{ secrets.x }}"),
            ("password: {env: PASSWORD}", "password: {env: PASSWORD}"),
        ] {
            assert_eq!(mask_source(text), expected);
        }
    }
}
