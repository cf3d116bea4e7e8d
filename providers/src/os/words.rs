//! Lists in notes.

const MOST_NAMED: usize = 8;

/// The first `most` names, and how many more there are.
pub(crate) fn some_of(names: Vec<String>, most: usize) -> String {
    let more = names.len().saturating_sub(most);
    let named = names[..names.len() - more].join(", ");
    if more == 0 { named } else { format!("{named} and {more} more") }
}

/// `None` for no names.
pub(crate) fn listed(title: &str, names: Vec<String>) -> Option<String> {
    (!names.is_empty()).then(|| format!("{title}: {}", some_of(names, MOST_NAMED)))
}
