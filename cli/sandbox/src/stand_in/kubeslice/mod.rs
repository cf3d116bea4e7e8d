//! Simulates the KubeSlice controller on the hub cluster, and the KubeSlice operator on each worker cluster.
//!
//! Each pass compares the cached objects with what the real operators would produce, and calls a cluster only where
//! they differ.

mod accounts;
mod client;
mod controller;
mod deregistration;
mod object;
mod release;
mod worker;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use kube::Client;
use serde_json::Value;

use self::client::{CLUSTER, DEPLOYMENT, NAMESPACE, PROJECT, SLICE_CONFIG};
use self::controller::{Controller, Hub};
use self::worker::Workers;
use super::cache::{self, ObjectCache};
use super::rule::Kind;
use super::{CALL_TIMEOUT, RETRY};
use crate::process::log;

const WORKER_FINALIZER: &str = "worker.kubeslice.io/cluster-deregister-finalizer";

/// How soon to reconcile an object again even if nothing changes.
type Requeue = Option<Duration>;

pub(super) fn kinds_to_watch() -> [Kind; 5] {
    [CLUSTER, DEPLOYMENT, NAMESPACE, PROJECT, SLICE_CONFIG].map(Kind::from)
}

#[derive(Default)]
pub(super) struct KubeSlice {
    controller: Controller,
    workers: Workers,
}

impl KubeSlice {
    /// Reconciles all clusters once, and returns when the next pass is due even if nothing changes.
    pub async fn reconcile(&mut self, cache: &ObjectCache, clients: &HashMap<String, Client>) -> Option<Instant> {
        let mut due = Vec::new();
        for (name, client) in clients {
            if available(cache, name, "kubeslice-controller-manager").is_some() {
                let hub = Hub { name, client, cache };
                for project in cache.all(name, &PROJECT.into()) {
                    due.extend(attempt(project, self.controller.project(&hub, project)).await);
                }
                for cluster in cache.all(name, &CLUSTER.into()) {
                    due.extend(attempt(cluster, self.controller.cluster(&hub, cluster)).await);
                }
                for slice in cache.all(name, &SLICE_CONFIG.into()) {
                    due.extend(attempt(slice, controller::slice(&hub, slice)).await);
                }
            }
            if let Some(operator) = available(cache, name, "kubeslice-operator") {
                due.extend(attempt(operator, self.workers.reconcile(client, operator, cache, clients)).await);
            }
        }
        due.into_iter().min()
    }
}

fn available<'a>(cache: &'a ObjectCache, cluster: &str, name: &str) -> Option<&'a Value> {
    cache.all(cluster, &DEPLOYMENT.into()).find(|it| object::name(it) == name && cache::is_available(it))
}

async fn attempt(subject: &Value, work: impl Future<Output = kube::Result<Requeue>>) -> Option<Instant> {
    let report = |reason: String| log(&format!("KubeSlice: {}: {reason}", object::name(subject)));
    match tokio::time::timeout(CALL_TIMEOUT, work).await {
        Ok(Ok(requeue)) => return requeue.map(|delay| Instant::now() + delay),
        // These statuses only mean that a watch is behind or that a namespace is terminating, so they are not logged.
        Ok(Err(kube::Error::Api(status))) if matches!(status.code, 403 | 404 | 409) => {}
        Ok(Err(error)) => report(error.to_string()),
        Err(elapsed) => report(elapsed.to_string()),
    }
    Some(Instant::now() + RETRY)
}
