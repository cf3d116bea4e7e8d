//! Checks, just before the apply deletes objects, that it still deletes only what the approved plan showed. `shown`
//! always means the changes of that plan.

use std::collections::HashSet;

use egs_engine::provider::{ObjectChange, drop_surviving_dependents};
use egs_engine::{Action, Diagnostic};
use egs_state::Object;
use futures::stream::{self, StreamExt, TryStreamExt};

use super::cascade::cascade;
use super::delete::Deleter;
use super::listing::{owned_volumes, scan_around, scope};
use super::namespace_scan::{NamespaceScan, Verdict};
use super::{Pruner, volumes};
use crate::cluster::{Api, CALLS_AT_ONCE, Waiter, get_metadata_with_terminating};
use crate::object::{self, Metadata};

const PLAN_AGAIN: &str = "nothing was deleted; plan again";

impl Pruner {
    /// Returns the changes in `shown` that `is_due` selects and that egs should still delete. Also detaches the
    /// dependents that must be kept.
    pub async fn recheck<'a>(
        &self,
        api: &Api,
        shown: &'a [ObjectChange],
        is_due: impl Fn(&ObjectChange) -> bool,
        waiter: &Waiter<'_>,
    ) -> Result<Vec<&'a ObjectChange>, Diagnostic> {
        let due = Vec::from_iter(shown.iter().filter(|it| it.is_destructive() && !it.indirect && is_due(it)));
        let objects = Vec::from_iter(due.iter().map(|change| change.object.clone()));
        let (mut to_delete, mut roots) = (Vec::new(), Vec::new());
        for (change, live) in due.into_iter().zip(get_metadata_with_terminating(api, &objects).await?) {
            let live = live.map(|live| Metadata { object: change.object.clone(), ..Metadata::of(&live) });
            match &live {
                Some(live) if change.uid.as_ref() != Some(&live.uid) => {
                    super::delete::skip_recreated(change, waiter)?;
                    continue;
                }
                Some(Metadata { owner: Some(owner), .. }) if owner.reconciles() && change.action == Action::Delete => {
                    waiter.warn(&format!("{} stays: {owner} has taken it over since the plan", change.object));
                    continue;
                }
                _ => to_delete.push(change),
            }
            // A namespace's contents are checked later, after the other objects are gone.
            let is_followed = self.has_orphans || !object::is_namespace(&change.object);
            roots.extend(live.filter(|live| is_followed && !self.orphaning.contains(&live.object)));
        }
        if !roots.is_empty() && (self.has_orphans || self.has_new_volumes(api, &roots).await?) {
            self.recheck_dependents(api, shown, &roots, waiter).await?;
        }
        let crds = to_delete.iter().map(|change| &change.object).filter(|object| !self.shared.contains(object));
        for live in
            instances(api, crds).await?.into_iter().flat_map(|(_, live_objects)| live_objects.unwrap_or_default())
        {
            let is_shown = shown.iter().any(|change| change.uid.as_ref() == Some(&live.uid));
            if !is_shown && !live.is_dependent() && !live.is_terminating && self.inventory.is_foreign_instance(&live) {
                return Err(unplanned(&live.object));
            }
        }
        Ok(to_delete)
    }

    /// Whether a volume has gained or changed owners since the plan. At most two list requests decide whether the far
    /// more expensive scan must be repeated.
    async fn has_new_volumes(&self, api: &Api, roots: &[Metadata]) -> Result<bool, Diagnostic> {
        let volumes = volumes::within(api, scope(roots.iter().map(|root| &root.object))).await?;
        Ok(owned_volumes(&volumes).any(|(uid, owners)| self.owned_volumes.get(&uid) != Some(&owners)))
    }

    /// Computes the cascade again, fails if it would lose data that the plan did not show, and detaches the orphans.
    async fn recheck_dependents(
        &self,
        api: &Api,
        shown: &[ObjectChange],
        roots: &[Metadata],
        waiter: &Waiter<'_>,
    ) -> Result<(), Diagnostic> {
        let scan = scan_around(api, roots.iter().map(|root| &root.object)).await?;
        // Only the scanned metadata includes a StatefulSet's retention policy.
        let roots = roots.iter().map(|root| scan.objects.iter().find(|live| live.uid == root.uid).unwrap_or(root));
        let roots = Vec::from_iter(roots);
        let cascade = cascade(&scan, &roots, |live| self.must_stay(live));
        let dependents = cascade.dependents.iter();
        let dependents =
            dependents.map(|it| ObjectChange { deleted_with: it.parents.clone(), ..it.metadata.deletion() });
        let mut now = Vec::from_iter(dependents.chain(roots.iter().map(|root| root.deletion())));
        drop_surviving_dependents(vec![&mut now]);
        let shown: HashSet<_> = shown.iter().map(|change| &change.uid).collect();
        if let Some(new) = now.iter().find(|change| change.loses_data() && !shown.contains(&change.uid)) {
            return Err(unplanned(&new.object));
        }
        volumes::orphan(api, &scan, &cascade, waiter).await
    }

    /// Deletes objects of a resource that itself remains. `to_delete` comes from [`Pruner::recheck`].
    pub async fn prune(&self, api: &Api, to_delete: Vec<&ObjectChange>, waiter: &Waiter<'_>) -> Result<(), Diagnostic> {
        let forces_removal = Some(self.options.remove_finalizers);
        Deleter { forces_removal, orphaning: &self.orphaning, ..Deleter::new(api, waiter) }
            .delete_in_phases(to_delete)
            .await
    }

    /// Drops from `to_delete` each namespace in which someone else has created an object since the plan.
    pub async fn recheck_namespaces(
        &self,
        api: &Api,
        shown: &[ObjectChange],
        to_delete: &mut Vec<&ObjectChange>,
        waiter: &Waiter<'_>,
    ) -> Result<(), Diagnostic> {
        let is_checked = |object: &&Object| {
            object::is_namespace(object) && !self.inventory.operated.contains(&object.name) && !self.options.sweep
        };
        for namespace in Vec::from_iter(to_delete.iter().map(|change| &change.object).filter(is_checked)) {
            let scan = api.scan(Some(&namespace.name)).await.map_err(|error| error.on("list what is in", namespace))?;
            let namespace_check =
                NamespaceScan { inventory: &self.inventory, options: self.options, shown: Some(shown) };
            match namespace_check.check(api, &scan, namespace).await? {
                Verdict::Goes => continue,
                Verdict::Stays(_) if self.inventory.uninstalled.contains(&namespace.name) => {}
                Verdict::Stays(why) if self.is_recreated => return Err(Diagnostic::error(why).help("plan again")),
                Verdict::Stays(why) => waiter.warn(&why),
            }
            to_delete.retain(|change| change.object != *namespace);
        }
        Ok(())
    }
}

fn unplanned(object: &Object) -> Diagnostic {
    Diagnostic::error(format!("it would now also delete {object}, which the plan did not show")).help(PLAN_AGAIN)
}

/// Returns each served CRD in `objects` with its custom resources, or with `None` if the server refuses to list them.
pub(super) async fn instances<'a>(
    api: &Api,
    objects: impl Iterator<Item = &'a Object>,
) -> Result<Vec<(&'a Object, Option<Vec<Metadata>>)>, Diagnostic> {
    let crds = Vec::from_iter(objects.filter(|object| object::is_crd(object)));
    let kinds = if crds.is_empty() { Vec::new() } else { api.all_kinds().await? };
    let mut lists = Vec::new();
    for kind in kinds {
        let Some(crd) = crds.iter().copied().find(|crd| crd.name == kind.crd_name()) else { continue };
        lists.push(async move { api.list_all(kind.query(None)).await.map(|live_objects| (crd, live_objects)) });
    }
    let lists = stream::iter(lists).buffered(CALLS_AT_ONCE).try_collect().await;
    lists.map_err(|error| error.on("list", "the objects of a CRD"))
}
