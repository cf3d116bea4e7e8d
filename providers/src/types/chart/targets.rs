//! Turns what Helm will write into targets.

use std::collections::{HashMap, HashSet};

use egs_engine::provider::ObjectChange;
use egs_engine::{Action, Diagnostic};
use egs_state::Object;
use serde_json::Value as Json;

use super::compare;
use super::members::{self, MANAGER, marked};
use super::past::Past;
use super::plan::Case;
use super::preview::Preview;
use super::tracked::Tracked;
use crate::diff::Masks;
use crate::object::{self, Desired, fact};
use crate::sync::prune::hooks_with_data;
use crate::sync::{Author, History, Method, Presence, Survey, Target, glance};

pub(super) struct Members<'a> {
    pub case: &'a Case,
    pub past: &'a Past,
    pub method: Method,
    pub tracked: &'a mut Tracked,
    /// What needs no forecast: deletions, and objects that are someone else's.
    pub found: Survey,
    /// The objects that exist and lack the release's marks, without which Helm would refuse them.
    pub unmarked: Vec<Object>,
    /// Those of them that another release has, as facts.
    pub taken: Vec<String>,
    /// The namespaces among them that no release has.
    pub borrowed: Vec<Object>,
}

impl Members<'_> {
    pub async fn targets(&mut self, preview: &Preview) -> Result<Vec<Target>, Diagnostic> {
        let Case { place, release, request, care, wish, .. } = self.case;
        let (rendered, stored) = (&preview.rendered, self.past.objects());
        let wanted: HashSet<String> = rendered.objects.iter().map(|desired| fact(&desired.object)).collect();
        let mut leaving: Vec<&Desired> =
            stored.iter().filter(|desired| !wanted.contains(&fact(&desired.object))).collect();
        leaving.extend(self.past.orphans(&rendered.objects));
        let objects: Vec<Object> =
            rendered.all().chain(leaving.iter().copied()).map(|desired| desired.object.clone()).collect();
        let mut lives = glance(place.api()?, &objects).await?;
        let left = lives.split_off(lives.len() - leaving.len());
        let is_ours = |(old, live): &(&Desired, &Json)| {
            let is_listed = object::release_of(live).is_some() || stored.iter().any(|it| it.object == old.object);
            is_listed && !members::is_borrowed(live) && !members::is_handed_on(live, release)
        };
        let left = leaving.into_iter().zip(&left).filter_map(|(old, live)| Some((old, live.as_ref()?)));
        let (kept, deleted): (Vec<_>, Vec<_>) =
            left.filter(is_ours).partition(|(old, live)| members::is_kept(old, live));
        self.found.changes = deleted.into_iter().map(|(old, _)| compare::departure(old)).collect();
        self.found.notes = Vec::from_iter(compare::kept_note(kept.into_iter().map(|(old, _)| old)));
        let is_recreated = |(hook, live): &(&Desired, &Option<Json>)| {
            live.is_some() && members::is_hook(hook) && members::is_recreated(hook)
        };
        let recreated = rendered.all().zip(&lives).filter(is_recreated).map(|(hook, _)| &hook.object);
        let with_data = hooks_with_data(place.api()?, recreated.collect()).await?;

        let by_fact =
            |all: &'_ [Desired]| all.iter().map(|old| (fact(&old.object), old.body.clone())).collect::<HashMap<_, _>>();
        let (mut before, mut hooks_before) = (by_fact(stored), by_fact(self.past.hooks()));
        let texts = members::known_secrets(&wish.values, self.past.record.as_ref());
        let mut targets = Vec::new();
        for ((desired, masks), live) in rendered.all().zip(&preview.masks).zip(lives) {
            let object = &desired.object;
            let masks = Masks { texts: texts.clone(), ..self.masks(object, masks) };
            if members::is_hook(desired) {
                // Helm would delete whatever has the hook's name.
                if let Some(live) =
                    live.as_ref().filter(|live| !members::was_a_hook(live) && members::is_recreated(desired))
                    && let Err(error) = members::presence(self.case, object, live, false).await?
                {
                    self.found.object(error);
                } else if live.is_none() || !self.case.is_filled(desired) {
                    let before = hooks_before.remove(&fact(object));
                    targets.push(self.hook(desired, before, masks, live.is_some(), with_data.contains(object)));
                }
                continue;
            }
            let history = match before.remove(&fact(object)) {
                None => History::Nothing,
                Some(old) if old == desired.body => History::Same,
                Some(old) => History::Was(marked(old, release)),
            };
            let (mut presence, strays) = (Presence::Absent, self.past.stray_bodies(object));
            if let Some(live) = &live {
                // CRDs are large. Of others' fields in them, Helm would reset only a conversion's CA.
                let is_idle = matches!(history, History::Same)
                    && object::is_definition(object)
                    && desired.body["spec"]["conversion"].is_null();
                if is_idle && self.tracked.watch.is_unmoved(object, live, &request.key, care) {
                    continue;
                }
                let is_listed = !matches!(history, History::Nothing) || !strays.is_empty();
                match members::presence(self.case, object, live, is_listed).await? {
                    Ok(found) => presence = found,
                    Err(error) => {
                        self.found.object(error);
                        continue;
                    }
                }
                self.note_owner(object, live, presence);
            }
            self.tracked.watch.unstamp(object);
            let desired = Desired { object: object.clone(), body: marked(desired.body.clone(), release) };
            let (target, tolerated) =
                (self.target(desired, self.method, Author::Helm, masks), self.tracked.watch.touched(object));
            targets.push(Target { presence, history, strays, tolerated, ..target });
        }
        Ok(targets)
    }

    fn note_owner(&mut self, object: &Object, live: &Json, presence: Presence) {
        let owner = object::release_of(live);
        if presence == Presence::Absent || owner.as_ref() == Some(&self.case.release) {
            return;
        }
        self.unmarked.push(object.clone());
        self.taken.extend(owner.is_some().then(|| fact(object)));
        let is_others = presence == Presence::Taken || (presence == Presence::Adopted && owner.is_none());
        let is_borrowed = is_others && object::is_namespace(object);
        self.borrowed.extend(is_borrowed.then(|| object.clone()));
    }

    fn target(&self, desired: Desired, method: Method, author: Author, masks: Masks) -> Target {
        Target {
            author,
            is_strict: self.case.wish.flags.validates_objects(),
            ..Target::new(desired, method, MANAGER, masks)
        }
    }

    fn masks(&mut self, object: &Object, found: &Masks) -> Masks {
        let mut masks = found.clone();
        self.tracked.watch.inherit(object, &self.case.request.records);
        masks.secret.extend(self.tracked.watch.masked(object));
        self.tracked.watch.mask(object, found.lasting());
        masks
    }

    fn hook(&mut self, desired: &Desired, before: Option<Json>, masks: Masks, exists: bool, owns_data: bool) -> Target {
        let object = &desired.object;
        let replacement = object::change(Action::Replace, object);
        let loses_data = exists && (replacement.holds_data || owns_data) && members::is_recreated(desired);
        if loses_data {
            self.found
                .changes
                .push(ObjectChange { note: Some("Helm recreates a hook each time".into()), ..replacement });
        }
        let presence = match () {
            () if loses_data || !members::persists(desired) => Presence::Passing,
            () if exists => Presence::Ours,
            () => Presence::Absent,
        };
        let history = before.filter(|_| self.tracked.hooks.contains(object)).map_or(History::Nothing, History::Was);
        Target { presence, history, ..self.target(desired.clone(), Method::Patch, Author::Hook, masks) }
    }
}
