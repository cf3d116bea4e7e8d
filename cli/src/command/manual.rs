//! `egs completions` and `egs man`, which generate shell completions and man pages.

use std::path::Path;

use clap_complete::Shell;
use egs_engine::Diagnostic;

use crate::args;
use crate::exit::{Exit, Outcome};
use crate::layout::io_error;
use crate::ui::Ui;

pub fn completions(shell: Shell, ui: &Ui) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut args::command(), "egs", &mut script);
    ui.print(&String::from_utf8_lossy(&script))?;
    Ok(Exit::Success)
}

pub fn man(folder: Option<&Path>, ui: &Ui) -> Outcome {
    let command = args::command().disable_help_subcommand(true);
    if let Some(folder) = folder {
        std::fs::create_dir_all(folder)
            .and_then(|()| clap_mangen::generate_to(command, folder))
            .map_err(io_error(folder))?;
        return Ok(Exit::Success);
    }
    let mut page = Vec::new();
    let rendered = clap_mangen::Man::new(command).render(&mut page);
    rendered.map_err(|error| Diagnostic::error(format!("cannot write the page: {error}")))?;
    ui.print(&String::from_utf8_lossy(&page))?;
    Ok(Exit::Success)
}
