//! `egs output`.

use std::collections::BTreeMap;

use egs_engine::Diagnostic;
use egs_state::Output;

use super::state;
use crate::args::{Format, OutputArgs};
use crate::exit::{Exit, Outcome};
use crate::layout::Layout;
use crate::render::{self, outputs};
use crate::ui::Ui;

pub async fn run(layout: &Layout, args: &OutputArgs, ui: &Ui) -> Outcome {
    let all = state::read(layout, &args.query, ui).await?.map(|state| state.outputs).unwrap_or_default();
    ui.print(&match (&args.name, args.query.format) {
        (None, Format::Text) => outputs::text(&all),
        (None, Format::Json) => render::json(&outputs::described(&all))?,
        (Some(name), Format::Text) => outputs::bare(value(&all, name)?),
        (Some(name), Format::Json) => render::json(value(&all, name)?)?,
    })?;
    Ok(Exit::Success)
}

fn value<'a>(all: &'a BTreeMap<String, Output>, name: &str) -> Result<&'a serde_json::Value, Diagnostic> {
    match all.get(name) {
        Some(Output::Value(value)) => Ok(value),
        Some(Output::Secret) => Err(Diagnostic::error(format!("the output `{name}` is secret"))
            .help("egs neither stores nor shows secrets; read it from its source")),
        None => Err(Diagnostic::unknown("output", name, all.keys().map(String::as_str))),
    }
}
