//! `egs lock`, which pins the versions of remote charts, manifests and git repositories in `egs.lock`.

use egs_engine::Diagnostic;
use egs_providers::{PinChange, PinRefresh};

use crate::args::{LockArgs, Overrides};
use crate::environments::{self, Environments};
use crate::exit::{Exit, Outcome};
use crate::layout::Layout;
use crate::render::escape;
use crate::render::words::count;
use crate::stack::{Scope, Stack};
use crate::ui::Ui;

pub async fn run(layout: &Layout, args: &LockArgs, ui: &Ui) -> Outcome {
    let environments = Environments::choose(layout, args.offline.all_envs)?;
    let stacks = environments.load(&args.offline.overrides, false, ui).await?;
    let targets = args.upgrade.clone().unwrap_or_default();
    environments::check_selection(&Vec::from_iter(stacks.iter().map(|it| it.config.unmatched("--upgrade", &targets))))?;
    let upgraded = if args.upgrade.is_some() && targets.is_empty() { vec!["*".to_owned()] } else { targets };
    let (mut errors, mut has_changed) = (Vec::new(), false);
    for stack in &stacks {
        let refreshed = refresh(stack, &upgraded, &args.offline.overrides, ui).await;
        if let Ok(PinRefresh { changes, pins, .. }) = &refreshed {
            let (name, start) = (stack.config.name(), environments.name_of(stack).map(|name| format!("{name}: ")));
            ui.print(&match &changes[..] {
                [] => format!("Nothing moved: stack {name} has {}.\n", count(*pins, "pin")),
                changes => changes.iter().map(|change| start.clone().unwrap_or_default() + &line(change)).collect(),
            })?;
            has_changed |= !changes.is_empty();
        }
        errors.push(refreshed);
    }
    if has_changed {
        ui.note("Commit egs.lock.");
    } else if args.upgrade.is_some() {
        ui.note("`egs outdated` shows the versions that the config does not allow.");
    }
    environments.all_of(errors).map(|_| Exit::Success)
}

/// Refreshes the pins. If a module's pin moves, its new text may name other downloads, so the config is compiled again.
async fn refresh(
    stack: &Stack<'_>,
    upgraded: &[String],
    overrides: &Overrides,
    ui: &Ui,
) -> Result<PinRefresh, Vec<Diagnostic>> {
    let _spinner = ui.spinner("Fetching");
    let mut all = stack.provider.refresh_pins(&stack.config, upgraded).await?;
    while all.moves_a_module {
        let stack = Stack::load(stack.layout, overrides, None, Scope::Resources, ui).await?;
        let more = stack.provider.refresh_pins(&stack.config, &[]).await?;
        all = PinRefresh { changes: all.changes.into_iter().chain(more.changes).collect(), ..more };
    }
    Ok(all)
}

fn line(PinChange { subject, from, to }: &PinChange) -> String {
    let text = match (from, to) {
        (Some(from), Some(to)) => format!("~ {subject}: {from} -> {to}"),
        (None, Some(to)) => format!("+ {subject}: {to}"),
        (_, None) => format!("- {subject}"),
    };
    format!("{}\n", escape::line(&text))
}
