//! One object as it should be, how it is written, and so what becomes of the live one.

use std::borrow::Cow;

use serde_json::Value as Json;

use super::migrate::has_update_entry;
use crate::cluster::{Verb, Write};
use crate::object::diff::{self, Masks, MergeMode, Owners, Pattern, PriorState};
use crate::object::{self, Desired};

#[derive(Clone)]
pub(crate) struct Target {
    pub desired: Desired,
    pub presence: Presence,
    pub history: LastApplied,
    pub origin: Origin,
    pub method: Method,
    pub manager: String,
    /// An unknown field is an error.
    pub is_strict: bool,
    pub masks: Masks,
    /// Fields that are left as they are, besides those that the config ignores.
    pub tolerated: Vec<Pattern>,
    /// Bodies that failed upgrades may have written since the last one that counts.
    pub strays: Vec<Json>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Presence {
    /// Or it will be, by the time of the write.
    Absent,
    Ours,
    /// It is there, and is nobody else's.
    Adopted,
    /// It is there, and is taken from another owner.
    Taken,
    /// A hook that is made, whatever is there, and does not stay.
    Passing,
}

/// What was last written.
#[derive(Clone)]
pub(crate) enum LastApplied {
    Nothing,
    /// The same, so any difference is drift.
    Same,
    Was(Json),
    /// Something else, of which only the managed fields tell.
    Other,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Manifest,
    /// A Helm release. What server-side apply refuses of it is sent as a patch, since Helm 3 would accept it.
    Release,
    /// A hook, which is planned here and created when its event comes.
    Hook,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Method {
    Apply,
    Patch,
    Replace,
}

impl Target {
    /// An object of a manifest, written as `manager`, with nothing known yet of what exists.
    pub fn new(mut desired: Desired, method: Method, manager: &str, masks: Masks) -> Target {
        desired.body = comparable(&desired.object, &desired.body);
        Target {
            desired,
            presence: Presence::Absent,
            history: LastApplied::Nothing,
            origin: Origin::Manifest,
            method,
            manager: manager.to_owned(),
            is_strict: true,
            masks,
            tolerated: Vec::new(),
            strays: Vec::new(),
        }
    }

    /// Whether the object is written whole, so that the fields which others have set do not last.
    pub(super) fn overwrites_others(&self) -> bool {
        self.origin == Origin::Hook || self.method == Method::Replace
    }

    /// The same target with a client-side write, if it may have one in the place of server-side apply.
    pub(super) fn client_side(&self) -> Option<Target> {
        (self.origin != Origin::Manifest && self.method == Method::Apply)
            .then(|| Target { method: Method::Patch, ..self.clone() })
    }

    /// Whether the managed fields cannot tell server-side apply what the config has dropped. Helm 3, or a repair that
    /// was interrupted, owns its fields under another entry. In a release, nobody owns what came through `stringData`,
    /// and a restore may have lost all owners.
    pub(super) fn hides_dropped_fields(&self, live: &Json, after: &Json) -> bool {
        let mut keys = live["data"].as_object().into_iter().flat_map(|data| data.keys());
        let loses_a_key = self.is_secret() && keys.any(|key| after["data"].get(key).is_none());
        let was_written = matches!(self.history, LastApplied::Was(_)) || !self.strays.is_empty();
        let is_unowned = loses_a_key || (was_written && !Owners::of(live).includes(&self.manager));
        self.may_drop_fields()
            && (has_update_entry(live, &self.manager) || (self.origin == Origin::Release && is_unowned))
    }

    /// Whether `manager` installed the object before this target's manager took its place, and so has edited nothing.
    /// Helm creates the CRDs of a `crds/` folder, and never writes them again.
    pub(super) fn succeeds(&self, manager: &str) -> bool {
        manager == object::HELM_MANAGER && self.manager.starts_with(object::CRDS_MANAGER_PREFIX)
    }

    pub(super) fn may_drop_fields(&self) -> bool {
        !matches!(self.history, LastApplied::Same) || !self.strays.is_empty()
    }

    fn is_secret(&self) -> bool {
        object::is_secret(&self.desired.object.api_version, &self.desired.object.kind)
    }

    /// The last body, if it is known.
    pub(super) fn last(&self) -> Option<Cow<'_, Json>> {
        match &self.history {
            LastApplied::Same => Some(Cow::Borrowed(&self.desired.body)),
            LastApplied::Was(body) => Some(Cow::Owned(comparable(&self.desired.object, body))),
            LastApplied::Nothing | LastApplied::Other => None,
        }
    }

    /// `live` after the write, with `spared` fields left as they are.
    pub(super) fn onto(&self, live: &Json, spared: &[Pattern], rigor: MergeMode) -> Json {
        let wanted = diff::spared(&self.desired.body, live, spared);
        let without = |after: Json, old: &Json| {
            let old = diff::spared(&comparable(&self.desired.object, old), live, spared);
            diff::merged(PriorState::Body(&old), &wanted, &after, rigor)
        };
        // A guess goes by the stored manifest, since Helm 3 also owns the defaults that the server would put back.
        let is_applied_release =
            self.origin == Origin::Release && self.method == Method::Apply && matches!(rigor, MergeMode::Exact);
        let by_fields = || diff::merged(PriorState::Fields(&self.manager), &wanted, live, rigor);
        let after = match &self.history {
            LastApplied::Other => by_fields(),
            LastApplied::Was(old) if is_applied_release => {
                let is_unowned = self.is_secret() || !Owners::of(live).includes(&self.manager);
                if is_unowned { without(by_fields(), old) } else { by_fields() }
            }
            LastApplied::Was(old) => without(live.clone(), old),
            LastApplied::Nothing if is_applied_release => by_fields(),
            LastApplied::Nothing | LastApplied::Same => diff::merged(PriorState::Body(&wanted), &wanted, live, rigor),
        };
        self.strays.iter().fold(after, without)
    }

    /// Whether `live` is what our own write has just made of it.
    pub fn is_met_by(&self, live: &Json) -> bool {
        let body = &diff::spared(&self.desired.body, live, &self.tolerated);
        diff::merged(PriorState::Body(body), body, live, self.trust()) == *live
    }

    pub(super) fn trust(&self) -> MergeMode<'_> {
        // The owner of a Secret's `data` says nothing of a write to its `stringData`.
        if self.is_secret() { MergeMode::Guessing } else { MergeMode::Trusting(&self.manager) }
    }

    pub(super) fn creation(&self) -> Write<'_> {
        let verb = if self.method == Method::Apply { Verb::Apply } else { Verb::Create };
        self.write(verb, self.desired.body.clone())
    }

    pub(super) fn update(&self, live: &Json, spared: &[Pattern]) -> Write<'_> {
        match self.method {
            Method::Apply => self.write(Verb::Apply, diff::spared(&self.desired.body, live, spared)),
            Method::Patch => {
                self.write(Verb::Patch, diff::merge_patch(live, &self.onto(live, spared, MergeMode::Exact)))
            }
            Method::Replace => self.write(Verb::Replace, self.desired.body.clone()).at_version_of(live),
        }
    }

    pub(super) fn write(&self, verb: Verb, body: Json) -> Write<'_> {
        let is_strict = self.is_strict && !matches!(self.history, LastApplied::Same);
        Write { verb, manager: &self.manager, body, is_strict }
    }
}

/// A body in the form in which the server will keep it.
fn comparable(object: &egs_state::Object, body: &Json) -> Json {
    let mut body = object::with_plain_data(object, diff::content(body));
    // The server stores a null among these values as an empty text.
    if object.api_version == "v1" && matches!(&*object.kind, "Secret" | "ConfigMap") {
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
