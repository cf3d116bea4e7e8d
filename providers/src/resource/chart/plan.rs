//! Decides whether a Helm release needs an install, an upgrade, a repair of drift, or nothing. If the inputs and the
//! release are unchanged, Helm is not started.

use std::time::Duration;

use egs_engine::provider::{Failure, PlanRequest, PlanResponse, PlannedChange};
use egs_engine::{Action, Diagnostic, Reason};
use futures::future::OptionFuture;
use tokio::sync::Semaphore;

use super::context::{ReleaseContext, read_latest};
use super::mirror::Mirrored;
use super::preview::Renderer;
use super::repair::{self, Installed};
use super::spec::{self, ChartSpec};
use super::upgrade::{self, Upgrade};
use super::{Details, RevisionId, adopt, chart_version, facts, outputs, recovery, scrubbed, unused};
use crate::helm::{LatestRevision, Release, Rendered, Status, is_incompatible};
use crate::resource::ClusterContext;
use crate::resource::input::known_part;
use crate::resource::{Nothing, details, planned_change, reasons};
use crate::sync::{SyncOptions, TAKE_OWNERSHIP};

pub(super) async fn plan(cluster: &ClusterContext, request: &PlanRequest) -> Result<PlanResponse, Failure> {
    let (api, inputs) = (cluster.api()?, &request.config.inputs);
    let release = spec::release(inputs);
    let (latest, next_revision) = read_latest(cluster, &release).await?;
    latest.iter().try_for_each(|latest| check_is_available(latest, &release, &cluster.stack, request))?;
    let Some(spec) = ChartSpec::of(&request.config)? else {
        return plan_without_render(cluster, request, latest.as_ref(), None).await;
    };
    let (options, details) = (
        SyncOptions::for_request(request, cluster.run.extensions)?.ignoring(spec::runtime_secrets(inputs)),
        details(request.prior.as_ref())?,
    );
    let is_upgrade = recovery::next_is_upgrade(latest.as_ref());
    let ctx = ReleaseContext {
        cluster: cluster.clone(),
        request: request.clone(),
        release,
        latest: latest.clone(),
        next_revision,
        is_upgrade,
        spec,
        options,
        details,
    };
    let (ReleaseContext { release, spec, .. }, installed) = (&ctx, latest.as_ref().zip(request.prior.as_ref()));

    let digest_of = |fingerprint: &str| spec.is_known().then(|| spec.digest(fingerprint, &request.key));
    if let (Some(pin), Some((latest, prior))) = (spec.pin(&cluster.run), installed)
        && decide_action(request, Some(latest), digest_of(&pin.digest.to_string()).as_deref())?.1.is_empty()
    {
        return repair::plan(ctx, latest, Installed::as_recorded(prior, pin.resolved, Vec::new())).await;
    }
    let package = spec.package(&cluster.run).await?;
    let digest = digest_of(&spec.fingerprint(&package));
    // An upgrade of egs must not upgrade a release, so the digest that an earlier version stored counts as unchanged.
    let stored = request.prior.as_ref().map(|prior| prior.provider_data.digest.clone());
    let former = || digest_of(&package.digest_with_ignored_files()?);
    let compared = if stored.is_some() && stored != digest && stored == former() { &stored } else { &digest };
    let (action, reasons) = decide_action(request, latest.as_ref(), compared.as_deref())?;
    if let Some((latest, prior)) = installed.filter(|_| reasons.is_empty()) {
        let installed = Installed::as_recorded(prior, Some(package.version.clone()), spec.warnings(inputs, &package));
        return repair::plan(ctx, latest, Installed { digest: digest.unwrap_or_default(), ..installed }).await;
    }

    let _permit = OptionFuture::from(cluster.run.chart_plans.get().map(Semaphore::acquire)).await;
    let helm = cluster.run.helm().await?;
    let (changing_facts, is_shown) =
        (&request.changing_facts, latest.is_some() || request.detailed || request.prior.is_some());
    let renderer = Renderer {
        helm,
        api: Some(api),
        changing_facts,
        is_shown,
        release,
        package: &package,
        spec,
        patches: &spec.patches,
        is_upgrade,
    };
    let Mirrored { package: copy, preview, warning } = match renderer.mirrored().await.map_err(|it| scrubbed(it, spec))
    {
        Ok(mirrored) => mirrored,
        Err(error) if is_incompatible(&error) => {
            let help = "use a version of the chart that allows this cluster; a constraint must end in `-0` to allow a \
                        version with a suffix, as on EKS and GKE";
            return Err(error.help(help).into());
        }
        // The render may have failed only because of a placeholder for an unknown value, or because an earlier step has
        // yet to create something.
        Err(error)
            if digest.is_none()
                || (request.has_upstream_changes && package.is_cluster_check_error(error.message())) =>
        {
            return plan_without_render(cluster, request, latest.as_ref(), Some(error)).await;
        }
        Err(error) => return Err(error.help("correct the values or the chart").into()),
    };
    // Only a new version of the chart can have dropped a key.
    let old_version = request.prior.as_ref().and_then(chart_version);
    let record = match latest.as_ref().filter(|_| old_version.as_ref() != Some(&package.version)) {
        Some(latest) => latest.base_record(api, release).await.ok(),
        None => None,
    };
    let input_warnings = unused::warnings(&cluster.run, &request.config, &renderer, &package, record.as_ref()).await;
    let (outcome, may_render_more) = (&preview.rendered.patch_outcome, preview.looks_up || preview.uses_other_apis);
    let (mut errors, unmatched) = (outcome.errors(&spec.patches), outcome.unmatched(&spec.patches));

    let mut upgrade = Upgrade { action, reasons, package: copy.unwrap_or(package), digest, preview, warning };
    let adopted = match latest.as_ref().filter(|_| action == Action::Adopt) {
        Some(latest) => adopt::without_upgrade(&ctx, latest, &mut upgrade).await?.map(|installed| (latest, installed)),
        None => None,
    };
    let response = match adopted {
        Some((latest, installed)) => repair::plan(ctx, latest, installed).await?,
        None => upgrade::plan(ctx, upgrade).await?,
    };
    // A chart that asks the cluster may render a patch's target only when it is planned again, during apply.
    let is_preview = response.change.as_ref().is_some_and(|change| change.deferred);
    errors.extend(unmatched.into_iter().filter(|_| !(is_preview && may_render_more)));
    Ok(PlanResponse { input_warnings, errors: [errors, response.errors].concat(), ..response })
}

/// Fails if the release belongs to another stack, or if someone else is changing it.
fn check_is_available(
    latest: &LatestRevision,
    release: &Release,
    stack: &str,
    request: &PlanRequest,
) -> Result<(), Failure> {
    if let Some(other) = latest.stack.as_ref().filter(|other| *other != stack && !request.take_ownership) {
        return Err(Diagnostic::error(format!("the release {release} belongs to the stack `{other}`"))
            .help(format!("forget it there with `egs state rm`, or {TAKE_OWNERSHIP}"))
            .into());
    }
    Ok(recovery::check_is_idle(latest, release)?)
}

/// Returns the action and the reasons for it. No reasons means that the release needs no new revision. `digest` is
/// `None` while some inputs are unknown.
fn decide_action(
    request: &PlanRequest,
    latest: Option<&LatestRevision>,
    digest: Option<&str>,
) -> Result<(Action, Vec<Reason>), Diagnostic> {
    let Details { seen, repairing, .. } = details(request.prior.as_ref())?;
    // An interrupted repair of drift did not change the release record, so it does not call for an upgrade.
    let whole =
        |prior: &egs_state::Resource| egs_state::Resource { status: egs_state::Status::Applied, ..prior.clone() };
    let repaired = request.prior.as_ref().filter(|_| repairing).map(whole);
    let prior = repaired.as_ref().or(request.prior.as_ref());
    let mut reasons = reasons(prior, digest);
    let is_ours =
        prior.is_some() && latest.is_none_or(|latest| latest.stack.is_some() || seen == Some(RevisionId::from(latest)));
    let has_moved =
        latest.is_none_or(|latest| latest.status != Status::Deployed || seen != Some(RevisionId::from(latest)));
    if is_ours && has_moved && !reasons.contains(&Reason::Incomplete) {
        reasons.push(Reason::Drift);
    }
    Ok(match latest {
        None => (Action::Create, reasons),
        Some(_) if !is_ours => (Action::Adopt, vec![Reason::Exists]),
        Some(_) => (Action::Update, reasons),
    })
}

/// Plans a chart that cannot be rendered yet. The plan lists no objects, and the chart is planned again during apply.
async fn plan_without_render(
    cluster: &ClusterContext,
    request: &PlanRequest,
    latest: Option<&LatestRevision>,
    cause: Option<Diagnostic>,
) -> Result<PlanResponse, Failure> {
    let (action, reasons) = decide_action(request, latest, None)?;
    let notes = vec!["its objects are known only during apply".to_owned()];
    let (release, cost, mut effective_inputs) = (&spec::release(&request.config.inputs), Duration::from_secs(10), None);
    if let Ok(Some(spec)) = ChartSpec::of(&known_part(&request.config))
        && let Ok(package) = spec.package(&cluster.run).await
    {
        effective_inputs = Some(spec.effective_inputs(&request.config.inputs, &package));
    }
    let change =
        PlannedChange { deferred: true, notes, cost, effective_inputs, ..planned_change(action, reasons, Nothing) };
    let provider_data = request.prior.as_ref().map_or_else(
        || Details::of(request, latest, Default::default()).provider_data("", Vec::new()),
        |prior| prior.provider_data.clone(),
    );
    let warnings = cause
        .map(|cause| format!("it does not render yet, and is tried again during apply: {cause}"))
        .into_iter()
        .collect();
    let facts = facts(release, &Rendered::default());
    Ok(PlanResponse {
        change: Some(change),
        facts,
        warnings,
        ..PlanResponse::new(outputs(release, None), Some(provider_data))
    })
}
