//! The plan for people.

mod fields;
mod objects;
#[cfg(test)]
mod tests;
mod top;

use console::style;
use egs_engine::{Change, Reason};

use super::words::{look, tally};
use super::{columns, escape};
use crate::review::Review;

const WRAP_AT: usize = 100;
const INDENT: &str = "      ";

pub fn render(review: &Review, verbose: bool) -> String {
    let (changes, title) = (&review.changes, escape::line(&review.title()));
    let mut lines = [top::data_loss(changes), top::effects(changes, verbose)].concat();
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
    if !review.is_complete() {
        let heading = "Incomplete: whatever depends on these clusters is left out";
        lines.push(style(heading).red().bold().to_string());
        lines.extend(review.unreachable.iter().map(|error| format!("  {}", escape::line(&error.message))));
        lines.push(String::new());
    }
    if !review.targets.is_empty() {
        lines.push(format!("Limited by --target to {}.", escape::line(&review.targets.join(", "))));
    }
    lines.push(style(total(review, &title)).bold().to_string());
    lines.join("\n") + "\n"
}

fn headline(change: &Change) -> [String; 5] {
    let look = look(change.action);
    let mut why: Vec<String> = change.reasons.iter().map(|reason| explain(*reason, change)).collect();
    if change.deferred {
        why.push("preview".into());
    }
    [
        look.style.apply_to(format!("{} {}", look.sign, change.action.as_str())).to_string(),
        style(escape::line(change.address.as_str())).bold().to_string(),
        escape::line(&change.type_name),
        escape::line(change.cluster.as_deref().unwrap_or("-")),
        style(escape::line(&why.join(", "))).dim().to_string(),
    ]
}

fn explain(reason: Reason, change: &Change) -> String {
    match (reason, &change.moved_from) {
        (Reason::Moved, Some(old)) => return format!("was {old}"),
        (Reason::Exists, _) => "exists already",
        (Reason::Config, _) => "config changed",
        (Reason::Drift, _) => "drifted",
        (Reason::Secret, _) => "a Secret that its pods read has changed",
        (Reason::Incomplete, _) => "its last step did not finish",
        (Reason::Unknown, _) => "inputs known after apply",
        (Reason::Identity, _) => "its name or place changed",
        (Reason::Dependency, _) => "another step undoes it",
        (Reason::Requested, _) => "asked for with --replace",
        (Reason::Dropped, _) => "no longer in the config",
        (Reason::Gone, _) => "its cluster is gone",
        _ => reason.as_str(),
    }
    .to_owned()
}

/// One escaped line. Of a long one, only the part around the character at `focus`.
fn clip(text: &str, focus: usize) -> String {
    const LONGEST: usize = 200;
    const LEAD: usize = 40;
    let length = text.chars().count();
    if length <= LONGEST {
        return escape::line(text);
    }
    let start = if focus + LEAD > LONGEST { focus - LEAD } else { 0 };
    let kept = escape::line(&text.chars().skip(start).take(LONGEST).collect::<String>());
    let dots = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{kept}{} ({length} characters)", dots(start > 0), dots(start + LONGEST < length))
}

fn total(review: &Review, title: &str) -> String {
    let actions = tally(review.changes.iter().map(|change| change.action));
    let parts: Vec<String> =
        actions.iter().map(|(action, number)| format!("{number} to {}", action.as_str())).collect();
    let loss = if review.changes.iter().any(Change::loses_data) { ", with data loss" } else { "" };
    match () {
        () if !parts.is_empty() => format!("Plan: {}{loss}.", parts.join(", ")),
        () if !review.is_complete() => "No changes in what could be reached.".to_owned(),
        () if review.destroy => format!("No changes: there is nothing of {title} to destroy."),
        () if !review.targets.is_empty() => "No changes to the targets.".to_owned(),
        () => format!("No changes: {title} matches its config."),
    }
}
