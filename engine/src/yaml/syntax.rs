//! Explains a YAML syntax error by finding the actual mistake, which may be many lines above where the parser failed.

use std::sync::Arc;

use crate::{Diagnostic, Source, Span};

const NO_BREAK_SPACE: char = '\u{a0}';

/// Returns the diagnostic for a parser error at offset `at`. The parser found nothing wrong before `valid_until`.
pub(super) fn explain(source: &Arc<Source>, message: &str, valid_until: usize, at: usize) -> Diagnostic {
    let text = source.text();
    let (valid_until, at) = (text.floor_char_boundary(valid_until.min(at)), text.floor_char_boundary(at));
    let error =
        |what: &str, at| Diagnostic::error(format!("invalid YAML: {what}")).at(&Span::new(source, at..text.len()));
    if let Some(quote) = unclosed_quote(text, valid_until, at) {
        return error("this quote is not closed", quote).help("add the closing quote");
    }
    let (start, end) = (line_start(text, at), line_end(text, at));
    // For a tab below a value, the parser reports the offset at which that value starts.
    let reach = if message.ends_with("found a tab") { text.len() } else { end };
    let is_json = text.trim_start().starts_with('{');
    if let Some(tab) = indenting_tab(text, line_start(text, valid_until), reach, start).filter(|_| !is_json) {
        return error("this line is indented with a tab", tab)
            .help("indent with spaces; YAML does not allow tabs there");
    }
    let begins_a_line = |marker| text[..end].lines().rev().take(3).any(|line| line.trim_start().starts_with(marker));
    let help = if begins_a_line("```") {
        "remove the ``` lines, which are Markdown's"
    } else if begins_a_line("//") {
        "begin a comment with `#`, in JSON too"
    } else if text[start..end].contains("${{") {
        "put quotes around a `${{ }}` that is inside `{…}` or `[…]`, or that contains `: `"
    } else if text[..end].lines().rev().take(3).any(|line| line.contains(NO_BREAK_SPACE)) {
        "this line or one just above has a no-break space (U+00A0), as text from a web page often does; retype it"
    } else {
        "check the quotes and the indentation here and on the lines above"
    };
    error(message, at).help(help)
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind(['\r', '\n']).map_or(0, |newline| newline + 1)
}

fn line_end(text: &str, at: usize) -> usize {
    text[at..].find(['\r', '\n']).map_or(text.len(), |newline| at + newline)
}

/// Finds a tab in the indentation of a line after `from`, or of the line at `last`. Earlier lines are searched because
/// the parser can take such a line for a continuation of the value above.
fn indenting_tab(text: &str, from: usize, to: usize, last: usize) -> Option<usize> {
    let later_lines = text[from..to].match_indices('\n').map(|(newline, _)| from + newline + 1);
    later_lines.chain([last]).find_map(|start| {
        let rest = text[start..to].trim_start_matches(' ');
        let is_blank = rest.trim_start_matches([' ', '\t']).starts_with(['\r', '\n', '#']);
        (rest.starts_with('\t') && !is_blank).then(|| to - rest.len())
    })
}

/// Finds the first quote in `from..=to` that opens a value, runs past its line, and is not closed where a value can
/// end.
fn unclosed_quote(text: &str, from: usize, to: usize) -> Option<usize> {
    let bytes = text.as_bytes();
    let (mut at, mut value_may_start) = (from, true);
    while at <= to {
        match *bytes.get(at)? {
            b'"' | b'\'' if value_may_start => {
                let Some(close) = closing_quote(bytes, at) else { return Some(at) };
                let after = &text[close + 1..];
                let rest = after.trim_start_matches([' ', '\t']);
                let ends_well = rest.is_empty()
                    || rest.starts_with(['\r', '\n', ',', ']', '}'])
                    || (rest.starts_with('#') && rest.len() < after.len());
                if !ends_well && text[at..close].contains(['\r', '\n']) {
                    return Some(at);
                }
                (at, value_may_start) = (close, false);
            }
            b'#' if at == 0 || bytes[at - 1].is_ascii_whitespace() => at = line_end(text, at) - 1,
            // An anchor or a tag is skipped, since the value follows it.
            b'&' | b'!' if value_may_start => at += bytes[at..].iter().position(u8::is_ascii_whitespace)? - 1,
            b' ' | b'\t' => {}
            other => value_may_start = b":-[{,\r\n".contains(&other),
        }
        at += 1;
    }
    None
}

fn closing_quote(bytes: &[u8], open: usize) -> Option<usize> {
    let mut at = open + 1;
    loop {
        match (bytes[open], bytes.get(at..)?) {
            (b'"', [b'\\', ..]) | (b'\'', [b'\'', b'\'', ..]) => at += 2,
            (quote, [found, ..]) if *found == quote => return Some(at),
            _ => at += 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Duplicates, single};
    use super::*;

    const SAMPLES: [&str; 3] = [
        include_str!("../../../fixtures/demo/egs.yaml"),
        include_str!("../../../fixtures/demo/egs-installer-config.yaml"),
        "a: \"two\n  lines\"\nb:\n  c: \"/x\"\n  # it's \"here\"\n  d: ['p', 'q']\n  e: |\n    don't\n  f: \"\"\n  g: 'z' # end\n",
    ];

    fn error(text: &str) -> Option<Diagnostic> {
        single(&Source::new("f", text), Duplicates::Refuse).err()
    }

    /// Breaks each line in turn, checks that any error points at that line, and returns the number of errors.
    fn assert_found_at_its_line(corrupt: impl Fn(&str) -> Option<String>, words: &str) -> usize {
        let mut found = 0;
        for (sample, newline) in SAMPLES.into_iter().flat_map(|sample| [(sample, "\n"), (sample, "\r\n")]) {
            for (position, line) in sample.lines().enumerate().filter(|(_, line)| !line.trim().starts_with('#')) {
                let Some(corrupted) = corrupt(line) else { continue };
                let mut lines: Vec<&str> = sample.lines().collect();
                lines[position] = &corrupted;
                let Some(error) = error(&lines.join(newline)) else { continue };
                assert_eq!(error.span().unwrap().line(), position + 1, "{corrupted}: {error:?}");
                assert!(error.message().contains(words), "{corrupted}: {error:?}");
                found += 1;
            }
        }
        found
    }

    #[test]
    fn a_quote_that_is_not_closed_is_found_where_it_opens() {
        let unclosed = |line: &str| {
            let close = line.rfind(['"', '\''])?;
            let open = line[..close].rfind(&line[close..=close])?;
            line[..open].ends_with([' ', '[']).then(|| format!("{}{}", &line[..close], &line[close + 1..]))
        };
        assert!(assert_found_at_its_line(unclosed, "quote is not closed") > 10);
    }

    #[test]
    fn a_tab_is_found_on_its_own_line() {
        let in_place_of_spaces = |line: &str| line.starts_with(' ').then(|| format!("\t{}", line.trim_start()));
        assert!(assert_found_at_its_line(in_place_of_spaces, "tab") > 100);
        let for_the_last_level = |line: &str| line.starts_with("    ").then(|| format!("  \t{}", line.trim_start()));
        assert!(assert_found_at_its_line(for_the_last_level, "tab") > 50);
    }

    #[test]
    fn a_quote_is_found_behind_an_anchor_or_a_tag() {
        for before in ["&q", "!!str", "&q !!str"] {
            let error = error(&format!("a: {before} \"x\n b: 1\n c: \"y\"\n"));
            assert_eq!(
                format!("{:?}", error.unwrap()),
                "f:1: invalid YAML: this quote is not closed (add the closing quote)"
            );
        }
    }

    #[test]
    fn the_tabs_of_json_are_not_blamed() {
        let error = error("{\n\t\"a\": \"x\"\n\t\"b\": 2\n}").unwrap();
        assert!(!error.message().contains("tab"), "{error:?}");
    }

    #[test]
    fn markdown_fences_and_slash_comments_get_a_hint() {
        for (text, words) in [("```yaml\na: 1\n```", "Markdown"), ("// note\n{\n  \"a\": 1\n}", "a comment with `#`")] {
            assert!(error(text).unwrap().help_text().unwrap().contains(words), "{text}");
        }
    }

    #[test]
    fn text_that_rightly_spans_lines_is_not_blamed() {
        let error = error("a: \"two\n  lines\"\nb: [1, 2}\n").unwrap();
        assert!(error.span().unwrap().line() == 3 && !error.message().contains("quote"), "{error:?}");
    }
}
