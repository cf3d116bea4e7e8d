//! Compares two offline renders of a resource (made without a cluster), object by object.

use std::collections::{BTreeMap, HashMap};

use egs_engine::provider::{DiffLine, Effect, ObjectChange};
use egs_engine::{Action, OfflineDiff, UncomparedReason};
use serde_json::{Value as Json, json};

use crate::helm::Verb;
use crate::object::diff::{self, Masks};
use crate::object::{self, Desired, Fact, ObjectKey, PLACEHOLDER};
use crate::os::words::listed;
use crate::resource::chart;
use crate::resource::offline::{OfflineRender, OnRemoval, RenderOptions, RenderedObject, Role};
use crate::sync::{Extensions, Transition};

const ONLY_LIVE: &str = "(known only live)";

/// Adds the differences between the two renders to the diff. `before` is `None` for a new resource, and `after` for a
/// removed one.
pub(super) fn add_differences(
    offline_diff: &mut OfflineDiff,
    mut before: Option<OfflineRender>,
    mut after: Option<OfflineRender>,
    render_options: RenderOptions,
    extensions: Extensions,
) {
    offline_diff.facts = after.as_mut().or(before.as_mut()).and_then(|latest| latest.facts.take());
    match (&before, &after) {
        (Some(OfflineRender { on_removal: OnRemoval::None, .. }), None)
        | (None, Some(OfflineRender { on_removal: OnRemoval::None, .. })) => {
            return offline_diff.differs = false;
        }
        (Some(OfflineRender { on_removal: OnRemoval::Leaves(note), .. }), None) => {
            offline_diff.forget = true;
            return offline_diff.notes.push(note.clone());
        }
        (Some(OfflineRender { on_removal: OnRemoval::DeletesWithNote(note), .. }), None) => {
            offline_diff.notes.push(note.clone())
        }
        _ => {}
    }
    let [old, new] =
        [&before, &after].map(|side| side.as_ref().map_or(Some(&[][..]), |it| it.rendered_objects.as_deref()));
    offline_diff.notes.extend(after.iter().chain(&before).take(1).flat_map(|offline| offline.caveats.clone()));
    offline_diff.warnings.extend(after.as_ref().and_then(|after| after.failure.clone()));
    let Some((old, new)) = old.zip(new) else {
        offline_diff.uncompared = offline_diff.uncompared.or(before.as_ref().map(|_| UncomparedReason::Unrendered));
        return match before {
            Some(_) => {
                offline_diff.warnings.push("its objects are known only live, and so is what this deletes".into())
            }
            None => offline_diff.notes.push("its objects are known only live".into()),
        };
    };
    offline_diff
        .effects
        .extend(before.iter().filter(|_| after.is_none()).flat_map(|before| before.delete_hooks.clone()));

    let key =
        |rendered_object: &RenderedObject| (ObjectKey::of(&rendered_object.desired.object), rendered_object.is_hook());
    let mut unmatched: HashMap<_, &RenderedObject> =
        old.iter().map(|rendered_object| (key(rendered_object), rendered_object)).collect();
    let keeps_generated = after.as_ref().is_some_and(|after| after.looks_up);
    offline_diff.effects.extend(effects_on_nodes(old, new, extensions));
    for rendered_object in new {
        add_write(
            offline_diff,
            unmatched.remove(&key(rendered_object)),
            rendered_object,
            render_options,
            keeps_generated,
        );
    }
    let hooks = new.iter().filter(|rendered_object| rendered_object.is_hook()).map(|hook| &hook.desired);
    offline_diff
        .effects
        .extend(chart::hook_effects(hooks, if render_options.is_update { Verb::Upgrade } else { Verb::Install }));

    let mut kept = Vec::new();
    for rendered_object in old.iter().filter(|rendered_object| unmatched.contains_key(&key(rendered_object))) {
        let (object, deletion) = (&rendered_object.desired.object, object::deletion(&rendered_object.desired));
        let (holds_data, unless_provided) =
            (deletion.holds_data || rendered_object.role == Role::OperatorManaged, Some(Fact::handover(object).id()));
        match rendered_object.role {
            Role::Owned | Role::OperatorManaged => {
                offline_diff.objects.push(ObjectChange { holds_data, unless_provided, ..deletion })
            }
            Role::Kept | Role::CreateOnly if after.is_none() && extensions.uninstaller_deletes_crd(object) => {
                offline_diff.objects.push(deletion)
            }
            Role::Kept | Role::CreateOnly => kept.push(object.to_string()),
            Role::InRelease => offline_diff.objects.push(deletion),
            Role::Hook(_) => {}
            Role::Patched => {
                let diff = diff::changes(&rendered_object.desired.body, &json!({}), &rendered_object.masks, "");
                offline_diff.objects.push(ObjectChange { diff, ..ObjectChange::new(Action::Update, object.clone()) });
            }
        }
    }
    offline_diff.notes.extend(listed("left in place", kept));
}

fn effects_on_nodes(old: &[RenderedObject], new: &[RenderedObject], extensions: Extensions) -> Vec<Effect> {
    let Some(operator) = extensions.node_operator else { return Vec::new() };
    let concerned = old
        .iter()
        .chain(new)
        .filter(|it| operator.is_configured_by(&it.desired.object) || object::is_node(&it.desired.object));
    let transition = |(object, role): (&egs_state::Object, Role)| {
        // A patch holds only its own fields, of an object that exists with or without it.
        let absent = if role == Role::Patched { json!({}) } else { Json::Null };
        let body = |side: &[RenderedObject]| {
            side.iter().find(|it| it.desired.object == *object).map(|it| it.desired.body.clone())
        };
        let kept = body(old).filter(|_| role == Role::Kept);
        Transition {
            object: object.clone(),
            before: body(old).unwrap_or(absent.clone()),
            after: body(new).or(kept).unwrap_or(absent),
        }
    };
    let transitions =
        BTreeMap::from_iter(concerned.map(|it| (&it.desired.object, it.role))).into_iter().map(transition);
    transitions.filter(|it| operator.reacts_to(it)).flat_map(|it| operator.predict_offline(&it)).collect()
}

/// Adds the creation or update of one object to the diff, if it has changed.
fn add_write(
    offline_diff: &mut OfflineDiff,
    old: Option<&RenderedObject>,
    new: &RenderedObject,
    render_options: RenderOptions,
    keeps_generated: bool,
) {
    let plain = |Desired { object, body }: &Desired| object::with_string_data_merged(object, body.clone());
    let (object, after, masks) = (&new.desired.object, plain(&new.desired), both_masks(old, new));
    let before = match (old, new.role) {
        (None, Role::Hook(false)) | (Some(_), Role::CreateOnly) => return,
        (None, Role::Patched) => json!({}),
        _ => old.map_or(Json::Null, |old| plain(&old.desired)),
    };
    let (action, mut diff) = match () {
        () if !before.is_null() => (Action::Update, diff::changes(&before, &after, &masks, "")),
        () => (Action::Create, if render_options.is_shown { diff::body(&after, &masks) } else { Vec::new() }),
    };
    diff.retain(|field| !(keeps_generated && diff::is_generated(&field.lines)));
    for line in diff.iter_mut().flat_map(|field| &mut field.lines) {
        if let DiffLine::Added(text) | DiffLine::Removed(text) | DiffLine::Same(text) = line {
            *text = text.replace(diff::UNKNOWN, ONLY_LIVE).replace(PLACEHOLDER, ONLY_LIVE);
        }
    }
    if action == Action::Create || !diff.is_empty() {
        let change = ObjectChange { diff, ..object::change(action, object) };
        let is_patched = new.role == Role::Patched;
        offline_diff
            .effects
            .extend(diff::effects(&change, &before, &after, &masks).into_iter().filter(|_| !is_patched));
        offline_diff.warnings.extend(diff::lost_fields(&change));
        offline_diff.objects.push(change);
    }
}

fn both_masks(old: Option<&RenderedObject>, new: &RenderedObject) -> Masks {
    let mut masks = new.masks.clone();
    if let Some(RenderedObject { masks: old, .. }) = old {
        masks.secret.extend(old.secret.iter().cloned());
        masks.generated.extend(old.generated.iter().cloned());
        masks.texts = [&masks.texts[..], &old.texts[..]].concat().into();
    }
    masks
}
