//! Formats lists of names for messages, and shortens long ones.

const MAX_NAMED: usize = 8;

/// Joins the first `most` names with commas, and adds how many more there are.
pub(crate) fn join_limited(names: Vec<String>, most: usize) -> String {
    let more = names.len().saturating_sub(most);
    let named = names[..names.len() - more].join(", ");
    if more == 0 { named } else { format!("{named} and {more} more") }
}

/// Returns `title: a, b, c`, or `None` if there are no names.
pub(crate) fn listed(title: &str, names: Vec<String>) -> Option<String> {
    (!names.is_empty()).then(|| format!("{title}: {}", join_limited(names, MAX_NAMED)))
}
