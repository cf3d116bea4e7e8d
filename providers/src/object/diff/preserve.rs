//! Finds the fields that egs leaves to other writers, such as autoscalers, and keeps their live values in a write.

use serde_json::Value as Json;

use super::owners::{ListType, Owners};
use super::path::{Cursor, Pattern, Step};

/// Returns `desired` with the live value in each field that `patterns` select.
pub(crate) fn preserved(desired: &Json, live: &Json, patterns: &[Pattern]) -> Json {
    preserve(&Cursor::new(patterns), desired, live, &Owners::of(live)).unwrap_or_default()
}

fn preserve(cursor: &Cursor, desired: &Json, live: &Json, owners: &Owners) -> Option<Json> {
    Some(match desired {
        _ if cursor.covers(desired) => return Some(live.clone()).filter(|live| !live.is_null()),
        _ if cursor.is_exhausted() => desired.clone(),
        Json::Object(map) => {
            let entry = |(key, child): (&String, &Json)| {
                Some((key.clone(), preserve(&cursor.key(key), child, &live[key], &owners.key(key))?))
            };
            map.iter().filter_map(entry).collect()
        }
        Json::Array(items) => {
            let others = live.as_array().map_or(&[][..], Vec::as_slice);
            let partners = match owners.list_type() {
                ListType::Position => (0..items.len()).map(Some).collect(),
                list_type => list_type.partners(items, others),
            };
            let item = |(at, (item, partner)): (usize, (&Json, Option<usize>))| {
                let live = partner.and_then(|partner| others.get(partner));
                match (live, cursor.item(at, item)) {
                    (None, cursor) => (!cursor.covers(item)).then(|| item.clone()),
                    (Some(live), cursor) => preserve(&cursor, item, live, &owners.item(live)),
                }
            };
            items.iter().zip(partners).enumerate().filter_map(item).collect()
        }
        _ => desired.clone(),
    })
}

/// Returns the fields of `desired` that have a different value in `live` and that `filter` accepts.
pub(crate) fn conflicting_fields(desired: &Json, live: &Json, filter: &FieldFilter) -> Vec<Pattern> {
    let mut finder = ConflictFinder { filter, keys: Vec::new(), found: Vec::new() };
    finder.walk(&Pattern::default(), desired, live, &Owners::of(live));
    finder.found
}

/// A predicate on a field, given the keys of its path, its desired value and its field managers.
type FieldFilter<'a> = dyn Fn(&[&str], &Json, &Owners) -> bool + 'a;

/// Walks the desired and the live object, and collects the differing fields that the filter accepts.
struct ConflictFinder<'a> {
    filter: &'a FieldFilter<'a>,
    keys: Vec<&'a str>,
    found: Vec<Pattern>,
}

impl<'a> ConflictFinder<'a> {
    fn walk(&mut self, path: &Pattern, desired: &'a Json, live: &Json, owners: &Owners) {
        match (desired, live, owners.list_type()) {
            _ if desired == live || live.is_null() => {}
            (Json::Object(map), Json::Object(_), _) if !owners.is_whole() => {
                for (key, child) in map {
                    self.keys.push(key);
                    self.walk(&path.then(Step::Key(key.clone())), child, &live[key], &owners.key(key));
                    self.keys.pop();
                }
            }
            (Json::Array(items), Json::Array(others), list_type @ ListType::Keys(_)) => {
                for (at, partner) in list_type.partners(items, others).into_iter().enumerate() {
                    let Some(other) = partner.map(|partner| &others[partner]) else { continue };
                    self.walk(&path.then(Step::Index(at)), &items[at], other, &owners.item(other));
                }
            }
            _ => self.found.extend((self.filter)(&self.keys, desired, owners).then(|| path.clone())),
        }
    }
}
