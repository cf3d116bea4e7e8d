//! Selects the objects that a `patch` resource applies to, and computes the merge patch for each.

use egs_engine::{Diagnostic, Value};
use egs_state::Object;
use serde_json::Value as Json;

use super::edit::Edit;
use crate::cluster::{Api, Query};
use crate::resource::selection;
use crate::sync::ObjectPatch;

/// The changes that a `patch` resource would make to the live cluster.
pub(super) struct PatchPlan {
    /// The fields to set on each selected object, with their original values.
    pub edits: Vec<Edit>,
    /// `edits` plus the previous apply's edits. The state stores these during the step, so that all can be reverted
    /// after an interruption.
    pub while_running: Vec<Edit>,
    /// The merge patches to send.
    pub patches: Vec<ObjectPatch>,
    /// Whether `unless` matches an object that this resource did not patch. If so, no further objects are patched.
    pub is_unless_met: bool,
}

fn object_of(live: &Json, query: &Query) -> Object {
    let field = |name: &str| live["metadata"][name].as_str().map(str::to_owned);
    Object {
        api_version: query.api_version.clone(),
        kind: query.kind.clone(),
        namespace: field("namespace"),
        name: field("name").unwrap_or_default(),
    }
}

/// Returns the query for the objects that match `unless`.
pub(super) fn unless_query(inputs: &Value) -> Option<Query> {
    Some(Query { name: None, labels: Some(selection::labels(inputs.get("unless"))?), ..selection::query(inputs) })
}

pub(super) async fn plan_edits(
    api: &Api,
    inputs: &Value,
    earlier: &[Edit],
    inputs_changed: bool,
) -> Result<PatchPlan, Diagnostic> {
    let query = selection::query(inputs);
    let list = async |query: &Query| {
        let items = api
            .list(query)
            .await
            .map_err(|error| error.on("list", &query.kind))?
            .map(|listing| listing.items)
            .unwrap_or_default();
        Ok::<_, Diagnostic>(items.into_iter().map(|live| (object_of(&live, query), live)).collect::<Vec<_>>())
    };
    let earlier_of = |object: &Object| earlier.iter().find(|edit| edit.object == *object);
    let mut is_unless_met = false;
    if let Some(unless_query) = unless_query(inputs) {
        is_unless_met = list(&unless_query).await?.iter().any(|(object, _)| earlier_of(object).is_none());
    }
    let mut chosen = list(&query).await?;
    let mut unmatched = Vec::new();
    for edit in earlier.iter().filter(|edit| chosen.iter().all(|(object, _)| *object != edit.object)) {
        let live = api.get(&edit.object).await.map_err(|error| error.on("read", &edit.object))?;
        unmatched.extend(live.map(|live| (edit.object.clone(), live)));
    }
    // Objects that were patched before stay selected, since the patch itself may be why they no longer match.
    if !inputs_changed {
        chosen.append(&mut unmatched);
    }
    chosen.retain(|(object, _)| !is_unless_met || earlier_of(object).is_some());
    chosen.sort_by_cached_key(|(object, _)| (earlier_of(object).is_none(), object.clone()));
    let limit = inputs.get("limit").as_u64().and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX);
    unmatched.extend(chosen.split_off(limit.min(chosen.len())));

    let mut patch_plan = PatchPlan { edits: Vec::new(), while_running: Vec::new(), patches: Vec::new(), is_unless_met };
    let wanted = inputs.get("fields").reveal();
    for (object, live) in chosen {
        let (edit, patch) = Edit::new(object.clone(), &live, &wanted, earlier_of(&object));
        patch_plan.while_running.push(edit.clone().including(earlier_of(&object)));
        patch_plan.edits.push(edit);
        let is_repair = !inputs_changed && earlier_of(&object).is_some();
        patch_plan.patches.extend(patch.map(|patch| ObjectPatch { object, live, patch, is_repair }));
    }
    for (edit, live) in unmatched.iter().filter_map(|(object, live)| Some((earlier_of(object)?, live))) {
        patch_plan.while_running.push(edit.clone());
        patch_plan.patches.extend(edit.revert_patch(live).map(|patch| reverting(edit, live.clone(), patch)));
    }
    Ok(patch_plan)
}

/// Returns the names of the objects of the same kind in the same namespace. The names only improve a warning, so an
/// error gives an empty list.
pub(super) async fn sibling_names(api: &Api, object: &Object) -> Vec<String> {
    let namespace = object.namespace.clone().or_else(|| Some("default".into()));
    let listed = api.list_metadata(&Query { name: None, namespace, ..Query::from(object) }).await.unwrap_or_default();
    listed.iter().filter_map(|live| Some(live["metadata"]["name"].as_str()?.to_owned())).collect()
}

/// Returns the patch that reverts the edit, or `None` if nothing is left to revert.
pub(super) async fn revert_patch(api: &Api, edit: &Edit) -> Result<Option<ObjectPatch>, Diagnostic> {
    let live = api.get(&edit.object).await.map_err(|error| error.on("read", &edit.object))?;
    Ok(live.and_then(|live| edit.revert_patch(&live).map(|patch| reverting(edit, live, patch))))
}

fn reverting(edit: &Edit, live: Json, patch: Json) -> ObjectPatch {
    ObjectPatch { object: edit.object.clone(), live, patch, is_repair: false }
}
