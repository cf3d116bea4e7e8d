//! Gets a release that has failed, or that egs left unfinished, to where Helm can go on with it.

use egs_engine::provider::ObjectChange;
use egs_engine::{Action, Diagnostic};
use egs_state::Object;

use super::members;
use crate::cluster::{Api, Patience};
use crate::diagnosis;
use crate::helm::{Head, Release, Status};
use crate::object::{self, Desired};
use crate::sync::glance;
use crate::sync::prune::{delete_all, keep_data_of};

pub(super) fn check_is_idle(head: &Head, release: &Release) -> Result<(), Diagnostic> {
    let Status::Busy(status) = &head.status else { return Ok(()) };
    let verb = if head.revision > 1 && !head.is_uninstalling() { "rollback" } else { "uninstall" };
    let help = format!(
        "wait for whoever is changing it; if nobody is, run `helm {verb} {} -n {}`",
        release.name, release.namespace
    );
    Err(Diagnostic::error(format!("the release {release} is {status}, and not by egs")).help(help))
}

/// An install by egs that never succeeded is made again, or its install hooks would never run. The exceptions
/// are one whose install hooks have done their work, which may not bear repeating, and one that has passed a check
/// which only an install makes: that check may now find the release's own objects.
pub(super) async fn goes_on_as_upgrade(api: &Api, release: &Release, head: Option<&Head>) -> Result<bool, Diagnostic> {
    let Some(head) = head.filter(|head| head.is_by_egs && !head.was_ever_deployed) else { return Ok(head.is_some()) };
    let record = head.record(api, release).await?;
    let only_on_install = |phase: &str| {
        let (install, upgrade) = (format!("{phase}-install"), format!("{phase}-upgrade"));
        record
            .hooks
            .iter()
            .filter(move |hook| members::events(hook).contains(&install) && !members::events(hook).contains(&upgrade))
    };
    let last = Vec::from_iter(only_on_install("post").map(|hook| hook.object.clone()));
    if !last.is_empty() {
        return are_done(api, &last, head).await;
    }
    if !only_on_install("pre").any(members::runs) {
        return Ok(false);
    }
    let lives = glance(api, &Vec::from_iter(record.objects.iter().map(|desired| desired.object.clone()))).await?;
    // An older one was only adopted.
    Ok(lives
        .iter()
        .flatten()
        .any(|live| object::created(live) >= head.began && object::release_of(live).as_ref() == Some(release)))
}

/// By the objects, since Helm's record of a later attempt no longer says.
async fn are_done(api: &Api, hooks: &[Object], head: &Head) -> Result<bool, Diagnostic> {
    for hook in hooks {
        let live = api.get(hook).await.map_err(|error| error.on("read", hook))?.unwrap_or_default();
        let has_ended = match &*hook.kind {
            "Job" => {
                object::each(&live["status"]["conditions"]).any(|it| it["type"] == "Complete" && it["status"] == "True")
            }
            "Pod" => live["status"]["phase"] == "Succeeded",
            _ => !live.is_null(),
        };
        if !has_ended || object::created(&live) < head.began {
            return Ok(false);
        }
    }
    Ok(true)
}

pub(super) fn note(head: &Head) -> Option<String> {
    match &head.status {
        Status::Interrupted(status) => {
            Some(format!("egs left revision {} {status}; it is marked as failed first", head.revision))
        }
        Status::Failed => Some(format!("revision {} has failed", head.revision)),
        Status::Deployed | Status::Busy(_) => None,
    }
}

/// `hooks` are those that Helm is about to run.
pub(super) async fn resume(
    api: &Api,
    release: &Release,
    head: &Head,
    hooks: &[Desired],
    patience: &Patience<'_>,
) -> Result<(), Diagnostic> {
    let_hooks_end(api, &head.record(api, release).await?.hooks, patience).await?;
    head.close(api, release, false).await?;
    clear_hooks(api, head, hooks, &patience.restarted()).await
}

/// The same before an uninstall.
pub(super) async fn resume_uninstall(
    api: &Api,
    release: &Release,
    head: &Head,
    hooks: &[Desired],
    patience: &Patience<'_>,
) -> Result<(), Diagnostic> {
    let record = head.record(api, release).await?;
    let_hooks_end(api, &record.hooks, patience).await?;
    let is_first = |hook: &&Desired| members::events(hook).contains("pre-delete");
    let count = record.hooks.iter().filter(is_first).count();
    if head.is_uninstalling() && count > 0 && record.hooks_run().filter(is_first).count() == count {
        head.drop_first_farewell(api, release).await?;
    }
    clear_hooks(api, head, hooks, &patience.restarted()).await
}

pub(super) async fn let_hooks_end(api: &Api, hooks: &[Desired], patience: &Patience<'_>) -> Result<(), Diagnostic> {
    for hook in hooks.iter().filter(|hook| members::runs(hook)) {
        let_it_end(api, &hook.object, patience).await?;
    }
    Ok(())
}

/// Helm would delete it to start it again, and it may be halfway through a migration.
async fn let_it_end(api: &Api, hook: &Object, patience: &Patience<'_>) -> Result<(), Diagnostic> {
    loop {
        let Some(live) = api.get(hook).await.map_err(|error| error.on("read", hook))? else { return Ok(()) };
        let pods = if hook.kind == "Pod" { vec![live] } else { diagnosis::pods_of(api, &live).await };
        let is_at_work = |pod: &serde_json::Value| {
            diagnosis::containers(pod).any(|container| container["state"]["running"].is_object())
        };
        if !pods.iter().any(is_at_work) {
            return Ok(());
        }
        if !patience.waits(&format!("{hook}, a hook of the last run, is still running")) {
            patience.warn(&format!("{hook} has outlasted the timeout, and is restarted"));
            return Ok(());
        }
        patience.pause().await;
    }
}

/// Helm fails on a hook whose object is still there, unless its policy is to delete that first.
async fn clear_hooks(api: &Api, head: &Head, hooks: &[Desired], patience: &Patience<'_>) -> Result<(), Diagnostic> {
    let in_the_way = hooks.iter().filter(|hook| !members::is_recreated(hook) && !object::holds_data(&hook.object));
    let objects: Vec<Object> = in_the_way.map(|hook| hook.object.clone()).collect();
    let left = objects.iter().zip(glance(api, &objects).await?);
    let is_its_own = |live: &serde_json::Value| {
        members::was_a_hook(live) && !object::is_kept(live) && object::created(live) >= head.last_began
    };
    let left = left.filter_map(|(object, live)| Some((object, live.filter(is_its_own)?)));
    let left =
        left.map(|(hook, live)| ObjectChange { uid: object::uid(&live), ..object::change(Action::Delete, hook) });
    let left = Vec::from_iter(left);
    keep_data_of(api, left.iter().map(|change| &change.object).collect(), patience).await?;
    delete_all(api, left.iter().collect(), patience).await
}
