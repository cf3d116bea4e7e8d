//! One module for each command.

mod apply;
mod graph;
mod lock;
mod modules;
mod output;
mod plan;
mod sandbox;
mod schema;
mod show;
mod state;
mod validate;

use crate::args::{Cli, Command, SandboxCommand};
use crate::exit::Outcome;
use crate::interrupt::Interrupts;
use crate::layout::Layout;
use crate::locks::Locks;
use crate::ui::Ui;

pub async fn run(cli: Cli, ui: &Ui, interrupts: &Interrupts, locks: &Locks) -> Outcome {
    let layout = &Layout::find(cli.file)?;
    match &cli.command {
        Command::Plan(args) => plan::run(layout, args, ui).await,
        Command::Apply(args) => apply::apply(layout, args, ui, interrupts, locks).await,
        Command::Show(args) => show::run(args, ui),
        Command::Destroy(args) => apply::destroy(layout, args, ui, interrupts, locks).await,
        Command::Validate(overrides) => validate::run(layout, overrides, ui),
        Command::Graph(args) => graph::run(layout, args, ui).await,
        Command::Lock(args) => lock::run(layout, args, ui).await,
        Command::Output(args) => output::run(layout, args, ui).await,
        Command::State(command) => state::run(layout, command, ui, locks).await,
        Command::Modules(args) => modules::run(layout, args, ui),
        Command::Schema { subject } => schema::run(layout, *subject, ui),
        Command::Sandbox(SandboxCommand::Up { pod_delay, overrides }) => {
            sandbox::up(layout, *pod_delay, overrides, ui).await
        }
        Command::Sandbox(SandboxCommand::Down) => sandbox::down(layout, ui).await,
        Command::Sandbox(SandboxCommand::Env) => sandbox::env(layout, ui).await,
        Command::Sandbox(SandboxCommand::Serve { dir }) => sandbox::serve(dir).await,
    }
}
