//! `egs sandbox`, which starts, stops and gives access to throwaway local clusters.

use std::path::Path;

use egs_engine::Diagnostic;

use crate::args::{Overrides, SandboxArgs};
use crate::environments::Environments;
use crate::exit::{Exit, Outcome};
use crate::layout::Layout;
use crate::sandbox::{self, Sandbox};
use crate::stack::{Scope, Stack};
use crate::ui::Ui;

pub async fn up(layout: &Layout, settings: SandboxArgs, overrides: &Overrides, ui: &Ui) -> Outcome {
    let stack = Stack::load(layout, overrides, Some(Sandbox::of(layout)), Scope::StateOnly, ui).await?;
    let running = Sandbox::of(layout).running().await.unwrap_or_default();
    if (settings.profile.is_some() || settings.gpu_nodes.is_some())
        && stack.config.clusters().all(|cluster| running.contains(&cluster.name))
    {
        let error = Diagnostic::error(
            "the sandbox is running, and its clusters keep the profile and nodes that they started with",
        );
        return Err(error.help(format!("stop it first with `{}`", layout.command("sandbox down"))).into());
    }
    stack.with_clusters(settings, async { Ok(Exit::Success) }).await
}

pub async fn down(layout: &Layout, ui: &Ui) -> Outcome {
    // A config that cannot be read must not keep its own sandbox running.
    let all = Environments::choose(layout, true).ok();
    let mut was_running = false;
    for layout in all.iter().flat_map(Environments::layouts).chain([layout]) {
        was_running |= Sandbox::of(layout).down().await?;
    }
    if was_running {
        ui.note("The sandbox has stopped, and its clusters and state are deleted.");
    } else {
        ui.note(&not_running(layout));
    }
    Ok(Exit::Success)
}

pub async fn env(layout: &Layout, ui: &Ui) -> Outcome {
    let sandbox = Sandbox::of(layout);
    let help = format!("start it with `{}`", layout.command("sandbox up"));
    let clusters = sandbox.running().await.ok_or_else(|| Diagnostic::error(not_running(layout)).help(help))?;
    ui.print(&format!("export KUBECONFIG={}\n", shell_words::quote(&sandbox.kubeconfig().to_string_lossy())))?;
    ui.note(&format!("The sandbox's contexts: {}", clusters.join(", ")));
    Ok(Exit::Success)
}

pub async fn serve(dir: &Path) -> Outcome {
    egs_sandbox::serve(dir).await.map_err(sandbox::failed)?;
    Ok(Exit::Success)
}

fn not_running(layout: &Layout) -> String {
    format!("{} has no sandbox running", layout.file.display())
}
