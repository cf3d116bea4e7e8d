//! A cache of the watched objects on every sandbox cluster, from which the simulated operators' rules read.

use std::collections::BTreeMap;

use serde_json::Value;

use super::pattern;
use super::rule::{Condition, Kind, Object};

/// A watch event for one kind on one cluster.
pub(super) enum Change {
    Listed(Vec<Value>),
    Applied(Value),
    Deleted(Value),
}

#[derive(Default)]
pub(super) struct ObjectCache {
    /// The values that rules read as `${cluster...}`, by cluster name.
    pub clusters: BTreeMap<String, Value>,
    /// The objects, indexed by kind, then by cluster, then by UID.
    objects: BTreeMap<Kind, BTreeMap<String, BTreeMap<String, Value>>>,
}

impl ObjectCache {
    pub fn record(&mut self, cluster: String, kind: Kind, change: Change) {
        let objects = self.objects.entry(kind).or_default().entry(cluster).or_default();
        match change {
            Change::Listed(all) => *objects = all.into_iter().map(|object| (uid(&object), object)).collect(),
            Change::Applied(object) => drop(objects.insert(uid(&object), object)),
            Change::Deleted(object) => drop(objects.remove(&uid(&object))),
        }
    }

    /// Returns the objects of one kind on one cluster.
    pub fn all<'a>(&'a self, cluster: &str, kind: &Kind) -> impl Iterator<Item = &'a Value> + use<'a> {
        self.objects.get(kind).and_then(|clusters| clusters.get(cluster)).into_iter().flat_map(BTreeMap::values)
    }

    /// Returns the objects that match the pattern, each with the name of its cluster.
    pub fn matching<'a>(&'a self, wanted: &'a Object) -> impl Iterator<Item = (&'a str, &'a Value)> {
        let clusters = self.objects.get(&wanted.kind).into_iter().flatten();
        clusters
            .flat_map(|(cluster, objects)| objects.values().map(move |object| (cluster.as_str(), object)))
            .filter(|(_, object)| pattern::matches(&wanted.fields, object))
    }

    /// Whether all the `conditions` hold for a rule that is reacting to an object on the cluster `subject_cluster`.
    pub fn satisfies(&self, conditions: &[Condition], subject_cluster: &str) -> bool {
        conditions.iter().all(|condition| {
            self.matching(&condition.object).any(|(cluster, object)| {
                (condition.on_any_cluster || cluster == subject_cluster)
                    && (!condition.available || is_available(object))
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

/// Whether the workload has an available replica. The `Available` condition is not enough, since it is also true of a
/// Deployment that is scaled to zero.
pub(super) fn is_available(workload: &Value) -> bool {
    !is_terminating(workload) && workload["status"]["availableReplicas"].as_u64().is_some_and(|count| count > 0)
}
