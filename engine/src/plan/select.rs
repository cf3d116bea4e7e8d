//! Selects the resources and clusters that a run includes, given `skip` and the targets. A "node" is the index of a
//! resource in the graph.

use std::collections::BTreeSet;

use egs_state::State;

use super::PlanOptions;
use super::connections::ClusterName;
use super::upstream::Purpose;
use crate::expr::{self, Read, Reference};
use crate::graph::{FactIndex, Graph};
use crate::{Address, Config, Diagnostic};

impl PlanOptions {
    pub(super) fn covers(&self, address: &Address) -> bool {
        self.targets.is_empty() || self.targets.iter().any(|target| address.is_within(target))
    }
}

/// Fails if a `--target` or `--replace` names nothing in the config or the state.
pub(super) fn check_addresses(graph: &Graph, state: &State, options: &PlanOptions) -> Result<(), Vec<Diagnostic>> {
    let configured = graph.nodes.iter().map(|resource| resource.address.clone());
    let known: BTreeSet<Address> =
        configured.chain(state.resources.keys().map(|address| address.as_str().into())).collect();
    let names: BTreeSet<&str> = known.iter().flat_map(|address| [address.as_str(), address.root()]).collect();
    let given = [("--target", &options.targets), ("--replace", &options.replace)];
    let errors: Vec<_> = given
        .into_iter()
        .flat_map(|(flag, names)| names.iter().map(move |name| (flag, name)))
        .filter(|(_, name)| !known.iter().any(|address| address.is_within(name)))
        .map(|(flag, name)| Diagnostic::unknown("resource", name, names.iter().copied()).within(flag))
        .collect();
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

fn output_reads(config: &Config, options: &PlanOptions) -> Vec<Read> {
    let outputs = config.outputs.iter().filter(|_| options.targets.is_empty() && !options.destroy);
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
        let is_targeted = options.covers(&resource.address) || extra.contains(&resource.address);
        !resource.meta.skip && is_targeted && (!resource.implied || !options.targets.is_empty())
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
        stack.extend(before.filter(|first| !nodes[*first].meta.skip && !nodes[node].meta.skip));
        stack.extend(
            graph.nodes[node]
                .references()
                .filter_map(|address| graph.position(&address))
                .filter(|first| !nodes[*first].meta.skip),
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
