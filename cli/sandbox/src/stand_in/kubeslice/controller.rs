//! Simulates the KubeSlice controller, which reconciles Projects, Clusters and SliceConfigs on the hub cluster. A
//! Cluster object registers a worker cluster, and a SliceConfig defines a *slice*, a network across workers.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use kube::Client;
use serde_json::{Value, json};

use super::accounts::{Access, Accounts, OWNER_LABEL};
use super::client::{
    CLUSTER, NAMESPACE, PROJECT, SECRET, SERVICE_EXPORT_CONFIG, SLICE_CONFIG, SLICE_QOS_CONFIG, Type, found,
};
use super::object::{self, add_finalizer, has_finalizer, items, name, namespace, remove_finalizer, text};
use super::{Requeue, WORKER_FINALIZER};
use crate::stand_in::RETRY;
use crate::stand_in::cache::{ObjectCache, is_terminating, uid};

const PROJECT_FINALIZER: &str = "controller.kubeslice.io/project-finalizer";
const CLUSTER_FINALIZER: &str = "controller.kubeslice.io/cluster-finalizer";
const SLICE_FINALIZER: &str = "controller.kubeslice.io/slice-configuration-finalizer";
/// Lists the slices that use a Project or Cluster. The sandbox's admission policy refuses to delete an object that has
/// this annotation.
const SLICES_ANNOTATION: &str = "sandbox.invalid/slices";
/// The delay before a worker's Secret is completed. The real controller also fills it in two passes, which breaks a
/// reader that only waits for the Secret to exist.
const SECOND_PASS: Duration = Duration::from_millis(500);
const DEREGISTRATION_TIMEOUT: Duration = Duration::from_secs(610);

/// A cluster on which the controller runs, with the cache of watched objects.
pub(super) struct Hub<'a> {
    pub name: &'a str,
    pub client: &'a Client,
    pub cache: &'a ObjectCache,
}

impl Hub<'_> {
    fn all(&self, kind: Type) -> impl Iterator<Item = &Value> {
        self.cache.all(self.name, &kind.into())
    }

    /// Returns the comma-separated names of the slices that block the deletion of a Project or Cluster.
    fn blocking_slices(&self, object: &Value) -> String {
        let is_project = object["kind"] == "Project";
        let project_ns = if is_project { project_namespace(object) } else { namespace(object).to_owned() };
        let blocks = |slice: &&Value| {
            let has_it = is_project || items(&slice["spec"]["clusters"]).any(|member| member == name(object));
            has_it
                && namespace(slice) == project_ns
                && name(slice) != default_slice(&project_ns)
                && !is_terminating(slice)
        };
        Vec::from_iter(self.all(SLICE_CONFIG).filter(blocks).map(name)).join(",")
    }

    fn annotate_slices(&self, object: &mut Value) {
        let slices = self.blocking_slices(object);
        if !slices.is_empty() {
            object["metadata"]["annotations"][SLICES_ANNOTATION] = json!(slices);
        } else if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
            annotations.remove(SLICES_ANNOTATION);
        }
    }
}

#[derive(Default)]
pub(super) struct Controller {
    /// The users and the namespace that were last provisioned for each Project, by the Project's UID.
    provisioned: HashMap<String, Value>,
    /// When each Cluster's ServiceAccount was created, by the Cluster's UID.
    accounts: HashMap<String, Instant>,
}

impl Controller {
    pub async fn project(&mut self, hub: &Hub<'_>, project: &Value) -> kube::Result<Requeue> {
        let (projects, project_ns) = (PROJECT.within(hub.client, namespace(project)), project_namespace(project));
        if is_terminating(project) {
            // Read the Project again: the watch may be behind, and the namespace may now belong to a new Project with
            // the same name.
            let live = projects.get(name(project)).await?;
            if let Some(live) = live.filter(|live| is_terminating(live) && has_finalizer(live, PROJECT_FINALIZER)) {
                for kind in [SERVICE_EXPORT_CONFIG, SLICE_CONFIG, CLUSTER, SLICE_QOS_CONFIG] {
                    kind.within(hub.client, &project_ns).delete_all("").await?;
                }
                NAMESPACE.all(hub.client).delete(&project_ns).await?;
                projects.update(&live, |it| remove_finalizer(it, PROJECT_FINALIZER)).await?;
            }
            return Ok(None);
        }

        let project = projects.update(project, |it| add_finalizer(it, PROJECT_FINALIZER)).await?;
        let mut wanted =
            json!({"metadata": {"name": project_ns, "labels": {OWNER_LABEL: format!("Project-{project_ns}")}}});
        object::inherit_metadata(&mut wanted, &project);
        let inputs = json!([project["spec"]["serviceAccount"], wanted]);
        if self.provisioned.get(&uid(&project)) != Some(&inputs) {
            let namespaces = NAMESPACE.all(hub.client);
            namespaces.create(wanted.clone()).await?;
            if is_terminating(&namespaces.merge(&project_ns, wanted).await?) {
                return Ok(Some(RETRY));
            }
            provision(hub.client, &project, &project_ns).await?;
            self.provisioned.insert(uid(&project), inputs);
        }
        let rewrite = |project: &mut Value| {
            project["metadata"]["labels"] = json!({"kubeslice-project-namespace": project_ns});
            hub.annotate_slices(project);
            object::round_trip_spec(project);
        };
        projects.update(&project, rewrite).await.map(|_| None)
    }

    pub async fn cluster(&mut self, hub: &Hub<'_>, cluster: &Value) -> kube::Result<Requeue> {
        let project_ns = namespace(cluster);
        let is_project_ns = |it: &&Value| {
            name(it) == project_ns && it["metadata"]["labels"][OWNER_LABEL] == format!("Project-{project_ns}")
        };
        let Some(namespace_object) = hub.all(NAMESPACE).find(is_project_ns) else { return Ok(None) };
        if is_terminating(cluster) {
            sync_default_slice(hub, cluster).await?;
            return finalize_cluster(hub.client, cluster).await;
        }

        let clusters = CLUSTER.within(hub.client, project_ns);
        let rewrite = |cluster: &mut Value| {
            add_finalizer(cluster, CLUSTER_FINALIZER);
            object::inherit_metadata(cluster, namespace_object);
            hub.annotate_slices(cluster);
            let spec = &cluster["spec"];
            if !text(&spec["nodeIP"]).is_empty() && items(&spec["nodeIPs"]).count() < 2 {
                cluster["spec"]["nodeIPs"] = json!([spec["nodeIP"]]);
            }
        };
        let cluster = clusters.update(cluster, rewrite).await?;
        sync_default_slice(hub, &cluster).await?;

        let Some(since) = self.accounts.get(&uid(&cluster)) else {
            let accounts = Accounts { client: hub.client, namespace: project_ns, owner: &cluster };
            accounts.create(Access::Worker, name(&cluster)).await?;
            self.accounts.insert(uid(&cluster), Instant::now());
            return Ok(Some(SECOND_PASS));
        };
        let remaining = SECOND_PASS.checked_sub(since.elapsed());
        if remaining.is_none() && cluster["status"]["secretName"].is_null() {
            let secret = Access::Worker.account(name(&cluster));
            let server = hub.cache.clusters.get(hub.name).map(|cluster_info| &cluster_info["server"]);
            let identity = json!({"stringData": {"clusterName": name(&cluster), "controllerEndpoint": server}});
            SECRET.within(hub.client, project_ns).merge(&secret, identity).await?;
            clusters.merge_status(&cluster, json!({"secretName": secret})).await?;
        }
        Ok(remaining)
    }
}

/// Reconciles a SliceConfig. A deleted one keeps its finalizer until no annotation names it, so that its Project and
/// Clusters can be deleted as soon as it is gone.
pub(super) async fn slice(hub: &Hub<'_>, slice: &Value) -> kube::Result<Requeue> {
    let names_it = |holder: &Value| {
        let is_same_project = namespace(holder) == namespace(slice) || project_namespace(holder) == namespace(slice);
        let mut named = text(&holder["metadata"]["annotations"][SLICES_ANNOTATION]).split(',');
        is_same_project && !is_terminating(holder) && named.any(|it| it == name(slice))
    };
    let change = |slice: &mut Value| {
        if !is_terminating(slice) {
            add_finalizer(slice, SLICE_FINALIZER);
        } else if !hub.all(PROJECT).chain(hub.all(CLUSTER)).any(names_it) {
            remove_finalizer(slice, SLICE_FINALIZER);
        }
    };
    SLICE_CONFIG.within(hub.client, namespace(slice)).update(slice, change).await.map(|_| None)
}

fn project_namespace(project: &Value) -> String {
    format!("kubeslice-{}", name(project))
}

fn default_slice(namespace: &str) -> String {
    format!("{}-default-slice", namespace.strip_prefix("kubeslice-").unwrap_or(namespace))
}

/// Creates the Roles, user accounts and default QoS profile in a Project's namespace.
async fn provision(client: &Client, project: &Value, namespace: &str) -> kube::Result<()> {
    let accounts = Accounts { client, namespace, owner: project };
    accounts.create_roles().await?;
    let mut kept = Vec::new();
    for (key, access) in [("readOnly", Access::ReadOnly), ("readWrite", Access::ReadWrite)] {
        for user in items(&project["spec"]["serviceAccount"][key]).map(text) {
            accounts.create(access, user).await?;
            kept.push(access.account(user));
        }
    }
    accounts.delete_except(&kept).await?;
    let spec = json!({
        "queueType": "HTB", "priority": 0, "tcType": "BANDWIDTH_CONTROL", "dscpClass": "AF11",
        "bandwidthCeilingKbps": 10_000_000, "bandwidthGuaranteedKbps": 1_000_000,
    });
    let config = json!({"metadata": {"name": "default"}, "spec": spec});
    found(SLICE_QOS_CONFIG.within(client, namespace).create(config).await).map(drop)
}

/// If the Project asks for a default slice, keeps the Cluster in that slice until the Cluster is deleted.
async fn sync_default_slice(hub: &Hub<'_>, cluster: &Value) -> kube::Result<()> {
    let project_ns = namespace(cluster);
    let asks = |it: &Value| project_namespace(it) == project_ns && it["spec"]["defaultSliceCreation"] == true;
    if !hub.all(PROJECT).any(|project| asks(project) && !is_terminating(project)) {
        return Ok(());
    }
    let (slices, default, is_member) =
        (SLICE_CONFIG.within(hub.client, project_ns), default_slice(project_ns), !is_terminating(cluster));
    match hub.all(SLICE_CONFIG).find(|slice| namespace(slice) == project_ns && name(slice) == default) {
        Some(slice) => {
            let change = |it: &mut Value| object::set_membership(&mut it["spec"], "clusters", name(cluster), is_member);
            slices.update(slice, change).await.map(drop)
        }
        None if is_member => {
            let spec =
                json!({"clusters": [name(cluster)], "maxClusters": 8, "overlayNetworkDeploymentMode": "no-network"});
            found(slices.create(json!({"metadata": {"name": default}, "spec": spec})).await).map(drop)
        }
        None => Ok(()),
    }
}

/// The controller's next step for a Cluster that is being deleted.
#[derive(Debug, PartialEq)]
enum Finalization {
    AwaitWorker(Duration),
    RemoveWorkerFinalizer,
    CleanUp,
    Done,
}

impl Finalization {
    fn of(cluster: &Value, now: Timestamp) -> Finalization {
        if !has_finalizer(cluster, WORKER_FINALIZER) {
            return if has_finalizer(cluster, CLUSTER_FINALIZER) { Finalization::CleanUp } else { Finalization::Done };
        }
        let deleted = text(&cluster["metadata"]["deletionTimestamp"]).parse().unwrap_or(now);
        let waited = Duration::try_from(now.duration_since(deleted)).unwrap_or_default();
        DEREGISTRATION_TIMEOUT
            .checked_sub(waited)
            .map_or(Finalization::RemoveWorkerFinalizer, Finalization::AwaitWorker)
    }
}

async fn finalize_cluster(client: &Client, cluster: &Value) -> kube::Result<Requeue> {
    let clusters = CLUSTER.within(client, namespace(cluster));
    match Finalization::of(cluster, Timestamp::now()) {
        Finalization::AwaitWorker(remaining) => {
            if cluster["status"]["isDeregisterInProgress"] != true {
                clusters.merge_status(cluster, json!({"isDeregisterInProgress": true})).await?;
            }
            return Ok(Some(remaining));
        }
        Finalization::RemoveWorkerFinalizer => {
            clusters.update(cluster, |it| remove_finalizer(it, WORKER_FINALIZER)).await?;
        }
        Finalization::CleanUp => {
            Accounts { client, namespace: namespace(cluster), owner: cluster }.delete_except(&[]).await?;
            clusters.update(cluster, |it| remove_finalizer(it, CLUSTER_FINALIZER)).await?;
        }
        Finalization::Done => {}
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_controller_gives_a_silent_worker_ten_minutes_and_removes_its_own_finalizer_last() {
        let both: &[&str] = &[CLUSTER_FINALIZER, WORKER_FINALIZER];
        for (finalizers, time, expected) in [
            (both, "00:00", Finalization::AwaitWorker(Duration::from_secs(610))),
            (both, "10:00", Finalization::AwaitWorker(Duration::from_secs(10))),
            (both, "10:11", Finalization::RemoveWorkerFinalizer),
            (&[CLUSTER_FINALIZER], "00:01", Finalization::CleanUp),
            (&["somebody/else"], "10:11", Finalization::Done),
        ] {
            let cluster = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": finalizers}});
            assert_eq!(Finalization::of(&cluster, format!("2026-01-01T00:{time}Z").parse().unwrap()), expected);
        }
    }
}
