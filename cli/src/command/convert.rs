//! `egs convert`, which turns a Helmfile, or the config of Avesha's EGS installer script, into an `egs.yaml`.

use std::path::Path;

use egs_engine::Diagnostic;
use egs_providers::avesha::installer;
use egs_providers::convert::{self, Conversion, HELMFILES};

use super::new_files;
use crate::args::Overrides;
use crate::exit::{Exit, Outcome};
use crate::layout::{DEFAULT_FILES, Layout};
use crate::sandbox::Sandbox;
use crate::stack::{self, Scope, Stack, read_config};
use crate::ui::Ui;

pub const READ_IT: &str = "egs recognises secrets by their names, so read it before you commit it.";

pub async fn run(layout: &Layout, force: bool, ui: &Ui) -> Outcome {
    let [new_name, installers] = DEFAULT_FILES;
    let found = [installers].into_iter().chain(HELMFILES).find(|name| Path::new(name).exists());
    let old = &layout.of(Some(layout.named_file().map_or(found.unwrap_or(installers).into(), Into::into)))?;
    let mut new = layout.of(Some(old.file.with_file_name(new_name)))?;
    new.environment = None;
    if old.file == new.file && (convert::is_helmfile(&old.file) || installer::recognises(&read_config(old)?)) {
        return Err(Diagnostic::error(format!("the result would overwrite {new_name}")).help("rename it first").into());
    }
    match convert::is_helmfile(&old.file) {
        true => from_helmfile(old, &new, force, ui).await,
        false => from_installer(old, &new, force, ui).await,
    }
}

/// Shows the conversion's warnings, and writes its files.
pub fn write(layout: &Layout, conversion: Conversion, force: bool, ui: &Ui) -> Result<(), Vec<Diagnostic>> {
    let Conversion { config, files, warnings } = conversion;
    ui.report(&warnings);
    let summary = new_files::summary(layout, &files);
    new_files::write(layout, &config, files, force, ui)?;
    Ok(ui.print(&summary)?)
}

async fn from_helmfile(old: &Layout, new: &Layout, force: bool, ui: &Ui) -> Outcome {
    let name = convert::label(&old.dir.file_name().unwrap_or_default().to_string_lossy());
    let (provider, spinner) = (stack::provider(old, None, ui).0, ui.spinner("Running Helmfile"));
    let conversion = provider.convert_helmfile(&old.file, &name, old.environment.as_deref()).await?;
    drop(spinner);
    write(new, conversion, force, ui)?;
    ui.note(&format!("Its first plan adopts the releases that Helmfile installed. {READ_IT}"));
    Ok(Exit::Success)
}

async fn from_installer(old: &Layout, new: &Layout, force: bool, ui: &Ui) -> Outcome {
    let root = read_config(old)?;
    if !installer::recognises(&root) {
        let error = Diagnostic::error(format!("{} is not an installer config or a Helmfile", old.file.display()));
        return Err(error.help(format!("name a {} or the vendor's {} with -f", HELMFILES[0], DEFAULT_FILES[1])).into());
    }
    let translation = installer::translate(&root, &old.file)?;
    // Load the original file first, so that a mistake is reported at its line in the file that the user knows.
    let stack = Stack::load(old, &Overrides::default(), None, Scope::Resources, ui).await?;
    ui.report(&stack.warnings);
    write(new, installer::convert(&translation.root, stack.config.name()), force, ui)?;
    let has_sandbox = old.sandbox_states().exists() || Sandbox::of(old).running().await.is_some();
    if has_sandbox && Sandbox::of(new).running().await.is_none() {
        new.share_sandbox_of(old)?;
    }
    ui.note(&format!("It is the same stack, so its plan is the same. {READ_IT}"));
    ui.note(&format!("{} still holds the passwords: delete it when you are done.", old.file.display()));
    Ok(Exit::Success)
}
