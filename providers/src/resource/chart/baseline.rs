//! Records the state of each object after an install or upgrade, so that the next plan can detect drift without running
//! Helm.
//!
//! An object that is in sync gets a *stamp*, which is a digest of its live metadata. Fields that hook Jobs have changed
//! are recorded too, so that they do not count as drift.

use std::collections::HashMap;

use egs_engine::Diagnostic;
use egs_engine::provider::Progress;
use egs_state::Object;
use futures::stream::{self, StreamExt, TryStreamExt};
use serde_json::Value as Json;

use super::context::ReleaseContext;
use super::deploy::Deploy;
use super::members;
use super::tracked::Tracked;
use crate::cluster::{CALLS_AT_ONCE, get_metadata};
use crate::helm::{self, Event, Hook, Record};
use crate::object::diff::{Masks, Pattern, conflicting_fields, differing};
use crate::object::{self, Desired};
use crate::os::words::join_limited;
use crate::sync::Target;

/// Whether a hook Job or Pod ran after the release's objects were written, and so may have changed them.
pub(super) fn ran_post_hook_job(record: &Record) -> bool {
    let is_post = |hook: &Desired| Hook::of(hook).events.iter().any(|event| matches!(event, Event::Post(_)));
    record.hooks_run().any(|hook| members::is_job_or_pod(hook) && is_post(hook))
}

fn changed_by_others(desired: &Desired, live: &Json) -> Vec<Pattern> {
    conflicting_fields(&desired.body, live, &|_, _, owners| !owners.includes(members::MANAGER))
}

/// Updates `tracked` from the live objects. `written` has each object's metadata after its write. `early_hooks` lists
/// the hooks that ran before the final values were known, from an earlier render.
pub(super) async fn record_live_state(
    deploy: &Deploy,
    record: &Record,
    written: HashMap<Object, Json>,
    early_hooks: &[Desired],
    tracked: &mut Tracked,
    progress: &dyn Progress,
) -> Result<(), Diagnostic> {
    let Deploy { ctx: ReleaseContext { cluster, release, request, options, .. }, history, .. } = deploy;
    let (api, key) = (cluster.api()?, &request.key);
    written.iter().for_each(|(object, live)| tracked.drift.stamp(object, live, key, options));
    // A hook object from an earlier revision can only be restored while the new release record has it unchanged.
    let old_hooks = history.hooks.unpack();
    let is_idle = |hook: &&Desired| {
        let is_as_it_was = old_hooks.iter().any(|old| old.object == hook.object && old.body == hook.body);
        record.hooks_run().all(|run| run.object != hook.object)
            && (written.contains_key(&hook.object) || (tracked.hooks.contains(&hook.object) && is_as_it_was))
    };
    let idle = Vec::from_iter(record.hooks.iter().filter(is_idle).map(|hook| hook.object.clone()));
    let stored: Vec<&Desired> = record.objects.iter().chain(members::persistent_hooks(record)).collect();
    let crds = tracked.crds.iter().map(|crd| &crd.object);
    let objects: Vec<Object> = stored.iter().map(|desired| &desired.object).chain(crds).cloned().collect();
    let mut live_objects = get_metadata(api, &objects).await?;

    // Changes that a hook Job made to a CRD come from the chart itself, and are not drift.
    let has_run_jobs = record.hooks_run().any(members::is_job_or_pod);
    for (object, live) in objects.iter().skip(stored.len()).zip(live_objects.split_off(stored.len())) {
        live.iter().filter(|_| has_run_jobs).for_each(|live| tracked.drift.stamp(object, live, key, options));
    }

    tracked.expiring = stored.iter().filter(|desired| object::expires(desired)).map(|job| job.object.clone()).collect();
    tracked.hooks.clone_from(&idle);
    let mut modified = Vec::new();
    for (desired, live) in stored.into_iter().zip(live_objects) {
        let Some(live) = live else { continue };
        let (object, is_hook) = (&desired.object, helm::is_hook(&desired.body));
        tracked.hooks.extend(is_hook.then(|| object.clone()));
        if is_hook || !tracked.drift.is_unchanged(object, &live, key, options) {
            let is_done = deploy.hooks_done.iter().any(|(_, done)| done == object);
            let failed = history.failed_hooks.iter().filter(|_| is_done);
            let earlier = early_hooks.iter().chain(failed).find(|earlier| earlier.object == *object);
            let times = earlier.map(|earlier| Vec::from_iter(differing(&desired.body, &earlier.body)));
            let tolerated = if is_hook { times.unwrap_or_default() } else { tracked.drift.hook_edits(object) };
            modified.push(Target { tolerated, ..members::stored(desired, release, Masks::default(), true) });
        }
    }
    // An edit that someone made during the wait must not be stamped as in sync, unless it cannot be told from a hook's
    // edit.
    let reads: Vec<_> = modified.iter().map(|target| api.get(&target.desired.object)).collect();
    let live_objects: Vec<Option<Json>> = stream::iter(reads).buffered(CALLS_AT_ONCE).try_collect().await?;
    for (target, live) in modified.iter().zip(live_objects) {
        let (object, live) = (&target.desired.object, live.unwrap_or_default());
        let is_met = !live.is_null() && target.is_satisfied_by(&live);
        let is_hooks_doing =
            !live.is_null() && (ran_post_hook_job(record) || (has_run_jobs && helm::is_hook(&target.desired.body)));
        let mut touched =
            if !is_met && is_hooks_doing { changed_by_others(&target.desired, &live) } else { Vec::new() };
        touched.retain(|path| !target.tolerated.contains(path));
        if !touched.is_empty() {
            let paths = join_limited(touched.iter().map(ToString::to_string).collect(), 3);
            progress.warn(&format!("{paths} of {object} changed while hooks ran, so it does not count as drift"));
        }
        tracked.drift.set_hook_edits(object, [target.tolerated.clone(), touched].concat());
        match is_met || is_hooks_doing {
            true => tracked.drift.stamp(object, &live, key, options),
            false => tracked.drift.unstamp(object),
        }
    }
    tracked.drift.keep_only(objects.iter().chain(&idle));

    let mut former = std::mem::take(&mut tracked.hook_leftovers);
    former.retain(|object| record.hooks.iter().all(|hook| hook.object != *object));
    let live_objects = get_metadata(api, &former).await?;
    tracked.hook_leftovers =
        former.into_iter().zip(live_objects).filter(|(_, live)| live.is_some()).map(|(object, _)| object).collect();
    tracked.record_leftovers(&record.objects, &record.hooks);
    Ok(())
}
