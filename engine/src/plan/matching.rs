//! Matches the records in the state to the resources in the config.
//!
//! A record matches by identity (cluster, type and name) first, then by address, and then by config digest, which is a
//! digest of the inputs of a resource that has no identity. A "node" is the index of a resource in the graph.

use std::collections::{BTreeMap, HashMap, HashSet};

use egs_state::State;

use super::connections::recorded_cluster_id;
use super::{Decision, PlanOptions, Planned};
use crate::Reason;
use crate::graph::{Graph, Identity};

/// The records that one resource of the config was matched to.
#[derive(Default)]
pub(crate) struct RecordMatch {
    /// The address of the resource's own record.
    pub prior: Option<String>,
    /// The address of the record of a different resource, which this one replaces.
    pub replaces: Option<String>,
    /// Set if `replaces` is the resource's own record, which is removed and recreated for this reason.
    pub recreate_reason: Option<Reason>,
}

impl RecordMatch {
    pub fn recreate(&mut self, reason: Reason) {
        *self = RecordMatch { prior: None, replaces: self.prior.take(), recreate_reason: Some(reason) };
    }
}

/// Returns the match for each node.
pub(crate) fn match_records(graph: &Graph, state: &State) -> Vec<RecordMatch> {
    let identity = |record: &egs_state::Resource| {
        Some((recorded_cluster_id(state, record).to_owned(), record.type_name.clone(), record.identity.clone()?))
    };
    let by_identity: HashMap<Identity, &String> =
        state.resources.iter().filter_map(|(address, record)| Some((identity(record)?, address))).collect();
    let identified: Vec<Option<&String>> =
        (0..graph.nodes.len()).map(|node| by_identity.get(&graph.identity(node)?).copied()).collect();
    let mut taken: HashSet<&String> = identified.iter().flatten().copied().collect();
    let mut at_address: Vec<Option<&String>> = vec![None; graph.nodes.len()];
    // An explicit `moved_from` is matched first, so that it wins over a new resource at the old address.
    for explicit in [true, false] {
        for (node, resource) in graph.nodes.iter().enumerate() {
            let settled = state.resources.contains_key(resource.address.as_str());
            let address =
                if explicit { resource.meta.moved_from.as_ref().filter(|_| !settled) } else { Some(&resource.address) };
            if at_address[node].is_none() && !resource.spec.reads_only {
                let found = address.and_then(|address| state.resources.get_key_value(address.as_str()));
                at_address[node] = found.map(|(address, _)| address).filter(|address| taken.insert(address));
            }
        }
    }
    let is_new = |node: &usize| identified[*node].is_none() && at_address[*node].is_none();
    let newcomers: Vec<usize> = (0..graph.nodes.len()).filter(is_new).collect();
    for node in newcomers.into_iter().filter(|node| graph.nodes[*node].description.identity.is_none()) {
        let resource = &graph.nodes[node];
        let config_digests = [resource.config_digest(), resource.config_digest_v1()];
        let unmatched = state.resources.iter().filter(|(address, record)| {
            record.identity.is_none()
                && record.type_name == resource.spec.name
                && recorded_cluster_id(state, record) == graph.cluster_ids[node]
                && !taken.contains(address)
        });
        let mut alike = unmatched.filter(|(address, record)| {
            let is_alike = record.config_digest.is_some() && config_digests.contains(&record.config_digest);
            (is_alike || is_nested(address, resource.address.as_str()))
                && instances(address).eq(instances(resource.address.as_str()))
        });
        if let (Some((address, _)), None) = (alike.next(), alike.next()) {
            at_address[node] = Some(address);
            taken.insert(address);
        }
    }
    let matched = |node: usize| {
        let resource = &graph.nodes[node];
        let continues = |address: &&String| {
            let record = &state.resources[*address];
            let members: HashSet<&String> = resource.description.facts.provides.iter().collect();
            let overlaps = members.is_empty() || record.provides.iter().any(|fact| members.contains(fact));
            let loose = (resource.spec.identity_may_change && overlaps)
                || record.identity.is_none()
                || resource.description.identity.is_none();
            loose
                && record.type_name == resource.spec.name
                && recorded_cluster_id(state, record) == graph.cluster_ids[node]
        };
        let prior = identified[node].or(at_address[node].filter(continues));
        let replaces = at_address[node].filter(|address| Some(*address) != prior).cloned();
        RecordMatch { prior: prior.cloned(), replaces, recreate_reason: None }
    };
    (0..graph.nodes.len()).map(matched).collect()
}

/// Whether one address equals the other, moved into a module.
fn is_nested(a: &str, b: &str) -> bool {
    [(a, b), (b, a)].iter().any(|(long, short)| long.strip_suffix(short).is_some_and(|module| module.ends_with('/')))
}

/// Returns the `for_each` keys in an address. They must match too, since two instances may have the same digest and
/// read different values.
fn instances(address: &str) -> impl Iterator<Item = &str> {
    address.split('[').skip(1).filter_map(|rest| rest.split(']').next())
}

/// What the run does with the records that resources of the config were matched to. Records are named by address.
#[derive(Default)]
pub(super) struct RecordPlan {
    /// The records that remain.
    pub kept: HashSet<String>,
    /// The kept records that the config lists under `forget`.
    pub forgotten: HashSet<String>,
    /// The kept records that this run writes again, so that their stored `provides` and `requires` no longer count.
    pub rewritten: HashSet<String>,
    /// The records whose resource in the config is targeted, even if the record has another address.
    pub targeted: HashSet<String>,
    /// The records that the config protects, each with the node that protects it.
    pub protected: HashMap<String, usize>,
    /// The new address of each moved record, by its old address.
    pub moves: BTreeMap<String, String>,
    /// The replaced records, each with the node that replaces it.
    pub replaced: HashMap<String, usize>,
    /// The replaced records that are recreated with the same identity, each with the reason.
    pub recreated: HashMap<String, Reason>,
    /// For each node, whether its resource exists after this run.
    pub survives: Vec<bool>,
}

pub(super) fn plan_records(
    graph: &Graph,
    nodes: &[Planned],
    matches: &[RecordMatch],
    state: &State,
    options: &PlanOptions,
) -> RecordPlan {
    let mut record_plan = RecordPlan { survives: vec![false; nodes.len()], ..RecordPlan::default() };
    let (managed, rest): (Vec<usize>, Vec<usize>) =
        (0..nodes.len()).partition(|node| matches!(nodes[*node].decision, Decision::Manage(_)));
    for node in managed.into_iter().chain(rest) {
        let (resource, matched) = (&graph.nodes[node], &matches[node]);
        if options.selection.covers(resource.as_candidate()) {
            record_plan.targeted.extend(matched.prior.iter().chain(&matched.replaces).cloned());
        }
        record_plan
            .protected
            .extend(matched.prior.clone().filter(|_| resource.meta.protect).map(|prior| (prior, node)));
        let left_alone = match nodes[node].decision {
            Decision::Skipped if options.destroy && !options.skips(resource) => continue,
            Decision::Skipped | Decision::Blocked => true,
            Decision::Manage(_) => false,
            Decision::Disabled | Decision::Share(_) | Decision::Read(_) => continue,
        };
        record_plan.survives[node] = true;
        record_plan.recreated.extend(matched.replaces.clone().zip(matched.recreate_reason));
        // A preview without objects cannot say what it requires, so the requirements in its record still count.
        let lacks_facts = nodes[node].change().is_some_and(|change| change.deferred && change.objects.is_empty());
        record_plan.rewritten.extend(matched.prior.clone().filter(|_| !left_alone && !lacks_facts));
        let stays_put = left_alone && (options.destroy || matched.replaces.is_some());
        if let Some(prior) = &matched.prior
            && record_plan.kept.insert(prior.clone())
            && prior != resource.address.as_str()
            && !stays_put
        {
            record_plan.moves.insert(prior.clone(), resource.address.to_string());
        }
        match &matched.replaces {
            Some(old) if left_alone => _ = record_plan.kept.insert(old.clone()),
            Some(old) if matched.prior.is_none() && nodes[node].change().is_some() => {
                _ = record_plan.replaced.insert(old.clone(), node)
            }
            _ => {}
        }
    }
    // A record that matched a disabled resource turns out only now to occupy a new resource's address.
    for (node, resource) in graph
        .nodes
        .iter()
        .enumerate()
        .filter(|(node, _)| nodes[*node].change().is_some() && matches[*node].prior.is_none())
    {
        let address = resource.address.as_str();
        if state.resources.contains_key(address)
            && !record_plan.kept.contains(address)
            && matches[node].replaces.is_none()
        {
            record_plan.replaced.entry(address.to_owned()).or_insert(node);
        }
    }
    let excluded = state.resources.iter().filter(|(address, record)| {
        options.excludes_record(address, record) && !record_plan.replaced.contains_key(*address)
    });
    record_plan.kept.extend(excluded.map(|(address, _)| address.clone()));
    record_plan
}
