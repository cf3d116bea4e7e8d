//! Names the job that a pod is part of, from the labels of Kubeflow, Ray, Kueue, Arena and NVCF, or from its owners.

use std::collections::{BTreeSet, HashMap};

use egs_state::Object;
use futures::stream::{self, StreamExt};
use serde_json::Value as Json;

use super::text;
use crate::cluster::{Api, CALLS_AT_ONCE};
use crate::object::each;

/// Each owner takes a request, so beyond this many a pod is named after its direct owner.
const MAX_LOOKUPS: usize = 200;
const MAX_DEPTH: usize = 4;
const QUEUES: [&str; 2] = ["kueue.x-k8s.io/local-queue-name", "kueue.x-k8s.io/queue-name"];

pub(super) struct Job {
    source: Source,
    queue: Option<String>,
}

enum Source {
    Labels(String),
    /// The pod's controller, which may have one of its own.
    Owner(Box<Object>),
    Nothing,
}

fn owner(reference: &Json, namespace: Option<&str>) -> Object {
    let [api_version, kind, name] = ["apiVersion", "kind", "name"].map(|key| text(&reference[key]).to_owned());
    Object { api_version, kind, namespace: namespace.map(str::to_owned), name }
}

impl Job {
    /// `controller` is the owner reference of the pod's controller.
    pub fn of(metadata: &Json, controller: Option<&Json>) -> Job {
        let (label, namespace) = (|key: &str| metadata["labels"][key].as_str(), metadata["namespace"].as_str());
        let named = |kind: &str, name: &str| Source::Labels(format!("{kind} {}/{name}", namespace.unwrap_or_default()));
        let owner = controller.map(|reference| owner(reference, namespace));
        let deployment = owner.as_ref().filter(|owner| owner.kind == "ReplicaSet").zip(label("pod-template-hash"));
        let deployment = deployment.and_then(|(owner, hash)| owner.name.strip_suffix(hash)?.strip_suffix('-'));
        let source = match () {
            () if let Some(id) = label("function-id") => Source::Labels(format!("NVCF function {id}")),
            () if let Some(id) = label("task-id") => Source::Labels(format!("NVCF task {id}")),
            () if let Some(name) = label("servingName") => named("Arena serving", name),
            () if let Some((kind, name)) = label("createdBy").zip(label("release")) => named(kind, name),
            () if let Some(name) = label("training.kubeflow.org/job-name") => {
                named(owner.as_ref().map_or("Kubeflow job", |owner| &owner.kind), name)
            }
            () if let Some(name) = label("jobset.sigs.k8s.io/jobset-name") => named("JobSet", name),
            () if let Some(name) = deployment => named("Deployment", name),
            () if let Some(owner) = &owner => Source::Owner(owner.clone().into()),
            () => label("ray.io/cluster").map_or(Source::Nothing, |name| named("RayCluster", name)),
        };
        Job { source, queue: QUEUES.into_iter().find_map(label).map(str::to_owned) }
    }

    /// Returns the job's name. `tops` is the result of [`top_owners`].
    pub fn name(&self, tops: &HashMap<Object, Object>) -> Option<String> {
        let name = match &self.source {
            Source::Labels(name) => Some(name.clone()),
            Source::Owner(owner) => Some(tops.get(owner).unwrap_or(owner).to_string()),
            Source::Nothing => None,
        };
        let queue = self.queue.as_ref().map(|queue| format!("in queue {queue}"));
        name.into_iter().chain(queue).reduce(|name, queue| format!("{name} {queue}"))
    }
}

/// Follows the jobs' owners upward, as from a RayCluster to its RayJob, as far as they can be read.
pub(super) async fn top_owners(api: &Api, jobs: Vec<&Job>) -> HashMap<Object, Object> {
    let owners = BTreeSet::from_iter(jobs.into_iter().filter_map(|job| match &job.source {
        Source::Owner(owner) => Some(Object::clone(owner)),
        _ => None,
    }));
    let follow = async |first: Object| {
        let mut top = first.clone();
        for _ in 0..MAX_DEPTH {
            let live = api.metadata(&top).await.ok().flatten().unwrap_or_default();
            let Some(next) = each(&live["metadata"]["ownerReferences"]).find(|it| it["controller"] == true) else {
                break;
            };
            top = owner(next, first.namespace.as_deref());
        }
        (first, top)
    };
    stream::iter(Vec::from_iter(owners.into_iter().take(MAX_LOOKUPS).map(follow)))
        .buffered(CALLS_AT_ONCE)
        .collect()
        .await
}
