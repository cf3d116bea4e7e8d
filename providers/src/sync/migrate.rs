//! Migrates the managed fields that Helm 3 wrote to the entry that server-side apply uses.
//!
//! Helm 3 owns fields as the manager `helm` with the operation `Update`. The API server treats an apply as `helm` as a
//! different owner, so without the migration Helm 4 would get conflicts, and a field that is removed from the chart
//! would remain.

use egs_state::Object;
use serde_json::{Value as Json, json};

use crate::cluster::{Api, ApiError, Verb, Write};
use crate::object::each;

fn is_entry(entry: &Json, manager: &str, operation: &str) -> bool {
    entry["manager"] == manager && entry["operation"] == operation && entry["subresource"].is_null()
}

/// Whether `manager` owns fields of `live` through a client-side write.
pub(crate) fn has_update_entry(live: &Json, manager: &str) -> bool {
    each(&live["metadata"]["managedFields"]).any(|entry| is_entry(entry, manager, "Update"))
}

/// Returns the managed fields of `live`, with all of `manager`'s entries merged into one `Apply` entry.
fn migrated(live: &Json, manager: &str) -> Vec<Json> {
    let entries = each(&live["metadata"]["managedFields"]).cloned();
    let (mut own, mut others): (Vec<_>, Vec<_>) =
        entries.partition(|entry| is_entry(entry, manager, "Apply") || is_entry(entry, manager, "Update"));
    own.sort_by_key(|entry| entry["operation"] != "Apply");
    let merged = own.into_iter().reduce(|mut all, entry| {
        // The fields of another API version may have other names, so they are dropped, as kubectl does.
        if entry["apiVersion"] == all["apiVersion"] {
            unite(&mut all["fieldsV1"], &entry["fieldsV1"]);
        }
        all
    });
    others.extend(merged.map(|mut entry| {
        entry["operation"] = "Apply".into();
        entry
    }));
    others
}

/// Merges the `fieldsV1` set `more` into `fields`. An empty set means the field itself, which is written as `.` once
/// the field also has children.
fn unite(fields: &mut Json, more: &Json) {
    let (Some(fields), Some(more)) = (fields.as_object_mut(), more.as_object()) else { return };
    if fields.is_empty() != more.is_empty() {
        fields.insert(".".into(), json!({}));
    }
    for (name, children) in more {
        match fields.get_mut(name) {
            Some(known) => unite(known, children),
            None => _ = fields.insert(name.clone(), children.clone()),
        }
    }
}

/// Migrates the object's managed fields if needed. Returns its metadata afterwards, or null if the object is gone.
pub(super) async fn migrate(api: &Api, object: &Object, manager: &str) -> Result<Json, ApiError> {
    let live = api.metadata(object).await?.unwrap_or_default();
    if !has_update_entry(&live, manager) {
        return Ok(live);
    }
    let body = json!({"metadata": {"managedFields": migrated(&live, manager)}});
    api.write(object, &Write { verb: Verb::Patch, manager, body, is_strict: false }.at_version_of(&live)).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_entries_of_one_manager_become_one_and_others_stay() {
        let entry = |manager: &str, operation: &str, fields: Json| json!({"manager": manager, "operation": operation, "apiVersion": "v1", "fieldsV1": fields});
        let mut scale = entry("helm", "Update", json!({"f:replicas": {}}));
        scale["subresource"] = "scale".into();
        let kubectl = entry("kubectl", "Update", json!({"f:c": {}}));
        let entries = [
            entry("helm", "Update", json!({"f:data": {"f:a": {}}, "f:type": {}})),
            scale.clone(),
            entry("helm", "Apply", json!({"f:data": {}, "f:spec": {"f:b": {}}})),
            kubectl.clone(),
        ];
        let live = json!({"metadata": {"managedFields": entries}});
        let united = json!({"f:data": {".": {}, "f:a": {}}, "f:spec": {"f:b": {}}, "f:type": {}});
        let after = migrated(&live, "helm");
        assert_eq!(after, [scale, kubectl, entry("helm", "Apply", united)]);
        assert!(has_update_entry(&live, "helm"));
        assert!(!has_update_entry(&json!({"metadata": {"managedFields": after}}), "helm"));
    }
}
