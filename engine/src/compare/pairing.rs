//! Pairs the resources of a config's old revision with those of the new one, by the same rules that match state records
//! to resources.

use std::collections::{HashMap, HashSet};

use egs_state::{ProviderData, State, Status};

use super::sources::{self, Sources};
use crate::config::Resource;
use crate::graph::Graph;
use crate::plan::matching;
use crate::provider::Facts;
use crate::{Address, Config, Diagnostic, Provider};

/// One revision of the config.
pub(super) struct Revision<'a> {
    pub config: &'a Config,
    pub graph: Graph,
    sources: HashMap<Address, Sources>,
}

/// One resource in one revision.
#[derive(Clone, Copy)]
pub(super) struct RevisionNode<'a> {
    revision: &'a Revision<'a>,
    pub node: usize,
}

/// One resource in both revisions. At least one of `old` and `new` is set.
pub(super) struct Pair<'a> {
    pub old: Option<RevisionNode<'a>>,
    pub new: Option<RevisionNode<'a>>,
    /// The new resource, or the old one if there is no new one.
    subject: RevisionNode<'a>,
    /// The old resource's cluster, under its name in the new revision.
    pub old_cluster: String,
    pub is_replaced: bool,
    pub is_gone: bool,
    pub is_forgotten: bool,
    pub was_skipped: bool,
    /// Whether the new revision protects the old resource, which it can do even if it no longer contains it.
    pub is_protected: bool,
}

impl<'a> Revision<'a> {
    pub fn of(config: &'a Config, provider: &dyn Provider) -> Result<Revision<'a>, Vec<Diagnostic>> {
        let graph = Graph::build(config, provider, |cluster| cluster.unwrap_or_default().to_owned())?;
        Ok(Revision { config, graph, sources: sources::of(config) })
    }

    pub fn described_facts(&self) -> Vec<Facts> {
        self.graph.nodes.iter().map(|resource| resource.description.facts.clone()).collect()
    }

    /// Returns the resources that are not read-only. Of several with the same identity, only the first is returned.
    fn managed(&self) -> impl Iterator<Item = RevisionNode<'_>> {
        let is_managed =
            |node: &usize| !self.graph.nodes[*node].spec.reads_only && self.graph.duplicates[*node].is_none();
        (0..self.graph.nodes.len()).filter(is_managed).map(|node| RevisionNode { revision: self, node })
    }
}

impl<'a> RevisionNode<'a> {
    pub fn resource(self) -> &'a Resource {
        &self.revision.graph.nodes[self.node]
    }

    pub fn sources(self) -> &'a Sources {
        const NONE: &Sources = &Sources::new();
        self.revision.sources.get(&self.resource().address).unwrap_or(NONE)
    }

    /// Whether `config` lists the resource under `forget`. An implied resource is forgotten along with any of its users.
    fn is_forgotten_by(self, config: &Config) -> bool {
        let graph = &self.revision.graph;
        let users = graph.dag.dependents(self.node).filter(|_| self.resource().implied);
        users.chain([self.node]).any(|node| config.forget.contains(&graph.nodes[node].address))
    }

    /// Whether the resource is skipped. An implied resource is skipped if all of its users are.
    fn is_skipped(self) -> bool {
        let graph = &self.revision.graph;
        let is_unused = || graph.dag.dependents(self.node).all(|user| graph.nodes[user].meta.skip);
        self.resource().meta.skip || (self.resource().implied && is_unused())
    }
}

impl Pair<'_> {
    pub fn subject(&self) -> &Resource {
        self.subject.resource()
    }

    /// Returns a warning about this resource. It points only into the new revision, since the user's files do not hold
    /// the old one.
    pub fn warning(&self, text: String) -> Diagnostic {
        let warning = Diagnostic::warning(text).within(&self.subject().address);
        self.new.iter().fold(warning, |warning, new| warning.at(&new.resource().origin))
    }
}

pub(super) fn pairs<'a>(old: Option<&'a Revision<'a>>, new: &'a Revision<'a>) -> Vec<Pair<'a>> {
    let olds: Vec<RevisionNode> = old.into_iter().flat_map(Revision::managed).collect();
    let by_address: HashMap<&str, RevisionNode> =
        olds.iter().map(|old| (old.resource().address.as_str(), *old)).collect();
    let mut state = State::new(String::new(), String::new());
    state.resources.extend(olds.iter().map(|old| (old.resource().address.to_string(), record(*old, new.config))));
    let matches = matching::match_records(&new.graph, &state);
    let pair = |old: Option<RevisionNode<'a>>, subject, present: bool| {
        let old_cluster = old.and_then(|old| renamed_cluster(old, new.config)).unwrap_or_default();
        let is_gone = new.config.clusters.get(&old_cluster).is_some_and(|cluster| cluster.gone);
        let was_skipped = old.is_some_and(RevisionNode::is_skipped);
        let is_protected = (present && RevisionNode::resource(subject).meta.protect)
            || old.is_some_and(|old| new.config.protection_of(old.resource().address.as_str(), &state).is_some());
        let is_forgotten = !present && RevisionNode::is_forgotten_by(subject, new.config);
        let new = present.then_some(subject);
        Pair { old, new, subject, old_cluster, is_replaced: false, is_gone, is_forgotten, was_skipped, is_protected }
    };

    let (mut pairs, mut claimed) = (Vec::new(), HashSet::new());
    for current in new.managed() {
        let matched = &matches[current.node];
        let address = matched.prior.as_ref().or(matched.replaces.as_ref());
        let found = pair(address.and_then(|address| by_address.get(address.as_str())).copied(), current, true);
        claimed.extend(found.old.filter(|_| !found.is_gone).map(|old| old.node));
        pairs.push(match () {
            () if current.is_skipped() => continue,
            () if found.is_gone => Pair { old: None, is_gone: false, was_skipped: false, ..found },
            () => Pair { is_replaced: found.old.is_some() && matched.prior.is_none(), ..found },
        });
    }
    pairs.extend(olds.iter().filter(|old| !claimed.contains(&old.node)).map(|old| pair(Some(*old), *old, false)));
    pairs
}

pub(super) fn check_forget_list(pairs: &[Pair<'_>], new: &Config) -> Result<(), Vec<Diagnostic>> {
    let address = |pair: &Pair| Some(pair.old?.resource().address.clone());
    let removed = pairs.iter().filter(|pair| pair.new.is_none() && !pair.is_forgotten).filter_map(address);
    let errors = new.forget.misspellings(&Vec::from_iter(pairs.iter().filter_map(address)), &Vec::from_iter(removed));
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

/// Returns the name of the resource's cluster in the new revision. A cluster counts as renamed if its name is dropped
/// and another one has the same context.
fn renamed_cluster(old: RevisionNode, new: &Config) -> Option<String> {
    let (name, before) = (old.resource().meta.cluster.as_ref()?, &old.revision.config.clusters);
    let dropped = before.get(name).filter(|_| !new.clusters.contains_key(name));
    let successor = dropped.and_then(|was| new.clusters().find(|now| now.is_reached_as(was)));
    Some(successor.map_or(name, |cluster| &cluster.name).clone())
}

/// Builds the state record that an apply of the old revision would have written, as far as matching needs it.
fn record(old: RevisionNode, new: &Config) -> egs_state::Resource {
    let resource = old.resource();
    egs_state::Resource {
        type_name: resource.spec.name.to_owned(),
        cluster: renamed_cluster(old, new),
        identity: resource.description.identity.clone(),
        config_digest: resource.config_digest(),
        status: Status::Applied,
        protect: resource.meta.protect,
        implied: resource.implied,
        timeout_seconds: 0,
        needs: Vec::new(),
        remove_after: Vec::new(),
        provides: resource.description.facts.provides.clone(),
        requires: Vec::new(),
        outputs: Default::default(),
        provider_data: ProviderData::default(),
    }
}
