//! `plan --base`, which compares the work tree with the *base*: the commit at which the branch forked from a git ref.
//! No cluster is contacted.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use egs_engine::{Address, Comparison, Declared, Diagnostic};
use egs_providers::Checkouts;
use tempfile::TempDir;

use crate::args::{Overrides, PlanningArgs};
use crate::environments::{Environments, check_selection};
use crate::git::Repository;
use crate::layout::{DEFAULT_FILES, Layout, io_error};
use crate::review::{Base, Review, SavedDiagnostic};
use crate::stack::{Scope, Stack, read_config};
use crate::ui::Ui;

/// A copy of the base commit's files, in a temporary folder.
struct Checkout {
    root: PathBuf,
    /// The root of the user's work tree.
    real_root: PathBuf,
    base: Base,
    _folder: TempDir,
}

/// Compares each of `stacks`, which are those of `environments`, and returns one review for all.
pub async fn compare(
    environments: &Environments,
    stacks: &[Stack<'_>],
    layout: &Layout,
    reference: &str,
    args: &PlanningArgs,
    ui: &Ui,
) -> Result<Review, Vec<Diagnostic>> {
    let findings = environments.all_of(stacks.iter().map(Stack::check_config).collect())?;
    let spinner = ui.spinner("Comparing");
    let (dir, reference) = (layout.dir.clone(), reference.to_owned());
    let copy = tokio::task::spawn_blocking(move || Checkout::make(&dir, reference)).await;
    let copy = copy.map_err(|error| Diagnostic::error(format!("copying the base ended abnormally: {error}")))??;
    let mut results = Vec::new();
    for stack in stacks {
        results.push(copy.compare(stack, args, ui).await);
    }
    drop(spinner);
    let comparisons = environments.all_of(results)?;
    check_selection(&Vec::from_iter(comparisons.iter().map(|found| found.unmatched.clone())))?;
    let mut warnings = environments
        .merged(comparisons.iter().zip(findings).map(|(found, own)| [found.warnings.clone(), own].concat()));
    warnings.extend(copy.removed_environments(layout).into_iter().filter(|_| environments.are_all));
    ui.report(&warnings);
    let earlier = environments.merged(stacks.iter().map(|stack| stack.warnings.clone()));
    let mut review = Review {
        selection: args.selection(),
        warnings: earlier.iter().chain(&warnings).map(SavedDiagnostic::of).collect(),
        base: Some(copy.base.clone()),
        ..Review::default()
    };
    for (stack, found) in stacks.iter().zip(comparisons) {
        add(&mut review, stack.config.name(), environments.name_of(stack), found);
    }
    Ok(review)
}

/// Adds one stack's changes to the review. If `environment` is given, each address begins with it.
fn add(review: &mut Review, stack: &str, environment: Option<&str>, mut found: Comparison) {
    review.stack = environment.and_then(|name| stack.strip_suffix(&format!("-{name}"))).unwrap_or(stack).to_owned();
    if let Some(name) = environment {
        let addresses = found
            .changes
            .iter_mut()
            .map(|it| &mut it.address)
            .chain(found.uncompared.iter_mut().map(|it| &mut it.address));
        addresses.for_each(|address| *address = Address::from(&*format!("{name}/{address}")));
        review.environments.push(name.to_owned());
    }
    let start = review.changes.len();
    review.order.extend(found.order.iter().map(|(earlier, later)| (start + earlier, start + later)));
    review.changes.extend(found.changes);
    review.uncompared.extend(found.uncompared);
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

    async fn compare(&self, stack: &Stack<'_>, args: &PlanningArgs, ui: &Ui) -> Result<Comparison, Vec<Diagnostic>> {
        let old_layout = self.layout(stack.layout)?;
        let old = match &old_layout {
            Some(layout) => Some(self.load(layout, &args.stack.overrides, ui).await?),
            None => None,
        };
        let checkouts = Checkouts {
            old: old.as_ref().unwrap_or(stack).provider.checkout(&self.root),
            new: stack.provider.checkout(&self.real_root),
            detailed: args.verbose,
        };
        let old_config = old.as_ref().map(|old| &old.config);
        let mut found =
            egs_engine::compare(old_config, &stack.config, &stack.provider, &checkouts, &args.selection()).await?;
        if old.is_none() {
            let subject = match self.config(stack.layout) {
                Some(_) => format!("the stack {}", stack.config.name()),
                None => stack.layout.file.display().to_string(),
            };
            let warning =
                Diagnostic::warning(format!("{subject} is not in {}, so all of it is new", self.base.reference));
            found.warnings.insert(0, warning.help("if it was renamed, only a live plan can tell"));
        }
        Ok(found)
    }

    /// Returns the layout of the base's config, or `None` if the base lacks the config or the environment.
    fn layout(&self, new: &Layout) -> Result<Option<Layout>, Diagnostic> {
        let Some(mut old) = self.config(new).map(|file| Layout::find(Some(file))).transpose()? else { return Ok(None) };
        let names = environments_of(&old);
        old.environment = new.environment.clone().filter(|name| names.contains(name));
        Ok((names.is_empty() || old.environment.is_some()).then_some(old))
    }

    fn removed_environments(&self, layout: &Layout) -> Vec<Diagnostic> {
        let old = self.config(layout).and_then(|file| Layout::find(Some(file)).ok());
        let (before, now) = (old.as_ref().map(environments_of).unwrap_or_default(), environments_of(layout));
        let warning = |name| {
            Diagnostic::warning(format!("the environment `{name}` is no longer in the config, and stays installed"))
                .help(format!("run `egs destroy -e {name}` before you remove it"))
        };
        before.iter().filter(|name| !now.contains(name)).map(warning).collect()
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
    async fn load<'a>(&self, layout: &'a Layout, given: &Overrides, ui: &'a Ui) -> Result<Stack<'a>, Vec<Diagnostic>> {
        let declared =
            read_config(layout).ok().map(|root| Declared::in_config(&root, &layout.dir, layout.environment.as_deref()));
        let is_declared = |name: &String| declared.as_ref().is_some_and(|it| it.vars.contains(name));
        let has_cluster = |name: &String| declared.as_ref().is_some_and(|it| it.clusters.contains(name));
        let overrides = Overrides {
            vars: given.vars.iter().filter(|(name, _)| is_declared(name)).cloned().collect(),
            var_files: given.var_files.iter().filter_map(|file| self.var_file(file)).collect(),
            contexts: given.contexts.iter().filter(|(name, _)| has_cluster(name)).cloned().collect(),
        };
        // Fall back to a load that reads no charts, because this branch may be the one that restores a missing file.
        let loaded = match Stack::load(layout, &overrides, None, Scope::Resources, ui).await {
            Err(_) => Stack::load(layout, &overrides, None, Scope::StateOnly, ui).await,
            loaded => loaded,
        };
        loaded.map_err(|errors| {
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

fn environments_of(layout: &Layout) -> Vec<String> {
    read_config(layout).iter().flat_map(egs_engine::environments).map(str::to_owned).collect()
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
