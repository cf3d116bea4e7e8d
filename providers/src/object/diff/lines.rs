//! Formats the old and new values of one field as diff lines. The caller has already masked secret fields.

use egs_engine::mask_lines;
use egs_engine::provider::DiffLine;
use serde_json::Value as Json;
use similar::{Algorithm, group_diff_ops};

use super::edits;

/// The number of unchanged lines that are shown around a change.
const CONTEXT: usize = 2;

/// Returns the diff lines between two values. `None` means that the field is absent.
pub(super) fn between(old: Option<&Json>, new: Option<&Json>) -> Vec<DiffLine> {
    if let (Some(Json::String(old)), Some(Json::String(new))) = (old, new) {
        let pretty_printed = pretty_printed(old).zip(pretty_printed(new)).filter(|(old, new)| old != new);
        if let Some((old, new)) = pretty_printed {
            return by_line(&old, &new);
        }
        if old.contains('\n') || new.contains('\n') {
            return by_line(old, new);
        }
    }
    let removed = old.into_iter().flat_map(of).map(DiffLine::Removed);
    removed.chain(new.into_iter().flat_map(of).map(DiffLine::Added)).collect()
}

/// Formats a value as lines of YAML.
pub(super) fn of(value: &Json) -> Vec<String> {
    let text = match value {
        Json::String(text) if text.contains('\n') => text.clone(),
        _ => serde_yaml::to_string(value).unwrap_or_else(|_| value.to_string()),
    };
    mask_lines(text.lines())
}

/// Pretty-prints a string that holds JSON or one-line YAML, so that it can be diffed by line.
fn pretty_printed(text: &str) -> Option<String> {
    let text = Some(text.trim()).filter(|text| text.starts_with(['{', '[']))?;
    let flow = || serde_yaml::from_str(text).ok().filter(|_| !text.contains(['\n', '*']));
    let mut json: Json = serde_json::from_str(text).ok().or_else(flow)?;
    json.sort_all_objects();
    serde_json::to_string_pretty(&json).ok()
}

fn by_line(old: &str, new: &str) -> Vec<DiffLine> {
    let (old, new) = match (old.strip_suffix('\n'), new.strip_suffix('\n')) {
        (Some(old), Some(new)) => (old, new),
        _ => (old, new),
    };
    let (old, new): (Vec<&str>, Vec<&str>) = (old.split('\n').collect(), new.split('\n').collect());
    let (shown_old, shown_new) = (mask_lines(old.iter().copied()), mask_lines(new.iter().copied()));
    let mut lines = Vec::new();
    for group in group_diff_ops(edits::between(Algorithm::Patience, &old, &new), CONTEXT) {
        lines.extend((!lines.is_empty()).then_some(DiffLine::Gap));
        for change in group.iter().flat_map(|op| op.iter_changes(&old, &new)) {
            let (was, is) = (change.old_index().map(|at| &shown_old[at]), change.new_index().map(|at| &shown_new[at]));
            lines.extend(match (was, is) {
                (Some(was), None) => Some(DiffLine::Removed(was.clone())),
                (None, Some(is)) => Some(DiffLine::Added(is.clone())),
                // A context line that is masked on either side stays masked.
                _ => was.filter(|was| *was != change.value()).or(is).cloned().map(DiffLine::Same),
            });
        }
    }
    lines
}
