//! Simulates how a KubeSlice worker uninstalls itself once its Cluster object is deleted on the hub (the cluster that
//! runs the controller). The real operator starts a Job for this. A *slice* is a group of namespaces that share a
//! network across clusters.

use std::time::{Duration, Instant};

use kube::Client;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::client::{CLUSTER, CLUSTER_ROLE, CLUSTER_ROLE_BINDING, CRD, NAMESPACE, Objects, SLICE, SLICE_GATEWAY};
use super::object::{name, namespace, remove_finalizer};
use super::{WORKER_FINALIZER, release};
use crate::process::log;
use crate::stand_in::cache::uid;

/// The real Job hard-codes this name and the next.
const WORKER_NAMESPACE: &str = "kubeslice-system";
const DASHBOARD: &str = "kubeslice-kubernetes-dashboard";
/// How long to wait for the worker's slices to be deleted. The real operator tries three times for 15 s.
const SLICE_WAIT: Duration = Duration::from_secs(2);
/// The pause before the finalizer is removed. The real pause is 5 s.
const PAUSE: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_millis(100);

#[derive(Serialize)]
pub(super) enum RegistrationStatus {
    Registered,
    DeregisterInProgress,
    DeregisterFailed,
    Deregistered,
}

/// The deregistration of one worker. `cluster` is its Cluster object, and `release` is the name of its operator's Helm
/// release.
pub(super) struct Deregistration {
    pub hub: Client,
    pub worker: Client,
    pub cluster: Value,
    pub release: String,
}

impl Deregistration {
    pub async fn run(self) {
        self.report(RegistrationStatus::DeregisterInProgress).await;
        let deadline = Instant::now() + SLICE_WAIT;
        while !self.has_no_slices().await {
            if Instant::now() > deadline {
                return self.report(RegistrationStatus::DeregisterFailed).await;
            }
            sleep(POLL).await;
        }
        self.run_job().await;
    }

    async fn has_no_slices(&self) -> bool {
        let lacks = async |objects: Objects| objects.names("").await.is_ok_and(|names| names.is_empty());
        lacks(SLICE.all(&self.worker)).await && lacks(SLICE_GATEWAY.all(&self.worker)).await
    }

    /// Runs the Job's steps. As in the real Job, only a failed uninstall stops the later steps.
    async fn run_job(&self) {
        if !self.uninstall().await && !self.uninstall().await {
            return self.report(RegistrationStatus::DeregisterFailed).await;
        }
        self.log_failure(self.delete_crds().await);
        self.report(RegistrationStatus::Deregistered).await;
        sleep(PAUSE).await;
        self.log_failure(self.remove_worker_finalizer().await);
        // The real Job starts kubectl for each step, so the Cluster is gone before the namespace is deleted.
        sleep(PAUSE).await;
        for (kind, name) in
            [(CLUSTER_ROLE, DASHBOARD), (CLUSTER_ROLE_BINDING, DASHBOARD), (NAMESPACE, WORKER_NAMESPACE)]
        {
            self.log_failure(kind.all(&self.worker).delete(name).await);
        }
    }

    async fn uninstall(&self) -> bool {
        let outcome = release::uninstall(&self.worker, WORKER_NAMESPACE, &self.release).await;
        let has_succeeded = outcome.is_ok();
        self.log_failure(outcome);
        has_succeeded
    }

    /// Deletes the worker's CRDs, and waits until they are gone, as kubectl does.
    async fn delete_crds(&self) -> kube::Result<()> {
        let crds = CRD.all(&self.worker);
        let mut names = crds.names("").await?;
        names.retain(|name| name.contains("networking.kubeslice.io"));
        for name in &names {
            crds.delete(name).await?;
        }
        while crds.names("").await?.iter().any(|left| names.contains(left)) {
            sleep(POLL).await;
        }
        Ok(())
    }

    async fn remove_worker_finalizer(&self) -> kube::Result<()> {
        let clusters = self.clusters();
        while let Some(live) = clusters.get(name(&self.cluster)).await?.filter(|it| uid(it) == uid(&self.cluster)) {
            match clusters.update(&live, |it| remove_finalizer(it, WORKER_FINALIZER)).await {
                Err(kube::Error::Api(status)) if status.is_conflict() => {}
                outcome => return outcome.map(drop),
            }
        }
        Ok(())
    }

    async fn report(&self, status: RegistrationStatus) {
        self.log_failure(self.clusters().merge_status(&self.cluster, json!({"registrationStatus": status})).await);
    }

    fn clusters(&self) -> Objects {
        CLUSTER.within(&self.hub, namespace(&self.cluster))
    }

    fn log_failure(&self, outcome: Result<(), impl std::error::Error>) {
        if let Err(error) = outcome {
            log(&format!("KubeSlice: deregistration of {}: {error}", name(&self.cluster)));
        }
    }
}
