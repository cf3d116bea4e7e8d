//! Reads an object's status conditions. A custom resource that has no rule of its own is judged by the standard
//! conditions `Ready`, `Reconciling` and `Stalled`.

use egs_engine::Value;
use serde_json::{Map, Value as Json, json};

use super::Readiness;
use crate::object::each;

pub(super) const OUTDATED: &str = "has a change that its controller has not seen";
/// The variables that a readiness expression may use.
pub(super) const NAMES: [&str; 2] = ["self", "conditions"];
const MAX_NAMED: usize = 3;

pub(super) fn readiness(live: &Json) -> Readiness {
    let all = by_type(live);
    let usual = || ["Stalled", "Reconciling", "Ready"].into_iter().filter_map(|name| Some((name, all.get(name)?)));
    let decisive = usual().find(|(name, condition)| (condition["status"] == "True") != (*name == "Ready"));
    match decisive {
        _ if usual().any(|(_, condition)| is_outdated(condition, live)) => Readiness::NotYet(OUTDATED.into()),
        Some((name @ "Stalled", condition)) => Readiness::Failed(format!("has failed ({})", describe(name, condition))),
        Some((name, condition)) => Readiness::NotYet(format!("is not ready ({})", describe(name, condition))),
        None => Readiness::Ready,
    }
}

/// Whether a CRD's schema allows conditions or `observedGeneration` in the status of its objects of `api_version`.
pub(crate) fn may_get_conditions(crd: &Json, api_version: &str) -> bool {
    let name = api_version.rsplit('/').next().unwrap_or_default();
    each(&crd["spec"]["versions"]).filter(|version| version["name"] == name).any(|version| {
        let root = &version["schema"]["openAPIV3Schema"];
        let (status, is_open) = (&root["properties"]["status"], "x-kubernetes-preserve-unknown-fields");
        let is_declared =
            ["conditions", "observedGeneration"].iter().any(|field| status["properties"][field].is_object());
        let may_hold_anything = status[is_open] == true || (status.is_null() && root[is_open] == true);
        is_declared || (may_hold_anything && version["subresources"]["status"].is_object())
    })
}

/// Whether a status or a condition has an `observedGeneration` that is older than the generation of `live`.
pub(super) fn is_outdated(status: &Json, live: &Json) -> bool {
    let observed = &status["observedGeneration"];
    let observed = observed.as_i64().or_else(|| observed.as_str()?.parse().ok());
    observed.zip(live["metadata"]["generation"].as_i64()).is_some_and(|(observed, generation)| observed < generation)
}

pub(super) fn find<'a>(live: &'a Json, name: &str) -> Option<&'a Json> {
    each(&live["status"]["conditions"]).find(|condition| condition["type"] == name)
}

/// Whether the condition of this type has the status `True`.
pub(super) fn holds(live: &Json, name: &str) -> bool {
    find(live, name).is_some_and(|condition| condition["status"] == "True")
}

/// Returns the conditions by type. Most kinds keep their conditions in a list, but a few use a map.
fn by_type(live: &Json) -> Map<String, Json> {
    let conditions = &live["status"]["conditions"];
    let listed = each(conditions).filter_map(|it| Some((it["type"].as_str()?.to_owned(), it.clone())));
    conditions.as_object().cloned().unwrap_or_else(|| listed.collect())
}

fn current(live: &Json) -> Map<String, Json> {
    by_type(live).into_iter().filter(|(_, condition)| !is_outdated(condition, live)).collect()
}

/// Returns the values of the variables in [`NAMES`].
pub(super) fn names(live: &Json) -> Value {
    json!({"self": live, "conditions": current(live)}).into()
}

/// Summarises `state` and the conditions in a few words. The conditions' messages are left out, because they may quote
/// a secret.
pub(super) fn summary(live: &Json, state: Option<String>) -> String {
    let mut conditions = Vec::from_iter(current(live));
    conditions.sort_by_key(|(_, condition)| condition["status"] == "True");
    let named = conditions.iter().take(MAX_NAMED).map(|(name, condition)| describe(name, condition));
    match Vec::from_iter(state.into_iter().chain(named)) {
        parts if !parts.is_empty() => format!(" ({})", parts.join(", ")),
        _ if !by_type(live).is_empty() => " (its conditions are from before its last change)".into(),
        _ if live["status"].is_null() => " (it has no status; check that its controller runs)".into(),
        _ => String::new(),
    }
}

fn describe(name: &str, condition: &Json) -> String {
    let status = condition["status"].as_str().map(|status| format!(" is {status}"));
    let reason = condition["reason"].as_str().filter(|it| !it.is_empty() && *it != name).map(|it| format!(": {it}"));
    format!("{name}{}{}", status.unwrap_or_default(), reason.unwrap_or_default())
}

/// Explains why a deleted object still exists, from its finalizers or a namespace's conditions.
pub(crate) fn why_still_there(live: &Json) -> String {
    let finalizers = Vec::from_iter(each(&live["metadata"]["finalizers"]).filter_map(Json::as_str));
    let held = each(&live["status"]["conditions"]).filter(|condition| {
        condition["status"] == "True" && condition["type"].as_str().is_some_and(|it| it.starts_with("Namespace"))
    });
    match Vec::from_iter(held.filter_map(|condition| condition["message"].as_str())) {
        messages if !messages.is_empty() => format!("is still there: {}", messages.join("; ")),
        _ if finalizers.is_empty() => "is still there".into(),
        _ => format!("is held by {}", finalizers.join(", ")),
    }
}
