//! One object as it should be, who will write it and how, and so what becomes of the live one.

use std::borrow::Cow;

use serde_json::Value as Json;

use crate::cluster::{Verb, Write};
use crate::diff::{self, Extent, Masks, Past, Pattern, Rigor};
use crate::object::{self, Desired};

#[derive(Clone)]
pub(crate) struct Target {
    pub desired: Desired,
    pub presence: Presence,
    pub history: History,
    pub author: Author,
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
pub(crate) enum History {
    Nothing,
    /// The same, so any difference is drift.
    Same,
    Was(Json),
    /// Something else, of which only the managed fields tell.
    Other,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Author {
    /// egs itself, which can leave others' fields alone.
    Egs,
    Helm,
    /// Helm, which recreates a hook each time.
    Hook,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Method {
    Apply,
    Patch,
    Replace,
}

impl Target {
    /// Written by egs, as `manager`, with nothing known yet of what exists.
    pub fn new(mut desired: Desired, method: Method, manager: &str, masks: Masks) -> Target {
        desired.body = comparable(&desired.object, &desired.body);
        Target {
            desired,
            presence: Presence::Absent,
            history: History::Nothing,
            author: Author::Egs,
            method,
            manager: manager.to_owned(),
            is_strict: true,
            masks,
            tolerated: Vec::new(),
            strays: Vec::new(),
        }
    }

    /// Helm patches other kinds with only what has changed in the chart.
    pub(super) fn overwrites_others(&self) -> bool {
        let is_three_way =
            object::is_built_in(&self.desired.object.api_version) && self.desired.object.kind != "APIService";
        self.author == Author::Hook || (self.author == Author::Helm && (self.method != Method::Patch || is_three_way))
    }

    /// The last body, if it is known.
    pub(super) fn last(&self) -> Option<Cow<'_, Json>> {
        match &self.history {
            History::Same => Some(Cow::Borrowed(&self.desired.body)),
            History::Was(body) => Some(Cow::Owned(comparable(&self.desired.object, body))),
            History::Nothing | History::Other => None,
        }
    }

    /// `live` after the write, with `spared` fields left as they are.
    pub(super) fn onto(&self, live: &Json, spared: &[Pattern], rigor: Rigor) -> Json {
        let wanted = diff::spared(&self.desired.body, live, spared);
        let nulls_clear = self.overwrites_others() && self.method == Method::Patch;
        let old = match &self.history {
            // Not made comparable: a key that leaves `stringData` stays in the Secret.
            History::Was(body) => diff::spared(&diff::content(body), live, spared),
            _ => wanted.clone(),
        };
        let past = match (&self.history, self.method) {
            (History::Other, _) | (History::Was(_), Method::Apply) => Past::Fields(&self.manager),
            _ => Past::Body { body: &old, nulls_clear },
        };
        let without = |after: Json, stray: &Json| {
            let stray = diff::spared(&comparable(&self.desired.object, stray), live, spared);
            diff::merged(Past::Body { body: &stray, nulls_clear: false }, &wanted, &after, rigor)
        };
        self.strays.iter().fold(diff::merged(past, &wanted, live, rigor), without)
    }

    /// Whether `live` is what our own write has just made of it.
    pub fn is_met_by(&self, live: &Json) -> bool {
        let body = &self.desired.body;
        diff::merged(Past::Body { body, nulls_clear: false }, body, live, self.trust()) == *live
    }

    pub(super) fn trust(&self) -> Rigor<'_> {
        let is_secret = object::is_secret(&self.desired.object.api_version, &self.desired.object.kind);
        // The owner of a Secret's `data` says nothing of a write to its `stringData`.
        if is_secret { Rigor::Guessing } else { Rigor::Trusting(&self.manager) }
    }

    pub(super) fn creation(&self) -> Write<'_> {
        let verb = if self.method == Method::Apply { Verb::Apply } else { Verb::Create };
        self.write(verb, self.desired.body.clone())
    }

    pub(super) fn update(&self, live: &Json, spared: &[Pattern]) -> Write<'_> {
        match self.method {
            Method::Apply => self.write(Verb::Apply, diff::spared(&self.desired.body, live, spared)),
            Method::Patch => self.write(Verb::Patch, diff::merge_patch(live, &self.onto(live, spared, Rigor::Exact))),
            Method::Replace => self.write(Verb::Replace, self.desired.body.clone()).at_version_of(live),
        }
    }

    /// A patch from `live` to `base` with only the wanted content at these paths.
    pub(super) fn overruling(&self, live: &Json, base: &Json, paths: &[Pattern]) -> Write<'_> {
        self.write(Verb::Patch, diff::merge_patch(live, &diff::overruled(base, &self.desired.body, paths)))
    }

    /// A patch from `live` to `base` without the fields that this manager has dropped.
    pub(super) fn dropping(&self, live: &Json, base: &Json, extent: Extent) -> Write<'_> {
        let after = diff::without_dropped(base, &self.desired.body, live, &self.manager, extent);
        self.write(Verb::Patch, diff::merge_patch(live, &after))
    }

    fn write(&self, verb: Verb, body: Json) -> Write<'_> {
        let is_strict = self.is_strict && !matches!(self.history, History::Same);
        Write { verb, manager: &self.manager, body, is_strict }
    }
}

/// A body in the form in which the server will keep it.
fn comparable(object: &egs_state::Object, body: &Json) -> Json {
    let mut body = object::with_plain_data(object, diff::content(body));
    if let Some(metadata) = body["metadata"].as_object_mut() {
        match &object.namespace {
            Some(namespace) => metadata.insert("namespace".into(), namespace.as_str().into()),
            None => metadata.shift_remove("namespace"),
        };
    }
    body
}
