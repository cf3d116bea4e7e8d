//! An index of the resources that provide and require each fact, per cluster. A fact is a string, such as "this kind is
//! served", from which the order of resources is inferred.

use std::collections::{HashMap, HashSet};

use crate::provider::Facts;

#[derive(Default)]
pub(crate) struct FactIndex {
    providers: HashMap<String, Vec<Supply>>,
    required: HashSet<String>,
}

/// A graph node that provides a fact.
#[derive(Clone, Copy)]
pub(crate) struct Supply {
    pub node: usize,
    /// Whether the fact holds after the node's early phase, which is the part of its step that runs ahead of the rest.
    pub early: bool,
}

impl FactIndex {
    pub fn add(&mut self, node: usize, place: &str, facts: &Facts) {
        for fact in &facts.provides {
            self.providers
                .entry(key(place, fact))
                .or_default()
                .push(Supply { node, early: facts.provided_early.contains(fact) });
        }
        for fact in &facts.requires {
            self.required.insert(key(place, fact));
        }
    }

    pub fn providers(&self, place: &str, fact: &str) -> &[Supply] {
        self.providers.get(&key(place, fact)).map_or(&[], Vec::as_slice)
    }

    pub fn is_provided(&self, place: &str, fact: &str) -> bool {
        !self.providers(place, fact).is_empty()
    }

    pub fn is_required(&self, place: &str, fact: &str) -> bool {
        self.required.contains(&key(place, fact))
    }

    /// Returns the providers that `node` must wait for, each with its fact. Facts that the node provides itself are
    /// left out.
    pub fn supplies<'a>(&self, node: usize, place: &str, facts: &'a Facts) -> Vec<(Supply, &'a str)> {
        let wanted = facts.requires.iter().map(|fact| (self.providers(place, fact), fact.as_str()));
        wanted
            .filter(|(providers, _)| providers.iter().all(|supply| supply.node != node))
            .flat_map(|(providers, fact)| providers.iter().map(move |supply| (*supply, fact)))
            .collect()
    }
}

fn key(place: &str, fact: &str) -> String {
    format!("{place}\n{fact}")
}
