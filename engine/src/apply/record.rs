//! What the state should say of each resource.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use egs_state::{Memory, State, Status};

use crate::Value;
use crate::plan::{Decision, Plan};
use crate::provider::Facts;

/// Applies the plan's moves, and returns where each doomed record now stands.
pub(super) fn move_records(plan: &Plan, state: &mut State) -> Vec<String> {
    let mut renames: HashMap<&String, String> = plan.moves.iter().map(|(old, new)| (old, new.clone())).collect();
    let written = plan
        .world
        .graph
        .nodes
        .iter()
        .zip(&plan.nodes)
        .filter(|(_, planned)| matches!(planned.decision, Decision::Manage(_)));
    let wanted: HashSet<&str> =
        written.map(|(resource, _)| resource.address.as_str()).chain(plan.moves.values().map(String::as_str)).collect();
    // A record that is in another's way steps aside, unless it is removed first in any case.
    let replaced: HashSet<&String> =
        plan.doomed.iter().filter(|old| old.replaced_by.is_some()).map(|old| &old.address).collect();
    let arrivals: HashSet<&String> = plan.moves.values().collect();
    let doomed: HashSet<&String> = plan.doomed.iter().map(|old| &old.address).collect();
    for address in plan
        .state
        .resources
        .keys()
        .filter(|address| wanted.contains(address.as_str()) && !plan.moves.contains_key(*address))
    {
        if arrivals.contains(address) || (doomed.contains(address) && !replaced.contains(address)) {
            let free =
                (1..).map(|number| format!("{address}~{number}")).find(|spare| !state.resources.contains_key(spare));
            renames.extend(free.map(|free| (address, free)));
        }
    }
    let renamed = |address: &String| renames.get(address).unwrap_or(address).clone();
    let records = std::mem::take(&mut state.resources).into_iter().map(|(address, mut record)| {
        record.needs.iter_mut().chain(&mut record.remove_after).for_each(|address| *address = renamed(address));
        (renamed(&address), record)
    });
    state.resources = records.collect();
    plan.doomed.iter().map(|old| renamed(&old.address)).collect()
}

/// For each node, the recorded resources before it, found through those that have no record.
pub(super) fn stored_needs(plan: &Plan, state: &State) -> Vec<BTreeSet<String>> {
    let graph = &plan.world.graph;
    let recorded = |node: usize| match &plan.nodes[node].decision {
        Decision::Manage(proposal) => proposal.memory.is_some(),
        Decision::Leave | Decision::Blocked => state.resources.contains_key(graph.nodes[node].address.as_str()),
        _ => false,
    };
    let mut needs = vec![BTreeSet::new(); plan.nodes.len()];
    for node in graph.dag.sorted() {
        let mut own = BTreeSet::new();
        for first in graph.dag.prerequisites(node) {
            if recorded(first) {
                _ = own.insert(graph.nodes[first].address.to_string())
            } else {
                own.extend(needs[first].iter().cloned())
            }
        }
        needs[node] = own;
    }
    needs
}

pub(super) struct Recording<'a> {
    pub plan: &'a Plan,
    pub node: usize,
    pub needs: &'a BTreeSet<String>,
    pub facts: &'a Facts,
}

impl Recording<'_> {
    pub fn record(&self, status: Status, memory: Memory, outputs: &Value) -> egs_state::Resource {
        let graph = &self.plan.world.graph;
        let resource = &graph.nodes[self.node];
        let owner =
            |node: usize| if let Decision::Share(owner) = self.plan.nodes[node].decision { owner } else { node };
        let first = resource.meta.remove_after.iter().filter_map(|address| graph.position(address));
        let plain = outputs.entries().filter(|(_, value)| value.is_known() && !value.has_secret() && !value.is_null());
        egs_state::Resource {
            type_name: resource.spec.name.to_owned(),
            cluster: resource.meta.cluster.clone(),
            identity: resource.description.identity.clone(),
            status,
            protect: resource.meta.protect,
            implied: resource.implied,
            timeout_seconds: resource.timeout().as_secs().max(1),
            needs: self.needs.iter().cloned().collect(),
            remove_after: first
                .map(|node| graph.nodes[owner(node)].address.to_string())
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect(),
            provides: self.facts.provides.clone(),
            requires: self.facts.requires.clone(),
            outputs: plain.map(|(name, value)| (name.to_owned(), value.reveal())).collect::<BTreeMap<_, _>>(),
            memory,
        }
    }
}
