//! Resources whose plan depends on what another resource's step will change.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Planned;
use crate::graph::{Edge, Graph};

/// For each prober, the nodes that were put before it and the facts that they were put there for. It only grows, and
/// each link is an edge of the graph. So planning ends, and a walk decides each bringer before its prober.
#[derive(Default)]
pub(super) struct Probes(BTreeMap<usize, BTreeSet<(usize, String)>>);

impl Probes {
    /// Puts whoever brings a fact before whoever probes it. Says whether that calls for another walk.
    pub fn link(&mut self, graph: &mut Graph, nodes: &[Planned]) -> bool {
        let mut bringers: HashMap<(&str, &String), Vec<usize>> = HashMap::new();
        for (node, planned) in nodes.iter().enumerate() {
            for fact in brought(planned) {
                bringers.entry((&graph.places[node], fact)).or_default().push(node);
            }
        }
        let mut grew = false;
        for (prober, planned) in nodes.iter().enumerate() {
            for fact in BTreeSet::from_iter(&planned.facts.probes) {
                for bringer in bringers.get(&(graph.places[prober].as_str(), fact)).into_iter().flatten() {
                    if *bringer != prober && graph.dag.order(*bringer, prober, Edge::Probe) {
                        grew |= self.0.entry(prober).or_default().insert((*bringer, fact.clone()));
                    }
                }
            }
        }
        grew
    }

    /// Sorted. The nodes before `prober` must be decided.
    pub fn coming(&self, prober: usize, nodes: &[Planned]) -> Vec<String> {
        let facts: BTreeSet<&String> = self.holding(prober, nodes).map(|(_, fact)| fact).collect();
        facts.into_iter().cloned().collect()
    }

    /// Each bringer, with a prober that counts on it.
    pub fn awaited(&self, nodes: &[Planned]) -> Vec<(usize, usize)> {
        let pairs = |prober: &usize| {
            let prober = *prober;
            self.holding(prober, nodes).map(move |(bringer, _)| (*bringer, prober))
        };
        self.0.keys().flat_map(pairs).collect()
    }

    /// A bringer that was planned again may no longer bring what it was linked for.
    fn holding(&self, prober: usize, nodes: &[Planned]) -> impl Iterator<Item = &(usize, String)> {
        self.0.get(&prober).into_iter().flatten().filter(|(bringer, fact)| brought(&nodes[*bringer]).contains(fact))
    }
}

fn brought(planned: &Planned) -> &[String] {
    if planned.intent().is_some() { &planned.facts.brings } else { &[] }
}
