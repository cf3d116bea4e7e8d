//! Decides how much of an object's diff is shown, for every output format. A diff is a list of changed fields. A new
//! object has one field with an empty path, its *body*, which holds all of its YAML.

use std::collections::BTreeSet;

use egs_engine::Action;
use egs_engine::provider::{DiffLine, FieldChange, ObjectChange};

use super::escape;
use super::words::count;

const MAX_BODY_LINES: usize = 40;
const MAX_BODY_BYTES: usize = 4000;
/// The most characters of a line that are shown.
const MAX_LINE_CHARS: usize = 200;
/// How many lines away from a long line its old or new version is searched for. The search is bounded because a run of
/// changed lines can be as long as a file.
const COUNTERPART_REACH: usize = 200;

/// A changed field, with those of its diff lines that are shown.
pub struct Excerpt<'a> {
    pub field: &'a FieldChange,
    pub lines: &'a [DiffLine],
}

impl Excerpt<'_> {
    pub fn left_out(&self) -> usize {
        self.field.lines.len() - self.lines.len()
    }
}

/// Returns the fields to show for an object. Changed fields are complete. Unless `verbose` is set, the body of a new
/// object is truncated, and is left out if its whole resource is new.
pub fn excerpts(object: &ObjectChange, resource_action: Action, verbose: bool) -> Vec<Excerpt<'_>> {
    let shown = object.diff.iter().filter(|field| verbose || !is_body(field) || resource_action != Action::Create);
    let length = |field: &FieldChange| match () {
        () if verbose || !is_body(field) => field.lines.len(),
        () if object.object.kind == "CustomResourceDefinition" => 0,
        () => {
            let sizes = field.lines.iter().scan(0, |bytes, line| {
                *bytes += parts(line).1.len();
                Some(*bytes)
            });
            sizes.take(MAX_BODY_LINES).take_while(|bytes| *bytes <= MAX_BODY_BYTES).count()
        }
    };
    shown.map(|field| Excerpt { field, lines: &field.lines[..length(field)] }).collect()
}

pub fn is_body(field: &FieldChange) -> bool {
    field.path.is_empty()
}

/// Returns a diff line's sign and its text.
pub fn parts(line: &DiffLine) -> (char, &str) {
    match line {
        DiffLine::Removed(text) => ('-', text),
        DiffLine::Added(text) => ('+', text),
        DiffLine::Same(text) => (' ', text),
        DiffLine::Gap => (' ', "…"),
    }
}

pub fn omission(number: usize, noun: &str) -> String {
    format!("{} not shown; see --verbose", count(number, noun))
}

/// Returns the field managers that caused an object's drift.
pub fn drift_managers(object: &ObjectChange) -> Vec<&str> {
    let names: BTreeSet<&str> = object.diff.iter().filter_map(|field| field.changed_by.as_deref()).collect();
    names.into_iter().collect()
}

/// Escapes a line. A long line is truncated to the part around the character at index `focus`.
pub fn clip(text: &str, focus: usize) -> String {
    const LEAD: usize = 40;
    let length = text.chars().count();
    if length <= MAX_LINE_CHARS {
        return escape::line(text);
    }
    let start = if focus + LEAD > MAX_LINE_CHARS { focus - LEAD } else { 0 };
    let kept = escape::line(&text.chars().skip(start).take(MAX_LINE_CHARS).collect::<String>());
    let dots = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{kept}{} ({length} characters)", dots(start > 0), dots(start + MAX_LINE_CHARS < length))
}

/// Returns the excerpt's lines, escaped. A long line is truncated around the place where its old and new versions first
/// differ.
pub fn texts(excerpt: &Excerpt<'_>, verbose: bool) -> Vec<String> {
    let text = |(position, line)| {
        let text = parts(line).1;
        if verbose || text.len() <= MAX_LINE_CHARS {
            return escape::line(text);
        }
        let shared = |other: &str| text.chars().zip(other.chars()).take_while(|(ours, theirs)| ours == theirs).count();
        clip(text, counterparts(&excerpt.field.lines, position).map(shared).max().unwrap_or(0))
    };
    excerpt.lines.iter().enumerate().map(text).collect()
}

/// Returns the lines with the opposite sign in the same run of changed lines.
fn counterparts(lines: &[DiffLine], position: usize) -> impl Iterator<Item = &str> {
    let is_changed = |line: &&DiffLine| matches!(line, DiffLine::Removed(_) | DiffLine::Added(_));
    let before = lines[..=position].iter().rev().take(COUNTERPART_REACH).take_while(is_changed);
    let run = before.chain(lines[position..].iter().take(COUNTERPART_REACH).take_while(is_changed)).map(parts);
    run.filter(move |(sign, _)| *sign != parts(&lines[position]).0).map(|(_, text)| text)
}

/// Describes how an object was changed outside egs, if it was.
pub fn drift(object: &ObjectChange) -> Option<String> {
    let managers = drift_managers(object);
    object.drifted.then(|| match object.action {
        Action::Create => "drift: it was deleted".to_owned(),
        _ if managers.is_empty() => "drift: it was edited".to_owned(),
        _ => format!("drift: edited by {}", managers.join(", ")),
    })
}
