//! The `notice` resource type, which adds a note, a warning or an error to the plan. With a `when` condition, it serves
//! as a check.

use async_trait::async_trait;
use egs_engine::provider::{
    Description, Failure, PlanRequest, PlanResponse, PlannedChange, Removal, RemovalRequest, ResourceConfig,
};
use egs_engine::schema::{Field, Shape, TypeSpec};
use egs_engine::{Diagnostic, Value};
use egs_state::ProviderData;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::input::{collect_failures, field_error, text};
use super::offline::{OfflineRender, OnRemoval, RenderOptions};
use super::{
    Managed, Nothing, ResourceType, create_or_update, description, details, forget, planned_change, preview, reasons,
};
use crate::resource::ClusterContext;
use crate::resource::RunContext;

pub(super) const SPEC: TypeSpec = TypeSpec {
    needs_cluster: false,
    ..TypeSpec::new(
        "notice",
        &[
            Field::new("note", Shape::Text),
            Field::new("on_removal", Shape::Text),
            Field::new("warning", Shape::Text),
            Field::new("error", Shape::Text),
            Field::new("help", Shape::Text),
        ],
    )
};

pub(super) struct Notice;

/// What the state stores for a notice.
#[derive(Default, Serialize, Deserialize)]
struct Details {
    /// The note to show when the notice is removed.
    on_removal: String,
}

/// Returns the outputs. `applies` is unknown until the notice is planned, since only then is its `when` evaluated.
fn outputs(applies: Value) -> Value {
    Value::map([("applies", applies)])
}

impl ResourceType for Notice {
    fn describe(&self, config: &ResourceConfig) -> Result<Description, Vec<Failure>> {
        let is_empty = config.inputs.entries().all(|(field, _)| field == "help");
        collect_failures([
            is_empty.then(|| field_error("note", "it says nothing", "add `note`, `on_removal`, `warning` or `error`"))
        ])?;
        Ok(description(None, outputs(Value::unknown())))
    }
}

#[async_trait]
impl Managed for Notice {
    async fn plan(&self, _: &ClusterContext, request: &PlanRequest) -> Result<PlanResponse, Failure> {
        let (inputs, prior) = (&request.config.inputs, request.prior.as_ref());
        let mut response = PlanResponse::new(outputs(true.into()), prior.map(|prior| prior.provider_data.clone()));
        let [note, on_removal, warning, error, help] =
            ["note", "on_removal", "warning", "error", "help"].map(|field| text(inputs, field));
        let with_help = |text: &str| help.map_or_else(|| text.to_owned(), |help| format!("{text}; {help}"));
        response.warnings.extend(warning.map(with_help));
        response
            .errors
            .extend(error.map(|error| help.into_iter().fold(Diagnostic::error(error), Diagnostic::help).into()));

        if !inputs.is_known() {
            return Ok(PlanResponse { change: Some(preview(request)), ..response });
        }
        let digest = request.key.digest(inputs.get("note"));
        let reasons = reasons(prior, Some(&digest));
        response.change = note.filter(|_| !reasons.is_empty()).map(|note| PlannedChange {
            notes: vec![note.to_owned()],
            ..planned_change(create_or_update(prior), reasons, Nothing)
        });
        let on_removal = on_removal.map(str::to_owned).or(note.map(|note| format!("it no longer says: {note}")));
        response.provider_data = on_removal.map(|on_removal| ProviderData {
            digest,
            objects: Vec::new(),
            details: json!(Details { on_removal }),
        });
        Ok(response)
    }

    async fn plan_removal(&self, _: &ClusterContext, request: &RemovalRequest<'_>) -> Result<Removal, Failure> {
        Ok(forget(details::<Details>(Some(request.record))?.on_removal))
    }

    async fn render_inputs(&self, _: &RunContext, config: &ResourceConfig) -> Result<Value, Failure> {
        Ok(Value::map([("note", config.inputs.get("note").clone())]))
    }

    async fn render_offline(
        &self,
        _: &RunContext,
        config: &ResourceConfig,
        _: RenderOptions,
    ) -> Result<OfflineRender, Failure> {
        let [title, on_removal] = ["note", "on_removal"].map(|field| text(&config.inputs, field).map(str::to_owned));
        let on_removal = on_removal.or(title.clone()).map_or(OnRemoval::None, OnRemoval::Leaves);
        Ok(OfflineRender { title, rendered_objects: Some(Vec::new()), on_removal, ..OfflineRender::default() })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_state_record_from_a_released_version_is_read() {
        crate::resource::sample::assert_local_fixture_round_trips::<super::Details>("farewell");
    }
}
