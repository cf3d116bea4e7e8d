//! Computes locally the result of writing a desired object over a live one. As in a three-way merge, fields that others
//! added stay, and fields that are no longer desired are removed.

use serde_json::{Map, Value as Json};

use super::defaults::{is_default, is_selector, is_stored_empty, is_strategy};
use super::owners::{ListType, Owners};
use super::quantity::is_same;

/// The source that tells which fields the previous write set.
#[derive(Clone, Copy)]
pub(crate) enum PriorState<'a> {
    /// The body of the previous write, as in client-side apply.
    Body(&'a Json),
    /// The managed fields of this field manager, as in server-side apply.
    Fields(&'a str),
}

/// How far the merge imitates the server's defaulting and admission.
#[derive(Clone, Copy)]
pub(crate) enum MergeMode<'a> {
    /// No imitation. The result is meant to be sent to the server, which fills in the defaults again.
    Exact,
    /// Predicts what the server would store: defaults stay, and empty values that the server omits are not added.
    Predicted,
    /// Like `Predicted`, but also keeps the live value of each field that this manager still owns, even if admission
    /// has mutated it.
    TrustOwned(&'a str),
}

pub(crate) fn merged(prior: PriorState, desired: &Json, live: &Json, mode: MergeMode) -> Json {
    let old = if let PriorState::Body(body) = prior { body } else { desired };
    Merge { prior, mode, is_within_atomic: false }.value(("", ""), old, desired, live, &Owners::of(live))
}

/// The parameters of the recursion in [`merged`].
#[derive(Clone, Copy)]
struct Merge<'a> {
    prior: PriorState<'a>,
    mode: MergeMode<'a>,
    /// Whether the current value is within an atomic map or list, which an apply replaces as a whole.
    is_within_atomic: bool,
}

impl Merge<'_> {
    fn is_exact(&self) -> bool {
        matches!(self.mode, MergeMode::Exact)
    }

    fn is_apply(&self) -> bool {
        matches!(self.prior, PriorState::Fields(_))
    }

    /// Merges one field. `keys` holds the key of the field's parent and the field's own key.
    fn value(&self, keys: (&str, &str), old: &Json, desired: &Json, live: &Json, owners: &Owners) -> Json {
        // A map that was written empty also looks atomic in the managed fields, whatever the server has put in it.
        let is_atomic = owners.is_whole() && (!is_empty(desired) || is_selector(keys.1));
        if is_atomic && !self.is_within_atomic && !self.is_exact() {
            return Merge { is_within_atomic: true, ..*self }.value(keys, old, desired, live, owners);
        }
        let is_replaced =
            |map: &Map<_, _>| owners.is_whole() && !is_strategy(keys.1) && (!map.is_empty() || self.is_apply());
        match (desired, live) {
            _ if matches!(self.mode, MergeMode::TrustOwned(name) if owners.is_whole() && owners.includes(name)) => {
                live.clone()
            }
            (Json::Object(map), _) if self.is_exact() && is_replaced(map) => without_nulls(desired),
            (Json::Object(desired), Json::Object(live)) => self.map(keys.1, old, desired, live, owners).into(),
            (Json::Array(desired), Json::Array(live)) => {
                self.list(keys, old.as_array().map_or(&[], Vec::as_slice), desired, live, owners).into()
            }
            _ if is_same(keys.0, keys.1, desired, live) => live.clone(),
            _ => without_nulls(desired),
        }
    }

    fn map(
        &self,
        name: &str,
        old: &Json,
        desired: &Map<String, Json>,
        live: &Map<String, Json>,
        owners: &Owners,
    ) -> Map<String, Json> {
        let mut result = Map::new();
        for (key, value) in live {
            let kept = match (desired.get(key), self.prior) {
                (None | Some(Json::Null), PriorState::Body(_)) => old[key].is_null().then(|| value.clone()),
                (None | Some(Json::Null), _) if self.is_within_atomic => is_default(key, value).then(|| value.clone()),
                (None | Some(Json::Null), PriorState::Fields(manager)) => {
                    self.without_owned_fields(manager, value, &owners.key(key))
                }
                (Some(desired), _) => Some(self.value((name, key), &old[key], desired, value, &owners.key(key))),
            };
            result.extend(kept.map(|kept| (key.clone(), kept)));
        }
        for (key, value) in desired.iter().filter(|(key, value)| !live.contains_key(*key) && !value.is_null()) {
            let is_text_map = matches!(name, "data" | "labels" | "annotations");
            let was_written = match self.prior {
                PriorState::Body(_) => old[key] == *value,
                // Server-side apply records ownership even of the fields that the server did not store.
                PriorState::Fields(manager) => owners.key(key).includes(manager),
            };
            if self.is_exact() || is_text_map || !(is_empty(value) && was_written && !is_stored_empty(key)) {
                result.insert(key.clone(), without_nulls(value));
            }
        }
        result
    }

    fn list(&self, keys: (&str, &str), old: &[Json], desired: &[Json], live: &[Json], owners: &Owners) -> Vec<Json> {
        let list_type = owners.list_type();
        let item = |old: Option<&Json>, desired: &Json, live: &Json| {
            self.value(keys, old.unwrap_or(&Json::Null), desired, live, &owners.item(live))
        };
        if let ListType::Position = list_type {
            if self.is_exact() || desired.len() != live.len() {
                return desired.iter().map(without_nulls).collect();
            }
            return (0..live.len()).map(|at| item(old.get(at), &desired[at], &live[at])).collect();
        }
        let (partners, olds) = (list_type.partners(desired, live), list_type.partners(desired, old));
        let own = |((desired, partner), was): ((&Json, &Option<usize>), Option<usize>)| match *partner {
            Some(at) => (Some(at), item(was.map(|was| &old[was]), desired, &live[at])),
            None => (None, without_nulls(desired)),
        };
        let mut result: Vec<(Option<usize>, Json)> = desired.iter().zip(&partners).zip(olds).map(own).collect();
        for (at, other) in live.iter().enumerate().filter(|(at, _)| !partners.contains(&Some(*at))) {
            let kept = match self.prior {
                PriorState::Body(_) => (!old.iter().any(|was| list_type.pairs(was, other))).then(|| other.clone()),
                PriorState::Fields(manager) => (!owners.item(other).is_only(manager)).then(|| other.clone()),
            };
            let after = result.iter().rposition(|(from, _)| from.is_some_and(|from| from < at));
            let position = after.map_or(0, |after| after + 1);
            result.splice(position..position, kept.map(|kept| (Some(at), kept)));
        }
        result.into_iter().map(|(_, item)| item).collect()
    }

    /// Returns what is left of `live` after removing the fields that only `manager` owns.
    fn without_owned_fields(&self, manager: &str, live: &Json, owners: &Owners) -> Option<Json> {
        let left = match live {
            _ if !owners.includes(manager) => return Some(live.clone()),
            // The defaults within the field, which no manager owns, are removed with it.
            _ if owners.is_only(manager) => return None,
            _ if owners.is_whole() => return Some(live.clone()),
            Json::Object(live) => self.map("", &Json::Null, &Map::new(), live, owners).into(),
            Json::Array(live) => self.list(("", ""), &[], &[], live, owners).into(),
            _ => live.clone(),
        };
        Some(left).filter(|left| !is_empty(left))
    }
}

/// Whether the value is a zero value, which built-in kinds omit when they are stored.
fn is_empty(value: &Json) -> bool {
    match value {
        Json::Object(map) => map.values().all(Json::is_null),
        Json::Array(items) => items.is_empty(),
        _ => value.is_null() || value == "" || value == 0 || value == false,
    }
}

fn without_nulls(value: &Json) -> Json {
    match value {
        Json::Object(map) => {
            map.iter().filter(|(_, child)| !child.is_null()).map(|(key, child)| (key, without_nulls(child))).collect()
        }
        Json::Array(items) => items.iter().map(without_nulls).collect(),
        _ => value.clone(),
    }
}

/// Returns the JSON merge patch that turns `from` into `to`.
pub(crate) fn merge_patch(from: &Json, to: &Json) -> Json {
    let (Json::Object(old), Json::Object(new)) = (from, to) else { return to.clone() };
    let dropped = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key, Json::Null));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    changed.map(|(key, value)| (key, merge_patch(&from[key], value))).chain(dropped).collect()
}
