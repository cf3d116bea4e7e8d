//! After Helm: does what an upgrade passes over, and notes how each object now stands.

use std::collections::HashMap;

use egs_engine::Diagnostic;
use egs_engine::provider::{Failure, ObjectChange, Progress, Step};
use egs_state::Object;
use futures::stream::{self, StreamExt, TryStreamExt};
use serde_json::Value as Json;

use super::deploy::Deploy;
use super::plan::Case;
use super::tracked::Tracked;
use super::{members, repair};
use crate::cluster::{Api, CALLS_AT_ONCE, Patience};
use crate::diff::{Masks, Pattern, differing, disputed};
use crate::helm::Record;
use crate::object::{self, Desired, fact};
use crate::sync::{Deletions, Survey, Target, glance, survey};
use crate::words::some_of;

/// Whether a Job ran after the release's objects were written.
pub(super) fn is_touched_up(record: &Record) -> bool {
    record.hooks_run().any(|hook| members::runs(hook) && members::events(hook).contains("post-"))
}

/// Does what the plan showed and Helm passes over. It forgets what a failed upgrade wrote. Its client-side patches
/// leave drift in custom resources, and confuse ports that differ only in their protocol.
pub(super) async fn finish(
    deploy: &Deploy,
    record: &Record,
    tracked: &Tracked,
    hooks_ran_ahead: bool,
    mut doomed: Vec<&ObjectChange>,
    step: &Step<'_>,
    patience: &Patience<'_>,
) -> Result<(), Failure> {
    let (Deploy { case, past, updates, .. }, api) = (deploy, deploy.case.place.api()?);
    let is_doubtful = |(object, has_drifted): &&(Object, bool)| {
        *has_drifted || !past.stray_bodies(object).is_empty() || !(deploy.is_server_side || is_touched_up(record))
    };
    let mut doubtful: Vec<Object> = updates.iter().filter(is_doubtful).map(|(object, _)| object.clone()).collect();
    // They may hold another time than the record does.
    let ahead = Vec::from_iter(members::lasting_hooks(record).filter(|_| hooks_ran_ahead).map(|hook| &hook.object));
    doubtful.extend(ahead.iter().copied().cloned());
    let wanted = doubtful.iter().cloned().zip(glance(api, &doubtful).await?).collect();
    let mut targets = repair::stored_targets(case, record, &wanted, Some(tracked), &mut Survey::default()).await?;
    targets.iter_mut().for_each(|target| target.strays = past.stray_bodies(&target.desired.object));
    spare_others_writes(api, targets.iter_mut().filter(|it| ahead.contains(&&it.desired.object)).collect()).await?;
    let repairs = survey(api, &case.request, &case.care, targets, Deletions::default()).await?.work.only_updates();
    repairs.carry_out(api, step, patience).await?;

    // Helm only logs a deletion that fails.
    doomed
        .retain(|change| record.objects.iter().chain(&record.hooks).all(|it| fact(&it.object) != fact(&change.object)));
    let mut lives = glance(api, &Vec::from_iter(doomed.iter().map(|it| it.object.clone()))).await?.into_iter();
    let is_kept = |object: &Object, live: &Json| {
        past.objects().iter().chain(&past.strays).any(|old| old.object == *object && members::is_kept(old, live))
    };
    doomed.retain(|ObjectChange { object, .. }| {
        lives
            .next()
            .flatten()
            .is_some_and(|live| !members::is_handed_on(&live, &case.release) && !is_kept(object, &live))
    });
    Ok(deploy.work.pruner.prune(api, doomed, patience).await?)
}

/// What a hook's Job has written into another hook must stand, as it would had Helm run them in its turn.
async fn spare_others_writes(api: &Api, hooks: Vec<&mut Target>) -> Result<(), Diagnostic> {
    let reads: Vec<_> = hooks.iter().map(|hook| api.get(&hook.desired.object)).collect();
    let lives: Vec<Option<Json>> = stream::iter(reads).buffered(CALLS_AT_ONCE).try_collect().await?;
    for (hook, live) in hooks.into_iter().zip(lives) {
        hook.tolerated.extend(changed_by_others(&hook.desired, &live.unwrap_or_default()));
    }
    Ok(())
}

fn changed_by_others(desired: &Desired, live: &Json) -> Vec<Pattern> {
    disputed(&desired.body, live, &|_, _, owners| !owners.includes(members::MANAGER))
}

/// Whatever Helm rendered otherwise than the plan did is generated, and may be a password.
pub(super) async fn take_stock(
    deploy: &Deploy,
    record: &Record,
    tracked: &mut Tracked,
    progress: &dyn Progress,
) -> Result<(), Diagnostic> {
    let Deploy { case: Case { place, release, request, care, .. }, work: planned, past, .. } = deploy;
    let api = place.api()?;
    let planned: HashMap<String, &Json> =
        planned.targets().map(|target| (fact(&target.desired.object), &target.desired.body)).collect();
    // A hook that an earlier revision ran can be restored only while the record still has it as it was.
    let is_idle = |hook: &&Desired| {
        tracked.hooks.contains(&hook.object)
            && record.hooks_run().all(|run| run.object != hook.object)
            && past.hooks().iter().any(|old| old.object == hook.object && old.body == hook.body)
    };
    let idle: Vec<&Desired> = record.hooks.iter().filter(is_idle).collect();
    let stored: Vec<&Desired> = record.objects.iter().chain(members::lasting_hooks(record)).collect();
    let objects: Vec<Object> = stored
        .iter()
        .map(|desired| &desired.object)
        .chain(tracked.crds.iter().map(|crd| &crd.object))
        .cloned()
        .collect();
    let mut lives = glance(api, &objects).await?;

    // What a hook Job has made of an object is the chart's own doing.
    let jobs = || record.hooks_run().filter(|hook| members::runs(hook));

    for (object, live) in objects.iter().skip(stored.len()).zip(lives.split_off(stored.len())) {
        live.iter()
            .filter(|_| jobs().next().is_some())
            .for_each(|live| tracked.watch.stamp(object, live, &request.key, care));
    }

    tracked.expiring = stored.iter().filter(|desired| object::expires(desired)).map(|job| job.object.clone()).collect();
    tracked.hooks = idle.iter().map(|hook| hook.object.clone()).collect();
    let mut doubtful = Vec::new();
    for (desired, live) in stored.into_iter().zip(lives) {
        let Some(live) = live else { continue };
        let object = &desired.object;
        tracked.hooks.extend(members::is_hook(desired).then(|| object.clone()));
        if object::is_definition(object)
            && (live["metadata"]["generation"] == 1 || tracked.watch.is_unmoved(object, &live, &request.key, care))
        {
            tracked.watch.stamp(object, &live, &request.key, care);
            continue;
        }
        let target = members::stored(desired, release, record, Masks::default(), true);
        let generated = differing(&target.desired.body, planned.get(&fact(object)).copied().unwrap_or(&Json::Null));
        tracked.watch.mask(object, &generated | &tracked.watch.masked(object));
        doubtful.push(target);
    }
    // An edit made while Helm waited must not be stamped as in line, unless it cannot be told from a hook's.
    let reads: Vec<_> = doubtful.iter().map(|target| api.get(&target.desired.object)).collect();
    let lives: Vec<Option<Json>> = stream::iter(reads).buffered(CALLS_AT_ONCE).try_collect().await?;
    for (target, live) in doubtful.iter().zip(lives) {
        let (object, live) = (&target.desired.object, live.unwrap_or_default());
        let (is_met, mut touched) = (!live.is_null() && target.is_met_by(&live), Vec::new());
        if !is_met && is_touched_up(record) {
            touched = changed_by_others(&target.desired, &live);
        }
        if !touched.is_empty() {
            let paths = some_of(touched.iter().map(ToString::to_string).collect(), 3);
            progress.warn(&format!("{paths} of {object} changed while hooks ran, and is taken as their doing"));
        }
        tracked.watch.touch(object, touched);
        match is_met || (is_touched_up(record) && !live.is_null()) {
            true => tracked.watch.stamp(object, &live, &request.key, care),
            false => tracked.watch.unstamp(object),
        }
    }
    tracked.watch.keep_only(objects.iter().chain(idle.iter().map(|hook| &hook.object)));

    let mut former = std::mem::take(&mut tracked.traces);
    former.retain(|object| record.hooks.iter().all(|hook| hook.object != *object));
    let lives = glance(api, &former).await?;
    tracked.traces =
        former.into_iter().zip(lives).filter(|(_, live)| live.is_some()).map(|(object, _)| object).collect();
    tracked.expect_remains(&record.objects, &record.hooks);
    Ok(())
}
