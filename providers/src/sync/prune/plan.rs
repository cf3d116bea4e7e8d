//! Plans the removal of a whole resource. The plan starts from the objects that the resource owns, and finds all that
//! is deleted with them and all that is left behind.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use egs_engine::provider::{ObjectChange, RemovalReason, RemovalRequest};
use egs_engine::{Action, Diagnostic};
use egs_state::{Object, Resource};

use super::inventory::StackInventory;
use super::run::Teardown;
use super::{DeletePhase, Pruner, RemoveFirst, Uninstaller, volumes, webhooks};
use crate::cluster::Api;
use crate::object::{self, Fact, Metadata, ObjectKey, change};
use crate::os::words::listed;
use crate::sync::Extensions;

/// What a resource has on its cluster, as its resource type reports it.
#[derive(Default)]
pub(crate) struct Inventory {
    /// The deletions of the resource's own objects.
    pub own: Vec<ObjectChange>,
    /// The CRDs in `own` that a chart installed from `crds/`. They are kept if others use them.
    pub shared: Vec<Object>,
    /// The name prefixes of the PVCs that the resource's StatefulSets create.
    pub pvc_prefixes: Vec<Object>,
    /// The deletions of the namespaces that an operator created for the resource (`operated_namespaces`).
    pub operated: Vec<ObjectChange>,
    /// The kinds whose objects are deleted from those namespaces before anything else.
    pub remove_first: Vec<RemoveFirst>,
    /// Finalizers whose controller no longer exists, so that egs must remove them.
    pub orphaned_finalizers: Vec<String>,
    /// Whether Helm hooks run before the deletions. A hook may make admission control allow a deletion that it now
    /// rejects.
    pub has_delete_hooks: bool,
    /// The operator that uninstalls the release before egs can, if there is one.
    pub uninstaller: Option<&'static Uninstaller>,
}

/// Returns the timeout that a resource's state record holds, capped at one year.
pub(crate) fn recorded_timeout(record: &Resource) -> Duration {
    const YEAR: u64 = 365 * 86_400;
    Duration::from_secs(record.timeout_seconds.min(YEAR))
}

/// The deletions and notes that the plan shows, and the operation (`teardown`) that runs the deletions.
pub(crate) struct RemovalPlan {
    pub objects: Vec<ObjectChange>,
    pub notes: Vec<String>,
    pub teardown: Teardown,
}

pub(crate) async fn plan(
    api: &Arc<Api>,
    request: &RemovalRequest<'_>,
    resource_inventory: Inventory,
    extensions: Extensions,
) -> Result<RemovalPlan, Diagnostic> {
    let Inventory {
        own: mut objects, mut shared, pvc_prefixes, mut operated, remove_first, orphaned_finalizers, ..
    } = resource_inventory;
    for changes in [&mut objects, &mut operated] {
        changes.retain(|change| !change.unless_provided.as_deref().is_some_and(request.is_provided));
    }
    let inventory = StackInventory::of(request, extensions);
    let (mut retained, dead_webhooks) = (
        claims(api, request, &inventory, &pvc_prefixes, &mut objects).await?,
        webhooks(api, request, &inventory).await?,
    );
    let removed = request.removed.iter().flat_map(|record| &record.provider_data.objects);
    let webhook_configs = removed.chain(dead_webhooks.iter().map(|change| &change.object));
    let webhook_configs = webhook_configs.filter(|object| webhooks::is_configuration(object)).cloned().collect();
    let namespaces: Vec<Object> = operated.iter().map(|change| change.object.clone()).collect();
    objects.extend(dead_webhooks.into_iter().chain(operated));

    let mut notes = Vec::new();
    if let Some(uninstaller) = resource_inventory.uninstaller {
        notes.push("its operator uninstalls it once its registration is deleted, whatever the flags say".into());
        for deletion in uninstaller.deletions(api).await? {
            shared.retain(|crd| *crd != deletion.object);
            // The operator deletes the namespace whatever it holds, so egs drops its own deletion, which would be
            // checked first.
            objects.retain(|own| own.object != deletion.object || !object::is_namespace(&own.object));
            objects.push(deletion);
        }
    }
    let mut seen = HashSet::new();
    objects.retain(|change| seen.insert(ObjectKey::of(&change.object)));
    let mut pruner = Pruner {
        options: request.options,
        is_recreated: request.reason == RemovalReason::Recreated,
        shared,
        follows_other_work: request.has_upstream_changes || resource_inventory.has_delete_hooks,
        inventory,
        ..Pruner::default()
    };
    notes.extend(pruner.plan(api, &mut objects).await?);
    retained.retain(|claim| objects.iter().all(|change| change.object != *claim));
    notes.extend(listed(
        "volumes that last as long as their namespace",
        retained.iter().map(Object::to_string).collect(),
    ));
    if request.options.remove_finalizers && !objects.is_empty() {
        notes.push("finalizers that block the deletion are removed".into());
    }
    objects.sort_by_key(|change| DeletePhase::of(&change.object));

    // The operator of a CRD's objects may belong to a resource that depends on this one, and so is removed earlier. The
    // custom resources are then deleted in the early phase, before that resource.
    let is_outlived = request
        .dependents
        .iter()
        .flat_map(|record| &record.provider_data.objects)
        .any(crate::object::diff::has_rolling_updates);
    let is_first = |object: &Object| {
        let is_operated = namespaces.iter().any(|namespace| object.namespace.as_ref() == Some(&namespace.name));
        is_operated && remove_first.iter().any(|remove_first| remove_first.kind == object.kind)
    };
    let teardown = Teardown {
        api: api.clone(),
        timeout: recorded_timeout(request.record),
        early: if is_outlived { std::mem::take(&mut pruner.finalized) } else { Vec::new() },
        has_remove_first: objects.iter().any(|change| is_first(&change.object)),
        pruner,
        webhook_configs,
        operated: namespaces,
        remove_first,
        orphaned_finalizers,
    };
    Ok(RemovalPlan { objects, notes, teardown })
}

/// Adds the deletions of the PVCs of the resource's StatefulSets, and returns the PVCs that are left. Only a destroy
/// deletes them: any other removal leaves them, as Helm does.
async fn claims(
    api: &Api,
    request: &RemovalRequest<'_>,
    inventory: &StackInventory,
    prefixes: &[Object],
    objects: &mut Vec<ObjectChange>,
) -> Result<Vec<Object>, Diagnostic> {
    let mut claims = volumes::in_namespaces_of(api, volumes::CLAIM, prefixes.iter()).await?;
    let mut sets = volumes::in_namespaces_of(api, volumes::SET, prefixes.iter()).await?;
    sets.retain(|set| objects.iter().all(|change| change.object != set.object));
    claims.retain(|Metadata { object: claim, .. }| {
        let uses_it =
            |set: &Metadata| set.object.namespace == claim.namespace && volumes::may_be_of(claim, &set.object.name);
        !sets.iter().any(uses_it) && prefixes.iter().any(|prefix| volumes::has_pvc_prefix(claim, prefix))
    });
    let is_destroyed = request.reason == RemovalReason::Destroyed && !request.options.keep_data;
    let goes = |live: &Metadata| is_destroyed && !live.is_kept && live.release.is_none() && !inventory.has(live);
    let (lost, left): (Vec<_>, Vec<_>) = claims.into_iter().partition(goes);
    objects.extend(lost.iter().map(|live| change(Action::Delete, &live.object)));
    Ok(left.into_iter().map(|live| live.object).collect())
}

/// Returns the deletions of webhook configurations that an operator registered for the resource's Services. Such a
/// configuration would outlive its Service, and reject every request.
async fn webhooks(
    api: &Api,
    request: &RemovalRequest<'_>,
    inventory: &StackInventory,
) -> Result<Vec<ObjectChange>, Diagnostic> {
    let is_ending = matches!(request.reason, RemovalReason::Destroyed | RemovalReason::Dropped);
    let services =
        request.record.provider_data.objects.iter().filter(|it| (&*it.api_version, &*it.kind) == ("v1", "Service"));
    let services: Vec<&Object> =
        services.filter(|it| is_ending && !(request.is_provided)(&Fact::object(it).id())).collect();
    let configurations = webhooks::served_by(api, &services).await?;
    let is_unclaimed = |live: &Metadata| !inventory.has(live) && live.release.is_none() && !live.is_kept;
    let deletion = |live: Metadata| ObjectChange {
        note: Some("it only calls Services that are deleted".into()),
        ..change(Action::Delete, &live.object)
    };
    Ok(configurations.iter().map(Metadata::of).filter(is_unclaimed).map(deletion).collect())
}
