//! A release's objects as Helm writes them, and whose they are.

use std::sync::Arc;

use egs_engine::{Diagnostic, Value};
use egs_state::Object;
use serde_json::Value as Json;

use super::tracked::Tracked;
use crate::cluster::applying_stacks;
use crate::diff::{Masks, Pattern, former_secret_texts, secret_texts};
use crate::helm::{Head, Record, Release};
use crate::object::Desired;
use crate::place::Place;
use crate::sync::{History, Method, Presence, Target};
use crate::types::input::guarding_passwords;

/// Under any other, Helm 4's next upgrade would meet conflicts.
pub(super) const MANAGER: &str = "helm";
const NAME_MARK: &str = "meta.helm.sh/release-name";
const NAMESPACE_MARK: &str = "meta.helm.sh/release-namespace";

/// With the marks that Helm adds to each object of a release.
pub(super) fn marked(mut body: Json, release: &Release) -> Json {
    let marks = [
        ("labels", "app.kubernetes.io/managed-by", "Helm"),
        ("annotations", NAME_MARK, &release.name),
        ("annotations", NAMESPACE_MARK, &release.namespace),
    ];
    for (map, key, value) in marks {
        let map = &mut body["metadata"][map];
        if map.is_null() || map.is_object() {
            map[key] = value.into();
        }
    }
    body
}

pub(super) fn is_hook(desired: &Desired) -> bool {
    desired.body["metadata"]["annotations"]["helm.sh/hook"].is_string()
}

pub(super) fn events(hook: &Desired) -> &str {
    hook.body["metadata"]["annotations"]["helm.sh/hook"].as_str().unwrap_or_default()
}

pub(super) fn runs(hook: &Desired) -> bool {
    matches!(&*hook.object.kind, "Job" | "Pod")
}

fn policy(hook: &Desired) -> &str {
    hook.body["metadata"]["annotations"]["helm.sh/hook-delete-policy"].as_str().unwrap_or("before-hook-creation")
}

pub(super) fn persists(hook: &Desired) -> bool {
    !runs(hook) && !policy(hook).contains("hook-succeeded")
}

pub(super) fn lasting_hooks(record: &Record) -> impl Iterator<Item = &Desired> {
    record.hooks_run().filter(|hook| persists(hook))
}

/// Helm never deletes a CRD for a hook's sake.
pub(super) fn is_made_anew(hook: &Desired) -> bool {
    policy(hook).contains("before-hook-creation") && !crate::object::is_definition(&hook.object)
}

/// An object of a stored revision, for egs to restore.
pub(super) fn stored(desired: &Desired, release: &Release, record: &Record, masks: Masks, exists: bool) -> Target {
    let body = if is_hook(desired) { desired.body.clone() } else { marked(desired.body.clone(), release) };
    let method = if record.is_server_side { Method::Apply } else { Method::Patch };
    let presence = if exists { Presence::Ours } else { Presence::Absent };
    let target = Target::new(Desired { object: desired.object.clone(), body }, method, MANAGER, masks);
    Target { presence, history: History::Same, ..target }
}

/// From a record that does not say which fields are secret, none is shown.
pub(super) fn remembered_masks(tracked: Option<&Tracked>, object: &Object, texts: &Arc<Vec<String>>) -> Masks {
    let secret = tracked.map_or_else(|| [Pattern::every_value()].into(), |tracked| tracked.watch.masked(object));
    Masks { secret, texts: texts.clone(), ..Masks::default() }
}

/// Of the config's values and of a revision's, which someone else may have given.
pub(super) fn known_secrets(values: &Value, record: Option<&Record>) -> Arc<Vec<String>> {
    let stored = record.map_or(Value::NULL, |record| Value::from(&record.values));
    let values = guarding_passwords(values);
    Arc::new([secret_texts(&values), former_secret_texts(&guarding_passwords(&stored), &values)].concat())
}

pub(super) fn owner(live: &Json) -> Option<Release> {
    let mark = |name: &str| live["metadata"]["annotations"][name].as_str().map(str::to_owned);
    mark(NAME_MARK).zip(mark(NAMESPACE_MARK)).map(|(name, namespace)| Release { name, namespace })
}

/// How Helm will find an object that exists. `is_listed` says whether the release has it already.
pub(super) async fn presence(
    place: &Place,
    release: &Release,
    object: &Object,
    live: &Json,
    is_listed: bool,
) -> Result<Result<Presence, Diagnostic>, Diagnostic> {
    let error = match owner(live) {
        Some(owner) if owner == *release => return Ok(Ok(if is_listed { Presence::Ours } else { Presence::Adopted })),
        None if is_listed => return Ok(Ok(Presence::Ours)),
        // Another resource of this stack deletes it first, or else the engine finds that both own it.
        None if applying_stacks(live).any(|stack| stack == place.stack) => return Ok(Ok(Presence::Absent)),
        None => Diagnostic::error(format!("{object} exists, and is no part of the release {release}")).help(format!(
            "delete it, or hand it to Helm with the label app.kubernetes.io/managed-by=Helm and the annotations \
             {NAME_MARK}={} and {NAMESPACE_MARK}={}",
            release.name, release.namespace
        )),
        Some(owner) => {
            let stack = Head::read(place.api()?, &owner).await?.and_then(|head| head.stack);
            if !is_listed && stack.as_ref() == Some(&place.stack) && !super::compare::is_kept(live) {
                return Ok(Ok(Presence::Absent));
            }
            Diagnostic::error(format!("{object} belongs to the Helm release {owner}"))
                .help("take it out of one of the two releases, or give it another name")
        }
    };
    Ok(Err(error))
}
