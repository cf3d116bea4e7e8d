//! Orders a resource after another one whose step changes what its plan depends on, such as a Secret that its pods
//! read. The two are matched by facts, which are strings: one lists the fact in `affects`, and the other in
//! `affected_by`.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Planned;
use crate::graph::{Edge, Graph};

/// For each affected node, the nodes that were ordered before it, each with the fact that it changes.
///
/// The map only grows, so planning terminates. Each link is also an edge of the graph, so a cause is always planned
/// before the node that it affects.
#[derive(Default)]
pub(super) struct AffectedNodes(BTreeMap<usize, BTreeSet<(usize, String)>>);

impl AffectedNodes {
    /// Orders each node that changes a fact before the nodes that it affects. Returns whether a new link calls for
    /// planning again.
    pub fn link(&mut self, graph: &mut Graph, nodes: &[Planned]) -> bool {
        let mut causes: HashMap<(&str, &String), Vec<usize>> = HashMap::new();
        for (node, planned) in nodes.iter().enumerate() {
            for fact in changed_facts(planned) {
                causes.entry((&graph.cluster_ids[node], fact)).or_default().push(node);
            }
        }
        let mut grew = false;
        for (affected, planned) in nodes.iter().enumerate() {
            for fact in BTreeSet::from_iter(&planned.facts.affected_by) {
                for cause in causes.get(&(graph.cluster_ids[affected].as_str(), fact)).into_iter().flatten() {
                    if *cause != affected && graph.dag.order(*cause, affected, Edge::Affects) {
                        grew |= self.0.entry(affected).or_default().insert((*cause, fact.clone()));
                    }
                }
            }
        }
        grew
    }

    /// Returns the facts that earlier steps change for this node, sorted. The nodes before it must have been planned.
    pub fn changing_facts(&self, affected: usize, nodes: &[Planned]) -> Vec<String> {
        let facts: BTreeSet<&String> = self.active_links(affected, nodes).map(|(_, fact)| fact).collect();
        facts.into_iter().cloned().collect()
    }

    /// Returns pairs of a cause and a node whose plan relies on its change.
    pub fn awaited(&self, nodes: &[Planned]) -> Vec<(usize, usize)> {
        let pairs = |affected: &usize| {
            let affected = *affected;
            self.active_links(affected, nodes).map(move |(cause, _)| (*cause, affected))
        };
        self.0.keys().flat_map(pairs).collect()
    }

    /// Returns the node's links that still apply. A cause that was planned again may no longer change the fact.
    fn active_links(&self, affected: usize, nodes: &[Planned]) -> impl Iterator<Item = &(usize, String)> {
        self.0.get(&affected).into_iter().flatten().filter(|(cause, fact)| changed_facts(&nodes[*cause]).contains(fact))
    }
}

fn changed_facts(planned: &Planned) -> &[String] {
    if planned.change().is_some() { &planned.facts.affects } else { &[] }
}
