//! Turns results into text, Markdown, HTML or JSON. Nothing here prints, and all text from a config or a cluster is
//! escaped.

mod diff_lines;
pub mod escape;
pub mod event;
mod excerpt;
pub mod graph;
mod html;
pub mod inspection;
pub mod markdown;
pub mod modules;
pub mod outputs;
pub mod plan_json;
pub mod plan_text;
pub mod record;
pub mod summary;
#[cfg(test)]
mod tests;
pub mod timings;
mod verdict;
mod version_labels;
pub mod words;

use egs_engine::Diagnostic;
use serde::Serialize;

use crate::args::{PlanFormat, PlanFormatArgs};
use crate::review::Review;

pub fn plan(review: &Review, form: &PlanFormatArgs, verbose: bool) -> Result<String, Diagnostic> {
    match form.format {
        PlanFormat::Text => Ok(plan_text::render(review, verbose)),
        PlanFormat::Json => json(&plan_json::of(review, verbose)),
        PlanFormat::Markdown => Ok(markdown::render(review, verbose, form.max_size)),
        PlanFormat::Html => Ok(html::render(review, verbose)),
    }
}

pub fn json(value: &impl Serialize) -> Result<String, Diagnostic> {
    let text = serde_json::to_string_pretty(value);
    Ok(escape::json(&text.map_err(|error| Diagnostic::error(format!("cannot write JSON: {error}")))?) + "\n")
}

pub fn yaml(value: &impl Serialize) -> Result<String, Diagnostic> {
    let text = serde_yaml::to_string(value);
    Ok(escape::lines(&text.map_err(|error| Diagnostic::error(format!("cannot write YAML: {error}")))?))
}

/// Returns the rows as lines with aligned columns. The cells may contain colour codes.
pub fn columns<const N: usize>(rows: &[[String; N]]) -> Vec<String> {
    let width = |column: usize| rows.iter().map(|row| console::measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells: Vec<String> = row.iter().zip(widths).map(|(cell, width)| pad(cell, width)).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

pub fn pad(cell: &str, width: usize) -> String {
    console::pad_str(cell, width, console::Alignment::Left, None).into_owned()
}
