//! Plans an install or an upgrade: the render against the live objects.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use egs_engine::provider::{Failure, Intent, ObjectChange, Proposal};
use egs_engine::{Action, Diagnostic, Reason, Value};
use egs_state::Object;
use serde_json::{Value as Json, json};

use super::deploy::Deploy;
use super::members::{self, MANAGER, marked};
use super::plan::Case;
use super::preview::Preview;
use super::tracked::Tracked;
use super::{Details, compare, crds, facts, outputs};
use crate::diff::Masks;
use crate::helm::{Mode, Package, Record, Rendered};
use crate::object::{self, Definition, Desired, fact};
use crate::sync::{Author, History, Method, Presence, Restarts, Survey, Target, glance, survey};
use crate::types::input::guarding_passwords;
use crate::types::intent;

pub(super) struct Upgrade {
    pub action: Action,
    pub reasons: Vec<Reason>,
    pub package: Arc<Package>,
    /// `None` while some values are unknown.
    pub digest: Option<String>,
    pub preview: Preview,
}

pub(super) async fn plan(case: Case, upgrade: Upgrade) -> Result<Proposal, Failure> {
    let Upgrade { action, mut reasons, package, digest, mut preview } = upgrade;
    let Case { place, request, release, head, wish, care, .. } = &case;
    let (api, event) = (place.api()?, if head.is_some() { "upgrade" } else { "install" });
    let mut record = match head {
        Some(head) => Some(head.base_record(api, release).await?),
        None => None,
    };
    rescope(&case, &mut preview, record.as_mut()).await?;
    let is_server_side = place.host.helm().await?.applies_on_the_server(&wish.flags, record.as_ref());
    let method = match () {
        () if is_server_side => Method::Apply,
        () if wish.flags.replaces_objects() && head.is_some() => Method::Replace,
        () => Method::Patch,
    };

    let rendered = &preview.rendered;
    let mut facts = facts(release, rendered);
    // A new Service has its address whatever its pods do. In an upgrade, that it exists would prove nothing.
    let objects: Vec<Object> = rendered.objects.iter().map(|desired| desired.object.clone()).collect();
    let is_new_service =
        |object: &&Object| head.is_none() && (&*object.api_version, &*object.kind) == ("v1", "Service");
    let services: Vec<Object> = objects.iter().filter(is_new_service).cloned().collect();
    (facts.midway, facts.owns) = (services.iter().map(fact).collect(), object::ownership(&objects));
    facts.probes.clone_from(&preview.probes);

    let mut tracked = case.details.tracked.clone().unwrap_or_default();
    let folder = crds::Folder { api, request, care, release };
    let (mut targets, crd_note) = folder.targets(std::mem::take(&mut preview.rendered.crds), &mut tracked).await?;
    let mut members =
        Members { case: &case, record: record.as_ref(), method, tracked: &mut tracked, found: Survey::default() };
    targets.extend(members.targets(&preview).await?);
    let found = members.found;
    let mut survey = survey(api, request, care, targets).await?;
    let rendered = &preview.rendered;

    survey.notes = compare::notes(wish, &package, record.as_ref());
    survey.notes.extend(preview.notes.iter().cloned().chain(crd_note));
    survey.take_in(found);
    survey.effects.extend(compare::hook_effects(&rendered.hooks, event));
    if preview.looks_up && (rendered.mode == Mode::Blind || (request.after_changes && head.is_some())) {
        survey.notes.push("what its templates look up is known only during apply".into());
        survey.deferred |= head.is_some();
    }
    if reasons.contains(&Reason::Drift) {
        blame_helm(&mut survey, record.as_ref(), reasons.len() == 1);
    } else if survey.has_drift() && action == Action::Update {
        reasons.push(Reason::Drift);
    }
    let mut restarts = Restarts::default();
    if care.restarts {
        let earlier = tracked.watch.readers.take().unwrap_or_default();
        restarts = Restarts::plan(api, request, Restarts::readers(&rendered.objects), &earlier, &mut survey).await?;
    }
    tracked.watch.readers.clone_from(&restarts.readers);
    for (object, live) in
        survey.settled.iter().filter(|(object, _)| tracked.crds.iter().any(|crd| crd.object == *object))
    {
        tracked.watch.stamp(object, live, &request.key, care);
    }
    let drifted = survey.changes.iter().filter(|change| change.drifted && change.action == Action::Update);
    let drifted = drifted.map(|change| change.object.clone()).collect();
    let named = survey.changes.iter_mut().map(|change| &mut change.object);
    for object in named.chain(survey.effects.iter_mut().map(|effect| &mut effect.object)) {
        if let Some(name) = preview.names.get(object) {
            object.name.clone_from(name);
        }
    }

    let (deferred, digest, hooks) = (digest.is_none(), digest.unwrap_or_default(), rendered.hooks.len());
    let memory = Some(Details::of(release, head.as_ref(), tracked.clone()).memory(&digest, objects.clone()));
    let (outputs, timeout) = (outputs(release, None), wish.flags.timeout.unwrap_or(request.timeout));
    let cost = Duration::from_secs(if wish.wait { 10 } else { 3 } + 2 * hooks as u64);
    let basis = json!({"chart": package.digest, "hooks": !wish.flags.no_hooks, "flags": wish.flags.render});
    let basis = Some(Value::from(basis).with("values", guarding_passwords(&wish.values)));
    let warnings = wish.warnings(&request.draft.inputs, &package);
    let (crds, work) = std::mem::take(&mut survey.work).split();
    let deploy = Deploy {
        case,
        package,
        digest,
        objects,
        services,
        hooks,
        timeout,
        is_server_side,
        crds: crds.into(),
        work,
        drifted,
        restarts,
        tracked: tracked.into(),
    };
    let intent = Some(Intent { deferred, cost, basis, ..intent(action, reasons, deploy) });
    Ok(survey.report(Proposal { intent, outputs, facts, memory, warnings, objections: Vec::new() }))
}

async fn rescope(case: &Case, preview: &mut Preview, record: Option<&mut Record>) -> Result<(), Failure> {
    let Rendered { crds, objects, hooks, .. } = &mut preview.rendered;
    if !case.wish.creates_crds {
        crds.clear();
    }
    let definitions: Vec<Definition> = crds.iter().chain(&*objects).filter_map(Definition::of).collect();
    let stored = record.into_iter().flat_map(|record| record.objects.iter_mut().chain(&mut record.hooks));
    let mut names: Vec<(Object, String)> = preview.names.drain().collect();
    let everything = crds.iter_mut().chain(objects).chain(hooks).chain(stored).map(|desired| &mut desired.object);
    let everything = everything.chain(names.iter_mut().map(|(object, _)| object)).collect();
    object::rescope(case.place.api()?, &definitions, everything).await?;
    preview.names.extend(names);
    Ok(())
}

/// Someone has used Helm on the release. If that is all that has happened, every change undoes it.
fn blame_helm(survey: &mut Survey, record: Option<&Record>, is_all: bool) {
    survey.notes.push(match record {
        None => "the release was uninstalled outside egs".into(),
        Some(record) if record.is_rollback => {
            format!("the release was rolled back outside egs, as revision {}", record.revision)
        }
        Some(_) => "the release was upgraded outside egs".to_owned(),
    });
    for change in survey.changes.iter_mut().filter(|_| is_all && record.is_some()) {
        change.drifted = true;
        for field in &mut change.diff {
            field.changed_by.get_or_insert_with(|| MANAGER.into());
        }
    }
}

/// Turns what Helm will write into targets.
struct Members<'a> {
    case: &'a Case,
    record: Option<&'a Record>,
    method: Method,
    tracked: &'a mut Tracked,
    /// What needs no forecast: deletions, and objects that are someone else's.
    found: Survey,
}

impl Members<'_> {
    async fn targets(&mut self, preview: &Preview) -> Result<Vec<Target>, Diagnostic> {
        let Case { place, release, request, care, wish, .. } = self.case;
        let (rendered, stored) = (&preview.rendered, self.record.map_or(&[][..], |record| &record.objects));
        let wanted: HashSet<String> = rendered.objects.iter().map(|desired| fact(&desired.object)).collect();
        let leaving: Vec<&Desired> = stored.iter().filter(|desired| !wanted.contains(&fact(&desired.object))).collect();
        let objects: Vec<Object> =
            rendered.all().chain(leaving.iter().copied()).map(|desired| desired.object.clone()).collect();
        let mut lives = glance(place.api()?, &objects).await?;
        let left = lives.split_off(lives.len() - leaving.len());
        let (deletions, kept) =
            compare::removed(leaving.into_iter().zip(&left).filter_map(|(old, live)| Some((old, live.as_ref()?))));
        (self.found.changes, self.found.notes) = (deletions, Vec::from_iter(kept));

        let by_fact =
            |all: &'_ [Desired]| all.iter().map(|old| (fact(&old.object), old.body.clone())).collect::<HashMap<_, _>>();
        let (mut before, mut hooks_before) =
            (by_fact(stored), by_fact(self.record.map_or(&[], |record| &record.hooks)));
        let texts = members::known_secrets(&wish.values, self.record);
        let mut targets = Vec::new();
        for ((desired, masks), live) in rendered.all().zip(&preview.masks).zip(lives) {
            let object = &desired.object;
            let masks = Masks { texts: texts.clone(), ..self.masks(object, masks) };
            if members::is_hook(desired) {
                targets.push(self.hook(desired, hooks_before.remove(&fact(object)), masks, live.is_some()));
                continue;
            }
            let history = match before.remove(&fact(object)) {
                None => History::Nothing,
                Some(old) if old == desired.body => History::Same,
                Some(old) => History::Was(marked(old, release)),
            };
            let mut presence = Presence::Absent;
            if let Some(live) = &live {
                // CRDs are large. Of others' fields in them, Helm would reset only a conversion's CA.
                let is_idle = matches!(history, History::Same)
                    && object::is_definition(object)
                    && desired.body["spec"]["conversion"].is_null();
                if is_idle && self.tracked.watch.is_unmoved(object, live, &request.key, care) {
                    continue;
                }
                match members::presence(place, release, object, live, !matches!(history, History::Nothing)).await? {
                    Ok(found) => presence = found,
                    Err(error) => {
                        self.found.object(error);
                        continue;
                    }
                }
            }
            self.tracked.watch.unstamp(object);
            let desired = Desired { object: object.clone(), body: marked(desired.body.clone(), release) };
            targets.push(Target { presence, history, ..self.target(desired, self.method, Author::Helm, masks) });
        }
        Ok(targets)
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
        masks.secret.extend(self.tracked.watch.masked(object));
        self.tracked.watch.mask(object, found.lasting());
        masks
    }

    fn hook(&mut self, desired: &Desired, before: Option<Json>, masks: Masks, exists: bool) -> Target {
        let object = &desired.object;
        let replacement = object::change(Action::Replace, object);
        let loses_data = exists && replacement.holds_data && members::is_made_anew(desired);
        if loses_data {
            self.found
                .changes
                .push(ObjectChange { note: Some("Helm makes a hook anew each time".into()), ..replacement });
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
