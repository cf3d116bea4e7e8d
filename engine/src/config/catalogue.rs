//! Describes the built-in modules and their inputs for the user.

use serde::Serialize;

use super::input::Input;
use super::module::Module;
use crate::{Diagnostic, Provider};

#[derive(Serialize)]
pub struct ModuleInfo {
    pub name: &'static str,
    pub description: String,
    /// The inputs, each followed by its nested fields.
    pub inputs: Vec<InputInfo>,
    pub outputs: Vec<String>,
    #[serde(skip)]
    pub source: &'static str,
}

#[derive(Serialize)]
pub struct InputInfo {
    /// The input's name. A nested field has a dotted path, with `*` for any item, as in `seeds.*.cluster`.
    pub name: String,
    #[serde(rename = "type")]
    pub type_name: &'static str,
    pub required: bool,
    pub default: serde_json::Value,
    pub secret: bool,
    pub one_of: Vec<String>,
    pub description: String,
}

pub fn built_in_modules(provider: &dyn Provider) -> Result<Vec<ModuleInfo>, Diagnostic> {
    let info = |&(name, source): &(&'static str, &'static str)| {
        let module = Module::built_in(name, source, provider)?;
        Ok(ModuleInfo {
            name,
            description: module.description().unwrap_or_default(),
            inputs: module.inputs.iter().flat_map(|input| with_parts(input, &input.name)).collect(),
            outputs: module.body.outputs.into_iter().map(|(name, _)| name).collect(),
            source,
        })
    };
    provider.modules().iter().map(info).collect()
}

fn with_parts(input: &Input, name: &str) -> Vec<InputInfo> {
    let own = InputInfo {
        name: name.to_owned(),
        type_name: input.type_name(),
        required: input.default.is_none(),
        default: input.default.as_ref().map(|default| default.to_value().reveal()).unwrap_or_default(),
        secret: input.secret,
        one_of: input.each.as_deref().filter(|_| input.type_name() == "list").unwrap_or(input).one_of.clone(),
        description: input.description.clone().unwrap_or_default(),
    };
    let fields = input.fields.iter().flat_map(|field| with_parts(field, &format!("{name}.{}", field.name)));
    let items = input.each.iter().flat_map(|each| with_parts(each, &format!("{name}.*")).into_iter().skip(1));
    [own].into_iter().chain(fields).chain(items).collect()
}
