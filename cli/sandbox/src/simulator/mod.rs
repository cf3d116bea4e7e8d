//! Simulates the scheduler, the kubelets, a storage driver and a cloud's load balancers for a sandbox cluster.

pub(crate) mod gpus;
mod load_balancers;
mod nodes;
mod outcome;
mod pods;
mod volumes;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope};
use kube::api::{Patch, PatchParams, PostParams};
use kube::runtime::controller::Action;
use kube::runtime::{Controller, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::process::log;
use crate::{Error, Settings, cluster};

const SETUP_TIMEOUT: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_millis(500);

/// Creates a new cluster's nodes and its default StorageClass.
pub(crate) async fn create_default_objects(client: &Client, cluster: &str, gpu_nodes: u8) -> Result<(), Error> {
    let work = async {
        let version = client.apiserver_version().await?.git_version;
        for node in nodes::all(cluster, &version, gpu_nodes) {
            create::<Node>(client, node).await?;
        }
        create::<StorageClass>(client, volumes::default_class()).await
    };
    match tokio::time::timeout(SETUP_TIMEOUT, work).await {
        Ok(outcome) => outcome.map_err(|error| Error::cluster(cluster, error)),
        Err(_) => Err(Error::Timeout { awaited: format!("the nodes of cluster {cluster}"), waited: SETUP_TIMEOUT }),
    }
}

/// Simulates one cluster until the future is dropped.
pub(crate) async fn run(client: Client, cluster: String, settings: Settings) {
    let (start_times, has_gpus) = (pods::StartTimes::new(settings.pod_delay), settings.gpu_nodes > 0);
    let simulator = Arc::new(Simulator { client, label: cluster::label(&cluster), start_times, has_gpus });
    tokio::join!(
        control(&simulator, pods::reconcile),
        control(&simulator, volumes::provision),
        control(&simulator, volumes::reclaim),
        control(&simulator, load_balancers::reconcile),
    );
}

struct Simulator {
    client: Client,
    /// The cluster's name as a DNS label.
    label: String,
    start_times: pods::StartTimes,
    has_gpus: bool,
}

impl Simulator {
    fn api_for<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self, object: &K) -> Api<K> {
        Api::namespaced(self.client.clone(), &object.namespace().unwrap_or_default())
    }

    async fn set_status<K>(&self, object: &K, status: Value) -> kube::Result<()>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + DeserializeOwned,
    {
        // The `resourceVersion` keeps the patch from applying to a recreated object with the same name.
        let patch = json!({"metadata": {"resourceVersion": object.resource_version()}, "status": status});
        self.api_for(object).patch_status(&object.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
        Ok(())
    }
}

async fn control<K, Work>(simulator: &Arc<Simulator>, reconcile: fn(Arc<K>, Arc<Simulator>) -> Work)
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    Work: Future<Output = kube::Result<Action>> + Send + 'static,
{
    let retry = |object: Arc<K>, error: &kube::Error, simulator: Arc<Simulator>| {
        // A conflict or a 404 only means that the watch is behind, so neither is logged.
        if !matches!(error, kube::Error::Api(status) if status.is_conflict() || status.is_not_found()) {
            log(&format!("{}: {} {}: {error}", simulator.label, K::kind(&()), object.name_any()));
        }
        Action::requeue(RETRY)
    };
    Controller::new(Api::all(simulator.client.clone()), watcher::Config::default())
        .run(reconcile, retry, simulator.clone())
        .for_each(|_| async {})
        .await;
}

/// Creates the object, unless it already exists.
async fn create<K>(client: &Client, object: Value) -> kube::Result<()>
where
    K: Resource<DynamicType = (), Scope = ClusterResourceScope> + Clone + Debug + Serialize + DeserializeOwned,
{
    let object: K = serde_json::from_value(object).map_err(kube::Error::SerdeError)?;
    match Api::all(client.clone()).create(&PostParams::default(), &object).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        outcome => outcome.map(drop),
    }
}

fn now() -> Time {
    Time(Timestamp::now())
}
