//! What comes before a release's own objects: its CRDs, and whatever else Helm's dry run needs to find.

use std::collections::BTreeSet;

use egs_engine::Diagnostic;
use egs_engine::provider::Step;
use egs_state::Object;
use serde_json::{Value as Json, json};

use super::deploy::Deploy;
use super::plan::Case;
use super::{crds, members, recovery};
use crate::cluster::{Api, Patience, Verb, Write, glance};

impl Deploy {
    pub(super) async fn write_crds(&self, step: &Step<'_>) -> Result<(), Diagnostic> {
        let Case { place, request, release, care, .. } = &self.case;
        let (api, patience) = (place.api()?, self.case.patience(step));
        let work = std::mem::take(&mut *self.crds.lock().await);
        let written = work.carry_out(api, step, &patience).await?;
        crds::wait_until_served(api, crds::kinds_defined_by(&work), &patience.restarted()).await?;
        let mut tracked = self.tracked.lock().await;
        written.iter().for_each(|(object, live)| tracked.watch.stamp(object, live, &request.key, care));
        place.ran_ahead.note_crds(release, tracked.crds.clone());
        Ok(())
    }

    /// Helm's dry run fails on a pending release and on a kind that is not served. Before Helm 3.17 it also fails on
    /// an object that exists without the release's marks.
    pub(super) async fn prepare_for_dry_run(&self, step: &Step<'_>) -> Result<(), Diagnostic> {
        let Case { place, release, head, .. } = &self.case;
        let (api, patience) = (place.api()?, self.case.patience(step));
        self.check_nothing_moved(api).await?;
        self.write_crds(step).await?;
        if let Some(head) = head {
            recovery::close(api, release, head, &patience).await?;
        }
        let patience = patience.restarted();
        self.templated_crds.carry_out(api, step, &patience).await?;
        if !place.host.helm().await?.can_take_ownership {
            self.mark_borrowed(api, &patience).await?;
            let marks = members::marked(json!({"metadata": {}}), release);
            patch_existing(api, &self.unmarked, members::MANAGER, marks, &patience).await?;
        }
        let kinds = BTreeSet::from_iter(self.objects.iter().map(|it| (it.api_version.clone(), it.kind.clone())));
        crds::wait_until_served(api, kinds.into_iter().collect(), &patience).await
    }

    /// Marks the namespaces that were there before the release, so that they never go with it.
    pub(super) async fn mark_borrowed(&self, api: &Api, patience: &Patience<'_>) -> Result<(), Diagnostic> {
        let mark = json!({"metadata": {"annotations": {members::BORROWED_MARK: "true"}}});
        patch_existing(api, &self.borrowed, "egs", mark, patience).await
    }
}

async fn patch_existing(
    api: &Api,
    objects: &[Object],
    manager: &str,
    body: Json,
    patience: &Patience<'_>,
) -> Result<(), Diagnostic> {
    let write = Write { verb: Verb::Patch, manager, body, is_strict: false };
    for (object, _) in objects.iter().zip(glance(api, objects).await?).filter(|(_, live)| live.is_some()) {
        patience.retry("adopt", object, || api.write(object, &write)).await?;
    }
    Ok(())
}
