//! Computes the dependencies that each state record stores, so that the resource can be removed in the right order
//! after it has left the config. A "node" is the index of a resource in the graph.

use std::collections::{BTreeSet, HashSet};

use egs_state::State;

use crate::graph::Edge;
use crate::plan::{Decision, Plan};

/// The dependencies and the protection to store for one node.
#[derive(Clone, Default)]
pub(super) struct Links {
    /// The nearest prerequisites that have a state record. Prerequisites without one, such as lookups, are looked
    /// through.
    pub needs: BTreeSet<usize>,
    pub remove_after: BTreeSet<usize>,
    pub protect: bool,
}

/// Returns the links of each node. Where nodes share an identity, the one that manages it gets the `protect` and
/// `remove_after` of all.
pub(super) fn links(plan: &Plan, state: &State) -> Vec<Links> {
    let graph = &plan.eval.graph;
    let recorded = |node: usize| match &plan.nodes[node].decision {
        Decision::Manage(response) => response.provider_data.is_some(),
        Decision::Skipped | Decision::Blocked => state.resources.contains_key(graph.nodes[node].address.as_str()),
        _ => false,
    };
    let mut links = vec![Links::default(); plan.nodes.len()];
    for (node, resource) in graph.nodes.iter().enumerate() {
        let owner = owner(plan, node);
        links[owner].protect |= resource.meta.protect;
        links[owner].remove_after.extend(removed_first(plan, node).filter(|first| recorded(*first) && *first != owner));
    }
    let goes_first: HashSet<usize> = links.iter().flat_map(|links| links.remove_after.iter().copied()).collect();
    for node in graph.dag.sorted() {
        let mut needs = BTreeSet::new();
        // An `Affects` edge orders only this run, so it is not stored, unless a requirement was later inferred for the
        // same pair.
        let lasts = |(first, edge): &(usize, &Edge)| {
            **edge != Edge::Affects
                || plan.inferred.iter().any(|(supplier, user, _)| (supplier, *user) == (first, node))
        };
        for (first, _) in graph.dag.incoming(node).filter(lasts) {
            needs.extend(recorded(first).then_some(first));
            // A prerequisite that is removed before this node cannot keep its own prerequisites waiting, so they are
            // stored here too.
            if !recorded(first) || goes_first.contains(&first) {
                needs.extend(&links[first].needs);
            }
        }
        links[node].needs = needs;
    }
    links
}

fn owner(plan: &Plan, node: usize) -> usize {
    if let Decision::Share(owner) = plan.nodes[node].decision { owner } else { node }
}

/// Returns a node's `remove_after`. A lookup in that list stands for the last resources that it waits for within its
/// own module.
fn removed_first(plan: &Plan, node: usize) -> impl Iterator<Item = usize> {
    let graph = &plan.eval.graph;
    let mut stack: Vec<usize> =
        graph.nodes[node].meta.remove_after.iter().filter_map(|address| graph.position(address)).collect();
    let (named, mut seen, mut found) = (stack.clone(), HashSet::new(), Vec::new());
    while let Some(next) = stack.pop() {
        let resource = &graph.nodes[next];
        if !seen.insert(next) {
            continue;
        }
        if !resource.spec.reads_only {
            found.push(next);
            continue;
        }
        let written = graph.dag.incoming(next).filter(|(_, edge)| matches!(edge, Edge::Needs | Edge::Reference));
        let is_near = |first: &usize| {
            resource.address.module().is_none_or(|module| graph.nodes[*first].address.is_within(module))
        };
        stack.extend(written.map(|(first, _)| first).filter(is_near));
    }
    let is_last = |first: &usize| found.iter().all(|other| other == first || !graph.dag.leads(*first, *other));
    let chosen: Vec<usize> = found.iter().copied().filter(|first| named.contains(first) || is_last(first)).collect();
    chosen.into_iter().map(|first| owner(plan, first))
}
