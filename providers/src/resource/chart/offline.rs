//! Renders a chart without a cluster, for the commands that work offline, such as comparing two Git revisions.

use egs_engine::provider::{Failure, ResourceConfig};
use egs_engine::{Diagnostic, Value};
use serde_json::json;

use super::members::persists;
use super::preview::{Preview, Renderer};
use super::spec::{self, ChartSpec, Origin};
use super::summary::hook_effects;
use super::{facts, scrubbed, unused};
use crate::helm::{Helm, Package, Release, Rendered, Verb};
use crate::object::diff::{Masks, secret_texts};
use crate::object::{Desired, PLACEHOLDER, is_kept};
use crate::os::words::listed;
use crate::resource::input::{known_part, non_empty_text, text};
use crate::resource::offline::{
    ManifestOptions, Manifests, OfflineRender, RenderOptions, RenderedObject, Role, content_inputs, without_secrets,
};
use crate::resource::{RunContext, SECRET_PLACEHOLDER};

pub(super) fn without_login(config: &ResourceConfig) -> ResourceConfig {
    ResourceConfig {
        inputs: config.inputs.with("username", Value::NULL).with("password", Value::NULL),
        ..config.clone()
    }
}

/// Returns the chart's spec, or `None` if too many inputs are unknown. The repository login is a secret and so unknown
/// offline, but a cached chart needs no login.
pub(super) async fn spec(run: &RunContext, config: &ResourceConfig) -> Result<Option<ChartSpec>, Failure> {
    if let Some(spec) = ChartSpec::of(config)? {
        return Ok(Some(spec));
    }
    let Some(spec) = ChartSpec::of(&without_login(config))? else { return Ok(None) };
    let Origin::Remote(remote) = &spec.origin else { return Ok(Some(spec)) };
    Ok(run.lock.is_cached(&remote.subject()).await.then_some(spec))
}

/// Returns everything that determines the render: the chart's digest, the merged values and the flags.
pub(super) async fn render_inputs(run: &RunContext, config: &ResourceConfig) -> Result<Value, Failure> {
    let exact = ChartSpec::of(config)?;
    let is_exact = exact.is_some();
    let names_its_chart = ["chart", "repo"].iter().all(|field| config.inputs.get(field).is_known());
    let rough = if is_exact || !names_its_chart { None } else { ChartSpec::of(&known_part(&without_login(config)))? };
    let Some(spec) = exact.or(rough) else { return Ok(content_inputs(&config.inputs)) };
    let chart = match (spec.pin(run), &spec.origin) {
        (Some(pin), _) => pin.digest.to_string(),
        (None, Origin::Remote(remote)) if !is_exact => remote.subject().to_string(),
        (None, _) => spec.fingerprint(&*spec.package(run).await?),
    };
    let flags = json!([spec.flags.render, spec.flags.no_hooks]);
    let values = if config.inputs.get("values").is_unknown() { Value::list([spec.values]) } else { spec.values };
    Ok(Value::from(
        json!({"chart": chart, "crds": spec.creates_crds, "skip_crds": spec.skipped_crds, "helm_flags": flags, "mirror": spec.mirror}),
    )
    .with("values", values)
    .with("patches", config.inputs.get("patches").clone()))
}

pub(super) async fn render_offline(
    run: &RunContext,
    config: &ResourceConfig,
    render_options: RenderOptions,
) -> Result<OfflineRender, Failure> {
    let (inputs, release) = (&config.inputs, &spec::release(&config.inputs));
    let Some(spec) = &spec(run, config).await? else {
        let title = non_empty_text(inputs, "version").zip(text(inputs, "chart"));
        return Ok(OfflineRender {
            title: title.map(|(version, name)| egs_engine::mask_urls(&format!("chart {name} {version}"))),
            version: non_empty_text(inputs, "version").map(str::to_owned),
            ..OfflineRender::default()
        });
    };
    let (package, helm) = (&spec.package(run).await?, run.helm().await?);
    let offline = OfflineRender {
        title: Some(format!("chart {} {}", package.name, package.version)),
        version: Some(package.version.clone()),
        ..OfflineRender::default()
    };
    let RenderOptions { is_update: is_upgrade, is_shown } = render_options;
    let renderer = Renderer { is_shown, is_upgrade, ..renderer(helm, release, package, spec) };
    let preview = match renderer.mirrored().await.map_err(|error| scrubbed(error, spec)) {
        Ok(mirrored) => mirrored.preview,
        Err(error) if may_render_live(spec, package, error.message()) => {
            return Ok(OfflineRender { failure: Some(format!("it does not render offline: {error}")), ..offline });
        }
        Err(error) => return Err(error.help("correct the values or the chart").into()),
    };
    let mut input_warnings = check_patches(&preview.rendered, spec, package)?;
    input_warnings.extend(unused::warnings(run, config, &renderer, package, None).await);
    let facts = Some(facts(release, &preview.rendered));
    let Preview { rendered, masks, names, looks_up, notes: mut caveats, .. } = preview;
    caveats.extend(looks_up.then(|| "what the chart looks up is known only live, and finds nothing here".into()));
    caveats.extend(listed("rendered without asking for these APIs", Vec::from_iter(package.features.apis.clone())));

    let delete_hooks = hook_effects(&rendered.delete_hooks, Verb::Delete);
    let crd_role = if text(inputs, "crds") == Some("create") { Role::CreateOnly } else { Role::Kept };
    let crds = rendered
        .crds
        .into_iter()
        .filter(|crd| spec.creates_crds && !spec.skips(crd))
        .map(|crd| ((crd, crd_role), Masks::default()));
    let role = |desired: &Desired| if is_kept(&desired.body) { Role::Kept } else { Role::InRelease };
    let objects = rendered.objects.into_iter().map(|desired| (role(&desired), desired)).map(|(role, it)| (it, role));
    let all = objects
        .chain(rendered.hooks.into_iter().map(|hook| (Role::Hook(persists(&hook)), hook)).map(|(role, it)| (it, role)))
        .zip(masks);
    let rendered_object = |((mut desired, role), masks): ((Desired, Role), Masks)| {
        desired.object.name = names.get(&desired.object).unwrap_or(&desired.object.name).clone();
        RenderedObject { desired, masks, role }
    };
    Ok(OfflineRender {
        rendered_objects: Some(crds.chain(all).map(rendered_object).collect()),
        delete_hooks,
        caveats,
        input_warnings,
        facts,
        looks_up,
        ..offline
    })
}

/// Returns the objects of an install, plus those that only an upgrade or an uninstall adds.
pub(super) async fn objects(run: &RunContext, config: &ResourceConfig) -> Result<Option<Vec<Desired>>, Failure> {
    let Some(spec) = &spec(run, config).await? else { return Ok(None) };
    let (release, package, helm) = (spec::release(&config.inputs), spec.package(run).await?, run.helm().await?);
    let (release, package) = (&release, &package);
    let render =
        async |is_upgrade| Renderer { is_upgrade, ..renderer(helm, release, package, spec) }.first_render().await;
    let (install, upgrade) = tokio::join!(render(false), render(true));
    let unrendered = |error| scrubbed(error, spec).within("it does not render offline");
    let install = install.map_err(unrendered)?;
    check_patches(&install, spec, package)?;
    let Rendered { mut crds, objects, hooks, delete_hooks, rollback_hooks, .. } = install;
    crds.retain(|crd| spec.creates_crds && !spec.skips(crd));
    // A failed upgrade render is ignored, since the templates may require objects that the install creates.
    let (mut all, upgrade) = ([crds, objects, hooks].concat(), upgrade.unwrap_or_default());
    for later in [upgrade.objects, upgrade.hooks, delete_hooks, rollback_hooks].concat() {
        all.extend(all.iter().all(|known| known.object != later.object).then_some(later));
    }
    Ok(Some(all))
}

/// Returns what `helm template --include-crds --skip-tests` would print, after the patches and the mirror.
pub(super) async fn manifests(
    run: &RunContext,
    config: &ResourceConfig,
    options: &ManifestOptions,
) -> Result<Manifests, Failure> {
    let Some(mut spec) = spec(run, config).await? else { return Ok(Manifests::unknown()) };
    let secret_texts = secret_texts(&spec.secrets());
    if options.masks_secrets {
        spec.values = without_secrets(&spec.values);
    }
    spec.flags.client.extend(options.kube_version.iter().map(|version| format!("--kube-version={version}")));
    spec.flags.client.extend(options.api_versions.iter().map(|version| format!("--api-versions={version}")));
    let (release, package, helm) = (spec::release(&config.inputs), spec.package(run).await?, run.helm().await?);
    let renderer = renderer(helm, &release, &package, &spec);
    let rendered = match renderer.mirrored_objects().await.map_err(|error| scrubbed(error, &spec)) {
        Ok(rendered) => rendered,
        Err(error)
            if may_render_live(&spec, &package, error.message())
                || spec.values_for_helm().contains(SECRET_PLACEHOLDER) =>
        {
            let help = "it may need a cluster, or a secret that only `egs render --reveal` reads";
            return Ok(Manifests {
                objects: Err(error.within("it does not render offline").help(help)),
                ..Manifests::unknown()
            });
        }
        Err(error) => return Err(error.help("correct the values or the chart").into()),
    };
    let mut warnings = check_patches(&rendered, &spec, &package)?;
    if options.checks_values {
        warnings.extend(unused::warnings(run, config, &renderer, &package, None).await);
    }
    let Rendered { mut crds, objects, hooks, other_hooks, .. } = rendered;
    crds.retain(|crd| spec.creates_crds && !spec.skips(crd));
    Ok(Manifests {
        objects: Ok([crds, objects, hooks, other_hooks].into_iter().flatten().collect()),
        secret_texts,
        warnings,
    })
}

fn renderer<'a>(helm: &'a Helm, release: &'a Release, package: &'a Package, spec: &'a ChartSpec) -> Renderer<'a> {
    let patches = &spec.patches;
    Renderer {
        helm,
        api: None,
        changing_facts: &[],
        is_shown: false,
        release,
        package,
        spec,
        patches,
        is_upgrade: false,
    }
}

/// Fails if a patch does not apply. If it only lacks a target that the chart might render on a cluster, that is a
/// warning.
fn check_patches(rendered: &Rendered, spec: &ChartSpec, package: &Package) -> Result<Vec<Failure>, Failure> {
    let (outcome, features) = (&rendered.patch_outcome, &package.features);
    let asks_the_cluster = features.looks_up || features.uses_other_apis || !features.apis.is_empty();
    let (errors, unmatched) = (outcome.errors(&spec.patches), outcome.unmatched(&spec.patches));
    let fatal = errors.into_iter().chain(unmatched.iter().filter(|_| !asks_the_cluster).cloned()).next();
    let as_warning = |mut failure: Failure| {
        let warning = Diagnostic::warning(format!("{} without a cluster", failure.diagnostic));
        failure.diagnostic = failure.diagnostic.help_text().into_iter().fold(warning, Diagnostic::help);
        failure
    };
    fatal.map_or_else(|| Ok(unmatched.into_iter().map(as_warning).collect()), Err)
}

/// Whether a chart that fails to render offline might still render with a cluster and its final values. A template that
/// does not parse fails with any values.
fn may_render_live(spec: &ChartSpec, package: &Package, error: &str) -> bool {
    let has_placeholders = !spec.is_known() || spec.values_for_helm().contains(PLACEHOLDER);
    (has_placeholders && !error.contains("parse error at")) || package.is_cluster_check_error(error)
}
