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
pub(super) struct Probes(BTreeMap<usize, BTreeSet<(usize, String)>>);

impl Probes {
    /// Orders each node that changes a fact before the nodes that it affects. Returns whether a new link calls for
    /// planning again.
    pub fn link(&mut self, graph: &mut Graph, nodes: &[Planned]) -> bool {
        let mut bringers: HashMap<(&str, &String), Vec<usize>> = HashMap::new();
        for (node, planned) in nodes.iter().enumerate() {
            for fact in brought(planned) {
                bringers.entry((&graph.places[node], fact)).or_default().push(node);
            }
        }
        let mut grew = false;
        for (prober, planned) in nodes.iter().enumerate() {
            for fact in BTreeSet::from_iter(&planned.facts.affected_by) {
                for bringer in bringers.get(&(graph.places[prober].as_str(), fact)).into_iter().flatten() {
                    if *bringer != prober && graph.dag.order(*bringer, prober, Edge::Probe) {
                        grew |= self.0.entry(prober).or_default().insert((*bringer, fact.clone()));
                    }
                }
            }
        }
        grew
    }

    /// Returns the facts that earlier steps change for this node, sorted. The nodes before it must have been planned.
    pub fn changing_facts(&self, prober: usize, nodes: &[Planned]) -> Vec<String> {
        let facts: BTreeSet<&String> = self.holding(prober, nodes).map(|(_, fact)| fact).collect();
        facts.into_iter().cloned().collect()
    }

    /// Returns pairs of a cause and a node whose plan relies on its change.
    pub fn awaited(&self, nodes: &[Planned]) -> Vec<(usize, usize)> {
        let pairs = |prober: &usize| {
            let prober = *prober;
            self.holding(prober, nodes).map(move |(bringer, _)| (*bringer, prober))
        };
        self.0.keys().flat_map(pairs).collect()
    }

    /// Returns the node's links that still apply. A cause that was planned again may no longer change the fact.
    fn holding(&self, prober: usize, nodes: &[Planned]) -> impl Iterator<Item = &(usize, String)> {
        self.0.get(&prober).into_iter().flatten().filter(|(bringer, fact)| brought(&nodes[*bringer]).contains(fact))
    }
}

fn brought(planned: &Planned) -> &[String] {
    if planned.change().is_some() { &planned.facts.affects } else { &[] }
}
