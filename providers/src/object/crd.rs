//! Checks on an update of a CRD that compare the live and the desired CRD, without asking the server.

use egs_engine::Diagnostic;
use serde_json::Value as Json;

use crate::object::each;

/// Fails if the update drops a version in `status.storedVersions`, because objects stored in that version would become
/// unreadable.
pub(crate) fn check_stored_versions(live: &Json, desired: &Json) -> Result<(), Diagnostic> {
    let is_kept = |name: &&Json| {
        desired["spec"]["versions"].as_array().into_iter().flatten().any(|version| version["name"] == **name)
    };
    let mut stored = live["status"]["storedVersions"].as_array().into_iter().flatten();
    let Some(version) = stored.find(|name| !is_kept(name)).and_then(Json::as_str) else { return Ok(()) };
    let name = live["metadata"]["name"].as_str().unwrap_or_default();
    Err(Diagnostic::error(format!("the CRD {name} would drop the version {version}, which is still stored")).help(
        "keep that version for now; or rewrite its objects in a version that stays, and then take it out of the CRD's \
         status.storedVersions",
    ))
}

/// Whether each CEL validation rule in a CRD's live spec is still at the same place in the desired spec.
pub(crate) fn keeps_validation_rules(live: &Json, desired: &Json) -> bool {
    match live {
        Json::Object(map) => map.iter().all(|(key, child)| match key.as_str() {
            "x-kubernetes-validations" => each(child).all(|rule| each(&desired[key]).any(|other| other == rule)),
            _ => keeps_validation_rules(child, &desired[key]),
        }),
        Json::Array(items) => items.iter().enumerate().all(|(at, item)| keeps_validation_rules(item, &desired[at])),
        _ => true,
    }
}
