//! The labels and resource names that the GPU operator and its operands read and write.

/// The labels with which Node Feature Discovery marks a node that has an NVIDIA device.
pub const PCI: [&str; 3] = [
    "feature.node.kubernetes.io/pci-10de.present",
    "feature.node.kubernetes.io/pci-0300_10de.present",
    "feature.node.kubernetes.io/pci-0302_10de.present",
];
pub const PRESENT: &str = "nvidia.com/gpu.present";
/// An operand's name follows. The operand runs where that label is `true`.
pub const DEPLOY: &str = "nvidia.com/gpu.deploy.";
pub const UPGRADE_STATE: &str = "nvidia.com/gpu-driver-upgrade-state";
pub const SKIP_UPGRADE: &str = "nvidia.com/gpu-driver-upgrade.skip";
pub const SKIP_DRAIN: &str = "nvidia.com/gpu-driver-upgrade-drain.skip";
pub const DRIVER_VERSION: &str = "nvidia.com/cuda.driver-version.full";
pub const PRODUCT: &str = "nvidia.com/gpu.product";
pub const MIG_CONFIG: &str = "nvidia.com/mig.config";
pub const MIG_STATE: &str = "nvidia.com/mig.config.state";
pub const PLUGIN_CONFIG: &str = "nvidia.com/device-plugin.config";
pub const REPLICAS: &str = "nvidia.com/gpu.replicas";
pub const CHART: &str = "helm.sh/chart";

pub fn is_gpu_resource(name: &str) -> bool {
    name.starts_with("nvidia.com/gpu") || name.starts_with("nvidia.com/mig-")
}
