//! Reads the live GPU operator: its custom resources, its nodes, its operands, and the driver's and validator's pods.

use std::collections::HashMap;

use egs_state::Object;
use serde_json::Value as Json;

use super::change::{DRIVER, VALIDATOR};
use super::node::Node;
use super::{CLUSTER_POLICY, NVIDIA_DRIVER, text};
use crate::cluster::{Api, ApiError, Query};
use crate::object::{self, each};
use crate::sync::diagnosis;

const REVISION: &str = "controller-revision-hash";

pub(super) struct Installation {
    pub cluster_policy: Json,
    pub drivers: Vec<Json>,
    pub nodes: Vec<Node>,
    pub daemon_sets: Vec<Json>,
    /// The driver's pod, by the name of its node.
    pub driver_pods: HashMap<String, OperandPod>,
    pub validator_pods: HashMap<String, OperandPod>,
}

pub(super) struct OperandPod {
    pub object: Object,
    /// The name of the NVIDIADriver that the pod belongs to. Without one, it belongs to the ClusterPolicy.
    pub driver: Option<String>,
    /// Whether the pod has its DaemonSet's newest template.
    pub is_current: bool,
    pub is_ready: bool,
    /// Whether the pod has the digest by which the operator tells that a restart needs no eviction.
    pub has_digest: bool,
    pub image: String,
    /// Why a container does not run, such as `ImagePullBackOff`.
    pub trouble: Option<String>,
    /// The first init container that has not succeeded.
    pub stage: Option<String>,
}

/// Returns the operator's custom resource that owns a DaemonSet.
fn owner(daemon_set: &Json) -> Option<&Json> {
    let mut owners = each(&daemon_set["metadata"]["ownerReferences"]);
    owners.find(|owner| text(&owner["apiVersion"]).starts_with("nvidia.com/"))
}

pub(super) fn nvidia_driver_of(daemon_set: &Json) -> Option<&str> {
    owner(daemon_set).filter(|owner| owner["kind"] == NVIDIA_DRIVER)?["name"].as_str()
}

/// A precompiled driver has a DaemonSet for each kernel, whose name starts alike.
pub(super) fn is_driver(daemon_set: &Json) -> bool {
    text(&daemon_set["metadata"]["name"]).starts_with(DRIVER) || nvidia_driver_of(daemon_set).is_some()
}

impl Installation {
    /// Returns `None` if the cluster has no ClusterPolicy. If it has no GPU node, no pod is read.
    pub async fn read(api: &Api) -> Result<Option<Installation>, ApiError> {
        let all = async |query: Query| api.list_paged(&query, None, |live| Some(live.clone())).await;
        let policies = all(Query::all("nvidia.com/v1", CLUSTER_POLICY)).await?;
        // The operator serves only one ClusterPolicy, and gives no other a namespace.
        let served = policies.into_iter().min_by_key(|policy| text(&policy["status"]["namespace"]).is_empty());
        let Some(cluster_policy) = served else { return Ok(None) };
        let (drivers, daemon_sets, driver_pods, validator_pods) = Default::default();
        let nodes = Node::list(api).await?;
        let mut found = Installation { cluster_policy, nodes, drivers, daemon_sets, driver_pods, validator_pods };
        let Some(namespace) = found.namespace().filter(|_| !found.nodes.is_empty()).map(str::to_owned) else {
            return Ok(Some(found));
        };
        let within = |api_version, kind| Query { namespace: Some(namespace.clone()), ..Query::all(api_version, kind) };
        found.drivers = all(Query::all("nvidia.com/v1alpha1", NVIDIA_DRIVER)).await?;
        found.daemon_sets = all(within("apps/v1", "DaemonSet")).await?;
        found.daemon_sets.retain(|daemon_set| owner(daemon_set).is_some());
        for daemon_set in &found.daemon_sets {
            let pods = match () {
                () if is_driver(daemon_set) => &mut found.driver_pods,
                () if daemon_set["metadata"]["name"] == VALIDATOR => &mut found.validator_pods,
                () => continue,
            };
            let selected = |query| Query { labels: object::pod_selector(daemon_set), ..query };
            let is_own = |live: &Json| {
                each(&live["metadata"]["ownerReferences"]).any(|it| it["uid"] == daemon_set["metadata"]["uid"])
            };
            let revision = |live: &Json| {
                is_own(live)
                    .then(|| (live["revision"].as_u64(), text(&live["metadata"]["labels"][REVISION]).to_owned()))
            };
            let revisions = api.list_paged(&selected(within("apps/v1", "ControllerRevision")), None, revision).await?;
            let newest = revisions.into_iter().max().map(|(_, hash)| hash).unwrap_or_default();
            let pod = |live: &Json| {
                let node = live["spec"]["nodeName"].as_str().filter(|_| is_own(live))?;
                Some((node.to_owned(), OperandPod::of(live, daemon_set, &newest)))
            };
            pods.extend(api.list_paged(&selected(within("v1", "Pod")), None, pod).await?);
        }
        Ok(Some(found))
    }

    /// Returns the operator's namespace, once the operator has seen its ClusterPolicy.
    pub fn namespace(&self) -> Option<&str> {
        self.cluster_policy["status"]["namespace"].as_str().filter(|name| !name.is_empty())
    }

    pub fn driver(&self, name: &str) -> Option<&Json> {
        self.drivers.iter().find(|driver| driver["metadata"]["name"] == name)
    }
}

impl OperandPod {
    fn of(live: &Json, daemon_set: &Json, newest: &str) -> OperandPod {
        let (spec, status) = (&live["spec"], &live["status"]);
        let mut variables =
            each(&spec["initContainers"]).chain(each(&spec["containers"])).flat_map(|it| each(&it["env"]));
        let stage = each(&status["initContainerStatuses"]).find(|it| it["state"]["terminated"]["exitCode"] != 0);
        let is_ready = each(&status["conditions"]).any(|it| it["type"] == "Ready" && it["status"] == "True");
        OperandPod {
            object: object::core("Pod", live["metadata"]["namespace"].as_str(), text(&live["metadata"]["name"])),
            driver: nvidia_driver_of(daemon_set).map(str::to_owned),
            is_current: live["metadata"]["labels"][REVISION] == newest,
            is_ready: is_ready && !object::is_terminating(live),
            has_digest: variables.any(|variable| variable["name"] == "DRIVER_CONFIG_DIGEST"),
            image: text(&spec["containers"][0]["image"]).to_owned(),
            trouble: diagnosis::pod_reason(live),
            stage: stage.map(|container| text(&container["name"]).to_owned()),
        }
    }
}

/// Whether an image has this version, which is a digest, or the start of a tag that goes on with the node's system.
pub(super) fn has_version(image: &str, version: &str) -> bool {
    let mut rests = image.match_indices([':', '@']).filter_map(|(at, _)| image[at + 1..].strip_prefix(version));
    rests.any(|rest| rest.is_empty() || rest.starts_with(['-', '@']))
}
