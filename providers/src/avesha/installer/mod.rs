//! Translates `egs-installer-config.yaml`, the config of Avesha's Bash installer, to an `egs.yaml`.
//!
//! [`read`] resolves all defaults, paths and precedence rules into a [`model::Installer`], and [`emit`] turns that into
//! resources and their dependencies.

mod clusters;
mod convert;
mod diagnostics;
mod emit;
mod model;
mod read;
mod secrets;
mod values;

use std::path::Path;

use egs_engine::Diagnostic;
use egs_engine::yaml::Node;

use diagnostics::Diagnostics;

pub use self::convert::convert;

pub struct Translation {
    /// The YAML tree of the `egs.yaml`. Its source locations point into the installer config.
    pub root: Node,
    pub warnings: Vec<Diagnostic>,
}

/// Whether `root` is an installer config and not an `egs.yaml`.
pub fn recognises(root: &Node) -> bool {
    const INSTALLER_KEYS: [&str; 10] = [
        "global_kubeconfig",
        "global_kubecontext",
        "kubeslice_controller_egs",
        "kubeslice_ui_egs",
        "kubeslice_worker_egs",
        "projects",
        "cluster_registration",
        "additional_apps",
        "manifests",
        "commands",
    ];
    root.entry("resources").is_none() && INSTALLER_KEYS.iter().any(|key| root.entry(key).is_some())
}

/// Translates `root`, which was read from `file`. The values files and overrides that the config names are read too.
pub fn translate(root: &Node, file: &Path) -> Result<Translation, Vec<Diagnostic>> {
    let diagnostics = Diagnostics::default();
    let installer = read::installer(root, file, &diagnostics);
    let root = installer.map_or_else(|| root.clone(), |installer| emit::config(&installer, &diagnostics));
    diagnostics.finish().map(|warnings| Translation { root, warnings })
}

#[cfg(test)]
mod tests;
