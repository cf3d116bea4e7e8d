//! Helpers that read and remove keys in a tree of Helm values.

use egs_engine::Value;

pub(super) fn empty() -> Value {
    Value::map::<String>([])
}

/// Returns the string at `path`, unless it is absent or empty.
pub(super) fn text_at(values: &Value, path: &[&str]) -> Option<String> {
    path.iter().fold(values, |value, key| value.get(key)).to_text().filter(|text| !text.is_empty())
}

/// Returns `values` without the key at `path`. A null along the path is removed too, since it would override the value
/// that egs generates there.
pub(super) fn without(values: &Value, path: &[&str]) -> Value {
    let Some((first, rest)) = path.split_first().filter(|_| values.is_map()) else { return values.clone() };
    Value::map(values.entries().filter_map(|(key, value)| match key == *first {
        false => Some((key, value.clone())),
        true if rest.is_empty() || value.is_null() => None,
        true => Some((key, without(value, rest))),
    }))
}

/// Removes the key at `path` if its value is empty. Avesha's sample config writes `""` for a value that should be
/// generated.
pub(super) fn without_blank(values: &Value, path: &[&str]) -> Value {
    if text_at(values, path).is_some() { values.clone() } else { without(values, path) }
}
