//! Records which fields a `patch` resource sets on one object and what they held before, so that the patch can be
//! reverted.

use egs_state::Object;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::object::with_string_data_merged;

type Path = Vec<String>;

/// One patched field.
#[derive(Clone, Serialize, Deserialize)]
struct Field {
    path: Path,
    /// The value before the patch. As in a merge patch, null means that the field was absent.
    before: Json,
    set: Json,
}

/// The fields that a patch has set on one object.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Edit {
    pub object: Object,
    /// The UID of the patched object. An object that was recreated under the same name has none of the patched fields.
    uid: String,
    fields: Vec<Field>,
}

fn uid(live: &Json) -> &str {
    live["metadata"]["uid"].as_str().unwrap_or_default()
}

fn at<'a>(json: &'a Json, path: &[String]) -> &'a Json {
    path.iter().fold(json, |json, step| &json[step])
}

/// Whether `live` still equals `set`, ignoring the defaults that the server adds to list items.
fn still_holds(live: &Json, set: &Json) -> bool {
    match (live, set) {
        (Json::Array(live), Json::Array(set)) => {
            live.len() == set.len() && live.iter().zip(set).all(|(live, set)| still_holds(live, set))
        }
        (Json::Object(_), Json::Object(set)) => set.iter().all(|(key, set)| still_holds(&live[key], set)),
        _ => live == set,
    }
}

fn leaves(json: &Json, path: &mut Path, found: &mut Vec<(Path, Json)>) {
    let Json::Object(entries) = json else { return found.push((path.clone(), json.clone())) };
    for (key, child) in entries {
        path.push(key.clone());
        leaves(child, path, found);
        path.pop();
    }
}

/// Returns the paths of the fields that a merge patch sets.
pub(super) fn paths(patch: &Json) -> Vec<Path> {
    let mut found = Vec::new();
    leaves(patch, &mut Vec::new(), &mut found);
    found.into_iter().map(|(path, _)| path).collect()
}

/// Builds a merge patch that sets the fields. Returns `None` if there are none.
fn merge_patch<'a>(fields: impl Iterator<Item = (&'a Path, &'a Json)>) -> Option<Json> {
    let mut patch = Json::Null;
    for (path, value) in fields {
        let slot = path.iter().fold(&mut patch, |json, step| {
            if !json.is_object() {
                *json = Map::new().into();
            }
            &mut json[step]
        });
        *slot = value.clone();
    }
    patch.is_object().then_some(patch)
}

impl Edit {
    /// Returns the edit that sets the `wanted` fields on `live`, and the merge patch to send, if one is needed. Fields
    /// that `earlier` set keep their original `before` value, and are reverted if they are no longer wanted.
    pub fn new(object: Object, live: &Json, wanted: &Json, earlier: Option<&Edit>) -> (Edit, Option<Json>) {
        let earlier = earlier.filter(|earlier| earlier.uid == uid(live)).map_or(&[][..], |earlier| &earlier.fields);
        let mut found = Vec::new();
        leaves(&with_string_data_merged(&object, wanted.clone()), &mut Vec::new(), &mut found);
        let field = |(path, set): (Path, Json)| {
            let before = earlier.iter().find(|old| old.path == path).map_or(at(live, &path), |old| &old.before).clone();
            Field { path, before, set }
        };
        let fields: Vec<Field> = found.into_iter().map(field).collect();
        let dropped = earlier.iter().filter(|old| fields.iter().all(|field| field.path != old.path));
        // A new value must match exactly, since it may be meant to remove a key from a list item.
        let is_set = |field: &&Field| match earlier.iter().any(|old| old.path == field.path && old.set == field.set) {
            true => still_holds(at(live, &field.path), &field.set),
            false => *at(live, &field.path) == field.set,
        };
        let sets = fields.iter().filter(|field| !is_set(field)).map(|field| (&field.path, &field.set));
        let patch = merge_patch(restorations(dropped, live).chain(sets));
        (Edit { object, uid: uid(live).to_owned(), fields }, patch)
    }

    /// Adds the fields that `earlier` set, so that they can still be reverted if the step is interrupted.
    pub fn including(mut self, earlier: Option<&Edit>) -> Edit {
        let old = earlier
            .filter(|earlier| earlier.uid == self.uid)
            .into_iter()
            .flat_map(|earlier| earlier.fields.iter().cloned());
        self.fields.extend(old);
        self
    }

    /// Returns the merge patch that reverts this edit, or `None` if nothing is left to revert.
    pub fn revert_patch(&self, live: &Json) -> Option<Json> {
        merge_patch(restorations(self.fields.iter().filter(|_| self.uid == uid(live)), live))
    }
}

/// Returns the original values to restore. A field that someone else has changed since is left alone.
fn restorations<'a>(
    fields: impl Iterator<Item = &'a Field>,
    live: &'a Json,
) -> impl Iterator<Item = (&'a Path, &'a Json)> {
    fields
        .filter(|field| still_holds(at(live, &field.path), &field.set) && field.set != field.before)
        .map(|field| (&field.path, &field.before))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn node(labels: Json) -> Json {
        json!({"metadata": {"uid": "1", "labels": labels}})
    }

    fn labels(labels: Json) -> Json {
        json!({"metadata": {"labels": labels}})
    }

    #[test]
    fn reverting_restores_only_the_fields_that_nobody_else_has_changed() {
        let object = crate::object::core("Node", None, "n");
        let wanted = labels(json!({"new": "1", "old": "2", "same": "3", "taken": "4"}));
        let (edit, patch) = Edit::new(object.clone(), &node(json!({"old": "x", "same": "3"})), &wanted, None);
        assert_eq!(patch, Some(labels(json!({"new": "1", "old": "2", "taken": "4"}))));

        let later = node(json!({"new": "1", "old": "2", "same": "3", "taken": "theirs"}));
        assert_eq!(edit.revert_patch(&later), Some(labels(json!({"new": null, "old": "x"}))));

        let (smaller, patch) = Edit::new(object, &later, &labels(json!({"old": "5"})), Some(&edit));
        assert_eq!(patch, Some(labels(json!({"new": null, "old": "5"}))));
        assert_eq!(smaller.revert_patch(&node(json!({"old": "5"}))), Some(labels(json!({"old": "x"}))));
    }
}
