//! Installs or upgrades a release: its CRDs first, as a step of their own, and then Helm.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use egs_engine::provider::{Applied, Failure, ObjectChange, Operation, Progress, Step};
use egs_engine::{Action, Diagnostic};
use egs_state::Object;
use serde_json::{Value as Json, json};
use tokio::sync::Mutex;

use super::past::Past;
use super::plan::Case;
use super::tracked::Tracked;
use super::{Details, crds, members, outputs, recovery, settle};
use crate::cluster::{Api, Patience, Verb, Write};
use crate::helm::{Head, Package, Status};
use crate::object::{self, Desired};
use crate::sync::{Restarts, StuckPod, Work, glance};

pub(super) struct Deploy {
    pub case: Case,
    pub package: Arc<Package>,
    pub digest: String,
    pub objects: Vec<Object>,
    /// Once these exist, the step is midway.
    pub services: Vec<Object>,
    pub hooks: Vec<Desired>,
    pub runs_hooks_ahead: bool,
    /// Those that exist, and that Helm would refuse as they are.
    pub unmarked: Vec<Object>,
    /// The namespaces among them that no release has made.
    pub borrowed: Vec<Object>,
    pub timeout: Duration,
    pub is_server_side: bool,
    /// What is still to be written of `crds/`.
    pub crds: Mutex<Work>,
    /// What Helm writes.
    pub work: Work,
    /// The objects that the plan showed as updated, and whether each had drifted.
    pub updates: Vec<(Object, bool)>,
    pub stuck_pods: Vec<StuckPod>,
    pub past: Past,
    pub restarts: Restarts,
    pub tracked: Mutex<Tracked>,
}

#[async_trait]
impl Operation for Deploy {
    fn has_prelude(&self) -> bool {
        self.runs_hooks_ahead || self.crds.try_lock().is_ok_and(|crds| !crds.is_empty())
    }

    fn prelude_cost(&self) -> Duration {
        if self.runs_hooks_ahead { members::cost_of(&self.hooks) } else { Duration::ZERO }
    }

    fn prelude_requires(&self) -> Vec<String> {
        object::facts([].into_iter(), if self.runs_hooks_ahead { &self.hooks } else { &[] }).requires
    }

    async fn prelude(&self, step: &Step<'_>) -> Result<(), Failure> {
        let Case { place, request, care, .. } = &self.case;
        let (api, patience) = (place.api()?, Patience::new(self.timeout, step.progress));
        let crds = std::mem::take(&mut *self.crds.lock().await);
        let establish = async {
            for (object, live) in crds.carry_out(api, step, &patience).await? {
                self.tracked.lock().await.watch.stamp(&object, &live, &request.key, care);
            }
            crds::wait_until_served(api, &crds, &patience.restarted()).await
        };
        api.before_other_definitions(establish).await?;
        if self.runs_hooks_ahead {
            self.run_hooks_ahead(api, step).await?;
        }
        Ok(())
    }

    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let Case { place, request, release, head, wish, .. } = &self.case;
        let (api, patience) = (place.api()?, Patience::new(self.timeout, step.progress));
        self.check_nothing_moved(api).await?;
        self.prelude(step).await?;
        if let Some(head) = head.as_ref().filter(|head| head.status != Status::Deployed) {
            recovery::resume(api, release, head, &self.hooks_to_clear(), &patience).await?;
        }
        let patience = patience.restarted();
        let doomed = self.deletions(api, step, &patience).await?;
        self.work.clear_the_way(api, step, &patience).await?;
        self.take_over(api, &patience).await?;
        self.restarts.begin(api, &patience).await?;
        let reports = tokio::select! {
            outcome = self.run_helm(api, &doomed, step) => outcome?,
            never = self.tell_midway(api, step.progress) => match never {},
        };

        let gone = || Diagnostic::error(format!("the release {release} is gone again")).help("plan and apply again");
        let head = Head::read(api, release).await?.ok_or_else(gone)?;
        // Helm only logs it when it cannot store its last word.
        head.close(api, release, true).await?;
        if let Some(reports) = &reports {
            head.note_hooks(api, release, reports).await?;
        }
        let record = self.case.scoped(head.record(api, release).await?).await?;
        let (mut tracked, patience) = (self.tracked.lock().await.clone(), Patience::new(self.timeout, step.progress));
        settle::finish(self, &record, &tracked, reports.is_some(), doomed, step, &patience).await?;
        tracked.watch.readers = self.restarts.finish(api, &request.key, &patience).await?;
        let restarted = Vec::from_iter(self.restarts.workloads().filter(|_| wish.wait).cloned());
        crate::sync::wait_until_ready(api, &restarted, &self.case.care, &patience).await?;
        settle::take_stock(self, &record, &mut tracked, step.progress).await?;
        let objects = record.objects.into_iter().map(|desired| desired.object).collect();
        let memory = Details::of(request, Some(&head), tracked).memory(&self.digest, objects);
        Ok(Some(Applied { outputs: outputs(release, Some(head.revision)), memory }))
    }
}

impl Deploy {
    pub(super) fn hooks_to_clear(&self) -> Vec<Desired> {
        self.hooks.iter().filter(|hook| !self.case.is_filled(hook)).cloned().collect()
    }

    /// The objects that have left the chart, and are still as the plan saw them.
    async fn deletions<'a>(
        &self,
        api: &Api,
        step: &Step<'a>,
        patience: &Patience<'_>,
    ) -> Result<Vec<&'a ObjectChange>, Diagnostic> {
        let pruner = &self.work.pruner;
        let mut doomed = pruner.recheck(api, step.objects, |change| change.action == Action::Delete, patience).await?;
        pruner.recheck_namespaces(api, step.objects, &mut doomed, patience).await?;
        members::drop_handed_on(api, &self.case.release, &mut doomed).await?;
        // Helm deletes the hooks, whose dependents may have to be detached first.
        let is_hook = |change: &ObjectChange| {
            change.action == Action::Replace && self.hooks.iter().any(|hook| hook.object == change.object)
        };
        pruner.recheck(api, step.objects, is_hook, patience).await?;
        Ok(doomed)
    }

    async fn check_nothing_moved(&self, api: &Api) -> Result<(), Failure> {
        self.case.check_release_unmoved().await?;
        if !self.case.wish.still_has(&self.package).await? {
            let error = format!("the chart at {} has changed since the plan", self.package.path().display());
            return Err(Diagnostic::error(error).help("the release was not touched; plan and apply again").into());
        }
        Ok(self.work.check_nothing_moved(api).await?)
    }

    /// Hands objects that exist to the release.
    async fn take_over(&self, api: &Api, patience: &Patience<'_>) -> Result<(), Diagnostic> {
        let body = members::marked(json!({"metadata": {}}), &self.case.release);
        let write = Write { verb: Verb::Patch, manager: members::MANAGER, body, is_strict: false };
        let body = json!({"metadata": {"annotations": {members::BORROWED_MARK: "true"}}});
        let borrow = Write { verb: Verb::Patch, manager: "egs", body, is_strict: false };
        let lives = glance(api, &self.unmarked).await?;
        for (object, _) in self.unmarked.iter().zip(lives).filter(|(_, live)| live.is_some()) {
            if self.borrowed.contains(object) {
                patience.retry("adopt", object, || api.write(object, &borrow)).await?;
            }
            patience.retry("adopt", object, || api.write(object, &write)).await?;
        }
        Ok(())
    }

    async fn tell_midway(&self, api: &Api, progress: &dyn Progress) -> Infallible {
        let (patience, mut exist) = (Patience::silent(self.timeout), true);
        for service in &self.services {
            let exists = |live: Option<&Json>| live.map(drop).ok_or_else(|| "does not exist yet".into());
            exist = exist && api.wait_for(service, &patience, exists).await.is_ok();
        }
        if exist {
            progress.midway();
        }
        std::future::pending().await
    }
}
