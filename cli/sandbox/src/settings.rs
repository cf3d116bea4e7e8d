use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The absolute paths of the programs that make a control plane.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Programs {
    pub etcd: PathBuf,
    pub kube_apiserver: PathBuf,
    pub kube_controller_manager: PathBuf,
}

/// How a cluster behaves. It keeps the settings that it was started with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// How long a pod takes to become ready, or to finish.
    pub pod_delay: Duration,
    /// Whether the API server calls admission webhooks. No pod can serve one, so a chart's own always fail.
    pub admission_webhooks: bool,
    /// An absolute path. Each API server logs there who asked for what, and never an object's content.
    pub audit_folder: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { pod_delay: Duration::from_secs(2), admission_webhooks: false, audit_folder: None }
    }
}
