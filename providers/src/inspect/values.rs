//! Implements `egs values`, which prints the values that a chart is given, and where each one comes from.

use egs_engine::{Diagnostic, StaticResource, Value, mark_secrets, mask_text, yaml};

use super::render::{ONLY_LIVE, SECRET};
use crate::resource::ValueOrigins;

/// Returns the merged values as YAML, with their secrets masked, or `None` if the resource is not a chart. With
/// `explains`, a comment gives the file and the line of each value.
pub fn values(resource: &StaticResource<'_>, explains: bool) -> Result<Option<String>, Diagnostic> {
    let Some(origins) = ValueOrigins::of(&resource.config).map_err(|failure| resource.explain(failure))? else {
        return Ok(None);
    };
    let inputs = &resource.config.inputs;
    let is_hidden = |field: &&str| match inputs.get(field) {
        flags if *field == "helm_flags" => !flags.is_known(),
        other => other.is_unknown() || other.items().iter().any(Value::is_unknown),
    };
    let hidden = ["values_files", "values", "helm_flags"].into_iter().filter(is_hidden);
    let mut text = String::from_iter(hidden.map(|field| format!("# `{field}` is known only live, and is left out.\n")));
    let masked = mark_secrets(&origins.values).map_leaves(&|leaf| match leaf.as_str() {
        _ if leaf.has_secret() && leaf.as_bool().is_none() && leaf.as_str() != Some("") => SECRET.into(),
        _ if leaf.is_unknown() => ONLY_LIVE.into(),
        Some(text) => mask_text(text).into(),
        None => leaf.reveal().into(),
    });
    if !explains || masked.entries().next().is_none() {
        return Ok(Some(text + &yaml::to_string(&masked)));
    }
    let origin = |path: &[String]| {
        let located = resource.explain(origins.locate(path, Diagnostic::error("")));
        located.span().map(|span| format!("{}:{}", span.file(), span.line())).unwrap_or_default()
    };
    write_explained(&mut text, &masked, &[], &origin);
    Ok(Some(text))
}

/// A list is one value, since a later layer replaces it as a whole.
fn write_explained(text: &mut String, map: &Value, parent: &[String], origin: &dyn Fn(&[String]) -> String) {
    let indentation = "  ".repeat(parent.len());
    for (key, value) in map.entries() {
        let (path, is_branch) = ([parent, &[key.to_owned()]].concat(), value.entries().next().is_some());
        let entry = yaml::to_string(&Value::map([(key, if is_branch { Value::NULL } else { value.clone() })]));
        if is_branch {
            *text += &format!("{indentation}{}\n", entry.trim_end().trim_end_matches(" null"));
            write_explained(text, value, &path, origin);
            continue;
        }
        for (number, line) in entry.lines().enumerate() {
            let comment = if number == 0 { format!("  # {}", origin(&path).escape_debug()) } else { String::new() };
            *text += &format!("{indentation}{line}{comment}\n");
        }
    }
}
