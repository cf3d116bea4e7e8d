//! Simulates a storage driver: creates a PersistentVolume for each PVC, which the controller manager then binds, and
//! deletes the volume once it is released.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::runtime::controller::Action;
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

use super::{Simulator, create};

const DRIVER: &str = "storage.sandbox.invalid";
/// A PVC with this storage class never gets a volume.
pub(super) const NEVER_BOUND: &str = "never-bound";
/// The annotation that the scheduler puts on a PVC once a pod uses it.
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";

pub(super) fn default_class() -> Value {
    json!({
        "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": DRIVER,
        "allowVolumeExpansion": true,
    })
}

pub(super) async fn provision(claim: Arc<PersistentVolumeClaim>, simulator: Arc<Simulator>) -> kube::Result<Action> {
    let unbound = claim.spec.as_ref().filter(|spec| spec.volume_name.as_ref().is_none_or(String::is_empty));
    let unbound = unbound.filter(|spec| spec.storage_class_name.as_deref() != Some(NEVER_BOUND));
    if let (Some(spec), None) = (unbound, &claim.metadata.deletion_timestamp) {
        if waits_for_a_pod(&claim, &simulator).await? {
            return Ok(Action::await_change());
        }
        let name = format!("pvc-{}", claim.uid().unwrap_or_default());
        let volume = json!({
            "metadata": {"name": name, "annotations": {PROVISIONED_BY: DRIVER}},
            "spec": {
                "claimRef": claim.object_ref(&()),
                "capacity": spec.resources.as_ref().map(|resources| &resources.requests),
                "accessModes": spec.access_modes,
                "volumeMode": spec.volume_mode,
                "storageClassName": spec.storage_class_name,
                "persistentVolumeReclaimPolicy": "Delete",
                "csi": {"driver": DRIVER, "volumeHandle": name},
            },
        });
        create::<PersistentVolume>(&simulator.client, volume).await?;
    }
    Ok(Action::await_change())
}

/// Selects a node for a `WaitForFirstConsumer` PVC, so that it gets its volume.
pub(super) async fn select_node(claim: &PersistentVolumeClaim, node: &str, simulator: &Simulator) -> kube::Result<()> {
    if waits_for_a_pod(claim, simulator).await? {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {SELECTED_NODE: node}}}));
        simulator.api_for(claim).patch(&claim.name_any(), &PatchParams::default(), &patch).await?;
    }
    Ok(())
}

async fn waits_for_a_pod(claim: &PersistentVolumeClaim, simulator: &Simulator) -> kube::Result<bool> {
    let name = claim.spec.as_ref().and_then(|spec| spec.storage_class_name.as_deref());
    let Some(name) = name.filter(|name| !name.is_empty() && !claim.annotations().contains_key(SELECTED_NODE)) else {
        return Ok(false);
    };
    let class = Api::<StorageClass>::all(simulator.client.clone()).get_opt(name).await?;
    Ok(class.and_then(|class| class.volume_binding_mode).as_deref() == Some("WaitForFirstConsumer"))
}

pub(super) async fn reclaim(volume: Arc<PersistentVolume>, simulator: Arc<Simulator>) -> kube::Result<Action> {
    let is_ours = volume.annotations().get(PROVISIONED_BY).is_some_and(|driver| driver == DRIVER);
    let phase = volume.status.as_ref().and_then(|status| status.phase.as_deref());
    let policy = volume.spec.as_ref().and_then(|spec| spec.persistent_volume_reclaim_policy.as_deref());
    if is_ours && phase == Some("Released") && policy == Some("Delete") && volume.metadata.deletion_timestamp.is_none()
    {
        let volumes = Api::<PersistentVolume>::all(simulator.client.clone());
        volumes.delete(&volume.name_any(), &DeleteParams::default()).await?;
    }
    Ok(Action::await_change())
}
