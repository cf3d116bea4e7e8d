//! Finds the fields that egs leaves to other writers, such as autoscalers, and keeps their live values in a write.

use serde_json::Value as Json;

use super::owners::{Identity, Owners};
use super::path::{Cursor, Pattern, Step};

/// Returns `desired` with the live value in each field that `patterns` select.
pub(crate) fn spared(wanted: &Json, live: &Json, patterns: &[Pattern]) -> Json {
    spare(&Cursor::new(patterns), wanted, live, &Owners::of(live)).unwrap_or_default()
}

fn spare(cursor: &Cursor, wanted: &Json, live: &Json, owners: &Owners) -> Option<Json> {
    Some(match wanted {
        _ if cursor.covers(wanted) => return Some(live.clone()).filter(|live| !live.is_null()),
        _ if cursor.is_spent() => wanted.clone(),
        Json::Object(map) => {
            let entry = |(key, child): (&String, &Json)| {
                Some((key.clone(), spare(&cursor.key(key), child, &live[key], &owners.key(key))?))
            };
            map.iter().filter_map(entry).collect()
        }
        Json::Array(items) => {
            let others = live.as_array().map_or(&[][..], Vec::as_slice);
            let partners = match owners.identity() {
                Identity::Position => (0..items.len()).map(Some).collect(),
                identity => identity.partners(items, others),
            };
            let item = |(at, (item, partner)): (usize, (&Json, Option<usize>))| {
                let live = partner.and_then(|partner| others.get(partner));
                match (live, cursor.item(at, item)) {
                    (None, cursor) => (!cursor.covers(item)).then(|| item.clone()),
                    (Some(live), cursor) => spare(&cursor, item, live, &owners.item(live)),
                }
            };
            items.iter().zip(partners).enumerate().filter_map(item).collect()
        }
        _ => wanted.clone(),
    })
}

/// Returns the fields of `desired` that have a different value in `live` and that `filter` accepts.
pub(crate) fn disputed(wanted: &Json, live: &Json, judge: &Judge) -> Vec<Pattern> {
    let mut dispute = Dispute { judge, keys: Vec::new(), found: Vec::new() };
    dispute.walk(&Pattern::default(), wanted, live, &Owners::of(live));
    dispute.found
}

/// A predicate on a field, given the keys of its path, its desired value and its field managers.
type Judge<'a> = dyn Fn(&[&str], &Json, &Owners) -> bool + 'a;

/// Walks the desired and the live object, and collects the differing fields that the filter accepts.
struct Dispute<'a> {
    judge: &'a Judge<'a>,
    keys: Vec<&'a str>,
    found: Vec<Pattern>,
}

impl<'a> Dispute<'a> {
    fn walk(&mut self, path: &Pattern, wanted: &'a Json, live: &Json, owners: &Owners) {
        match (wanted, live, owners.identity()) {
            _ if wanted == live || live.is_null() => {}
            (Json::Object(map), Json::Object(_), _) if !owners.is_whole() => {
                for (key, child) in map {
                    self.keys.push(key);
                    self.walk(&path.then(Step::Key(key.clone())), child, &live[key], &owners.key(key));
                    self.keys.pop();
                }
            }
            (Json::Array(items), Json::Array(others), identity @ Identity::Keys(_)) => {
                for (at, partner) in identity.partners(items, others).into_iter().enumerate() {
                    let Some(other) = partner.map(|partner| &others[partner]) else { continue };
                    self.walk(&path.then(Step::Index(at)), &items[at], other, &owners.item(other));
                }
            }
            _ => self.found.extend((self.judge)(&self.keys, wanted, owners).then(|| path.clone())),
        }
    }
}
