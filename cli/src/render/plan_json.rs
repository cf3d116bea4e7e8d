//! The plan for programs. Scripts are written against these types: add to them, and change nothing.

use egs_engine::provider::ObjectChange;
use egs_engine::{Address, Change, Diagnostic, Plan};
use serde::Serialize;

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
struct PlanJson<'a> {
    format_version: u32,
    complete: bool,
    changes: Vec<ChangeJson<'a>>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct ChangeJson<'a> {
    address: &'a str,
    #[serde(rename = "type")]
    type_name: &'a str,
    cluster: Option<&'a str>,
    action: &'static str,
    reasons: Vec<&'static str>,
    deferred: bool,
    data_loss: bool,
    moved_from: Option<&'a str>,
    notes: &'a [String],
    objects: Vec<ObjectJson<'a>>,
}

#[derive(Serialize)]
struct ObjectJson<'a> {
    action: &'static str,
    api_version: &'a str,
    kind: &'a str,
    namespace: Option<&'a str>,
    name: &'a str,
}

pub fn render(plan: &Plan, config_warnings: &[Diagnostic]) -> Result<String, Diagnostic> {
    let warnings = config_warnings.iter().chain(plan.warnings()).chain(plan.unreachable());
    super::json(&PlanJson {
        format_version: FORMAT_VERSION,
        complete: plan.is_complete(),
        changes: plan.changes().iter().map(change).collect(),
        warnings: warnings.map(warning).collect(),
    })
}

fn change(change: &Change) -> ChangeJson<'_> {
    ChangeJson {
        address: change.address.as_str(),
        type_name: &change.type_name,
        cluster: change.cluster.as_deref(),
        action: change.action.as_str(),
        reasons: change.reasons.iter().map(|reason| reason.as_str()).collect(),
        deferred: change.deferred,
        data_loss: change.loses_data(),
        moved_from: change.moved_from.as_ref().map(Address::as_str),
        notes: &change.notes,
        objects: change.objects.iter().map(object).collect(),
    }
}

fn object(ObjectChange { action, object, .. }: &ObjectChange) -> ObjectJson<'_> {
    ObjectJson {
        action: action.as_str(),
        api_version: &object.api_version,
        kind: &object.kind,
        namespace: object.namespace.as_deref(),
        name: &object.name,
    }
}

fn warning(diagnostic: &Diagnostic) -> String {
    match diagnostic.span() {
        Some(span) => format!("{}:{}: {diagnostic}", span.file(), span.line()),
        None => diagnostic.to_string(),
    }
}
