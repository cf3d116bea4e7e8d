//! How a command ends.

use std::process::ExitCode;

use egs_engine::Diagnostic;

/// The errors are yet to be shown, and mean [`Exit::Failure`].
pub type Outcome = Result<Exit, Vec<Diagnostic>>;

#[derive(Clone, Copy)]
pub enum Exit {
    Success = 0,
    Failure = 1,
    /// Only for `--detailed-exitcode`.
    Changes = 2,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> ExitCode {
        ExitCode::from(exit as u8)
    }
}
