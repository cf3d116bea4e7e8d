//! Schedules the nodes of a directed acyclic graph, so that each starts as soon as its own prerequisites are done.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::time::Duration;

use petgraph::Direction::{Incoming, Outgoing};
use petgraph::algo::has_path_connecting;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;

/// A directed acyclic graph whose nodes are numbered from 0. An edge leads from a prerequisite to its dependent.
pub(crate) struct Dag<E>(DiGraph<(), E>);

impl<E> Dag<E> {
    pub fn new(nodes: usize) -> Dag<E> {
        let mut graph = DiGraph::new();
        (0..nodes).for_each(|_| _ = graph.add_node(()));
        Dag(graph)
    }

    /// Adds an edge unless it would close a cycle, and returns whether the graph now has it. Essential edges must
    /// therefore be added first.
    pub fn order(&mut self, first: usize, then: usize, reason: E) -> bool {
        if self.prerequisites(then).any(|node| node == first) {
            return true;
        }
        let acyclic = !self.leads(then, first);
        if acyclic {
            self.0.add_edge(NodeIndex::new(first), NodeIndex::new(then), reason);
        }
        acyclic
    }

    pub fn leads(&self, from: usize, to: usize) -> bool {
        has_path_connecting(&self.0, NodeIndex::new(from), NodeIndex::new(to), None)
    }

    pub fn incoming(&self, node: usize) -> impl Iterator<Item = (usize, &E)> {
        self.0.edges_directed(NodeIndex::new(node), Incoming).map(|edge| (edge.source().index(), edge.weight()))
    }

    pub fn prerequisites(&self, node: usize) -> impl Iterator<Item = usize> {
        self.0.neighbors_directed(NodeIndex::new(node), Incoming).map(NodeIndex::index)
    }

    pub fn dependents(&self, node: usize) -> impl Iterator<Item = usize> {
        self.0.neighbors_directed(NodeIndex::new(node), Outgoing).map(NodeIndex::index)
    }

    pub fn edges(&self) -> impl Iterator<Item = (usize, usize, &E)> {
        self.0.raw_edges().iter().map(|edge| (edge.source().index(), edge.target().index(), &edge.weight))
    }

    /// Returns the nodes in topological order, breaking ties by number.
    pub fn sorted(&self) -> Vec<usize> {
        let mut waiting_for: Vec<usize> =
            (0..self.0.node_count()).map(|node| self.prerequisites(node).count()).collect();
        let mut ready: BinaryHeap<_> =
            (0..waiting_for.len()).filter(|node| waiting_for[*node] == 0).map(Reverse).collect();
        let mut sorted = Vec::new();
        while let Some(Reverse(node)) = ready.pop() {
            sorted.push(node);
            for next in self.dependents(node) {
                waiting_for[next] -= 1;
                ready.extend((waiting_for[next] == 0).then_some(Reverse(next)));
            }
        }
        sorted
    }
}

/// Decides which nodes may start. Nodes with a cost share a limited number of slots, and the one with the longest
/// remaining path goes first.
pub(crate) struct Schedule<'a, E> {
    dag: &'a Dag<E>,
    costs: Vec<Duration>,
    remaining_path: Vec<Duration>,
    waiting_for: Vec<usize>,
    free: Vec<usize>,
    limited: BinaryHeap<(Duration, Reverse<usize>)>,
    slots: usize,
    /// The edges that no longer hold a dependent back.
    released: HashSet<(usize, usize)>,
    /// The nodes that have started and are still working.
    running: HashSet<usize>,
}

impl<'a, E> Schedule<'a, E> {
    pub fn new(dag: &'a Dag<E>, costs: Vec<Duration>, slots: usize) -> Schedule<'a, E> {
        let mut remaining_path = costs.clone();
        for node in dag.sorted().into_iter().rev() {
            let after = dag.dependents(node).map(|next| remaining_path[next]).max();
            remaining_path[node] += after.unwrap_or_default();
        }
        let waiting_for: Vec<usize> = (0..costs.len()).map(|node| dag.prerequisites(node).count()).collect();
        let roots: Vec<usize> = (0..costs.len()).filter(|node| waiting_for[*node] == 0).collect();
        let mut schedule = Schedule {
            dag,
            costs,
            remaining_path,
            waiting_for,
            free: Vec::new(),
            limited: BinaryHeap::new(),
            slots: slots.max(1),
            released: HashSet::new(),
            running: HashSet::new(),
        };
        roots.into_iter().for_each(|node| schedule.enqueue(node));
        schedule
    }

    fn enqueue(&mut self, node: usize) {
        if self.costs[node].is_zero() {
            self.free.push(node)
        } else {
            self.limited.push((self.remaining_path[node], Reverse(node)))
        }
    }

    pub fn start(&mut self) -> Option<usize> {
        let node = self.free.pop().or_else(|| {
            let slots = self.slots.checked_sub(1)?;
            let (_, Reverse(node)) = self.limited.pop()?;
            self.slots = slots;
            Some(node)
        })?;
        self.running.insert(node);
        Some(node)
    }

    pub fn remaining_path(&self, node: usize) -> Duration {
        self.remaining_path[node]
    }

    /// Ends a node. If it failed, its dependents never start.
    pub fn finish(&mut self, node: usize, succeeded: bool) {
        self.free_slot(node);
        self.dag.dependents(node).filter(|_| succeeded).for_each(|next| self.release(node, next));
    }

    /// Frees the slot of a node that is still running but only waits.
    pub fn free_slot(&mut self, node: usize) {
        let was_running = self.running.remove(&node);
        self.slots += usize::from(was_running && !self.costs[node].is_zero());
    }

    /// Stops `next` from waiting for `node`, which may still be running.
    pub fn release(&mut self, node: usize, next: usize) {
        if self.released.insert((node, next)) {
            self.waiting_for[next] -= 1;
            if self.waiting_for[next] == 0 {
                self.enqueue(next);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_chain_starts_first_and_a_failure_holds_only_its_dependents() {
        let mut dag = Dag::new(4);
        assert!(dag.order(1, 2, ()) && dag.order(0, 3, ()));
        assert!(!dag.order(2, 1, ()));
        let mut schedule = Schedule::new(&dag, [2, 1, 5, 1].map(Duration::from_secs).into(), 1);
        assert_eq!((schedule.start(), schedule.start()), (Some(1), None));
        schedule.finish(1, false);
        assert_eq!(schedule.start(), Some(0));
        schedule.finish(0, true);
        assert_eq!(schedule.start(), Some(3));
        schedule.finish(3, true);
        assert_eq!(schedule.start(), None);
    }
}
