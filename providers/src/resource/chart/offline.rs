//! A release as its chart renders with no cluster.

use egs_engine::Value;
use egs_engine::provider::{Draft, Failure};
use serde_json::json;

use super::compare::hook_effects;
use super::members::persists;
use super::preview::{Preview, Renderer};
use super::wish::{self, Origin, Wish};
use super::{facts, scrubbed};
use crate::helm::{Package, Rendered, Verb};
use crate::object::diff::Masks;
use crate::object::{Desired, PLACEHOLDER, is_kept};
use crate::os::words::listed;
use crate::resource::Host;
use crate::resource::input::{filled, known_part, text};
use crate::resource::portrait::{Figure, Portrait, Role, Sitting, shaping_inputs};

pub(super) fn without_login(draft: &Draft) -> Draft {
    Draft { inputs: draft.inputs.with("username", Value::NULL).with("password", Value::NULL), ..draft.clone() }
}

/// A login is a secret, and so unknown. The cache may hold the chart all the same.
pub(super) async fn wish(host: &Host, draft: &Draft) -> Result<Option<Wish>, Failure> {
    if let Some(wish) = Wish::of(draft)? {
        return Ok(Some(wish));
    }
    let Some(wish) = Wish::of(&without_login(draft))? else { return Ok(None) };
    let Origin::Remote(remote) = &wish.origin else { return Ok(Some(wish)) };
    Ok(host.lock.is_cached(&remote.subject()).await.then_some(wish))
}

pub(super) async fn essence(host: &Host, draft: &Draft) -> Result<Value, Failure> {
    let exact = Wish::of(draft)?;
    let is_exact = exact.is_some();
    let names_its_chart = ["chart", "repo"].iter().all(|field| draft.inputs.get(field).is_known());
    let rough = if is_exact || !names_its_chart { None } else { Wish::of(&known_part(&without_login(draft)))? };
    let Some(wish) = exact.or(rough) else { return Ok(shaping_inputs(&draft.inputs)) };
    let chart = match (wish.pinned(host), &wish.origin) {
        (Some(pinned), _) => pinned,
        (None, Origin::Remote(remote)) if !is_exact => remote.subject().to_string(),
        (None, _) => wish.fingerprint(&*wish.package(host).await?),
    };
    let flags = json!([wish.flags.render, wish.flags.no_hooks]);
    let values = if draft.inputs.get("values").is_unknown() { Value::list([wish.values]) } else { wish.values };
    Ok(Value::from(
        json!({"chart": chart, "crds": wish.creates_crds, "skip_crds": wish.skipped_crds, "helm_flags": flags, "mirror": wish.mirror}),
    )
    .with("values", values))
}

pub(super) async fn portray(host: &Host, draft: &Draft, sitting: Sitting) -> Result<Portrait, Failure> {
    let (inputs, release) = (&draft.inputs, &wish::release(&draft.inputs));
    let Some(wish) = &wish(host, draft).await? else {
        let title = filled(inputs, "version").zip(text(inputs, "chart"));
        return Ok(Portrait {
            title: title.map(|(version, name)| egs_engine::mask_urls(&format!("chart {name} {version}"))),
            ..Portrait::default()
        });
    };
    let (package, helm) = (&wish.package(host).await?, host.helm().await?);
    let portrait =
        Portrait { title: Some(format!("chart {} {}", package.name, package.version)), ..Portrait::default() };
    let Sitting { is_update: is_upgrade, is_shown } = sitting;
    let renderer = Renderer { helm, api: None, coming: &[], is_shown, release, package, wish, is_upgrade };
    let preview = match renderer.mirrored().await.map_err(|error| scrubbed(error, wish)) {
        Ok(mirrored) => mirrored.preview,
        Err(error) if may_render_live(wish, package, error.message()) => {
            return Ok(Portrait { failure: Some(format!("it does not render offline: {error}")), ..portrait });
        }
        Err(error) => return Err(error.help("correct the values or the chart").into()),
    };
    let facts = Some(facts(release, &preview.rendered));
    let Preview { rendered, masks, names, looks_up, notes: mut caveats, .. } = preview;
    caveats.extend(looks_up.then(|| "what the chart looks up is known only live, and finds nothing here".into()));
    caveats.extend(listed("rendered without asking for these APIs", Vec::from_iter(package.habits.apis.clone())));

    let farewell = hook_effects(&rendered.delete_hooks, Verb::Delete);
    let crd_role = if text(inputs, "crds") == Some("create") { Role::Seed } else { Role::Lasting };
    let crds = rendered
        .crds
        .into_iter()
        .filter(|crd| wish.creates_crds && !wish.skips(crd))
        .map(|crd| ((crd, crd_role), Masks::default()));
    let role = |desired: &Desired| if is_kept(&desired.body) { Role::Lasting } else { Role::Released };
    let objects = rendered.objects.into_iter().map(|desired| (role(&desired), desired)).map(|(role, it)| (it, role));
    let all = objects
        .chain(rendered.hooks.into_iter().map(|hook| (Role::Hook(persists(&hook)), hook)).map(|(role, it)| (it, role)))
        .zip(masks);
    let figure = |((mut desired, role), masks): ((Desired, Role), Masks)| {
        desired.object.name = names.get(&desired.object).unwrap_or(&desired.object.name).clone();
        Figure { desired, masks, role }
    };
    Ok(Portrait {
        figures: Some(crds.chain(all).map(figure).collect()),
        farewell,
        caveats,
        facts,
        looks_up,
        ..portrait
    })
}

/// Those of an install, and what an upgrade and an uninstall add.
pub(super) async fn objects(host: &Host, draft: &Draft) -> Result<Option<Vec<Desired>>, Failure> {
    let Some(wish) = &wish(host, draft).await? else { return Ok(None) };
    let (release, package, helm) = (wish::release(&draft.inputs), wish.package(host).await?, host.helm().await?);
    let (release, package) = (&release, &package);
    let render = async |is_upgrade| {
        Renderer { helm, api: None, coming: &[], is_shown: false, release, package, wish, is_upgrade }
            .first_render()
            .await
    };
    let (install, upgrade) = tokio::join!(render(false), render(true));
    let unrendered = |error| scrubbed(error, wish).within("it does not render offline");
    let Rendered { mut crds, objects, hooks, delete_hooks, .. } = install.map_err(unrendered)?;
    crds.retain(|crd| wish.creates_crds && !wish.skips(crd));
    // An upgrade may insist on finding what the install has made.
    let (mut all, upgrade) = ([crds, objects, hooks].concat(), upgrade.unwrap_or_default());
    for later in [upgrade.objects, upgrade.hooks, delete_hooks].concat() {
        all.extend(all.iter().all(|known| known.object != later.object).then_some(later));
    }
    Ok(Some(all))
}

/// A template that does not parse is wrong whatever the values are.
fn may_render_live(wish: &Wish, package: &Package, error: &str) -> bool {
    let has_stand_ins = !wish.values.is_known() || wish.values_for_helm().contains(PLACEHOLDER);
    (has_stand_ins && !error.contains("parse error at")) || package.blames_the_cluster(error)
}
