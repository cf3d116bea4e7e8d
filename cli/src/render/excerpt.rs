//! Decides how much of an object's diff is shown, for every output format. A diff is a list of changed fields. A new
//! object has one field with an empty path, its *body*, which holds all of its YAML.

use std::collections::BTreeSet;
use std::ops::Range;

use egs_engine::Action;
use egs_engine::provider::{DiffLine, FieldChange, ListChange, ObjectChange};

use super::escape;
use super::words::count;

const MAX_BODY_LINES: usize = 40;
const MAX_BODY_BYTES: usize = 4000;
/// The most characters of a line that are shown.
const MAX_LINE_CHARS: usize = 200;
/// How many lines away from a long line its old or new version is searched for. The search is bounded because a run of
/// changed lines can be as long as a file.
const COUNTERPART_REACH: usize = 200;

/// A changed field, with the parts of its diff that are shown.
pub struct Excerpt<'a> {
    pub field: &'a FieldChange,
    /// Ranges of the field's lines, in order and without overlap.
    shown: Vec<Range<usize>>,
}

/// One row of an excerpt.
pub enum Row<'a> {
    /// A diff line, with its index among the field's lines.
    Line(usize, &'a DiffLine),
    /// This many lines are left out here.
    Omitted(usize),
}

impl<'a> Excerpt<'a> {
    pub fn shown_lines(&self) -> usize {
        self.shown.iter().map(Range::len).sum()
    }

    pub fn rows(&self) -> Vec<Row<'a>> {
        let (lines, mut rows, mut next) = (&self.field.lines, Vec::new(), 0);
        for range in self.shown.iter().filter(|range| !range.is_empty()) {
            rows.extend((range.start > next).then(|| Row::Omitted(range.start - next)));
            rows.extend(range.clone().map(|index| Row::Line(index, &lines[index])));
            next = range.end;
        }
        rows.extend((lines.len() > next).then(|| Row::Omitted(lines.len() - next)));
        rows
    }

    /// Shortens the excerpt to about `limit` lines. A diff lists old lines before the new ones that replace them, so a
    /// plain cut could show only one side. In that case the two sides share the lines.
    pub fn truncate(&mut self, limit: usize) {
        if self.shown_lines() <= limit {
            return;
        }
        let (head, tail) = self.field.lines.split_at(limit);
        let has_sign = |wanted: char| move |line: &&DiffLine| sign_and_text(line).0 == wanted;
        let old_before_cut = head.iter().rev().take_while(has_sign('-')).count();
        let old_after_cut = tail.iter().take_while(has_sign('-')).count();
        let cuts_a_replacement = old_before_cut > 0 && matches!(tail.get(old_after_cut), Some(DiffLine::Added(_)));
        let (hidden_side, spare) = match () {
            () if cuts_a_replacement => ('+', old_before_cut),
            () if !head.iter().any(|line| has_sign('+')(&line)) => ('+', limit),
            () if !head.iter().any(|line| has_sign('-')(&line)) => ('-', limit),
            () => ('+', 0),
        };
        let start = limit + tail.iter().take_while(|line| !has_sign(hidden_side)(line)).count();
        let length = self.field.lines[start..].iter().take_while(has_sign(hidden_side)).take(spare.div_ceil(2)).count();
        self.shown = vec![0..limit - length.min(spare / 2), start..start + length];
    }

    /// Returns the text of a line, escaped. Unless `verbose` is set, a long line is truncated around the place where
    /// its old and new versions first differ.
    pub fn text(&self, index: usize, verbose: bool) -> String {
        let text = sign_and_text(&self.field.lines[index]).1;
        if verbose || text.len() <= MAX_LINE_CHARS {
            return escape::line(text);
        }
        let shared = |other: &str| text.chars().zip(other.chars()).take_while(|(ours, theirs)| ours == theirs).count();
        clip(text, counterparts(&self.field.lines, index).map(shared).max().unwrap_or(0))
    }
}

/// Returns `Create` for a field that is added as a whole, `Delete` for one that is removed, and otherwise `Update`.
pub fn field_action(field: &FieldChange) -> Action {
    match () {
        () if field.list.is_some() => Action::Update,
        () if field.lines.iter().all(|line| matches!(line, DiffLine::Added(_))) => Action::Create,
        () if field.lines.iter().all(|line| matches!(line, DiffLine::Removed(_))) => Action::Delete,
        () => Action::Update,
    }
}

/// Returns the text that follows a list's path, as in ` 1 item removed, 3 unchanged`. It is empty for other fields.
pub fn list_summary(field: &FieldChange) -> String {
    let Some(ListChange { removed, added, changed, unchanged }) = field.list else { return String::new() };
    let counts = [(removed, "removed"), (added, "added"), (changed, "changed"), (unchanged, "unchanged")];
    let describe = |(position, (number, verb)): (usize, (usize, &str))| match position {
        0 => format!(" {} {verb}", count(number, "item")),
        _ => format!(", {number} {verb}"),
    };
    counts.into_iter().filter(|(number, _)| *number > 0).enumerate().map(describe).collect()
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
                *bytes += sign_and_text(line).1.len();
                Some(*bytes)
            });
            sizes.take(MAX_BODY_LINES).take_while(|bytes| *bytes <= MAX_BODY_BYTES).count()
        }
    };
    shown.map(|field| Excerpt { field, shown: std::iter::once(0..length(field)).collect() }).collect()
}

pub fn is_body(field: &FieldChange) -> bool {
    field.path.is_empty()
}

pub fn sign_and_text(line: &DiffLine) -> (char, &str) {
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

/// Returns the lines with the opposite sign in the same run of changed lines.
fn counterparts(lines: &[DiffLine], position: usize) -> impl Iterator<Item = &str> {
    let is_changed = |line: &&DiffLine| matches!(line, DiffLine::Removed(_) | DiffLine::Added(_));
    let before = lines[..=position].iter().rev().take(COUNTERPART_REACH).take_while(is_changed);
    let run = before.chain(lines[position..].iter().take(COUNTERPART_REACH).take_while(is_changed)).map(sign_and_text);
    run.filter(move |(sign, _)| *sign != sign_and_text(&lines[position]).0).map(|(_, text)| text)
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
