//! Orders the changes of an offline comparison. Remaining resources follow the new graph, and removed ones follow the
//! old graph in reverse.

use std::collections::{BTreeSet, HashMap};

use super::pairing::Pair;
use crate::graph::{FactIndex, Graph};
use crate::provider::Facts;
use crate::schedule::Dag;

/// A graph, and what each of its nodes provides and requires.
type GraphWithFacts<'a> = (&'a Graph, &'a [Facts]);

pub(super) fn index(graph: &Graph, facts: &[Facts]) -> FactIndex {
    let mut index = FactIndex::default();
    facts.iter().enumerate().for_each(|(node, facts)| index.add(node, &graph.cluster_ids[node], facts));
    index
}

pub(super) fn order(old: Option<GraphWithFacts>, new: GraphWithFacts, changed: &[&Pair]) -> Vec<(usize, usize)> {
    let pairs = || changed.iter().enumerate();
    let remaining = pairs().filter_map(|(change, pair)| Some((pair.new?.node, change)));
    let removed =
        pairs().filter(|(_, pair)| pair.new.is_none()).filter_map(|(change, pair)| Some((pair.old?.node, change)));
    let mut order = among(&forwards(new), remaining.collect());
    order.extend(old.map(|old| among(&backwards(old), removed.collect())).unwrap_or_default());
    order.into_iter().collect()
}

fn forwards((graph, facts): GraphWithFacts) -> Dag<()> {
    let (mut dag, index) = (Dag::new(graph.nodes.len()), index(graph, facts));
    graph.dag.edges().for_each(|(first, then, _)| _ = dag.order(first, then, ()));
    for (node, resource) in graph.nodes.iter().enumerate() {
        let batch = resource.meta.follows.iter().filter_map(|address| graph.position(address));
        let suppliers = index.providers_for(node, &graph.cluster_ids[node], &facts[node]);
        batch
            .chain(suppliers.iter().map(|(supplier, _)| supplier.node))
            .for_each(|first| _ = dag.order(first, node, ()));
    }
    dag
}

fn backwards((graph, facts): GraphWithFacts) -> Dag<()> {
    let mut dag = Dag::new(graph.nodes.len());
    for (node, resource) in graph.nodes.iter().enumerate() {
        let removed_first = resource.meta.remove_after.iter().filter_map(|address| graph.position(address));
        removed_first.for_each(|first| _ = dag.order(first, node, ()));
    }
    forwards((graph, facts)).edges().for_each(|(first, then, _)| _ = dag.order(then, first, ()));
    dag
}

/// Returns the order among the changes. `changes` maps each changed node to the index of its change.
fn among(dag: &Dag<()>, changes: HashMap<usize, usize>) -> BTreeSet<(usize, usize)> {
    let (mut nearest, mut order) = (HashMap::<usize, BTreeSet<usize>>::new(), BTreeSet::new());
    for node in dag.sorted() {
        let mut before: BTreeSet<usize> = dag.prerequisites(node).flat_map(|first| nearest[&first].clone()).collect();
        if let Some(then) = changes.get(&node) {
            order.extend(std::mem::replace(&mut before, [*then].into()).into_iter().map(|first| (first, *then)));
        }
        nearest.insert(node, before);
    }
    order
}
