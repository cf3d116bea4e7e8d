//! `plan --base`, which compares the work tree with the *base*: the commit at which the branch forked from a git ref.
//! No cluster is contacted.

mod git;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use egs_engine::{Diagnostic, Source, yaml};
use egs_providers::Checkouts;
use tempfile::TempDir;

use self::git::Repository;
use crate::args::{Overrides, PlanningArgs};
use crate::layout::{DEFAULT_FILES, Layout, io_error};
use crate::review::{Base, Review, SavedDiagnostic};
use crate::stack::{Scope, Stack};
use crate::ui::Ui;

/// A copy of the base commit's files, in a temporary folder.
struct Checkout {
    root: PathBuf,
    /// The root of the user's work tree.
    real_root: PathBuf,
    base: Base,
    _folder: TempDir,
}

pub async fn compare(
    stack: &Stack<'_>,
    layout: &Layout,
    reference: &str,
    args: &PlanningArgs,
    ui: &Ui,
) -> Result<Review, Vec<Diagnostic>> {
    ui.report(&stack.warnings);
    let findings = stack.check_config()?;
    let spinner = ui.spinner("Comparing");
    let (dir, reference) = (layout.dir.clone(), reference.to_owned());
    let copy = tokio::task::spawn_blocking(move || Checkout::make(&dir, reference)).await;
    let copy = copy.map_err(|error| Diagnostic::error(format!("copying the base ended abnormally: {error}")))??;
    let old_layout = copy.config(layout).map(|file| Layout::find(Some(file))).transpose()?;
    let old = old_layout.as_ref().map(|old| copy.load(old, &args.stack.overrides, ui)).transpose()?;

    let old_provider = &old.as_ref().unwrap_or(stack).provider;
    let checkouts = Checkouts {
        old: old_provider.checkout(&copy.root),
        new: stack.provider.checkout(&copy.real_root),
        detailed: args.verbose,
    };
    let old_config = old.as_ref().map(|old| &old.config);
    let mut found = egs_engine::compare(old_config, &stack.config, &stack.provider, &checkouts, &args.targets).await?;
    drop(spinner);
    if old.is_none() {
        let warning = format!("{} is not in {}, so all of it is new", layout.file.display(), copy.base.reference);
        found.warnings.insert(0, Diagnostic::warning(warning).help("if it was renamed, only a live plan can tell"));
    }
    found.warnings.extend(findings);
    ui.report(&found.warnings);
    Ok(Review {
        stack: stack.config.name().to_owned(),
        targets: args.targets.clone(),
        changes: found.changes,
        uncompared: found.uncompared,
        warnings: stack.warnings.iter().chain(&found.warnings).map(SavedDiagnostic::of).collect(),
        base: Some(copy.base.clone()),
        order: found.order,
        ..Review::default()
    })
}

impl Checkout {
    fn make(dir: &Path, reference: String) -> Result<Checkout, Diagnostic> {
        let repository = Repository::around(dir)?;
        let commit = repository.merge_base(&reference)?;
        let folder = tempfile::Builder::new().prefix("egs-base-").tempdir().map_err(io_error(&std::env::temp_dir()))?;
        let root = recreate_with_siblings(folder.path(), &repository.root).map_err(io_error(folder.path()))?;
        repository.export(&commit, &root)?;
        Ok(Checkout { root, real_root: repository.root, base: Base { reference, commit }, _folder: folder })
    }

    /// Maps a path in the work tree to the same path in the copy. A file outside the repository maps to itself.
    fn path_in_base(&self, file: &Path) -> PathBuf {
        let folder = file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let real = folder.canonicalize().unwrap_or_default().join(file.file_name().unwrap_or_default());
        real.strip_prefix(&self.real_root).map_or_else(|_| file.to_owned(), |inside| self.root.join(inside))
    }

    fn config(&self, layout: &Layout) -> Option<PathBuf> {
        let defaults = DEFAULT_FILES.iter().filter(|_| layout.named_file().is_none()).map(Path::new);
        defaults.chain([layout.file.as_path()]).map(|file| self.path_in_base(file)).find(|file| file.is_file())
    }

    /// Loads the base's config. Overrides are dropped if they name a var, a file or a cluster that the base does not
    /// have.
    fn load<'a>(&self, layout: &'a Layout, given: &Overrides, ui: &'a Ui) -> Result<Stack<'a>, Vec<Diagnostic>> {
        let root = Source::read(&layout.file).and_then(|source| yaml::single(&source, yaml::Duplicates::Refuse)).ok();
        let is_declared = |name: &str| root.as_ref().and_then(|root| root.get("vars")?.entry(name)).is_some();
        let has_cluster = |name: &str| root.as_ref().and_then(|root| root.get("clusters")?.entry(name)).is_some();
        let overrides = Overrides {
            vars: given.vars.iter().filter(|(name, _)| is_declared(name)).cloned().collect(),
            var_files: given.var_files.iter().filter_map(|file| self.var_file(file)).collect(),
            contexts: given.contexts.iter().filter(|(name, _)| has_cluster(name)).cloned().collect(),
        };
        // Fall back to a load that reads no charts, because this branch may be the one that restores a missing file.
        let loaded = Stack::load(layout, &overrides, None, Scope::Resources, ui);
        loaded.or_else(|_| Stack::load(layout, &overrides, None, Scope::StateOnly, ui)).map_err(|errors| {
            let at_base = |error: &Diagnostic| {
                let text = SavedDiagnostic::of(error).with_location().replace(&format!("{}/", self.root.display()), "");
                Diagnostic::error(format!("the config is not valid at {}: {text}", self.base.reference))
                    .help("compare with a commit at which it is valid, or plan without --base")
            };
            errors.iter().map(at_base).collect()
        })
    }

    fn var_file(&self, file: &Path) -> Option<PathBuf> {
        Some(self.path_in_base(file)).filter(|file| file.exists())
    }
}

/// Recreates the path `real` as an empty folder under `inside`, with symlinks to the other entries of each parent
/// folder. A `../` path then reaches the same files from both.
fn recreate_with_siblings(inside: &Path, real: &Path) -> std::io::Result<PathBuf> {
    const MAX_SIBLINGS: usize = 1000;
    let (mut copy, mut original) = (inside.canonicalize()?, PathBuf::from("/"));
    for name in real.iter().skip(1) {
        let siblings = fs::read_dir(&original).into_iter().flatten().flatten().take(MAX_SIBLINGS);
        for sibling in siblings.filter(|sibling| sibling.file_name() != name) {
            symlink(sibling.path(), copy.join(sibling.file_name()))?;
        }
        (copy, original) = (copy.join(name), original.join(name));
        fs::create_dir(&copy)?;
    }
    Ok(copy)
}
