//! Finds the resources that egs must add because planning found them missing, namely the namespaces of objects. A
//! "fact" is a string, such as that a namespace exists, that one resource provides and others require.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use egs_state::{State, Status};

use super::{Planned, recorded_cluster_id};
use crate::Provider;
use crate::graph::{Discovered, Edge, FactIndex, Graph};
use crate::provider::EffectKind;

/// Adds an implied resource to `discovered` for each missing fact that has one, and returns whether any was added.
///
/// Only what is missing is added, so a plan without changes makes no extra reads, and egs never owns what already
/// existed. Later plans have no node for the resource, and keep its state record as long as another resource requires
/// it.
pub(super) fn discover(
    graph: &Graph,
    nodes: &[Planned],
    index: &FactIndex,
    state: &State,
    provider: &dyn Provider,
    discovered: &mut Vec<Discovered>,
) -> bool {
    let unfinished = state.resources.values().filter(|record| record.implied && record.status == Status::Incomplete);
    let unfinished: HashSet<(&str, &String)> = unfinished
        .flat_map(|record| record.provides.iter().map(|fact| (recorded_cluster_id(state, record), fact)))
        .collect();
    let mut users: BTreeMap<(&str, &String), BTreeSet<usize>> = BTreeMap::new();
    for (node, planned) in nodes.iter().enumerate().filter(|(_, planned)| planned.change().is_some()) {
        let (cluster_id, facts) = (graph.cluster_ids[node].as_str(), &planned.facts);
        let resumed = facts.requires.iter().filter(|fact| unfinished.contains(&(cluster_id, *fact)));
        for fact in facts.missing.iter().chain(resumed).filter(|fact| !index.is_provided(cluster_id, fact)) {
            users.entry((cluster_id, fact)).or_default().insert(node);
        }
    }
    // A hook may create the namespace, and a built-in module leaves to its operators whatever it does not create
    // itself.
    let may_create_it = |node: &usize| {
        let mut effects = nodes[*node].change().into_iter().flat_map(|change| &change.effects);
        graph.nodes[*node].built_in.is_some() || effects.any(|effect| effect.kind == EffectKind::Hook)
    };
    let addresses = |nodes: BTreeSet<usize>| nodes.into_iter().map(|node| graph.nodes[node].address.clone()).collect();
    let describe = |((_, fact), users): ((&str, &String), BTreeSet<usize>)| {
        let implied = provider.implied_by(fact).filter(|_| !users.iter().any(may_create_it))?;
        Some(Discovered { implied, needs: addresses(shared_prerequisites(graph, &users)), users: addresses(users) })
    };
    let is_new =
        |new: &Discovered| !discovered.iter().any(|old| old.implied.fact == new.implied.fact && old.users == new.users);
    let new = Vec::from_iter(users.into_iter().filter_map(describe).filter(is_new));
    let has_grown = !new.is_empty();
    discovered.extend(new);
    has_grown
}

/// Returns the prerequisites that all `users` share. The implied resource goes after them, since one of them may create
/// it in a way that egs cannot see. This delays no user, because each waits for them already.
fn shared_prerequisites(graph: &Graph, users: &BTreeSet<usize>) -> BTreeSet<usize> {
    let prerequisites = |user: &usize| {
        let lasting =
            graph.dag.incoming(*user).filter(|(first, edge)| **edge != Edge::Affects && !graph.nodes[*first].implied);
        BTreeSet::from_iter(lasting.map(|(first, _)| first))
    };
    users.iter().map(prerequisites).reduce(|all, one| &all & &one).unwrap_or_default()
}
