//! The dependency graph of the config's resources and of those that they imply, such as namespaces. A "node" is an
//! index into [`Graph::nodes`].

mod facts;
mod outline;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

pub(crate) use facts::FactIndex;
pub use outline::{Outline, OutlineEdge, OutlineNode, outline};

use crate::config::Resource;
use crate::provider::Implied;
use crate::schedule::Dag;
use crate::{Address, Config, Diagnostic, Provider, Value};

/// How many resources are rendered offline at a time, to find what they provide and require.
pub(crate) const RENDERS_AT_ONCE: usize = 4;

/// Why one resource comes before another.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Edge {
    Needs,
    Reference,
    /// The first resource was added because the second one needs it.
    Implied,
    /// Both resources have the same identity. The first one that is enabled manages it.
    Duplicate,
    /// The first resource provides this fact, such as "this kind is served", and the second requires it.
    Fact(String),
    /// In this run only, the first resource changes something on which the plan of the second depends.
    Affects,
}

/// The cluster id, type and name that identify a resource, whatever its address.
pub(crate) type Identity = (String, String, String);

pub(crate) struct Graph {
    pub nodes: Vec<Arc<Resource>>,
    /// The id of each node's cluster. Two names for one cluster have the same id.
    pub cluster_ids: Vec<String>,
    pub dag: Dag<Edge>,
    /// For each node, the previous node with the same identity.
    pub duplicates: Vec<Option<usize>>,
    positions: HashMap<Address, usize>,
}

/// An implied resource that only planning could find, since it depends on what a cluster lacks.
pub(crate) struct Discovered {
    pub implied: Implied,
    pub users: Vec<Address>,
    pub needs: Vec<Address>,
}

impl Graph {
    pub fn build(
        config: &Config,
        provider: &dyn Provider,
        cluster_id: impl Fn(Option<&str>) -> String,
    ) -> Result<Graph, Vec<Diagnostic>> {
        Graph::build_with(&[], config, provider, cluster_id)
    }

    pub fn build_with(
        discovered: &[Discovered],
        config: &Config,
        provider: &dyn Provider,
        cluster_id: impl Fn(Option<&str>) -> String,
    ) -> Result<Graph, Vec<Diagnostic>> {
        let cluster_id = |resource: &Resource| cluster_id(resource.meta.cluster.as_deref());
        let (implied, users) = implied_resources(discovered, config, provider, &cluster_id)?;
        let first_written = implied.len();
        let nodes: Vec<_> = implied.into_iter().chain(config.resources.iter().cloned()).collect();
        let mut graph = Graph {
            cluster_ids: nodes.iter().map(|resource| cluster_id(resource)).collect(),
            dag: Dag::new(nodes.len()),
            duplicates: vec![None; nodes.len()],
            positions: nodes.iter().enumerate().map(|(node, resource)| (resource.address.clone(), node)).collect(),
            nodes,
        };
        for (implied, user) in users {
            graph.dag.order(implied, first_written + user, Edge::Implied);
        }

        for (node, resource) in graph.nodes.iter().enumerate() {
            let needs = resource.meta.needs.iter().map(|address| (address.clone(), Edge::Needs));
            for (address, edge) in needs.chain(resource.references().map(|address| (address, Edge::Reference))) {
                if let Some(first) = graph.positions.get(&address) {
                    graph.dag.order(*first, node, edge);
                }
            }
        }
        graph.link_duplicates(first_written);
        Ok(graph)
    }

    /// Chains the nodes of each identity. A node that defers to its duplicates goes last, unless they wait for it.
    fn link_duplicates(&mut self, first_written: usize) {
        let mut ends: HashMap<Identity, (usize, usize)> = HashMap::new();
        let mut nodes = Vec::from_iter((first_written..self.nodes.len()).chain(0..first_written));
        nodes.sort_by_key(|node| self.nodes[*node].defers_to_duplicates());
        for node in nodes {
            let Some(identity) = self.identity(node) else { continue };
            let (head, tail) = ends.entry(identity).or_insert((node, node));
            if *tail == node {
                continue;
            }
            if self.dag.order(*tail, node, Edge::Duplicate) {
                self.duplicates[node] = Some(std::mem::replace(tail, node));
            } else if self.dag.order(node, *head, Edge::Duplicate) {
                self.duplicates[std::mem::replace(head, node)] = Some(node);
            }
        }
    }

    pub fn position(&self, address: &Address) -> Option<usize> {
        self.positions.get(address).copied()
    }

    pub fn identity(&self, node: usize) -> Option<Identity> {
        let resource = &self.nodes[node];
        Some((self.cluster_ids[node].clone(), resource.spec.name.to_owned(), resource.description.identity.clone()?))
    }
}

/// The implied resources, and pairs of an index into them and the index of a resource in the config that needs it.
type ImpliedResources = (Vec<Arc<Resource>>, Vec<(usize, usize)>);

fn implied_resources(
    discovered: &[Discovered],
    config: &Config,
    provider: &dyn Provider,
    cluster_id: &impl Fn(&Resource) -> String,
) -> Result<ImpliedResources, Vec<Diagnostic>> {
    let certain = config.resources.iter().filter(|resource| resource.meta.when.is_empty());
    let provided: HashSet<(String, &String)> = certain
        .flat_map(|resource| resource.description.facts.provides.iter().map(|fact| (cluster_id(resource), fact)))
        .collect();
    let (mut added, mut users, mut positions) = (Vec::new(), Vec::new(), HashMap::new());
    let resources = || config.resources.iter().enumerate();
    let described = resources().flat_map(|(user, it)| it.description.implied.iter().map(move |it| (user, it, &[][..])));
    let discovered = discovered.iter().flat_map(|found| {
        let users = resources().filter(|(_, resource)| found.users.contains(&resource.address));
        users.map(|(user, _)| (user, &found.implied, &found.needs[..]))
    });
    for (user, implied, needs) in described.chain(discovered) {
        let key = (cluster_id(&config.resources[user]), &implied.fact);
        if provided.contains(&key) {
            continue;
        }
        let position = *positions.entry(key).or_insert(added.len());
        if position == added.len() {
            let mut resource = implied_resource(&config.resources[user], implied, provider)?;
            resource.meta.needs = needs.to_vec();
            added.push(Arc::new(resource));
        }
        users.push((position, user));
    }
    Ok((added, users))
}

fn implied_resource(user: &Resource, implied: &Implied, provider: &dyn Provider) -> Result<Resource, Vec<Diagnostic>> {
    let spec = provider.types().iter().find(|spec| spec.name == implied.type_name);
    let spec = spec
        .ok_or_else(|| Diagnostic::error(format!("the provider implies the unknown type `{}`", implied.type_name)))?;
    let cluster = user.meta.cluster.as_deref().unwrap_or_default();
    let mut resource = Resource {
        address: Address::from(spec.name).instance(&format!("{cluster}/{}", implied.name)),
        spec,
        meta: Default::default(),
        inputs: implied.inputs.clone(),
        until: Value::NULL,
        dir: user.dir.clone(),
        implied: true,
        built_in: None,
        node: crate::yaml::Node::literal(Value::NULL, &user.origin),
        origin: user.origin.clone(),
        arguments: None,
        preview: implied.inputs.clone(),
        description: Resource::empty_description(),
    };
    (resource.meta.cluster, resource.meta.timeout) = (user.meta.cluster.clone(), user.meta.timeout);
    resource.description = provider
        .describe(&resource.to_config(implied.inputs.clone()))
        .map_err(|failures| failures.into_iter().map(|failure| user.explain(failure)).collect::<Vec<_>>())?;
    Ok(resource)
}
