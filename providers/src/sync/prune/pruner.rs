//! Plans deletions. Every removal of a resource, and every replacement or pruning of an object, goes through
//! [`Pruner::plan`].

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use egs_engine::provider::{Blocker, ObjectChange, PlanRequest, RemovalOptions};
use egs_engine::{Action, Diagnostic};
use egs_state::{Object, Resource};

use super::DeletePhase;
use super::blockers::Blockers;
use super::cascade::{Cascade, Dependent, Via, cascade};
use super::inventory::StackInventory;
use super::listing::{flag_unlisted, owned_volumes, read, scan_around, unseen_volume};
use super::namespace_scan::{self, NamespaceScan, Verdict};
use crate::cluster::{Api, Scan};
use crate::object::{self, Fact, Metadata, ObjectKey};
use crate::os::words::{join_limited, listed};
use crate::sync::Extensions;

/// The settings for one resource's deletions, and what planning them found out for use during the apply.
#[derive(Default)]
pub(crate) struct Pruner {
    /// What the stack owns on the cluster.
    pub(super) inventory: StackInventory,
    /// The state records that have not been read into `inventory` yet. Most plans delete nothing, and so never read
    /// them.
    pub(super) records: Arc<[Resource]>,
    pub(super) options: RemovalOptions,
    /// Whether the resource is recreated, in which case a namespace that cannot be deleted is an error.
    pub(super) is_recreated: bool,
    /// The CRDs that a chart installed from `crds/`. They are kept while others use them.
    pub(super) shared: Vec<Object>,
    /// The objects that are deleted with the `Orphan` policy, so that their dependents remain.
    pub(in crate::sync) orphaning: Vec<Object>,
    /// Whether other work runs before the deletions, and may make admission control allow a deletion that it now
    /// rejects.
    pub(in crate::sync) follows_other_work: bool,
    /// Whether a rejection by admission control is only a warning.
    pub(in crate::sync) tolerates_refusals: bool,
    /// The owner UIDs of each volume that had owners when the plan was made, by the volume's UID.
    pub(super) owned_volumes: HashMap<String, Vec<String>>,
    /// Whether some dependents must be detached from their owners before the deletions.
    pub(super) has_orphans: bool,
    /// The custom resources that are deleted with their CRD and have finalizers, so that their operator must still be
    /// running.
    pub(super) finalized: Vec<ObjectChange>,
}

impl Pruner {
    /// Returns a pruner for the objects that are pruned or replaced in a resource which itself remains.
    pub fn within(request: &PlanRequest, extensions: Extensions) -> Pruner {
        Pruner {
            records: request.records.clone(),
            options: request.removal,
            inventory: StackInventory { extensions, ..StackInventory::default() },
            ..Pruner::default()
        }
    }

    /// Completes the destructive `changes`: drops the deletions of objects that must be kept, and adds the deletions
    /// that cascade. Returns notes for the plan.
    pub async fn plan(&mut self, api: &Api, changes: &mut Vec<ObjectChange>) -> Result<Vec<String>, Diagnostic> {
        let mut notes = Vec::from_iter(self.keep_data(changes));
        if !changes.iter().any(ObjectChange::is_destructive) {
            return Ok(notes);
        }
        self.inventory.add_staying(std::mem::take(&mut self.records).iter());
        let scan = scan_around(api, changes.iter().filter(|it| it.is_destructive()).map(|it| &it.object)).await?;
        let live_objects = read(api, &scan, changes).await?;
        notes.extend(identify(changes, &live_objects));
        self.note_staying_namespaces(api, &scan).await?;
        notes.extend(self.keep_shared_crds(&scan, changes));
        notes.extend(self.keep_namespaces(api, &scan, changes).await?);

        let has_dependents =
            |change: &&ObjectChange| change.is_destructive() && !self.orphaning.contains(&change.object);
        let roots = Vec::from_iter(
            changes.iter().filter(has_dependents).filter_map(|it| live_objects.get(&ObjectKey::of(&it.object))),
        );
        let Cascade { dependents, orphans, .. } = cascade(&scan, &roots, |live| self.must_stay(live));
        let names = BTreeSet::from_iter(orphans.iter().map(|live| live.object.to_string()));
        notes.extend(listed("detached from their owners, so that they stay", names.into_iter().collect()));
        notes.extend(flag_unlisted(&scan, changes));
        if let Some(volume) = unseen_volume(&scan).filter(|_| self.options.keep_data)
            && let Some(change) = changes.iter_mut().find(|change| change.is_destructive())
        {
            let message = format!("--keep-data cannot tell whether {volume} would go with {}", change.object);
            change
                .blockers
                .push(Blocker::error(message, "use credentials that may list every kind, with its webhooks up"));
        }
        self.has_orphans = !orphans.is_empty();
        self.owned_volumes = owned_volumes(&scan.objects).collect();
        for dependent in dependents.iter().filter(|it| !namespace_scan::is_implicit(it.metadata, &scan)) {
            let (change, live) = (self.deletion_of(dependent), dependent.metadata);
            let needs_operator = dependent.via == Via::Crd && !live.finalizers.is_empty() && !live.is_dependent();
            if needs_operator && !self.inventory.has(live) && !self.inventory.is_operated(live) {
                self.finalized.push(change.clone());
            }
            changes.push(change);
        }

        let by_uid: HashMap<&str, &Metadata> =
            scan.objects.iter().chain(live_objects.values()).map(|it| (&*it.uid, it)).collect();
        for change in changes.iter_mut().filter(|change| change.is_destructive()) {
            let kind = scan.kinds.get(&change.object.name).filter(|_| object::is_crd(&change.object));
            change.contains =
                kind.map(|kind| Fact::kind(&kind.api_version, &kind.kind).id()).or(change.contains.take());
            let finalizers = change.uid.as_deref().and_then(|uid| by_uid.get(uid)).map(|live| &live.finalizers[..]);
            if let Some(uninstaller) = self.inventory.extensions.uninstaller_behind(finalizers.unwrap_or_default())
                && !self.inventory.is_operator_gone
            {
                (change.holds_data, change.note) = (true, Some(uninstaller.note.into()));
            }
        }
        notes.extend(Blockers { api, pruner: self, by_uid: &by_uid }.find(changes).await?);
        Ok(notes)
    }

    /// Whether the object must outlive its owners, because the config still has it or `--keep-data` keeps it.
    pub(super) fn must_stay(&self, live: &Metadata) -> bool {
        self.inventory.remaining.lists(live) || (self.options.keep_data && object::holds_data(&live.object))
    }

    /// Applies `--keep-data`: drops the deletions that lose data, and blocks the replacements that would. Returns a
    /// note for the plan.
    fn keep_data(&self, changes: &mut Vec<ObjectChange>) -> Option<String> {
        let is_kept = |change: &ObjectChange| {
            let object = &change.object;
            let crd_is_deleted =
                self.inventory.removed_facts.contains(&Fact::kind(&object.api_version, &object.kind).id());
            // When a resource is removed, its namespaces are kept or deleted later, based on their contents.
            let is_checked = object::is_namespace(object) && self.inventory.is_removal;
            self.options.keep_data && !change.indirect && !is_checked && (object::holds_data(object) || crd_is_deleted)
        };
        for change in changes.iter_mut().filter(|change| change.action == Action::Replace && is_kept(change)) {
            let message = format!("{} must be replaced, and --keep-data keeps it", change.object);
            change.blockers.push(Blocker::error(message, "undo the change, or drop the flag"));
        }
        // Before the cascade is added, the only indirectly deleted PVCs are those of a StatefulSet that is scaled down.
        let is_scaled_away = |change: &ObjectChange| change.indirect && object::is_pvc(&change.object);
        for change in changes.iter_mut().filter(|change| self.options.keep_data && is_scaled_away(change)) {
            let message = format!("scaling down would delete {}, and --keep-data keeps it", change.object);
            change.blockers.push(Blocker::error(message, "set `whenScaled: Retain`, or drop the flag"));
        }
        let kept = changes.extract_if(.., |change| change.action == Action::Delete && is_kept(change));
        listed("kept for their data", kept.map(|change| change.object.to_string()).collect())
    }

    /// Drops from the inventory's deleted namespaces those that will be kept. Custom resources in them are still in
    /// use, and so keep a shared CRD.
    async fn note_staying_namespaces(&mut self, api: &Api, scan: &Scan) -> Result<(), Diagnostic> {
        let deleted_namespaces =
            self.inventory.deleted_namespaces.difference(&self.inventory.operated).filter(|_| !self.shared.is_empty());
        for name in Vec::from_iter(deleted_namespaces.cloned()) {
            let namespace_check = NamespaceScan { inventory: &self.inventory, options: self.options, shown: None };
            if let Verdict::Stays(_) = namespace_check.check(api, scan, &object::core("Namespace", None, &name)).await?
            {
                self.inventory.deleted_namespaces.remove(&name);
            }
        }
        Ok(())
    }

    fn keep_shared_crds(&self, scan: &Scan, changes: &mut Vec<ObjectChange>) -> Option<String> {
        let mut in_use = Vec::new();
        changes.retain(|ObjectChange { object: crd, .. }| {
            let Some(kind) = scan.kinds.get(&crd.name).filter(|_| self.shared.contains(crd) && !self.options.sweep)
            else {
                return true;
            };
            let mut instances = scan.objects.iter().filter(|live| kind.is_of(&live.object));
            let user = match scan.unlisted.iter().any(|other| other.crd_name() == crd.name) {
                true => Some("whatever egs cannot list".to_owned()),
                false => {
                    instances.find(|live| self.inventory.is_foreign_instance(live)).map(|live| live.object.to_string())
                }
            };
            in_use.extend(user.iter().map(|user| format!("{} (by {user})", crd.name)));
            user.is_none()
        });
        (!in_use.is_empty())
            .then(|| format!("CRDs that others use stay, unless you pass --sweep: {}", join_limited(in_use, 5)))
    }

    async fn keep_namespaces(
        &self,
        api: &Api,
        scan: &Scan,
        changes: &mut Vec<ObjectChange>,
    ) -> Result<Vec<String>, Diagnostic> {
        let is_checked = |change: &&ObjectChange| {
            object::is_namespace(&change.object)
                && change.action == Action::Delete
                && !change.indirect
                && !self.inventory.operated.contains(&change.object.name)
        };
        let mut notes = Vec::new();
        for namespace in Vec::from_iter(changes.iter().filter(is_checked).map(|change| change.object.clone())) {
            let namespace_check = NamespaceScan { inventory: &self.inventory, options: self.options, shown: None };
            let Verdict::Stays(why) = namespace_check.check(api, scan, &namespace).await? else { continue };
            if self.inventory.uninstalled.contains(&namespace.name) {
                notes.push(format!(
                    "{namespace} is left to the operator in it, which deletes it as it uninstalls itself"
                ));
            } else if self.is_recreated {
                return Err(
                    Diagnostic::error(format!("it cannot be recreated: {why}")).help("move that out of it first")
                );
            } else {
                notes.push(why);
            }
            changes.retain(|change| change.object != namespace);
        }
        Ok(notes)
    }

    fn deletion_of(&self, Dependent { metadata: live, via, parents }: &Dependent<'_>) -> ObjectChange {
        let is_custom = DeletePhase::of(&live.object) == DeletePhase::CustomResource;
        // An object that a person created cannot be recreated, so deleting it is data loss. Built-in objects in a
        // namespace that an operator manages are assumed to be the operator's.
        let is_only_copy = matches!(via, Via::Crd | Via::Namespace)
            && !live.is_dependent()
            && !self.inventory.has(live)
            && (is_custom || !self.inventory.is_operated(live));
        let note = match via {
            Via::Owners => live.owner_refs.first().map(|it| format!("it goes with its owner, {} {}", it.kind, it.name)),
            Via::RetentionPolicy => Some("its StatefulSet's retention policy deletes it".into()),
            Via::ReclaimPolicy => Some("its reclaim policy deletes it after its claim".into()),
            Via::Crd | Via::Namespace => None,
        };
        let change = live.deletion();
        ObjectChange {
            holds_data: change.holds_data || is_only_copy,
            indirect: true,
            deleted_with: parents.clone(),
            note,
            ..change
        }
    }
}

/// Sets the UID of each destructive change. Drops the deletions of objects that are gone or that another owner has
/// taken over, and returns a note about the latter.
fn identify(changes: &mut Vec<ObjectChange>, live_objects: &HashMap<ObjectKey, Metadata>) -> Option<String> {
    let mut taken_over = Vec::new();
    changes.retain_mut(|change| {
        let Some(live) = live_objects.get(&ObjectKey::of(&change.object)).filter(|_| change.is_destructive()) else {
            return change.action != Action::Delete;
        };
        change.uid = Some(live.uid.clone());
        // A StatefulSet holds no data itself, and the cascade lists its PVCs.
        change.holds_data &= live.deleted_pvcs.is_empty();
        let Some(owner) = live.owner.as_ref().filter(|owner| owner.reconciles() && !change.indirect) else {
            return true;
        };
        if change.action == Action::Replace {
            let message = format!("{} must be replaced, and belongs to {owner}", change.object);
            change.blockers.push(Blocker::error(message, "first take it over without this change"));
            return true;
        }
        taken_over.push(format!("{} ({owner})", change.object));
        false
    });
    listed("left to their new owners", taken_over)
}
