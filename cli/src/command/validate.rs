//! `egs validate`, which checks the config without clusters or secrets.

use crate::args::Overrides;
use crate::exit::{Exit, Outcome};
use crate::layout::Layout;
use crate::render::escape;
use crate::render::words::count;
use crate::stack::{Scope, Stack};
use crate::ui::Ui;

pub fn run(layout: &Layout, overrides: &Overrides, ui: &Ui) -> Outcome {
    let stack = Stack::load(layout, overrides, None, Scope::Resources, ui)?;
    ui.report(&stack.warnings);
    ui.report(&stack.check_config()?);
    let config = stack.config;
    ui.print(&format!(
        "{} is valid: stack {} has {} on {}.\n",
        escape::line(&layout.file.to_string_lossy()),
        config.name(),
        count(config.resource_count(), "resource"),
        count(config.clusters().count(), "cluster"),
    ))?;
    Ok(Exit::Success)
}
