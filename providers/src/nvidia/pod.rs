//! Lists the pods on some GPU nodes, each reduced to what decides whether the operator can evict it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use egs_state::Object;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::jiff::Timestamp;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value as Json;

use super::jobs::Job;
use super::node::gpus_in;
use super::{labels, text};
use crate::cluster::{Api, ApiError, ErrorKind, Query};
use crate::object::{self, each};

const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";
/// The Job controller removes this finalizer as soon as the pod has stopped.
const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";

pub(super) struct Pod {
    pub object: Object,
    pub node: String,
    /// `None` unless the operator takes it for a GPU pod, which it does even if the pod asks for 0.
    pub gpus: Option<u64>,
    /// The names of its ResourceClaims.
    claims: Vec<String>,
    pub controller: Controller,
    pub has_empty_dir: bool,
    /// The budgets that the Eviction API checks for it.
    pub budgets: Vec<Arc<Budget>>,
    pub grace_seconds: u64,
    pub finalizer: Option<String>,
    pub skips_drain: bool,
    /// Whether it reaches GPUs through `NVIDIA_VISIBLE_DEVICES`.
    pub sees_gpus: bool,
    pub job: Job,
    pub started: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Controller {
    None,
    DaemonSet,
    /// The pod is a static one.
    Kubelet,
    Other,
}

/// A PodDisruptionBudget.
pub(super) struct Budget {
    pub object: Object,
    pub allowed: u64,
    selector: Selector,
    /// Whether a pod that is not ready may be evicted whatever `allowed` is.
    frees_unready_pods: bool,
}

impl Budget {
    /// Returns `None` for a budget without a selector, which selects no pod.
    pub fn of(live: &Json) -> Option<Arc<Budget>> {
        let (spec, status) = (&live["spec"], &live["status"]);
        let selector = Selector::try_from(LabelSelector::deserialize(spec.get("selector")?).ok()?).ok()?;
        let (healthy, wanted) = (status["currentHealthy"].as_u64(), status["desiredHealthy"].as_u64());
        let (namespace, name) = (live["metadata"]["namespace"].as_str(), text(&live["metadata"]["name"]));
        Some(Arc::new(Budget {
            object: Object { api_version: "policy/v1".into(), ..object::core("PodDisruptionBudget", namespace, name) },
            allowed: status["disruptionsAllowed"].as_u64().unwrap_or(0),
            selector,
            frees_unready_pods: spec["unhealthyPodEvictionPolicy"] == "AlwaysAllow"
                || (healthy >= wanted && wanted > Some(0)),
        }))
    }
}

impl Pod {
    /// `budgets` are those of the pod's namespace.
    pub fn of(live: &Json, budgets: &[Arc<Budget>]) -> Pod {
        let (metadata, spec, status) = (&live["metadata"], &live["spec"], &live["status"]);
        let own_labels = BTreeMap::<String, String>::deserialize(&metadata["labels"]).unwrap_or_default();
        let controller = each(&metadata["ownerReferences"]).find(|owner| owner["controller"] == true);
        let of_container = |it: &Json| gpus_in(&it["resources"]["limits"]).or(gpus_in(&it["resources"]["requests"]));
        let is_visible = |variable: &Json| {
            variable["name"] == "NVIDIA_VISIBLE_DEVICES"
                && !matches!(variable["value"].as_str(), Some("" | "none" | "void"))
        };
        let claims = each(&spec["resourceClaims"]).chain(each(&status["resourceClaimStatuses"]));
        let is_ready = each(&status["conditions"]).any(|it| it["type"] == "Ready" && it["status"] == "True");
        let is_guarded = status["phase"] != "Pending" && !object::is_terminating(live);
        let guards = |budget: &&Arc<Budget>| {
            is_guarded && (is_ready || !budget.frees_unready_pods) && budget.selector.matches(&own_labels)
        };
        Pod {
            object: object::core("Pod", metadata["namespace"].as_str(), text(&metadata["name"])),
            node: text(&spec["nodeName"]).to_owned(),
            gpus: each(&spec["containers"]).filter_map(of_container).reduce(u64::saturating_add),
            claims: claims.filter_map(|claim| claim["resourceClaimName"].as_str()).map(str::to_owned).collect(),
            controller: match controller {
                _ if metadata["annotations"].get("kubernetes.io/config.mirror").is_some() => Controller::Kubelet,
                Some(owner) if owner["kind"] == "DaemonSet" => Controller::DaemonSet,
                Some(_) => Controller::Other,
                None => Controller::None,
            },
            has_empty_dir: each(&spec["volumes"]).any(|volume| volume.get("emptyDir").is_some()),
            budgets: budgets.iter().filter(guards).cloned().collect(),
            grace_seconds: spec["terminationGracePeriodSeconds"].as_u64().unwrap_or(30),
            finalizer: each(&metadata["finalizers"]).map(text).find(|it| *it != JOB_TRACKING).map(str::to_owned),
            skips_drain: metadata["labels"][labels::SKIP_DRAIN] == "true",
            sees_gpus: each(&spec["containers"]).flat_map(|container| each(&container["env"])).any(is_visible),
            job: Job::of(metadata, controller),
            started: status["startTime"]
                .as_str()
                .filter(|_| status["phase"] == "Running")
                .and_then(|it| it.parse().ok()),
        }
    }
}

/// The pods of some nodes.
pub(super) struct Pods {
    pub by_node: HashMap<String, Vec<Pod>>,
    /// Whether the budgets could be listed.
    pub has_budgets: bool,
}

/// Lists the unfinished pods on `nodes`. The operands in the operator's `namespace` are left out, since it stops them
/// itself. `reads_claims` says whether a pod with a GPU from a ResourceClaim counts as a GPU pod.
pub(super) async fn list(
    api: &Api,
    nodes: &HashSet<&str>,
    namespace: Option<&str>,
    reads_claims: bool,
) -> Result<Pods, ApiError> {
    let budgets = allowed(api.list_paged(&Query::all("policy/v1", "PodDisruptionBudget"), None, Budget::of).await)?;
    let mut by_namespace = HashMap::<_, Vec<_>>::new();
    for budget in budgets.iter().flatten() {
        by_namespace.entry(budget.object.namespace.as_deref().unwrap_or_default()).or_default().push(budget.clone());
    }
    let keep = |live: &Json| {
        let own = by_namespace.get(text(&live["metadata"]["namespace"])).map_or(&[][..], Vec::as_slice);
        let pod = nodes.contains(text(&live["spec"]["nodeName"])).then(|| Pod::of(live, own))?;
        let is_operand = pod.controller == Controller::DaemonSet && pod.object.namespace.as_deref() == namespace;
        (!is_operand || pod.gpus.is_some()).then_some(pod)
    };
    let mut pods = api.list_paged(&Query::all("v1", "Pod"), Some(UNFINISHED), keep).await?;
    if reads_claims && pods.iter().any(|pod| !pod.claims.is_empty()) {
        let claims = allowed(api.list_paged(&Query::all("resource.k8s.io/v1", "ResourceClaim"), None, claim).await)?;
        let claims = HashMap::from_iter(claims.into_iter().flatten());
        pods.iter_mut().for_each(|pod| add_claims(pod, &claims));
    }
    let mut by_node = HashMap::<_, Vec<_>>::new();
    pods.into_iter().for_each(|pod| by_node.entry(pod.node.clone()).or_default().push(pod));
    Ok(Pods { by_node, has_budgets: budgets.is_some() })
}

/// Returns the unfinished pods that match a label selector.
pub(super) async fn selected(api: &Api, selector: &str) -> Result<HashSet<Object>, ApiError> {
    let query = Query { labels: Some(selector.to_owned()), ..Query::all("v1", "Pod") };
    let name = |live: &Json| {
        Some(object::core("Pod", live["metadata"]["namespace"].as_str(), text(&live["metadata"]["name"])))
    };
    Ok(api.list_paged(&query, Some(UNFINISHED), name).await?.into_iter().collect())
}

fn allowed<T>(read: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match read {
        Err(error) if error.kind() == ErrorKind::Forbidden => Ok(None),
        other => other.map(Some),
    }
}

/// Returns a ResourceClaim's namespace and name, and how many GPUs it holds.
pub(super) fn claim(live: &Json) -> Option<((String, String), u64)> {
    let devices = each(&live["status"]["allocation"]["devices"]["results"]);
    let gpus = devices.filter(|device| device["driver"] == "gpu.nvidia.com" && device["adminAccess"] != true).count();
    Some((["namespace", "name"].map(|key| text(&live["metadata"][key]).to_owned()).into(), u64::try_from(gpus).ok()?))
}

/// The operator takes a claim that it cannot read for a GPU claim.
pub(super) fn add_claims(pod: &mut Pod, claims: &HashMap<(String, String), u64>) {
    for name in HashSet::<&String>::from_iter(&pod.claims) {
        match claims.get(&(pod.object.namespace.clone().unwrap_or_default(), name.clone())) {
            Some(0) => {}
            gpus => pod.gpus = Some(pod.gpus.unwrap_or(0) + gpus.copied().unwrap_or(0)),
        }
    }
}
