//! The `egs` binary: arguments, prompts, progress and rendering. No other crate prints.

mod args;
mod base;
mod command;
mod environments;
mod exit;
mod fleet;
mod git;
mod interrupt;
mod layout;
mod locks;
mod log;
mod progress;
mod render;
mod review;
mod sandbox;
mod saved_plan;
mod stack;
mod timeline;
mod ui;

use std::env::consts::{ARCH, OS};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::{ArgMatches, FromArgMatches};
use egs_engine::Diagnostic;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::args::Cli;
use crate::exit::{Exit, Outcome};
use crate::interrupt::Interrupts;
use crate::locks::Locks;
use crate::render::event::JsonEvent;
use crate::ui::Ui;

/// How long work that cannot be cancelled, such as unpacking a tool, may delay the exit.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);
/// The limit on open files that egs asks for. It is finite because child processes inherit it, and some start slowly
/// when there is no limit.
const OPEN_FILES: u64 = 1 << 16;

fn main() -> ExitCode {
    allow_more_open_files();
    egs_providers::tools::install_crypto_provider();
    let parse = |matches: ArgMatches| Ok((Cli::from_arg_matches(&matches)?, matches));
    let (cli, matches) = match args::command().try_get_matches().and_then(parse) {
        Ok(parsed) => parsed,
        Err(usage) => {
            // If the stream is closed, there is nowhere to report that.
            let _ = usage.print();
            return if usage.use_stderr() { Exit::Failure } else { Exit::Success }.into();
        }
    };
    let ui = Ui::new(cli.command.streams_events());
    let exit = ui.report_outcome(run(cli, matches.subcommand_name(), &ui));
    tracing::info!(code = exit as u8, "exit");
    ui.emit(&JsonEvent::End { exit_code: exit as u8 });
    exit.into()
}

/// Raises the limit on open files. Each cluster keeps a few connections open, so many clusters exceed the usual 1,024.
fn allow_more_open_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = OPEN_FILES.min(maximum.unwrap_or(u64::MAX));
    if current.is_some_and(|current| current < wanted) {
        // A failure is ignored, because a small stack works within the old limit.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

fn run(cli: Cli, command: Option<&str>, ui: &Ui) -> Outcome {
    log::start(cli.log_file.as_deref(), ui)?;
    // The other arguments are not logged, because a `--var` may hold a password.
    tracing::info!(version = env!("CARGO_PKG_VERSION"), os = OS, arch = ARCH, command, "egs");
    // glibc keeps each thread's freed memory for that thread. Idle threads would take turns to parse large charts, and
    // each would keep its peak, so a blocking thread ends with its task.
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_keep_alive(Duration::ZERO).build();
    let runtime = runtime.map_err(|error| Diagnostic::error(format!("cannot start: {error}")))?;
    let (interrupts, locks) = (Arc::new(Interrupts::default()), Locks::default());
    let outcome = runtime.block_on(async {
        tokio::select! {
            biased;
            Some(reason) = interrupts.clone().abort(ui.clone()) => Err(reason.into()),
            outcome = command::run(cli, ui, &interrupts, &locks) => outcome,
        }
    });
    runtime.block_on(locks.release(ui));
    // Child processes have their own process groups, so they are killed only when the tasks that own them are dropped.
    runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
    outcome
}
