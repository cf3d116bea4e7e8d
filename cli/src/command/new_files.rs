//! Writes the files that `egs init`, `egs convert` and `egs render` produce.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use egs_engine::{Config, Diagnostic, LoadOptions, Source, yaml};
use egs_providers::convert::NewFile;

use crate::layout::{Layout, io_error, write_atomically};
use crate::render::escape;
use crate::render::words::count;
use crate::stack;
use crate::ui::Ui;

/// Writes `others`, and then the config. Nothing is written if the config does not compile, or if a different file
/// would be overwritten without `force`.
pub fn write(layout: &Layout, config: &str, others: Vec<NewFile>, force: bool, ui: &Ui) -> Result<(), Vec<Diagnostic>> {
    let root = yaml::single(&Source::new(layout.file.to_string_lossy(), config), yaml::Duplicates::Refuse)?;
    let names = Vec::from_iter(egs_engine::environments(&root).into_iter().map(|name| Some(name.to_owned())));
    for environment in if names.is_empty() { vec![None] } else { names } {
        let options = LoadOptions { state_only: true, environment, ..LoadOptions::default() };
        Config::compile(&root, &layout.dir, &stack::provider(layout, None, ui).0, &options)?;
    }
    let own =
        NewFile { path: layout.file.file_name().unwrap_or_default().into(), bytes: config.into(), is_private: false };
    let files = Vec::from_iter(others.into_iter().chain([own]));
    let is_in_the_way = |file: &&NewFile| {
        let path = layout.dir.join(&file.path);
        !force && path.symlink_metadata().is_ok() && fs::read(path).ok().as_ref() != Some(&file.bytes)
    };
    if let Some(file) = files.iter().rfind(is_in_the_way) {
        let error = Diagnostic::error(format!("{} exists already", file.path.display()));
        return Err(error.help("move it away, or pass --force to overwrite it").into());
    }
    layout.create_state_root()?;
    Ok(files.iter().try_for_each(|file| store(&layout.dir, file))?)
}

pub fn store(dir: &Path, file: &NewFile) -> Result<(), Diagnostic> {
    let (path, mask) = (dir.join(&file.path), if file.is_private { 0o700 } else { 0o777 });
    let made = DirBuilder::new().recursive(true).mode(mask).create(path.parent().unwrap_or(dir));
    made.and_then(|()| write_atomically(&path, &file.bytes, 0o666 & mask)).map_err(io_error(&path))
}

/// Says which files were written, for a config that reads its secrets from `files`.
pub fn summary(layout: &Layout, files: &[NewFile]) -> String {
    let secrets = Vec::from_iter(files.iter().filter(|file| file.is_private && !file.path.ends_with(".gitignore")));
    let folder = secrets.first().map(|file| PathBuf::from_iter(file.path.iter().take(2)));
    let also =
        folder.map(|it| format!(", and {} in {}/, which git ignores", count(secrets.len(), "secret"), it.display()));
    escape::line(&format!("Wrote {}{}.", layout.file.display(), also.unwrap_or_default())) + "\n"
}
