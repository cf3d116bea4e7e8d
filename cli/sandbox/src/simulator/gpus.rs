//! Schedules the pods that ask for GPUs, in a cluster that has GPU nodes.

use k8s_openapi::api::core::v1::{Node, Pod, PodSpec};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

/// The label that Node Feature Discovery gives a node with an NVIDIA device.
pub(crate) const PCI_LABEL: &str = "feature.node.kubernetes.io/pci-10de.present";
pub(crate) const RESOURCE: &str = "nvidia.com/gpu";
pub(crate) const PER_NODE: u64 = 8;

/// Returns how many GPUs the containers ask for, or `None` if none names a GPU resource.
pub(crate) fn requested(spec: &PodSpec) -> Option<u64> {
    let resources = spec.containers.iter().filter_map(|container| container.resources.as_ref());
    let limits = resources.flat_map(|it| it.limits.iter().flatten());
    let own = limits.filter(|(name, _)| name.starts_with(RESOURCE) || name.starts_with("nvidia.com/mig-"));
    own.map(|(_, amount)| amount.0.parse().unwrap_or(0)).reduce(u64::saturating_add)
}

/// Returns the GPU node with the most free GPUs, if it has enough, is not cordoned, and matches the pod's selector.
pub(super) async fn free_node(client: &Client, spec: &PodSpec) -> kube::Result<Option<String>> {
    let nodes = Api::<Node>::all(client.clone()).list(&ListParams::default().labels(PCI_LABEL)).await?;
    let unfinished = ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed");
    let pods = Api::<Pod>::all(client.clone()).list(&unfinished).await?;
    let free = |node: &Node| {
        let offered = node.status.iter().flat_map(|status| status.allocatable.iter().flatten());
        let offered: u64 = offered
            .filter(|(name, _)| name.starts_with("nvidia.com/"))
            .filter_map(|(_, it)| it.0.parse::<u64>().ok())
            .sum();
        let own = pods.iter().filter_map(|pod| pod.spec.as_ref()).filter(|it| it.node_name == node.metadata.name);
        offered.saturating_sub(own.filter_map(requested).sum())
    };
    let fits = |node: &&Node| {
        node.spec.as_ref().is_none_or(|spec| spec.unschedulable != Some(true))
            && spec.node_selector.iter().flatten().all(|(key, value)| node.labels().get(key) == Some(value))
            && Some(free(node)) >= requested(spec)
    };
    Ok(nodes.items.iter().rev().filter(fits).max_by_key(|node| free(node)).map(ResourceExt::name_any))
}
