//! Installs or upgrades a release: its CRDs first, as a step of their own, and then Helm.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use egs_engine::Diagnostic;
use egs_engine::provider::{Applied, Failure, Operation, Progress, Step};
use egs_state::Object;
use futures::stream::{self, StreamExt, TryStreamExt};
use tokio::sync::Mutex;

use super::compare::listed;
use super::wish::Wish;
use super::{memory, outputs, scrubbed};
use crate::cluster::{Api, Patience};
use crate::helm::{Deployment, Head, Package, Release};
use crate::object::{self, Definition, Desired, Readiness};
use crate::place::Place;
use crate::process::Pace;

/// Large CRDs are heavy work for the API server.
const CRDS_AT_ONCE: usize = 4;
const NARRATION_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Deploy {
    pub place: Place,
    pub release: Release,
    /// As the plan saw it.
    pub head: Option<Head>,
    pub wish: Wish,
    pub package: Arc<Package>,
    pub digest: String,
    pub objects: Vec<Object>,
    /// Once these exist, the step is midway.
    pub services: Vec<Object>,
    pub hooks: usize,
    pub timeout: Duration,
    pub crd_count: usize,
    /// Those still to be created.
    pub crds: Mutex<Vec<Desired>>,
}

#[async_trait]
impl Operation for Deploy {
    fn has_prelude(&self) -> bool {
        self.crds.try_lock().is_ok_and(|crds| !crds.is_empty())
    }

    async fn prelude(&self, step: &Step<'_>) -> Result<(), Failure> {
        let (api, patience) = (self.place.api()?, Patience::new(self.timeout, step.progress));
        let crds = std::mem::take(&mut *self.crds.lock().await);
        let creations: Vec<_> = crds
            .iter()
            .map(|Desired { object, body }| patience.retry("create", object, || api.create(object, body)))
            .collect();
        stream::iter(creations).buffer_unordered(CRDS_AT_ONCE).try_collect::<Vec<_>>().await?;
        for definition in crds.iter().filter_map(Definition::of) {
            wait_until_served(api, &definition, &patience).await?;
        }
        Ok(())
    }

    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let (api, release) = (self.place.api()?, &self.release);
        self.check_nothing_moved(api).await?;
        self.prelude(step).await?;
        let deployment = Deployment {
            release,
            package: &self.package,
            values: &self.wish.values_for_helm(),
            flags: &self.wish.flags,
            stack: &self.place.stack,
            is_upgrade: self.head.is_some(),
            wait: self.wish.wait,
            timeout: self.timeout,
            hooks: self.hooks,
            pace: if step.has_slack { Pace::Yielding } else { Pace::Normal },
        };
        let helm = self.place.host.helm().await?;
        let outcome = tokio::select! {
            outcome = helm.deploy(&api.access, &deployment) => outcome,
            never = self.narrate(api, step.progress) => match never {},
        };
        if let Err(error) = outcome {
            return Err(self.explain(api, scrubbed(error, &self.wish)).await.into());
        }
        let head = Head::read(api, release).await?;
        let memory = memory(release, head.as_ref(), &self.digest, self.objects.clone(), self.crd_count);
        Ok(Some(Applied { outputs: outputs(release, head.map(|head| head.revision)), memory }))
    }
}

impl Deploy {
    async fn check_nothing_moved(&self, api: &Api) -> Result<(), Failure> {
        let moved = if Head::read(api, &self.release).await? != self.head {
            format!("the release {}", self.release)
        } else if self.wish.package(&self.place.host).await?.digest != self.package.digest {
            format!("the chart at {}", self.package.path().display())
        } else {
            return Ok(());
        };
        Err(Diagnostic::error(format!("{moved} has changed since the plan"))
            .help("the release was not touched; plan and apply again")
            .into())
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
            if self.wish.wait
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

async fn wait_until_served(api: &Api, definition: &Definition, patience: &Patience<'_>) -> Result<(), Diagnostic> {
    let Some(version) = &definition.version else { return Ok(()) };
    let api_version = format!("{}/{version}", definition.group);
    while api.kind(&api_version, &definition.kind).await?.is_none() {
        let reason = format!("{} is not served yet", definition.fact());
        if !patience.waits(&reason) {
            return Err(patience.exhausted(&reason));
        }
        patience.pause().await;
    }
    Ok(())
}
