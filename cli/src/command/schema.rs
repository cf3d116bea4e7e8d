//! `egs schema`, which prints the JSON Schema of the config, of a plan or of an apply's events.

use crate::args::Subject;
use crate::exit::{Exit, Outcome};
use crate::layout::Layout;
use crate::render::{self, event, plan_json};
use crate::stack;
use crate::ui::Ui;

pub fn run(layout: &Layout, subject: Subject, ui: &Ui) -> Outcome {
    let settings = schemars::generate::SchemaSettings::draft07().for_serialize();
    ui.print(&match subject {
        Subject::Config => render::json(&egs_engine::json_schema(&stack::provider(layout, None, ui).0)?)?,
        Subject::Plan => render::json(&settings.into_generator().root_schema_for::<plan_json::PlanJson>())?,
        Subject::Event => render::json(&settings.into_generator().root_schema_for::<event::JsonEvent>())?,
    })?;
    Ok(Exit::Success)
}
