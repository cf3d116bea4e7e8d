//! Repairs a merged object that the server rejects because fields kept from the live object conflict with the desired
//! fields.

use serde_json::Value as Json;

use super::path::{Cursor, Pattern, Step};

/// Returns the path of the list or map around each `refused` field, if its value in `merged` differs from that in
/// `desired`.
pub(crate) fn conflicts(refused: &[String], merged: &Json, desired: &Json) -> Vec<Pattern> {
    let around = |field: &String| {
        let mut steps = Pattern::parse(field).ok()?.0;
        let near_list =
            steps.iter().rposition(|step| matches!(step, Step::Index(_))).filter(|at| at + 2 >= steps.len());
        steps.truncate(near_list.or(steps.len().checked_sub(1)).filter(|length| *length >= 2)?);
        // Address list items by name, because the desired list may have a different order.
        let mut path = Pattern::default();
        for step in steps {
            let name = path.then(step.clone()).pick(merged).first()?["name"].as_str().map(str::to_owned);
            path = path.then(match (step, name) {
                (Step::Index(_), Some(name)) => Step::Item(vec![("name".into(), name)]),
                (step, _) => step,
            });
        }
        let (ours, theirs) = (path.pick(desired), path.pick(merged));
        (ours.len() == 1 && ours != theirs).then_some(path)
    };
    refused.iter().filter_map(around).collect()
}

/// Returns `object` with the value at each of `paths` replaced by the value in `desired`.
pub(crate) fn overwritten(object: &Json, desired: &Json, paths: &[Pattern]) -> Json {
    fn put(cursor: &Cursor, json: &mut Json, value: &Json) {
        match json {
            _ if cursor.covers(json) => *json = value.clone(),
            _ if cursor.is_exhausted() => {}
            Json::Object(map) => map.iter_mut().for_each(|(key, child)| put(&cursor.key(key), child, value)),
            Json::Array(items) => {
                items.iter_mut().enumerate().for_each(|(at, item)| put(&cursor.item(at, item), item, value))
            }
            _ => {}
        }
    }
    let mut object = object.clone();
    for path in paths {
        path.pick(desired).into_iter().for_each(|value| put(&Cursor::new([path]), &mut object, value));
    }
    object
}
