//! Dispatches the command line to the commands, each of which has its own module.

mod apply;
mod bundle;
mod convert;
mod graph;
mod images;
mod init;
mod lock;
mod manual;
mod modules;
mod new_files;
mod outdated;
mod output;
mod plan;
mod preflight;
mod render;
mod sandbox;
mod schema;
mod show;
mod state;
mod status;
mod token;
mod troubleshoot;
mod validate;
mod values;

use crate::args::{Cli, Command, SandboxCommand};
use crate::exit::Outcome;
use crate::interrupt::Interrupts;
use crate::layout::Layout;
use crate::locks::Locks;
use crate::ui::Ui;

pub async fn run(cli: Cli, ui: &Ui, interrupts: &Interrupts, locks: &Locks) -> Outcome {
    let layout = &mut Layout::find(cli.file)?;
    (layout.kubeconfig, layout.environment) = (cli.kubeconfig, cli.environment);
    match &cli.command {
        Command::Init(args) => init::run(layout, args, ui).await,
        Command::Convert { force } => convert::run(layout, *force, ui).await,
        Command::Preflight(args) => preflight::run(layout, args, ui, interrupts).await,
        Command::Status(args) => status::run(layout, args, ui).await,
        Command::Token(args) => token::run(layout, args, ui).await,
        Command::Troubleshoot(args) => troubleshoot::run(layout, args, cli.log_file.as_deref(), ui).await,
        Command::Images(args) => images::run(layout, args, ui).await,
        Command::Bundle(args) => bundle::run(layout, args, ui).await,
        Command::Completions { shell } => manual::completions(*shell, ui),
        Command::Man { out } => manual::man(out.as_deref(), ui),
        Command::Plan(args) => plan::run(layout, args, ui).await,
        Command::Apply(args) => apply::apply(layout, args, ui, interrupts, locks).await,
        Command::Show(args) => show::run(args, ui),
        Command::Destroy(args) => apply::destroy(layout, args, ui, interrupts, locks).await,
        Command::Validate(args) => validate::run(layout, args, ui).await,
        Command::Render(args) => render::run(layout, args, ui).await,
        Command::Values(args) => values::run(layout, args, ui).await,
        Command::Outdated(args) => outdated::run(layout, args, ui).await,
        Command::Graph(args) => graph::run(layout, args, ui).await,
        Command::Lock(args) => lock::run(layout, args, ui).await,
        Command::Output(args) => output::run(layout, args, ui).await,
        Command::State(command) => state::run(layout, command, ui, locks).await,
        Command::Modules(args) => modules::run(layout, args, ui),
        Command::Schema { subject } => schema::run(layout, *subject, ui),
        Command::Sandbox(SandboxCommand::Up { settings, overrides }) => {
            sandbox::up(layout, *settings, overrides, ui).await
        }
        Command::Sandbox(SandboxCommand::Down) => sandbox::down(layout, ui).await,
        Command::Sandbox(SandboxCommand::Env) => sandbox::env(layout, ui).await,
        Command::Sandbox(SandboxCommand::Serve { dir }) => sandbox::serve(dir).await,
    }
}
