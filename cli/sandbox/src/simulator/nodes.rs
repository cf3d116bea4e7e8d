//! The simulated Nodes of a sandbox cluster.

use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::gpus;

pub(super) const NAMES: [&str; 3] = ["node-1", "node-2", "node-3"];

/// Returns a cluster's Nodes. Their addresses depend only on the cluster's name, so that two sandboxes can be compared.
pub(super) fn all(cluster: &str, version: &str, gpu_nodes: u8) -> Vec<Value> {
    let hash = digest(&SHA256, cluster.as_bytes());
    // The addresses are on loopback, so that connections to a node stay on this machine, and are outside the Service
    // range.
    let network = format!("127.{}.{}", 128 + hash.as_ref()[0] % 127, hash.as_ref()[1]);
    let plain = NAMES.iter().zip(11..).map(|(name, host)| node(name, &format!("{network}.{host}"), version));
    let with_gpus = (1..=u16::from(gpu_nodes)).map(|number| {
        let mut node = node(&format!("gpu-{number}"), &format!("{network}.{}", 100 + number), version);
        node["metadata"]["labels"][gpus::PCI_LABEL] = json!("true");
        ["capacity", "allocatable"]
            .iter()
            .for_each(|key| node["status"][key][gpus::RESOURCE] = json!(gpus::PER_NODE.to_string()));
        node
    });
    plain.chain(with_gpus).collect()
}

fn node(name: &str, address: &str, version: &str) -> Value {
    let resources = json!({"cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "250"});
    json!({
        "metadata": {
            "name": name,
            // These are only the labels that every kubelet sets. DaemonSets select on them.
            "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"},
        },
        "status": {
            "addresses": [{"type": "InternalIP", "address": address}, {"type": "Hostname", "address": name}],
            // Avoid the usual port, on which this machine may run a real kubelet.
            "daemonEndpoints": {"kubeletEndpoint": {"Port": 1}},
            "capacity": resources,
            "allocatable": resources,
            "conditions": [{"type": "Ready", "status": "True", "reason": "Simulated", "lastTransitionTime": super::now()}],
            "nodeInfo": {"kubeletVersion": version, "operatingSystem": "linux", "architecture": "amd64"},
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn addresses(cluster: &str) -> Vec<Value> {
        all(cluster, "v1", 0).iter().map(|node| node["status"]["addresses"][0]["address"].clone()).collect()
    }

    #[test]
    fn addresses_depend_on_the_name_of_the_cluster_alone() {
        assert_eq!(addresses("hub"), addresses("hub"));
        assert!(addresses("west").iter().all(|address| !addresses("hub").contains(address)));
    }
}
