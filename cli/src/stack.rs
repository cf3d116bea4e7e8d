//! Opens a stack: one config, with the Kubernetes provider that acts on it and the backend that stores its state.

use std::env;
use std::path::Path;
use std::sync::Arc;

use egs_engine::provider::ObjectChange;
use egs_engine::{
    Change, Cluster, Config, Diagnostic, LoadOptions, Plan, PlanOptions, Provider, Source, StateLocation, Storage, yaml,
};
use egs_providers::avesha::installer;
use egs_providers::tools::Tools;
use egs_providers::{Kubernetes, Settings, convert};
use egs_state::{Backend, LocalBackend, State, Writer};

use crate::args::{LockingArgs, Overrides, SandboxArgs, StackArgs};
use crate::exit::Outcome;
use crate::layout::Layout;
use crate::locks::Locks;
use crate::progress::Downloads;
use crate::review::{self, Review, SavedDiagnostic};
use crate::sandbox::Sandbox;
use crate::ui::Ui;

/// How much of the config a command acts on.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// The command reads the resources' charts, manifests and other files.
    Resources,
    /// The command works from the state, so the charts and other files that resources name need not exist.
    StateOnly,
}

/// Creates the Kubernetes provider, and the locator that finds or downloads programs such as Helm.
pub fn provider(layout: &Layout, sandbox: Option<&Sandbox<'_>>, ui: &Ui) -> (Kubernetes, Tools) {
    let tools = Tools::new(env::var_os("PATH"), layout.cache.clone(), Arc::new(Downloads::new(ui.clone())));
    let settings = Settings {
        dir: layout.dir.clone(),
        tools: tools.clone(),
        cache: layout.cache.clone(),
        kubeconfig: layout.kubeconfig.clone(),
        bundle: layout.bundle.clone(),
        sandbox_kubeconfig: sandbox.map(Sandbox::kubeconfig),
        notifier: Arc::new(ui.clone()),
    };
    (Kubernetes::new(settings), tools)
}

pub fn read_config(layout: &Layout) -> Result<yaml::Node, Diagnostic> {
    if convert::is_helmfile(&layout.file) {
        let error = Diagnostic::error(format!("{} is a Helmfile", layout.file.display()));
        return Err(error.help(format!("write an egs.yaml from it with `{}`", layout.command("convert"))));
    }
    layout.require_config()?;
    yaml::single(&Source::read(&layout.file)?, yaml::Duplicates::Refuse)
}

/// Returns an empty config, with a warning, for a stack whose config is lost. The state has everything else.
fn placeholder_config(name: &str) -> Result<(yaml::Node, Vec<Diagnostic>), Diagnostic> {
    let text = serde_json::json!({"version": 1, "name": name}).to_string();
    let warning = Diagnostic::warning(format!("there is no config, so egs uses the state of `{name}` in .egs/"));
    Ok((yaml::single(&Source::new(".egs", text), yaml::Duplicates::Refuse)?, vec![warning]))
}

/// A compiled config, with everything that a command needs to plan it and to read or lock its state.
pub struct Stack<'a> {
    pub config: Config,
    pub provider: Kubernetes,
    /// The warnings from reading the config.
    pub warnings: Vec<Diagnostic>,
    /// With `--sandbox`, the local clusters and state that replace the real ones.
    sandbox: Option<Sandbox<'a>>,
    pub layout: &'a Layout,
    tools: Tools,
    /// The backend in `.egs/`, whichever backend the config chooses.
    local: Arc<dyn Backend>,
    pub backend: Arc<dyn Backend>,
    ui: &'a Ui,
}

impl<'a> Stack<'a> {
    pub async fn open(layout: &'a Layout, args: &StackArgs, scope: Scope, ui: &'a Ui) -> Result<Self, Vec<Diagnostic>> {
        Stack::load(layout, &args.overrides, args.sandbox.then(|| Sandbox::of(layout)), scope, ui).await
    }

    /// Compiles the config and chooses its backend. Only a module from git may need a download.
    pub async fn load(
        layout: &'a Layout,
        overrides: &Overrides,
        sandbox: Option<Sandbox<'a>>,
        scope: Scope,
        ui: &'a Ui,
    ) -> Result<Self, Vec<Diagnostic>> {
        let read = |path: &Path| yaml::single(&Source::read(path)?, yaml::Duplicates::Refuse);
        let orphaned = layout.orphaned_stack().filter(|_| scope == Scope::StateOnly && sandbox.is_none());
        let (mut root, mut warnings) = match &orphaned {
            Some(name) => placeholder_config(name)?,
            None => (read_config(layout)?, Vec::new()),
        };
        if installer::recognises(&root) {
            let translation = installer::translate(&root, &layout.file)?;
            (root, warnings) = (translation.root, translation.warnings);
        }
        let options = LoadOptions {
            environment: layout.environment.clone().filter(|_| orphaned.is_none()),
            var_files: overrides.var_files.iter().map(|path| read(path)).collect::<Result<_, _>>()?,
            vars: overrides.vars.clone(),
            contexts: overrides.contexts.clone(),
            state_only: scope == Scope::StateOnly,
        };
        let (provider, tools) = provider(layout, sandbox.as_ref(), ui);
        let config = provider.compile(&root, &layout.dir, &options).await?;
        if scope == Scope::Resources {
            provider.read_pins(config.name())?;
        }
        let backend = Arc::new(LocalBackend::new(match sandbox {
            Some(_) => layout.sandbox_states().join(config.name()),
            None => layout.state(config.name()),
        }));
        let mut stack =
            Stack { config, provider, warnings, sandbox, layout, tools, local: backend.clone(), backend, ui };
        stack.provider.use_storage(&stack.effective_storage(stack.config.storage()));
        stack.backend = stack.backend_of(stack.config.storage());
        Ok(stack)
    }

    /// Returns the storage that is really used. The sandbox has no S3, so it keeps such a state locally.
    pub fn effective_storage(&self, storage: &Storage) -> Storage {
        if self.is_in_sandbox() && matches!(storage.location, StateLocation::S3(_)) {
            Storage::LOCAL
        } else {
            storage.clone()
        }
    }

    pub fn backend_of(&self, storage: &Storage) -> Arc<dyn Backend> {
        self.provider
            .shared_backend(self.config.name(), &self.effective_storage(storage))
            .unwrap_or_else(|| self.local.clone())
    }

    /// Runs `work`, first starting the sandbox if the stack uses one. However `work` ends, the last message is a
    /// reminder that the sandbox keeps running.
    pub async fn with_clusters(&self, settings: SandboxArgs, work: impl Future<Output = Outcome>) -> Outcome {
        let Some(sandbox) = &self.sandbox else { return work.await };
        sandbox.up(&self.config, settings, &self.tools, self.ui).await?;
        let _reminder = sandbox.reminder(self.ui);
        Ok(self.ui.report_outcome(work.await))
    }

    pub fn title(&self) -> String {
        review::title(self.config.name(), self.is_in_sandbox())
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

    /// Fails if the stack uses a sandbox that is not running. Commands that do not start the sandbox call this.
    pub async fn require_clusters(&self) -> Result<(), Diagnostic> {
        if !self.is_in_stopped_sandbox().await {
            return Ok(());
        }
        let help = format!("start it with `{}`", self.layout.command("sandbox up"));
        Err(Diagnostic::error("the sandbox is not running").help(help))
    }

    /// Runs the provider's checks on the config as a whole. Returns the warnings, or fails if there is any error.
    pub fn check_config(&self) -> Result<Vec<Diagnostic>, Vec<Diagnostic>> {
        let findings = self.provider.lint(&self.config.views());
        if findings.iter().any(Diagnostic::is_error) { Err(findings) } else { Ok(findings) }
    }

    /// Plans for a command that only inspects. It writes nothing to `egs.lock`, and accepts an existing install whose
    /// state is stored elsewhere.
    pub async fn plan_for_inspection(&self) -> Result<Plan, Vec<Diagnostic>> {
        let options = PlanOptions { adopt: true, ..PlanOptions::default() };
        egs_engine::plan(&self.config, self.state().await?, &self.provider, &options).await
    }

    /// Reads the stored state, without taking the lock.
    pub async fn state(&self) -> Result<Option<State>, Diagnostic> {
        // A sandbox that died leaves its state behind, but the clusters that the state describes are gone.
        if self.is_in_stopped_sandbox().await {
            return Ok(None);
        }
        let state = self.backend.read().await?;
        if state.is_none()
            && self.local.read().await.is_ok_and(|local| local.is_some_and(|it| !it.resources.is_empty()))
        {
            let error = format!("there is no state in {}, and there is one in .egs/", self.config.storage());
            return Err(
                Diagnostic::error(error).help(format!("move it with `{}`", self.layout.command("state migrate")))
            );
        }
        Ok(state)
    }

    pub async fn lock(
        &self,
        storage: &Storage,
        command: &str,
        args: &LockingArgs,
        locks: &Locks,
    ) -> Result<Box<dyn Writer>, Diagnostic> {
        self.require_clusters().await?;
        if self.effective_storage(storage).location == StateLocation::Local {
            self.layout.create_state_root()?;
        }
        // Reuse the config's own backend, which may be connected already, so that the user logs in only once.
        let is_own = std::ptr::eq(storage, self.config.storage());
        let backend = if is_own { self.backend.clone() } else { self.backend_of(storage) };
        locks.take(&backend, command, args.lock_timeout, self.ui).await
    }

    /// Plans from the current state, and shows the warnings.
    pub async fn plan(&self, options: &PlanOptions) -> Result<Plan, Vec<Diagnostic>> {
        self.ui.report(&self.warnings);
        self.plan_quietly(options).await.inspect(|plan| self.ui.report(plan.warnings()))
    }

    pub async fn plan_quietly(&self, options: &PlanOptions) -> Result<Plan, Vec<Diagnostic>> {
        let state = self.state().await?;
        self.provider.save_new_pins().await?;
        let _spinner = self.ui.spinner("Planning");
        let plan = egs_engine::plan(&self.config, state, &self.provider, options).await?;
        self.check_own_namespaces_are_kept(&plan)?;
        Ok(plan)
    }

    /// Returns what is shown of a plan that was made with `options`.
    pub fn review(&self, plan: &Plan, options: &PlanOptions) -> Review {
        Review {
            stack: self.config.name().to_owned(),
            sandbox: self.is_in_sandbox(),
            destroy: options.destroy,
            selection: options.selection.clone(),
            changes: plan.changes().to_vec(),
            warnings: self.warnings.iter().chain(plan.warnings()).map(SavedDiagnostic::of).collect(),
            unreachable: plan.unreachable().iter().map(SavedDiagnostic::of).collect(),
            uncompared: plan.uncompared(),
            ..Review::default()
        }
    }

    /// Refuses a plan that would delete a namespace in which egs keeps its own records.
    fn check_own_namespaces_are_kept(&self, plan: &Plan) -> Result<(), Diagnostic> {
        let refuse = |cluster: &Cluster, namespace: &str, why: &str, help: &str| {
            let deletes_it =
                |it: &ObjectChange| it.is_destructive() && it.object.kind == "Namespace" && it.object.name == namespace;
            let is_there = |it: &&Change| it.from_cluster.as_ref().or(it.cluster.as_ref()) == Some(&cluster.name);
            let found = plan.changes().iter().filter(is_there).find(|it| it.objects.iter().any(deletes_it));
            found.map_or(Ok(()), |change| {
                Err(Diagnostic::error(format!("{} would delete the namespace {namespace}, {why}", change.address))
                    .help(help))
            })
        };
        let storage = self.config.storage();
        if let (StateLocation::Kubernetes { namespace }, [cluster]) = (&storage.location, &storage.clusters[..]) {
            let help = "first move the state with `egs state migrate`, or forget that resource with `egs state rm`";
            refuse(cluster, namespace, "which holds the state", help)?;
        }
        let mut homes = self.config.clusters().filter_map(|cluster| Some((cluster, cluster.home_namespace.as_ref()?)));
        homes.try_for_each(|(cluster, home)| {
            refuse(cluster, home, "which is the cluster's `home_namespace`", "forget that resource with `egs state rm`")
        })
    }
}
