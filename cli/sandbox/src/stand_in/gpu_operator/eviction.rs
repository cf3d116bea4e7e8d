//! Evicts pods from a simulated GPU node, with the filters of `kubectl drain`.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{EvictParams, ListParams};
use kube::{Api, ResourceExt};
use serde_json::Value;

use super::Operator;
use crate::simulator::gpus;

pub(super) enum Progress {
    Done,
    /// Every pod has been evicted, and is terminating.
    Leaving,
    /// The API server has refused an eviction, or a finalizer keeps a pod. Either may pass before the timeout.
    Held(String),
    /// A filter has refused a pod, so that none is evicted.
    Refused(String),
}

pub(super) fn asks_for_gpus(pod: &Pod) -> bool {
    pod.spec.as_ref().and_then(gpus::requested).is_some()
}

/// Whether the pod's processes have a GPU open, which keeps the driver from unloading.
pub(super) fn holds_gpus(pod: &Pod) -> bool {
    let mut variables = pod.spec.iter().flat_map(|spec| &spec.containers).flat_map(|it| it.env.iter().flatten());
    asks_for_gpus(pod) || variables.any(|it| it.name == "NVIDIA_VISIBLE_DEVICES" && it.value.as_deref() == Some("all"))
}

/// Whether the pod is a DaemonSet's or a static one, which a drain passes over.
pub(super) fn is_fixed(pod: &Pod) -> bool {
    pod.owner_references().iter().any(|owner| owner.kind == "DaemonSet")
        || pod.annotations().contains_key("kubernetes.io/config.mirror")
}

fn objection(pod: &Pod, flags: &Value) -> Option<&'static str> {
    let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    let has_controller = pod.owner_references().iter().any(|owner| owner.controller == Some(true));
    let objections = [
        (is_fixed(pod), "cannot be deleted"),
        (flags["deleteEmptyDir"] != true && volumes.any(|volume| volume.empty_dir.is_some()), "has local storage"),
        (flags["force"] != true && !has_controller, "has no controller"),
    ];
    objections.into_iter().find(|(applies, _)| *applies).map(|(_, why)| why)
}

impl Operator {
    /// Lists a node's unfinished pods that match a label selector.
    pub(super) async fn pods_on(&self, node: &Node, selector: &str) -> kube::Result<Vec<Pod>> {
        let fields = format!("spec.nodeName={},status.phase!=Succeeded,status.phase!=Failed", node.name_any());
        Ok(Api::all(self.client.clone()).list(&ListParams::default().fields(&fields).labels(selector)).await?.items)
    }

    /// `flags` is the policy's `podDeletion` or `drain`.
    pub(super) async fn evict(&self, pods: &[Pod], flags: &Value) -> kube::Result<Progress> {
        let name = |pod: &Pod| format!("pod {}/{}", pod.namespace().unwrap_or_default(), pod.name_any());
        if let Some(refusal) = pods.iter().find_map(|pod| Some(format!("{} {}", name(pod), objection(pod, flags)?))) {
            return Ok(Progress::Refused(refusal));
        }
        let mut progress = if pods.is_empty() { Progress::Done } else { Progress::Leaving };
        for pod in pods {
            let api = Api::<Pod>::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default());
            match api.evict(&pod.name_any(), &EvictParams::default()).await {
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                Err(kube::Error::Api(status)) => {
                    progress = Progress::Held(format!("{}: {}", name(pod), status.message))
                }
                Err(error) => return Err(error),
                Ok(_) if !pod.finalizers().is_empty() => {
                    progress = Progress::Held(format!("{} is not gone", name(pod)))
                }
                Ok(_) => {}
            }
        }
        Ok(progress)
    }
}
