//! `egs preflight`, which checks that the clusters meet the requirements of the install.

use egs_providers::inspect::preflight::{Options, Probe};

use crate::args::{Format, PreflightArgs, SandboxArgs};
use crate::exit::{Exit, Outcome};
use crate::fleet::Fleet;
use crate::interrupt::Interrupts;
use crate::layout::Layout;
use crate::render;
use crate::stack::Scope;
use crate::ui::Ui;

pub async fn run(layout: &Layout, args: &PreflightArgs, ui: &Ui, interrupts: &Interrupts) -> Outcome {
    let fleet = &Fleet::open(layout, &args.fleet, Scope::Resources, ui).await?;
    let checking = check(fleet, args, ui, interrupts);
    match &fleet.stack {
        Some(stack) => stack.with_clusters(SandboxArgs::default(), checking).await,
        None => checking.await,
    }
}

async fn check(fleet: &Fleet<'_>, args: &PreflightArgs, ui: &Ui, interrupts: &Interrupts) -> Outcome {
    let spinner = ui.spinner("Checking");
    let mut planned = None;
    if let Some(stack) = &fleet.stack {
        ui.report(&stack.warnings);
        planned = Some((&stack.config, stack.plan_for_inspection().await.inspect(|plan| ui.report(plan.warnings()))));
    }
    // `--probe` creates test objects. Let it finish after a first Ctrl-C, so that it removes them again.
    let probe = args.probe.then(|| interrupts.enable_graceful_stop());
    let probe = probe.map(|_| Probe { namespace: args.test_namespace.clone(), timeout: args.probe_timeout });
    let options = Options { storage_class: args.storage_class.clone(), probe };
    let subject = planned.as_ref().map(|(config, plan)| (*config, plan));
    let report = fleet.provider.preflight(&fleet.clusters, subject, &options).await;
    drop(spinner);
    ui.print(&match args.format {
        Format::Text => render::inspection::preflight(&report),
        Format::Json => render::json(&report)?,
    })?;
    Ok(if report.passed { Exit::Success } else { Exit::Failure })
}
