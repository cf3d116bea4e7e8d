//! Tells which live objects on a cluster belong to the stack, based on its state records. A state record is a
//! resource's entry in the state.

use std::collections::{HashMap, HashSet};

use egs_engine::provider::{RemovalReason, RemovalRequest};
use egs_state::{Object, Resource};

use super::DeletePhase;
use crate::object::{self, Metadata, ObjectKey, Owner, Release};
use crate::sync::Extensions;

/// What a state record says about ownership, besides its list of objects.
#[derive(Default)]
pub(crate) struct IndirectObjects {
    /// The Helm release that the resource manages.
    pub release: Option<Release>,
    /// The UIDs of the objects that the resource wrote.
    pub uids: HashMap<ObjectKey, String>,
    /// The objects that the release's hooks create.
    pub hooks: Vec<Object>,
    /// The name prefixes of the PVCs that the resource's StatefulSets create.
    pub pvc_prefixes: Vec<Object>,
    /// The namespaces that an operator creates and deletes for the resource (`operated_namespaces`).
    pub operated: Vec<String>,
    /// The finalizers that an operator on another cluster puts on the resource's objects.
    pub remote_finalizers: Vec<String>,
    /// The names of the CRDs that the resource's chart installed from `crds/`, and that a destroy deletes.
    pub definitions: Vec<String>,
}

/// The objects, hooks and releases of a set of state records.
#[derive(Default)]
pub(super) struct Records {
    /// The objects, each with its UID if the state record has one.
    objects: HashMap<ObjectKey, Option<String>>,
    hooks: HashSet<ObjectKey>,
    releases: HashSet<Release>,
}

/// What the stack owns on one cluster, split into what this run removes and what remains.
#[derive(Default)]
pub(super) struct StackInventory {
    pub extensions: Extensions,
    pub removed: Records,
    pub remaining: Records,
    /// Whether a whole resource is removed, and not just some of its objects.
    pub is_removal: bool,
    /// Whether the cluster of the operator that would react to the removal is gone.
    pub is_operator_gone: bool,
    /// Whether another removed resource has a webhook configuration, an admission policy or an APIService.
    pub has_webhook_configs: bool,
    /// The facts that the removed resources provide. A fact is a string such as "this kind is served".
    pub removed_facts: HashSet<String>,
    /// The name prefixes of the PVCs that are deleted with their StatefulSets' resources.
    pub pvc_prefixes: Vec<Object>,
    /// The namespaces that an operator deletes along with the removed objects.
    pub operated: HashSet<String>,
    /// The namespaces that an operator deletes as it uninstalls itself.
    pub uninstalled: HashSet<String>,
    /// The names of the CRDs that are deleted.
    pub definitions: HashSet<String>,
    /// The namespaces that this run deletes, directly or through an operator.
    pub deleted_namespaces: HashSet<String>,
    /// The namespaces of the removed Helm releases.
    pub release_namespaces: HashSet<String>,
    /// The objects of removed resources that `--keep-data` keeps.
    pub retained: HashSet<ObjectKey>,
}

/// Whether `--keep-data` keeps all of a manifest's objects. It does if deleting them makes an operator delete a
/// namespace, or if they are all inside a namespace that an operator would delete.
pub(crate) fn is_kept_with_data(record: &Resource, removed: &[&Resource], extensions: Extensions) -> bool {
    let indirect_objects = extensions.indirect_objects;
    let is_inside =
        |name: &String| record.provider_data.objects.iter().all(|object| object.namespace.as_ref() == Some(name));
    let own = indirect_objects(record);
    let ends_a_namespace = !own.operated.is_empty() || extensions.uninstaller_behind(&own.remote_finalizers).is_some();
    own.release.is_none()
        && (ends_a_namespace || removed.iter().any(|other| indirect_objects(other).operated.iter().any(is_inside)))
}

impl Records {
    fn add(&mut self, record: &Resource, indirect_objects: &IndirectObjects) {
        let with_uid = |key: ObjectKey| (key.clone(), indirect_objects.uids.get(&key).cloned());
        self.objects.extend(record.provider_data.objects.iter().map(ObjectKey::of).map(with_uid));
        // A hook's volume is not always deleted with its release, so it does not count as owned.
        self.hooks.extend(indirect_objects.hooks.iter().filter(|hook| !object::is_volume(hook)).map(ObjectKey::of));
        self.releases.extend(indirect_objects.release.clone());
    }

    /// Whether a state record lists the object. An object that someone else has recreated under the same name does not
    /// count.
    pub fn lists(&self, live: &Metadata) -> bool {
        let is_applied = matches!(live.owner, Some(Owner::Stack(_)));
        self.objects
            .get(&ObjectKey::of(&live.object))
            .is_some_and(|uid| is_applied || uid.iter().all(|uid| *uid == live.uid))
    }

    /// Whether the object belongs to these records: as a listed object, a hook or part of a release. An object that a
    /// reconciler such as Argo CD manages never does.
    pub fn has(&self, live: &Metadata) -> bool {
        match &live.release {
            _ if live.owner.as_ref().is_some_and(Owner::reconciles) => false,
            Some(release) => self.releases.contains(release),
            None => self.lists(live) || self.hooks.contains(&ObjectKey::of(&live.object)),
        }
    }
}

impl StackInventory {
    pub fn add_staying<'a>(&mut self, records: impl IntoIterator<Item = &'a Resource>) {
        records.into_iter().for_each(|record| self.remaining.add(record, &(self.extensions.indirect_objects)(record)));
    }

    pub fn of(request: &RemovalRequest<'_>, extensions: Extensions) -> StackInventory {
        let mut inventory = StackInventory {
            is_removal: true,
            is_operator_gone: request.is_operator_gone,
            extensions,
            ..StackInventory::default()
        };
        inventory.add_staying(request.remaining.iter().copied());
        for record in request.removed {
            let (indirect_objects, objects) = ((extensions.indirect_objects)(record), &record.provider_data.objects);
            inventory.removed.add(record, &indirect_objects);
            inventory.removed_facts.extend(record.provides.iter().cloned());
            inventory.has_webhook_configs |= !std::ptr::eq(*record, request.record)
                && objects.iter().any(|it| DeletePhase::of(it) == DeletePhase::Webhook);
            if request.options.keep_data && is_kept_with_data(record, request.removed, extensions) {
                inventory.retained.extend(objects.iter().map(ObjectKey::of));
            }
            let names = |is_wanted: fn(&Object) -> bool| {
                objects.iter().filter(move |it| is_wanted(it)).map(|it| it.name.clone())
            };
            if let Some(release) = indirect_objects.release {
                let uninstaller = extensions.uninstaller_of(&release, &request.triggers_of(record));
                inventory.uninstalled.extend(uninstaller.map(|it| it.namespace.to_owned()));
                inventory.release_namespaces.insert(release.namespace);
            }
            inventory.deleted_namespaces.extend(names(object::is_namespace).chain(indirect_objects.operated.clone()));
            inventory.definitions.extend(names(object::is_crd));
            if request.reason == RemovalReason::Destroyed {
                inventory.pvc_prefixes.extend(indirect_objects.pvc_prefixes);
                inventory.definitions.extend(indirect_objects.definitions);
            }
            inventory.operated.extend(indirect_objects.operated);
        }
        inventory
    }

    pub fn has(&self, live: &Metadata) -> bool {
        self.removed.has(live) || self.remaining.has(live)
    }

    pub fn is_operated(&self, live: &Metadata) -> bool {
        live.object.namespace.as_ref().is_some_and(|namespace| self.operated.contains(namespace))
    }

    /// Whether a custom resource belongs to someone else or must be kept, so that deleting its shared CRD would destroy
    /// it without their consent.
    pub fn is_foreign_instance(&self, live: &Metadata) -> bool {
        let is_claimed = self.remaining.has(live) || live.is_claimed();
        let is_in = |namespaces: &HashSet<String>| live.object.namespace.iter().any(|name| namespaces.contains(name));
        let is_at_home = is_in(&self.deleted_namespaces) || (is_in(&self.release_namespaces) && live.is_dependent());
        live.is_kept || (!self.removed.has(live) && (is_claimed || !is_at_home))
    }
}
