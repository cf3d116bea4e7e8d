//! Finds vars, secrets and resources in the `${{ }}` of text that is not evaluated. That text may be written for
//! another program, such as GitHub Actions, so it need not parse as an expression.

use super::lex::{in_word, word_length};
use crate::Span;

/// The sections of a config whose keys an expression can read.
const SECTIONS: [&str; 3] = ["vars", "secrets", "resources"];

/// One `vars.NAME`, `secrets.NAME` or `resources.NAME`.
pub(crate) struct Mention {
    pub section: &'static str,
    pub name: String,
    pub span: Span,
}

/// Returns the mentions in `text`. `span` is the location of `text` in its file.
pub(crate) fn mentions(text: &str, span: &Span) -> Vec<Mention> {
    let mut markers = span.text().match_indices("${{").map(|(at, marker)| span.part(at..at + marker.len()));
    let mut found = Vec::new();
    for rest in text.split("${{").skip(1) {
        let span = markers.next().unwrap_or_else(|| span.clone());
        let names = rest.split_once("}}").map(|(inside, _)| names(inside)).unwrap_or_default();
        found.extend(names.into_iter().map(|(section, name)| Mention {
            section,
            name: name.into(),
            span: span.clone(),
        }));
    }
    found
}

fn names(mut rest: &str) -> Vec<(&'static str, &str)> {
    let mut found = Vec::new();
    while let Some(first) = rest.chars().next() {
        let after_first = &rest[first.len_utf8()..];
        rest = match first {
            '"' | '\'' => after_first.split_once(first).map_or("", |(_, after)| after),
            // A word after a dot is a field of something else, as in `matrix.vars.name`.
            '.' => &after_first[word_length(after_first, true)..],
            _ if in_word(first) => {
                let (word, after) = rest.split_at(word_length(rest, false));
                found.extend(SECTIONS.into_iter().find(|section| *section == word).zip(key(after)));
                after
            }
            _ => after_first,
        };
    }
    found
}

/// Returns the name in a leading `.name` or `["name"]`.
fn key(text: &str) -> Option<&str> {
    if let Some(rest) = text.trim_start().strip_prefix('.').map(str::trim_start) {
        return Some(&rest[..word_length(rest, true)]);
    }
    let quoted = text.trim_start().strip_prefix('[')?.trim_start().strip_prefix(['"', '\''])?;
    quoted.split_once(['"', '\'']).map(|(name, _)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_found_in_any_syntax_but_not_in_quotes_or_fields() {
        for (text, expected) in [
            (" vars.env ", &[("vars", "env")][..]),
            ("resources.db-login.data.password", &[("resources", "db-login")]),
            ("secrets['a b'] && !vars.x || 'dev'", &[("secrets", "a b"), ("vars", "x")]),
            ("\"vars.env\" ~ matrix.vars.env ~ myvars.env ~ vars", &[]),
        ] {
            assert_eq!(names(text), expected, "{text}");
        }
    }
}
