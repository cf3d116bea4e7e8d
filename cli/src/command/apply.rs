//! `egs apply`, and `egs destroy`, which applies the plan to have nothing.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use egs_engine::{ApplyOptions, Diagnostic, Plan, PlanOptions};

use crate::args::{ApplyArgs, ExecutionArgs};
use crate::exit::{Exit, Outcome};
use crate::interrupt::Interrupts;
use crate::layout::Layout;
use crate::progress::Steps;
use crate::render::summary::Summary;
use crate::render::{outputs, plan_text};
use crate::review::Review;
use crate::saved_plan::SavedPlan;
use crate::stack::{Scope, Stack};
use crate::ui::Ui;

pub async fn apply(layout: &Layout, args: &ApplyArgs, ui: &Ui, interrupts: &Interrupts) -> Outcome {
    if let Some(file) = &args.plan {
        return apply_saved(&SavedPlan::read(file)?, layout, args, ui, interrupts).await;
    }
    let ApplyArgs { allow_data_loss, adopt, replace, execution: args, .. } = args;
    let stack = &Stack::open(layout, &args.planning.stack, Scope::Resources, ui)?;
    let options = PlanOptions { adopt: *adopt, replace: replace.clone(), ..args.planning.options() };
    let run = Run { stack, args, options, saved: None, allow_data_loss: *allow_data_loss, ui, interrupts };
    stack.with_clusters(None, run.execute()).await
}

async fn apply_saved(
    saved: &SavedPlan,
    layout: &Layout,
    args: &ApplyArgs,
    ui: &Ui,
    interrupts: &Interrupts,
) -> Outcome {
    let options = saved.options(args)?;
    let ApplyArgs { allow_data_loss, execution: args, .. } = args;
    let given = &args.planning.stack.overrides;
    ui.report(&saved.missing_vars(given));
    let layout = &Layout::find(layout.named_file().or(saved.config()).map(Path::to_owned))?;
    let scope = if options.destroy { Scope::StateOnly } else { Scope::Resources };
    let stack = &Stack::open(layout, &saved.stack_args(given), scope, ui)?;
    saved.check_stack(stack.config.name())?;
    let run = Run { stack, args, options, saved: Some(saved), allow_data_loss: *allow_data_loss, ui, interrupts };
    stack.with_clusters(None, run.execute()).await
}

pub async fn destroy(layout: &Layout, args: &ExecutionArgs, ui: &Ui, interrupts: &Interrupts) -> Outcome {
    let stack = &Stack::open(layout, &args.planning.stack, Scope::StateOnly, ui)?;
    if stack.is_in_stopped_sandbox().await {
        ui.print("Nothing to destroy: the sandbox is not running.\n")?;
        return Ok(Exit::Success);
    }
    let options = PlanOptions { destroy: true, ..args.planning.options() };
    let run = Run { stack, args, options, saved: None, allow_data_loss: true, ui, interrupts };
    stack.with_clusters(None, run.execute()).await
}

struct Run<'a> {
    stack: &'a Stack<'a>,
    args: &'a ExecutionArgs,
    options: PlanOptions,
    /// It stands for the approval.
    saved: Option<&'a SavedPlan>,
    allow_data_loss: bool,
    ui: &'a Ui,
    interrupts: &'a Interrupts,
}

impl Run<'_> {
    async fn execute(&self) -> Outcome {
        let Run { stack, args, options, ui, .. } = self;
        let writer = stack.lock(if options.destroy { "destroy" } else { "apply" }).await?;
        let plan = stack.plan(options).await?;
        self.saved.map_or(Ok(()), |saved| saved.check(&plan))?;
        let review = Review::of(&plan, stack, options);
        ui.print(&plan_text::render(&review, args.planning.verbose))?;
        let changes = review.changes;
        // An empty plan needs no approval, and is still applied: that stores outputs and `protect`.
        if !changes.is_empty() {
            ui.print("\n")?;
            self.check_data_loss(&plan)?;
            self.seek_approval().await?;
        }

        let (began, stop) = (Instant::now(), self.interrupts.wind_down());
        let how = ApplyOptions { parallelism: args.parallelism.get(), stop: stop.clone() };
        let steps = Arc::new(Steps::new((*ui).clone()));
        let report = steps.show_while(&stop, egs_engine::apply(plan, writer, &how, steps.clone())).await;

        ui.report(&report.errors);
        if !changes.is_empty() || !report.failed.is_empty() {
            let (destroy, stopped) = (options.destroy, stop.load(Ordering::Relaxed));
            let summary = Summary { changes: &changes, report: &report, destroy, stopped, took: began.elapsed() };
            ui.print(&summary.render())?;
        }
        if !report.succeeded() {
            return Ok(Exit::Failure);
        }
        if !options.destroy && !report.outputs.is_empty() {
            ui.print(&outputs::section(&report.outputs))?;
        }
        Ok(Exit::Success)
    }

    fn check_data_loss(&self, plan: &Plan) -> Result<(), Diagnostic> {
        let losing = plan.changes().iter().filter(|change| change.loses_data());
        let addresses: Vec<&str> = losing.map(|change| change.address.as_str()).collect();
        if self.allow_data_loss || addresses.is_empty() {
            return Ok(());
        }
        let error = Diagnostic::error(format!("nothing was changed: the plan loses data in {}", addresses.join(", ")));
        Err(error.help("pass --allow-data-loss if that is meant"))
    }

    async fn seek_approval(&self) -> Result<(), Diagnostic> {
        let verb = if self.options.destroy { "Destroy these resources of" } else { "Apply this plan to" };
        let question = format!("{verb} {}?", self.stack.title());
        if self.args.auto_approve || self.saved.is_some() || self.ui.confirm(&question, "--auto-approve").await? {
            return Ok(());
        }
        Err(Diagnostic::error("nothing was changed: the plan was not approved"))
    }
}
