//! Selects the resources and clusters that a run includes, given `skip` and the selection. A "node" is the index of a
//! resource in the graph.

use std::collections::BTreeSet;

use egs_state::State;

use super::PlanOptions;
use super::connections::ClusterName;
use super::upstream::Purpose;
use crate::config::Resource;
use crate::expr::{self, Read, Reference};
use crate::graph::{FactIndex, Graph};
use crate::selection::{self, Candidate};
use crate::{Address, Config, Diagnostic};

impl PlanOptions {
    /// Whether the run leaves the resource as it is, even if another one needs it.
    pub(super) fn skips(&self, resource: &Resource) -> bool {
        resource.meta.skip || self.selection.excludes(resource.as_candidate())
    }

    pub(super) fn covers_record(&self, address: &str, record: &egs_state::Resource) -> bool {
        self.selection.covers(candidate(&address.into(), record))
    }

    pub(super) fn excludes_record(&self, address: &str, record: &egs_state::Resource) -> bool {
        self.selection.excludes(candidate(&address.into(), record))
    }
}

fn candidate<'a>(address: &'a Address, record: &'a egs_state::Resource) -> Candidate<'a> {
    Candidate { address, tags: &[], cluster: record.cluster.as_deref() }
}

/// Fails if the selection or a `--replace` names nothing in the config or the state.
pub(super) fn check_addresses(graph: &Graph, state: &State, options: &PlanOptions) -> Result<(), Vec<Diagnostic>> {
    let addresses = Vec::from_iter(state.resources.keys().map(|address| Address::from(address.as_str())));
    let recorded = addresses.iter().zip(state.resources.values()).map(|(address, record)| candidate(address, record));
    let all = Vec::from_iter(graph.nodes.iter().map(|resource| resource.as_candidate()).chain(recorded));
    let errors = [options.selection.check(&all), selection::unmatched("--replace", &options.replace, &all)].concat();
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

fn output_reads(config: &Config, options: &PlanOptions) -> Vec<Read> {
    let outputs = config.outputs.iter().filter(|_| options.selection.is_all() && !options.destroy);
    outputs.flat_map(|(_, value)| expr::reads(value)).collect()
}

/// Returns for each node whether the run includes it: the targets, the `extra` ones, and all that they depend on. A
/// skipped resource is included only if it is a lookup that something reads.
pub(super) fn wanted(graph: &Graph, config: &Config, options: &PlanOptions, extra: &BTreeSet<Address>) -> Vec<bool> {
    let nodes = &graph.nodes;
    let mut index = FactIndex::default();
    (0..nodes.len()).for_each(|node| index.add(node, &graph.cluster_ids[node], &nodes[node].description.facts));
    let read = |reads: Vec<Read>| {
        let positions = reads.into_iter().filter_map(|read| match read.reference {
            Reference::Outputs(address) => graph.position(&address),
            _ => None,
        });
        positions.filter(|node| nodes[*node].spec.reads_only).collect::<Vec<_>>()
    };
    let is_root = |node: &usize| {
        let resource = &nodes[*node];
        let is_targeted = options.selection.covers(resource.as_candidate()) || extra.contains(&resource.address);
        !options.skips(resource)
            && is_targeted
            && (!resource.implied || !options.selection.targets.is_empty() || extra.contains(&resource.address))
    };
    let mut stack: Vec<usize> = (0..nodes.len()).filter(is_root).chain(read(output_reads(config, options))).collect();
    let mut wanted = vec![false; nodes.len()];
    while let Some(node) = stack.pop() {
        if std::mem::replace(&mut wanted[node], true) {
            continue;
        }
        let suppliers = index.providers_for(node, &graph.cluster_ids[node], &nodes[node].description.facts);
        let before = graph.dag.prerequisites(node).chain(suppliers.iter().map(|(supplier, _)| supplier.node));
        // A skipped chart's namespace is skipped with it, unless another resource needs it.
        stack.extend(before.filter(|first| !options.skips(&nodes[*first]) && !options.skips(&nodes[node])));
        stack.extend(
            graph.nodes[node]
                .references()
                .filter_map(|address| graph.position(&address))
                .filter(|first| !options.skips(&nodes[*first])),
        );
        stack.extend(read(nodes[node].reads()));
    }
    wanted
}

/// Returns what each node's outputs are used for. This matters only for lookups.
pub(super) fn purposes(graph: &Graph, active: &[bool]) -> Vec<Purpose> {
    let mut purposes = vec![Purpose::Display; active.len()];
    let read_by = |node: usize| graph.nodes[node].references().filter_map(|address| graph.position(&address));
    let planned = || (0..active.len()).filter(|node| active[*node] && !graph.nodes[*node].meta.skip);
    let mut spread = |mut stack: Vec<usize>, purpose: Purpose| {
        while let Some(node) = stack.pop() {
            if graph.nodes[node].spec.reads_only && std::mem::replace(&mut purposes[node], purpose) != purpose {
                stack.extend(read_by(node));
            }
        }
    };
    spread(planned().chain(planned().flat_map(read_by)).collect(), Purpose::Input);
    let conditions = (0..active.len()).filter(|node| active[*node]).flat_map(|node| &graph.nodes[node].meta.when);
    let deciding =
        conditions.flat_map(|(condition, _)| expr::reads(condition)).filter_map(|read| match read.reference {
            Reference::Outputs(address) => graph.position(&address),
            _ => None,
        });
    spread(deciding.collect(), Purpose::Condition);
    purposes
}

/// Returns the clusters that the wanted resources are on, or whose `server` they read.
pub(super) fn clusters(
    graph: &Graph,
    wanted: &[bool],
    config: &Config,
    options: &PlanOptions,
) -> BTreeSet<ClusterName> {
    let resources = || graph.nodes.iter().zip(wanted).filter(|(_, wanted)| **wanted).map(|(resource, _)| resource);
    let reads = resources().flat_map(|resource| resource.reads()).chain(output_reads(config, options));
    let servers = reads.filter_map(|read| match read.reference {
        Reference::Server(cluster) => Some(Some(cluster)),
        _ => None,
    });
    resources().map(|resource| resource.meta.cluster.clone()).chain(servers).collect()
}
