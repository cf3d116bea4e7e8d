//! Makes a volume for each claim, which the controller manager then binds, and removes it afterwards.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::api::DeleteParams;
use kube::runtime::controller::Action;
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

use super::{Simulator, create};

const DRIVER: &str = "storage.sandbox.invalid";
/// A claim of this class gets no volume.
pub(super) const NEVER_BOUND: &str = "never-bound";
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
