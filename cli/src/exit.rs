//! The exit codes of egs, and the result type of every command.

use std::process::ExitCode;

use egs_engine::Diagnostic;

/// The result of a command. The caller prints the errors, and then exits with [`Exit::Failure`].
pub type Outcome = Result<Exit, Vec<Diagnostic>>;

#[derive(Clone, Copy)]
pub enum Exit {
    Success = 0,
    Failure = 1,
    /// The plan has changes. Only `--detailed-exitcode` uses this code.
    Changes = 2,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> ExitCode {
        ExitCode::from(exit as u8)
    }
}
