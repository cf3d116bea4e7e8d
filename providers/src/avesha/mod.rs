//! What egs knows of KubeSlice's operators, as data.

use crate::sync::prune::Uninstaller;

/// The worker's operator starts a Job that does this, in `scripts/cleanup.sh` of kubeslice/worker-operator.
pub(crate) static UNINSTALLERS: [Uninstaller; 1] = [Uninstaller {
    finalizer: "worker.kubeslice.io/cluster-deregister-finalizer",
    namespace: "kubeslice-system",
    crd_group: "networking.kubeslice.io",
    cluster_role: "kubeslice-kubernetes-dashboard",
    note: "its worker then uninstalls itself, and deletes the networking.kubeslice.io CRDs and the namespace \
           kubeslice-system on its own cluster",
}];
