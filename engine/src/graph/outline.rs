//! The dependency graph as far as it is known without a cluster, for `egs graph`.

use futures::stream::{self, StreamExt};

use super::{Edge, FactIndex, Graph, RENDERS_AT_ONCE};
use crate::{Address, Config, Diagnostic, Provider};

pub struct Outline {
    pub nodes: Vec<OutlineNode>,
    pub edges: Vec<OutlineEdge>,
    pub warnings: Vec<Diagnostic>,
}

pub struct OutlineNode {
    pub address: Address,
    pub type_name: &'static str,
    pub cluster: Option<String>,
}

/// An edge from `first` to `then`, which are indices into [`Outline::nodes`].
pub struct OutlineEdge {
    pub first: usize,
    pub then: usize,
    /// What egs inferred the edge from, such as a required kind. It is `None` for `needs` and references.
    pub inferred: Option<String>,
}

pub async fn outline(config: &Config, provider: &dyn Provider) -> Result<Outline, Vec<Diagnostic>> {
    let Graph { nodes, cluster_ids, mut dag, .. } =
        Graph::build(config, provider, |cluster| cluster.unwrap_or_default().to_owned())?;
    let results = stream::iter(&nodes).map(async |resource| match resource.meta.skip {
        true => Ok(None),
        false => provider.discover_facts(&resource.to_config(resource.preview.clone())).await,
    });
    let (mut facts, mut warnings) = (Vec::new(), Vec::new());
    for (resource, result) in nodes.iter().zip(results.buffered(RENDERS_AT_ONCE).collect::<Vec<_>>().await) {
        let discovered = result.unwrap_or_else(|failure| {
            let message = format!("some edges of {} may be missing: {}", resource.address, failure.diagnostic);
            warnings.push(Diagnostic::warning(message).at(&resource.origin));
            None
        });
        facts.push(discovered.unwrap_or_else(|| resource.description.facts.clone()));
    }
    let mut index = FactIndex::default();
    (0..nodes.len()).for_each(|node| index.add(node, &cluster_ids[node], &facts[node]));
    for node in 0..nodes.len() {
        for (supplier, fact) in index.providers_for(node, &cluster_ids[node], &facts[node]) {
            dag.order(supplier.node, node, Edge::Fact(fact.to_owned()));
        }
    }
    let mut edges: Vec<_> = dag
        .edges()
        .map(|(first, then, edge)| {
            let inferred = match edge {
                // Only a plan adds `Affects` edges.
                Edge::Needs | Edge::Reference | Edge::Affects => None,
                Edge::Implied => Some(nodes[first].spec.name.to_owned()),
                Edge::Duplicate => Some("shared".to_owned()),
                Edge::Fact(fact) => Some(fact.clone()),
            };
            OutlineEdge { first, then, inferred }
        })
        .collect();
    edges.sort_by_key(|edge| (edge.first, edge.then));
    let nodes = nodes.iter().map(|resource| OutlineNode {
        address: resource.address.clone(),
        type_name: resource.spec.name,
        cluster: resource.meta.cluster.clone(),
    });
    Ok(Outline { nodes: nodes.collect(), edges, warnings })
}
