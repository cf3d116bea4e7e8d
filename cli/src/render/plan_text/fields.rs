//! Renders an object's changed fields in the text plan.

use console::{Style, measure_text_width, style};
use egs_engine::Action;
use egs_engine::provider::{DiffLine, ObjectChange};

use super::WRAP_AT;
use super::objects::sign;
use crate::render::escape;
use crate::render::excerpt::{
    Excerpt, Row, drift_managers, excerpts, field_action, is_body, list_summary, omission, sign_and_text,
};

/// The most lines shown for one field, so that a long field does not hide the fields after it.
const MAX_FIELD_LINES: usize = 40;
/// The most lines shown for one object. The field that crosses this limit is the last one shown.
const MAX_OBJECT_LINES: usize = 120;
/// The width that is left on a line after a field's indentation.
const FIELD_WIDTH: usize = WRAP_AT - 10;

pub fn render(object: &ObjectChange, resource_action: Action, verbose: bool) -> Vec<String> {
    let mut excerpts = excerpts(object, resource_action, verbose);
    // If one field manager changed every field, the object's drift line has already named it.
    let has_one_manager = object.drifted
        && drift_managers(object).len() == 1
        && object.diff.iter().all(|field| field.changed_by.is_some());
    let (mut lines, all) = (Vec::new(), excerpts.len());
    for (position, excerpt) in excerpts.iter_mut().enumerate() {
        if !verbose && lines.len() >= MAX_OBJECT_LINES {
            lines.push(cut(all - position, "changed field"));
            break;
        }
        if !verbose {
            excerpt.truncate(MAX_FIELD_LINES);
        }
        let mut own = field(excerpt, verbose);
        if let (Some(first), Some(manager), false) = (own.first_mut(), &excerpt.field.changed_by, has_one_manager) {
            *first += &style(format!("  (set by {})", escape::line(manager))).dim().to_string();
        }
        lines.extend(own);
    }
    lines
}

fn field(excerpt: &Excerpt<'_>, verbose: bool) -> Vec<String> {
    let (field, path) = (excerpt.field, escape::line(&excerpt.field.path));
    let rows = |prefix: &str| -> Vec<String> {
        let row = |row| match row {
            Row::Line(index, line) => {
                let text = format!("{} {prefix}{}", sign_and_text(line).0, excerpt.text(index, verbose));
                colour(line).apply_to(text).to_string()
            }
            Row::Omitted(number) => cut(number, "line"),
        };
        excerpt.rows().into_iter().map(row).collect()
    };
    match (field.lines.as_slice(), field.list) {
        _ if is_body(field) => rows(""),
        ([DiffLine::Removed(_), DiffLine::Added(_)], None) => {
            let (old, new) = (excerpt.text(0, verbose), excerpt.text(1, verbose));
            if measure_text_width(&format!("~ {path}: {old} -> {new}")) > FIELD_WIDTH {
                return rows(&format!("{path}: "));
            }
            vec![format!("{} {path}: {} -> {}", sign(Action::Update), style(old).red(), style(new).green())]
        }
        ([DiffLine::Removed(_) | DiffLine::Added(_)], None) => rows(&format!("{path}: ")),
        _ => {
            let heading = format!("{} {path}:{}", sign(field_action(field)), list_summary(field));
            [heading].into_iter().chain(rows("").into_iter().map(|row| format!("    {row}"))).collect()
        }
    }
}

fn colour(line: &DiffLine) -> Style {
    match line {
        DiffLine::Removed(_) => Style::new().red(),
        DiffLine::Added(_) => Style::new().green(),
        DiffLine::Same(_) | DiffLine::Gap => Style::new().dim(),
    }
}

fn cut(number: usize, noun: &str) -> String {
    style(format!("… {}", omission(number, noun))).dim().to_string()
}
