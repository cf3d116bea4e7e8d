//! Text from a config or a cluster, as Markdown that shows just that text. It always stands in code, where forges
//! make no mention, link or emoji of it.

use crate::render::excerpt::clip;

/// Cut if it is long. It may stand in a table.
pub fn code(text: &str) -> String {
    whole_code(&clip(text, 0))
}

/// `text` is one escaped line.
pub fn whole_code(text: &str) -> String {
    // Parsers disagree on a backslash before a table's bar.
    if text.contains('|') || text.trim().is_empty() {
        return tagged(text);
    }
    let ticks = "`".repeat(longest_run(text) + 1);
    let space = if text.starts_with(['`', ' ']) || text.ends_with(['`', ' ']) { " " } else { "" };
    format!("{ticks}{space}{text}{space}{ticks}")
}

/// For where Markdown is not read, as in a `<summary>`.
pub fn html_code(text: &str) -> String {
    tagged(&clip(text, 0))
}

fn tagged(text: &str) -> String {
    let is_inert = |character: char| !character.is_ascii_punctuation() || "-/,".contains(character);
    let spell = |character: char| {
        if is_inert(character) { character.to_string() } else { format!("&#{};", u32::from(character)) }
    };
    format!("<code>{}</code>", text.chars().map(spell).collect::<String>())
}

/// `lines` are escaped.
pub fn fenced(language: &str, lines: &[String]) -> String {
    let body = lines.join("\n");
    let fence = "`".repeat(longest_run(&body).max(2) + 1);
    format!("{fence}{language}\n{body}\n{fence}\n")
}

fn longest_run(text: &str) -> usize {
    text.split(|character| character != '`').map(str::len).max().unwrap_or(0)
}
