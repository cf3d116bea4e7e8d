//! Infers the type of an unquoted scalar, by the YAML 1.1 rules that Helm and kubectl follow.

use serde_json::{Number, Value as Json};

use crate::Value;

pub(crate) fn plain(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::NULL,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Value::from(true).written_as(text)
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Value::from(false).written_as(text)
        }
        _ => number(text).map_or_else(|| text.into(), |number| Value::from(Json::Number(number)).written_as(text)),
    }
}

/// Returns the text to which Helm converts a key that is a boolean or a number.
pub(super) fn key(value: &Value) -> Option<String> {
    match value.reveal() {
        Json::Number(number) if number.is_f64() => Some(as_go_prints(number.as_f64()? as f32)),
        typed @ (Json::Number(_) | Json::Bool(_)) => Some(typed.to_string()),
        _ => None,
    }
}

fn as_go_prints(number: f32) -> String {
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((_, -4..6)) => number.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => scientific.replace("inf", ".inf"),
    }
}

fn number(text: &str) -> Option<Number> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) || text.starts_with("._") {
        return None;
    }
    let text = text.replace('_', "");
    let decimal = || text.chars().all(|character| character.is_ascii_digit() || "+-.eE".contains(character));
    integer(&text).or_else(|| Number::from_f64(text.parse().ok().filter(|_| decimal())?))
}

fn integer(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    if text.starts_with('-') { Some(0i64.checked_sub_unsigned(magnitude)?.into()) } else { Some(magnitude.into()) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::plain;

    #[test]
    fn scalars_have_the_types_that_helm_gives_them() {
        let cases = [
            ("yes", json!(true)),
            ("Off", json!(false)),
            ("tRue", json!("tRue")),
            ("0755", json!(493)),
            ("0x1F", json!(31)),
            ("089", json!(89.0)),
            ("1_000", json!(1000)),
            ("-3", json!(-3)),
            ("1.10", json!(1.1)),
            ("1e3", json!(1000.0)),
            ("1.17.2", json!("1.17.2")),
            ("10Gi", json!("10Gi")),
            ("-inf", json!("-inf")),
            ("2026-01-02", json!("2026-01-02")),
            ("~", json!(null)),
        ];
        for (text, expected) in cases {
            assert_eq!(plain(text).reveal(), expected, "{text}");
        }
    }

    #[test]
    fn a_number_remembers_its_spelling() {
        assert_eq!(plain("1.10").to_text().as_deref(), Some("1.10"));
    }
}
