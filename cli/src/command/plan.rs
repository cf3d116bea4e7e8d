//! `egs plan`.

use egs_engine::PlanOptions;

use crate::args::PlanArgs;
use crate::exit::{Exit, Outcome};
use crate::layout::Layout;
use crate::render;
use crate::review::Review;
use crate::saved_plan::SavedPlan;
use crate::stack::{Scope, Stack};
use crate::ui::Ui;

pub async fn run(layout: &Layout, args: &PlanArgs, ui: &Ui) -> Outcome {
    let scope = if args.destroy { Scope::StateOnly } else { Scope::Resources };
    let stack = Stack::open(layout, &args.planning.stack, scope, ui)?;
    if let Some(out) = &args.out {
        SavedPlan::check_destination(out, args.planning.stack.overrides.var_files.iter().chain([&layout.file]))?;
    }
    stack.with_clusters(None, show(&stack, layout, args, ui)).await
}

async fn show(stack: &Stack<'_>, layout: &Layout, args: &PlanArgs, ui: &Ui) -> Outcome {
    let mut options = PlanOptions {
        destroy: args.destroy,
        adopt: args.adopt,
        replace: args.replace.clone(),
        ..args.planning.options()
    };
    options.detailed |= args.out.is_some();
    let plan = stack.plan(&options).await?;
    let review = Review::of(&plan, stack, &options);
    ui.print(&render::plan(&review, args.format, args.planning.verbose)?)?;
    if let Some(out) = &args.out {
        SavedPlan::new(&plan, review, args, layout).write(out)?;
        ui.note(&format!("Saved the plan as {}.", out.display()));
    }
    if !plan.is_complete() {
        return Err(plan.unreachable().to_vec());
    }
    Ok(if args.detailed_exitcode && !plan.changes().is_empty() { Exit::Changes } else { Exit::Success })
}
