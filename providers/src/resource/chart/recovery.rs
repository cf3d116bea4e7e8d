//! Recovers a Helm release whose last revision failed or was interrupted, so that the next install or upgrade can
//! proceed.

use egs_engine::provider::ObjectChange;
use egs_engine::{Action, Diagnostic};
use egs_state::Object;

use super::history::ReleaseHistory;
use super::{early, members};
use crate::cluster::{Api, Waiter, get_metadata};
use crate::helm::{self, Event, LatestRevision, Record, Release, Revision, RevisionStatus, Status, Verb};
use crate::object::{self, Desired};
use crate::os::words::listed;
use crate::sync::diagnosis;
use crate::sync::prune::{delete_all, keep_data_of};

pub(super) fn check_is_idle(latest: &LatestRevision, release: &Release) -> Result<(), Diagnostic> {
    let Status::Busy(status) = &latest.status else { return Ok(()) };
    let verb = if latest.revision > 1 && !latest.is_uninstalling() { "rollback" } else { "uninstall" };
    let help = format!(
        "wait for that operation to end; if nothing is running, run `helm {verb} {} -n {}`",
        release.name, release.namespace
    );
    Err(Diagnostic::error(format!("the release {release} is {status}, and egs did not start that operation"))
        .help(help))
}

/// Whether the next revision is an upgrade. An install by egs that never succeeded is repeated as an install, or its
/// install hooks would never run.
pub(super) fn next_is_upgrade(latest: Option<&LatestRevision>) -> bool {
    latest.is_some_and(|latest| latest.was_ever_deployed || !latest.is_by_egs)
}

/// Returns the hooks that a retried install can skip: the install-only Jobs and Pods of each event whose install-only
/// hooks all ran in a failed install.
///
/// Such a Job may not be safe to run twice, or may fail if the release's objects already exist. The Job runs again only
/// if it, or a hook before it, has changed. Earlier hooks whose objects stay in the cluster are skipped too, since the
/// Job may have filled them.
pub(super) fn hooks_done(history: &ReleaseHistory, hooks: &[Desired]) -> Vec<(Event, Object)> {
    let mut done = Vec::new();
    for event in [Event::Pre(Verb::Install), Event::Post(Verb::Install)] {
        let has_run_them = |record: &&Record| {
            let mut once =
                helm::in_order(&record.hooks, event).into_iter().filter(|hook| members::is_install_only(hook));
            once.all(|hook| record.has_run(hook))
        };
        let Some(last) = history.failed_installs.iter().rfind(has_run_them) else { continue };
        let pairs = helm::in_order(&last.hooks, event).into_iter().zip(helm::in_order(hooks, event));
        let unchanged = pairs.take_while(|(old, new)| early::differs_only_in_timestamps(old, new)).map(|(_, new)| new);
        let unchanged = Vec::from_iter(unchanged);
        let end = unchanged.iter().rposition(|hook| members::is_install_only(hook)).map_or(0, |last| last + 1);
        let kept = unchanged[..end].iter().filter(|hook| members::is_install_only(hook) || members::persists(hook));
        done.extend(kept.map(|hook| (event, hook.object.clone())));
    }
    done
}

pub(super) fn note_on_hooks(done: &[(Event, Object)]) -> Option<String> {
    listed("install hooks that have run, and do not run again", done.iter().map(|(_, it)| it.to_string()).collect())
}

pub(super) fn note(latest: &LatestRevision) -> Option<String> {
    match &latest.status {
        Status::Interrupted(status) => {
            Some(format!("egs left revision {} {status}; it is marked as failed first", latest.revision))
        }
        Status::Failed => Some(format!("revision {} has failed", latest.revision)),
        Status::Deployed | Status::Busy(_) => None,
    }
}

/// Prepares a failed or interrupted release for its next revision. `hooks` are the hooks that are about to run.
pub(super) async fn resume(
    api: &Api,
    release: &Release,
    latest: &LatestRevision,
    hooks: &[Desired],
    waiter: &Waiter<'_>,
) -> Result<(), Diagnostic> {
    end_failed_revision(api, release, latest, waiter).await?;
    clear_hooks(api, latest, hooks, &waiter.restarted()).await
}

/// Waits for the hooks of an unsuccessful revision to finish. If egs left the revision pending, marks it as failed.
pub(super) async fn end_failed_revision(
    api: &Api,
    release: &Release,
    latest: &LatestRevision,
    waiter: &Waiter<'_>,
) -> Result<(), Diagnostic> {
    if latest.status == Status::Deployed {
        return Ok(());
    }
    let mut revision = Revision::read(api, release, latest.revision).await?;
    wait_for_hooks(api, &revision.record.hooks, waiter).await?;
    let Status::Interrupted(status) = &latest.status else { return Ok(()) };
    revision.store_as(api, RevisionStatus::Failed, Some(&format!("Cut short while {status}"))).await
}

pub(super) async fn wait_for_hooks(api: &Api, hooks: &[Desired], waiter: &Waiter<'_>) -> Result<(), Diagnostic> {
    for hook in hooks.iter().filter(|hook| members::is_job_or_pod(hook) && !members::has_generated_name(hook)) {
        wait_for_hook(api, &hook.object, waiter).await?;
    }
    Ok(())
}

/// Waits for a running hook to finish. Running the hook again would delete it, possibly halfway through a migration.
async fn wait_for_hook(api: &Api, hook: &Object, waiter: &Waiter<'_>) -> Result<(), Diagnostic> {
    loop {
        let Some(live) = api.get(hook).await.map_err(|error| error.on("read", hook))? else { return Ok(()) };
        let pods = if hook.kind == "Pod" { vec![live] } else { diagnosis::pods_of(api, &live).await };
        let is_at_work = |pod: &serde_json::Value| {
            diagnosis::containers(pod).any(|container| container["state"]["running"].is_object())
        };
        if !pods.iter().any(is_at_work) {
            return Ok(());
        }
        if !waiter.keep_waiting(&format!("{hook}, a hook of the last run, is still running")) {
            waiter.warn(&format!("{hook} is still running after the timeout, and is restarted"));
            return Ok(());
        }
        waiter.pause().await;
    }
}

/// Deletes the hook objects that the last attempt left behind. A hook whose object still exists would not run again,
/// unless its policy is `before-hook-creation`.
pub(super) async fn clear_hooks(
    api: &Api,
    latest: &LatestRevision,
    hooks: &[Desired],
    waiter: &Waiter<'_>,
) -> Result<(), Diagnostic> {
    let in_the_way = hooks.iter().filter(|hook| !members::is_recreated(hook) && !object::holds_data(&hook.object));
    let objects: Vec<Object> = in_the_way.map(|hook| hook.object.clone()).collect();
    let left = objects.iter().zip(get_metadata(api, &objects).await?);
    let is_its_own = |live: &serde_json::Value| {
        helm::is_hook(live) && !object::is_kept(live) && object::created(live) >= latest.last_created
    };
    let left = left.filter_map(|(object, live)| Some((object, live.filter(is_its_own)?)));
    let left =
        left.map(|(hook, live)| ObjectChange { uid: object::uid(&live), ..object::change(Action::Delete, hook) });
    let left = Vec::from_iter(left);
    keep_data_of(api, left.iter().map(|change| &change.object).collect(), waiter).await?;
    delete_all(api, left.iter().collect(), waiter).await
}
