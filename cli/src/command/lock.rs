//! `egs lock`, which pins the versions of remote charts and manifests in `egs.lock`.

use egs_providers::{Moved, Refreshed};

use crate::args::LockArgs;
use crate::exit::{Exit, Outcome};
use crate::layout::Layout;
use crate::render::escape;
use crate::render::words::count;
use crate::stack::{Scope, Stack};
use crate::ui::Ui;

pub async fn run(layout: &Layout, args: &LockArgs, ui: &Ui) -> Outcome {
    let stack = Stack::load(layout, &args.overrides, None, Scope::Resources, ui)?;
    ui.report(&stack.warnings);
    let spinner = ui.spinner("Fetching");
    let Refreshed { moved, pins } = stack.provider.refresh_pins(&stack.config, args.upgrade).await?;
    drop(spinner);
    if moved.is_empty() {
        ui.print(&format!("Nothing moved: stack {} has {}.\n", stack.config.name(), count(pins, "pin")))?;
    } else {
        ui.print(&moved.iter().map(line).collect::<String>())?;
        ui.note("Commit egs.lock.");
    }
    Ok(Exit::Success)
}

fn line(Moved { subject, from, to }: &Moved) -> String {
    let text = match (from, to) {
        (Some(from), Some(to)) => format!("~ {subject}: {from} -> {to}"),
        (None, Some(to)) => format!("+ {subject}: {to}"),
        (_, None) => format!("- {subject}"),
    };
    format!("{}\n", escape::line(&text))
}
