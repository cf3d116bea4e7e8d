//! Selects the clusters for `preflight`, `token` and `troubleshoot`, which work either from a config or from kubeconfig
//! contexts alone.

use egs_engine::{Cluster, Context, Diagnostic};
use egs_providers::Kubernetes;

use crate::args::FleetArgs;
use crate::layout::Layout;
use crate::stack::{self, Scope, Stack};
use crate::ui::Ui;

/// The clusters that a command acts on, with the stack if there is a config.
pub struct Fleet<'a> {
    pub stack: Option<Stack<'a>>,
    pub provider: Kubernetes,
    pub clusters: Vec<Cluster>,
}

impl<'a> Fleet<'a> {
    pub async fn open(
        layout: &'a Layout,
        args: &FleetArgs,
        scope: Scope,
        ui: &'a Ui,
    ) -> Result<Fleet<'a>, Vec<Diagnostic>> {
        let mut contexts = Vec::from_iter(args.kubecontexts.iter().map(|it| it.trim()).filter(|it| !it.is_empty()));
        contexts.dedup();
        let by_context = |name: &str| Cluster::new(name, Context::Named(name.to_owned()), None);
        let without_config = || {
            let current = contexts.is_empty().then(|| Cluster::new("current", Context::Current, None));
            let clusters = contexts.iter().copied().map(by_context).chain(current).collect();
            Ok(Fleet { stack: None, provider: stack::provider(layout, None, ui).0, clusters })
        };
        // Without a config, the current context is used only if --kubeconfig names the file.
        let needs_no_config = !args.stack.sandbox && (!contexts.is_empty() || layout.kubeconfig.is_some());
        if needs_no_config && !layout.has_config() {
            return without_config();
        }
        if layout.orphaned_stack().is_none() {
            layout.require_config().map_err(|error| match layout.has_config() {
                true => error,
                false => error.help("name the config with -f FILE, or the clusters with --kubecontext"),
            })?;
        }
        let stack = match Stack::open(layout, &args.stack, scope, ui).await {
            // A user who is troubleshooting may have a broken config too, so go on without it.
            Err(_) if needs_no_config && scope == Scope::StateOnly && layout.named_file().is_none() => {
                let warning = Diagnostic::warning(format!("{} has errors, and is left out", layout.file.display()));
                ui.report(&[warning.help("`egs validate` shows them")]);
                return without_config();
            }
            stack => stack?,
        };
        let configured = |context: &str| {
            let has_context = |it: &&Cluster| match &it.context {
                Context::Named(name) => name == context,
                _ => it.name == context,
            };
            stack.config.clusters().find(has_context).cloned().unwrap_or_else(|| by_context(context))
        };
        let clusters: Vec<Cluster> = match contexts.is_empty() {
            true => stack.config.clusters().cloned().collect(),
            false => contexts.iter().copied().map(configured).collect(),
        };
        if layout.kubeconfig.is_some() && !clusters.is_empty() && clusters.iter().all(|it| it.kubeconfig.is_some()) {
            let warning = format!("--kubeconfig is not used: {} names one for each cluster", layout.file.display());
            ui.report(&[Diagnostic::warning(warning).help("to use it alone, run this in a folder with no config")]);
        }
        Ok(Fleet { provider: stack.provider.clone(), stack: Some(stack), clusters })
    }

    pub async fn require_clusters(&self) -> Result<(), Diagnostic> {
        let Some(stack) = &self.stack else { return Ok(()) };
        stack.require_clusters().await
    }
}
