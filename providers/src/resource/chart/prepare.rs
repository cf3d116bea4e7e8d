//! The work that comes before a Helm release's own objects are written: creating its CRDs, and removing whatever would
//! make Helm's dry run fail.

use std::collections::BTreeSet;

use egs_engine::Diagnostic;
use egs_engine::provider::Step;
use egs_state::Object;
use serde_json::{Value as Json, json};

use super::context::ReleaseContext;
use super::deploy::Deploy;
use super::{crds, members, recovery};
use crate::cluster::{Api, Verb, Waiter, Write, get_metadata};

impl Deploy {
    pub(super) async fn write_crds(&self, step: &Step<'_>) -> Result<(), Diagnostic> {
        let ReleaseContext { cluster, request, release, options, .. } = &self.ctx;
        let (api, waiter) = (cluster.api()?, self.ctx.waiter(step));
        let write_set = std::mem::take(&mut *self.crds.lock().await);
        let establish = async {
            let written = write_set.apply(api, step, &waiter).await?;
            crds::wait_until_served(api, crds::kinds_defined_by(&write_set), &waiter.restarted())
                .await
                .map(|()| written)
        };
        let written = api.before_other_crds(establish).await?;
        let mut tracked = self.tracked.lock().await;
        written.iter().for_each(|(object, live)| tracked.drift.stamp(object, live, &request.key, options));
        cluster.early_results.note_crds(release, tracked.crds.clone());
        Ok(())
    }

    /// Makes Helm's dry run possible. The dry run fails on a pending release and on a kind that is not served. Before
    /// Helm 3.17, it also fails on an object that exists without the release's ownership annotations.
    pub(super) async fn prepare_for_dry_run(&self, step: &Step<'_>) -> Result<(), Diagnostic> {
        let ReleaseContext { cluster, release, latest, .. } = &self.ctx;
        let (api, waiter) = (cluster.api()?, self.ctx.waiter(step));
        self.check_no_edits_since_plan(api).await?;
        self.write_crds(step).await?;
        if let Some(latest) = latest {
            recovery::end_failed_revision(api, release, latest, &waiter).await?;
        }
        let waiter = waiter.restarted();
        self.templated_crds.apply(api, step, &waiter).await?;
        if !cluster.run.helm().await?.can_take_ownership {
            self.mark_preexisting_namespaces(api, &waiter).await?;
            let marks = members::with_ownership_metadata(json!({"metadata": {}}), release);
            patch_existing(api, &self.unannotated, members::MANAGER, marks, &waiter).await?;
        }
        let kinds = BTreeSet::from_iter(self.objects.iter().map(|it| (it.api_version.clone(), it.kind.clone())));
        crds::wait_until_served(api, kinds.into_iter().collect(), &waiter).await
    }

    /// Annotates the namespaces that existed before the release, so that they are never deleted with it.
    pub(super) async fn mark_preexisting_namespaces(&self, api: &Api, waiter: &Waiter<'_>) -> Result<(), Diagnostic> {
        let mark = json!({"metadata": {"annotations": {members::PREEXISTING_ANNOTATION: "true"}}});
        patch_existing(api, &self.preexisting_namespaces, "egs", mark, waiter).await
    }
}

async fn patch_existing(
    api: &Api,
    objects: &[Object],
    manager: &str,
    body: Json,
    waiter: &Waiter<'_>,
) -> Result<(), Diagnostic> {
    let write = Write { verb: Verb::Patch, manager, body, is_strict: false };
    for (object, _) in objects.iter().zip(get_metadata(api, objects).await?).filter(|(_, live)| live.is_some()) {
        waiter.retry("adopt", object, || api.write(object, &write)).await?;
    }
    Ok(())
}
