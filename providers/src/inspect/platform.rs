//! The trait through which a platform, such as Avesha's EGS, adds its own checks to `status`, `preflight` and
//! `troubleshoot`.

use async_trait::async_trait;
use egs_engine::{Config, Diagnostic};
use egs_state::Object;
use serde_json::Value as Json;

use super::Status;
use super::preflight::{Check, Requirements};
use crate::cluster::Api;

/// An object that the state records, on a cluster that is reachable.
pub(crate) struct RecordedObject<'a> {
    pub api: &'a Api,
    pub object: &'a Object,
    /// The address of the resource that owns the object.
    pub address: &'a str,
}

#[async_trait]
pub(crate) trait Platform: Sync {
    /// Returns the name prefixes of the namespaces that `troubleshoot` collects when there is no config.
    fn namespace_prefixes(&self) -> &'static [&'static str];

    /// Returns the namespaces that `troubleshoot` tries if listing namespaces is forbidden.
    fn namespaces(&self) -> &'static [&'static str];

    async fn add_to_status(&self, status: &mut Status, objects: &[RecordedObject<'_>]);

    /// Whether the config installs the platform. If not, `preflight` keeps only the warnings about software.
    fn is_in(&self, config: Option<&Config>) -> bool;

    fn check_nodes(&self, nodes: &[Json], requirements: &Requirements<'_>) -> Vec<Check>;

    /// Checks the software that the platform needs on the cluster.
    async fn check_software(&self, api: &Api, requirements: &Requirements<'_>) -> Result<Vec<Check>, Diagnostic>;
}
