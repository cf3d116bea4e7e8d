//! `egs show`, which prints a saved plan.

use crate::args::ShowArgs;
use crate::exit::{Exit, Outcome};
use crate::render;
use crate::review::SavedDiagnostic;
use crate::saved_plan::SavedPlan;
use crate::ui::Ui;

pub fn run(args: &ShowArgs, ui: &Ui) -> Outcome {
    let review = SavedPlan::read(&args.plan)?.review;
    ui.report(&review.warnings.iter().map(SavedDiagnostic::as_warning).collect::<Vec<_>>());
    ui.print(&render::plan(&review, &args.form, args.verbose)?)?;
    Ok(Exit::Success)
}
