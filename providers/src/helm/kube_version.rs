//! Helps to render a chart whose `Chart.yaml` has a `kubeVersion` constraint. Only Helm evaluates the constraint.

use std::collections::BTreeSet;

use egs_engine::Diagnostic;

/// Whether Helm refused the chart because of its `kubeVersion`.
pub(crate) fn is_incompatible(error: &Diagnostic) -> bool {
    error.message().contains("chart requires kubeVersion")
}

/// Returns the versions of Kubernetes that may satisfy the constraint, newest first. An allowed range always holds one of
/// the versions that the constraint names, or a neighbour of one.
pub(super) fn candidates(constraint: &str) -> Vec<String> {
    let mut versions = BTreeSet::new();
    for word in constraint.split(|it: char| !it.is_ascii_digit() && it != '.') {
        let mut numbers = word.split('.').map(|number| number.parse::<u32>().ok());
        let (Some(Some(major)), Some(Some(minor))) = (numbers.next(), numbers.next()) else { continue };
        let patch = numbers.next().flatten().unwrap_or(0);
        let neighbours = [(minor.saturating_sub(1), 0), (minor, patch.saturating_add(1)), (minor.saturating_add(1), 0)];
        versions.extend(neighbours.into_iter().chain([(minor, patch)]).map(|(minor, patch)| (major, minor, patch)));
    }
    versions.into_iter().rev().map(|(major, minor, patch)| format!("{major}.{minor}.{patch}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_candidates_surround_each_bound() {
        assert_eq!(candidates("<1.30.0-0"), ["1.31.0", "1.30.1", "1.30.0", "1.29.0"]);
        assert_eq!(candidates("~1.25.x"), ["1.26.0", "1.25.1", "1.25.0", "1.24.0"]);
        assert!(candidates("*").is_empty());
    }
}
