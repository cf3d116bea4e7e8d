//! After Helm: repairs the drift that an upgrade passes over, and notes how each object now stands.

use std::collections::HashMap;

use egs_engine::Diagnostic;
use egs_engine::provider::Failure;
use egs_state::Object;
use futures::stream::{self, StreamExt, TryStreamExt};
use serde_json::Value as Json;

use super::plan::Case;
use super::tracked::Tracked;
use super::{members, repair};
use crate::cluster::{CALLS_AT_ONCE, Patience};
use crate::diff::{Masks, differing};
use crate::helm::Record;
use crate::object::{self, Desired, fact};
use crate::sync::{Survey, Work, glance, survey};

/// Helm patches a custom resource with only what has changed in the chart.
pub(super) async fn repair(
    case: &Case,
    record: &Record,
    drifted: &[Object],
    tracked: &Tracked,
    patience: &Patience<'_>,
) -> Result<(), Failure> {
    let api = case.place.api()?;
    let wanted = drifted.iter().cloned().zip(glance(api, drifted).await?).collect();
    let targets = repair::stored_targets(case, record, &wanted, Some(tracked), &mut Survey::default()).await?;
    survey(api, &case.request, &case.care, targets).await?.work.only_updates().carry_out(api, patience).await?;
    Ok(())
}

/// `planned` is what the plan rendered: whatever Helm rendered otherwise is generated, and may be a password.
pub(super) async fn take_stock(
    case: &Case,
    record: &Record,
    planned: &Work,
    tracked: &mut Tracked,
) -> Result<(), Diagnostic> {
    let Case { place, release, request, care, .. } = case;
    let api = place.api()?;
    let planned: HashMap<String, &Json> =
        planned.targets().map(|target| (fact(&target.desired.object), &target.desired.body)).collect();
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
    let is_touched_up = jobs().any(|job| {
        job.body["metadata"]["annotations"]["helm.sh/hook"].as_str().is_some_and(|events| events.contains("post-"))
    });
    for (object, live) in objects.iter().skip(stored.len()).zip(lives.split_off(stored.len())) {
        live.iter()
            .filter(|_| jobs().next().is_some())
            .for_each(|live| tracked.watch.stamp(object, live, &request.key, care));
    }

    tracked.expiring = stored.iter().filter(|desired| object::expires(desired)).map(|job| job.object.clone()).collect();
    tracked.hooks.clear();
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
        if is_touched_up {
            tracked.watch.stamp(object, &live, &request.key, care);
        } else {
            doubtful.push(target);
        }
    }
    // An edit made while Helm waited must not be stamped as in line.
    let reads: Vec<_> = doubtful.iter().map(|target| api.get(&target.desired.object)).collect();
    let lives: Vec<Option<Json>> = stream::iter(reads).buffered(CALLS_AT_ONCE).try_collect().await?;
    for (target, live) in doubtful.iter().zip(lives) {
        match live.filter(|live| target.is_met_by(live)) {
            Some(live) => tracked.watch.stamp(&target.desired.object, &live, &request.key, care),
            None => tracked.watch.unstamp(&target.desired.object),
        }
    }
    tracked.watch.keep_only(&objects);
    Ok(())
}
