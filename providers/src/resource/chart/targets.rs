//! Turns a chart's rendered objects into sync targets (desired objects to compare with the live ones), and finds the
//! objects that are removed from the release.

use std::collections::{HashMap, HashSet};

use egs_engine::provider::ObjectChange;
use egs_engine::{Action, Diagnostic};
use egs_state::Object;
use serde_json::Value as Json;

use super::context::ReleaseContext;
use super::history::ReleaseHistory;
use super::members::{self, MANAGER, with_ownership_metadata};
use super::preview::Preview;
use super::summary;
use super::tracked::Tracked;
use crate::cluster::get_metadata;
use crate::helm::{self, DeletePolicy, Hook, Status};
use crate::object::diff::{Masks, Pattern};
use crate::object::{self, Desired, Fact, ObjectKey};
use crate::sync::prune::hooks_with_data;
use crate::sync::{LastApplied, Method, Origin, Presence, SyncPlan, Target, has_update_entry};

/// Builds the sync targets of one release, and collects what it learns about existing objects.
pub(super) struct TargetBuilder<'a> {
    pub ctx: &'a ReleaseContext,
    pub history: &'a ReleaseHistory,
    /// The data that the state stores to detect drift.
    pub tracked: &'a mut Tracked,
    /// The results that need no dry run: deletions, and errors about objects that belong to someone else.
    pub found: SyncPlan,
    /// The objects that already exist without this release's ownership annotations.
    pub unannotated: Vec<Object>,
    /// The objects in `unannotated` that belong to another release. Each is a fact, a string by which the engine checks
    /// that the other release gives the object up.
    pub taken: Vec<String>,
    /// The namespaces in `unannotated` that existed before the release, and so must never be deleted with it.
    pub preexisting_namespaces: Vec<Object>,
}

impl<'a> TargetBuilder<'a> {
    pub async fn targets(&mut self, preview: &Preview) -> Result<Vec<Target>, Diagnostic> {
        let ReleaseContext { cluster, spec, .. } = self.ctx;
        let (api, rendered, history) = (cluster.api()?, &preview.rendered, self.history);
        let by_key = |all: &'a [Desired]| all.iter().map(|old| (ObjectKey::of(&old.object), &old.body)).collect();
        let (before, hooks_before): (HashMap<_, _>, HashMap<_, _>) =
            (by_key(history.objects()), by_key(history.hooks()));
        // An object that the chart has turned into an install-only hook also stays, since a fresh install would create
        // it.
        let is_converted =
            |hook: &&Desired| members::persists(hook) && before.contains_key(&ObjectKey::of(&hook.object));
        let converted = Vec::from_iter(rendered.install_hooks.iter().filter(is_converted));
        let lasts = |hook: &&Desired| !Hook::of(hook).policies.contains(&DeletePolicy::Succeeded);
        let staying =
            rendered.objects.iter().chain(rendered.hooks.iter().filter(lasts)).chain(converted.iter().copied());
        self.find_removed(staying.map(|desired| ObjectKey::of(&desired.object)).collect(), &rendered.objects).await?;

        let objects = Vec::from_iter(rendered.all().chain(converted.iter().copied()).map(|it| it.object.clone()));
        let live_objects = get_metadata(api, &objects).await?;
        let is_recreated = |(hook, live): &(&Desired, &Option<Json>)| {
            live.is_some() && helm::is_hook(&hook.body) && members::is_recreated(hook)
        };
        let recreated = rendered.all().zip(&live_objects).filter(is_recreated).map(|(hook, _)| &hook.object);
        let with_data = hooks_with_data(api, recreated.collect()).await?;

        let texts = members::known_secrets(&spec.values, history.record.as_ref());
        let untraced = Masks { secret: [Pattern::every_value()].into(), ..Masks::default() };
        let all = rendered.all().zip(&preview.masks).chain(converted.iter().map(|hook| (*hook, &untraced)));
        let (mut targets, hooks) = (Vec::new(), rendered.objects.len()..rendered.objects.len() + rendered.hooks.len());
        for (position, ((desired, masks), live)) in all.zip(live_objects).enumerate() {
            let object = &desired.object;
            let masks = Masks { texts: texts.clone(), ..self.masks(object, masks) };
            if !hooks.contains(&position) {
                targets.extend(self.member(desired, before.get(&ObjectKey::of(object)).copied(), masks, live).await?);
                continue;
            }
            // Running the hook would overwrite or delete the existing object with its name, so check who owns that
            // object.
            if let Some(live) =
                live.as_ref().filter(|live| !helm::is_hook(live) && !self.ctx.is_runtime_secret(desired))
                && let Err(error) = members::presence(self.ctx, object, live, false).await?
            {
                self.found.add_error(error);
            } else if live.is_some() && self.would_not_run(desired) {
                let error = Diagnostic::error(format!("the hook {object} exists already, and so would not run"));
                self.found.add_error(error.help("delete it, or give it the deletion policy `before-hook-creation`"));
            } else if live.is_none() || !self.ctx.is_runtime_secret(desired) {
                let before = hooks_before.get(&ObjectKey::of(object)).copied().cloned();
                targets.push(self.hook(desired, before, masks, live.is_some(), with_data.contains(object)));
            }
        }
        Ok(targets)
    }

    /// Whether an existing Job or Pod from an earlier run would keep the hook from running. A retry or a replacement
    /// deletes it first.
    fn would_not_run(&self, hook: &Desired) -> bool {
        let ReleaseContext { request, latest, spec, .. } = self.ctx;
        let is_retry = latest.as_ref().is_some_and(|latest| latest.status != Status::Deployed);
        let is_certain = spec.is_known() && request.replaces.is_none();
        members::is_job_or_pod(hook) && !members::is_recreated(hook) && !is_retry && is_certain
    }

    /// Finds the objects that earlier revisions have and that are not in `staying`, and records whether each is deleted
    /// or kept.
    async fn find_removed(&mut self, staying: HashSet<ObjectKey>, wanted: &[Desired]) -> Result<(), Diagnostic> {
        let (ReleaseContext { cluster, release, .. }, stored) = (self.ctx, self.history.objects());
        let earlier = stored.iter().chain(self.history.orphans(wanted));
        let removed = Vec::from_iter(earlier.filter(|old| !staying.contains(&ObjectKey::of(&old.object))));
        let live_objects =
            get_metadata(cluster.api()?, &Vec::from_iter(removed.iter().map(|old| old.object.clone()))).await?;
        let is_ours = |(old, live): &(&Desired, &Json)| {
            let is_listed = object::release_of(live).is_some() || stored.iter().any(|it| it.object == old.object);
            is_listed && !members::is_preexisting(live) && !members::is_taken_over(live, release)
        };
        let left = removed.into_iter().zip(&live_objects).filter_map(|(old, live)| Some((old, live.as_ref()?)));
        let (kept, deleted): (Vec<_>, Vec<_>) =
            left.filter(is_ours).partition(|(old, live)| members::is_kept(old, live));
        self.found.changes = deleted.into_iter().map(|(old, _)| summary::deletion_unless_taken_over(old)).collect();
        self.found.notes = Vec::from_iter(summary::kept_note(kept.into_iter().map(|(old, _)| old)));
        Ok(())
    }

    /// Returns the target for one object of the release. Returns `None` if the object needs no comparison, or if the
    /// release cannot manage it, in which case an error is recorded.
    async fn member(
        &mut self,
        desired: &Desired,
        before: Option<&Json>,
        masks: Masks,
        live: Option<Json>,
    ) -> Result<Option<Target>, Diagnostic> {
        let (ReleaseContext { release, request, options, spec, is_upgrade, .. }, object) = (self.ctx, &desired.object);
        if members::has_generated_name(desired) {
            let error =
                Diagnostic::error(format!("{object} has only a `generateName`, so no later plan could find it"));
            self.found.add_error(error.help("give it a name, or make it a hook"));
            return Ok(None);
        }
        let last_applied = match before {
            None => LastApplied::Nothing,
            // As in Helm, each upgrade recreates a Job that its TTL has deleted.
            Some(_) if live.is_none() && object::expires(desired) => LastApplied::Nothing,
            Some(old) if *old == desired.body => LastApplied::Same,
            Some(old) => LastApplied::Was(with_ownership_metadata(old.clone(), release)),
        };
        let (mut presence, failed_objects) = (Presence::Absent, self.history.failed_bodies(object));
        if let Some(live) = &live {
            // CRDs are large, so an unchanged one is not read in full.
            let is_idle =
                matches!(last_applied, LastApplied::Same) && failed_objects.is_empty() && object::is_crd(object);
            if is_idle
                && !has_update_entry(live, MANAGER)
                && self.tracked.drift.is_unchanged(object, live, &request.key, options)
            {
                return Ok(None);
            }
            let is_listed = !matches!(last_applied, LastApplied::Nothing) || !failed_objects.is_empty();
            match members::presence(self.ctx, object, live, is_listed).await? {
                Ok(found) => presence = found,
                Err(error) => {
                    self.found.add_error(error);
                    return Ok(None);
                }
            }
            self.note_owner(object, live, presence);
        }
        // A hook's change to a field is tolerated until the chart itself changes that field.
        let plain = |body: &Json| object::with_string_data_merged(object, body.clone());
        let mut tolerated = self.tracked.drift.hook_edits(object);
        tolerated
            .retain(|field| before.is_some_and(|old| field.pick(&plain(old)) == field.pick(&plain(&desired.body))));
        self.tracked.drift.set_hook_edits(object, tolerated.clone());
        self.tracked.drift.unstamp(object);

        let body = if helm::is_hook(&desired.body) {
            desired.body.clone()
        } else {
            with_ownership_metadata(desired.body.clone(), release)
        };
        let method = if spec.flags.replaces_objects() && *is_upgrade { Method::Replace } else { Method::Apply };
        let target = self.target(Desired { object: object.clone(), body }, method, Origin::Release, masks);
        Ok(Some(Target { presence, last_applied, failed_objects, tolerated, ..target }))
    }

    fn note_owner(&mut self, object: &Object, live: &Json, presence: Presence) {
        let owner = object::release_of(live);
        if presence == Presence::Absent || owner.as_ref() == Some(&self.ctx.release) {
            return;
        }
        self.unannotated.push(object.clone());
        self.taken.extend(owner.is_some().then(|| Fact::object(object).id()));
        let is_others = presence == Presence::Taken || (presence == Presence::Adopted && owner.is_none());
        let is_preexisting = is_others && object::is_namespace(object);
        self.preexisting_namespaces.extend(is_preexisting.then(|| object.clone()));
    }

    fn target(&self, desired: Desired, method: Method, origin: Origin, masks: Masks) -> Target {
        Target {
            origin,
            is_strict: self.ctx.spec.flags.validates_objects(),
            ..Target::new(desired, method, MANAGER, masks)
        }
    }

    fn masks(&mut self, object: &Object, found: &Masks) -> Masks {
        let mut masks = found.clone();
        self.tracked.drift.inherit(object, &self.ctx.request.records);
        masks.secret.extend(self.tracked.drift.masked(object));
        self.tracked.drift.mask(object, found.persistent());
        masks
    }

    fn hook(&mut self, desired: &Desired, before: Option<Json>, masks: Masks, exists: bool, owns_data: bool) -> Target {
        let object = &desired.object;
        let replacement = object::change(Action::Replace, object);
        let loses_data = exists && (replacement.holds_data || owns_data) && members::is_recreated(desired);
        if loses_data {
            self.found.changes.push(ObjectChange { note: Some("a hook is recreated each time".into()), ..replacement });
        }
        let presence = match () {
            () if loses_data || !members::persists(desired) => Presence::Transient,
            () if exists => Presence::Ours,
            () => Presence::Absent,
        };
        let last_applied =
            before.filter(|_| self.tracked.hooks.contains(object)).map_or(LastApplied::Nothing, LastApplied::Was);
        Target { presence, last_applied, ..self.target(desired.clone(), Method::Patch, Origin::Hook, masks) }
    }
}
