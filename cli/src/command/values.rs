//! `egs values`, which prints the values that a chart is given, and can say where each one comes from.

use egs_engine::{Diagnostic, Selection};
use egs_providers::inspect::values::values;

use crate::args::ValuesArgs;
use crate::environments::{self, Environments};
use crate::exit::{Exit, Outcome};
use crate::layout::Layout;
use crate::render::escape;
use crate::ui::Ui;

pub async fn run(layout: &Layout, args: &ValuesArgs, ui: &Ui) -> Outcome {
    let environments = Environments::choose(layout, false)?;
    let stacks = environments.load(&args.overrides, false, ui).await?;
    let (selection, mut charts) =
        (Selection { targets: vec![args.address.clone()], ..Selection::default() }, Vec::new());
    for resource in environments::select(&stacks, &selection)?.into_iter().flatten() {
        charts.extend(values(&resource, args.explain)?.map(|text| (escape::line(resource.address().as_str()), text)));
    }
    ui.print(&match &charts[..] {
        [] => {
            let error = Diagnostic::error(format!("`{}` has no chart, or is skipped", args.address));
            return Err(error.help("name a chart, or a module with one; `egs graph` lists them").into());
        }
        [(_, text)] => text.clone(),
        several => several.iter().map(|(address, text)| format!("---\n# {address}\n{text}")).collect(),
    })?;
    Ok(Exit::Success)
}
