//! The order of a plan's changes, reduced to a graph that is small enough to draw. Each node is a group of identical
//! changes.

use std::collections::{BTreeSet, HashMap};

use super::groups::Group;

/// Returns the edges between groups, as `(earlier, later)` indexes into `groups`. The result has no cycle, and no edge
/// that other edges imply. `order` has such pairs for the plan's individual changes.
pub fn edges(groups: &[Group], order: &[(usize, usize)]) -> BTreeSet<(usize, usize)> {
    let members = groups.iter().enumerate().flat_map(|(at, group)| group.members.iter().map(move |it| (it.0, at)));
    let group_of: HashMap<usize, usize> = members.collect();
    let wanted = order.iter().filter_map(|(earlier, later)| Some((*group_of.get(earlier)?, *group_of.get(later)?)));
    let mut edges = BTreeSet::new();
    // Skip an edge that would close a cycle. The batches of a rollout form one group, which would otherwise wait for
    // itself.
    for (earlier, later) in BTreeSet::from_iter(wanted) {
        if !is_reachable(&edges, later, earlier) {
            edges.insert((earlier, later));
        }
    }
    for (earlier, later) in edges.clone() {
        edges.remove(&(earlier, later));
        if !is_reachable(&edges, earlier, later) {
            edges.insert((earlier, later));
        }
    }
    edges
}

/// Returns each group's column in the drawing: the length of the longest chain before it. A group that waits for
/// nothing is placed just before its nearest dependent.
pub fn depths(groups: usize, edges: &BTreeSet<(usize, usize)>) -> Vec<usize> {
    let mut depths = vec![0; groups];
    while let Some((earlier, later)) = edges.iter().find(|(earlier, later)| depths[*later] <= depths[*earlier]) {
        depths[*later] = depths[*earlier] + 1;
    }
    for start in Vec::from_iter((0..groups).filter(|group| depths[*group] == 0)) {
        depths[start] = edges.range((start, 0)..(start + 1, 0)).map(|(_, later)| depths[*later] - 1).min().unwrap_or(0);
    }
    depths
}

fn is_reachable(edges: &BTreeSet<(usize, usize)>, from: usize, to: usize) -> bool {
    let (mut seen, mut pending) = (BTreeSet::from([from]), vec![from]);
    while let Some(node) = pending.pop() {
        pending.extend(edges.range((node, 0)..(node + 1, 0)).map(|(_, next)| *next).filter(|next| seen.insert(*next)));
    }
    seen.contains(&to)
}
