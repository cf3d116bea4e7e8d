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
use super::{DeletePhase, First, Pruner, Uninstaller, volumes, webhooks};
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
    pub claim_stems: Vec<Object>,
    /// The deletions of the namespaces that an operator created for the resource (`operated_namespaces`).
    pub operated: Vec<ObjectChange>,
    pub first: Vec<First>,
    /// Finalizers whose controller no longer exists, so that egs must remove them.
    pub forsaken: Vec<String>,
    /// Whether Helm hooks run before the deletions. A hook may make admission control allow a deletion that it now
    /// rejects.
    pub has_delete_hooks: bool,
    /// The operator that uninstalls the release before egs can, if there is one.
    pub uninstaller: Option<&'static Uninstaller>,
}

pub(crate) fn recorded_timeout(record: &Resource) -> Duration {
    const YEAR: u64 = 365 * 86_400;
    Duration::from_secs(record.timeout_seconds.min(YEAR))
}

pub(crate) struct RemovalPlan {
    pub objects: Vec<ObjectChange>,
    pub notes: Vec<String>,
    pub teardown: Teardown,
}

pub(crate) async fn plan(
    api: &Arc<Api>,
    leaving: &RemovalRequest<'_>,
    estate: Inventory,
    extensions: Extensions,
) -> Result<RemovalPlan, Diagnostic> {
    let Inventory { own: mut objects, mut shared, claim_stems, mut operated, first, forsaken, .. } = estate;
    for changes in [&mut objects, &mut operated] {
        changes.retain(|change| !change.unless_provided.as_deref().is_some_and(leaving.is_provided));
    }
    let inventory = StackInventory::of(leaving, extensions);
    let (mut retained, dead_webhooks) = (
        claims(api, leaving, &inventory, &claim_stems, &mut objects).await?,
        webhooks(api, leaving, &inventory).await?,
    );
    let removed = leaving.removed.iter().flat_map(|record| &record.provider_data.objects);
    let gates = removed.chain(dead_webhooks.iter().map(|change| &change.object));
    let gates = gates.filter(|object| webhooks::is_configuration(object)).cloned().collect();
    let namespaces: Vec<Object> = operated.iter().map(|change| change.object.clone()).collect();
    objects.extend(dead_webhooks.into_iter().chain(operated));

    let mut notes = Vec::new();
    if let Some(uninstaller) = estate.uninstaller {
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
        options: leaving.options,
        must_be_whole: leaving.reason == RemovalReason::Recreated,
        shared,
        follows_other_work: leaving.has_upstream_changes || estate.has_delete_hooks,
        inventory,
        ..Pruner::default()
    };
    notes.extend(pruner.plan(api, &mut objects).await?);
    retained.retain(|claim| objects.iter().all(|change| change.object != *claim));
    notes.extend(listed(
        "volumes that last as long as their namespace",
        retained.iter().map(Object::to_string).collect(),
    ));
    if leaving.options.remove_finalizers && !objects.is_empty() {
        notes.push("finalizers that hold it up are removed".into());
    }
    objects.sort_by_key(|change| DeletePhase::of(&change.object));

    // The operator of a CRD's objects may belong to a resource that depends on this one, and so is removed earlier. The
    // custom resources are then deleted in the early phase, before that resource.
    let is_outlived = leaving
        .dependents
        .iter()
        .flat_map(|record| &record.provider_data.objects)
        .any(crate::object::diff::is_workload);
    let is_first = |object: &Object| {
        let is_operated = namespaces.iter().any(|namespace| object.namespace.as_ref() == Some(&namespace.name));
        is_operated && first.iter().any(|first| first.kind == object.kind)
    };
    let teardown = Teardown {
        api: api.clone(),
        timeout: recorded_timeout(leaving.record),
        early: if is_outlived { std::mem::take(&mut pruner.finalized) } else { Vec::new() },
        has_first: objects.iter().any(|change| is_first(&change.object)),
        pruner,
        gates,
        operated: namespaces,
        first,
        forsaken,
    };
    Ok(RemovalPlan { objects, notes, teardown })
}

/// Adds the deletions of the PVCs of the resource's StatefulSets, and returns the PVCs that are left. Only a destroy
/// deletes them: any other removal leaves them, as Helm does.
async fn claims(
    api: &Api,
    leaving: &RemovalRequest<'_>,
    inventory: &StackInventory,
    stems: &[Object],
    objects: &mut Vec<ObjectChange>,
) -> Result<Vec<Object>, Diagnostic> {
    let mut claims = volumes::beside(api, volumes::CLAIM, stems.iter()).await?;
    let mut sets = volumes::beside(api, volumes::SET, stems.iter()).await?;
    sets.retain(|set| objects.iter().all(|change| change.object != set.object));
    claims.retain(|Metadata { object: claim, .. }| {
        let uses_it =
            |set: &Metadata| set.object.namespace == claim.namespace && volumes::may_be_of(claim, &set.object.name);
        !sets.iter().any(uses_it) && stems.iter().any(|stem| volumes::is_from(claim, stem))
    });
    let is_destroyed = leaving.reason == RemovalReason::Destroyed && !leaving.options.keep_data;
    let goes = |live: &Metadata| is_destroyed && !live.is_kept && live.release.is_none() && !inventory.has(live);
    let (lost, left): (Vec<_>, Vec<_>) = claims.into_iter().partition(goes);
    objects.extend(lost.iter().map(|live| change(Action::Delete, &live.object)));
    Ok(left.into_iter().map(|live| live.object).collect())
}

/// Returns the deletions of webhook configurations that an operator registered for the resource's Services. Such a
/// configuration would outlive its Service, and reject every request.
async fn webhooks(
    api: &Api,
    leaving: &RemovalRequest<'_>,
    inventory: &StackInventory,
) -> Result<Vec<ObjectChange>, Diagnostic> {
    let is_ending = matches!(leaving.reason, RemovalReason::Destroyed | RemovalReason::Dropped);
    let services =
        leaving.record.provider_data.objects.iter().filter(|it| (&*it.api_version, &*it.kind) == ("v1", "Service"));
    let services: Vec<&Object> =
        services.filter(|it| is_ending && !(leaving.is_provided)(&Fact::object(it).id())).collect();
    let configurations = webhooks::served_by(api, &services).await?;
    let is_unclaimed = |live: &Metadata| !inventory.has(live) && live.release.is_none() && !live.is_kept;
    let deletion = |live: Metadata| ObjectChange {
        note: Some("it calls nothing but Services that go".into()),
        ..change(Action::Delete, &live.object)
    };
    Ok(configurations.iter().map(Metadata::of).filter(is_unclaimed).map(deletion).collect())
}
