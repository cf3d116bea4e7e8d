//! `egs plan`, which shows what an apply would change, and can save that as a file.

use egs_engine::{Diagnostic, Fingerprint, PlanOptions};

use crate::args::{PlanArgs, PlanFormat, SandboxArgs};
use crate::environments::Environments;
use crate::exit::{Exit, Outcome};
use crate::layout::Layout;
use crate::review::Review;
use crate::saved_plan::SavedPlan;
use crate::stack::{Scope, Stack};
use crate::ui::Ui;
use crate::{base, render};

pub async fn run(layout: &Layout, args: &PlanArgs, ui: &Ui) -> Outcome {
    if let Some(out) = &args.out {
        SavedPlan::check_destination(out, args.planning.stack.overrides.var_files.iter().chain([&layout.file]))?;
    }
    if let Some(base) = &args.base {
        let environments = Environments::choose(layout, args.all_envs)?;
        let stacks = environments.load(&args.planning.stack.overrides, false, ui).await?;
        let review = base::compare(&environments, &stacks, layout, base, &args.planning, ui).await?;
        return Ok(show(review, None, layout, args, ui)?);
    }
    let scope = if args.destroy { Scope::StateOnly } else { Scope::Resources };
    let stack = Stack::open(layout, &args.planning.stack, scope, ui).await?;
    stack.provider.use_parallelism(args.planning.parallelism.get());
    stack.with_clusters(SandboxArgs::default(), live(&stack, layout, args, ui)).await
}

async fn live(stack: &Stack<'_>, layout: &Layout, args: &PlanArgs, ui: &Ui) -> Outcome {
    let mut options = PlanOptions {
        destroy: args.destroy,
        adopt: args.adopt,
        replace: args.replace.clone(),
        ..args.planning.options()
    };
    options.detailed |= args.out.is_some();
    let plan = stack.plan(&options).await?;
    let mut review = stack.review(&plan, &options);
    if args.out.is_some() || matches!(args.form.format, PlanFormat::Markdown | PlanFormat::Html) {
        review.order = plan.order();
    }
    let exit = show(review, args.out.as_ref().map(|_| Fingerprint::of(&plan)), layout, args, ui)?;
    if plan.is_complete() { Ok(exit) } else { Err(plan.unreachable().to_vec()) }
}

fn show(
    review: Review,
    fingerprint: Option<Fingerprint>,
    layout: &Layout,
    args: &PlanArgs,
    ui: &Ui,
) -> Result<Exit, Diagnostic> {
    ui.print(&render::plan(&review, &args.form, args.planning.verbose)?)?;
    let exit = if args.detailed_exitcode && !review.has_no_changes() { Exit::Changes } else { Exit::Success };
    if let Some(out) = &args.out {
        SavedPlan::new(fingerprint, review, args, layout).write(out)?;
        ui.note(&format!("Saved the plan as {}.", out.display()));
    }
    Ok(exit)
}
