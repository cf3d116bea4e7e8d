//! A compact summary of a live object, with the fields that decide what a deletion does to it. The summaries of a whole
//! cluster fit in memory.

use egs_engine::Action;
use egs_engine::provider::ObjectChange;
use egs_state::Object;
use serde_json::Value as Json;

use super::managed_platform::{NamespaceObject, namespace_object};
use super::{Owner, OwnerRef, Release, each, is_kept, is_terminating, named, owner_of, owner_refs, release_of};

/// The summary of one live object.
#[derive(Clone)]
pub(crate) struct Metadata {
    pub object: Object,
    pub uid: String,
    pub owner: Option<Owner>,
    pub owner_refs: Vec<OwnerRef>,
    pub finalizers: Vec<String>,
    /// The Helm release that owns the object, or whose release record the object is.
    pub release: Option<Release>,
    pub is_release_record: bool,
    pub is_terminating: bool,
    /// Whether the object has the annotation `helm.sh/resource-policy: keep`.
    pub is_kept: bool,
    pub is_hook: bool,
    /// Whether the object is a ServiceAccount's token Secret.
    pub is_token_secret: bool,
    /// The entry for the object, if it is one that the cluster creates in a namespace by itself.
    pub platform_object: Option<&'static NamespaceObject>,
    /// For a StatefulSet that was read in full: the names of the PVCs that its retention policy deletes with it.
    pub deleted_pvcs: Vec<String>,
    /// For a PersistentVolume that was read in full: the UID of the PVC whose deletion makes the provisioner delete the
    /// volume.
    pub reclaimed_after: Option<String>,
}

impl Metadata {
    /// Summarises `live`, which must have its real `apiVersion` and `kind`, as the list items that egs reads do.
    pub fn of(live: &Json) -> Metadata {
        let (object, metadata, spec) = (named(live), &live["metadata"], &live["spec"]);
        let (labels, annotations) = (&metadata["labels"], &metadata["annotations"]);
        let recorded = labels["name"].as_str().filter(|_| labels["owner"] == "helm").zip(object.namespace.clone());
        let is_reclaimed = spec["persistentVolumeReclaimPolicy"] == "Delete"
            && annotations["pv.kubernetes.io/provisioned-by"].is_string();
        Metadata {
            uid: uid(live).unwrap_or_default(),
            owner: owner_of(live),
            owner_refs: owner_refs(live).collect(),
            finalizers: each(&metadata["finalizers"]).filter_map(Json::as_str).map(str::to_owned).collect(),
            is_release_record: recorded.is_some(),
            release: recorded.map(|(name, namespace)| Release { name: name.into(), namespace }).or(release_of(live)),
            is_terminating: is_terminating(live),
            is_kept: is_kept(live),
            is_hook: annotations["helm.sh/hook"].is_string(),
            is_token_secret: annotations["kubernetes.io/service-account.name"].is_string(),
            platform_object: namespace_object(live),
            deleted_pvcs: if deletes_its_pvcs(live) { pvc_names(live) } else { Vec::new() },
            reclaimed_after: spec["claimRef"]["uid"].as_str().filter(|_| is_reclaimed).map(str::to_owned),
            object,
        }
    }

    /// Returns a planned deletion with this object's UID, so that it cannot delete a later object of the same name.
    pub fn deletion(&self) -> ObjectChange {
        ObjectChange { uid: Some(self.uid.clone()), ..super::change(Action::Delete, &self.object) }
    }

    /// Whether a Helm release, any egs stack, or a reconciler such as Argo CD manages the object.
    pub fn is_claimed(&self) -> bool {
        self.release.is_some() || self.owner.as_ref().is_some_and(|it| it.reconciles() || matches!(it, Owner::Stack(_)))
    }

    /// Whether the object has an owner reference.
    pub fn is_dependent(&self) -> bool {
        !self.owner_refs.is_empty()
    }
}

pub(crate) fn uid(live: &Json) -> Option<String> {
    live["metadata"]["uid"].as_str().map(str::to_owned)
}

/// Whether a StatefulSet's retention policy deletes its PVCs when the StatefulSet is deleted.
pub(crate) fn deletes_its_pvcs(set: &Json) -> bool {
    set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
        && set["spec"]["volumeClaimTemplates"][0].is_object()
}

/// Returns the names of the PVCs of a StatefulSet's pods.
pub(crate) fn pvc_names(set: &Json) -> Vec<String> {
    let (spec, name) = (&set["spec"], set["metadata"]["name"].as_str().unwrap_or_default());
    let first = spec["ordinals"]["start"].as_u64().unwrap_or(0);
    let ordinals = first..first.saturating_add(spec["replicas"].as_u64().unwrap_or(1));
    let templates = each(&spec["volumeClaimTemplates"]).filter_map(|template| template["metadata"]["name"].as_str());
    templates.flat_map(|template| ordinals.clone().map(move |at| format!("{template}-{name}-{at}"))).collect()
}
