//! The sentences that summarise a plan, which every output format shares.

use egs_engine::provider::{EffectKind, VersionChange};
use egs_engine::{Batch, Change, Reason, UncomparedReason};

use super::words::{age, count, count_each, list_names};
use crate::review::{Base, Review};

/// A function that makes the user's text safe for one output format.
type Quote = fn(&str) -> String;

pub const UNREACHABLE: &str = "Incomplete: whatever depends on these clusters is left out";
pub const UNCOMPARED: &str = "Not compared: these resources may change in ways that this plan does not show";

/// Counts the changes, and names up to `limit` resources that could not be compared. Returns `None` if it is certain
/// that nothing changes.
pub fn summary(review: &Review, limit: usize, quote: Quote) -> Option<String> {
    let parts = Vec::from_iter(counts(review).into_iter().chain(incomplete_parts(review, limit, quote)));
    (!review.has_no_changes()).then(|| parts.join("; "))
}

fn incomplete_parts(review: &Review, limit: usize, quote: Quote) -> Option<String> {
    let names = Vec::from_iter(review.uncompared.iter().map(|it| it.address.as_str()));
    match (names.len(), review.unreachable.len()) {
        (0, 0) => None,
        (0, clusters) => Some(format!("{} could not be reached", count(clusters, "cluster"))),
        _ => Some(format!("{} could not be compared", list_names(&names, limit, quote))),
    }
}

/// Returns the words of the heading that come before the stack's name.
pub fn heading(review: &Review) -> &'static str {
    match (review.is_complete(), review.destroy) {
        (true, false) => "Plan for",
        (true, true) => "Plan to destroy",
        (false, false) => "Incomplete plan for",
        (false, true) => "Incomplete plan to destroy",
    }
}

pub fn why_uncompared(reason: UncomparedReason) -> &'static str {
    match reason {
        UncomparedReason::Unreachable => "it depends on a cluster that is out of reach",
        UncomparedReason::Unread => "its API did not answer",
        UncomparedReason::Probe => "it reads a probe, which only a live plan runs",
        UncomparedReason::Secret => "it reads a secret whose file has changed",
        UncomparedReason::File => "it names a file that only a live plan can compare",
        UncomparedReason::Unrendered => "its objects are known only live",
    }
}

fn counts(review: &Review) -> Option<String> {
    let actions = count_each(review.changes.iter().map(|change| change.action));
    let parts = Vec::from_iter(actions.iter().map(|(action, number)| format!("{number} to {}", action.as_str())));
    let has = |kind| review.changes.iter().flat_map(|change| &change.effects).any(|effect| effect.kind == kind);
    let dangers = [
        (review.changes.iter().any(Change::loses_data), "data loss"),
        (has(EffectKind::Eviction), "evictions"),
        (has(EffectKind::BlockedNode), "blocked nodes"),
    ];
    let dangers = Vec::from_iter(dangers.iter().filter(|(holds, _)| *holds).map(|(_, words)| *words)).join(" and ");
    let loss = if dangers.is_empty() { dangers } else { format!(", with {dangers}") };
    (!parts.is_empty()).then(|| format!("{}{loss}", parts.join(", ")))
}

/// Returns the "No changes" sentence, for a plan that has no [`summary`]. `title` is already quoted.
pub fn no_changes(review: &Review, title: &str, quote: Quote) -> String {
    match &review.base {
        _ if review.destroy => format!("No changes: there is nothing of {title} to destroy"),
        _ if !review.selection.is_all() => "No changes to the targets".to_owned(),
        Some(base) => format!("No changes to {title} since {}", quote(&base.reference)),
        None => format!("No changes: {title} matches its config"),
    }
}

/// Says which flags limit the plan, with up to `limit` values of each, and which environments it covers.
pub fn limits(review: &Review, limit: usize, quote_flag: Quote, quote: Quote) -> Vec<String> {
    let list = |names: &[String]| list_names(&Vec::from_iter(names.iter().map(String::as_str)), limit, quote);
    let sentence = |(flag, values): (&str, &[String])| {
        format!(
            "Limited by {} {} {}.",
            quote_flag(flag),
            if values == review.selection.excluded { "to all but" } else { "to" },
            list(values)
        )
    };
    let environments = &review.environments;
    let covered = (!environments.is_empty())
        .then(|| format!("Each address begins with its environment: {}.", list(environments)));
    covered.into_iter().chain(review.selection.flags().map(sentence)).collect()
}

/// Returns the caveat for `plan --base`, which compares two git revisions without a cluster.
pub fn offline(base: &Base, quote: Quote) -> String {
    format!(
        "This is an offline comparison with {} at {}. It saw no cluster, state or secret: drift, live values and \
         refusals are unknown, and each namespace is assumed to be one that egs created.",
        quote(&base.reference),
        quote(&base.short_commit())
    )
}

pub const READ_ONLY: &str = "This is a read-only plan. What is marked unverified had no dry run, so the server's \
                             defaults, refusals and replacements are unknown.";

/// Explains why a resource changes: its old and new chart version, its reasons, and whether its diff is only a preview
/// or had no dry run.
pub fn reasons(change: &Change, quote: Quote) -> String {
    let explained = change.reasons.iter().map(|reason| explain(*reason, change, quote));
    let version = change.version.iter().map(|VersionChange { from, to }| quote(&format!("{from} -> {to}")));
    let explained = version.chain(explained).chain(change.batch.map(batch));
    let marks = [(change.deferred, "preview"), (change.read_only, "unverified")];
    Vec::from_iter(explained.chain(marks.iter().filter(|(holds, _)| *holds).map(|(_, mark)| mark.to_string())))
        .join(", ")
}

fn batch(Batch { number, of, canary, soak_seconds }: Batch) -> String {
    let soak = if soak_seconds > 0 { format!(" after a soak of {}", age(soak_seconds)) } else { String::new() };
    format!("batch {number} of {of}{}{soak}", if canary { " (canary)" } else { "" })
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
        (Reason::Forget, _) => "listed under `forget`",
        (Reason::Gone, _) => "its cluster is gone",
        (Reason::New | Reason::Moved | Reason::Destroy, _) => reason.as_str(),
    }
    .to_owned()
}
