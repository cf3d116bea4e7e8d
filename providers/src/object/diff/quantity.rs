//! Compares Kubernetes quantities by amount, because the server normalises them: `1000m` is stored as `1`.

use std::collections::VecDeque;

use serde_json::Value as Json;

/// The maps whose values are quantities. `FIELDS` lists single quantities. Anywhere else, `1000m` is plain text.
const MAPS: [&str; 10] =
    ["requests", "limits", "hard", "capacity", "max", "min", "default", "defaultRequest", "overhead", "podFixed"];
const FIELDS: [&str; 4] = ["sizeLimit", "divisor", "averageValue", "storage"];

/// Whether two values of the field `parent.key` are equivalent.
pub(crate) fn is_same(parent: &str, key: &str, a: &Json, b: &Json) -> bool {
    if let (Json::Number(a), Json::Number(b)) = (a, b) {
        return a == b || ((a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64());
    }
    a == b || (is_quantity(parent, key) && nanos(a).is_some() && nanos(a) == nanos(b))
}

fn is_quantity(parent: &str, key: &str) -> bool {
    let is_free_text = matches!(parent, "data" | "labels" | "annotations" | "parameters");
    MAPS.contains(&parent) || (FIELDS.contains(&key) && !is_free_text)
}

/// Returns the path and the value of each quantity in `body` that does not parse. The API server rejects such an object
/// without naming either.
pub(crate) fn invalid_quantities(body: &Json) -> Vec<(String, &Json)> {
    let (mut invalid, mut queue) = (Vec::new(), VecDeque::from([(String::new(), "", body)]));
    while let Some((path, parent, json)) = queue.pop_front() {
        for (index, item) in json.as_array().into_iter().flatten().enumerate() {
            let label = item["name"].as_str().map_or_else(|| index.to_string(), |name| format!("name={name}"));
            queue.push_back((format!("{path}[{label}]"), "", item));
        }
        for (key, value) in json.as_object().into_iter().flatten() {
            let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            if is_quantity(parent, key) && (value.is_string() || value.is_boolean()) && nanos(value).is_none() {
                invalid.push((path, value));
            } else {
                queue.push_back((path, key, value));
            }
        }
    }
    invalid
}

/// Parses a quantity into billionths of its unit. Returns `None` if it is invalid, too precise or too large.
pub(crate) fn nanos(value: &Json) -> Option<i128> {
    let text = value.as_str().map(str::to_owned).or_else(|| Some(value.as_number()?.to_string()))?;
    let (number, suffix) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().zip(1..).find(|(name, _)| **name == suffix);
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().zip(-3..).find(|(name, _)| **name == suffix);
    let (factor, exponent): (i128, i32) = match (binary, decimal) {
        (Some((_, power)), _) => (1024i128.pow(power), 0),
        (_, Some((_, power))) => (1, 3 * power),
        _ => (1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
    };
    let digits = format!("{whole}{fraction}").parse::<i128>().ok()?.checked_mul(factor)?;
    let shift = exponent.checked_add(9)?.checked_sub(fraction.len().try_into().ok()?)?;
    let scale = 10i128.checked_pow(shift.unsigned_abs())?;
    if shift < 0 { (digits % scale == 0).then(|| digits / scale) } else { digits.checked_mul(scale) }
}
