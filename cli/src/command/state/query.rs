//! `state list`, `show`, `history` and `pull`, which only read the state.

use egs_engine::Diagnostic;
use egs_state::{Revision, State};

use crate::args::{Format, QueryArgs, StackArgs};
use crate::exit::{Exit, Outcome};
use crate::layout::Layout;
use crate::render::record::Record;
use crate::render::words::count;
use crate::render::{self, escape};
use crate::stack::{Scope, Stack};
use crate::ui::Ui;

pub async fn list(layout: &Layout, query: &QueryArgs, ui: &Ui) -> Outcome {
    let resources = read(layout, query, ui).await?.map(|state| state.resources).unwrap_or_default();
    let records: Vec<Record> = resources.iter().map(|(address, resource)| Record::new(address, resource)).collect();
    ui.print(&match query.format {
        Format::Text => render::record::table(&records),
        Format::Json => render::json(&records)?,
    })?;
    Ok(Exit::Success)
}

pub async fn show(layout: &Layout, address: &str, query: &QueryArgs, ui: &Ui) -> Outcome {
    let resources = read(layout, query, ui).await?.map(|state| state.resources).unwrap_or_default();
    let unknown = || Diagnostic::unknown("resource", address, resources.keys().map(String::as_str));
    let record = Record::new(address, resources.get(address).ok_or_else(unknown)?);
    ui.print(&match query.format {
        Format::Text => render::yaml(&record)?,
        Format::Json => render::json(&record)?,
    })?;
    Ok(Exit::Success)
}

pub async fn history(layout: &Layout, query: &QueryArgs, ui: &Ui) -> Outcome {
    let stack = Stack::open(layout, &query.stack, Scope::StateOnly, ui).await?;
    let mut revisions = Vec::new();
    if !stack.is_in_stopped_sandbox().await {
        revisions = stack.backend.history().await.map_err(Diagnostic::from)?;
    }
    if revisions.is_empty() {
        ui.note(&format!("There is no history for {} yet.", stack.title()));
    }
    revisions.reverse();
    let row = |Revision { serial, written, by, resources, commit }: &Revision| {
        [
            serial.to_string(),
            written.to_string(),
            count(*resources, "resource"),
            commit.as_deref().map_or("-".into(), short),
            escape::line(by),
        ]
    };
    ui.print(&match query.format {
        Format::Text => {
            render::columns(&Vec::from_iter(revisions.iter().map(row))).iter().map(|it| format!("{it}\n")).collect()
        }
        Format::Json => render::json(&revisions)?,
    })?;
    Ok(Exit::Success)
}

/// Shortens a commit's hash, and keeps the `-dirty` after it.
fn short(commit: &str) -> String {
    let (hash, rest) = commit.split_at(commit.find('-').unwrap_or(commit.len()));
    escape::line(&String::from_iter(hash.chars().take(8).chain(rest.chars())))
}

pub async fn pull(layout: &Layout, serial: Option<u64>, args: &StackArgs, ui: &Ui) -> Outcome {
    let stack = Stack::open(layout, args, Scope::StateOnly, ui).await?;
    let state = match serial {
        None => stack.state().await?.ok_or_else(|| super::no_state(&stack))?,
        Some(serial) => stack.backend.read_revision(serial).await.map_err(Diagnostic::from)?.ok_or_else(|| {
            Diagnostic::error(format!("no version {serial} is kept"))
                .help("`egs state history` lists the stored serials")
        })?,
    };
    ui.print(&render::json(&state)?)?;
    Ok(Exit::Success)
}

/// Reads the stored state. If there is none it prints a note, because a sandbox has its own state, and a user who
/// forgot `--sandbox` would think that the stack is empty.
pub async fn read(layout: &Layout, query: &QueryArgs, ui: &Ui) -> Result<Option<State>, Vec<Diagnostic>> {
    let stack = Stack::open(layout, &query.stack, Scope::StateOnly, ui).await?;
    let state = stack.state().await?;
    if state.is_none() {
        ui.note(&format!("There is no state for {} yet.", stack.title()));
    }
    Ok(state)
}
