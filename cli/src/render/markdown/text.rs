//! Quotes text from a config or a cluster so that Markdown shows it literally. The text is always formatted as code,
//! where GitHub and GitLab do not turn it into a mention, a link or an emoji.

use crate::render::excerpt::clip;

/// Returns inline code that is safe in a table cell. Long text is truncated.
pub fn code(text: &str) -> String {
    untruncated_code(&clip(text, 0))
}

/// Returns inline code without truncating it. `text` must be one line, with control characters already escaped.
pub fn untruncated_code(text: &str) -> String {
    // Markdown parsers disagree about `\|` in a table, so text with a bar is written as HTML.
    if text.contains('|') || text.trim().is_empty() {
        return code_element(text);
    }
    let ticks = "`".repeat(longest_backtick_run(text) + 1);
    let space = if text.starts_with(['`', ' ']) || text.ends_with(['`', ' ']) { " " } else { "" };
    format!("{ticks}{space}{text}{space}{ticks}")
}

/// Returns a `<code>` element, for places where Markdown is not parsed, such as a `<summary>`.
pub fn html_code(text: &str) -> String {
    code_element(&clip(text, 0))
}

fn code_element(text: &str) -> String {
    let is_inert = |character: char| !character.is_ascii_punctuation() || "-/,".contains(character);
    let encode = |character: char| {
        if is_inert(character) { character.to_string() } else { format!("&#{};", u32::from(character)) }
    };
    format!("<code>{}</code>", text.chars().map(encode).collect::<String>())
}

/// Returns a fenced code block. The control characters in `lines` must already be escaped.
pub fn fenced(language: &str, lines: &[String]) -> String {
    let body = lines.join("\n");
    let fence = "`".repeat(longest_backtick_run(&body).max(2) + 1);
    format!("{fence}{language}\n{body}\n{fence}\n")
}

fn longest_backtick_run(text: &str) -> usize {
    text.split(|character| character != '`').map(str::len).max().unwrap_or(0)
}
