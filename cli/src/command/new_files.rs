//! Writes the config and the other files that `egs init` and `egs convert` produce.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use egs_engine::{Config, Diagnostic, LoadOptions, Source, yaml};

use crate::layout::{Layout, io_error, write_atomically};
use crate::stack;
use crate::ui::Ui;

pub struct NewFile {
    /// The path, relative to the config's folder.
    pub path: PathBuf,
    pub text: String,
    /// Whether only the file's owner may read it.
    pub is_private: bool,
}

/// Writes `others`, and then the config. Nothing is written if the config does not compile, or if a different file
/// would be overwritten without `force`.
pub fn write(layout: &Layout, config: &str, others: Vec<NewFile>, force: bool, ui: &Ui) -> Result<(), Vec<Diagnostic>> {
    let root = yaml::single(&Source::new(layout.file.to_string_lossy(), config), yaml::Duplicates::Refuse)?;
    let options = LoadOptions { state_only: true, ..LoadOptions::default() };
    Config::compile(&root, &layout.dir, &stack::provider(layout, None, ui).0, &options)?;
    let own = NewFile {
        path: layout.file.file_name().unwrap_or_default().into(),
        text: config.to_owned(),
        is_private: false,
    };
    let files = Vec::from_iter(others.into_iter().chain([own]));
    let is_in_the_way = |file: &&NewFile| {
        let path = layout.dir.join(&file.path);
        !force && path.symlink_metadata().is_ok() && fs::read(path).ok().as_deref() != Some(file.text.as_bytes())
    };
    if let Some(file) = files.iter().rfind(is_in_the_way) {
        let error = Diagnostic::error(format!("{} exists already", file.path.display()));
        return Err(error.help("move it away, or pass --force to overwrite it").into());
    }
    layout.create_state_root()?;
    for NewFile { path, text, is_private } in files {
        let path = layout.dir.join(path);
        store(&path, &text, is_private).map_err(io_error(&path))?;
    }
    Ok(())
}

fn store(path: &Path, text: &str, is_private: bool) -> io::Result<()> {
    let (folder, mask) = (path.parent().unwrap_or(Path::new(".")), if is_private { 0o700 } else { 0o777 });
    DirBuilder::new().recursive(true).mode(mask).create(folder)?;
    write_atomically(path, text, 0o666 & mask)
}
