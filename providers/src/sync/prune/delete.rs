//! Deletes objects, waits until they are gone, and reports the finalizers or webhooks that block them.

use std::time::Duration;

use egs_engine::provider::ObjectChange;
use egs_engine::{Action, Diagnostic};
use egs_state::Object;
use futures::stream::{self, StreamExt};
use serde_json::{Value as Json, json};
use tokio::time::Instant;

use super::recheck::instances;
use super::{DeletePhase, Uninstaller, webhooks};
use crate::cluster::{
    Api, ApiError, CALLS_AT_ONCE, DeleteOptions, ErrorKind, Verb, Waiter, Write, get_metadata_with_terminating,
};
use crate::object::{self, each};

/// How long an operator has to finalise an object before the object counts as stuck, unless the timeout is short.
const GRACE: Duration = Duration::from_secs(30);
const MAX_NAMED: usize = 10;
const FLAG: &str = "--remove-finalizers";

/// Runs deletions. `waiter` holds the timeout, and reports progress.
pub(super) struct Deleter<'a> {
    pub api: &'a Api,
    pub waiter: &'a Waiter<'a>,
    /// Whether `--remove-finalizers` was passed, which removes stuck finalizers and unreachable webhooks. The value is
    /// `None` where the flag does not apply.
    pub forces_removal: Option<bool>,
    /// The webhook configurations that this run deletes anyway.
    pub webhook_configs: &'a [Object],
    /// Finalizers whose controller no longer exists, and that are removed at once.
    pub orphaned_finalizers: &'a [String],
    /// Whether a webhook's denial is retried until the timeout, instead of only for the grace period.
    pub retries_denials: bool,
    /// The objects that are deleted with the `Orphan` policy, so that their dependents remain.
    pub orphaning: &'a [Object],
    /// The self-uninstalling operators, whose progress a wait shows.
    pub uninstallers: &'a [Uninstaller],
}

/// Deletes objects and waits until they are gone, for callers to which no command-line flag applies.
pub(crate) async fn delete_all(
    api: &Api,
    to_delete: Vec<&ObjectChange>,
    waiter: &Waiter<'_>,
) -> Result<(), Diagnostic> {
    Deleter::new(api, waiter).delete_in_phases(to_delete).await
}

/// Handles an object that someone has recreated since the plan, and that egs therefore must not delete. A deletion only
/// warns, and a replacement fails.
pub(super) fn skip_recreated(change: &ObjectChange, waiter: &Waiter<'_>) -> Result<(), Diagnostic> {
    let what = format!("{} stays: it was recreated since the plan", change.object);
    if change.action == Action::Replace {
        return Err(Diagnostic::error(what).help("plan and apply again"));
    }
    waiter.warn(&what);
    Ok(())
}

/// Whether the finalizer belongs to Kubernetes, which removes it when that is safe. Removing one by force could delete
/// a volume that a pod still uses.
pub(super) fn is_kubernetes_own(finalizer: &str) -> bool {
    let domain = finalizer.split('/').next().unwrap_or_default();
    let group = domain.trim_start_matches("customresourcecleanup.");
    matches!(domain, "foregroundDeletion" | "orphan" | "kubernetes.io")
        || domain.ends_with(".kubernetes.io")
        || (group.ends_with(".k8s.io") && object::is_built_in(&format!("{group}/v1")))
}

fn finalizers(live: &Json) -> impl Iterator<Item = &str> {
    each(&live["metadata"]["finalizers"]).filter_map(Json::as_str)
}

impl<'a> Deleter<'a> {
    pub fn new(api: &'a Api, waiter: &'a Waiter<'a>) -> Deleter<'a> {
        Deleter {
            api,
            waiter,
            forces_removal: None,
            webhook_configs: &[],
            orphaned_finalizers: &[],
            retries_denials: false,
            orphaning: &[],
            uninstallers: &[],
        }
    }

    /// Deletes the objects one [`DeletePhase`] at a time, and waits for each phase. Each request has the planned UID as
    /// its precondition.
    pub async fn delete_in_phases(&self, mut to_delete: Vec<&ObjectChange>) -> Result<(), Diagnostic> {
        to_delete.sort_by_key(|change| (DeletePhase::of(&change.object), &change.object));
        to_delete.dedup_by_key(|change| &change.object);
        for together in to_delete.chunk_by(|a, b| DeletePhase::of(&a.object) == DeletePhase::of(&b.object)) {
            self.send_deletions(together.to_vec()).await?;
            self.wait_for_deletion(together.iter().map(|change| change.object.clone()).collect()).await?;
        }
        Ok(())
    }

    async fn delete(&self, ObjectChange { object, uid, .. }: &ObjectChange) -> Result<(), ApiError> {
        let deletion =
            DeleteOptions { uid: uid.as_deref(), orphans: self.orphaning.contains(object), is_dry_run: false };
        self.api.delete_with(object, deletion).await
    }

    fn grace(&self) -> Duration {
        GRACE.min(self.waiter.timeout() / 2)
    }

    /// Sends the delete requests without waiting for the objects to go. Rejected requests are retried in rounds, since
    /// an operator may require its objects to be deleted in order.
    pub async fn send_deletions(&self, mut left: Vec<&ObjectChange>) -> Result<(), Diagnostic> {
        let began = Instant::now();
        loop {
            let deletions: Vec<_> = left.iter().map(|change| self.delete(change)).collect();
            let outcomes: Vec<_> = stream::iter(deletions).buffered(CALLS_AT_ONCE).collect().await;
            let mut refused = Vec::new();
            for (change, error) in left.into_iter().zip(outcomes).filter_map(|(change, it)| Some((change, it.err()?))) {
                match error.kind() {
                    ErrorKind::UidMismatch => skip_recreated(change, self.waiter)?,
                    _ => refused.push((change, error)),
                }
            }
            left = refused.iter().map(|(change, _)| *change).collect();
            // An operator's webhook may keep denying a request for a while after the deletion that should allow it.
            let is_overdue = began.elapsed() >= self.grace();
            let may_clear = |error: &ApiError| {
                error.kind().is_retryable()
                    || (error.kind() == ErrorKind::Denied && (self.retries_denials || !is_overdue))
            };
            let Some((change, error)) = refused.into_iter().min_by_key(|(_, error)| may_clear(error)) else {
                return Ok(());
            };
            let object = &change.object;
            if !may_clear(&error) {
                return Err(error.on("delete", object));
            }
            if is_overdue && self.remove_dead_webhook(&error).await? {
                continue;
            }
            let reason = format!("cannot delete {object}: {error}");
            if !self.waiter.keep_waiting(&reason) {
                let help_text = error
                    .failed_webhook()
                    .filter(|_| self.forces_removal == Some(false) && !self.webhook_configs.is_empty());
                return Err(help_text.into_iter().fold(self.waiter.timeout_error(&reason), |error, _| {
                    error.help(format!(
                        "bring that webhook back; or, if it is this stack's, pass {FLAG} to remove it first"
                    ))
                }));
            }
            self.waiter.pause().await;
        }
    }

    /// With `--remove-finalizers`, deletes early the configuration of the unreachable webhook that caused `error`.
    /// Returns whether one was deleted.
    async fn remove_dead_webhook(&self, error: &ApiError) -> Result<bool, Diagnostic> {
        let Some(name) = error.failed_webhook().filter(|_| self.forces_removal == Some(true)) else { return Ok(false) };
        let webhook_configs = webhooks::having(self.api, self.webhook_configs, name).await?;
        for gate in &webhook_configs {
            self.api.delete(gate).await.map_err(|error| error.on("delete", gate))?;
            self.waiter.warn(&format!("deleted {gate} early, since its webhook {name} does not answer"));
        }
        Ok(!webhook_configs.is_empty())
    }

    /// Waits until the objects are gone. An object without a `deletionTimestamp` was recreated, and counts as gone.
    pub async fn wait_for_deletion(&self, mut left: Vec<Object>) -> Result<(), Diagnostic> {
        let mut round = Duration::ZERO;
        loop {
            let live_objects = get_metadata_with_terminating(self.api, &left).await?;
            let lingering = left.into_iter().zip(live_objects).filter_map(|(object, live)| Some((object, live?)));
            let lingering: Vec<(Object, Json)> = lingering.filter(|(_, live)| object::is_terminating(live)).collect();
            left = lingering.iter().map(|(object, _)| object.clone()).collect();
            let Some(first) = left.first() else { return Ok(()) };
            let is_over = self.waiter.elapsed() >= self.waiter.timeout();
            let terminating = self.terminating(lingering, !round.is_zero() || is_over).await?;
            if self.remove_finalizers(&terminating, is_over).await? {
                continue;
            }
            let mut reasons = Vec::new();
            for (object, live) in &terminating {
                let progress = self.uninstall_progress(object, live).await.unwrap_or_default();
                reasons.push(format!("{object} {}{progress}", object::why_still_there(live)));
            }
            if !round.is_zero() || is_over {
                self.waiter.keep_waiting(reasons.first().map_or("", String::as_str));
            }
            if is_over {
                return Err(self.stuck(&terminating, reasons));
            }
            round = (self.waiter.elapsed() / 2).clamp(Duration::from_secs(1), Duration::from_secs(10));
            let is_gone = |items: Option<&[Json]>| match items.and_then(<[Json]>::first) {
                Some(live) if object::is_terminating(live) => Err(String::new()),
                _ => Ok(()),
            };
            let pause = self.waiter.silent_within(round);
            let _ = self.api.watch(&first.into(), &pause, is_gone).await.map_err(|error| error.on("read", first))?;
        }
    }

    /// Describes the status of an object whose deletion waits for an operator to uninstall itself.
    async fn uninstall_progress(&self, object: &Object, live: &Json) -> Option<String> {
        let field =
            self.uninstallers.iter().find(|it| finalizers(live).any(|name| name == it.finalizer))?.progress_field;
        Some(format!(" (its {field} is {})", self.api.get(object).await.ok()??["status"][field].as_str()?))
    }

    /// Returns the `lingering` objects. With `looks_inside`, each namespace or CRD is preceded by its terminating
    /// objects that have finalizers.
    async fn terminating(
        &self,
        lingering: Vec<(Object, Json)>,
        looks_inside: bool,
    ) -> Result<Vec<(Object, Json)>, Diagnostic> {
        let mut terminating = Vec::new();
        for (object, mut live) in lingering {
            let inside = match DeletePhase::of(&object) {
                DeletePhase::Namespace if looks_inside => {
                    live = self.api.get(&object).await.map_err(|error| error.on("read", &object))?.unwrap_or(live);
                    let is_held = |it: &Json| it["type"] == "NamespaceFinalizersRemaining" && it["status"] == "True";
                    match each(&live["status"]["conditions"]).any(is_held) {
                        true => self.api.scan(Some(&object.name)).await?.objects.clone(),
                        false => Vec::new(),
                    }
                }
                DeletePhase::Crd if looks_inside => {
                    let found = instances(self.api, [&object].into_iter()).await?;
                    found.into_iter().flat_map(|(_, live_objects)| live_objects.unwrap_or_default()).collect()
                }
                _ => Vec::new(),
            };
            let held = inside.into_iter().filter(|live| live.is_terminating && !live.finalizers.is_empty());
            let held = Vec::from_iter(held.map(|live| live.object));
            let live_objects = get_metadata_with_terminating(self.api, &held).await?;
            terminating.extend(held.into_iter().zip(live_objects).filter_map(|(held, live)| Some((held, live?))));
            terminating.push((object, live));
        }
        Ok(terminating)
    }

    /// Removes the finalizers that may be removed. Returns whether any was, unless twice the timeout has passed. Once
    /// the timeout `is_over`, a finalizer gets no more grace, since earlier waits may have used up the time.
    async fn remove_finalizers(&self, terminating: &[(Object, Json)], is_over: bool) -> Result<bool, Diagnostic> {
        let (mut has_removed, long_ago) = (false, self.api.transport.time_before(self.grace()));
        for (object, live) in terminating {
            let since = live["metadata"]["deletionTimestamp"].as_str().and_then(|time| time.parse().ok());
            let is_stuck =
                self.forces_removal == Some(true) && (is_over || since.is_some_and(|since| long_ago >= since));
            let is_removable = |name: &&str| {
                self.orphaned_finalizers.iter().any(|it| it == name) || (is_stuck && !is_kubernetes_own(name))
            };
            let (removed, kept): (Vec<&str>, Vec<&str>) = finalizers(live).partition(is_removable);
            if removed.is_empty() {
                continue;
            }
            let write = Write {
                verb: Verb::Patch,
                manager: "egs",
                body: json!({"metadata": {"finalizers": kept}}),
                is_strict: false,
            };
            match self.api.write(object, &write.at_version_of(live)).await {
                Ok(_) => {
                    self.waiter.warn(&format!("removed the finalizer {} from {object}", removed.join(", ")));
                    has_removed = true;
                }
                Err(error) if error.kind().is_retryable() => _ = self.remove_dead_webhook(&error).await?,
                Err(error) => return Err(error.on("remove the finalizers of", object)),
            }
        }
        Ok(has_removed && self.waiter.elapsed() < self.waiter.timeout() * 2)
    }

    /// Builds the error for objects that are still terminating at the timeout.
    fn stuck(&self, terminating: &[(Object, Json)], mut reasons: Vec<String>) -> Diagnostic {
        let more = reasons.split_off(MAX_NAMED.min(reasons.len())).len();
        reasons.extend((more > 0).then(|| format!("and {more} more")));
        let error = self.waiter.timeout_error(&reasons.join("\n"));
        let can_be_cleared =
            terminating.iter().flat_map(|(_, live)| finalizers(live)).any(|name| !is_kubernetes_own(name));
        if self.forces_removal != Some(false) || !can_be_cleared {
            return error;
        }
        error.help(format!(
            "find out why its operator does not remove the finalizer, or pass {FLAG} to skip that operator's clean-up"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::is_kubernetes_own;

    #[test]
    fn kubernetes_finalizers_are_distinguished_from_operator_finalizers() {
        let own = [
            "foregroundDeletion",
            "kubernetes.io/pvc-protection",
            "service.kubernetes.io/load-balancer-cleanup",
            "customresourcecleanup.apiextensions.k8s.io",
            "networking.k8s.io/service-cidr-finalizer",
        ];
        let others = [
            "gateway-exists-finalizer.gateway.networking.k8s.io",
            "example.com/kubernetes.io",
            "cluster.x-k8s.io",
            "mine",
        ];
        assert_eq!((own.map(is_kubernetes_own), others.map(is_kubernetes_own)), ([true; 5], [false; 4]));
    }
}
