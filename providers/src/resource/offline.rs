//! The types that describe a resource rendered offline, from its config and files alone. egs uses them to compare two
//! Git revisions without a cluster.

use std::sync::Arc;

use egs_engine::provider::{Effect, Facts, Failure};
use egs_engine::{Diagnostic, Secrecy, Value, map_by_secrecy};

use super::owned::Member;
use crate::object::diff::{Masks, secret_texts};
use crate::object::{self, Desired, Fact};
use crate::sync::SyncOptions;

#[derive(Clone, Copy)]
pub(crate) struct RenderOptions {
    /// Whether the resource exists in both revisions, so that a chart is rendered as an upgrade.
    pub is_update: bool,
    /// Whether the objects' fields will be shown, which requires finding the fields that vary between renders.
    pub is_shown: bool,
}

/// What a resource would write, and what removing it would do.
#[derive(Default)]
pub(crate) struct OfflineRender {
    /// A short description, such as `chart db 1.2.0`.
    pub title: Option<String>,
    /// The version of the chart, if the resource is one.
    pub version: Option<String>,
    /// The rendered objects. `None` if they cannot be known without a cluster.
    pub rendered_objects: Option<Vec<RenderedObject>>,
    /// Why the render failed, if the cause may be a mistake in the config.
    pub failure: Option<String>,
    /// Notes on what may turn out differently on a real cluster.
    pub caveats: Vec<String>,
    /// Warnings about single inputs, such as a value that does nothing.
    pub input_warnings: Vec<Failure>,
    pub on_removal: OnRemoval,
    /// The hooks that run when the resource is removed.
    pub delete_hooks: Vec<Effect>,
    /// What the resource provides and requires, from which the engine infers the order of the steps.
    pub facts: Option<Facts>,
    /// Whether the chart calls `lookup`. On a cluster, such a chart may reuse an existing value instead of generating a
    /// new one.
    pub looks_up: bool,
}

/// What removing the resource does.
#[derive(Default)]
pub(crate) enum OnRemoval {
    /// The objects are deleted.
    #[default]
    Deletes,
    /// Something is deleted or undone, as the note describes.
    DeletesWithNote(String),
    /// Everything stays in place, as the note explains.
    Leaves(String),
    /// Nothing happens, and adding the resource changes nothing either. An example is the `default` namespace.
    None,
}

pub(crate) struct RenderedObject {
    pub desired: Desired,
    /// The fields to hide in a diff, because they are secret, generated or unknown.
    pub masks: Masks,
    pub role: Role,
}

/// How an object relates to its resource, which decides what happens when it is removed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// The object is deleted, unless another resource takes it over.
    Owned,
    /// The object belongs to a Helm release, and is deleted even if another resource wants it.
    InRelease,
    /// An operator reacts to the object's deletion by deleting more, such as a namespace.
    OperatorManaged,
    /// The object stays after its resource is removed.
    Kept,
    /// The object is created, but never updated or deleted.
    CreateOnly,
    /// The object is a Helm hook. The flag says whether it stays after it has run.
    Hook(bool),
    /// The object belongs to someone else, and the body holds only the patched fields.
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
        let rendered_object =
            |member: &Member| RenderedObject { desired: member.desired.clone(), masks: member.masks(&texts), role };
        let objects = || members.iter().map(|member| &member.desired);
        let mut facts = object::facts(objects(), &[]);
        facts.provides.extend(objects().map(|desired| Fact::handover(&desired.object).id()));
        let facts = (role != Role::Patched).then_some(facts);
        OfflineRender {
            rendered_objects: Some(members.iter().map(rendered_object).collect()),
            facts,
            ..OfflineRender::default()
        }
    }
}

/// The text that stands in for a secret while a chart is rendered for printing. It is valid as a name and as base64.
pub(crate) const SECRET_PLACEHOLDER: &str = "maskedsecret";

/// How to render a resource's objects for printing.
#[derive(Clone, Default)]
pub struct ManifestOptions {
    pub masks_secrets: bool,
    /// Whether to look for values that do nothing.
    pub checks_values: bool,
    /// What charts see in `.Capabilities`, beyond Helm's defaults.
    pub kube_version: Option<String>,
    pub api_versions: Vec<String>,
}

/// The objects of one resource, rendered without a cluster.
pub(crate) struct Manifests {
    /// The objects, or the reason why only a live plan knows them.
    pub objects: Result<Vec<Desired>, Diagnostic>,
    /// See [`Masks::texts`].
    pub secret_texts: Vec<String>,
    pub warnings: Vec<Failure>,
}

impl Manifests {
    pub(super) fn unknown() -> Manifests {
        let error = Diagnostic::error("its objects depend on a secret, or on a value from the clusters");
        let objects = Err(error.help("--reveal reads the secrets, and --exclude leaves the resource out"));
        Manifests { objects, secret_texts: Vec::new(), warnings: Vec::new() }
    }

    /// Keeps the Kubernetes objects that the resource owns. `has_objects` says whether its type has any.
    pub(super) fn of(offline: OfflineRender, has_objects: bool) -> Manifests {
        let Some(all) = offline.rendered_objects.or((!has_objects).then(Vec::new)) else { return Manifests::unknown() };
        let owned =
            all.into_iter().filter(|it| it.role != Role::Patched && it.desired.object.api_version != super::PSEUDO_API);
        Manifests { objects: Ok(owned.map(|it| it.desired).collect()), ..Manifests::unknown() }
    }
}

/// Replaces each value that is secret by its key with a placeholder. Nothing that a chart derives from one can then
/// leak, and a single render is enough.
pub(super) fn without_secrets(values: &Value) -> Value {
    map_by_secrecy(values, |_, secrecy, leaf| {
        let is_filled = leaf.as_bool().is_none() && leaf.to_text().is_some_and(|text| !text.is_empty());
        let is_secret = secrecy >= Secrecy::Named || leaf.has_secret();
        if is_filled && is_secret && !leaf.as_str().is_some_and(|text| text.contains(SECRET_PLACEHOLDER)) {
            SECRET_PLACEHOLDER.into()
        } else {
            leaf.clone()
        }
    })
}

/// Returns the inputs without those that only control waiting or checking.
pub(super) fn content_inputs(inputs: &Value) -> Value {
    let ignored = [
        "wait",
        "early_hooks",
        "uses_kinds",
        "stand_in",
        SyncOptions::IGNORE.name,
        SyncOptions::DRY_RUN.name,
        SyncOptions::RESTART.name,
        SyncOptions::READINESS.name,
    ];
    Value::map(inputs.entries().filter(|(key, _)| !ignored.contains(key)).map(|(key, value)| (key, value.clone())))
}

/// Adds to `found` the dotted path of each value that differs.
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
