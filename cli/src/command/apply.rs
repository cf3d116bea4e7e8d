//! `egs apply` and `egs destroy`. A destroy is an apply of a plan that removes every resource.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use egs_engine::{ApplyOptions, Diagnostic, Plan, PlanOptions};

use crate::args::{ApplyArgs, ExecutionArgs, SandboxArgs};
use crate::exit::{Exit, Outcome};
use crate::git;
use crate::interrupt::Interrupts;
use crate::layout::Layout;
use crate::locks::Locks;
use crate::progress::ApplyProgress;
use crate::render::event::JsonEvent;
use crate::render::summary::Summary;
use crate::render::{outputs, plan_json, plan_text, timings};
use crate::review::Review;
use crate::saved_plan::SavedPlan;
use crate::stack::{Scope, Stack};
use crate::ui::Ui;

pub async fn apply(layout: &Layout, args: &ApplyArgs, ui: &Ui, interrupts: &Interrupts, locks: &Locks) -> Outcome {
    if let Some(file) = &args.plan {
        return apply_saved(&SavedPlan::read(file)?, layout, args, ui, interrupts, locks).await;
    }
    let (allowed, ApplyArgs { adopt, replace, execution: args, .. }) = (Allowed::by(args), args);
    let stack = &Stack::open(layout, &args.planning.stack, Scope::Resources, ui).await?;
    let options = PlanOptions { adopt: *adopt, replace: replace.clone(), ..args.planning.options() };
    let run = Run { stack, args, options, saved: None, allowed, ui, interrupts, locks };
    stack.with_clusters(SandboxArgs::default(), run.execute()).await
}

async fn apply_saved(
    saved: &SavedPlan,
    layout: &Layout,
    args: &ApplyArgs,
    ui: &Ui,
    interrupts: &Interrupts,
    locks: &Locks,
) -> Outcome {
    let options = saved.options(args)?;
    let (allowed, args) = (Allowed::by(args), &args.execution);
    let given = &args.planning.stack.overrides;
    ui.report(&saved.missing_vars(given));
    let layout = &saved.layout(layout)?;
    let scope = if options.destroy { Scope::StateOnly } else { Scope::Resources };
    let stack = &Stack::open(layout, &saved.stack_args(given), scope, ui).await?;
    saved.check_stack(stack.config.name())?;
    let run = Run { stack, args, options, saved: Some(saved), allowed, ui, interrupts, locks };
    stack.with_clusters(SandboxArgs::default(), run.execute()).await
}

pub async fn destroy(
    layout: &Layout,
    args: &ExecutionArgs,
    ui: &Ui,
    interrupts: &Interrupts,
    locks: &Locks,
) -> Outcome {
    let stack = &Stack::open(layout, &args.planning.stack, Scope::StateOnly, ui).await?;
    if stack.is_in_stopped_sandbox().await {
        ui.print_human_readable("Nothing to destroy: the sandbox is not running.\n")?;
        return Ok(Exit::Success);
    }
    let options = PlanOptions { destroy: true, ..args.planning.options() };
    let run = Run {
        stack,
        args,
        options,
        saved: None,
        allowed: Allowed { data_loss: true, evictions: true },
        ui,
        interrupts,
        locks,
    };
    stack.with_clusters(SandboxArgs::default(), run.destroy()).await
}

/// What the `--allow-*` flags permit.
struct Allowed {
    data_loss: bool,
    evictions: bool,
}

impl Allowed {
    fn by(args: &ApplyArgs) -> Allowed {
        Allowed { data_loss: args.allow_data_loss, evictions: args.allow_evictions }
    }
}

/// One apply or destroy: it locks the state, plans, asks for approval, applies and prints a summary.
struct Run<'a> {
    stack: &'a Stack<'a>,
    args: &'a ExecutionArgs,
    options: PlanOptions,
    /// The saved plan that is being applied, which counts as approval.
    saved: Option<&'a SavedPlan>,
    allowed: Allowed,
    ui: &'a Ui,
    interrupts: &'a Interrupts,
    locks: &'a Locks,
}

impl Run<'_> {
    /// Destroys the stack. If there is no state, no lock is taken, because locking would create the backend's
    /// namespace.
    async fn destroy(&self) -> Outcome {
        if self.stack.state().await?.is_some() {
            return self.execute().await;
        }
        let plan = self.stack.plan(&self.options).await?;
        self.show(&plan)?;
        if plan.is_complete() { Ok(Exit::Success) } else { Err(plan.unreachable().to_vec()) }
    }

    fn show(&self, plan: &Plan) -> Result<Review, Diagnostic> {
        let (review, verbose) = (self.stack.review(plan, &self.options), self.args.planning.verbose);
        self.ui.emit(&JsonEvent::Plan { plan: plan_json::of(&review, verbose) });
        self.ui.print_human_readable(&plan_text::render(&review, verbose)).map(|()| review)
    }

    async fn execute(&self) -> Outcome {
        let Run { stack, args, options, ui, .. } = self;
        let command = if options.destroy { "destroy" } else { "apply" };
        let writer = stack.lock(stack.config.storage(), command, &args.locking, self.locks).await?;
        stack.provider.use_parallelism(args.planning.parallelism.get());
        let began_planning = Instant::now();
        let plan = match self.saved {
            Some(saved) => saved.plan_again(stack, options).await?,
            None => stack.plan(options).await?,
        };
        let planning = began_planning.elapsed();
        let changes = self.show(&plan)?.changes;
        // An empty plan needs no approval. It is still applied, to store the outputs and the `protect` settings.
        if !changes.is_empty() {
            ui.print_human_readable("\n")?;
            let checks = [plan.check_data_loss(self.allowed.data_loss), plan.check_evictions(self.allowed.evictions)];
            let refusals = Vec::from_iter(checks.into_iter().filter_map(Result::err));
            if !refusals.is_empty() {
                return Err(refusals);
            }
            self.seek_approval().await?;
        }

        let (began, stop) = (Instant::now(), self.interrupts.enable_graceful_stop());
        let how = ApplyOptions {
            parallelism: args.planning.parallelism.get(),
            stop: stop.clone(),
            allow_data_loss: self.allowed.data_loss,
            allow_evictions: self.allowed.evictions,
            commit: (!changes.is_empty()).then(|| git::current_commit(&stack.layout.dir)).flatten(),
        };
        let steps = Arc::new(ApplyProgress::new((*ui).clone()));
        let report = steps.show_while(&stop, egs_engine::apply(plan, writer, &how, steps.clone())).await;

        if args.timings {
            let measured = steps.timings(planning);
            ui.emit(&JsonEvent::timings(&measured));
            ui.print_human_readable(&(timings::render(&measured) + "\n"))?;
        }
        ui.report(&report.errors);
        let (destroy, stopped) = (options.destroy, stop.load(Ordering::Relaxed));
        let summary = Summary { changes: &changes, report: &report, destroy, stopped, took: began.elapsed() };
        ui.emit(&JsonEvent::summary(&summary));
        if !changes.is_empty() || !report.failed.is_empty() {
            ui.print_human_readable(&summary.render())?;
        }
        if !report.succeeded() {
            return Ok(Exit::Failure);
        }
        if !options.destroy && !report.outputs.is_empty() {
            ui.print_human_readable(&outputs::section(&report.outputs))?;
        }
        Ok(Exit::Success)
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
