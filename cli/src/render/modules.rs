//! Renders `egs modules` as text: the list of built-in modules, or one module's inputs and outputs.

use egs_engine::{InputInfo, ModuleInfo};
use serde_json::Value as Json;

pub fn all(modules: &[ModuleInfo]) -> String {
    let width = modules.iter().map(|module| module.name.len()).max().unwrap_or_default();
    let lines = modules.iter().map(|module| format!("{:width$}  {}\n", module.name, module.description));
    String::from_iter(lines)
        + "\n`egs modules NAME` lists the inputs and outputs of one, and `--source` prints its YAML.\n"
}

pub fn one(module: &ModuleInfo) -> String {
    let width = module.inputs.iter().map(|input| input.name.len()).max().unwrap_or_default();
    let line = |input: &InputInfo| {
        let meaning = if input.description.is_empty() { String::new() } else { format!(". {}", input.description) };
        format!("  {:width$}  {}{meaning}\n", input.name, describe_input(input))
    };
    let outputs = if module.outputs.is_empty() { "none".to_owned() } else { module.outputs.join(", ") };
    let inputs = String::from_iter(module.inputs.iter().map(line));
    format!("{}: {}\n\nInputs\n{inputs}\nOutputs\n  {outputs}\n", module.name, module.description)
}

/// Describes an input's type, whether it is secret, and its default.
fn describe_input(input: &InputInfo) -> String {
    let kind = match (input.type_name, &input.one_of[..]) {
        (name, []) => name.to_owned(),
        (name @ ("map" | "list"), choices) => format!("{name} of {}", choices.join(" | ")),
        (_, choices) => choices.join(" | "),
    };
    let default = match &input.default {
        _ if input.required => Some("required".to_owned()),
        Json::Null => None,
        Json::String(text) if !text.is_empty() => Some(format!("default {text}")),
        Json::Object(map) if map.is_empty() => None,
        Json::Array(list) if list.is_empty() => None,
        other => Some(format!("default {other}")),
    };
    Vec::from_iter([kind].into_iter().chain(input.secret.then(|| "secret".into())).chain(default)).join(", ")
}
