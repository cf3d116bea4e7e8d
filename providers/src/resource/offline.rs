//! A resource as its files alone give it.

use std::sync::Arc;

use egs_engine::Value;
use egs_engine::provider::{Effect, Facts};

use super::owned::Member;
use crate::object::diff::{Masks, secret_texts};
use crate::object::{self, Desired, Fact};
use crate::sync::SyncOptions;

#[derive(Clone, Copy)]
pub(crate) struct RenderOptions {
    pub is_update: bool,
    /// Its fields will be shown, so it must be known which of them vary.
    pub is_shown: bool,
}

#[derive(Default)]
pub(crate) struct OfflineRender {
    /// What it is, as in `chart db 1.2.0`.
    pub title: Option<String>,
    /// `None` if they are known only live.
    pub figures: Option<Vec<RenderedObject>>,
    /// Why they are not known, where that may be a mistake.
    pub failure: Option<String>,
    /// What may be otherwise on a cluster.
    pub caveats: Vec<String>,
    pub ending: Ending,
    /// What runs when it is removed.
    pub farewell: Vec<Effect>,
    pub facts: Option<Facts>,
    /// A value that it generates here may be looked up, and kept, there.
    pub looks_up: bool,
}

/// What its removal does.
#[derive(Default)]
pub(crate) enum Ending {
    #[default]
    Deletes,
    /// With a note.
    DeletesSo(String),
    Leaves(String),
    /// It is there with or without egs.
    None,
}

pub(crate) struct RenderedObject {
    pub desired: Desired,
    pub masks: Masks,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// Another resource may take it on.
    Owned,
    /// Its release deletes it, whoever wants it next.
    Released,
    /// Its removal takes a namespace along.
    Operator,
    /// It outlasts its resource.
    Lasting,
    /// It is only created.
    Seed,
    /// Whether it stays once it has run.
    Hook(bool),
    /// Someone else's, of which the body holds the fields that are set.
    Patched,
}

impl RenderedObject {
    pub fn is_hook(&self) -> bool {
        matches!(self.role, Role::Hook(_))
    }
}

impl OfflineRender {
    pub(super) fn of(members: &[Member], inputs: &Value, role: Role) -> OfflineRender {
        let texts = Arc::new(secret_texts(inputs));
        let figure =
            |member: &Member| RenderedObject { desired: member.desired.clone(), masks: member.masks(&texts), role };
        let objects = || members.iter().map(|member| &member.desired);
        let mut facts = object::facts(objects(), &[]);
        facts.provides.extend(objects().map(|desired| Fact::handover(&desired.object).id()));
        let facts = (role != Role::Patched).then_some(facts);
        OfflineRender { figures: Some(members.iter().map(figure).collect()), facts, ..OfflineRender::default() }
    }
}

/// Without those that only say how to wait or to check.
pub(super) fn shaping_inputs(inputs: &Value) -> Value {
    let beside = [
        "wait",
        "early_hooks",
        "uses_kinds",
        "stand_in",
        SyncOptions::IGNORE.name,
        SyncOptions::DRY_RUN.name,
        SyncOptions::RESTART.name,
        SyncOptions::READINESS.name,
    ];
    Value::map(inputs.entries().filter(|(key, _)| !beside.contains(key)).map(|(key, value)| (key, value.clone())))
}

pub(super) fn changed_paths(old: &Value, new: &Value, path: &str, found: &mut Vec<String>) {
    let is_branch = |value: &Value| value.is_map() || value.is_null();
    if !is_branch(old) || !is_branch(new) {
        found.extend((old != new).then(|| path.to_owned()));
        return;
    }
    let dropped = old.entries().filter(|(key, _)| new.entries().all(|(other, _)| other != *key));
    for (key, _) in new.entries().chain(dropped) {
        let path = if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
        changed_paths(old.get(key), new.get(key), &path, found);
    }
}
