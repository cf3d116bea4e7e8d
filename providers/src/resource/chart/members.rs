//! Rules about the objects and hooks of a Helm release: the ownership metadata that Helm adds, who owns a live object,
//! and which objects are kept.

use std::sync::Arc;
use std::time::Duration;

use egs_engine::provider::ObjectChange;
use egs_engine::{Diagnostic, Value};
use egs_state::Object;
use serde_json::Value as Json;

use super::context::ReleaseContext;
use super::tracked::Tracked;
use crate::cluster::{Api, get_metadata};
use crate::helm::{self, DeletePolicy, Event, Hook, LatestRevision, Record, Release, Verb};
use crate::object::diff::{Masks, Owners, Pattern, former_secret_texts, secret_texts};
use crate::object::{self, Desired, Owner};
use crate::sync::{LastApplied, Method, Origin, Presence, Target, adopt};

/// The field manager for a release's objects. With any other name, the next upgrade by Helm 4 would report conflicts.
pub(super) const MANAGER: &str = object::HELM_MANAGER;

/// The annotation on a namespace that existed before the release that includes it. Such a namespace is never deleted.
pub(super) const PREEXISTING_ANNOTATION: &str = "egs/borrowed";

pub(super) fn is_preexisting(live: &Json) -> bool {
    live["metadata"]["annotations"][PREEXISTING_ANNOTATION].is_string()
}

/// Whether the chart or a person has set `helm.sh/resource-policy: keep`. A live policy that only Helm wrote does not
/// count: when Helm 3 takes an object over, it leaves the earlier release's policy in place and ignores it.
pub(super) fn is_kept(stored: &Desired, live: &Json) -> bool {
    object::is_kept(if stored.body.is_null() { live } else { &stored.body }) || is_kept_by_others(live)
}

/// Whether someone other than Helm has marked the object to be kept.
pub(super) fn is_kept_by_others(live: &Json) -> bool {
    let policy = Owners::of(live).key("metadata").key("annotations").key("helm.sh/resource-policy");
    object::is_kept(live) && !policy.is_only(MANAGER)
}

/// Adds the ownership label and annotations that Helm puts on each object of a release.
pub(super) fn with_ownership_metadata(mut body: Json, release: &Release) -> Json {
    let marks = [
        ("labels", "app.kubernetes.io/managed-by", "Helm"),
        ("annotations", Release::NAME_ANNOTATION, &release.name),
        ("annotations", Release::NAMESPACE_ANNOTATION, &release.namespace),
    ];
    for (map, key, value) in marks {
        let map = &mut body["metadata"][map];
        if map.is_null() || map.is_object() {
            map[key] = value.into();
        }
    }
    body
}

pub(super) fn has_generated_name(desired: &Desired) -> bool {
    desired.body["metadata"]["name"].is_null()
}

/// Whether the hook is a Job or a Pod.
pub(super) fn is_job_or_pod(hook: &Desired) -> bool {
    matches!(&*hook.object.kind, "Job" | "Pod")
}

/// Whether the hook is a Job or a Pod that runs on install but not on upgrade.
pub(super) fn is_install_only(hook: &Desired) -> bool {
    is_job_or_pod(hook) && Hook::of(hook).is_for(Verb::Install) && !Hook::of(hook).is_for(Verb::Upgrade)
}

/// Estimates how long the hooks take.
pub(super) fn cost_of(hooks: &[Desired]) -> Duration {
    Duration::from_secs(2 * hooks.len() as u64)
}

/// Whether the hook is a named object, other than a Job or a Pod, that stays in the cluster after it succeeds.
pub(super) fn persists(hook: &Desired) -> bool {
    !is_job_or_pod(hook) && !has_generated_name(hook) && !Hook::of(hook).policies.contains(&DeletePolicy::Succeeded)
}

pub(super) fn hooks_for(record: &Record, verb: Verb) -> Vec<Desired> {
    record.hooks.iter().filter(|hook| Hook::of(hook).is_for(verb)).cloned().collect()
}

pub(super) fn has_hooks_for(record: &Record, event: Event) -> bool {
    record.hooks.iter().any(|hook| Hook::of(hook).events.contains(&event))
}

/// Whether the event has hooks, and the revision has run them all.
pub(super) fn has_completed(record: &Record, event: Event) -> bool {
    let due = helm::in_order(&record.hooks, event);
    !due.is_empty() && due.iter().all(|hook| record.has_run(hook))
}

/// Returns the hooks that the revision ran and whose objects stay in the cluster.
pub(super) fn persistent_hooks(record: &Record) -> impl Iterator<Item = &Desired> {
    record.hooks_run().filter(|hook| persists(hook))
}

pub(super) fn is_recreated(hook: &Desired) -> bool {
    Hook::of(hook).policies.contains(&DeletePolicy::BeforeCreation)
}

/// Returns the sync target that restores an object to what a stored revision says.
pub(super) fn stored(desired: &Desired, release: &Release, masks: Masks, exists: bool) -> Target {
    let body = if helm::is_hook(&desired.body) {
        desired.body.clone()
    } else {
        with_ownership_metadata(desired.body.clone(), release)
    };
    let presence = if exists { Presence::Ours } else { Presence::Absent };
    let target = Target::new(Desired { object: desired.object.clone(), body }, Method::Apply, MANAGER, masks);
    Target { presence, last_applied: LastApplied::Same, origin: Origin::Release, ..target }
}

/// Returns which fields of an object to hide in a diff. If the state does not say which fields are secret, all are
/// hidden.
pub(super) fn recorded_masks(tracked: Option<&Tracked>, object: &Object, texts: &Arc<Vec<String>>) -> Masks {
    let secret = tracked.map_or_else(|| [Pattern::every_value()].into(), |tracked| tracked.drift.masked(object));
    Masks { secret, texts: texts.clone(), ..Masks::default() }
}

/// Returns the secret strings in the config's values and in a stored revision's values, which someone else may have
/// supplied.
pub(super) fn known_secrets(values: &Value, record: Option<&Record>) -> Arc<Vec<String>> {
    let stored = record.map_or(Value::NULL, |record| Value::from(&record.values));
    let values = egs_engine::mark_secrets(values);
    Arc::new([secret_texts(&values), former_secret_texts(&egs_engine::mark_secrets(&stored), &values)].concat())
}

/// Decides how the release treats an existing object: as its own, as one to adopt, or as about to be deleted. The inner
/// error means that the object belongs to someone else. `is_listed` says whether the release already includes the
/// object.
pub(super) async fn presence(
    ctx: &ReleaseContext,
    object: &Object,
    live: &Json,
    is_listed: bool,
) -> Result<Result<Presence, Diagnostic>, Diagnostic> {
    let ReleaseContext { cluster, release, request, options, .. } = ctx;
    let is_managed = is_listed && request.prior.is_some();
    let owner = match object::owner_of(live) {
        Some(owner) if owner.reconciles() && (options.takes_ownership || !is_managed) => Some(owner),
        Some(Owner::Release(other)) if other != *release => match LatestRevision::read(cluster.api()?, &other).await? {
            Some(LatestRevision { stack: Some(stack), .. }) if stack != cluster.stack => Some(Owner::Stack(stack)),
            Some(LatestRevision { stack: None, .. }) => Some(Owner::Release(other)),
            // The other release is gone, or it belongs to this stack and the engine ensures that it gives the object
            // up.
            _ => {
                let is_replaced = request.replaces.as_ref().is_some_and(|old| old.identity == Some(other.to_string()));
                let outlasts = object::is_kept(live) || (request.removal.keep_data && object::holds_data(object));
                return Ok(Ok(if is_replaced && !outlasts { Presence::Absent } else { Presence::Adopted }));
            }
        },
        Some(Owner::Stack(stack)) if stack != cluster.stack => Some(Owner::Stack(stack)),
        _ if is_listed => return Ok(Ok(Presence::Ours)),
        // Another resource of this stack deletes the object first. Otherwise the engine reports that both own it.
        Some(Owner::Stack(_)) if object::release_of(live).is_none() => return Ok(Ok(Presence::Absent)),
        Some(Owner::Release(_)) => None,
        Some(Owner::CrdsOf(other)) if other == *release => None,
        owner => owner,
    };
    adopt(cluster.api()?, &cluster.stack, object, owner, options).await
}

/// Whether another release, or a stack's `manifest` resource, has taken the object over.
pub(super) fn is_taken_over(live: &Json, release: &Release) -> bool {
    match object::release_of(live) {
        Some(owner) => owner != *release,
        None => matches!(object::owner_of(live), Some(Owner::Stack(_))),
    }
}

/// Drops the deletions of objects that another owner has taken over during this run.
pub(super) async fn drop_taken_over(
    api: &Api,
    release: &Release,
    to_delete: &mut Vec<&ObjectChange>,
) -> Result<(), Diagnostic> {
    let mut live_objects =
        get_metadata(api, &Vec::from_iter(to_delete.iter().map(|change| change.object.clone()))).await?.into_iter();
    to_delete.retain(|_| !live_objects.next().flatten().is_some_and(|live| is_taken_over(&live, release)));
    Ok(())
}
