//! `egs output`, which prints the outputs that the last apply stored in the state.

use std::collections::BTreeMap;

use egs_engine::Diagnostic;
use egs_state::Output;

use super::state;
use crate::args::{Format, OutputArgs};
use crate::exit::{Exit, Outcome};
use crate::layout::Layout;
use crate::render::{self, outputs};
use crate::stack::{Scope, Stack};
use crate::ui::Ui;

pub async fn run(layout: &Layout, args: &OutputArgs, ui: &Ui) -> Outcome {
    let mut all = state::read(layout, &args.query, ui).await?.map(|state| state.outputs).unwrap_or_default();
    if let Some(name) = args.name.as_ref().filter(|name| args.reveal && all.get(*name) == Some(&Output::Secret)) {
        let plan = Stack::open(layout, &args.query.stack, Scope::Resources, ui).await?.plan_for_inspection().await?;
        let value = plan
            .output(name)
            .map_err(|error| if plan.is_complete() { vec![error] } else { plan.unreachable().to_vec() })?;
        all.insert(name.clone(), Output::Value(value.reveal()));
    }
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
            .help("pass --reveal to read it from its source and show it")),
        None => Err(Diagnostic::unknown("output", name, all.keys().map(String::as_str))),
    }
}
