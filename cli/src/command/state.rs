//! `egs state`.

use egs_engine::Diagnostic;
use egs_state::State;

use crate::args::{Format, QueryArgs};
use crate::exit::{Exit, Outcome};
use crate::layout::Layout;
use crate::render::{self, record::Record};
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

/// The stored state. Where there is none it says so, lest a forgotten `--sandbox` look like an empty stack.
pub async fn read(layout: &Layout, query: &QueryArgs, ui: &Ui) -> Result<Option<State>, Vec<Diagnostic>> {
    let stack = Stack::open(layout, &query.stack, Scope::StateOnly, ui)?;
    let state = stack.state().await?;
    if state.is_none() {
        ui.note(&format!("There is no state for {} yet.", stack.title()));
    }
    Ok(state)
}
