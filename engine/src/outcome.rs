//! What a provider says that a step will do to each object, to each field and to running workloads. None of these types
//! holds a secret. Saved plans contain them, so their serialised form must stay readable.

use std::collections::{HashMap, HashSet};

use egs_state::Object;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Action, Diagnostic};

/// A move from one version of a package, such as a chart, to another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VersionChange {
    pub from: String,
    pub to: String,
}

impl VersionChange {
    /// Returns `None` if the versions are the same.
    pub fn between(from: &str, to: &str) -> Option<VersionChange> {
        (from != to).then(|| VersionChange { from: from.to_owned(), to: to.to_owned() })
    }
}

/// The planned change to one object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectChange {
    pub action: Action,
    pub object: Object,
    /// The UID of the object that is deleted or replaced. Another object with the same name must not be deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// Whether the cluster or an operator deletes the object as a result of what egs does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub indirect: bool,
    /// The UIDs of the object's owners. The object is deleted only if they all are, by whichever resources.
    #[serde(skip)]
    pub deleted_with: Vec<String>,
    #[serde(skip)]
    pub blockers: Vec<Blocker>,
    /// The objects that this object stops using, so that it no longer blocks their deletion.
    #[serde(skip)]
    pub stops_using: Vec<Object>,
    /// Whether deleting the object loses data.
    pub holds_data: bool,
    /// A fact (see [`crate::provider::Facts`]) that cancels the deletion if another resource provides it.
    #[serde(skip)]
    pub unless_provided: Option<String>,
    /// The fact for what this object contains, as a namespace or CRD does. Deleting the object destroys every resource
    /// that requires the fact.
    #[serde(skip)]
    pub contains: Option<String>,
    /// Whether the object was edited or deleted outside egs.
    pub drifted: bool,
    /// Whether the credentials may not write the object, so that it had no dry run and its diff was computed locally.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unverified: bool,
    /// The paths in `diff` that the server changes by itself, although the write does not ask for that.
    #[serde(skip)]
    pub server_set_paths: Vec<String>,
    /// The reason for the action, where it is not obvious.
    pub note: Option<String>,
    /// The changed fields. A created object has one entry with an empty path, or none if its body is not shown.
    pub diff: Vec<FieldChange>,
}

impl ObjectChange {
    pub fn new(action: Action, object: Object) -> ObjectChange {
        ObjectChange {
            action,
            object,
            uid: None,
            indirect: false,
            deleted_with: Vec::new(),
            blockers: Vec::new(),
            stops_using: Vec::new(),
            holds_data: false,
            unless_provided: None,
            contains: None,
            drifted: false,
            unverified: false,
            server_set_paths: Vec::new(),
            note: None,
            diff: Vec::new(),
        }
    }

    pub fn is_destructive(&self) -> bool {
        matches!(self.action, Action::Delete | Action::Replace)
    }

    /// Whether this deletion is cancelled because another resource now provides the object.
    pub(crate) fn is_taken_over(&self, is_provided: impl Fn(&str) -> bool) -> bool {
        self.action == Action::Delete && self.unless_provided.as_deref().is_some_and(is_provided)
    }

    pub fn loses_data(&self) -> bool {
        self.holds_data && self.is_destructive()
    }

    /// Whether the user's approval must name this object. Indirect changes that lose no data need not be named, since
    /// controllers create and delete such objects all the time.
    pub(crate) fn needs_approval(&self) -> bool {
        !self.indirect || self.loses_data()
    }

    /// Whether all of the object's owners are in `deleted`, which comes from [`deleted_uids`].
    pub(crate) fn will_happen(&self, deleted: &HashSet<String>) -> bool {
        self.deleted_with.iter().all(|uid| deleted.contains(uid))
    }
}

/// Returns the UIDs of all objects that these changes delete, directly or by cascade.
pub(crate) fn deleted_uids<'a>(changes: impl Iterator<Item = &'a ObjectChange>) -> HashSet<String> {
    let (mut deleted, mut queue, mut waiting) = (HashSet::new(), Vec::new(), HashMap::<_, Vec<_>>::new());
    for change in changes.filter(|change| change.is_destructive()) {
        change.deleted_with.iter().for_each(|uid| waiting.entry(uid).or_default().push(change));
        queue.push(change);
    }
    while let Some(change) = queue.pop() {
        if let Some(uid) = change.uid.as_ref().filter(|_| change.will_happen(&deleted))
            && deleted.insert(uid.clone())
        {
            queue.extend(waiting.get(uid).into_iter().flatten());
        }
    }
    deleted
}

/// Drops the deletion of each dependent that survives because one of its owners is deleted in none of the lists.
pub fn drop_surviving_dependents(lists: Vec<&mut Vec<ObjectChange>>) {
    let deleted = deleted_uids(lists.iter().flat_map(|list| list.iter()));
    lists.into_iter().for_each(|list| list.retain(|change| change.will_happen(&deleted)));
}

/// A reason why a deletion would be refused, or would start and never finish.
#[derive(Clone, Debug, PartialEq)]
pub struct Blocker {
    pub message: String,
    pub help: &'static str,
    /// Whether this is only a warning, because an earlier step may resolve it in a way that no plan can see.
    pub is_warning: bool,
    /// The objects that cause the blocker. It is resolved if the plan deletes one of them in time, or makes one stop
    /// using the blocked object.
    pub resolved_by: Vec<Object>,
}

impl Blocker {
    pub fn error(message: String, help: &'static str) -> Blocker {
        Blocker { message, help, is_warning: false, resolved_by: Vec::new() }
    }

    pub(crate) fn diagnostic(&self) -> Diagnostic {
        let message = self.message.clone();
        if self.is_warning { Diagnostic::warning(message) } else { Diagnostic::error(message) }.help(self.help)
    }
}

/// The diff of one field of an object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldChange {
    /// The field's path, such as `spec.containers[name=web].image`.
    pub path: String,
    pub lines: Vec<DiffLine>,
    /// The other field manager that set the live value, if any.
    pub changed_by: Option<String>,
    /// Set if `lines` are only some items of a list that remains. A saved plan is not compared by it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub list: Option<ListChange>,
}

/// What happens to the items of a list of plain values, such as a container's `args`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ListChange {
    pub removed: usize,
    pub added: usize,
    pub changed: usize,
    pub unchanged: usize,
}

impl FieldChange {
    /// Whether this field is the one at `path`, contains it or lies within it. A list item still matches if it has
    /// gained keys, as `[a=1]` matches `[a=1,b=2]`.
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
    /// Stands for unchanged lines that are left out.
    Gap,
}

/// A consequence of a change, spelt out so that a reviewer need not work it out from the diffs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    pub kind: EffectKind,
    pub object: Object,
    /// The text that is shown after the object's name, such as `web: nginx:1 -> nginx:2`. It may be empty.
    pub detail: String,
    /// Whether the effect may happen, and need not. `detail` then says on what it depends.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_uncertain: bool,
    /// Where an evicted pod runs, and what it is part of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<EvictedPod>,
}

impl Effect {
    pub fn new(kind: EffectKind, object: Object, detail: String) -> Effect {
        Effect { kind, object, detail, is_uncertain: false, pod: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EvictedPod {
    pub node: String,
    /// The job or workload that the pod is part of, as in `PyTorchJob ml/train`.
    pub job: Option<String>,
    pub gpus: u64,
    /// How long the pod had run when the plan was made. Null if it has not started.
    pub running_seconds: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EffectKind {
    /// An operator evicts a pod from its node.
    Eviction,
    /// An operator's work on a node will stick or fail.
    BlockedNode,
    /// Someone gains permissions.
    Access,
    /// A generated password or certificate is regenerated.
    Rotation,
    Image,
    Restart,
    Hook,
}

impl EffectKind {
    /// Whether an apply needs `--allow-evictions` for it. Such effects depend on the pods of the moment, so a saved
    /// plan is not compared by them.
    pub fn is_disruptive(self) -> bool {
        matches!(self, EffectKind::Eviction | EffectKind::BlockedNode)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            EffectKind::Eviction => "eviction",
            EffectKind::BlockedNode => "blocked_node",
            EffectKind::Access => "access",
            EffectKind::Rotation => "rotation",
            EffectKind::Image => "image",
            EffectKind::Restart => "restart",
            EffectKind::Hook => "hook",
        }
    }
}
