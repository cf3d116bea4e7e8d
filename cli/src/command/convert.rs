//! `egs convert`, which turns the config of Avesha's EGS installer script into an `egs.yaml` and secret files.

use egs_engine::{Diagnostic, Source, yaml};
use egs_providers::avesha::installer::{self, Conversion};

use super::new_files::{self, NewFile};
use crate::args::Overrides;
use crate::exit::{Exit, Outcome};
use crate::layout::{DEFAULT_FILES, Layout};
use crate::render::escape;
use crate::render::words::count;
use crate::sandbox::Sandbox;
use crate::stack::{Scope, Stack};
use crate::ui::Ui;

/// The folder for the extracted secrets. Its `.gitignore` hides everything in it, so its name must not match a folder
/// of the user's.
const SECRETS: &str = ".egs-secrets";

pub async fn run(layout: &Layout, force: bool, ui: &Ui) -> Outcome {
    let [new_name, old_name] = DEFAULT_FILES;
    let old = &layout.of(Some(layout.named_file().map_or(old_name.into(), Into::into)))?;
    let new = &layout.of(Some(old.file.with_file_name(new_name)))?;
    old.require_config()?;
    let root = yaml::single(&Source::read(&old.file)?, yaml::Duplicates::Refuse)?;
    if !installer::recognises(&root) {
        let error = Diagnostic::error(format!("{} is not an installer config", old.file.display()));
        return Err(error.help(format!("name the vendor's {old_name} with -f")).into());
    }
    if old.file == new.file {
        return Err(Diagnostic::error(format!("the result would overwrite {new_name}")).help("rename it first").into());
    }
    let translation = installer::translate(&root, &old.file)?;
    // Load the original file first, so that a mistake is reported at its line in the file that the user knows.
    let stack = Stack::load(old, &Overrides::default(), None, Scope::Resources, ui)?;
    ui.report(&stack.warnings);
    let folder = format!("{SECRETS}/{}", stack.config.name());
    let Conversion { config, secrets, warnings } = installer::convert(&translation.root, &folder);
    ui.report(&warnings);
    let secret_count = secrets.len();
    let ignore = (secret_count > 0).then(|| (format!("{SECRETS}/.gitignore"), "*\n".to_owned()));
    let files =
        ignore.into_iter().chain(secrets).map(|(path, text)| NewFile { path: path.into(), text, is_private: true });
    new_files::write(new, &config, files.collect(), force, ui)?;
    let has_sandbox = old.sandbox_states().exists() || Sandbox::of(old).running().await.is_some();
    if has_sandbox && Sandbox::of(new).running().await.is_none() {
        new.share_sandbox_of(old)?;
    }

    let [old_file, new_file] = [old, new].map(|it| escape::line(&it.file.to_string_lossy()));
    ui.print(&format!("Wrote {new_file}, and {} in {folder}/, which git ignores.\n", count(secret_count, "secret")))?;
    ui.note("It is the same stack, so its plan is the same. egs recognises secrets by their names, so read it before you commit it.");
    ui.note(&format!("{old_file} still holds the passwords: delete it when you are done."));
    Ok(Exit::Success)
}
