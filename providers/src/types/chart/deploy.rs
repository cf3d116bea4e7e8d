//! Installs or upgrades a release: its CRDs first, as a step of their own, and then Helm.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use egs_engine::Diagnostic;
use egs_engine::provider::{Applied, Failure, Operation, Progress, Step};
use egs_state::Object;
use tokio::sync::Mutex;

use super::past::Past;
use super::plan::Case;
use super::tracked::Tracked;
use super::{Details, crds, outputs, scrubbed, settle};
use crate::cluster::{Api, Patience};
use crate::helm::{Deployment, Head, Package};
use crate::object::{self, Readiness};
use crate::process::Pace;
use crate::sync::{Restarts, Work};
use crate::words::listed;

const NARRATION_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Deploy {
    pub case: Case,
    pub package: Arc<Package>,
    pub digest: String,
    pub objects: Vec<Object>,
    /// Once these exist, the step is midway.
    pub services: Vec<Object>,
    pub hooks: usize,
    pub timeout: Duration,
    pub is_server_side: bool,
    /// What is still to be written of `crds/`.
    pub crds: Mutex<Work>,
    /// What Helm writes.
    pub work: Work,
    /// The objects that the plan showed as updated, and whether each had drifted.
    pub updates: Vec<(Object, bool)>,
    pub past: Past,
    pub restarts: Restarts,
    pub tracked: Mutex<Tracked>,
}

#[async_trait]
impl Operation for Deploy {
    fn has_prelude(&self) -> bool {
        self.crds.try_lock().is_ok_and(|crds| !crds.is_empty())
    }

    async fn prelude(&self, step: &Step<'_>) -> Result<(), Failure> {
        let Case { place, request, care, .. } = &self.case;
        let (api, patience) = (place.api()?, Patience::new(self.timeout, step.progress));
        let crds = std::mem::take(&mut *self.crds.lock().await);
        for (object, live) in crds.carry_out(api, &patience).await? {
            self.tracked.lock().await.watch.stamp(&object, &live, &request.key, care);
        }
        Ok(crds::wait_until_served(api, &crds, &patience).await?)
    }

    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let Case { place, request, release, wish, .. } = &self.case;
        let (api, patience) = (place.api()?, Patience::new(self.timeout, step.progress));
        self.check_nothing_moved(api).await?;
        self.prelude(step).await?;
        self.work.clear_the_way(api, &patience).await?;
        self.restarts.begin(api, &patience).await?;
        if let Err(error) = self.run_helm(api, step).await {
            for object in self.work.put_back(api).await {
                step.progress.warn(&format!("{object} was deleted to be replaced, and is back as it was"));
            }
            return Err(error.into());
        }

        let gone = || Diagnostic::error(format!("the release {release} is gone again")).help("plan and apply again");
        let head = Head::read(api, release).await?.ok_or_else(gone)?;
        let record = self.case.scoped(head.record(api, release).await?).await?;
        let (mut tracked, patience) = (self.tracked.lock().await.clone(), Patience::new(self.timeout, step.progress));
        settle::finish(self, &record, &tracked, step, &patience).await?;
        tracked.watch.readers = self.restarts.finish(api, &request.key, wish.wait, &patience).await?;
        settle::take_stock(self, &record, &mut tracked, step.progress).await?;
        let objects = record.objects.into_iter().map(|desired| desired.object).collect();
        let memory = Details::of(release, Some(&head), tracked).memory(&self.digest, objects);
        Ok(Some(Applied { outputs: outputs(release, Some(head.revision)), memory }))
    }
}

impl Deploy {
    async fn check_nothing_moved(&self, api: &Api) -> Result<(), Failure> {
        self.case.check_release_unmoved().await?;
        if self.case.wish.package(&self.case.place.host).await?.digest != self.package.digest {
            let error = format!("the chart at {} has changed since the plan", self.package.path().display());
            return Err(Diagnostic::error(error).help("the release was not touched; plan and apply again").into());
        }
        Ok(self.work.check_nothing_moved(api).await?)
    }

    async fn run_helm(&self, api: &Api, step: &Step<'_>) -> Result<(), Diagnostic> {
        let Case { place, release, head, wish, .. } = &self.case;
        let deployment = Deployment {
            release,
            package: &self.package,
            values: &wish.values_for_helm(),
            flags: &wish.flags,
            stack: &place.stack,
            is_upgrade: head.is_some(),
            is_server_side: self.is_server_side,
            wait: wish.wait,
            timeout: self.timeout,
            hooks: self.hooks,
            pace: if step.has_slack { Pace::Yielding } else { Pace::Normal },
        };
        let helm = place.host.helm().await?;
        let outcome = tokio::select! {
            outcome = helm.deploy(&api.access, &deployment) => outcome,
            never = self.narrate(api, step.progress) => match never {},
        };
        let Err(error) = outcome else { return Ok(()) };
        let hidden = self.work.targets().map(|target| target.masks.hidden(&target.desired.body));
        Err(self.explain(api, egs_engine::scrub(scrubbed(error, wish), &egs_engine::Value::list(hidden))).await)
    }

    /// The workloads that exist and are not ready, each with the reason.
    async fn unready(&self, api: &Api) -> Vec<String> {
        let mut found = Vec::new();
        for object in
            self.objects.iter().filter(|object| object::has_readiness(object) && !object::is_definition(object))
        {
            // This only adds detail, so a failed read is passed over.
            if let Ok(Some(live)) = api.get(object).await
                && let Readiness::NotYet(reason) | Readiness::Failed(reason) = object::readiness(&live)
            {
                found.push(format!("{object} {reason}"));
            }
        }
        found
    }

    async fn await_services(&self, api: &Api) -> Result<(), Diagnostic> {
        let patience = Patience::silent(self.timeout);
        for service in &self.services {
            api.wait_for(service, &patience, |live| live.map(drop).ok_or_else(|| "does not exist yet".into())).await?;
        }
        Ok(())
    }

    /// Says how far Helm has come, since Helm does not.
    async fn narrate(&self, api: &Api, progress: &dyn Progress) -> std::convert::Infallible {
        let patience = Patience::new(self.timeout, progress);
        if self.await_services(api).await.is_ok() {
            progress.midway();
        }
        loop {
            tokio::time::sleep(NARRATION_INTERVAL).await;
            if self.case.wish.wait
                && let Some(first) = self.unready(api).await.first()
            {
                patience.waits(first);
            }
        }
    }

    async fn explain(&self, api: &Api, error: Diagnostic) -> Diagnostic {
        let timed_out = ["deadline", "timed out", "not ready"].iter().any(|words| error.message().contains(words));
        match listed("not ready", if timed_out { self.unready(api).await } else { Vec::new() }) {
            Some(unready) => Diagnostic::error(format!("{error}\n{unready}"))
                .help("mend the cause or raise `timeout`, then apply again"),
            None => error.help("mend the cause, then apply again"),
        }
    }
}
