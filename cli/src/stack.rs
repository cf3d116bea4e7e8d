//! A compiled config, joined to its provider and its state.

use std::sync::Arc;
use std::time::Duration;
use std::{env, process};

use egs_engine::{Config, Diagnostic, LoadOptions, Plan, PlanOptions, Source, yaml};
use egs_providers::tools::Tools;
use egs_providers::{Kubernetes, Settings, installer};
use egs_state::{Backend, LocalBackend, State, Writer};

use crate::args::{Overrides, StackArgs};
use crate::exit::Outcome;
use crate::layout::Layout;
use crate::progress::Downloads;
use crate::sandbox::Sandbox;
use crate::ui::Ui;

/// How much of the config a command acts on.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Resources,
    /// The charts and other files that resources name need not be there.
    StateOnly,
}

/// How headings and questions name a stack.
pub fn title(name: &str, in_sandbox: bool) -> String {
    format!("{name}{}", if in_sandbox { " in the sandbox" } else { "" })
}

pub struct Stack<'a> {
    pub config: Config,
    pub provider: Kubernetes,
    /// From reading the config.
    pub warnings: Vec<Diagnostic>,
    /// If there is one, it stands in for the real clusters and state.
    sandbox: Option<Sandbox<'a>>,
    layout: &'a Layout,
    tools: Tools,
    backend: Box<dyn Backend>,
    ui: &'a Ui,
}

impl<'a> Stack<'a> {
    pub fn open(layout: &'a Layout, args: &StackArgs, scope: Scope, ui: &'a Ui) -> Result<Self, Vec<Diagnostic>> {
        Stack::load(layout, &args.overrides, args.sandbox.then(|| Sandbox::of(layout)), scope, ui)
    }

    /// Reads local files, and nothing else.
    pub fn load(
        layout: &'a Layout,
        overrides: &Overrides,
        sandbox: Option<Sandbox<'a>>,
        scope: Scope,
        ui: &'a Ui,
    ) -> Result<Self, Vec<Diagnostic>> {
        layout.require_config()?;
        let read = |path| yaml::single(&Source::read(path)?, yaml::Duplicates::Refuse);
        let (mut root, mut warnings) = (read(&layout.file)?, Vec::new());
        if installer::recognises(&root) {
            let translation = installer::translate(&root, &layout.file)?;
            (root, warnings) = (translation.root, translation.warnings);
        }
        let options = LoadOptions {
            var_files: overrides.var_files.iter().map(|path| read(path)).collect::<Result<_, _>>()?,
            vars: overrides.vars.clone(),
            contexts: overrides.contexts.clone(),
            state_only: scope == Scope::StateOnly,
        };
        let tools = Tools::new(env::var_os("PATH"), layout.cache.clone(), Arc::new(Downloads::new(ui.clone())));
        let provider = Kubernetes::new(Settings {
            dir: layout.dir.clone(),
            tools: tools.clone(),
            cache: layout.cache.clone(),
            sandbox_kubeconfig: sandbox.as_ref().map(Sandbox::kubeconfig),
            audience: Arc::new(ui.clone()),
        });
        let config = Config::compile(&root, &layout.dir, &provider, &options)?;
        if scope == Scope::Resources {
            provider.read_pins(config.name())?;
        }
        let backend = Box::new(LocalBackend::new(match sandbox {
            Some(_) => layout.sandbox_states().join(config.name()),
            None => layout.state(config.name()),
        }));
        Ok(Stack { config, provider, warnings, sandbox, layout, tools, backend, ui })
    }

    /// Runs `work` with the stack's sandbox up, if it has one. However that ends, the last word is that it still runs.
    pub async fn with_clusters(&self, pod_delay: Option<Duration>, work: impl Future<Output = Outcome>) -> Outcome {
        let Some(sandbox) = &self.sandbox else { return work.await };
        sandbox.up(&self.config, pod_delay, &self.tools, self.ui).await?;
        let _reminder = sandbox.reminder(self.ui);
        Ok(self.ui.conclude(work.await))
    }

    pub fn title(&self) -> String {
        title(self.config.name(), self.is_in_sandbox())
    }

    pub fn is_in_sandbox(&self) -> bool {
        self.sandbox.is_some()
    }

    pub async fn is_in_stopped_sandbox(&self) -> bool {
        match &self.sandbox {
            Some(sandbox) => sandbox.running().await.is_none(),
            None => false,
        }
    }

    /// What is stored, without taking the lock.
    pub async fn state(&self) -> Result<Option<State>, Diagnostic> {
        // A sandbox that died has left its state behind, and that describes nothing.
        if self.is_in_stopped_sandbox().await { Ok(None) } else { Ok(self.backend.read().await?) }
    }

    pub async fn lock(&self, command: &str) -> Result<Box<dyn Writer>, Diagnostic> {
        self.layout.create_state_root()?;
        let user = env::var("USER").map(|user| format!(" of {user}")).unwrap_or_default();
        Ok(self.backend.lock(&format!("`egs {command}`, process {}{user}", process::id())).await?)
    }

    /// Plans from the state as it is now, and shows the warnings.
    pub async fn plan(&self, options: &PlanOptions) -> Result<Plan, Vec<Diagnostic>> {
        self.ui.report(&self.warnings);
        let state = self.state().await?;
        self.provider.save_new_pins();
        let spinner = self.ui.spinner("Planning");
        let plan = egs_engine::plan(&self.config, state, &self.provider, options).await?;
        drop(spinner);
        self.ui.report(plan.warnings());
        Ok(plan)
    }
}
