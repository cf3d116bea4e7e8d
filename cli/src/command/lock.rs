//! `egs lock`, which pins the versions of remote charts and manifests in `egs.lock`.

use egs_providers::{PinChange, PinRefresh};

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
    let PinRefresh { changes, pins } = stack.provider.refresh_pins(&stack.config, args.upgrade).await?;
    drop(spinner);
    if changes.is_empty() {
        ui.print(&format!("Nothing moved: stack {} has {}.\n", stack.config.name(), count(pins, "pin")))?;
    } else {
        ui.print(&changes.iter().map(line).collect::<String>())?;
        ui.note("Commit egs.lock.");
    }
    Ok(Exit::Success)
}

fn line(PinChange { subject, from, to }: &PinChange) -> String {
    let text = match (from, to) {
        (Some(from), Some(to)) => format!("~ {subject}: {from} -> {to}"),
        (None, Some(to)) => format!("+ {subject}: {to}"),
        (_, None) => format!("- {subject}"),
    };
    format!("{}\n", escape::line(&text))
}
