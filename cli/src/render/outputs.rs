//! Renders a stack's outputs. The state does not store the value of a secret output, so a placeholder is shown.

use std::collections::BTreeMap;

use console::style;
use egs_state::Output;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::escape;

type Outputs = BTreeMap<String, Output>;

pub fn text(outputs: &Outputs) -> String {
    let line = |(name, output): (&String, &Output)| {
        let value = match output {
            Output::Value(value) => plain(value),
            Output::Secret => "(secret)".to_owned(),
        };
        escape::line(&format!("{name} = {value}")) + "\n"
    };
    outputs.iter().map(line).collect()
}

/// Returns the "Outputs" section that ends an apply.
pub fn section(outputs: &Outputs) -> String {
    let lines: String = text(outputs).lines().map(|line| format!("  {line}\n")).collect();
    format!("\n{}\n{lines}", style("Outputs").bold())
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Output")]
pub struct OutputJson<'a> {
    secret: bool,
    /// The output's value, or null if it is secret.
    value: &'a Value,
}

pub fn described(outputs: &Outputs) -> BTreeMap<&str, OutputJson<'_>> {
    let described = outputs.iter().map(|(name, output)| match output {
        Output::Value(value) => (name.as_str(), OutputJson { secret: false, value }),
        Output::Secret => (name.as_str(), OutputJson { secret: true, value: &Value::Null }),
    });
    described.collect()
}

/// Returns one value without its name or quotes, for use in `$(egs output NAME)`.
pub fn bare(value: &Value) -> String {
    escape::lines(&plain(value)) + "\n"
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| escape::json(&value.to_string()), str::to_owned)
}
