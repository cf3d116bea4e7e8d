//! The settings of one run: its folders, external programs and kubeconfig.

use std::path::PathBuf;
use std::sync::Arc;

use super::Notifier;
use super::tools::Tools;

/// The settings that the command line passes to the providers.
pub struct Settings {
    /// The folder that holds the config file.
    pub dir: PathBuf,
    pub tools: Tools,
    pub cache: PathBuf,
    /// The kubeconfig for clusters that name none in the config. It overrides `KUBECONFIG`.
    pub kubeconfig: Option<PathBuf>,
    /// A bundle to load before anything is downloaded.
    pub bundle: Option<PathBuf>,
    /// The kubeconfig of the sandbox's local test clusters. If set, each cluster uses the context of the same name in
    /// this file, and `command` resources are skipped.
    pub sandbox_kubeconfig: Option<PathBuf>,
    pub notifier: Arc<dyn Notifier>,
}
