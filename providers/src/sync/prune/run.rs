//! Runs the planned removal of a resource, in phases so that a Helm release's delete hooks can run between them.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use egs_engine::Diagnostic;
use egs_engine::provider::{Applied, Failure, ObjectChange, Operation, Step};
use egs_state::Object;
use serde_json::Value as Json;

use super::delete::Deleter;
use super::recheck::instances;
use super::terminating::needs_only_kubernetes;
use super::{DeletePhase, Pruner, RemoveFirst};
use crate::cluster::{Api, Query, Verb, Waiter, Write};
use crate::object::{self, Metadata};

/// The operation that removes one resource. Its early phase runs before the resources that depend on this one are
/// removed.
pub(crate) struct Teardown {
    pub(super) api: Arc<Api>,
    pub timeout: Duration,
    pub(super) pruner: Pruner,
    /// The webhook configurations that this run deletes.
    pub(super) webhook_configs: Vec<Object>,
    /// The namespaces that an operator created for the resource, and deletes with it.
    pub(super) operated: Vec<Object>,
    /// The kinds whose objects are deleted from those namespaces before anything else.
    pub(super) remove_first: Vec<RemoveFirst>,
    /// Whether the plan deletes an object of a kind in `remove_first`.
    pub(super) has_remove_first: bool,
    /// Finalizers whose controller no longer exists, so that egs must remove them.
    pub(super) orphaned_finalizers: Vec<String>,
    /// The custom resources that are deleted in the early phase, while their operator still runs.
    pub(super) early: Vec<ObjectChange>,
}

#[async_trait]
impl Operation for Teardown {
    fn has_early_phase(&self) -> bool {
        self.has_remove_first || !self.early.is_empty()
    }

    async fn early_phase(&self, step: &Step<'_>) -> Result<(), Failure> {
        let waiter = Waiter::new(self.timeout, step.progress);
        self.recheck(step).await?;
        self.remove_first(&waiter).await?;
        Ok(self.deleter(&waiter).delete_in_phases(self.early.iter().collect()).await?)
    }

    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let to_delete = self.recheck(step).await?;
        self.custom_resources(&to_delete, step).await?;
        self.rest(&to_delete, step).await?;
        Ok(None)
    }
}

fn in_phases<'a>(changes: &[&'a ObjectChange], wanted: impl Fn(DeletePhase) -> bool) -> Vec<&'a ObjectChange> {
    changes.iter().copied().filter(|change| wanted(DeletePhase::of(&change.object))).collect()
}

fn is_deleted_by_an_operator(change: &ObjectChange) -> bool {
    change.indirect && change.deleted_with.is_empty()
}

impl Teardown {
    /// Returns the planned deletions that egs should still send.
    pub async fn recheck<'a>(&self, step: &Step<'a>) -> Result<Vec<&'a ObjectChange>, Diagnostic> {
        self.pruner.recheck(&self.api, step.objects, |_| true, &Waiter::new(self.timeout, step.progress)).await
    }

    fn deleter<'a>(&'a self, waiter: &'a Waiter<'a>) -> Deleter<'a> {
        let forces_removal = Some(self.pruner.options.remove_finalizers);
        Deleter {
            forces_removal,
            webhook_configs: &self.webhook_configs,
            orphaned_finalizers: &self.orphaned_finalizers,
            uninstallers: self.pruner.inventory.extensions.uninstallers,
            ..Deleter::new(&self.api, waiter)
        }
    }

    async fn remove_first(&self, waiter: &Waiter<'_>) -> Result<(), Diagnostic> {
        for RemoveFirst { api_version, kind, patch } in &self.remove_first {
            let mut to_delete = Vec::new();
            for namespace in self.operated.iter().map(|namespace| Some(namespace.name.clone())) {
                let query =
                    Query { api_version: api_version.clone(), kind: kind.clone(), namespace, name: None, labels: None };
                let listing = self.api.list(&query).await.map_err(|error| error.on("list", kind))?;
                to_delete.extend(listing.iter().flat_map(|it| &it.items).map(|live| Metadata::of(live).deletion()));
            }
            for (object, patch) in to_delete.iter().filter_map(|change| Some((&change.object, patch.clone()?))) {
                let write = Write { verb: Verb::Patch, manager: "egs", body: Json::Object(patch), is_strict: false };
                // The patch only eases the deletion. If the deletion is still blocked, its own error says why.
                if let Err(error) = self.api.write(object, &write).await {
                    waiter.warn(&format!("cannot prepare {object} for its deletion: {error}"));
                }
            }
            Deleter { retries_denials: true, ..self.deleter(waiter) }
                .delete_in_phases(to_delete.iter().collect())
                .await?;
        }
        Ok(())
    }

    /// Deletes the resource's custom resources, and all instances of the CRDs that it deletes. Deleting a CRD would
    /// delete those too, but only after their operator is gone.
    pub async fn custom_resources(&self, to_delete: &[&ObjectChange], step: &Step<'_>) -> Result<(), Diagnostic> {
        let (waiter, mut current) = (Waiter::new(self.timeout, step.progress), Vec::new());
        self.remove_first(&waiter).await?;
        for (crd, live_objects) in instances(&self.api, to_delete.iter().map(|change| &change.object)).await? {
            let is_shown = |it: &ObjectChange| step.objects.iter().any(|shown| shown.uid == it.uid);
            let deletions = live_objects.into_iter().flatten().map(|live| live.deletion());
            current.extend(deletions.filter(|it| !self.pruner.shared.contains(crd) || is_shown(it)));
        }
        let own = in_phases(to_delete, |phase| phase == DeletePhase::CustomResource);
        self.deleter(&waiter).delete_in_phases(own.into_iter().chain(&current).collect()).await
    }

    /// Sends these deletions, and does not wait for the objects to disappear.
    pub async fn request_deletion(&self, to_delete: Vec<&ObjectChange>, step: &Step<'_>) -> Result<(), Diagnostic> {
        let waiter = Waiter::new(self.timeout, step.progress);
        for phase in [DeletePhase::Webhook, DeletePhase::BuiltIn, DeletePhase::Volume] {
            self.deleter(&waiter).send_deletions(in_phases(&to_delete, |other| other == phase)).await?;
        }
        Ok(())
    }

    /// Deletes everything except the custom resources, with namespaces last. A shared CRD or a namespace that someone
    /// has begun to use since the plan is kept.
    pub async fn rest(&self, to_delete: &[&ObjectChange], step: &Step<'_>) -> Result<(), Diagnostic> {
        let (Teardown { api, pruner, .. }, waiter) = (self, Waiter::new(self.timeout, step.progress));
        let mut plain =
            in_phases(to_delete, |phase| DeletePhase::CustomResource < phase && phase < DeletePhase::Namespace);
        let shared =
            to_delete.iter().map(|it| &it.object).filter(|it| pruner.shared.contains(it) && !pruner.options.sweep);
        for (crd, live_objects) in instances(api, shared).await? {
            if live_objects
                .is_none_or(|live_objects| live_objects.iter().any(|live| pruner.inventory.is_foreign_instance(live)))
            {
                plain.retain(|change| change.object != *crd);
                waiter.warn(&format!("{crd} stays: someone has begun to use it since the plan"));
            }
        }
        let mut namespaces = in_phases(to_delete, |phase| phase == DeletePhase::Namespace);
        let crds = Vec::from_iter(plain.extract_if(.., |change| object::is_crd(&change.object)));
        self.deleter(&waiter).delete_in_phases(plain).await?;
        self.delete_with_contents(crds, namespaces.is_empty(), step, &waiter).await?;
        pruner.recheck_namespaces(api, step.objects, &mut namespaces, &waiter).await?;
        self.delete_with_contents(namespaces, true, step, &waiter).await
    }

    /// Deletes CRDs or namespaces, which take Kubernetes seconds to finish. If they are the step's last deletions and
    /// need no other help, the next removals run meanwhile.
    async fn delete_with_contents(
        &self,
        to_delete: Vec<&ObjectChange>,
        are_last: bool,
        step: &Step<'_>,
        waiter: &Waiter<'_>,
    ) -> Result<(), Diagnostic> {
        let objects = Vec::from_iter(to_delete.iter().map(|change| change.object.clone()));
        self.deleter(waiter).send_deletions(to_delete).await?;
        let ends_the_step = are_last && !objects.is_empty() && !step.objects.iter().any(is_deleted_by_an_operator);
        if step.has_followers && ends_the_step && needs_only_kubernetes(&self.api, &objects).await? {
            step.progress.mark_written();
        }
        self.deleter(waiter).wait_for_deletion(objects).await
    }

    /// Finishes the deletions that a self-uninstalling operator has begun, so that none of them can hit a later
    /// install. If the operator has not acted, the function only warns.
    pub async fn follow_uninstaller(&self, has_acted: bool, step: &Step<'_>) -> Result<(), Diagnostic> {
        let waiter = Waiter::new(self.timeout, step.progress);
        let its_own = Vec::from_iter(step.objects.iter().filter(|change| is_deleted_by_an_operator(change)));
        if has_acted {
            return self.deleter(&waiter).delete_in_phases(its_own).await;
        }
        if let Some(namespace) = its_own.iter().find(|change| object::is_namespace(&change.object)) {
            waiter.warn(&format!("its operator has not uninstalled it, and so has not deleted {}", namespace.object));
        }
        Ok(())
    }
}
