//! Handles `--replace`, with which the user asks for resources to be recreated.

use std::collections::HashSet;

use super::matching::RecordMatch;
use super::{Decision, PlanOptions, Planned, PlannedRemoval};
use crate::graph::Graph;
use crate::{Diagnostic, Reason};

/// Returns the graph nodes that `name` covers. Implied resources are left out because they are not in the config, and
/// lookups because they own nothing.
fn named<'a>(graph: &'a Graph, name: &'a str) -> impl Iterator<Item = usize> + 'a {
    (0..graph.nodes.len()).filter(move |node| {
        let resource = &graph.nodes[*node];
        resource.address.matches(name) && !resource.implied && !resource.spec.reads_only
    })
}

/// Marks the named resources for recreation. It works on state records, so naming one of several resources with the
/// same identity recreates what they share.
pub(super) fn mark(graph: &Graph, active: &[bool], matches: &mut [RecordMatch], options: &PlanOptions) {
    let nodes = options.replace.iter().flat_map(|name| named(graph, name)).filter(|node| active[*node]);
    let records: HashSet<String> = nodes.filter_map(|node| matches[node].prior.clone()).collect();
    for (matched, _) in matches.iter_mut().zip(active).filter(|(_, active)| **active) {
        if matched.prior.as_ref().is_some_and(|address| records.contains(address)) {
            matched.recreate(Reason::Requested);
        }
    }
}

/// Returns an error for each `--replace` that would do nothing, since the user would otherwise believe that it had
/// worked.
pub(super) fn ineffective(
    graph: &Graph,
    nodes: &[Planned],
    matches: &[RecordMatch],
    removals: &[PlannedRemoval],
    options: &PlanOptions,
) -> Vec<Diagnostic> {
    let is_planned = |node: usize| !matches!(nodes[node].decision, Decision::Disabled | Decision::Skipped);
    let idle = options.replace.iter().filter(|name| !named(graph, name).any(is_planned)).map(|name| {
        let (why, help) = match named(graph, name).next() {
            None => ("is a lookup, is only implied, or has left the config", "name a resource that the config manages"),
            Some(_) => ("is skipped, switched off or outside the targets", "include it in the run, or drop the flag"),
        };
        Diagnostic::error(format!("`{name}` {why}")).help(help)
    });
    let is_held = |node: &usize| {
        matches[*node].recreate_reason == Some(Reason::Requested)
            && matches!(nodes[*node].decision, Decision::Manage(_))
            && removals.iter().all(|old| old.replaced_by != Some(*node))
    };
    let held = (0..nodes.len()).filter(is_held).map(|node| {
        let resource = &graph.nodes[node];
        Diagnostic::error(format!("`{}` is shared with a resource that this run leaves as it is", resource.address))
            .at(&resource.origin)
            .help("stop skipping that resource, or add it to --target")
    });
    idle.chain(held).map(|error| error.within("--replace")).collect()
}
