//! `egs status`, which reports whether each resource in the state is healthy.

use super::state::no_state;
use crate::args::{Format, QueryArgs};
use crate::exit::{Exit, Outcome};
use crate::layout::Layout;
use crate::render;
use crate::stack::{Scope, Stack};
use crate::ui::Ui;

pub async fn run(layout: &Layout, args: &QueryArgs, ui: &Ui) -> Outcome {
    let stack = Stack::open(layout, &args.stack, Scope::StateOnly, ui).await?;
    stack.require_clusters().await?;
    let state = stack.state().await?.ok_or_else(|| no_state(&stack))?;
    let spinner = ui.spinner("Checking");
    let status = stack.provider.status(&stack.config, &state).await;
    drop(spinner);
    ui.print(&match args.format {
        Format::Text => render::inspection::status(&status, &stack.title()),
        Format::Json => render::json(&status)?,
    })?;
    Ok(if status.healthy { Exit::Success } else { Exit::Failure })
}
