//! The objects that go with a CRD.

use egs_engine::Diagnostic;
use egs_state::Object;
use futures::stream::{self, StreamExt, TryStreamExt};
use serde_json::Value as Json;

use crate::cluster::{Api, CALLS_AT_ONCE, ErrorKind, Kind};

pub(super) struct Instances {
    pub definition: Object,
    pub kind: Kind,
    /// Their metadata, or why the server will not list them.
    pub objects: Result<Vec<Json>, String>,
}

/// For each of the CRDs whose kind is served.
pub(super) async fn of(api: &Api, definitions: &[&Object]) -> Result<Vec<Instances>, Diagnostic> {
    if definitions.is_empty() {
        return Ok(Vec::new());
    }
    let mut lists = Vec::new();
    for kind in api.all_kinds().await? {
        if let Some(definition) = definitions.iter().find(|definition| definition.name == kind.definition()) {
            let definition = (*definition).clone();
            lists.push(async move { Ok(Instances { objects: list(api, &kind, None).await?, definition, kind }) });
        }
    }
    stream::iter(lists).buffered(CALLS_AT_ONCE).try_collect().await
}

/// The inner error is a refusal: a right is missing, or a conversion webhook is down.
pub(super) async fn list(
    api: &Api,
    kind: &Kind,
    namespace: Option<&str>,
) -> Result<Result<Vec<Json>, String>, Diagnostic> {
    match api.list_metadata(&kind.query(namespace)).await {
        Ok(objects) => Ok(Ok(objects)),
        Err(error) if error.kind().is_absence() => Ok(Ok(Vec::new())),
        Err(error) if matches!(error.kind(), ErrorKind::Forbidden | ErrorKind::WebhookDown) => {
            Ok(Err(error.to_string()))
        }
        Err(error) => Err(error.on("list", &kind.kind)),
    }
}
