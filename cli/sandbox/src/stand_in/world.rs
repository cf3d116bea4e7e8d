//! The watched objects of every cluster, as last seen.

use std::collections::BTreeMap;

use serde_json::Value;

use super::pattern;
use super::rule::{Condition, Kind, Object};

/// News about the objects of one kind on one cluster.
pub(super) enum Change {
    Listed(Vec<Value>),
    Applied(Value),
    Deleted(Value),
}

#[derive(Default)]
pub(super) struct World {
    /// What rules know as `cluster`, by its name.
    pub clusters: BTreeMap<String, Value>,
    /// By kind, by cluster, by UID.
    objects: BTreeMap<Kind, BTreeMap<String, BTreeMap<String, Value>>>,
}

impl World {
    pub fn record(&mut self, cluster: String, kind: Kind, change: Change) {
        let objects = self.objects.entry(kind).or_default().entry(cluster).or_default();
        match change {
            Change::Listed(all) => *objects = all.into_iter().map(|object| (uid(&object), object)).collect(),
            Change::Applied(object) => drop(objects.insert(uid(&object), object)),
            Change::Deleted(object) => drop(objects.remove(&uid(&object))),
        }
    }

    /// The objects of one kind on one cluster.
    pub fn all<'a>(&'a self, cluster: &str, kind: &Kind) -> impl Iterator<Item = &'a Value> + use<'a> {
        self.objects.get(kind).and_then(|clusters| clusters.get(cluster)).into_iter().flat_map(BTreeMap::values)
    }

    /// The objects that match, each with its cluster.
    pub fn matching<'a>(&'a self, wanted: &'a Object) -> impl Iterator<Item = (&'a str, &'a Value)> {
        let clusters = self.objects.get(&wanted.kind).into_iter().flatten();
        clusters
            .flat_map(|(cluster, objects)| objects.values().map(move |object| (cluster.as_str(), object)))
            .filter(|(_, object)| pattern::matches(&wanted.fields, object))
    }

    /// Whether all of `conditions` hold for a subject on the cluster `home`.
    pub fn satisfies(&self, conditions: &[Condition], home: &str) -> bool {
        conditions.iter().all(|condition| {
            self.matching(&condition.object).any(|(cluster, object)| {
                (condition.on_any_cluster || cluster == home) && (!condition.available || is_available(object))
            })
        })
    }
}

pub(super) fn uid(object: &Value) -> String {
    object["metadata"]["uid"].as_str().unwrap_or_default().to_owned()
}

pub(super) fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// The `Available` condition would not do: it is also true of a Deployment that is scaled to zero.
pub(super) fn is_available(workload: &Value) -> bool {
    !is_terminating(workload) && workload["status"]["availableReplicas"].as_u64().is_some_and(|count| count > 0)
}
