//! Compares two offline renders of a resource (made without a cluster), object by object.

use std::collections::HashMap;

use egs_engine::provider::{DiffLine, FieldChange, ObjectChange};
use egs_engine::{Action, OfflineDiff, UncomparedReason};
use serde_json::{Value as Json, json};

use crate::helm::Verb;
use crate::object::diff::{self, Masks};
use crate::object::{self, Desired, Fact, ObjectKey, PLACEHOLDER};
use crate::os::words::listed;
use crate::resource::chart;
use crate::resource::offline::{Ending, OfflineRender, RenderOptions, RenderedObject, Role};
use crate::sync::Extensions;

const ONLY_LIVE: &str = "(known only live)";

/// Adds the differences between the two renders to the diff. `before` is `None` for a new resource, and `after` for a
/// removed one.
pub(super) fn draw(
    contrast: &mut OfflineDiff,
    mut before: Option<OfflineRender>,
    mut after: Option<OfflineRender>,
    render_options: RenderOptions,
    extensions: Extensions,
) {
    contrast.facts = after.as_mut().or(before.as_mut()).and_then(|latest| latest.facts.take());
    match (&before, &after) {
        (Some(OfflineRender { ending: Ending::None, .. }), None)
        | (None, Some(OfflineRender { ending: Ending::None, .. })) => {
            return contrast.differs = false;
        }
        (Some(OfflineRender { ending: Ending::Leaves(note), .. }), None) => {
            contrast.forget = true;
            return contrast.notes.push(note.clone());
        }
        (Some(OfflineRender { ending: Ending::DeletesSo(note), .. }), None) => contrast.notes.push(note.clone()),
        _ => {}
    }
    let [old, new] = [&before, &after].map(|side| side.as_ref().map_or(Some(&[][..]), |it| it.figures.as_deref()));
    contrast.notes.extend(after.iter().chain(&before).take(1).flat_map(|offline| offline.caveats.clone()));
    contrast.warnings.extend(after.as_ref().and_then(|after| after.failure.clone()));
    let Some((old, new)) = old.zip(new) else {
        contrast.uncompared = contrast.uncompared.or(before.as_ref().map(|_| UncomparedReason::Unrendered));
        return match before {
            Some(_) => contrast.warnings.push("its objects are known only live, and so is what this deletes".into()),
            None => contrast.notes.push("its objects are known only live".into()),
        };
    };
    contrast.effects.extend(before.iter().filter(|_| after.is_none()).flat_map(|before| before.farewell.clone()));

    let key = |figure: &RenderedObject| (ObjectKey::of(&figure.desired.object), figure.is_hook());
    let mut unmatched: HashMap<_, &RenderedObject> = old.iter().map(|figure| (key(figure), figure)).collect();
    let keeps_generated = after.as_ref().is_some_and(|after| after.looks_up);
    for figure in new {
        written(contrast, unmatched.remove(&key(figure)), figure, render_options, keeps_generated);
    }
    let hooks = new.iter().filter(|figure| figure.is_hook()).map(|hook| &hook.desired);
    contrast
        .effects
        .extend(chart::hook_effects(hooks, if render_options.is_update { Verb::Upgrade } else { Verb::Install }));

    let mut kept = Vec::new();
    for figure in old.iter().filter(|figure| unmatched.contains_key(&key(figure))) {
        let (object, deletion) = (&figure.desired.object, object::deletion(&figure.desired));
        let (holds_data, unless_provided) =
            (deletion.holds_data || figure.role == Role::Operator, Some(Fact::handover(object).id()));
        match figure.role {
            Role::Owned | Role::Operator => {
                contrast.objects.push(ObjectChange { holds_data, unless_provided, ..deletion })
            }
            Role::Lasting | Role::Seed if after.is_none() && extensions.uninstaller_deletes_crd(object) => {
                contrast.objects.push(deletion)
            }
            Role::Lasting | Role::Seed => kept.push(object.to_string()),
            Role::Released => contrast.objects.push(deletion),
            Role::Hook(_) => {}
            Role::Patched => {
                let diff = diff::changes(&figure.desired.body, &json!({}), &figure.masks, "");
                contrast.objects.push(ObjectChange { diff, ..ObjectChange::new(Action::Update, object.clone()) });
            }
        }
    }
    contrast.notes.extend(listed("left in place", kept));
}

/// Adds the creation or update of one object to the diff, if it has changed.
fn written(
    contrast: &mut OfflineDiff,
    old: Option<&RenderedObject>,
    new: &RenderedObject,
    render_options: RenderOptions,
    keeps_generated: bool,
) {
    let plain = |Desired { object, body }: &Desired| object::with_string_data_merged(object, body.clone());
    let (object, after, masks) = (&new.desired.object, plain(&new.desired), both_masks(old, new));
    let before = match (old, new.role) {
        (None, Role::Hook(false)) | (Some(_), Role::Seed) => return,
        (None, Role::Patched) => json!({}),
        _ => old.map_or(Json::Null, |old| plain(&old.desired)),
    };
    let (action, mut diff) = match () {
        () if !before.is_null() => (Action::Update, diff::changes(&before, &after, &masks, "")),
        () => (Action::Create, if render_options.is_shown { diff::body(&after, &masks) } else { Vec::new() }),
    };
    let is_generated = |field: &FieldChange| field.lines.contains(&DiffLine::Added(diff::GENERATED.into()));
    diff.retain(|field| !(keeps_generated && is_generated(field)));
    for line in diff.iter_mut().flat_map(|field| &mut field.lines) {
        if let DiffLine::Added(text) | DiffLine::Removed(text) | DiffLine::Same(text) = line {
            *text = text.replace(diff::UNKNOWN, ONLY_LIVE).replace(PLACEHOLDER, ONLY_LIVE);
        }
    }
    if action == Action::Create || !diff.is_empty() {
        let change = ObjectChange { diff, ..object::change(action, object) };
        let is_patched = new.role == Role::Patched;
        contrast.effects.extend(diff::effects(&change, &before, &after, &masks).into_iter().filter(|_| !is_patched));
        contrast.warnings.extend(diff::lost_fields(&change));
        contrast.objects.push(change);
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
