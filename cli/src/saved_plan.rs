//! The file that `plan --out` writes, and that `show` and `apply` read. Every released version of the format must stay
//! readable.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use egs_engine::provider::RemovalOptions;
use egs_engine::{Diagnostic, Fingerprint, Plan, PlanOptions};
use serde::{Deserialize, Serialize};

use crate::args::{ApplyArgs, Overrides, PlanArgs, StackArgs};
use crate::layout::{self, Layout};
use crate::render;
use crate::review::Review;
use crate::stack::Stack;

const VERSION: u64 = 1;
/// The first key of a saved plan. The output of `plan --format json` does not have it.
const VERSION_KEY: &str = "egs_plan_version";
const SAVE_AGAIN: &str = "make a new one with `egs plan --out FILE`";

/// A saved plan. It is never executed as it is: `apply` plans again, and refuses to go on if the new plan differs.
#[derive(Serialize, Deserialize)]
pub struct SavedPlan {
    egs_plan_version: u64,
    asked: PlanFlags,
    /// What is shown of the plan.
    pub review: Review,
    /// The digests that the new plan must match. A plan from `--base` has none, so it can only be shown.
    fingerprint: Option<Fingerprint>,
}

/// The flags that are needed to make the same plan again, apart from those that [`Review`] already stores.
#[derive(Serialize, Deserialize)]
struct PlanFlags {
    /// The path given to `-f`.
    config: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    environment: Option<String>,
    /// The names given to `--var`. Their values are not saved, because any of them may be a secret.
    var_names: Vec<String>,
    var_files: Vec<PathBuf>,
    contexts: Vec<(String, String)>,
    replace: Vec<String>,
    adopt: bool,
    #[serde(default)]
    removal: RemovalOptions,
}

impl SavedPlan {
    pub fn new(fingerprint: Option<Fingerprint>, review: Review, args: &PlanArgs, layout: &Layout) -> SavedPlan {
        let overrides = &args.planning.stack.overrides;
        let asked = PlanFlags {
            config: layout.named_file().map(Path::to_owned),
            environment: layout.environment.clone(),
            var_names: overrides.vars.iter().map(|(name, _)| name.clone()).collect(),
            var_files: overrides.var_files.clone(),
            contexts: overrides.contexts.clone(),
            replace: args.replace.clone(),
            adopt: args.adopt,
            removal: args.planning.removal.options(),
        };
        SavedPlan { egs_plan_version: VERSION, asked, review, fingerprint }
    }

    /// Checks the path of `--out` before planning, which may take long. `inputs` are the files that the plan is made
    /// from.
    pub fn check_destination<'a>(path: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<(), Diagnostic> {
        let is_input = |real: PathBuf| inputs.into_iter().any(|input| input.canonicalize().is_ok_and(|it| it == real));
        let why = match () {
            () if path.exists() && !path.is_file() => "it is not a regular file",
            () if path.canonicalize().is_ok_and(is_input) => "the plan is made from that file",
            () if !folder(path).is_dir() => "its folder does not exist",
            () => return Ok(()),
        };
        Err(unwritable(path, why))
    }

    /// Writes the file atomically, readable only by its owner.
    pub fn write(&self, path: &Path) -> Result<(), Diagnostic> {
        layout::write_atomically(path, render::json(self)?, 0o600).map_err(|error| unwritable(path, error))
    }

    /// Reads a saved plan. The version is checked first, so that a newer format is never reported as a damaged file.
    pub fn read(path: &Path) -> Result<SavedPlan, Diagnostic> {
        #[derive(Deserialize)]
        struct Versioned {
            egs_plan_version: u64,
        }
        let name = path.display();
        let bytes = fs::read(path)
            .map_err(|error| Diagnostic::error(format!("cannot read the plan {name}: {error}")).help(SAVE_AGAIN))?;
        let damaged = |error| Diagnostic::error(format!("the plan {name} is damaged: {error}")).help(SAVE_AGAIN);
        match serde_json::from_slice::<Versioned>(&bytes).map(|file| file.egs_plan_version) {
            Ok(..=VERSION) => serde_json::from_slice(&bytes).map_err(damaged),
            Ok(found) => {
                let error = format!("the plan {name} has format {found}, and this egs reads up to {VERSION}");
                Err(Diagnostic::error(error).help("use the newer egs that made it"))
            }
            Err(error) if String::from_utf8_lossy(&bytes).contains(VERSION_KEY) => Err(damaged(error)),
            Err(_) => Err(Diagnostic::error(format!("{name} is not a saved plan"))
                .help("`egs plan --out FILE` writes one; a config is named with -f")),
        }
    }

    /// Returns `given` with the plan's own config and environment, unless the user has named others. The config must
    /// exist on this machine.
    pub fn layout(&self, given: &Layout) -> Result<Layout, Diagnostic> {
        let own = self.asked.config.as_deref().filter(|file| file.is_file());
        let mut layout = given.of(given.named_file().or(own).map(Path::to_owned))?;
        layout.environment = layout.environment.or(self.asked.environment.clone());
        Ok(layout)
    }

    /// Returns the options for planning again. A flag that affects the plan is refused unless the plan was made with
    /// it.
    pub fn options(&self, args: &ApplyArgs) -> Result<PlanOptions, Diagnostic> {
        let (PlanFlags { replace, adopt, removal, .. }, review, given) =
            (&self.asked, &self.review, &args.execution.planning);
        self.fingerprint()?;
        if let Some(missing) = review.unreachable.first() {
            let error =
                Diagnostic::error(format!("the plan is incomplete, and cannot be applied: {}", missing.message));
            return Err(error.help("make a new one when every cluster is reachable, or with --target"));
        }
        let differs = |given: &[String], saved: &[String]| {
            !given.is_empty()
                && (given.iter().any(|one| !saved.contains(one)) || saved.iter().any(|one| !given.contains(one)))
        };
        let flags = [
            ("--target", differs(&given.targets, &review.selection.targets)),
            ("--tag", differs(&given.filters.tags, &review.selection.tags)),
            ("--cluster", differs(&given.filters.clusters, &review.selection.clusters)),
            ("--exclude", differs(&given.filters.excluded, &review.selection.excluded)),
            ("--replace", differs(&args.replace, replace)),
            ("--adopt", args.adopt && !adopt),
            ("--keep-data", given.removal.keep_data && !removal.keep_data),
            ("--remove-finalizers", given.removal.remove_finalizers && !removal.remove_finalizers),
            ("--sweep", given.removal.sweep && !removal.sweep),
            ("--skip-delete-hooks", given.removal.skip_delete_hooks && !removal.skip_delete_hooks),
            ("--sandbox", given.stack.sandbox && !review.sandbox),
        ];
        if let Some((flag, _)) = flags.iter().find(|(_, differs)| *differs) {
            return Err(Diagnostic::error(format!("the plan was not made with this {flag}"))
                .help("drop the flag, or make a new plan with it"));
        }
        let (destroy, selection, replace) = (review.destroy, review.selection.clone(), replace.clone());
        Ok(PlanOptions {
            destroy,
            selection,
            replace,
            adopt: *adopt,
            removal: *removal,
            detailed: true,
            ..PlanOptions::default()
        })
    }

    /// Returns the overrides that the plan was made with, updated by those in `given`.
    pub fn stack_args(&self, given: &Overrides) -> StackArgs {
        let PlanFlags { var_files, contexts, .. } = &self.asked;
        let kept = contexts.iter().filter(|(cluster, _)| given.contexts.iter().all(|(other, _)| other != cluster));
        let overrides = Overrides {
            vars: given.vars.clone(),
            var_files: if given.var_files.is_empty() { var_files } else { &given.var_files }.clone(),
            contexts: kept.chain(&given.contexts).cloned().collect(),
        };
        StackArgs { overrides, sandbox: self.review.sandbox }
    }

    /// Returns a warning for each `--var` that the plan was made with and that is not given again.
    pub fn missing_vars(&self, given: &Overrides) -> Vec<Diagnostic> {
        let missing = self.asked.var_names.iter().filter(|name| given.vars.iter().all(|(other, _)| other != *name));
        let warning = |name| {
            Diagnostic::warning(format!("the plan was made with --var {name}, whose value it does not hold"))
                .help(format!("pass --var {name}=VALUE again"))
        };
        missing.map(warning).collect()
    }

    pub fn check_stack(&self, name: &str) -> Result<(), Diagnostic> {
        if self.review.stack == name {
            return Ok(());
        }
        Err(Diagnostic::error(format!("the plan is for the stack `{}`, not `{name}`", self.review.stack))
            .help("name that stack's config with -f, and its environment with -e"))
    }

    /// Plans again, and fails if the new plan would do anything different. If the saved plan had no dry run for some
    /// objects, it is first reproduced without one, because a dry run produces different diffs.
    pub async fn plan_again(&self, stack: &Stack<'_>, options: &PlanOptions) -> Result<Plan, Vec<Diagnostic>> {
        let (fingerprint, shown) = (self.fingerprint()?, &self.review.changes);
        let unverified = shown.iter().map(|change| (change.address.clone(), change.unverified().cloned().collect()));
        let unverified: BTreeMap<_, Vec<_>> =
            unverified.filter(|(_, objects): &(_, Vec<_>)| !objects.is_empty()).collect();
        if unverified.is_empty() {
            let fresh = stack.plan(options).await?;
            return fingerprint.check(shown, &fresh).map(|()| fresh);
        }
        fingerprint.check(shown, &stack.plan_quietly(&PlanOptions { unverified, ..options.clone() }).await?)?;
        let fresh = stack.plan(options).await?;
        fingerprint.check_verified(shown, &fresh).map(|()| fresh)
    }

    fn fingerprint(&self) -> Result<&Fingerprint, Diagnostic> {
        self.fingerprint.as_ref().ok_or_else(|| {
            Diagnostic::error("this is an offline comparison, and cannot be applied").help("plan without --base")
        })
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

fn unwritable(path: &Path, why: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error(format!("cannot save the plan as {}: {why}", path.display())).help("give --out another file")
}
