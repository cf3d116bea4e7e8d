//! The settings with which a sandbox cluster is started.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The absolute paths of the control plane's programs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Programs {
    pub etcd: PathBuf,
    pub kube_apiserver: PathBuf,
    pub kube_controller_manager: PathBuf,
}

/// How a sandbox cluster behaves. A cluster keeps the settings that it was started with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// How long a simulated pod takes to become ready, or to finish.
    pub pod_delay: Duration,
    /// Whether the API server calls admission webhooks. Simulated pods cannot serve one, so a chart's own webhooks
    /// always fail.
    pub admission_webhooks: bool,
    /// The absolute path of the folder for audit logs. These record who made each request, but never an object's
    /// content.
    pub audit_folder: Option<PathBuf>,
    pub profile: Option<Profile>,
    /// How many nodes with GPUs each cluster has, besides its ordinary ones.
    #[serde(default)]
    pub gpu_nodes: u8,
}

/// A managed Kubernetes platform that a sandbox cluster can imitate.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Profile {
    Aks,
    Autopilot,
    Eks,
    Gke,
    OpenShift,
    Rancher,
}

impl Profile {
    pub const ALL: [Profile; 6] =
        [Profile::Aks, Profile::Autopilot, Profile::Eks, Profile::Gke, Profile::OpenShift, Profile::Rancher];

    pub fn name(self) -> &'static str {
        match self {
            Profile::Aks => "aks",
            Profile::Autopilot => "autopilot",
            Profile::Eks => "eks",
            Profile::Gke => "gke",
            Profile::OpenShift => "openshift",
            Profile::Rancher => "rancher",
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            pod_delay: Duration::from_secs(2),
            admission_webhooks: false,
            audit_folder: None,
            profile: None,
            gpu_nodes: 0,
        }
    }
}
