//! What speaks against a plan, and can be judged only once every resource is decided.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Decision, Planned, World};
use crate::Diagnostic;
use crate::graph::Graph;

/// The providers' objections that nothing coming has withdrawn.
pub(super) fn raised(world: &World, nodes: &mut [Planned]) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    for (node, Planned { decision, inputs, .. }) in nodes.iter_mut().enumerate() {
        if let Decision::Manage(proposal) = decision {
            errors.extend(proposal.objections.drain(..).map(|failure| world.explain(node, inputs, failure)));
        }
    }
    errors
}

/// One error for each pair of resources that own the same, since two releases of one chart may share hundreds.
pub(super) fn shared_objects(graph: &Graph, nodes: &[Planned]) -> Vec<Diagnostic> {
    const MOST_NAMED: usize = 5;
    let mut owners = HashMap::new();
    let mut shared: BTreeMap<(usize, usize), BTreeSet<&str>> = BTreeMap::new();
    for (node, planned) in nodes.iter().enumerate() {
        for object in &planned.facts.owns {
            let first = *owners.entry((&graph.places[node], object)).or_insert(node);
            if first != node && graph.identity(node).is_none_or(|identity| Some(identity) != graph.identity(first)) {
                shared.entry((first, node)).or_default().insert(object);
            }
        }
    }
    let error = |((first, second), objects): ((usize, usize), BTreeSet<&str>)| {
        let (first, second) = (&graph.nodes[first], &graph.nodes[second]);
        let mut named = Vec::from_iter(objects.iter().copied().take(MOST_NAMED)).join(", ");
        if objects.len() > MOST_NAMED {
            named += &format!(" and {} more", objects.len() - MOST_NAMED);
        }
        Diagnostic::error(format!("`{}` and `{}` both own {named}", first.address, second.address))
            .at(&second.origin)
            .also(&first.origin, "the other one")
            .help("each would undo the other's changes; leave it to one of them, or give it another name in one")
    };
    shared.into_iter().map(error).collect()
}
