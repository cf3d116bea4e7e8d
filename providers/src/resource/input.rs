//! Helpers to read and validate a resource's inputs. The engine has already checked their types against the schema.
//!
//! An input is *unknown* if its value is only known after apply. A placeholder string takes its place in a preview.

use egs_engine::provider::{Failure, ResourceConfig};
use egs_engine::{Diagnostic, Value};
use serde_json::Value as Json;

pub(super) use crate::object::PLACEHOLDER;
use crate::object::Patches;

const OTHER_PLACEHOLDER: &str = "unknownuntilthen";

pub(super) fn text<'a>(inputs: &'a Value, field: &str) -> Option<&'a str> {
    inputs.get(field).as_str()
}

/// Returns a text input, or `None` if it is absent or empty.
pub(super) fn non_empty_text<'a>(inputs: &'a Value, field: &str) -> Option<&'a str> {
    text(inputs, field).filter(|text| !text.is_empty())
}

pub(super) fn texts(list: &Value) -> Vec<String> {
    list.items().iter().filter_map(Value::to_text).collect()
}

pub(super) fn field_error(field: &str, message: impl Into<String>, help: impl Into<String>) -> Failure {
    Failure::from(Diagnostic::error(message).help(help)).field([field])
}

pub(super) fn with_placeholders(value: &Value) -> Json {
    value.map_leaves(&|leaf| if leaf.is_unknown() { PLACEHOLDER.into() } else { leaf.clone() }).reveal()
}

/// Like [`with_placeholders`], but with a different placeholder. Comparing the two results shows which fields depend on
/// unknown values.
pub(super) fn with_other_placeholders(value: &Value) -> Json {
    value.map_leaves(&|leaf| if leaf.is_unknown() { OTHER_PLACEHOLDER.into() } else { leaf.clone() }).reveal()
}

/// Whether an input is known well enough for a preview. A chart's values may have unknown leaves, and so may
/// patches and the documents of a values file with expressions.
pub(super) fn is_previewable(field: &str, value: &Value) -> bool {
    match field {
        "values" => !value.is_unknown(),
        "values_files" => !value.is_unknown() && !value.items().iter().any(Value::is_unknown),
        "patches" => Patches::have_known_form(value),
        _ => value.is_known(),
    }
}

/// Returns the config without the inputs that are too unknown for a preview, so that the files and repositories which
/// the other inputs name can still be read.
pub(super) fn known_part(config: &ResourceConfig) -> ResourceConfig {
    let known = config.inputs.entries().filter(|(key, value)| is_previewable(key, value));
    ResourceConfig { inputs: Value::map(known.map(|(key, value)| (key, value.clone()))), ..config.clone() }
}

/// The kinds of name whose syntax Kubernetes or Helm restricts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Name {
    Namespace,
    Release,
    Secret,
}

impl Name {
    /// Returns an error if the name is invalid. A name that is absent or still unknown passes.
    pub fn check(self, field: &str, name: &Value) -> Option<Failure> {
        let name = name.as_str()?;
        let (what, longest) = match self {
            Name::Namespace => ("a namespace", 63),
            Name::Release => ("a release", 53),
            Name::Secret => ("a Secret", 253),
        };
        let plain = |character: char| character.is_ascii_lowercase() || character.is_ascii_digit();
        let is_label = |label: &str| {
            label.starts_with(plain) && label.ends_with(plain) && label.chars().all(|c| plain(c) || c == '-')
        };
        let fits = name.len() <= longest
            && if self == Name::Namespace { is_label(name) } else { name.split('.').all(is_label) };
        let help = format!("set `{field}` to at most {longest} lower-case letters, digits and inner hyphens");
        (!fits).then(|| field_error(field, format!("`{name}` cannot name {what}"), help))
    }
}

pub(super) fn collect_failures(failures: impl IntoIterator<Item = Option<Failure>>) -> Result<(), Vec<Failure>> {
    let failures: Vec<Failure> = failures.into_iter().flatten().collect();
    if failures.is_empty() { Ok(()) } else { Err(failures) }
}
