//! Finds the resources that a run with `--target` must also include, which shows only after the targets are planned. A
//! "fact" is a string, such as "this kind is served", that one resource provides and another requires.

use std::collections::{BTreeSet, HashMap, HashSet};

use egs_state::State;
use futures::stream::{self, StreamExt};

use super::matching::RecordMatch;
use super::{Decision, EvalContext, LookupResult, PlanOptions, Planned};
use crate::graph::RENDERS_AT_ONCE;
use crate::{Address, Diagnostic, Provider};

/// A cluster id, and a fact about that cluster.
type ClusterFact<'a> = (&'a str, &'a String);

/// The resources that were added to the user's targets.
#[derive(Default)]
pub(super) struct ExtraTargets {
    pub addresses: BTreeSet<Address>,
    pub warnings: Vec<Diagnostic>,
    /// The facts that each resource provides when rendered offline, cached so that none is rendered twice.
    rendered: HashMap<Address, Vec<String>>,
}

/// A run whose resources have been planned. A "node" is the index of a resource in its graph.
pub(super) struct Walked<'a> {
    pub eval: &'a EvalContext,
    pub nodes: &'a [Planned],
    pub active: &'a [bool],
    pub matches: &'a [RecordMatch],
    pub state: &'a State,
    pub options: &'a PlanOptions,
}

impl ExtraTargets {
    /// Adds the resources that provide what a change requires, and those whose work a change would undo. Returns
    /// whether any was added. A run without changes adds nothing and renders nothing.
    pub async fn extend(&mut self, run: &Walked<'_>, provider: &dyn Provider) -> bool {
        let (graph, before) = (&run.eval.graph, self.addresses.len());
        let address = |node: usize| graph.nodes[node].address.clone();
        let planned: HashSet<ClusterFact> =
            (0..run.nodes.len()).filter(|node| run.active[*node]).flat_map(|node| run.provided(node)).collect();
        let required = &run.of_changes(|planned| &planned.facts.requires) - &planned;
        let changed_facts = run.of_changes(|planned| &planned.facts.affects);
        let mut missing = &run.of_changes(missing_facts) - &planned;
        for node in run.left_out() {
            let (cluster_id, described) =
                (graph.cluster_ids[node].as_str(), &graph.nodes[node].description.facts.provides);
            let provided = Vec::from_iter(run.provided(node).chain(described.iter().map(|fact| (cluster_id, fact))));
            let is_undone =
                || run.undone_by(node, provider).iter().any(|fact| changed_facts.contains(&(cluster_id, fact)));
            if provided.iter().any(|fact| required.contains(fact)) || (!changed_facts.is_empty() && is_undone()) {
                self.addresses.insert(address(node));
            }
            provided.iter().for_each(|fact| _ = missing.remove(fact));
        }

        let cluster_ids: HashSet<&str> = missing.iter().map(|(cluster_id, _)| *cluster_id).collect();
        let nearby =
            Vec::from_iter(run.left_out().filter(|node| cluster_ids.contains(graph.cluster_ids[*node].as_str())));
        self.render(&nearby, run, provider).await;
        for node in nearby {
            let mut provided = self.rendered.get(&graph.nodes[node].address).into_iter().flatten();
            if provided.any(|fact| missing.contains(&(graph.cluster_ids[node].as_str(), fact))) {
                self.addresses.insert(address(node));
            }
        }
        self.addresses.len() > before
    }

    async fn render(&mut self, nodes: &[usize], run: &Walked<'_>, provider: &dyn Provider) {
        let resources = nodes.iter().map(|node| &run.eval.graph.nodes[*node]);
        let resources = Vec::from_iter(resources.filter(|resource| !self.rendered.contains_key(&resource.address)));
        let configs = Vec::from_iter(resources.iter().map(|resource| resource.to_config(resource.preview.clone())));
        let results = Vec::from_iter(configs.iter().map(|config| provider.discover_facts(config)));
        let results: Vec<_> = stream::iter(results).buffered(RENDERS_AT_ONCE).collect().await;
        for (resource, result) in resources.into_iter().zip(results) {
            let facts = result.unwrap_or_else(|failure| {
                let warning = format!(
                    "the targets lack something, and egs cannot tell whether {} provides it: {}",
                    resource.address, failure.diagnostic
                );
                self.warnings.push(Diagnostic::warning(warning).at(&resource.origin).help("if it does, target it too"));
                None
            });
            self.rendered.insert(resource.address.clone(), facts.unwrap_or_default().provides);
        }
    }
}

/// Returns the facts that a resource lacks. A deferred lookup may be waiting for any fact that it requires.
fn missing_facts(planned: &Planned) -> &Vec<String> {
    if matches!(planned.decision, Decision::Read(_)) { &planned.facts.requires } else { &planned.facts.missing }
}

impl<'a> Walked<'a> {
    /// Returns the nodes that are outside the run only because of the targets.
    fn left_out(&self) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).filter(|node| {
            let resource = &self.eval.graph.nodes[*node];
            !self.active[*node] && !self.options.skips(resource) && !resource.spec.reads_only
        })
    }

    /// Returns the facts that a node provides. For a node outside the run, they come from its state record.
    fn provided(&self, node: usize) -> impl Iterator<Item = ClusterFact<'a>> + use<'a> {
        let cluster_id = self.eval.graph.cluster_ids[node].as_str();
        self.nodes[node].facts.provides.iter().map(move |fact| (cluster_id, fact))
    }

    /// Collects `facts` from each node for which the apply has work.
    fn of_changes(&self, facts: fn(&Planned) -> &Vec<String>) -> HashSet<ClusterFact<'a>> {
        let has_work = |planned: &Planned| {
            planned.change().is_some() || matches!(planned.decision, Decision::Read(LookupResult::Deferred))
        };
        let changes = self.nodes.iter().zip(&self.eval.graph.cluster_ids).filter(|(planned, _)| has_work(planned));
        changes
            .flat_map(|(planned, cluster_id)| facts(planned).iter().map(move |fact| (cluster_id.as_str(), fact)))
            .collect()
    }

    fn undone_by(&self, node: usize, provider: &dyn Provider) -> Vec<String> {
        let record = self.matches[node].prior.as_ref().and_then(|address| self.state.resources.get(address));
        let handle = self.eval.connections.by_id(&self.eval.graph.cluster_ids[node]);
        record
            .zip(handle)
            .map(|(record, handle)| provider.undone_by(record, &handle.stack_record.key))
            .unwrap_or_default()
    }
}
