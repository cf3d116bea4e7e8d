//! Everything that egs knows about Avesha's EGS platform and KubeSlice. The generic modules receive this knowledge as
//! data or through traits, and never import this module.

pub mod installer;
pub(crate) mod lint;
mod preflight;
mod status;
#[cfg(test)]
mod tests;
mod token;

use std::sync::LazyLock;

use async_trait::async_trait;
use egs_engine::{Config, Diagnostic};
use serde_json::Value as Json;

pub(crate) use self::token::token;
pub use self::token::{Account, Project, projects};
use crate::cluster::Api;
use crate::inspect::preflight::{Check, Requirements};
use crate::inspect::{Platform, RecordedObject, Status};
use crate::object::KindRule;
use crate::sync::OverwrittenField;
use crate::sync::prune::Uninstaller;

/// The readiness rules for KubeSlice's custom resources. The file is compiled in, and a test checks that it parses.
pub(crate) static READINESS: LazyLock<Vec<KindRule>> =
    LazyLock::new(|| KindRule::parse_all(include_str!("readiness.yaml")).unwrap_or_default());

/// What the KubeSlice worker operator deletes when its cluster is deregistered. The operator starts a Job that runs
/// `scripts/cleanup.sh` of kubeslice/worker-operator.
pub(crate) static UNINSTALLERS: [Uninstaller; 1] = [Uninstaller {
    finalizer: "worker.kubeslice.io/cluster-deregister-finalizer",
    namespace: "kubeslice-system",
    crd_group: "networking.kubeslice.io",
    cluster_role: "kubeslice-kubernetes-dashboard",
    progress_field: "registrationStatus",
    note: "its worker then uninstalls itself, and deletes the networking.kubeslice.io CRDs and the namespace \
           kubeslice-system on its own cluster",
}];

/// On a cloud that it knows, the worker operator sets its cluster's location from its first node.
pub(crate) static OVERWRITTEN: [OverwrittenField; 2] = [
    registration_field(&["spec", "clusterProperty", "geoLocation", "cloudProvider"]),
    registration_field(&["spec", "clusterProperty", "geoLocation", "cloudRegion"]),
];

const fn registration_field(path: &'static [&'static str]) -> OverwrittenField {
    OverwrittenField { group: "controller.kubeslice.io", kind: "Cluster", path }
}

/// The EGS-specific parts of `status`, `preflight` and `troubleshoot`.
pub(crate) struct Egs;

#[async_trait]
impl Platform for Egs {
    fn namespace_prefixes(&self) -> &'static [&'static str] {
        &["kubeslice-", "egs-", "spire", "kt-postgresql", "envoy-gateway"]
    }

    fn namespaces(&self) -> &'static [&'static str] {
        &["kubeslice-controller", "kubeslice-system"]
    }

    async fn add_to_status(&self, status: &mut Status, objects: &[RecordedObject<'_>]) {
        status::add(status, objects).await;
    }

    fn is_in(&self, config: Option<&Config>) -> bool {
        preflight::is_in(config)
    }

    fn check_nodes(&self, nodes: &[Json], requirements: &Requirements<'_>) -> Vec<Check> {
        preflight::nodes(nodes, requirements)
    }

    async fn check_software(&self, api: &Api, requirements: &Requirements<'_>) -> Result<Vec<Check>, Diagnostic> {
        preflight::software(api, requirements).await
    }
}
