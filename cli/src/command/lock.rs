//! `egs lock`.

use crate::args::LockArgs;
use crate::exit::{Exit, Outcome};
use crate::layout::Layout;
use crate::stack::{Scope, Stack};
use crate::ui::Ui;

pub async fn run(layout: &Layout, args: &LockArgs, ui: &Ui) -> Outcome {
    let stack = Stack::load(layout, &args.overrides, None, Scope::Resources, ui)?;
    ui.report(&stack.warnings);
    Ok(Exit::Success)
}
