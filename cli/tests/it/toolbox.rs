//! Tests of the commands and modules that replace the EGS vendor's helper scripts. The vendor is Avesha, and EGS is its
//! GPU platform.

mod air_gap;
mod convert;
mod fleets;
mod hosted_registries;
mod init;
mod mistakes;
mod packaging;
mod preflight;
mod registry;
mod running;
mod vendor_files;

use crate::support::Project;

fn demo(project: Project) -> Project {
    project.egs("init demo").run().assert_success();
    project
}

/// Returns a Deployment whose pod spec is `pod`.
fn deployment(name: &str, pod: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}}}, spec: {{selector: {{matchLabels: {{app: {name}}}}}, \
         template: {{metadata: {{labels: {{app: {name}}}}}, spec: {pod}}}}}}}"
    )
}

/// Waits until both workers of the demo have reported to the hub that they are healthy.
pub fn await_workers(project: &crate::support::Project) {
    let clusters = || project.cluster("hub").list("controller.kubeslice.io/v1alpha1", "Cluster", None);
    let is_healthy = |it: &&serde_json::Value| it["status"]["clusterHealth"]["clusterHealthStatus"] == "Normal";
    crate::support::eventually("the workers have connected", || clusters().iter().filter(is_healthy).count() == 2);
}
