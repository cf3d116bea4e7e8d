//! What the planning and the applying of one Helm release share.

use egs_engine::Diagnostic;
use egs_engine::provider::{Failure, PlanRequest, Step};
use egs_state::Object;

use super::spec::{self, ChartSpec};
use super::{Details, members, scrubbed};
use crate::cluster::{Waiter, rescope};
use crate::helm::{LatestRevision, Mode, Record, Release, RenderRequest, Rendered, Verb};
use crate::object::{self, Desired};
use crate::resource::ClusterContext;
use crate::sync::SyncOptions;

/// Everything about one release at plan time: its config, its state record, and its latest revision in the cluster.
pub(super) struct ReleaseContext {
    pub cluster: ClusterContext,
    pub request: PlanRequest,
    pub release: Release,
    pub latest: Option<LatestRevision>,
    pub next_revision: u64,
    /// Whether the next revision is an upgrade. Otherwise it is an install, possibly after a failed install.
    pub is_upgrade: bool,
    pub spec: ChartSpec,
    pub options: SyncOptions,
    /// What the state record stores about the release.
    pub details: Details,
}

impl ReleaseContext {
    pub fn verb(&self) -> Verb {
        if self.is_upgrade { Verb::Upgrade } else { Verb::Install }
    }

    pub fn waiter<'a>(&self, step: &Step<'a>) -> Waiter<'a> {
        Waiter::new(self.spec.flags.timeout.unwrap_or(self.request.timeout), step.progress)
    }

    pub fn runtime_secrets(&self) -> Vec<Object> {
        spec::runtime_secrets(&self.request.config.inputs)
    }

    /// Returns the CRDs from the `crds/` folders. This takes a render, since the release record omits the subcharts'
    /// folders.
    pub async fn crds(&self) -> Result<Vec<Desired>, Failure> {
        let ReleaseContext { cluster, release, spec, .. } = self;
        let (api, package, values) = (cluster.api()?, spec.package(&cluster.run).await?, spec.values_for_helm());
        let rendering = RenderRequest { is_upgrade: true, ..spec.rendering(release, &package, &values) };
        let helm = cluster.run.helm().await?;
        let rendered = match helm.render_in_mode(Some(api), &rendering, Mode::ServerSide).await {
            Err(_) => helm.render_in_mode(Some(api), &rendering, Mode::WithLookups).await,
            rendered => rendered,
        };
        let Rendered { mut crds, patch_outcome, .. } = rendered.map_err(|error| scrubbed(error, spec))?;
        patch_outcome.errors(&spec.patches).into_iter().next().map_or(Ok(()), Err)?;
        crds.retain(|crd| !spec.skips(crd));
        rescope(api, &[], crds.iter_mut().map(|desired| &mut desired.object).collect()).await?;
        Ok(crds)
    }

    /// Whether the hook is a Secret that the chart creates empty, for a Job or a pod to fill.
    pub fn is_runtime_secret(&self, hook: &Desired) -> bool {
        !members::is_recreated(hook) && self.runtime_secrets().contains(&hook.object)
    }

    /// Corrects the namespaces of a release record's objects, according to whether each kind is namespaced.
    pub async fn rescope(&self, record: &mut Record) -> Result<(), Diagnostic> {
        let definitions: Vec<_> = record.objects.iter().filter_map(object::CrdInfo::of).collect();
        let objects = record.all_mut().map(|desired| &mut desired.object);
        Ok(rescope(self.cluster.api()?, &definitions, objects.collect()).await?)
    }

    pub async fn check_release_unchanged(&self) -> Result<(), Diagnostic> {
        if read_latest(&self.cluster, &self.release).await?.0 == self.latest {
            return Ok(());
        }
        Err(Diagnostic::error(format!("the release {} has changed since the plan", self.release))
            .help("it was not touched; plan and apply again"))
    }
}

/// Returns the latest revision and the number of the next one. The release record that this run created for
/// `early_hooks` does not count as a revision.
pub(super) async fn read_latest(
    cluster: &ClusterContext,
    release: &Release,
) -> Result<(Option<LatestRevision>, u64), Diagnostic> {
    Ok(match LatestRevision::read_with_next(cluster.api()?, release).await? {
        (Some(latest), _) if cluster.early_results.has_record(release, &latest.uid) => (None, latest.revision),
        found => found,
    })
}
