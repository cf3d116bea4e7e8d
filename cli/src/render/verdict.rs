//! The sentences that sum a plan up, in any format. `quote` makes the user's text safe for that format.

use egs_engine::{Change, Reason};

use super::words::tally;
use crate::review::{Base, Review};

type Quote = fn(&str) -> String;

/// `None` if nothing changes.
pub fn counts(review: &Review) -> Option<String> {
    let actions = tally(review.changes.iter().map(|change| change.action));
    let parts = Vec::from_iter(actions.iter().map(|(action, number)| format!("{number} to {}", action.as_str())));
    let loss = if review.changes.iter().any(Change::loses_data) { ", with data loss" } else { "" };
    (!parts.is_empty()).then(|| format!("{}{loss}", parts.join(", ")))
}

/// `title` is quoted already.
pub fn nothing(review: &Review, title: &str, quote: Quote) -> String {
    match &review.base {
        _ if !review.is_complete() => "No changes in what could be reached".to_owned(),
        _ if review.destroy => format!("No changes: there is nothing of {title} to destroy"),
        _ if !review.targets.is_empty() => "No changes to the targets".to_owned(),
        Some(base) => format!("No changes to {title} since {}", quote(&base.reference)),
        None => format!("No changes: {title} matches its config"),
    }
}

pub fn offline(base: &Base, quote: Quote) -> String {
    format!(
        "This is an offline comparison with {} at {}. It saw no cluster, state or secret: drift, live values and \
         refusals are unknown, and a namespace is taken to be one that egs created.",
        quote(&base.reference),
        quote(&base.short_commit())
    )
}

pub const READ_ONLY: &str = "This is a read-only plan. What is marked unverified had no dry run, so the server's \
                             defaults, refusals and replacements are unknown.";

pub fn reasons(change: &Change, quote: Quote) -> String {
    let explained = change.reasons.iter().map(|reason| explain(*reason, change, quote));
    let marks = [(change.deferred, "preview"), (change.read_only, "unverified")];
    Vec::from_iter(explained.chain(marks.iter().filter(|(holds, _)| *holds).map(|(_, mark)| mark.to_string())))
        .join(", ")
}

fn explain(reason: Reason, change: &Change, quote: Quote) -> String {
    match (reason, &change.moved_from) {
        (Reason::Moved, Some(old)) => return format!("was {}", quote(old.as_str())),
        (Reason::Identity, _) if let Some(old) = &change.from_cluster => return format!("was on {}", quote(old)),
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
