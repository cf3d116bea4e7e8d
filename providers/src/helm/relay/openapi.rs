//! The part of an OpenAPI document that Helm reads.
//!
//! For each kind, and again for each hook, Helm parses its group's whole document, megabytes of schemas, to learn
//! whether the kind's `patch` takes `fieldValidation`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

#[derive(Deserialize, Serialize)]
struct Document {
    openapi: String,
    paths: BTreeMap<String, Path>,
}

#[derive(Deserialize, Serialize)]
struct Path {
    patch: Option<Operation>,
}

#[derive(Deserialize, Serialize)]
struct Operation {
    #[serde(rename = "x-kubernetes-group-version-kind", skip_serializing_if = "Option::is_none")]
    kind: Option<Json>,
    #[serde(default)]
    parameters: Vec<Parameter>,
}

#[derive(Deserialize, Serialize)]
struct Parameter {
    name: String,
    #[serde(rename = "in")]
    place: String,
}

/// `None` for anything unexpected.
pub(super) fn abridged(document: &[u8]) -> Option<Vec<u8>> {
    let mut document: Document = serde_json::from_slice(document).ok()?;
    document.paths.retain(|_, path| path.patch.is_some());
    serde_json::to_vec(&document).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_parameters_of_patches_are_left() {
        let (kind, key) = (json!({"group": "", "version": "v1", "kind": "Pod"}), "x-kubernetes-group-version-kind");
        let parameter = json!({"name": "fieldValidation", "in": "query", "description": "…"});
        let paths = json!({"/a": {"get": {}}, "/b": {"get": {}, "patch": {key: kind, "parameters": [parameter]}}});
        let whole = json!({"openapi": "3.0.0", "paths": paths, "components": {"schemas": {}}});
        let left: Json = serde_json::from_slice(&abridged(whole.to_string().as_bytes()).unwrap()).unwrap();
        let patch = json!({key: kind, "parameters": [{"name": "fieldValidation", "in": "query"}]});
        assert_eq!(left, json!({"openapi": "3.0.0", "paths": {"/b": {"patch": patch}}}));
        assert_eq!(
            abridged(br##"{"openapi": "3", "paths": {"/b": {"patch": {"parameters": [{"$ref": "#"}]}}}}"##),
            None
        );
    }
}
