//! Implements `--all-envs`, which runs a command on each of a config's environments, and reports what they share once.

use egs_engine::{Diagnostic, Selection, StaticResource};
use indexmap::IndexMap;

use crate::args::Overrides;
use crate::layout::Layout;
use crate::review::SavedDiagnostic;
use crate::sandbox::Sandbox;
use crate::stack::{Scope, Stack, read_config};
use crate::ui::Ui;

/// The environments that a command acts on. A config without environments counts as one.
pub struct Environments {
    layouts: Vec<Layout>,
    /// Whether `--all-envs` chose them, so that the output must name each.
    pub are_all: bool,
}

impl Environments {
    pub fn choose(layout: &Layout, all_envs: bool) -> Result<Environments, Diagnostic> {
        if all_envs && layout.environment.is_some() {
            return Err(Diagnostic::error("-e and --all-envs cannot be used together").help("drop one"));
        }
        let root = all_envs.then(|| read_config(layout)).transpose()?;
        let one = |name: &str| {
            let mut layout = layout.clone();
            layout.environment = Some(name.to_owned());
            layout
        };
        let layouts = Vec::from_iter(root.iter().flat_map(egs_engine::environments).map(one));
        let are_all = !layouts.is_empty();
        Ok(Environments { layouts: if are_all { layouts } else { vec![layout.clone()] }, are_all })
    }

    pub fn layouts(&self) -> &[Layout] {
        &self.layouts
    }

    /// Returns the stack's environment, if the output must name it.
    pub fn name_of<'a>(&self, stack: &Stack<'a>) -> Option<&'a str> {
        stack.layout.environment.as_deref().filter(|_| self.are_all)
    }

    /// Loads each environment's stack, and shows the warnings.
    pub async fn load<'a>(
        &'a self,
        overrides: &Overrides,
        in_sandbox: bool,
        ui: &'a Ui,
    ) -> Result<Vec<Stack<'a>>, Vec<Diagnostic>> {
        let mut loaded = Vec::new();
        for layout in &self.layouts {
            loaded.push(
                Stack::load(layout, overrides, in_sandbox.then(|| Sandbox::of(layout)), Scope::Resources, ui).await,
            );
        }
        let stacks = self.all_of(loaded)?;
        ui.report(&self.merged(stacks.iter().map(|stack| stack.warnings.clone())));
        Ok(stacks)
    }

    /// Returns each environment's result, or the errors of all that failed.
    pub fn all_of<T>(&self, results: Vec<Result<T, Vec<Diagnostic>>>) -> Result<Vec<T>, Vec<Diagnostic>> {
        let errors = self.merged(results.iter().map(|result| result.as_ref().err().cloned().unwrap_or_default()));
        if errors.is_empty() { results.into_iter().collect() } else { Err(errors) }
    }

    /// Joins the diagnostics of the environments, in their order. One that not all of them have names those that do.
    pub fn merged(&self, each: impl IntoIterator<Item = Vec<Diagnostic>>) -> Vec<Diagnostic> {
        if !self.are_all {
            return each.into_iter().flatten().collect();
        }
        let mut found = IndexMap::<String, (Diagnostic, Vec<&str>)>::new();
        for (layout, diagnostics) in self.layouts.iter().zip(each) {
            for diagnostic in diagnostics {
                let (_, names) =
                    found.entry(SavedDiagnostic::of(&diagnostic).with_location()).or_insert((diagnostic, Vec::new()));
                names.extend(layout.environment.as_deref().filter(|name| !names.contains(name)));
            }
        }
        let named = |(diagnostic, names): (Diagnostic, Vec<&str>)| match names.len() == self.layouts.len() {
            true => diagnostic,
            false => diagnostic.within(format!("in {}", names.join(", "))),
        };
        found.into_values().map(named).collect()
    }
}

/// Returns each stack's selected resources.
pub fn select<'a>(
    stacks: &'a [Stack<'_>],
    selection: &Selection,
) -> Result<Vec<Vec<StaticResource<'a>>>, Vec<Diagnostic>> {
    let (resources, unmatched): (_, Vec<_>) =
        stacks.iter().map(|stack| stack.config.selected_resources(selection)).unzip();
    check_selection(&unmatched).map(|()| resources)
}

/// Fails with the errors that a selection has in every environment. It need only fit one of them.
pub fn check_selection(unmatched: &[Vec<Diagnostic>]) -> Result<(), Vec<Diagnostic>> {
    let is_everywhere =
        |error: &&Diagnostic| unmatched.iter().all(|own| own.iter().any(|it| it.message() == error.message()));
    let errors = Vec::from_iter(unmatched.iter().take(1).flatten().filter(is_everywhere).cloned());
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}
