//! What a provider says that a step will do: to each object, to each field, and to what runs. All of it is free of secrets.
//! Saved plans hold these types, so their serialised form must stay readable.

use egs_state::Object;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Action;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectChange {
    pub action: Action,
    pub object: Object,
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
    /// A generated password or certificate is made anew.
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
