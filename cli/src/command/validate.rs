//! `egs validate`, which checks the config without clusters or secrets, and renders what needs no download.

use egs_engine::{Diagnostic, Selection};

use crate::args::OfflineArgs;
use crate::environments::Environments;
use crate::exit::{Exit, Outcome};
use crate::layout::Layout;
use crate::render::escape;
use crate::render::words::{count, list_names};
use crate::stack::Stack;
use crate::ui::Ui;

const MAX_NAMES: usize = 5;

pub async fn run(layout: &Layout, args: &OfflineArgs, ui: &Ui) -> Outcome {
    let environments = Environments::choose(layout, args.all_envs)?;
    let stacks = environments.load(&args.overrides, false, ui).await?;
    let (spinner, mut results) = (ui.spinner("Rendering"), Vec::new());
    for stack in &stacks {
        results.push(check(stack).await);
    }
    drop(spinner);
    let (warnings, unrendered): (Vec<_>, Vec<_>) = environments.all_of(results)?.into_iter().unzip();
    ui.report(&environments.merged(warnings));
    for (Stack { config, .. }, unrendered) in stacks.iter().zip(unrendered) {
        ui.print(&format!(
            "{} is valid: stack {} has {} on {}.\n",
            escape::line(&layout.file.to_string_lossy()),
            config.name(),
            count(config.resource_count(), "resource"),
            count(config.clusters().count(), "cluster"),
        ))?;
        if !unrendered.is_empty() {
            let names = list_names(&Vec::from_iter(unrendered.iter().map(String::as_str)), MAX_NAMES, str::to_owned);
            ui.note(&format!("Not rendered, for want of Helm, `egs lock`, a secret or a cluster: {names}."));
        }
    }
    Ok(Exit::Success)
}

/// Returns the warnings, and the addresses that were not rendered.
async fn check(stack: &Stack<'_>) -> Result<(Vec<Diagnostic>, Vec<String>), Vec<Diagnostic>> {
    let mut findings = stack.check_config()?;
    let validation = stack.provider.validate(stack.config.selected_resources(&Selection::default()).0).await;
    findings.extend(validation.diagnostics);
    if findings.iter().any(Diagnostic::is_error) { Err(findings) } else { Ok((findings, validation.unrendered)) }
}
