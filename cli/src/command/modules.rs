//! `egs modules`, which describes the built-in modules.

use egs_engine::Diagnostic;

use crate::args::{Format, ModulesArgs};
use crate::exit::{Exit, Outcome};
use crate::layout::Layout;
use crate::render::{self, modules};
use crate::stack;
use crate::ui::Ui;

pub fn run(layout: &Layout, args: &ModulesArgs, ui: &Ui) -> Outcome {
    let all = egs_engine::built_in_modules(&stack::provider(layout, None, ui).0)?;
    let find = |name: &String| {
        let unknown = || Diagnostic::unknown("module", name, all.iter().map(|module| module.name));
        all.iter().find(|module| module.name == name).ok_or_else(unknown)
    };
    ui.print(&match (args.name.as_ref().map(find).transpose()?, args.format) {
        (Some(module), _) if args.source => module.source.to_owned(),
        (Some(module), Format::Text) => modules::one(module),
        (Some(module), Format::Json) => render::json(module)?,
        (None, Format::Text) => modules::all(&all),
        (None, Format::Json) => render::json(&all)?,
    })?;
    Ok(Exit::Success)
}
