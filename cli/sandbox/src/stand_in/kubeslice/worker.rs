//! Simulates the KubeSlice operator on a worker cluster, which updates the worker's Cluster object on the hub (the
//! cluster that runs the controller).

use std::collections::{HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::Client;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::client::{CLUSTER, DAEMON_SET, NODE, SECRET};
use super::deregistration::{Deregistration, RegistrationStatus};
use super::object::{add_finalizer, has_finalizer, items, name, namespace, text};
use super::{Requeue, WORKER_FINALIZER};
use crate::control_plane::SERVICE_RANGE;
use crate::stand_in::RETRY;
use crate::stand_in::cache::{ObjectCache, is_terminating, uid};

/// Identifies one run of an operator, by the UID and the generation of its Deployment.
type Run = (String, Option<u64>);

/// The simulated operators of all the worker clusters.
#[derive(Default)]
pub(super) struct Workers {
    /// The Project's namespace on the hub, which an operator reads from its Secret only when it starts.
    project_namespaces: HashMap<Run, String>,
    /// The UIDs of the Clusters whose status has been written.
    registered: HashSet<String>,
    /// The UIDs of the Clusters that each run has started to deregister.
    deregistering: HashSet<(Run, String)>,
    jobs: JoinSet<()>,
}

impl Workers {
    /// Reconciles one worker. `operator` is the operator's available Deployment on that cluster.
    pub async fn reconcile(
        &mut self,
        worker: &Client,
        operator: &Value,
        cache: &ObjectCache,
        hubs: &HashMap<String, Client>,
    ) -> kube::Result<Requeue> {
        let run = (uid(operator), operator["metadata"]["generation"].as_u64());
        let project_ns = self.project_namespace(&run, worker, operator).await?;
        let own_name = env_var(operator, "CLUSTER_NAME");
        let own = hubs.iter().find_map(|(hub, client)| {
            let mut clusters = cache.all(hub, &CLUSTER.into());
            Some((client, clusters.find(|it| name(it) == own_name && namespace(it) == project_ns)?))
        });
        let Some((hub, cluster)) = own else { return Ok(None) };

        if is_terminating(cluster) {
            let is_busy = cluster["status"]["registrationStatus"] == json!(RegistrationStatus::DeregisterInProgress);
            if has_finalizer(cluster, WORKER_FINALIZER) && !is_busy && self.deregistering.insert((run, uid(cluster))) {
                let release = text(&operator["metadata"]["annotations"]["meta.helm.sh/release-name"]).to_owned();
                let job =
                    Deregistration { hub: hub.clone(), worker: worker.clone(), cluster: cluster.clone(), release };
                self.jobs.spawn(job.run());
            }
            return Ok(None);
        }
        let clusters = CLUSTER.within(hub, &project_ns);
        let mut cluster = clusters.update(cluster, |it| add_finalizer(it, WORKER_FINALIZER)).await?;
        if self.registered.contains(&uid(&cluster)) {
            return Ok(None);
        }
        if let Some(login) =
            SECRET.within(worker, namespace(operator)).get("kubeslice-kubernetes-dashboard-creds").await?
        {
            let data = &login["data"];
            if data["token"].is_null() {
                return Ok(Some(RETRY));
            }
            let secret = format!("{own_name}-kubernetes-dashboard");
            let copy =
                json!({"metadata": {"name": secret}, "data": {"token": data["token"], "ca.crt": data["ca.crt"]}});
            SECRET.within(hub, &project_ns).create(copy).await?;
            let link = |cluster: &mut Value| {
                let dashboard = &mut cluster["spec"]["clusterProperty"]["monitoring"]["kubernetesDashboard"];
                (dashboard["enabled"], dashboard["accessToken"]) = (json!(true), json!(secret));
                dashboard["endpoint"] = json!(env_var(operator, "CLUSTER_ENDPOINT"));
            };
            cluster = clusters.update(&cluster, link).await?;
        }
        clusters.merge_status(&cluster, status(worker, operator).await?).await?;
        self.registered.insert(uid(&cluster));
        Ok(None)
    }

    async fn project_namespace(&mut self, run: &Run, worker: &Client, operator: &Value) -> kube::Result<String> {
        if let Some(known) = self.project_namespaces.get(run) {
            return Ok(known.clone());
        }
        let secret = SECRET.within(worker, namespace(operator)).get("kubeslice-hub").await?.unwrap_or_default();
        let bytes = BASE64_STANDARD.decode(text(&secret["data"]["namespace"])).unwrap_or_default();
        let read = String::from_utf8_lossy(&bytes).into_owned();
        self.project_namespaces.insert(run.clone(), read.clone());
        Ok(read)
    }
}

fn env_var<'a>(deployment: &'a Value, name: &str) -> &'a str {
    let mut all = items(&deployment["spec"]["template"]["spec"]["containers"]).flat_map(|it| items(&it["env"]));
    all.find(|it| it["name"] == name).map_or("", |it| text(&it["value"]))
}

/// Returns the status for the worker's Cluster object. If KubeSlice's networking is installed, only the gateway nodes'
/// addresses are reported.
async fn status(worker: &Client, operator: &Value) -> kube::Result<Value> {
    let has_network = !DAEMON_SET.within(worker, namespace(operator)).names("app=nsmgr").await?.is_empty();
    let nodes = NODE.all(worker).list(if has_network { "kubeslice.io/node-type=gateway" } else { "" }).await?;
    let addresses = nodes.iter().flat_map(|node| items(&node["status"]["addresses"]));
    Ok(json!({
        "registrationStatus": RegistrationStatus::Registered,
        "networkPresent": has_network,
        "cniSubnet": has_network.then_some([SERVICE_RANGE]),
        "nodeIPs": Vec::from_iter(addresses.filter(|it| it["type"] == "InternalIP").map(|it| &it["address"])),
        "clusterHealth": {"clusterHealthStatus": "Normal", "lastUpdated": Time(Timestamp::now())},
    }))
}
