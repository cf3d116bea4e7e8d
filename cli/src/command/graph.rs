//! `egs graph`, which prints the resources and their order as DOT or Mermaid.

use crate::args::{GraphArgs, GraphFormat};
use crate::exit::{Exit, Outcome};
use crate::layout::Layout;
use crate::render::graph;
use crate::stack::{Scope, Stack};
use crate::ui::Ui;

pub async fn run(layout: &Layout, args: &GraphArgs, ui: &Ui) -> Outcome {
    let stack = Stack::load(layout, &args.overrides, None, Scope::Resources, ui).await?;
    ui.report(&stack.warnings);
    let outline = egs_engine::outline(&stack.config, &stack.provider).await?;
    ui.report(&outline.warnings);
    ui.print(&match args.format {
        GraphFormat::Dot => graph::dot(&outline),
        GraphFormat::Mermaid => graph::mermaid(&outline),
    })?;
    Ok(Exit::Success)
}
