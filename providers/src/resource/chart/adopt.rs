//! Adopts an existing Helm release without upgrading it, if the config describes what is already installed.
//!
//! Many charts put a timestamp in their pod templates, so even an upgrade with no changes would restart the pods.

use std::collections::HashMap;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::provider::Failure;
use egs_engine::{Diagnostic, Value};
use egs_state::Object;
use serde_json::Value as Json;

use super::context::ReleaseContext;
use super::history::ReleaseHistory;
use super::preview::Preview;
use super::repair::{Adoption, Installed};
use super::tracked::Tracked;
use super::upgrade::{self, Upgrade};
use super::{baseline, facts, members, summary};
use crate::cluster::{get_metadata, rescope};
use crate::helm::{self, Event, Hook, LatestRevision, Mode, Record, RenderRequest, Rendered, Status, Verb};
use crate::object::diff::{self, Pattern, conflicting_fields, differing};
use crate::object::{self, Desired, ObjectKey};
use crate::resource::offline::changed_paths;
use crate::sync::is_a_person;

/// Returns the release as already installed if it matches the config, or `None` if it needs an upgrade.
pub(super) async fn without_upgrade(
    ctx: &ReleaseContext,
    latest: &LatestRevision,
    upgrade: &mut Upgrade,
) -> Result<Option<Installed>, Failure> {
    let ReleaseContext { cluster, request, release, spec, .. } = ctx;
    let is_renewed = request.replaces.as_ref().is_some_and(|old| old.identity == Some(release.to_string()));
    let Some(digest) = upgrade.digest.clone().filter(|_| latest.status == Status::Deployed && !is_renewed) else {
        return Ok(None);
    };
    let (api, Upgrade { package, preview, .. }) = (cluster.api()?, upgrade);
    let mut history = ReleaseHistory { record: Some(latest.record(api, release).await?), ..ReleaseHistory::default() };
    upgrade::rescope(ctx, preview, &mut history).await?;
    let Some(record) = history.record.filter(|record| record.chart_version == package.version) else { return Ok(None) };

    // The installed revision may have been rendered as an install, at another time, and with `lookup` finding nothing.
    // A second render under those conditions shows which fields depend on them.
    let values = spec.values_for_helm();
    let rendering = RenderRequest { shifts_time_zone: true, ..spec.rendering(release, package, &values) };
    let mut other =
        cluster.run.helm().await?.render_in_mode(Some(api), &rendering, Mode::ClientOnly).await.unwrap_or_default();
    let all = other.objects.iter_mut().chain(&mut other.hooks).chain(&mut other.delete_hooks);
    rescope(api, &[], all.map(|desired| &mut desired.object).collect()).await?;
    let mut changed = Vec::new();
    changed_paths(&Value::from(&record.values), &spec.values, "", &mut changed);
    if spec.flags.no_hooks {
        other.delete_hooks = members::hooks_for(&record, Verb::Delete);
    }
    if !matches_release_record(preview, &other, &record, changed.is_empty()) {
        return Ok(None);
    }

    let mut notes = summary::notes(spec, package, None);
    notes.push(format!("revision {} is what the config asks for, so it is not upgraded", record.revision));
    let (tracked, effective_inputs) =
        (tracked(ctx, preview, &record).await?, spec.effective_inputs(&request.config.inputs, package));
    let mut facts = facts(release, &preview.rendered);
    (facts.provided_early, facts.affected_by) = (Vec::new(), preview.affected_by.clone());
    let objects = record.objects.iter().map(|desired| desired.object.clone()).collect();
    let adoption =
        Adoption { record, tracked, crds: std::mem::take(&mut preview.rendered.crds), notes, effective_inputs };
    Ok(Some(Installed {
        digest,
        version: Some(package.version.clone()),
        objects,
        facts,
        warnings: spec.warnings(&request.config.inputs, package),
        adoption: Some(adoption),
    }))
}

/// Returns the key by which a rendered object is matched with a stored one. The key includes the hook events, since two
/// hooks for different events may share a name. A name that changes with each render is matched by its prefix.
fn key(desired: &Desired, preview: &Preview) -> (ObjectKey, Vec<Event>) {
    let Desired { object, .. } = desired;
    let has_same_prefix = |(drawn, name): &(&Object, &String)| {
        drawn.kind == object.kind && name.strip_suffix('*').is_some_and(|start| object.name.starts_with(start))
    };
    let is_fixed = preview.rendered.all().any(|it| it.object == *object) && !preview.names.contains_key(object);
    let name = preview.names.iter().filter(has_same_prefix).map(|(_, name)| name).filter(|_| !is_fixed).max();
    (ObjectKey { name: name.unwrap_or(&object.name).clone(), ..ObjectKey::of(object) }, Hook::of(desired).events)
}

fn by_key<'a>(all: impl Iterator<Item = &'a Desired>, preview: &Preview) -> HashMap<(ObjectKey, Vec<Event>), Json> {
    all.map(|it| (key(it, preview), object::with_string_data_merged(&it.object, it.body.clone()))).collect()
}

/// Whether the render equals the release record, apart from the fields that vary between renders. `other` is the second
/// render.
fn matches_release_record(preview: &Preview, other: &Rendered, record: &Record, has_same_values: bool) -> bool {
    let (rendered, stored) = (&preview.rendered, by_key(record.objects.iter().chain(&record.hooks), preview));
    let wanted = by_key(rendered.all().chain(&rendered.delete_hooks), preview);
    let others = by_key(other.all().chain(&other.delete_hooks), preview);
    let generated: HashMap<_, _> =
        rendered.all().zip(&preview.masks).map(|(it, masks)| (key(it, preview), &masks.generated)).collect();
    let is_stored = |(key, body): (&(ObjectKey, Vec<Event>), &Json)| {
        let Some(old) = stored.get(key) else { return false };
        let mut varying = others.get(key).map(|other| differing(body, other)).unwrap_or_default();
        varying.extend(generated.get(key).into_iter().copied().flatten().cloned());
        // A failed render marks every field as varying, which must not count as a match.
        varying.remove(&Pattern::every_value());
        varying.retain(|field| has_same_values || is_metadata_or_password(field, body));
        body == old || others.get(key) == Some(old) || diff::preserved(body, old, &Vec::from_iter(varying)) == *old
    };
    let is_wanted = |old: &Desired| [&wanted, &others].iter().any(|render| render.contains_key(&key(old, preview)));
    // The stored delete hooks must match too, since an uninstall would run them.
    wanted.iter().all(is_stored)
        && record.objects.iter().chain(&members::hooks_for(record, Verb::Delete)).all(is_wanted)
}

/// Whether a varying field is only a label, an annotation or a bare password. In any other field, the varying part
/// could hide a changed value.
fn is_metadata_or_password(field: &Pattern, body: &Json) -> bool {
    let path = field.to_string();
    let is_a_password = |text: &str| {
        STANDARD
            .decode(text)
            .is_ok_and(|bytes| !bytes.iter().any(|byte| byte.is_ascii_whitespace() || b":@,".contains(byte)))
    };
    let is_bare = |text| {
        ["metadata.annotations", "metadata.labels"].iter().any(|map| path.contains(map))
            || (body["kind"] == "Secret" && is_a_password(text))
    };
    field.pick(body).iter().all(|value| value.as_str().is_some_and(is_bare))
}

/// Builds the drift-detection data that an apply by egs would have stored, except for the stamps (the digests of each
/// live object's metadata).
async fn tracked(ctx: &ReleaseContext, preview: &Preview, record: &Record) -> Result<Tracked, Diagnostic> {
    let (api, mut tracked) = (ctx.cluster.api()?, Tracked::default());
    let hooks: Vec<Object> = members::persistent_hooks(record).map(|hook| hook.object.clone()).collect();
    let live_objects = get_metadata(api, &hooks).await?;
    tracked.hooks =
        hooks.into_iter().zip(live_objects).filter(|(_, live)| live.is_some()).map(|(hook, _)| hook).collect();
    tracked.expiring =
        record.objects.iter().filter(|desired| object::expires(desired)).map(|job| job.object.clone()).collect();
    tracked.record_leftovers(&record.objects, &record.hooks);
    for Desired { object, body } in record.objects.iter().chain(members::persistent_hooks(record)) {
        let plain = |body: &Json| object::with_string_data_merged(object, body.clone());
        let masked = match preview.rendered.all().zip(&preview.masks).find(|(it, _)| it.object == *object) {
            Some((rendered, masks)) => &masks.persistent() | &differing(&plain(body), &plain(&rendered.body)),
            None => [Pattern::every_value()].into(),
        };
        tracked.drift.mask(object, masked);
        if baseline::ran_post_hook_job(record) && !object::is_crd(object) {
            let live = api.get(object).await.map_err(|error| error.on("read", object))?.unwrap_or_default();
            let by_a_hook = |_: &[&str], _: &Json, owners: &diff::Owners| {
                // A Job may fill a hook's object using kubectl, and what it wrote may be the only copy.
                !owners.includes(members::MANAGER) && (helm::is_hook(body) || !owners.managers().any(is_a_person))
            };
            tracked.drift.set_hook_edits(object, conflicting_fields(&plain(body), &live, &by_a_hook));
        }
    }
    Ok(tracked)
}
