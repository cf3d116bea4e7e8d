//! Renders the plan as text for a terminal.

mod fields;
mod objects;
#[cfg(test)]
mod tests;
mod top;

use console::style;
use egs_engine::{Change, Uncompared};

use super::words::action_style;
use super::{columns, escape, verdict};
use crate::review::Review;

const WRAP_AT: usize = 100;
/// The most addresses that the last line names as not compared.
const MAX_NAMES_IN_TOTAL: usize = 5;
const INDENT: &str = "      ";

pub fn render(review: &Review, verbose: bool) -> String {
    let (changes, title) = (&review.changes, escape::line(&review.title()));
    let mut lines = [top::data_loss(changes), top::disruptions(changes), top::effects(changes, verbose)].concat();
    if !changes.is_empty() {
        lines.extend([style(format!("Changes to {title}")).bold().to_string(), String::new()]);
        let headlines = columns(&changes.iter().map(headline).collect::<Vec<_>>());
        for (change, headline) in changes.iter().zip(headlines) {
            lines.push(format!("  {headline}"));
            let notes = change.notes.iter().map(|note| style(escape::line(note)).dim().to_string());
            lines.extend(notes.chain(objects::render(change, verbose)).map(|detail| format!("{INDENT}{detail}")));
        }
        lines.push(String::new());
    }
    if !review.unreachable.is_empty() {
        lines.push(style(verdict::UNREACHABLE).red().bold().to_string());
        lines.extend(review.unreachable.iter().map(|error| format!("  {}", escape::line(&error.message))));
        lines.push(String::new());
    }
    if !review.uncompared.is_empty() {
        lines.push(style(verdict::UNCOMPARED).red().bold().to_string());
        let row = |it: &Uncompared| [escape::line(it.address.as_str()), verdict::why_uncompared(it.reason).to_owned()];
        lines.extend(columns(&Vec::from_iter(review.uncompared.iter().map(row))).iter().map(|row| format!("  {row}")));
        lines.push(String::new());
    }
    lines.extend(review.base.as_ref().map(|base| verdict::offline(base, escape::line)));
    lines.extend(verdict::limits(review, usize::MAX, str::to_owned, escape::line));
    lines.push(style(total(review, &title)).bold().to_string());
    lines.join("\n") + "\n"
}

/// Returns the cells of a resource's row: action, address, type, cluster and reasons.
fn headline(change: &Change) -> [String; 5] {
    let shown_as = action_style(change.action);
    let why = verdict::reasons(change, |old| old.to_owned());
    [
        shown_as.style.apply_to(format!("{} {}", shown_as.sign, change.action.as_str())).to_string(),
        style(escape::line(change.address.as_str())).bold().to_string(),
        escape::line(&change.type_name),
        escape::line(change.cluster.as_deref().unwrap_or("-")),
        style(escape::line(&why)).dim().to_string(),
    ]
}

fn total(review: &Review, title: &str) -> String {
    match verdict::summary(review, MAX_NAMES_IN_TOTAL, escape::line) {
        Some(summary) if review.changes.is_empty() => format!("{} {title}: {summary}.", verdict::heading(review)),
        Some(summary) => format!("Plan: {summary}."),
        None => format!("{}.", verdict::no_changes(review, title, escape::line)),
    }
}
