//! Implements `early_hooks`: on a first install, the pre-install hooks run in the early phase, while the chart still
//! waits for values that the hooks do not use.
//!
//! The hooks run under a pending release record that holds only hooks. A destroy can thus find the delete hooks even if
//! the values never arrive.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use egs_engine::Diagnostic;
use egs_engine::provider::{Failure, Step};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value as Json;

use super::context::ReleaseContext;
use super::deploy::Deploy;
use super::preview::Preview;
use super::tracked::Crd;
use super::{members, recovery};
use crate::helm::{Event, Hook, Package, Release, Revision, Verb};
use crate::object::diff::{Pattern, differing};
use crate::object::{self, Desired};

pub(super) const NOTE: &str = "its hooks run ahead, since they use none of the values that it waits for";
const EVENT: Event = Event::Pre(Verb::Install);

/// What the early phase has done for each release on one cluster. The data is kept outside the operation, because a
/// chart with unknown values is planned again before its main step.
#[derive(Clone, Default)]
pub(crate) struct EarlyPhaseResults(Arc<Mutex<HashMap<Release, Run>>>);

/// What the early phase has done for one release.
#[derive(Default)]
struct Run {
    /// The CRDs from `crds/`, once they are written.
    crds: Option<Vec<Crd>>,
    hooks: Vec<Desired>,
    /// The UID of the release record under which the hooks ran.
    record: Option<String>,
}

impl EarlyPhaseResults {
    pub(super) fn crds(&self, release: &Release) -> Option<Vec<Crd>> {
        self.runs().get(release)?.crds.clone()
    }

    pub(super) fn note_crds(&self, release: &Release, crds: Vec<Crd>) {
        self.runs().entry(release.clone()).or_default().crds = Some(crds);
    }

    pub(super) fn has_record(&self, release: &Release, uid: &str) -> bool {
        self.runs().get(release).is_some_and(|run| run.record.as_deref() == Some(uid))
    }

    pub(super) fn take_record(&self, release: &Release) -> Option<String> {
        self.runs().get_mut(release)?.record.take()
    }

    fn runs(&self) -> MutexGuard<'_, HashMap<Release, Run>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_early(hook: &Desired) -> bool {
    Hook::of(hook).events.contains(&EVENT)
}

/// Returns the release record for the early hooks, or `None` if the hooks cannot run early. Each hook must be fully
/// known and safe to run again, and the delete hooks that undo them must be known too.
pub(super) fn record(
    ctx: &ReleaseContext,
    preview: &Preview,
    package: &Package,
) -> Result<Option<Revision>, Diagnostic> {
    let (rendered, masks) = (&preview.rendered, &preview.masks[preview.rendered.objects.len()..]);
    let early = Vec::from_iter(rendered.hooks.iter().zip(masks).filter(|(hook, _)| is_early(hook)));
    let is_fit = |hook: &Desired| {
        members::is_recreated(hook)
            && !object::holds_data(&hook.object)
            && !preview.names.contains_key(&hook.object)
            && !members::has_generated_name(hook)
    };
    let may_run_ahead = ctx.request.config.inputs.get("early_hooks").as_bool() == Some(true)
        && ctx.latest.is_none()
        && !ctx.spec.is_known()
        && !early.is_empty()
        && early.iter().all(|(hook, masks)| is_fit(hook) && are_timestamps(&masks.unknown, hook))
        && preview
            .other_delete_hooks
            .as_ref()
            .is_some_and(|others| differ_only_in_timestamps(&rendered.delete_hooks, others));
    let delete_hooks = rendered.delete_hooks.iter().filter(|hook| !is_early(hook));
    let hooks = || Vec::from_iter(early.iter().map(|(hook, _)| *hook).chain(delete_hooks).cloned());
    may_run_ahead.then(|| Revision::of_hooks(&ctx.release, package, &hooks())).transpose()
}

/// Whether all these fields of the hook hold timestamps. Timestamps may differ between renders, but any other varying
/// value may have to match the rest of the release.
fn are_timestamps(fields: &BTreeSet<Pattern>, hook: &Desired) -> bool {
    let is_a_time = |value: &&Json| value.as_str().is_some_and(|text| text.parse::<Timestamp>().is_ok());
    fields.iter().map(|field| field.pick(&hook.body)).all(|values| !values.is_empty() && values.iter().all(is_a_time))
}

/// Whether two renders of a hook differ only in timestamps.
pub(super) fn differs_only_in_timestamps(a: &Desired, b: &Desired) -> bool {
    are_timestamps(&differing(&a.body, &b.body), a) && are_timestamps(&differing(&b.body, &a.body), b)
}

fn differ_only_in_timestamps(some: &[Desired], others: &[Desired]) -> bool {
    some.len() == others.len() && some.iter().zip(others).all(|(a, b)| differs_only_in_timestamps(a, b))
}

impl Deploy {
    pub(super) fn early_hooks(&self) -> Vec<Desired> {
        if self.early_record.is_some() { self.hooks.unpack() } else { Vec::new() }
    }

    pub(super) async fn run_early_hooks(&self, step: &Step<'_>) -> Result<(), Failure> {
        let Some(mut revision) = self.early_record.clone() else { return Ok(()) };
        let ReleaseContext { cluster, release, .. } = &self.ctx;
        let (api, waiter) = (cluster.api()?, self.ctx.waiter(step));
        self.ctx.check_release_unchanged().await?;
        recovery::wait_for_hooks(api, &self.hooks.unpack(), &waiter).await?;
        self.begin(api, &mut revision, &waiter.restarted()).await?;
        if let Some(runner) = self.hook_runner(api, step, &waiter, &[], &[])
            && let Err(error) = runner.run(&mut revision, EVENT).await
        {
            return Err(self.fail(error, revision, step).await);
        }
        let hooks = self.hooks.unpack().into_iter().filter(is_early).collect();
        let mut runs = cluster.early_results.runs();
        let run = runs.entry(release.clone()).or_default();
        (run.hooks, run.record) = (hooks, Some(revision.uid().to_owned()));
        Ok(())
    }

    /// Returns the hooks that ran in the early phase. If the final values have changed any of them, warns and returns
    /// none, so that all run again.
    pub(super) fn completed_early_hooks(&self, step: &Step<'_>) -> Vec<Desired> {
        let ran = self.ctx.cluster.early_results.runs().get(&self.ctx.release).map(|run| run.hooks.clone());
        let (ran, due) = (ran.unwrap_or_default(), Vec::from_iter(self.hooks.unpack().into_iter().filter(is_early)));
        if ran.is_empty() || differ_only_in_timestamps(&ran, &due) {
            return ran;
        }
        step.progress.warn("the final values change the hooks that ran early, so they run again");
        Vec::new()
    }
}
