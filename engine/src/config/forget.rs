//! A config's `forget`, which lists resources that leave the state without being deleted.

use super::Resource;
use super::scope::Scope;
use crate::schema::Shape;
use crate::yaml::Node;
use crate::{Address, Diagnostic, Span, Value, nearest};

/// The addresses under `forget`, each with its location.
pub(crate) struct ForgetList(Vec<(String, Span)>);

impl ForgetList {
    pub(super) fn read(root: &Node, scope: &Scope, resources: &[Resource], errors: &mut Vec<Diagnostic>) -> ForgetList {
        let Some(node) = root.get("forget") else { return ForgetList(Vec::new()) };
        let patterns = scope.fixed(root, "forget", Shape::List(&Shape::Text), errors);
        let span = |at: usize| node.items().get(at).unwrap_or(node).span.clone();
        let patterns = patterns.items().iter().filter_map(Value::to_text).enumerate();
        let list = Vec::from_iter(patterns.map(|(at, pattern)| (pattern, span(at))));
        for (pattern, span) in &list {
            errors.extend(resources.iter().find(|resource| resource.address.matches(pattern)).map(|resource| {
                Diagnostic::error(format!("`{}` is under `forget`, and is still in the config", resource.address))
                    .at(span)
                    .help("take it out of `resources`, or the next plan would adopt it again")
            }));
        }
        ForgetList(list)
    }

    pub fn contains(&self, address: &Address) -> bool {
        self.0.iter().any(|(pattern, _)| address.matches(pattern))
    }

    /// Returns an error for each entry that matches none of `known` and nearly names one of `removed`. That misspelling
    /// would delete what it was meant to keep.
    pub fn misspellings(&self, known: &[Address], removed: &[Address]) -> Vec<Diagnostic> {
        let error = |(pattern, span): &(String, Span)| {
            let near = nearest(pattern, removed.iter().flat_map(|address| [address.as_str(), address.root()]))?;
            let error = format!("`forget` names `{pattern}`, which is unknown, and this plan would remove `{near}`");
            Some(
                Diagnostic::error(error)
                    .at(span)
                    .help("correct the name, or take it off the list if it is forgotten already"),
            )
        };
        self.0.iter().filter(|(pattern, _)| !known.iter().any(|it| it.matches(pattern))).filter_map(error).collect()
    }
}
