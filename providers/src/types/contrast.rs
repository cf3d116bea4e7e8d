//! One resource in two checkouts: its portraits, compared object by object.

use std::collections::HashMap;
use std::path::Path;

use async_trait::async_trait;
use egs_engine::provider::{DiffLine, Draft, Failure, FieldChange, ObjectChange};
use egs_engine::{Action, Contrast, Revisions, Value};
use serde_json::{Value as Json, json};

use super::portrait::{Ending, Figure, Portrait, Role, Sitting, changed_paths};
use super::{Managed, chart, managed};
use crate::Kubernetes;
use crate::diff::{self, Masks};
use crate::object::{self, Desired, fact};
use crate::words::listed;

const ONLY_LIVE: &str = "(known only live)";

/// Two revisions of a repository, each with its root folder and a provider for the config in it.
#[derive(Clone, Copy)]
pub struct Checkouts<'a> {
    pub old: (&'a Path, &'a Kubernetes),
    pub new: (&'a Path, &'a Kubernetes),
    /// The bodies of a new resource's objects are wanted.
    pub detailed: bool,
}

#[async_trait]
impl Revisions for Checkouts<'_> {
    async fn contrast(&self, old: Option<&Draft>, new: Option<&Draft>) -> Result<Contrast, Failure> {
        let Some(either) = new.or(old) else { return Ok(Contrast::default()) };
        let (kind, mut contrast) = (managed(either.type_name)?, Contrast { differs: true, ..Contrast::default() });
        let mut paths = Vec::new();
        if let Some((old, new)) = old.zip(new) {
            let (before, after) = (self.old_essence(kind, old).await, kind.essence(&self.new.1.0, new).await?);
            if before.as_ref() == Some(&after) {
                return Ok(Contrast::default());
            }
            before.iter().for_each(|before| changed_paths(before, &after, "", &mut paths));
        }
        let is_update = old.is_some() && new.is_some();
        let sitting = Sitting { is_update, is_shown: is_update || (self.detailed && new.is_some()) };
        // The new one first: if it reads the clock, that has moved on by the time that the old one does.
        let after = match new {
            Some(new) => Some(kind.portray(&self.new.1.0, new, sitting).await?),
            None => None,
        };
        let before = match old {
            Some(old) => Some(kind.portray(&self.old.1.0, old, sitting).await.unwrap_or_else(|failure| {
                let cause = self.as_in_the_new(failure.diagnostic.message());
                contrast.warnings.push(format!("its objects are not compared, since it fails at the base: {cause}"));
                Portrait::default()
            })),
            None => None,
        };
        let titles = [&before, &after].map(|side| Some(self.as_in_the_new(side.as_ref()?.title.as_ref()?)));
        contrast.notes.extend(match titles {
            [Some(old), Some(new)] if old != new => Some(format!("{new}, and was {old}")),
            [_, new] => new,
        });
        contrast.notes.extend(listed("inputs that change", paths));
        draw(&mut contrast, before, after, sitting);
        Ok(contrast)
    }
}

impl Checkouts<'_> {
    async fn old_essence(&self, kind: &dyn Managed, old: &Draft) -> Option<Value> {
        let moved = |leaf: &Value| leaf.as_str().map_or_else(|| leaf.clone(), |text| self.as_in_the_new(text).into());
        Some(kind.essence(&self.old.1.0, old).await.ok()?.map_leaves(&moved))
    }

    fn as_in_the_new(&self, text: &str) -> String {
        text.replace(&*self.old.0.to_string_lossy(), &self.new.0.to_string_lossy())
    }
}

fn draw(contrast: &mut Contrast, mut before: Option<Portrait>, mut after: Option<Portrait>, sitting: Sitting) {
    contrast.facts = after.as_mut().or(before.as_mut()).and_then(|latest| latest.facts.take());
    match (&before, &after) {
        (Some(Portrait { ending: Ending::None, .. }), None) | (None, Some(Portrait { ending: Ending::None, .. })) => {
            return contrast.differs = false;
        }
        (Some(Portrait { ending: Ending::Leaves(note), .. }), None) => {
            contrast.forget = true;
            return contrast.notes.push((*note).to_owned());
        }
        (Some(Portrait { ending: Ending::DeletesSo(note), .. }), None) => contrast.notes.push(note.clone()),
        _ => {}
    }
    let [old, new] = [&before, &after].map(|side| side.as_ref().map_or(Some(&[][..]), |it| it.figures.as_deref()));
    contrast.notes.extend(after.iter().chain(&before).take(1).flat_map(|portrait| portrait.caveats.clone()));
    let Some((old, new)) = old.zip(new) else { return contrast.notes.push("its objects are known only live".into()) };

    let key = |figure: &Figure| (fact(&figure.desired.object), figure.role == Role::Hook);
    let mut unmatched: HashMap<_, &Figure> = old.iter().map(|figure| (key(figure), figure)).collect();
    let keeps_generated = after.as_ref().is_some_and(|after| after.looks_up);
    for figure in new {
        written(contrast, unmatched.remove(&key(figure)), figure, sitting, keeps_generated);
    }
    let hooks = new.iter().filter(|figure| figure.role == Role::Hook).map(|hook| &hook.desired);
    contrast.effects.extend(chart::hook_effects(hooks, if sitting.is_update { "upgrade" } else { "install" }));

    let mut kept = Vec::new();
    for figure in old.iter().filter(|figure| unmatched.contains_key(&key(figure))) {
        let (object, deletion) = (&figure.desired.object, object::deletion(&figure.desired));
        let (holds_data, unless_provided) = (deletion.holds_data || figure.role == Role::Operator, Some(fact(object)));
        match figure.role {
            Role::Owned | Role::Operator => {
                contrast.objects.push(ObjectChange { holds_data, unless_provided, ..deletion })
            }
            Role::Lasting | Role::Seed => kept.push(object.to_string()),
            Role::Hook => {}
            Role::Patched => {
                let diff = diff::changes(&figure.desired.body, &json!({}), &figure.masks, "");
                contrast.objects.push(ObjectChange { diff, ..ObjectChange::new(Action::Update, object.clone()) });
            }
        }
    }
    contrast.notes.extend(listed("left in place", kept));
}

fn written(contrast: &mut Contrast, old: Option<&Figure>, new: &Figure, sitting: Sitting, keeps_generated: bool) {
    let plain = |Desired { object, body }: &Desired| object::with_plain_data(object, body.clone());
    let (object, after, masks) = (&new.desired.object, plain(&new.desired), both_masks(old, new));
    let before = match (old, new.role) {
        (None, Role::Hook) | (Some(_), Role::Seed) => return,
        (None, Role::Patched) => json!({}),
        _ => old.map_or(Json::Null, |old| plain(&old.desired)),
    };
    let (action, mut diff) = match () {
        () if !before.is_null() => (Action::Update, diff::changes(&before, &after, &masks, "")),
        () => (Action::Create, if sitting.is_shown { diff::body(&after, &masks) } else { Vec::new() }),
    };
    let is_generated = |field: &FieldChange| field.lines.contains(&DiffLine::Added(diff::GENERATED.into()));
    diff.retain(|field| !(keeps_generated && is_generated(field)));
    for line in diff.iter_mut().flat_map(|field| &mut field.lines) {
        if let DiffLine::Added(text) | DiffLine::Removed(text) | DiffLine::Same(text) = line {
            *text = text.replace(diff::UNKNOWN, ONLY_LIVE).replace(object::PLACEHOLDER, ONLY_LIVE);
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

fn both_masks(old: Option<&Figure>, new: &Figure) -> Masks {
    let mut masks = new.masks.clone();
    if let Some(Figure { masks: old, .. }) = old {
        masks.secret.extend(old.secret.iter().cloned());
        masks.generated.extend(old.generated.iter().cloned());
        masks.texts = [&masks.texts[..], &old.texts[..]].concat().into();
    }
    masks
}
