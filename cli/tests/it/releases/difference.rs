//! An assertion that reports where two large JSON documents differ.

use std::collections::BTreeSet;

use serde_json::Value;

const MAX_SHOWN: usize = 20;

#[track_caller]
pub fn assert_same(what: &str, found: &Value, expected: &Value) {
    let mut lines = Vec::new();
    compare("", Some(found), Some(expected), &mut lines);
    let count = lines.len();
    lines.truncate(MAX_SHOWN);
    assert!(count == 0, "{what}: {count} differences\n{}", lines.join("\n"));
}

fn compare(path: &str, found: Option<&Value>, expected: Option<&Value>, lines: &mut Vec<String>) {
    match (found, expected) {
        _ if found == expected => {}
        (Some(Value::Object(found)), Some(Value::Object(expected))) => {
            for key in BTreeSet::from_iter(found.keys().chain(expected.keys())) {
                compare(&format!("{path} > {key}"), found.get(key), expected.get(key), lines);
            }
        }
        (Some(Value::Array(found)), Some(Value::Array(expected))) if found.len() == expected.len() => {
            for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
                compare(&format!("{path} > {index}"), Some(found), Some(expected), lines);
            }
        }
        (Some(Value::String(found)), Some(Value::String(expected))) if found.contains('\n') => {
            let same = found.split('\n').zip(expected.split('\n')).take_while(|(left, right)| left == right).count();
            let [found, expected] = [found, expected].map(|text| text.split('\n').nth(same).map(Value::from));
            lines.push(describe(&format!("{path} > line {}", same + 1), found.as_ref(), expected.as_ref()));
        }
        _ => lines.push(describe(path, found, expected)),
    }
}

fn describe(path: &str, found: Option<&Value>, expected: Option<&Value>) -> String {
    let [found, expected] = [found, expected].map(|value| value.map_or("nothing".to_owned(), Value::to_string));
    format!("{path}\n    found    {found:.1500}\n    expected {expected:.1500}")
}
