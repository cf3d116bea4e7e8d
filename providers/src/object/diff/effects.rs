//! Finds the side effects of a change to an object, which the plan points out: pod restarts, new images, wider RBAC
//! access and rotated secrets.

use std::collections::BTreeMap;

use egs_engine::Action;
use egs_engine::provider::{DiffLine, Effect, EffectKind, ObjectChange};
use egs_state::Object;
use serde_json::Value as Json;

use super::access::added_access;
use super::mask::Masks;
use super::path::scalar_text;
use crate::object::{group, is_secret};
use crate::os::words::join_limited;

/// Whether the object is a workload that replaces its pods when its pod template changes.
pub(crate) fn has_rolling_updates(object: &Object) -> bool {
    group(&object.api_version) == "apps" && matches!(&*object.kind, "Deployment" | "StatefulSet" | "DaemonSet")
}

/// Returns the side effects of changing `live` into `after`. `live` is null for an object that is created.
pub(crate) fn effects(change: &ObjectChange, live: &Json, after: &Json, masks: &Masks) -> Vec<Effect> {
    let object = &change.object;
    let mut found = Vec::new();
    if group(&object.api_version) == "rbac.authorization.k8s.io" {
        found
            .extend(added_access(&masks.masked(live), &masks.masked(after)).map(|detail| (EffectKind::Access, detail)));
    }
    if !live.is_null() && !crate::object::is_crd(object) {
        let (old, new) = (images(&masks.masked(live)["spec"]), images(&masks.masked(after)["spec"]));
        for (name, image) in new.iter().filter(|(name, image)| old.get(*name) != Some(image)) {
            let was = old.get(name).map_or("(none)", String::as_str);
            found.push((EffectKind::Image, format!("{name}: {was} -> {image}")));
        }
        found.extend(restart(change, after).map(|detail| (EffectKind::Restart, detail)));
        found.extend(rotation(change).map(|detail| (EffectKind::Rotation, detail)));
    }
    if live.is_null() && change.drifted && !masks.generated.is_empty() && is_secret(&object.api_version, &object.kind) {
        found.push((EffectKind::Rotation, "it was deleted, and the chart generates its data again".into()));
    }
    found.into_iter().map(|(kind, detail)| Effect::new(kind, object.clone(), detail)).collect()
}

/// Returns a warning if the change removes fields from a CRD's schema, because the server then prunes them from the
/// custom resources.
pub(crate) fn lost_fields(change: &ObjectChange) -> Option<String> {
    let removals =
        change.diff.iter().filter(|field| field.lines.iter().all(|line| matches!(line, DiffLine::Removed(_))));
    let schema = removals.filter_map(|field| Some(field.path.split_once("openAPIV3Schema")?.1));
    let properties = schema.filter(|path| path.rsplit('.').nth(1) == Some("properties"));
    let names: Vec<String> = properties.map(|path| path.replace(".properties.", ".").split_off(1)).collect();
    (crate::object::is_crd(&change.object) && !names.is_empty()).then(|| {
        format!(
            "the CRD {} drops {}, so its objects lose what they hold there",
            change.object.name,
            join_limited(names, 4)
        )
    })
}

/// Returns the images in a spec by container name. The search covers any depth, because custom resources hold pod
/// templates too.
fn images(spec: &Json) -> BTreeMap<String, String> {
    fn gather(json: &Json, name: &str, found: &mut BTreeMap<String, String>) {
        if let Some(image) = json["image"].as_str() {
            found.insert(json.get("name").map_or_else(|| name.to_owned(), scalar_text), image.to_owned());
        }
        json.as_array().into_iter().flatten().for_each(|item| gather(item, name, found));
        json.as_object().into_iter().flatten().for_each(|(key, child)| gather(child, key, found));
    }
    let mut found = BTreeMap::new();
    gather(spec, "spec", &mut found);
    found
}

/// Whether the new value in a diff is one that the chart generates.
pub(crate) fn is_generated(lines: &[DiffLine]) -> bool {
    lines.iter().any(|line| matches!(line, DiffLine::Added(text) if text == super::mask::GENERATED))
}

/// Explains why the change restarts pods, if it does.
fn restart(change: &ObjectChange, after: &Json) -> Option<String> {
    let (object, spec) = (&change.object, &after["spec"]);
    let kind = (group(&object.api_version), object.kind.as_str());
    if change.action == Action::Replace {
        let runs_once = matches!(kind, ("batch", "Job") | ("", "Pod"));
        return (runs_once || has_rolling_updates(object)).then(|| {
            if runs_once { "it is replaced, and runs again" } else { "it is replaced: all its pods stop first" }.into()
        });
    }
    let template = if kind == ("", "Pod") { "spec.containers" } else { "spec.template." };
    let causes: Vec<_> = change.diff.iter().filter(|field| field.path.starts_with(template)).collect();
    if causes.is_empty() || spec["replicas"] == 0 || !(has_rolling_updates(object) || kind == ("", "Pod")) {
        return None;
    }
    let paths = causes.iter().map(|field| field.path.trim_start_matches("spec.template.").trim_start_matches("spec."));
    let paths = join_limited(paths.map(str::to_owned).collect(), 2);
    let why = match causes.iter().all(|field| is_generated(&field.lines)) {
        true => format!("only because the chart generates {paths} again"),
        false => format!("for {paths}"),
    };
    let is_held = spec["updateStrategy"]["type"] == "OnDelete" || spec["paused"] == true;
    Some(if is_held { format!("not until it is resumed or its pods are deleted; {why}") } else { why })
}

/// Names the keys of a Secret for which the chart generates new random values, if there are any.
fn rotation(change: &ObjectChange) -> Option<String> {
    let Object { api_version, kind, .. } = &change.object;
    let fields = change.diff.iter().filter(|field| field.path.starts_with("data") && is_generated(&field.lines));
    let paths: Vec<String> = fields.map(|field| field.path.clone()).collect();
    (is_secret(api_version, kind) && !paths.is_empty())
        .then(|| format!("the chart generates {} again", join_limited(paths, 4)))
}
