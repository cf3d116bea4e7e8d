//! Defines [`Target`]: a desired object and how to write it. A target can compute the write request, and predict what
//! the live object becomes.

use std::borrow::Cow;

use egs_engine::Value;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::migrate::has_update_entry;
use crate::cluster::{Verb, Write};
use crate::object::diff::{self, Masks, MergeMode, Owners, Pattern, PriorState};
use crate::object::{self, Desired, Packed};

/// A desired object, with all that is needed to plan and write it.
#[derive(Clone)]
pub(crate) struct Target {
    pub desired: Desired,
    pub presence: Presence,
    pub last_applied: LastApplied,
    pub origin: Origin,
    pub method: Method,
    /// The field manager of the write.
    pub manager: String,
    /// Whether the server rejects unknown fields (`fieldValidation=Strict`).
    pub is_strict: bool,
    /// The values that diffs and errors must hide, because they are secret or known only after apply.
    pub masks: Masks,
    /// The fields that keep their live values, besides those that the config ignores.
    pub tolerated: Vec<Pattern>,
    /// The bodies that failed upgrades may have written since the last successful one.
    pub failed_objects: Vec<Json>,
}

/// Whether the object exists in the cluster, and who owns it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Presence {
    /// The object does not exist, or will have been deleted by the time of the write.
    Absent,
    /// The object exists, and this resource owns it.
    Ours,
    /// The object exists, and has no other owner.
    Adopted,
    /// The object exists, and is taken from another owner.
    Taken,
    /// The object is a Helm hook that is recreated even if it exists, and is not kept.
    Transient,
}

/// What egs or Helm last wrote for the object.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum LastApplied {
    /// The object has not been written before.
    Nothing,
    /// The last body equals the desired one, so any difference in the live object is drift.
    Same,
    /// The last body was this one.
    Was(Json),
    /// The last body was different and is not stored, so only the managed fields show what it set.
    Other { had_platform_items: bool },
}

/// Where the desired object comes from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Manifest,
    /// A Helm release. An object that server-side apply rejects is sent as a patch, since Helm 3 would accept it.
    Release,
    /// A Helm hook, which is only planned here, and is created when its event fires.
    Hook,
}

/// How an existing object is updated: by server-side apply, by a merge patch, or by a PUT of the whole object.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Method {
    Apply,
    Patch,
    Replace,
}

impl Target {
    /// Returns a target for a manifest's object, which is assumed to be absent and never written before.
    pub fn new(mut desired: Desired, method: Method, manager: &str, masks: Masks) -> Target {
        desired.body = comparable(&desired.object, &desired.body);
        Target {
            desired,
            presence: Presence::Absent,
            last_applied: LastApplied::Nothing,
            origin: Origin::Manifest,
            method,
            manager: manager.to_owned(),
            is_strict: true,
            masks,
            tolerated: Vec::new(),
            failed_objects: Vec::new(),
        }
    }

    /// Whether the whole object is rewritten, which resets the fields that other managers have set.
    pub(super) fn overwrites_others(&self) -> bool {
        self.origin == Origin::Hook || self.method == Method::Replace
    }

    /// Returns the same target with a client-side patch instead of server-side apply. Only Helm's objects have that
    /// fallback.
    pub(super) fn client_side(&self) -> Option<Target> {
        (self.origin != Origin::Manifest && self.method == Method::Apply)
            .then(|| Target { method: Method::Patch, ..self.clone() })
    }

    /// Whether server-side apply would miss fields that the config has dropped, because the managed fields do not list
    /// them.
    ///
    /// Helm 3, or an interrupted patch by egs, owns its fields under a separate `Update` entry. In a release, no
    /// manager owns the keys that were written through `stringData`, and a restore from backup may have lost all
    /// managed fields.
    pub(super) fn hides_dropped_fields(&self, live: &Json, after: &Json) -> bool {
        let mut keys = live["data"].as_object().into_iter().flat_map(|data| data.keys());
        let loses_a_key = self.is_secret() && keys.any(|key| after["data"].get(key).is_none());
        let was_written = matches!(self.last_applied, LastApplied::Was(_)) || !self.failed_objects.is_empty();
        let is_unowned = loses_a_key || (was_written && !Owners::of(live).includes(&self.manager));
        self.may_drop_fields()
            && (has_update_entry(live, &self.manager) || (self.origin == Origin::Release && is_unowned))
    }

    /// Whether `manager` installed the object before this target's manager took over, so that its fields are not
    /// outside edits. Helm creates the CRDs of a `crds/` folder, and never writes them again.
    pub(super) fn is_successor_of(&self, manager: &str) -> bool {
        manager == object::HELM_MANAGER && self.manager.starts_with(object::CRDS_MANAGER_PREFIX)
    }

    /// Whether an earlier write may have set fields that the desired body lacks.
    pub(super) fn may_drop_fields(&self) -> bool {
        !matches!(self.last_applied, LastApplied::Same) || !self.failed_objects.is_empty()
    }

    /// Returns the secrets of the desired and the live object, since a message from the server may quote either.
    pub(super) fn secrets(&self, live: &Json) -> Value {
        Value::list([&self.desired.body, live].map(|body| self.masks.hidden(body)))
    }

    /// Returns `body` with the live value in each of `fields`, and with the list items that a managed platform has
    /// appended. If an earlier config had such items of its own, none is kept, and a real platform appends them again.
    pub(super) fn preserving(&self, body: &Json, live: &Json, fields: &[Pattern]) -> Json {
        let body = diff::preserved(body, live, fields);
        let were_own = match &self.last_applied {
            LastApplied::Was(old) => object::has_platform_items(old),
            LastApplied::Other { had_platform_items } => *had_platform_items,
            LastApplied::Nothing | LastApplied::Same => false,
        };
        if were_own { body } else { object::with_platform_items(body, live) }
    }

    fn is_secret(&self) -> bool {
        object::is_secret(&self.desired.object.api_version, &self.desired.object.kind)
    }

    /// Returns the last applied body, if it is known.
    pub(super) fn last_body(&self) -> Option<Cow<'_, Json>> {
        match &self.last_applied {
            LastApplied::Same => Some(Cow::Borrowed(&self.desired.body)),
            LastApplied::Was(body) => Some(Cow::Owned(comparable(&self.desired.object, body))),
            LastApplied::Nothing | LastApplied::Other { .. } => None,
        }
    }

    /// Predicts the live object after the write, with the `preserved` fields left as they are.
    pub(super) fn applied_to(&self, live: &Json, preserved: &[Pattern], mode: MergeMode) -> Json {
        let desired_body = self.preserving(&self.desired.body, live, preserved);
        let without = |after: Json, old: &Json| {
            let old = self.preserving(&comparable(&self.desired.object, old), live, preserved);
            diff::merged(PriorState::Body(&old), &desired_body, &after, mode)
        };
        // Only an exact merge uses the managed fields. A guess uses the stored manifest, since Helm 3 also owns the
        // defaults that the server would put back.
        let is_applied_release =
            self.origin == Origin::Release && self.method == Method::Apply && matches!(mode, MergeMode::Exact);
        let by_fields = || diff::merged(PriorState::Fields(&self.manager), &desired_body, live, mode);
        let after = match &self.last_applied {
            LastApplied::Other { .. } => by_fields(),
            LastApplied::Was(old) if is_applied_release => {
                let is_unowned = self.is_secret() || !Owners::of(live).includes(&self.manager);
                if is_unowned { without(by_fields(), old) } else { by_fields() }
            }
            LastApplied::Was(old) => without(live.clone(), old),
            LastApplied::Nothing if is_applied_release => by_fields(),
            LastApplied::Nothing | LastApplied::Same => {
                diff::merged(PriorState::Body(&desired_body), &desired_body, live, mode)
            }
        };
        self.failed_objects.iter().fold(after, without)
    }

    /// Whether `live` is what writing this target produces, allowing for defaults and for changes by admission control.
    pub fn is_satisfied_by(&self, live: &Json) -> bool {
        let body = &self.preserving(&self.desired.body, live, &self.tolerated);
        diff::merged(PriorState::Body(body), body, live, self.merge_mode()) == *live
    }

    pub(super) fn merge_mode(&self) -> MergeMode<'_> {
        // The manager of a Secret's `data` does not show whether someone has written to its `stringData`.
        if self.is_secret() { MergeMode::Predicted } else { MergeMode::TrustOwned(&self.manager) }
    }

    pub(super) fn creation(&self) -> Write<'_> {
        let verb = if self.method == Method::Apply { Verb::Apply } else { Verb::Create };
        self.write(verb, self.desired.body.clone())
    }

    pub(super) fn update(&self, live: &Json, preserved: &[Pattern]) -> Write<'_> {
        match self.method {
            Method::Apply => self.write(Verb::Apply, self.preserving(&self.desired.body, live, preserved)),
            Method::Patch => {
                self.write(Verb::Patch, diff::merge_patch(live, &self.applied_to(live, preserved, MergeMode::Exact)))
            }
            Method::Replace => self.write(Verb::Replace, self.desired.body.clone()).at_version_of(live),
        }
    }

    pub(super) fn write(&self, verb: Verb, mut body: Json) -> Write<'_> {
        // The server does not store an empty map, so it would reject `data: {}` as a change to immutable data.
        let is_immutable = has_data(&self.desired.object) && self.desired.body["immutable"] == true;
        if let Some(fields) = body.as_object_mut().filter(|_| is_immutable) {
            fields.retain(|_, value| value.as_object().is_none_or(|map| !map.is_empty()));
        }
        let is_strict = self.is_strict && !matches!(self.last_applied, LastApplied::Same);
        Write { verb, manager: &self.manager, body, is_strict }
    }
}

/// A target whose bodies are kept as text, from its plan until its write.
pub(super) struct PackedTarget {
    /// The target without its bodies.
    rest: Target,
    bodies: Packed<(Json, LastApplied, Vec<Json>)>,
}

impl PackedTarget {
    pub fn new(mut rest: Target) -> PackedTarget {
        let last_applied = std::mem::replace(&mut rest.last_applied, LastApplied::Nothing);
        let bodies = (rest.desired.body.take(), last_applied, std::mem::take(&mut rest.failed_objects));
        PackedTarget { rest, bodies: Packed::new(&bodies) }
    }

    pub fn unpack(&self) -> Target {
        let mut target = self.rest.clone();
        (target.desired.body, target.last_applied, target.failed_objects) = self.bodies.unpack();
        target
    }

    pub fn object(&self) -> &egs_state::Object {
        &self.rest.desired.object
    }

    pub fn presence(&self) -> Presence {
        self.rest.presence
    }

    pub fn origin(&self) -> Origin {
        self.rest.origin
    }

    pub fn method(&self) -> Method {
        self.rest.method
    }

    pub fn manager(&self) -> &str {
        &self.rest.manager
    }
}

fn has_data(object: &egs_state::Object) -> bool {
    object.api_version == "v1" && matches!(&*object.kind, "Secret" | "ConfigMap")
}

/// Normalises a body to the form in which the API server stores it.
fn comparable(object: &egs_state::Object, body: &Json) -> Json {
    let mut body = object::with_string_data_merged(object, diff::content(body));
    // The API server stores a null value in `data` as an empty string.
    if has_data(object) {
        let values = body.get_mut("data").and_then(Json::as_object_mut).into_iter().flat_map(|data| data.values_mut());
        values.filter(|value| value.is_null()).for_each(|value| *value = "".into());
    }
    if let Some(metadata) = body["metadata"].as_object_mut() {
        match &object.namespace {
            Some(namespace) => metadata.insert("namespace".into(), namespace.as_str().into()),
            None => metadata.shift_remove("namespace"),
        };
    }
    body
}
