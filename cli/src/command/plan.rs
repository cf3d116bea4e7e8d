//! `egs plan`.

use egs_engine::PlanOptions;

use crate::args::PlanArgs;
use crate::exit::{Exit, Outcome};
use crate::layout::Layout;
use crate::render;
use crate::review::Review;
use crate::stack::{Scope, Stack};
use crate::ui::Ui;

pub async fn run(layout: &Layout, args: &PlanArgs, ui: &Ui) -> Outcome {
    let scope = if args.destroy { Scope::StateOnly } else { Scope::Resources };
    let stack = Stack::open(layout, &args.planning.stack, scope, ui)?;
    stack.with_clusters(None, show(&stack, args, ui)).await
}

async fn show(stack: &Stack<'_>, args: &PlanArgs, ui: &Ui) -> Outcome {
    let options = PlanOptions { destroy: args.destroy, adopt: args.adopt, ..args.planning.options() };
    let plan = stack.plan(&options).await?;
    ui.print(&render::plan(&Review::of(&plan, stack, &options), args.format, args.planning.verbose)?)?;
    if !plan.is_complete() {
        return Err(plan.unreachable().to_vec());
    }
    Ok(if args.detailed_exitcode && !plan.changes().is_empty() { Exit::Changes } else { Exit::Success })
}
