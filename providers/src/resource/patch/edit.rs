//! What a patch does to one object, field by field, and how to take it back.

use egs_state::Object;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::object::with_plain_data;

type Path = Vec<String>;

#[derive(Clone, Serialize, Deserialize)]
struct Field {
    path: Path,
    /// Null is absence, here as in a merge patch.
    before: Json,
    set: Json,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Edit {
    pub object: Object,
    /// An object recreated under the same name holds nothing of ours.
    uid: String,
    fields: Vec<Field>,
}

fn uid(live: &Json) -> &str {
    live["metadata"]["uid"].as_str().unwrap_or_default()
}

fn at<'a>(json: &'a Json, path: &[String]) -> &'a Json {
    path.iter().fold(json, |json, step| &json[step])
}

/// Whether `live` is what was `set`, but for the defaults that the server adds to the items of a list.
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

/// Where a merge patch sets something.
pub(super) fn paths(patch: &Json) -> Vec<Path> {
    let mut found = Vec::new();
    leaves(patch, &mut Vec::new(), &mut found);
    found.into_iter().map(|(path, _)| path).collect()
}

/// `None` if it would be empty.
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
    /// The edit that gives `live` these fields, and the merge patch that does so, if any is needed. Fields that `earlier`
    /// set keep their first `before`, or are withdrawn if no longer wanted.
    pub fn new(object: Object, live: &Json, wanted: &Json, earlier: Option<&Edit>) -> (Edit, Option<Json>) {
        let earlier = earlier.filter(|earlier| earlier.uid == uid(live)).map_or(&[][..], |earlier| &earlier.fields);
        let mut found = Vec::new();
        leaves(&with_plain_data(&object, wanted.clone()), &mut Vec::new(), &mut found);
        let field = |(path, set): (Path, Json)| {
            let before = earlier.iter().find(|old| old.path == path).map_or(at(live, &path), |old| &old.before).clone();
            Field { path, before, set }
        };
        let fields: Vec<Field> = found.into_iter().map(field).collect();
        let dropped = earlier.iter().filter(|old| fields.iter().all(|field| field.path != old.path));
        // A new value is compared whole, since it may be meant to take a key out of an item.
        let is_set = |field: &&Field| match earlier.iter().any(|old| old.path == field.path && old.set == field.set) {
            true => still_holds(at(live, &field.path), &field.set),
            false => *at(live, &field.path) == field.set,
        };
        let sets = fields.iter().filter(|field| !is_set(field)).map(|field| (&field.path, &field.set));
        let patch = merge_patch(restorations(dropped, live).chain(sets));
        (Edit { object, uid: uid(live).to_owned(), fields }, patch)
    }

    /// This edit, still able to withdraw what `earlier` set, for the record of a step that may be cut short.
    pub fn remembering(mut self, earlier: Option<&Edit>) -> Edit {
        let old = earlier
            .filter(|earlier| earlier.uid == self.uid)
            .into_iter()
            .flat_map(|earlier| earlier.fields.iter().cloned());
        self.fields.extend(old);
        self
    }

    /// The merge patch that takes it back, if anything is left to take back.
    pub fn withdrawal(&self, live: &Json) -> Option<Json> {
        merge_patch(restorations(self.fields.iter().filter(|_| self.uid == uid(live)), live))
    }
}

/// A field that someone has changed since is theirs, and stays.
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
    fn withdrawal_restores_only_what_is_still_ours() {
        let object = crate::object::core("Node", None, "n");
        let wanted = labels(json!({"new": "1", "old": "2", "same": "3", "taken": "4"}));
        let (edit, patch) = Edit::new(object.clone(), &node(json!({"old": "x", "same": "3"})), &wanted, None);
        assert_eq!(patch, Some(labels(json!({"new": "1", "old": "2", "taken": "4"}))));

        let later = node(json!({"new": "1", "old": "2", "same": "3", "taken": "theirs"}));
        assert_eq!(edit.withdrawal(&later), Some(labels(json!({"new": null, "old": "x"}))));

        let (smaller, patch) = Edit::new(object, &later, &labels(json!({"old": "5"})), Some(&edit));
        assert_eq!(patch, Some(labels(json!({"new": null, "old": "5"}))));
        assert_eq!(smaller.withdrawal(&node(json!({"old": "5"}))), Some(labels(json!({"old": "x"}))));
    }
}
