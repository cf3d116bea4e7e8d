//! Renders the Kubernetes objects that the text plan lists under a resource.

use console::style;
use egs_engine::provider::ObjectChange;
use egs_engine::{Action, Change};

use super::{INDENT, WRAP_AT, fields};
use crate::render::escape;
use crate::render::excerpt::{drift, is_body};
use crate::render::version_labels::Folded;
use crate::render::words::{ActionStyle, action_style, count, count_each};

/// When more objects than this have the same action, drift and note, they are only counted by kind. This limit does
/// not apply to an update.
const MAX_LISTED: usize = 8;
const FIELD_INDENT: &str = "    ";

pub fn render(change: &Change, verbose: bool) -> Vec<String> {
    let in_full = |object: &ObjectChange| {
        let mut lines = heading(escape::line(&object.object.to_string()), object);
        lines.extend(fields::render(object, change.action, verbose).iter().map(|line| format!("{FIELD_INDENT}{line}")));
        lines
    };
    if verbose || change.action == Action::Update {
        let folded = Folded::new(change, verbose);
        let summary = folded.summary().map(|summary| format!("{} {summary}", sign(Action::Update)));
        return folded.listed.into_iter().flat_map(in_full).chain(summary).collect();
    }
    if is_named_by_its_address(change) {
        return Vec::new();
    }
    let (edited, whole): (Vec<_>, Vec<_>) = change.objects.iter().partition(|object| has_changed_fields(object));
    let mut lines = Vec::new();
    for group in count_each(whole.iter().map(|object| grouping_key(object))).into_keys() {
        let objects: Vec<_> = whole.iter().copied().filter(|object| grouping_key(object) == group).collect();
        match objects.len() {
            ..=MAX_LISTED => lines.extend(objects.into_iter().flat_map(in_full)),
            _ => lines.extend(heading(by_kind(&objects), objects[0])),
        }
    }
    lines.extend(edited.into_iter().flat_map(in_full));
    lines
}

fn grouping_key(object: &ObjectChange) -> (Action, bool, Option<&str>) {
    (object.action, object.drifted, object.note.as_deref())
}

fn has_changed_fields(object: &ObjectChange) -> bool {
    !object.diff.iter().all(is_body)
}

/// Whether the address already names the resource's only object. Under `namespace[hub/data]`, the line `Namespace data`
/// would add nothing.
fn is_named_by_its_address(change: &Change) -> bool {
    let [only] = change.objects.as_slice() else { return false };
    let key = change.address.as_str().strip_suffix(']').and_then(|rest| rest.rsplit(['[', '/']).next());
    grouping_key(only) == (change.action, false, None)
        && !has_changed_fields(only)
        && only.object.kind.eq_ignore_ascii_case(&change.type_name)
        && key == Some(&only.object.name)
}

/// Returns an object's first line, with its drift and its note. `name` is already escaped, and may have several lines.
fn heading(name: String, object: &ObjectChange) -> Vec<String> {
    let mut lines: Vec<String> = format!("{} {name}", sign(object.action)).lines().map(str::to_owned).collect();
    let drift = drift(object).map(|drift| style(escape::line(&drift)).yellow());
    let note = object.note.as_ref().map(|note| style(escape::line(note)).dim());
    lines.extend(drift.into_iter().chain(note).map(|line| format!("{FIELD_INDENT}{line}")));
    lines
}

pub fn sign(action: Action) -> String {
    let ActionStyle { style, sign, .. } = action_style(action);
    style.apply_to(sign).to_string()
}

/// Counts objects by kind, as in `12 objects: 9 Secret, 3 Role`, and wraps the text.
fn by_kind(objects: &[&ObjectChange]) -> String {
    let mut kinds: Vec<_> = count_each(objects.iter().map(|change| &change.object.kind)).into_iter().collect();
    kinds.sort_by_key(|(_, number)| std::cmp::Reverse(*number));
    let mut text = format!("{}:", count(objects.len(), "object"));
    let mut width = INDENT.len() + "+ ".len() + text.len();
    for (position, (kind, number)) in kinds.iter().enumerate() {
        let item = format!(" {number} {}{}", escape::line(kind), if position + 1 < kinds.len() { "," } else { "" });
        if width + item.len() > WRAP_AT {
            text += "\n ";
            width = INDENT.len() + 1;
        }
        width += item.len();
        text += &item;
    }
    text
}
