//! `early_hooks`: a first install's hooks run while the chart still waits for values that they do not use.
//!
//! Helm itself runs them, from a chart that holds nothing else and leaves no record. So their order, their policies and
//! the waiting are Helm's own.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use egs_engine::Diagnostic;
use egs_engine::provider::Step;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value as Json, json};

use super::deploy::Deploy;
use super::plan::Case;
use super::preview::Preview;
use super::supervise::{Errand, Mishap, Supervisor};
use super::tracked::Crd;
use super::{members, recovery};
use crate::cluster::{Api, Patience};
use crate::diff::{Pattern, differing};
use crate::helm::{Deployment, Package, Release};
use crate::object::{self, Desired, yaml_safe_json};

pub(super) const NOTE: &str = "its hooks run ahead, since they use none of the values that it waits for";

/// What one cluster's steps have run ahead. It outlasts a preview, which is planned again before its own step.
#[derive(Clone, Default)]
pub(crate) struct RanAhead(Arc<Mutex<HashMap<Release, Run>>>);

struct Run {
    hooks: Vec<Desired>,
    /// As Helm's record would have them.
    reports: Json,
    /// Those of `crds/`, which were written before them.
    crds: Vec<Crd>,
}

impl RanAhead {
    pub(super) fn crds(&self, release: &Release) -> Option<Vec<Crd>> {
        self.runs().get(release).map(|run| run.crds.clone())
    }

    fn runs(&self) -> MutexGuard<'_, HashMap<Release, Run>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Each hook must be fully known, and bear running again. Helm cannot skip the first ones and still run later ones.
pub(super) fn may_run_ahead(case: &Case, preview: &Preview) -> bool {
    let (hooks, masks) = (&preview.rendered.hooks, &preview.masks[preview.rendered.objects.len()..]);
    let is_fit = |hook: &Desired| {
        !members::events(hook).contains("post-install")
            && members::is_recreated(hook)
            && !object::holds_data(&hook.object)
            && !preview.names.contains_key(&hook.object)
    };
    case.request.draft.inputs.get("early_hooks").as_bool() == Some(true)
        && case.head.is_none()
        && !case.wish.values.is_known()
        && !hooks.is_empty()
        && hooks.iter().all(is_fit)
        && hooks.iter().zip(masks).all(|(hook, masks)| are_times(&masks.unknown, hook))
}

/// The time of the render may differ from one to the next. Anything else that does may be shared with the release.
fn are_times(fields: &BTreeSet<Pattern>, hook: &Desired) -> bool {
    let is_a_time = |value: &&Json| value.as_str().is_some_and(|text| text.parse::<Timestamp>().is_ok());
    fields.iter().map(|field| field.pick(&hook.body)).all(|values| !values.is_empty() && values.iter().all(is_a_time))
}

impl Deploy {
    pub(super) async fn run_hooks_ahead(&self, api: &Api, step: &Step<'_>) -> Result<(), Diagnostic> {
        let Case { place, release, .. } = &self.case;
        self.case.check_release_unmoved().await?;
        recovery::let_hooks_end(api, &self.hooks, &Patience::new(self.timeout, step.progress)).await?;
        let package = Package::of_hooks(&self.package).await?;
        let values =
            yaml_safe_json(&json!({"hooks": Vec::from_iter(self.hooks.iter().map(|it| yaml_safe_json(&it.body)))}));
        let deployment = Deployment { package: &package, is_recorded: false, ..self.deployment(&values) };
        let supervisor =
            Supervisor { awaited: &[], groups: self.groups(), ..self.supervisor(step, &self.hooks, Vec::new()) };
        match supervisor.run(Errand::Deploy(deployment)).await {
            Ok(output) => {
                let reports = serde_json::from_str::<Json>(&output).unwrap_or_default()["hooks"].clone();
                let crds = self.tracked.lock().await.crds.clone();
                place.ran_ahead.runs().insert(release.clone(), Run { hooks: self.hooks.clone(), reports, crds });
                Ok(())
            }
            // The install runs them again, and has the patience for such a fault.
            Err(Mishap { may_pass: true, .. }) => Ok(()),
            Err(Mishap { error, .. }) => Err(self.hidden(error)),
        }
    }

    /// Helm's reports on the hooks, if these very ones have run ahead.
    pub(super) fn hooks_done(&self, step: &Step<'_>) -> Option<Json> {
        let Run { hooks, reports, .. } = self.case.place.ran_ahead.runs().remove(&self.case.release)?;
        let is_the_same = |(ran, due): (&Desired, &Desired)| {
            are_times(&differing(&ran.body, &due.body), ran) && are_times(&differing(&due.body, &ran.body), due)
        };
        let are_the_same = hooks.len() == self.hooks.len() && hooks.iter().zip(&self.hooks).all(is_the_same);
        if !are_the_same {
            step.progress.warn("with its real values its hooks differ from those that ran ahead, so they run again");
        }
        (are_the_same && !self.case.is_upgrade).then_some(reports)
    }
}
