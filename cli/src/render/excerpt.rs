//! How much of an object's diff is shown, in any format.

use std::collections::BTreeSet;

use egs_engine::Action;
use egs_engine::provider::{DiffLine, FieldChange, ObjectChange};

use super::words::count;

const MOST_BODY_LINES: usize = 40;
const MOST_BODY_BYTES: usize = 4000;

/// A field's change, or the start of it.
pub struct Excerpt<'a> {
    pub field: &'a FieldChange,
    pub lines: &'a [DiffLine],
}

impl Excerpt<'_> {
    pub fn left_out(&self) -> usize {
        self.field.lines.len() - self.lines.len()
    }
}

/// Changed fields come whole. The body of a new object is cut, and left out where its whole resource is new.
pub fn excerpts(object: &ObjectChange, of_resource: Action, verbose: bool) -> Vec<Excerpt<'_>> {
    let shown = object.diff.iter().filter(|field| verbose || !is_body(field) || of_resource != Action::Create);
    let length = |field: &FieldChange| match () {
        () if verbose || !is_body(field) => field.lines.len(),
        () if object.object.kind == "CustomResourceDefinition" => 0,
        () => {
            let sizes = field.lines.iter().scan(0, |bytes, line| {
                *bytes += parts(line).1.len();
                Some(*bytes)
            });
            sizes.take(MOST_BODY_LINES).take_while(|bytes| *bytes <= MOST_BODY_BYTES).count()
        }
    };
    shown.map(|field| Excerpt { field, lines: &field.lines[..length(field)] }).collect()
}

pub fn is_body(field: &FieldChange) -> bool {
    field.path.is_empty()
}

/// A line's sign and its text.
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

/// The field managers behind an object's drift.
pub fn editors(object: &ObjectChange) -> Vec<&str> {
    let names: BTreeSet<&str> = object.diff.iter().filter_map(|field| field.changed_by.as_deref()).collect();
    names.into_iter().collect()
}
