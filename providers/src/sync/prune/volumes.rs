//! Finds and protects the volumes that no config names: the PVCs of StatefulSets, and the volumes that other objects
//! own.

use std::collections::BTreeSet;

use egs_engine::provider::ObjectChange;
use egs_engine::{Action, Diagnostic};
use egs_state::Object;
use serde_json::{Value as Json, json};

use super::cascade::Cascade;
use super::listing::scope;
use crate::cluster::{Api, Query, Scan, Verb, Waiter, Write};
use crate::object::{self, Desired, Metadata, each};

pub(super) const CLAIM: &str = "PersistentVolumeClaim";
pub(super) const SET: &str = "StatefulSet";

/// Returns the PVC name prefixes of the StatefulSets in `objects`. Each is a PVC reference named
/// `<template>-<StatefulSet>`, without the pod's ordinal.
pub(crate) fn pvc_prefixes<'a>(objects: impl IntoIterator<Item = &'a Desired>) -> Vec<Object> {
    let mut prefixes = Vec::new();
    for Desired { object: set, body } in objects.into_iter().filter(|desired| desired.object.kind == SET) {
        let templates = each(&body["spec"]["volumeClaimTemplates"]).filter_map(|it| it["metadata"]["name"].as_str());
        prefixes.extend(
            templates.map(|name| object::core(CLAIM, set.namespace.as_deref(), &format!("{name}-{}", set.name))),
        );
    }
    prefixes
}

fn prefix(claim: &Object) -> Option<&str> {
    let (prefix, number) = claim.name.rsplit_once('-').filter(|_| claim.kind == CLAIM)?;
    number.parse::<u32>().is_ok().then_some(prefix)
}

/// Whether the PVC's name is the prefix `wanted` followed by an ordinal, in the same namespace.
pub(crate) fn has_pvc_prefix(claim: &Object, wanted: &Object) -> bool {
    claim.namespace == wanted.namespace && prefix(claim) == Some(&wanted.name)
}

/// Whether the PVC's name has the form that the StatefulSet named `set` gives to its PVCs.
pub(super) fn may_be_of(claim: &Object, set: &str) -> bool {
    prefix(claim).and_then(|prefix| prefix.strip_suffix(set)).is_some_and(|template| template.ends_with('-'))
}

/// Lists the PVCs or the StatefulSets, depending on `kind`, in the namespaces of `objects`.
pub(super) async fn in_namespaces_of<'a>(
    api: &Api,
    kind: &str,
    objects: impl Iterator<Item = &'a Object>,
) -> Result<Vec<Metadata>, Diagnostic> {
    let (api_version, mut found) = (if kind == SET { "apps/v1" } else { "v1" }, Vec::new());
    for namespace in BTreeSet::from_iter(objects.filter_map(|object| object.namespace.as_deref())) {
        let query = Query { api_version: api_version.into(), ..all(kind, Some(namespace)) };
        found.extend(api.list_metadata(&query).await.map_err(|error| error.on("list", kind))?.iter().map(Metadata::of));
    }
    Ok(found)
}

fn all(kind: &str, namespace: Option<&str>) -> Query {
    Query { name: None, ..Query::from(&object::core(kind, namespace, "")) }
}

pub(super) fn all_volumes() -> Query {
    all("PersistentVolume", None)
}

/// Lists the volumes that an object in `namespace` can own, or that a cluster-scoped object can own if it is `None`.
/// Volumes that cannot be listed are omitted.
pub(super) async fn within(api: &Api, namespace: Option<&str>) -> Result<Vec<Metadata>, Diagnostic> {
    let mut found = Vec::new();
    for query in [all(CLAIM, namespace)].into_iter().chain(namespace.is_none().then(all_volumes)) {
        found.extend(api.list_all(query).await.map_err(|error| error.on("list", "volumes"))?.unwrap_or_default());
    }
    Ok(found)
}

/// A cheap check that can avoid a full scan. Returns false only if deleting `objects` cannot delete any volume.
pub(super) async fn may_own_volumes(api: &Api, objects: &[&Object]) -> Result<bool, Diagnostic> {
    Ok(!objects.is_empty() && within(api, scope(objects.iter().copied())).await?.iter().any(Metadata::is_dependent))
}

/// Returns the PVCs that the StatefulSet controller deletes when the update from `live` to `after` scales the set down.
pub(crate) fn claims_lost_in_scaling(set: &Object, live: &Json, after: &Json) -> Vec<ObjectChange> {
    if set.kind != SET || after["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] != "Delete" {
        return Vec::new();
    }
    let kept = BTreeSet::from_iter(object::pvc_names(after));
    let deletion = |name: String| ObjectChange {
        indirect: true,
        note: Some(format!("{set} deletes it when it is scaled down")),
        ..object::change(Action::Delete, &object::core(CLAIM, set.namespace.as_deref(), &name))
    };
    object::pvc_names(live).into_iter().filter(|name| !kept.contains(name)).map(deletion).collect()
}

/// Returns the PVCs that the pods of `live` mount and that the pods of `after` will not.
pub(crate) fn claims_released(owner: &Object, live: &Json, after: &Json) -> Vec<Object> {
    // A custom resource can hold pod templates at any depth.
    fn gather(json: &Json, names: &mut BTreeSet<String>) {
        names.extend(json["claimName"].as_str().map(str::to_owned));
        each(json).chain(json.as_object().into_iter().flat_map(|map| map.values())).for_each(|it| gather(it, names));
    }
    let mounted = |object: &Json| {
        let mut names = BTreeSet::from_iter(object::pvc_names(object));
        gather(&object["spec"], &mut names);
        names
    };
    let kept = if after["spec"]["replicas"] == 0 { BTreeSet::new() } else { mounted(after) };
    mounted(live).difference(&kept).map(|name| object::core(CLAIM, owner.namespace.as_deref(), name)).collect()
}

/// Removes the owner references from the objects that the cascade must keep, so that the garbage collector leaves them.
pub(super) async fn orphan(
    api: &Api,
    scan: &Scan,
    cascade: &Cascade<'_>,
    waiter: &Waiter<'_>,
) -> Result<(), Diagnostic> {
    let patch = |body| Write { verb: Verb::Patch, manager: "egs", body, is_strict: false };
    let goes = |uid: &str| cascade.reached.contains(uid);
    let has_orphans = |set: &&Metadata| {
        let is_its = |claim: &Object| claim.namespace == set.object.namespace && may_be_of(claim, &set.object.name);
        !set.deleted_pvcs.is_empty() && goes(&set.uid) && cascade.orphans.iter().any(|live| is_its(&live.object))
    };
    // Set `Retain` first, or the StatefulSet controller restores the owner references.
    let retain = patch(json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}}}));
    for set in scan.objects.iter().filter(has_orphans).map(|set| &set.object) {
        waiter.retry("keep the volumes of", set, || api.write(set, &retain)).await?;
        let is_observed = |live: Option<&Json>| match live {
            Some(live) if live["status"]["observedGeneration"] != live["metadata"]["generation"] => {
                Err("has not observed its new retention policy".into())
            }
            _ => Ok(()),
        };
        api.wait_for(set, waiter, is_observed).await?;
    }
    for object in cascade.orphans.iter().map(|live| &live.object) {
        let detach = async || {
            let Some(live) = api.metadata(object).await? else { return Ok(()) };
            let owners = each(&live["metadata"]["ownerReferences"]).filter(|it| !it["uid"].as_str().is_some_and(goes));
            let write = patch(json!({"metadata": {"ownerReferences": Vec::from_iter(owners)}}));
            api.write(object, &write.at_version_of(&live)).await.map(drop)
        };
        waiter.retry("keep", object, || detach()).await?;
    }
    Ok(())
}
