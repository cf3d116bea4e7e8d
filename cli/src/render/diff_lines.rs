//! Renders a resource's change as the lines of a diff, for Markdown and HTML. Every line is escaped, and its first
//! character is chosen by egs: `+` (added), `-` (removed), `!` (changed), `#` (a note) or a space.

use egs_engine::provider::{EffectKind, ObjectChange};
use egs_engine::{Action, Change};

use super::escape;
use super::excerpt::{clip, drift, excerpts, is_body, parts, texts};
use super::words::{count, count_each};

/// How much of a change is shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Only the number of objects of each kind.
    Kinds,
    /// The objects' names, without their fields.
    Names,
    /// The objects' fields, in up to this many lines for each object.
    Lines(usize),
    /// Everything that `--verbose` shows.
    Everything,
}

pub fn lines(change: &Change, detail: Detail) -> Vec<String> {
    let text =
        |text: &str| if matches!(detail, Detail::Kinds | Detail::Names) { clip(text, 0) } else { escape::line(text) };
    let mut lines = Vec::from_iter(change.notes.iter().map(|note| format!("# {}", text(note))));
    if detail == Detail::Kinds {
        let kinds = count_each(change.objects.iter().map(|object| (object.action, &object.object.kind)));
        lines.extend(kinds.iter().map(|((action, kind), number)| format!("{} {number} {}", mark(*action), text(kind))));
        return lines;
    }
    for object in &change.objects {
        lines.push(format!("{} {}{}", mark(object.action), text(&object.object.to_string()), remarks(object)));
        lines.extend(drift(object).iter().chain(&object.note).map(|note| format!("#   {}", text(note))));
        lines.extend(fields(object, change.action, detail));
    }
    // An update's effects are listed above the diffs, but that list may omit some hooks, so hooks are repeated here.
    let is_listed = |kind| detail != Detail::Names && (change.action == Action::Create || kind == EffectKind::Hook);
    let effects = change.effects.iter().filter(|effect| is_listed(effect.kind));
    lines.extend(
        effects.map(|it| format!("# {}: {}", it.kind.as_str(), clip(&format!("{} {}", it.object, it.detail), 0))),
    );
    lines
}

fn mark(action: Action) -> char {
    match action {
        Action::Create => '+',
        Action::Delete => '-',
        _ => '!',
    }
}

fn remarks(object: &ObjectChange) -> String {
    let all = [
        (object.action == Action::Replace, "replaced"),
        (object.action == Action::Adopt, "adopted"),
        (object.loses_data(), "data loss"),
        (object.unverified, "unverified"),
    ];
    let held = Vec::from_iter(all.iter().filter(|(holds, _)| *holds).map(|(_, remark)| *remark));
    if held.is_empty() { String::new() } else { format!(" ({})", held.join(", ")) }
}

fn fields(object: &ObjectChange, resource_action: Action, detail: Detail) -> Vec<String> {
    let (verbose, mut lines) = (detail == Detail::Everything, Vec::new());
    let mut room = match detail {
        Detail::Kinds | Detail::Names => 0,
        Detail::Lines(limit) => limit,
        Detail::Everything => usize::MAX,
    };
    let mut left_out = 0;
    for mut excerpt in excerpts(object, resource_action, verbose) {
        // Each field gets at most a third of the lines, so that a long field hides few of the fields after it.
        let limit = if let Detail::Lines(limit) = detail { room.min(limit / 3) } else { room };
        excerpt.lines = &excerpt.lines[..excerpt.lines.len().min(limit)];
        room = room.saturating_sub(excerpt.lines.len() + 1);
        if excerpt.lines.is_empty() {
            left_out += excerpt.left_out();
            continue;
        }
        if !is_body(excerpt.field) {
            lines.push(format!("    {}:", clip(&excerpt.field.path, 0)));
        }
        let texts = excerpt.lines.iter().zip(texts(&excerpt, verbose));
        lines.extend(texts.map(|(line, text)| format!("{}     {text}", parts(line).0)));
        lines.extend(
            (excerpt.left_out() > 0).then(|| format!("#     {} not shown", count(excerpt.left_out(), "more line"))),
        );
    }
    lines.extend((left_out > 0).then(|| format!("#   {} not shown", count(left_out, "line"))));
    lines
}

/// Counts a resource's objects by action, as in `2 to create, 1 to delete`.
pub fn object_counts(change: &Change) -> String {
    let actions = count_each(change.objects.iter().map(|object| object.action));
    Vec::from_iter(actions.iter().map(|(action, number)| format!("{number} to {}", action.as_str()))).join(", ")
}
