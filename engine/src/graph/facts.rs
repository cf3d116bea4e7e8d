//! An index of the resources that provide and require each fact, per cluster. A fact is a string, such as "this kind is
//! served", from which the order of resources is inferred.

use std::collections::{HashMap, HashSet};

use crate::provider::Facts;

#[derive(Default)]
pub(crate) struct FactIndex {
    providers: HashMap<String, Vec<FactProvider>>,
    required: HashSet<String>,
}

/// A graph node that provides a fact.
#[derive(Clone, Copy)]
pub(crate) struct FactProvider {
    pub node: usize,
    /// Whether the fact holds after the node's early phase, which is the part of its step that runs ahead of the rest.
    pub early: bool,
}

impl FactIndex {
    pub fn add(&mut self, node: usize, cluster_id: &str, facts: &Facts) {
        for fact in &facts.provides {
            self.providers
                .entry(key(cluster_id, fact))
                .or_default()
                .push(FactProvider { node, early: facts.provided_early.contains(fact) });
        }
        for fact in &facts.requires {
            self.required.insert(key(cluster_id, fact));
        }
    }

    pub fn providers(&self, cluster_id: &str, fact: &str) -> &[FactProvider] {
        self.providers.get(&key(cluster_id, fact)).map_or(&[], Vec::as_slice)
    }

    pub fn is_provided(&self, cluster_id: &str, fact: &str) -> bool {
        !self.providers(cluster_id, fact).is_empty()
    }

    pub fn is_required(&self, cluster_id: &str, fact: &str) -> bool {
        self.required.contains(&key(cluster_id, fact))
    }

    /// Returns the providers that `node` must wait for, each with its fact. Facts that the node provides itself are
    /// left out.
    pub fn providers_for<'a>(&self, node: usize, cluster_id: &str, facts: &'a Facts) -> Vec<(FactProvider, &'a str)> {
        let wanted = facts.requires.iter().map(|fact| (self.providers(cluster_id, fact), fact.as_str()));
        wanted
            .filter(|(providers, _)| providers.iter().all(|supplier| supplier.node != node))
            .flat_map(|(providers, fact)| providers.iter().map(move |supplier| (*supplier, fact)))
            .collect()
    }
}

fn key(cluster_id: &str, fact: &str) -> String {
    format!("{cluster_id}\n{fact}")
}
