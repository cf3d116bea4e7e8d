//! The plan for people.

use console::style;
use egs_engine::provider::ObjectChange;
use egs_engine::{Action, Change, Plan, PlanOptions, Reason};

use super::words::{count, look, tally};
use super::{columns, escape};

/// Except in an update, more objects than this with one action are summed up by kind.
const MOST_LISTED: usize = 8;
const WRAP_AT: usize = 100;
const INDENT: &str = "      ";

pub fn render(plan: &Plan, title: &str, options: &PlanOptions, verbose: bool) -> String {
    let changes = plan.changes();
    let mut lines = data_loss(changes);
    if !changes.is_empty() {
        lines.extend([style(format!("Changes to {title}")).bold().to_string(), String::new()]);
        let headlines = columns(&changes.iter().map(headline).collect::<Vec<_>>());
        for (change, headline) in changes.iter().zip(headlines) {
            lines.push(format!("  {headline}"));
            lines.extend(details(change, verbose).iter().map(|detail| format!("{INDENT}{detail}")));
        }
        lines.push(String::new());
    }
    if !plan.is_complete() {
        let heading = "Incomplete: whatever depends on these clusters is left out";
        lines.push(style(heading).red().bold().to_string());
        lines.extend(plan.unreachable().iter().map(|error| format!("  {}", escape::line(error.message()))));
        lines.push(String::new());
    }
    if !options.targets.is_empty() {
        lines.push(format!("Limited by --target to {}.", escape::line(&options.targets.join(", "))));
    }
    lines.push(style(total(plan, title, options)).bold().to_string());
    lines.join("\n") + "\n"
}

/// Never summed up: this is what a reviewer must not miss.
fn data_loss(changes: &[Change]) -> Vec<String> {
    let mut lines = Vec::new();
    for change in changes.iter().filter(|change| change.loses_data()) {
        let on = change.cluster.as_ref().map(|cluster| format!(" on {cluster}")).unwrap_or_default();
        lines.push(format!("  {} {}", style('!').red().bold(), escape::line(&format!("{}{on}", change.address))));
        let lost = change.objects.iter().filter(|object| object.loses_data());
        lines.extend(lost.map(|object| format!("{INDENT}{}", object_line(object))));
    }
    if lines.is_empty() {
        return lines;
    }
    let heading = style("Data loss: these objects go, with all that they hold").red().bold().to_string();
    [vec![heading, String::new()], lines, vec![String::new()]].concat()
}

fn headline(change: &Change) -> [String; 5] {
    let look = look(change.action);
    let mut why: Vec<String> = change.reasons.iter().map(|reason| explain(*reason, change)).collect();
    if change.deferred {
        why.push("preview".into());
    }
    [
        look.style.apply_to(format!("{} {}", look.sign, change.action.as_str())).to_string(),
        style(escape::line(change.address.as_str())).bold().to_string(),
        escape::line(&change.type_name),
        escape::line(change.cluster.as_deref().unwrap_or("-")),
        style(escape::line(&why.join(", "))).dim().to_string(),
    ]
}

fn explain(reason: Reason, change: &Change) -> String {
    match (reason, &change.moved_from) {
        (Reason::Moved, Some(old)) => return format!("was {old}"),
        (Reason::Exists, _) => "exists already",
        (Reason::Config, _) => "config changed",
        (Reason::Drift, _) => "drifted",
        (Reason::Incomplete, _) => "its last step did not finish",
        (Reason::Unknown, _) => "inputs known after apply",
        (Reason::Identity, _) => "its name or place changed",
        (Reason::Dependency, _) => "it cannot outlast what is removed",
        (Reason::Dropped, _) => "no longer in the config",
        (Reason::Gone, _) => "its cluster is gone",
        _ => reason.as_str(),
    }
    .to_owned()
}

fn details(change: &Change, verbose: bool) -> Vec<String> {
    let mut lines: Vec<String> = change.notes.iter().map(|note| style(escape::line(note)).dim().to_string()).collect();
    if !verbose && is_named_by_its_address(change) {
        return lines;
    }
    if verbose || change.action == Action::Update {
        lines.extend(change.objects.iter().map(object_line));
        return lines;
    }
    for action in tally(change.objects.iter().map(|object| object.action)).into_keys() {
        let objects: Vec<_> = change.objects.iter().filter(|object| object.action == action).collect();
        match objects.len() {
            ..=MOST_LISTED => lines.extend(objects.into_iter().map(object_line)),
            _ => lines.extend(by_kind(action, &objects)),
        }
    }
    lines
}

/// As in `namespace[hub/data]`, under which `Namespace data` would say nothing new.
fn is_named_by_its_address(change: &Change) -> bool {
    let [ObjectChange { action, object, .. }] = change.objects.as_slice() else { return false };
    let key = change.address.as_str().strip_suffix(']').and_then(|rest| rest.rsplit(['[', '/']).next());
    *action == change.action && object.kind.eq_ignore_ascii_case(&change.type_name) && key == Some(&object.name)
}

fn object_line(change: &ObjectChange) -> String {
    format!("{} {}", sign(change.action), escape::line(&change.object.to_string()))
}

fn sign(action: Action) -> String {
    let look = look(action);
    look.style.apply_to(look.sign).to_string()
}

fn by_kind(action: Action, objects: &[&ObjectChange]) -> Vec<String> {
    let mut kinds: Vec<_> = tally(objects.iter().map(|change| &change.object.kind)).into_iter().collect();
    kinds.sort_by_key(|(_, number)| std::cmp::Reverse(*number));
    let mut lines = Vec::new();
    let mut line = format!("{} {}:", sign(action), count(objects.len(), "object"));
    for (position, (kind, number)) in kinds.iter().enumerate() {
        let item = format!(" {number} {}{}", escape::line(kind), if position + 1 < kinds.len() { "," } else { "" });
        if INDENT.len() + console::measure_text_width(&line) + item.len() > WRAP_AT {
            lines.push(std::mem::replace(&mut line, " ".into()));
        }
        line += &item;
    }
    lines.push(line);
    lines
}

fn total(plan: &Plan, title: &str, options: &PlanOptions) -> String {
    let actions = tally(plan.changes().iter().map(|change| change.action));
    let parts: Vec<String> =
        actions.iter().map(|(action, number)| format!("{number} to {}", action.as_str())).collect();
    let loss = if plan.changes().iter().any(Change::loses_data) { ", with data loss" } else { "" };
    match () {
        () if !parts.is_empty() => format!("Plan: {}{loss}.", parts.join(", ")),
        () if !plan.is_complete() => "No changes in what could be reached.".to_owned(),
        () if options.destroy => format!("No changes: there is nothing of {title} to destroy."),
        () if !options.targets.is_empty() => "No changes to the targets.".to_owned(),
        () => format!("No changes: {title} matches its config."),
    }
}
