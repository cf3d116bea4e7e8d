//! Plans an install or an upgrade: the render against the live objects.

use std::sync::Arc;
use std::time::Duration;

use egs_engine::provider::{Failure, Intent, Proposal};
use egs_engine::{Action, Reason};
use egs_state::Object;

use super::deploy::Deploy;
use super::members::{self, MANAGER};
use super::past::Past;
use super::plan::Case;
use super::preview::Preview;
use super::targets::Members;
use super::{Details, compare, crds, early, facts, outputs, recovery};
use crate::helm::{Mode, Package, Record, Rendered, Status};
use crate::object::{self, Definition, fact};
use crate::sync::{Deletions, Method, Restarts, Survey, survey};
use crate::types::intent;

pub(super) struct Upgrade {
    pub action: Action,
    pub reasons: Vec<Reason>,
    pub package: Arc<Package>,
    /// `None` while some values are unknown.
    pub digest: Option<String>,
    pub preview: Preview,
    pub warning: Option<String>,
}

pub(super) async fn plan(case: Case, upgrade: Upgrade) -> Result<Proposal, Failure> {
    let Upgrade { action, mut reasons, package, digest, mut preview, warning } = upgrade;
    let Case { place, request, release, head, wish, care, .. } = &case;
    let (api, event) = (place.api()?, if case.is_upgrade { "upgrade" } else { "install" });
    let mut past = Past::read(&case).await?;
    rescope(&case, &mut preview, &mut past).await?;
    past.recall(request.prior.as_ref(), &preview.rendered.objects);
    let record = &past.record;
    let unreadable = past.check_stays_readable(&preview.rendered.crds).err();
    let is_server_side = place.host.helm().await?.applies_on_the_server(&wish.flags, record.as_ref());
    let method = match () {
        () if is_server_side => Method::Apply,
        () if wish.flags.replaces_objects() && case.is_upgrade => Method::Replace,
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
    tracked.expect_remains(&rendered.objects, rendered.hooks.iter().chain(&rendered.delete_hooks));
    let is_written = place.ran_ahead.crds(release).map(|written| tracked.crds = written).is_some();
    let folder = crds::Folder { api, request, care, release, is_adopted: action == Action::Adopt, is_written };
    let (mut targets, crd_note) = folder.targets(std::mem::take(&mut preview.rendered.crds), &mut tracked).await?;
    let (found, unmarked, taken, borrowed) = Default::default();
    let mut members =
        Members { case: &case, past: &past, method, tracked: &mut tracked, found, unmarked, taken, borrowed };
    targets.extend(members.targets(&preview).await?);
    let Members { mut found, unmarked, taken, borrowed, .. } = members;
    facts.takes = taken;
    // Until the step has ended, the record must still name what it is to delete.
    let leaving = found.changes.iter().filter(|change| change.action == Action::Delete).map(|change| &change.object);
    let recorded = Vec::from_iter(objects.iter().chain(leaving).cloned());
    let deletions = Deletions { objects: std::mem::take(&mut found.changes), ..Deletions::default() };
    let mut survey = survey(api, request, care, targets, deletions).await?;
    let (rendered, runs_hooks_ahead) = (&preview.rendered, early::may_run_ahead(&case, &preview));

    survey.notes.splice(0..0, compare::notes(wish, &package, record.as_ref()));
    survey.notes.extend(preview.notes.iter().cloned().chain(crd_note));
    survey.notes.extend(runs_hooks_ahead.then(|| early::NOTE.into()));
    survey.take_in(found);
    unreadable.filter(|_| crds::are_upgraded(&request.draft.inputs)).into_iter().for_each(|error| survey.object(error));
    survey.notes.extend(head.as_ref().and_then(recovery::note));
    if action == Action::Adopt && digest.is_none() {
        survey.notes.push("if its real values render what is installed, it is adopted without an upgrade".into());
    }
    survey.effects.extend(compare::hook_effects(&rendered.hooks, event));
    if preview.looks_up && (rendered.mode == Mode::Blind || (request.after_changes && head.is_some())) {
        survey.notes.push("what its templates look up is known only during apply".into());
        survey.deferred |= head.is_some();
    }
    if reasons.contains(&Reason::Drift) {
        blame_helm(&mut survey, head.is_some(), record.as_ref(), reasons.len() == 1);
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
    let follows_a_failure = wish.wait && head.as_ref().is_some_and(|head| head.status != Status::Deployed);
    let stuck_pods = if follows_a_failure { survey.plan_stuck_pods(api, &objects).await } else { Vec::new() };
    let updates = survey.changes.iter().filter(|change| change.action == Action::Update);
    let updates = updates.map(|change| (change.object.clone(), change.drifted)).collect();
    let named = survey.changes.iter_mut().map(|change| &mut change.object);
    for object in named.chain(survey.effects.iter_mut().map(|effect| &mut effect.object)) {
        if let Some(name) = preview.names.get(object) {
            object.name.clone_from(name);
        }
    }

    let (deferred, digest, hooks) = (digest.is_none(), digest.unwrap_or_default(), rendered.hooks.clone());
    let memory = Some(Details::of(request, head.as_ref(), tracked.clone()).memory(&digest, recorded));
    let (outputs, timeout) = (outputs(release, None), wish.flags.timeout.unwrap_or(request.timeout));
    let cost = Duration::from_secs(if wish.wait { 10 } else { 3 }) + members::cost_of(&hooks);
    let basis = Some(wish.basis(&request.draft.inputs, &package));
    let mut warnings = wish.warnings(&request.draft.inputs, &package);
    warnings.extend(warning);
    let (crds, work) = std::mem::take(&mut survey.work).split();
    let deploy = Deploy {
        case,
        package,
        digest,
        objects,
        services,
        hooks,
        runs_hooks_ahead,
        unmarked,
        borrowed,
        timeout,
        is_server_side,
        crds: crds.into(),
        work,
        updates,
        stuck_pods,
        past,
        restarts,
        tracked: tracked.into(),
    };
    let intent = Some(Intent { deferred, cost, basis, ..intent(action, reasons, deploy) });
    Ok(survey.report(Proposal { intent, facts, warnings, ..Proposal::new(outputs, memory) }))
}

pub(super) async fn rescope(case: &Case, preview: &mut Preview, past: &mut Past) -> Result<(), Failure> {
    let Rendered { crds, objects, hooks, delete_hooks, .. } = &mut preview.rendered;
    crds.retain(|crd| case.wish.creates_crds && !case.wish.skips(crd));
    let definitions: Vec<Definition> = crds.iter().chain(&*objects).filter_map(Definition::of).collect();
    let stored = past.all_mut();
    let mut names: Vec<(Object, String)> = preview.names.drain().collect();
    let everything = crds
        .iter_mut()
        .chain(objects)
        .chain(hooks)
        .chain(delete_hooks)
        .chain(stored)
        .map(|desired| &mut desired.object);
    let everything = everything.chain(names.iter_mut().map(|(object, _)| object)).collect();
    object::rescope(case.place.api()?, &definitions, everything).await?;
    preview.names.extend(names);
    Ok(())
}

/// Someone has used Helm on the release. If that is all that has happened, every change undoes it.
fn blame_helm(survey: &mut Survey, exists: bool, record: Option<&Record>, is_all: bool) {
    survey.notes.push(match record {
        None if exists => "the release was reinstalled outside egs".into(),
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
