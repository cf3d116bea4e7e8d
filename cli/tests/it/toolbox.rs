//! The commands and modules that take the place of the vendor's other scripts.

mod air_gap;
mod companions;
mod convert;
mod fleets;
mod init;
mod mistakes;
mod preflight;
mod registry;
mod running;
mod shipping;

use crate::support::Project;

fn demo(project: Project) -> Project {
    project.egs("init demo").run().assert_success();
    project
}

/// A Deployment whose pod's `spec` is `pod`.
fn deployment(name: &str, pod: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}}}, spec: {{selector: {{matchLabels: {{app: {name}}}}}, \
         template: {{metadata: {{labels: {{app: {name}}}}}, spec: {pod}}}}}}}"
    )
}
