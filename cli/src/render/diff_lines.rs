//! Renders a resource's change as the lines of a diff, for Markdown and HTML. Every line is escaped, and its first
//! character is chosen by egs: `+` (added), `-` (removed), `!` (changed), `#` (a note) or a space.

use egs_engine::provider::{EffectKind, ObjectChange};
use egs_engine::{Action, Change};

use super::escape;
use super::excerpt::{Row, clip, drift, excerpts, field_action, is_body, list_summary, sign_and_text};
use super::version_labels::Folded;
use super::words::{count, count_each};

/// How much of a change is shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Only the number of objects of each kind.
    Kinds,
    /// The objects' names, without their fields.
    Names,
    /// The objects' fields. The field that crosses this many lines is the last one shown for its object.
    Lines(usize),
    /// Everything that `--verbose` shows.
    Everything,
}

/// Returns a change's notes, objects and effects. `leading` gives a number of objects at the start, and the detail in
/// which they are shown instead of `detail`.
pub fn lines(change: &Change, objects: &Folded<'_>, leading: (usize, Detail), detail: Detail) -> Vec<String> {
    let (first, rest) = objects.listed.split_at(leading.0.min(objects.listed.len()));
    let mut lines = Vec::from_iter(change.notes.iter().map(|note| format!("# {}", text(note, detail))));
    lines.extend(object_lines(first, change.action, leading.1));
    if detail == Detail::Kinds && !first.is_empty() && !rest.is_empty() {
        lines.push(format!("# and {}:", count(rest.len(), "more object")));
    }
    lines.extend(object_lines(rest, change.action, detail));
    lines.extend(objects.summary().map(|summary| format!("! {summary}")));
    // An update's effects are listed above the diffs, but that list may omit some hooks, so hooks are repeated here.
    let is_listed = |kind| shows_fields(detail) && (change.action == Action::Create || kind == EffectKind::Hook);
    let effects = change.effects.iter().filter(|effect| is_listed(effect.kind) && !effect.kind.is_disruptive());
    lines.extend(
        effects.map(|it| format!("# {}: {}", it.kind.as_str(), clip(&format!("{} {}", it.object, it.detail), 0))),
    );
    lines
}

pub fn object_lines(objects: &[&ObjectChange], resource_action: Action, detail: Detail) -> Vec<String> {
    if detail == Detail::Kinds {
        let kinds = count_each(objects.iter().map(|object| (object.action, &object.object.kind)));
        let line = |((action, kind), number): ((Action, &String), usize)| {
            format!("{} {number} {}", mark(action), text(kind, detail))
        };
        return kinds.into_iter().map(line).collect();
    }
    let mut lines = Vec::new();
    for object in objects {
        lines.push(format!(
            "{} {}{}",
            mark(object.action),
            text(&object.object.to_string(), detail),
            qualifiers(object)
        ));
        lines.extend(drift(object).iter().chain(&object.note).map(|note| format!("#   {}", text(note, detail))));
        if shows_fields(detail) {
            lines.extend(fields(object, resource_action, detail));
        }
    }
    lines
}

fn shows_fields(detail: Detail) -> bool {
    matches!(detail, Detail::Lines(_) | Detail::Everything)
}

/// Escapes a name or a note. It is also truncated where space is too short for fields.
fn text(text: &str, detail: Detail) -> String {
    if shows_fields(detail) { escape::line(text) } else { clip(text, 0) }
}

fn mark(action: Action) -> char {
    match action {
        Action::Create => '+',
        Action::Delete => '-',
        _ => '!',
    }
}

fn qualifiers(object: &ObjectChange) -> String {
    let all = [
        (object.action == Action::Replace, "replaced"),
        (object.action == Action::Adopt, "adopted"),
        (object.loses_data(), "data loss"),
        (object.unverified, "unverified"),
    ];
    let held = Vec::from_iter(all.iter().filter(|(holds, _)| *holds).map(|(_, word)| *word));
    if held.is_empty() { String::new() } else { format!(" ({})", held.join(", ")) }
}

fn fields(object: &ObjectChange, resource_action: Action, detail: Detail) -> Vec<String> {
    let verbose = detail == Detail::Everything;
    let limit = if let Detail::Lines(limit) = detail { limit } else { usize::MAX };
    let (mut lines, mut left_out) = (Vec::new(), 0);
    for mut excerpt in excerpts(object, resource_action, verbose) {
        let field = excerpt.field;
        // Each field gets at most a third of the lines, so that a long field hides few of the fields after it.
        excerpt.truncate(limit / 3);
        if lines.len() >= limit || excerpt.shown_lines() == 0 {
            left_out += field.lines.len();
            continue;
        }
        if !is_body(field) {
            let action = field_action(field);
            let sign = if action == Action::Update { ' ' } else { mark(action) };
            lines.push(format!("{sign}   {}:{}", clip(&field.path, 0), list_summary(field)));
        }
        lines.extend(excerpt.rows().into_iter().map(|row| match row {
            Row::Line(index, line) => format!("{}     {}", sign_and_text(line).0, excerpt.text(index, verbose)),
            Row::Omitted(number) => format!("#     {} not shown", count(number, "more line")),
        }));
    }
    lines.extend((left_out > 0).then(|| format!("#   {} not shown", count(left_out, "line"))));
    lines
}

/// Counts a resource's objects by action, as in `2 to create, 1 to delete`.
pub fn object_counts(change: &Change) -> String {
    let actions = count_each(change.objects.iter().map(|object| object.action));
    Vec::from_iter(actions.iter().map(|(action, number)| format!("{number} to {}", action.as_str()))).join(", ")
}
