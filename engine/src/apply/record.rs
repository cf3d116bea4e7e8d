//! Builds and moves state records, which are the resources' entries in the state. A "node" is the index of a resource
//! in the graph.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use egs_state::{ProviderData, State, Status};

use super::links::Links;
use crate::Value;
use crate::plan::{Decision, Plan};
use crate::provider::Facts;

/// Applies the plan's moves to `state`, and returns the new address of each record that is to be removed.
pub(super) fn move_records(plan: &Plan, state: &mut State) -> Vec<String> {
    let mut renames: HashMap<&String, String> = plan.moves.iter().map(|(old, new)| (old, new.clone())).collect();
    let nodes = &plan.eval.graph.nodes;
    let managed = (0..nodes.len()).filter(|node| matches!(plan.nodes[*node].decision, Decision::Manage(_)));
    let replaced = plan.removals.iter().filter_map(|old| Some((old.replaced_by?, &old.address)));
    // The address that a node writes to may hold only its own record or the one that it replaces. Any other record is
    // moved aside.
    let in_place: HashSet<&String> = managed
        .clone()
        .filter_map(|node| Some((node, plan.records[node].as_ref()?)))
        .chain(replaced)
        .filter(|(node, address)| nodes[*node].address.as_str() == *address)
        .map(|(_, address)| address)
        .collect();
    let wanted = managed.map(|node| nodes[node].address.as_str()).chain(plan.moves.values().map(String::as_str));
    for (address, _) in wanted.filter_map(|address| plan.state.resources.get_key_value(address)) {
        if !in_place.contains(address) && !plan.moves.contains_key(address) {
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
    plan.removals.iter().map(|old| renamed(&old.address)).collect()
}

pub(super) struct RecordBuilder<'a> {
    pub plan: &'a Plan,
    pub node: usize,
    pub links: &'a Links,
    pub facts: &'a Facts,
}

impl RecordBuilder<'_> {
    pub fn record(&self, status: Status, provider_data: ProviderData, outputs: &Value) -> egs_state::Resource {
        let graph = &self.plan.eval.graph;
        let resource = &graph.nodes[self.node];
        let addresses = |nodes: &BTreeSet<usize>| {
            let sorted: BTreeSet<String> = nodes.iter().map(|node| graph.nodes[*node].address.to_string()).collect();
            sorted.into_iter().collect()
        };
        let plain = outputs.entries().filter(|(_, value)| value.is_known() && !value.has_secret() && !value.is_null());
        egs_state::Resource {
            type_name: resource.spec.name.to_owned(),
            cluster: resource.meta.cluster.clone(),
            identity: resource.description.identity.clone(),
            config_digest: resource.config_digest(),
            status,
            protect: self.links.protect,
            implied: resource.implied,
            timeout_seconds: resource.timeout().as_secs().max(1),
            needs: addresses(&self.links.needs),
            remove_after: addresses(&self.links.remove_after),
            provides: self.facts.provides.clone(),
            requires: self.facts.requires.clone(),
            outputs: plain.map(|(name, value)| (name.to_owned(), value.reveal())).collect::<BTreeMap<_, _>>(),
            provider_data,
        }
    }
}

/// Adds the dependencies, provided and required facts, and outputs of `before` to `record`. Until a change has
/// finished, the resource may still have the old ones.
pub(super) fn keep_previous_links(record: &mut egs_state::Resource, before: &egs_state::Resource) {
    let lists = [
        (&mut record.needs, &before.needs),
        (&mut record.provides, &before.provides),
        (&mut record.requires, &before.requires),
    ];
    for (now, before) in lists {
        let present: HashSet<String> = now.iter().cloned().collect();
        now.extend(before.iter().filter(|link| !present.contains(*link)).cloned());
    }
    record.outputs.clone_from(&before.outputs);
}
