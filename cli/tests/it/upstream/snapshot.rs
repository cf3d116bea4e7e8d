//! A snapshot of an EGS install, for comparing egs with the vendor's scripts. Placeholders replace the addresses and
//! tokens that differ between sandboxes. The vendor is Avesha, and EGS is its GPU platform.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::installer::platform::{self, API, EgsCluster};
use crate::support::Project;

pub struct Snapshot(BTreeMap<String, Value>);

impl Snapshot {
    /// Records every release's chart and values, and the Project and Cluster objects. The first cluster is the hub.
    pub fn of(project: &Project, clusters: &[&str]) -> Snapshot {
        let (mut parts, mut replacements) = (BTreeMap::new(), Vec::new());
        for name in clusters {
            let cluster = EgsCluster::of(project, name);
            for release in cluster.release_list() {
                let [namespace, release_name] = ["namespace", "name"].map(|key| release[key].as_str().unwrap());
                let values = cluster.values(namespace, release_name);
                let part = json!({"chart": release["chart"], "status": release["status"], "values": values});
                parts.insert(format!("{name}: release {namespace}/{release_name}"), part);
            }
            replacements.push((cluster.server(), format!("<{name}: server>")));
            replacements.extend(node_ports(&cluster, name));
        }
        let hub = EgsCluster::of(project, clusters[0]);
        for kind in ["Project", "Cluster"] {
            for object in hub.list(API, kind, None) {
                let metadata = &object["metadata"];
                parts.insert(format!("{kind} {}/{}", metadata["namespace"], metadata["name"]), object["spec"].clone());
            }
        }
        replacements.extend(issued_credentials(&hub));
        let text = replacements.iter().fold(json!(parts).to_string(), |text, (own, name)| text.replace(own, name));
        Snapshot(serde_json::from_str(&text).unwrap())
    }

    #[track_caller]
    pub fn assert_same_as(&self, by_scripts: &Snapshot) {
        assert_eq!(Vec::from_iter(self.0.keys()), Vec::from_iter(by_scripts.0.keys()));
        for (name, part) in &self.0 {
            let theirs = &by_scripts.0[name];
            assert!(part == theirs, "{name} differs\n--- egs\n{part:#}\n--- the scripts\n{theirs:#}");
        }
    }
}

fn node_ports(cluster: &EgsCluster, cluster_name: &str) -> Vec<(String, String)> {
    let services = cluster.list("v1", "Service", None);
    let address = |service: &Value| {
        let [namespace, name] = ["namespace", "name"].map(|key| service["metadata"][key].as_str().unwrap());
        (cluster.node_port_address(namespace, name), format!("<{cluster_name}: node port of {name}>"))
    };
    services.iter().filter(|service| service["spec"]["type"] == "NodePort").map(address).collect()
}

/// Returns the issued credentials with their placeholders. A plain token and its base64 form get different
/// placeholders, so that mixing them up is a difference.
fn issued_credentials(hub: &EgsCluster) -> Vec<(String, String)> {
    let mut texts = Vec::new();
    for secret in hub.list("v1", "Secret", Some("kubeslice-avesha")) {
        let (name, data) = (secret["metadata"]["name"].as_str().unwrap(), &secret["data"]);
        texts.push((platform::decoded(&data["token"]), format!("<token of {name}>")));
        for key in ["token", "ca.crt", "controllerEndpoint"] {
            texts.extend(data[key].as_str().map(|base64| (base64.to_owned(), format!("<base64 {key} of {name}>"))));
        }
    }
    texts
}
