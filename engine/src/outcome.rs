//! What a provider says that a step will do: to each object, to each field, and to what runs. All of it is free of secrets.
//! Saved plans hold these types, so their serialised form must stay readable.

use std::collections::{HashMap, HashSet};

use egs_state::Object;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Action, Diagnostic};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectChange {
    pub action: Action,
    pub object: Object,
    /// Of the object that is deleted or replaced. No other object of its name may be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// The cluster or an operator deletes it, as a result of what egs does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub indirect: bool,
    /// The deletion happens only if the objects with these UIDs all go, whichever resources delete them.
    #[serde(skip)]
    pub goes_with: Vec<String>,
    #[serde(skip)]
    pub blockers: Vec<Blocker>,
    /// The objects that this one stops using, so that it no longer blocks their deletion.
    #[serde(skip)]
    pub releases: Vec<Object>,
    /// Deleting it loses data.
    pub holds_data: bool,
    /// A deletion is dropped from the plan if another resource provides this.
    #[serde(skip)]
    pub unless_provided: Option<String>,
    /// Deleting it destroys whatever requires this fact.
    #[serde(skip)]
    pub contains: Option<String>,
    /// Someone else has edited or deleted it.
    pub drifted: bool,
    /// The credentials may not write it, so it had no dry run, and its diff was worked out locally.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unverified: bool,
    /// The paths in `diff` that the write does not ask for, and that the server changes by itself.
    #[serde(skip)]
    pub by_server: Vec<String>,
    /// Why the action is what it is, where that is not plain.
    pub note: Option<String>,
    /// A created object has one entry, with an empty path, or none if its body is not shown.
    pub diff: Vec<FieldChange>,
}

impl ObjectChange {
    pub fn new(action: Action, object: Object) -> ObjectChange {
        ObjectChange {
            action,
            object,
            uid: None,
            indirect: false,
            goes_with: Vec::new(),
            blockers: Vec::new(),
            releases: Vec::new(),
            holds_data: false,
            unless_provided: None,
            contains: None,
            drifted: false,
            unverified: false,
            by_server: Vec::new(),
            note: None,
            diff: Vec::new(),
        }
    }

    pub fn is_destructive(&self) -> bool {
        matches!(self.action, Action::Delete | Action::Replace)
    }

    pub(crate) fn is_spared(&self, is_provided: impl Fn(&str) -> bool) -> bool {
        self.action == Action::Delete && self.unless_provided.as_deref().is_some_and(is_provided)
    }

    pub fn loses_data(&self) -> bool {
        self.holds_data && self.is_destructive()
    }

    /// Whether an approval covers it by name. Other dependents come and go with their controllers.
    pub(crate) fn needs_approval(&self) -> bool {
        !self.indirect || self.loses_data()
    }

    /// `deleted` comes from [`deleted_uids`].
    pub(crate) fn is_certain(&self, deleted: &HashSet<String>) -> bool {
        self.goes_with.iter().all(|uid| deleted.contains(uid))
    }
}

/// The UIDs of all objects that go if these changes are made.
pub(crate) fn deleted_uids<'a>(changes: impl Iterator<Item = &'a ObjectChange>) -> HashSet<String> {
    let (mut deleted, mut queue, mut waiting) = (HashSet::new(), Vec::new(), HashMap::<_, Vec<_>>::new());
    for change in changes.filter(|change| change.is_destructive()) {
        change.goes_with.iter().for_each(|uid| waiting.entry(uid).or_default().push(change));
        queue.push(change);
    }
    while let Some(change) = queue.pop() {
        if let Some(uid) = change.uid.as_ref().filter(|_| change.is_certain(&deleted))
            && deleted.insert(uid.clone())
        {
            queue.extend(waiting.get(uid).into_iter().flatten());
        }
    }
    deleted
}

/// Drops each dependent of which some owner is in none of the lists, and so survives.
pub fn retain_certain(lists: Vec<&mut Vec<ObjectChange>>) {
    let deleted = deleted_uids(lists.iter().flat_map(|list| list.iter()));
    lists.into_iter().for_each(|list| list.retain(|change| change.is_certain(&deleted)));
}

/// Why a deletion would be refused, or would start and never finish.
#[derive(Clone, Debug, PartialEq)]
pub struct Blocker {
    pub message: String,
    pub help: &'static str,
    /// An earlier step may lift it in a way that no plan can see.
    pub is_warning: bool,
    /// It is lifted if the plan deletes one of these objects in time, or has one release the blocked object.
    pub lifted_by: Vec<Object>,
}

impl Blocker {
    pub fn error(message: String, help: &'static str) -> Blocker {
        Blocker { message, help, is_warning: false, lifted_by: Vec::new() }
    }

    pub(crate) fn diagnostic(&self) -> Diagnostic {
        let message = self.message.clone();
        if self.is_warning { Diagnostic::warning(message) } else { Diagnostic::error(message) }.help(self.help)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldChange {
    /// As in `spec.containers[name=web].image`.
    pub path: String,
    pub lines: Vec<DiffLine>,
    /// Who else set the value that is there now.
    pub changed_by: Option<String>,
}

impl FieldChange {
    /// Whether it is that field, holds it or lies within it. An item may have gained keys, as in `[a=1]` and `[a=1,b=2]`.
    pub fn overlaps(&self, path: &str) -> bool {
        let leads_to = |outer: &str, inner: &str| {
            let is_within =
                inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
            let gained = outer.strip_suffix(']').and_then(|open| inner.strip_prefix(open));
            is_within || gained.is_some_and(|rest| rest.starts_with(','))
        };
        leads_to(&self.path, path) || leads_to(path, &self.path)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DiffLine {
    Removed(String),
    Added(String),
    Same(String),
    /// Unchanged lines are left out here.
    Gap,
}

/// A consequence that a reviewer must not have to work out from the diffs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    pub kind: EffectKind,
    pub object: Object,
    /// Goes on from the object's name, as in `web: nginx:1 -> nginx:2`. May be empty.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EffectKind {
    /// Someone may do more than before.
    Access,
    /// A generated password or certificate is regenerated.
    Rotation,
    Image,
    Restart,
    Hook,
}

impl EffectKind {
    pub fn as_str(self) -> &'static str {
        match self {
            EffectKind::Access => "access",
            EffectKind::Rotation => "rotation",
            EffectKind::Image => "image",
            EffectKind::Restart => "restart",
            EffectKind::Hook => "hook",
        }
    }
}
