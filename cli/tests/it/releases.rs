//! egs writes Helm releases itself. These tests check that the result equals Helm's, and that each tool can continue
//! from the other's release.

mod audit_log;
mod commands;
mod comparison;
mod difference;
mod earlier_egs;
mod flags;
mod hooks;
mod normalise;
mod public_charts;
mod random;
mod record;
mod side;
mod takeover;

use std::path::PathBuf;

use crate::support::{HelmMajor, Outcome, Project, TestTool, pinned_helm};

/// A pinned version of Helm. `Oldest` is the oldest one that egs supports.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Helm {
    Oldest,
    Three,
    Four,
}

impl Helm {
    fn path(self) -> PathBuf {
        match self {
            Helm::Oldest => TestTool::OldestHelm.path(),
            Helm::Three => pinned_helm(HelmMajor::Three),
            Helm::Four => pinned_helm(HelmMajor::Four),
        }
    }

    /// Returns the flag that makes Helm wait. Helm 4's default strategy also waits for custom resources, which no
    /// operator reconciles in a sandbox.
    fn wait_flag(self) -> &'static str {
        if self == Helm::Four { "--wait=legacy" } else { "--wait" }
    }

    /// Runs this Helm in the project's namespace on `hub`, and asserts that it succeeds.
    #[track_caller]
    fn run(self, project: &Project, arguments: &str) -> Outcome {
        project.cluster("hub").helm_at(&self.path(), &format!("{arguments} -n $NAME")).run().assert_success()
    }
}

/// Returns a hook Pod. `annotations` is the value of `helm.sh/hook`, optionally followed by more annotations.
fn pod_hook(name: &str, annotations: &str, image: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Pod\nmetadata: {{name: {name}, annotations: {{helm.sh/hook: {annotations}}}}}\n\
         spec: {{restartPolicy: Never, containers: [{{name: run, image: {image}}}]}}"
    )
}

/// Returns a hook ConfigMap that holds the revision that rendered it. `annotations` is as for [`pod_hook`].
fn config_map_hook(name: &str, annotations: &str) -> String {
    format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, annotations: {{helm.sh/hook: {annotations}}}}}\n\
         data: {{revision: '{{{{ .Release.Revision }}}}'}}"
    )
}
