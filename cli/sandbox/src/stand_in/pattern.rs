//! Matches Kubernetes objects against the patterns in the rules of the sandbox's simulated operators.

/// Whether `value` contains everything in `pattern`. Each item of a pattern's list must match some item, in any order,
/// and a `*` in a string matches any text.
pub(super) fn matches(pattern: &serde_json::Value, value: &serde_json::Value) -> bool {
    use serde_json::Value::{Array, Object, String};
    match (pattern, value) {
        (Object(fields), Object(_)) => fields.iter().all(|(key, field)| matches(field, &value[key])),
        (Array(wanted), Array(items)) => wanted.iter().all(|want| items.iter().any(|item| matches(want, item))),
        (String(glob), String(text)) => match glob.split_once('*') {
            Some((start, end)) => text.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            None => glob == text,
        },
        _ => pattern == value,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pattern_is_a_part_of_the_value() {
        let value = json!({"name": "a-b", "env": [{"name": "X", "value": 1}, {"name": "Y", "value": 2}]});
        for pattern in [json!({}), json!({"name": "a-*"}), json!({"name": "*-b"}), json!({"env": [{"value": 2}]})] {
            assert!(matches(&pattern, &value), "{pattern}");
        }
        for pattern in [json!({"name": "a"}), json!({"name": "a-*-b"}), json!({"env": [{"name": "X", "value": 2}]})] {
            assert!(!matches(&pattern, &value), "{pattern}");
        }
    }
}
