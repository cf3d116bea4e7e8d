//! The part of a stack that a run is limited to.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Address, Diagnostic};

/// The values of `--target`, `--tag`, `--cluster` and `--exclude`. A resource is selected if it matches one value of
/// each of the first three that is given, and no value of the last. Saved plans contain this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub targets: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excluded: Vec<String>,
}

/// What a selection looks at in a resource. A resource that is only in the state has no tags.
#[derive(Clone, Copy)]
pub(crate) struct Candidate<'a> {
    pub address: &'a Address,
    pub tags: &'a [String],
    pub cluster: Option<&'a str>,
}

impl Selection {
    pub fn is_all(&self) -> bool {
        *self == Selection::default()
    }

    /// Returns each flag that is given, with its values.
    pub fn flags(&self) -> impl Iterator<Item = (&'static str, &[String])> {
        let Selection { targets, tags, clusters, excluded } = self;
        let all = [("--target", targets), ("--tag", tags), ("--cluster", clusters), ("--exclude", excluded)];
        all.into_iter().filter(|(_, values)| !values.is_empty()).map(|(flag, values)| (flag, &values[..]))
    }

    pub(crate) fn covers(&self, candidate: Candidate<'_>) -> bool {
        let allows = |given: &[String], fits: &dyn Fn(&String) -> bool| given.is_empty() || given.iter().any(fits);
        allows(&self.targets, &|target| candidate.address.matches(target))
            && allows(&self.tags, &|tag| candidate.tags.contains(tag))
            && allows(&self.clusters, &|cluster| candidate.cluster == Some(cluster))
            && !self.excludes(candidate)
    }

    /// Whether the resource must stay as it is, even if a selected one needs it.
    pub(crate) fn excludes(&self, candidate: Candidate<'_>) -> bool {
        let is_elsewhere = |cluster| !self.clusters.is_empty() && self.clusters.iter().all(|it| it != cluster);
        self.excluded.iter().any(|pattern| candidate.address.matches(pattern))
            || candidate.cluster.is_some_and(is_elsewhere)
    }

    /// Returns an error for each value that matches none of `all`, or else one if nothing is selected.
    pub(crate) fn check(&self, all: &[Candidate<'_>]) -> Vec<Diagnostic> {
        let unknown = |what, flag, given: &[String], known: BTreeSet<&str>| {
            let missing = given.iter().filter(|name| !known.contains(name.as_str()));
            Vec::from_iter(missing.map(|name| Diagnostic::unknown(what, name, known.iter().copied()).within(flag)))
        };
        let mut errors = [
            unmatched("--target", &self.targets, all),
            unmatched("--exclude", &self.excluded, all),
            unknown("tag", "--tag", &self.tags, all.iter().flat_map(|it| it.tags).map(String::as_str).collect()),
            unknown("cluster", "--cluster", &self.clusters, all.iter().filter_map(|it| it.cluster).collect()),
        ]
        .concat();
        if errors.is_empty() && !self.is_all() && !all.iter().any(|candidate| self.covers(*candidate)) {
            let flags = Vec::from_iter(self.flags().map(|(flag, _)| flag)).join(" and ");
            errors.push(
                Diagnostic::error(format!("no resource is left by {flags}"))
                    .help("a resource must match each kind of flag that is given"),
            );
        }
        errors
    }
}

/// Returns an error for each of `patterns` that matches no address.
pub(crate) fn unmatched(flag: &str, patterns: &[String], all: &[Candidate<'_>]) -> Vec<Diagnostic> {
    let names = || BTreeSet::from_iter(all.iter().flat_map(|it| [it.address.as_str(), it.address.root()]));
    let missing = patterns.iter().filter(|pattern| !all.iter().any(|it| it.address.matches(pattern)));
    missing.map(|pattern| Diagnostic::unknown("resource", pattern, names()).within(flag)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_an_address_or_what_contains_it() {
        let cases = [
            ("worker[west]/release", "worker", true),
            ("worker[west]/release", "worker[w*]", true),
            ("worker[west]/release", "*/release", true),
            ("worker[west]/release", "worker[**]", true),
            ("worker[west]/release", "w?rker", true),
            ("worker[east]/release", "worker[w*]", false),
            ("workers", "worker", false),
            ("workerw", "worker[w*]", false),
            ("ray-operator", "ray-*", true),
            ("kuberay-operator", "ray-*", false),
        ];
        for (address, pattern, expected) in cases {
            assert_eq!(Address::from(address).matches(pattern), expected, "{address} and {pattern}");
        }
    }
}
