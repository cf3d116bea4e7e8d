//! Lists the live objects that a deletion can cascade to, and handles the kinds that cannot be listed. A [`Scan`] holds
//! the metadata of all objects in a namespace or a cluster.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use egs_engine::Diagnostic;
use egs_engine::provider::ObjectChange;
use egs_state::Object;

use super::cascade::cascade;
use super::volumes;
use crate::cluster::{Api, ApiError, Scan, get_metadata_with_terminating};
use crate::object::{self, Metadata, ObjectKey};
use crate::os::words::listed;

/// Returns the one namespace that holds all of `objects`, and so all their dependents. `None` means the whole cluster.
pub(super) fn scope<'a>(objects: impl IntoIterator<Item = &'a Object>) -> Option<&'a str> {
    let mut namespaces = BTreeSet::from_iter(objects.into_iter().map(|object| object.namespace.as_deref()));
    namespaces.pop_first().filter(|_| namespaces.is_empty()).flatten()
}

/// Scans the namespaces of `objects`, or the whole cluster if one of them is cluster-scoped.
pub(super) async fn scan_around<'a>(
    api: &Api,
    objects: impl IntoIterator<Item = &'a Object>,
) -> Result<Arc<Scan>, Diagnostic> {
    let namespaces = BTreeSet::from_iter(objects.into_iter().map(|object| object.namespace.as_deref()));
    let failed = |error: ApiError| error.on("list", "what the deletions take along");
    if namespaces.contains(&None) {
        return api.scan(None).await.map_err(failed);
    }
    let mut all = Scan::default();
    for namespace in namespaces {
        let scan = api.scan(namespace).await.map_err(failed)?;
        all.objects.extend(scan.objects.iter().cloned());
        all.unlisted.extend(scan.unlisted.iter().cloned());
    }
    // A user who may not list PersistentVolumes still sees their PVCs in the plan.
    if all.objects.iter().any(|live| object::is_pvc(&live.object)) {
        all.objects.extend(api.list_all(volumes::all_volumes()).await.map_err(failed)?.unwrap_or_default());
    }
    Ok(Arc::new(all))
}

/// Returns the live metadata of each object that `changes` delete or replace. An object that the scan lacks is read
/// individually.
pub(super) async fn read(
    api: &Api,
    scan: &Scan,
    changes: &[ObjectChange],
) -> Result<HashMap<ObjectKey, Metadata>, Diagnostic> {
    let destructive = || changes.iter().filter(|change| change.is_destructive()).map(|change| &change.object);
    let names: HashSet<(&str, &str)> = destructive().map(|object| (&*object.kind, &*object.name)).collect();
    let found = scan.objects.iter().filter(|live| names.contains(&(&*live.object.kind, &*live.object.name)));
    let mut live_objects: HashMap<ObjectKey, Metadata> =
        found.map(|live| (ObjectKey::of(&live.object), live.clone())).collect();
    let missing =
        Vec::from_iter(destructive().filter(|object| !live_objects.contains_key(&ObjectKey::of(object))).cloned());
    for (object, live) in missing.iter().zip(get_metadata_with_terminating(api, &missing).await?) {
        live_objects.extend(
            live.map(|live| (ObjectKey::of(object), Metadata { object: object.clone(), ..Metadata::of(&live) })),
        );
    }
    Ok(live_objects)
}

/// Returns a note about the kinds that could not be listed. Marks every deletion as data loss if objects of those kinds
/// may stand between the deletions and some data.
pub(super) fn flag_unlisted(scan: &Scan, changes: &mut [ObjectChange]) -> Option<String> {
    let kinds = Vec::from_iter(BTreeSet::from_iter(scan.unlisted.iter().map(|kind| kind.kind.clone())));
    let destructive = Vec::from_iter(changes.iter_mut().filter(|change| change.is_destructive() && !kinds.is_empty()));
    destructive.first()?;
    // The only data that a namespaced object can own is a claim, and each claim names its own owners.
    if destructive.iter().all(|change| change.object.namespace.is_some()) && unseen_volume(scan).is_none() {
        return listed("dependents of these kinds are not shown, since egs cannot list them", kinds);
    }
    destructive.into_iter().for_each(|change| change.holds_data = true);
    listed("counts as data loss, since egs cannot list the dependents of these kinds", kinds)
}

/// Names a volume whose chain of owners includes a kind that could not be listed, if there is one.
pub(super) fn unseen_volume(scan: &Scan) -> Option<String> {
    let is_unlisted = |kind: &str| scan.unlisted.iter().any(|unlisted| unlisted.kind == kind);
    if is_unlisted(volumes::CLAIM) {
        return Some("claims that egs cannot list".into());
    }
    let roots = scan.objects.iter().filter(|live| live.owner_refs.iter().any(|owner| is_unlisted(&owner.kind)));
    let reached = cascade(scan, &Vec::from_iter(roots), |_| false).reached;
    let mut volumes = scan.objects.iter().filter(|live| object::is_volume(&live.object));
    volumes.find(|live| reached.contains(&*live.uid)).map(|live| live.object.to_string())
}

/// Returns the UID of each volume that has owners, with the UIDs of those owners.
pub(super) fn owned_volumes(objects: &[Metadata]) -> impl Iterator<Item = (String, Vec<String>)> {
    let owned = objects.iter().filter(|live| object::is_volume(&live.object) && live.is_dependent());
    owned.map(|live| (live.uid.clone(), live.owner_refs.iter().map(|owner| owner.uid.clone()).collect()))
}
