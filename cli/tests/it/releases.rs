//! A release that egs writes is the one that Helm would write, and each can carry on from the other.

mod audit_log;
mod commands;
mod comparison;
mod difference;
mod earlier;
mod flags;
mod hooks;
mod normalise;
mod public_charts;
mod random;
mod record;
mod side;
mod takeover;

use std::path::PathBuf;

use crate::support::{HelmMajor, Helper, Outcome, Project, pinned_helm};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Helm {
    Oldest,
    Three,
    Four,
}

impl Helm {
    fn path(self) -> PathBuf {
        match self {
            Helm::Oldest => Helper::OldestHelm.path(),
            Helm::Three => pinned_helm(HelmMajor::Three),
            Helm::Four => pinned_helm(HelmMajor::Four),
        }
    }

    /// Helm 4's own default also waits for custom resources, which no operator serves in a sandbox.
    fn wait_flag(self) -> &'static str {
        if self == Helm::Four { "--wait=legacy" } else { "--wait" }
    }

    /// Runs this Helm in the project's namespace on `hub`, which must succeed.
    #[track_caller]
    fn run(self, project: &Project, arguments: &str) -> Outcome {
        project.cluster("hub").helm_at(&self.path(), &format!("{arguments} -n $NAME")).run().assert_success()
    }
}

/// A Pod that is a hook. `annotations` begins with its events.
fn pod_hook(name: &str, annotations: &str, image: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Pod\nmetadata: {{name: {name}, annotations: {{helm.sh/hook: {annotations}}}}}\n\
         spec: {{restartPolicy: Never, containers: [{{name: run, image: {image}}}]}}"
    )
}

/// A ConfigMap that is a hook, and holds the revision that rendered it. `annotations` begins with its events.
fn config_map_hook(name: &str, annotations: &str) -> String {
    format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, annotations: {{helm.sh/hook: {annotations}}}}}\n\
         data: {{revision: '{{{{ .Release.Revision }}}}'}}"
    )
}
