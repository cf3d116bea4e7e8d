//! Sets up the log of `--log-file` and `EGS_LOG`. It has only egs's own events, because those of its libraries may quote
//! requests, and so secrets.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use egs_engine::Diagnostic;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

use crate::layout::io_error;
use crate::ui::Ui;

const VARIABLE: &str = "EGS_LOG";

/// Starts the log if it is asked for. It is appended to `file`, or else goes to standard error.
pub fn start(file: Option<&Path>, ui: &Ui) -> Result<(), Diagnostic> {
    let level = match std::env::var_os(VARIABLE).filter(|text| !text.is_empty()) {
        Some(text) => text.to_string_lossy().parse().map_err(|_| {
            Diagnostic::error(format!("{VARIABLE} is `{}`, which is not a log level", text.display()))
                .help("set it to debug, info, warn, error or off, and name a file with --log-file")
        })?,
        None if file.is_some() => LevelFilter::DEBUG,
        None => return Ok(()),
    };
    let writer = match (file, ui.clone()) {
        (Some(path), _) => BoxMakeWriter::new(
            File::options().create(true).append(true).mode(0o600).open(path).map_err(io_error(path))?,
        ),
        (None, ui) => BoxMakeWriter::new(move || AboveProgress(ui.clone())),
    };
    // A target matches by prefix, so this covers all of egs's crates.
    let own_events = Targets::new().with_target("egs", level);
    let lines = tracing_subscriber::fmt().with_max_level(level).with_target(false).log_internal_errors(false);
    lines.with_writer(writer).finish().with(own_events).init();
    Ok(())
}

/// Writes to standard error, above any progress bars.
struct AboveProgress(Ui);

impl Write for AboveProgress {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.eprint(&String::from_utf8_lossy(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
