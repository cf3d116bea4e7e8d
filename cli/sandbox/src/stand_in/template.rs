//! Fills in the `${dotted.path}` references in the rules of the sandbox's simulated operators. `scope` is the JSON
//! value in which paths are looked up.

use serde_json::{Map, Value};

use super::rule::Object;

const EACH: &str = "$each";

/// Returns the object with its references filled in, or `None` if any of them has no value yet.
pub(super) fn fill(object: &Object, scope: &Value) -> Option<Object> {
    Some(Object { kind: object.kind.clone(), fields: fill_value(&object.fields, scope)? })
}

pub(super) fn look_up<'a>(path: &str, scope: &'a Value) -> Option<&'a Value> {
    path.split('.').try_fold(scope, |value, key| value.get(key))
}

/// Fills in the references in a value. A string that is exactly one reference takes the type of the referenced value.
pub(super) fn fill_value(value: &Value, scope: &Value) -> Option<Value> {
    let alone =
        value.as_str().and_then(|text| text.strip_prefix("${")?.strip_suffix('}')).filter(|path| !path.contains('}'));
    match value {
        _ if let Some(path) = alone => look_up(path, scope).filter(|found| !found.is_null()).cloned(),
        Value::String(text) => fill_text(text, scope).map(Value::String),
        Value::Array(items) => items.iter().map(|item| fill_value(item, scope)).collect(),
        Value::Object(fields) if fields.contains_key(EACH) => fill_each(fields, scope),
        Value::Object(fields) => fields.iter().map(|(key, field)| Some((key, fill_value(field, scope)?))).collect(),
        _ => Some(value.clone()),
    }
}

/// Expands a map with an [`EACH`] key into a list, which repeats the map's other fields for each item at that path.
fn fill_each(fields: &Map<String, Value>, scope: &Value) -> Option<Value> {
    let (mut template, mut scope) = (fields.clone(), scope.clone());
    let items = look_up(template.remove(EACH)?.as_str()?, &scope)?.as_array()?.clone();
    let template = Value::Object(template);
    let fill = |item| {
        scope["item"] = item;
        fill_value(&template, &scope)
    };
    items.into_iter().map(fill).collect()
}

pub(super) fn fill_text(mut text: &str, scope: &Value) -> Option<String> {
    let mut filled = String::new();
    while let Some((before, reference)) = text.split_once("${") {
        let (path, after) = reference.split_once('}')?;
        filled.extend([before, look_up(path, scope)?.as_str()?]);
        text = after;
    }
    Some(filled + text)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn references_are_filled_once_and_a_missing_one_gives_nothing() {
        let scope = json!({"a": {"b": "${c}"}, "c": "z"});
        assert_eq!(fill_value(&json!({"x": ["${a.b}-${c}!", 1]}), &scope), Some(json!({"x": ["${c}-z!", 1]})));
        assert_eq!(fill_value(&json!(["${a.missing}"]), &scope), None);
        let listed = fill_value(&json!({"$each": "list", "name": "${item}"}), &json!({"list": ["a", "b"]}));
        assert_eq!(listed, Some(json!([{"name": "a"}, {"name": "b"}])));
    }
}
