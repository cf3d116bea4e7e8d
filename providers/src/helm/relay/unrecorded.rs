//! Keeps a run of Helm out of the release's history. Its `memory` driver would not do: that fakes the cluster too.

use http::{HeaderMap, Method, StatusCode, header};

use crate::cluster::{Answer, Call};
use crate::helm::Release;
use crate::helm::release::record_stem;

/// The answer of a server that has stored it, if `call` writes one of the release's records.
pub(super) fn answer(release: &Release, call: &Call, path: &str) -> Option<Answer> {
    let rest = path.strip_prefix(&format!("/api/v1/namespaces/{}/secrets", release.namespace))?;
    let stem = record_stem(release);
    let status = match call.method {
        Method::POST if rest.is_empty() && is_named(&call.body, &stem) => StatusCode::CREATED,
        Method::PUT if rest.strip_prefix('/')?.starts_with(&stem) => StatusCode::OK,
        _ => return None,
    };
    let format = call.headers.get(header::CONTENT_TYPE).map(|format| (header::CONTENT_TYPE, format.clone()));
    Some(Answer { status, headers: HeaderMap::from_iter(format), body: call.body.clone() })
}

/// A hook comes as JSON, and a record as that or as Protobuf.
fn is_named(body: &[u8], stem: &str) -> bool {
    match serde_json::from_slice::<serde_json::Value>(body) {
        Ok(secret) => secret["metadata"]["name"].as_str().is_some_and(|name| name.starts_with(stem)),
        Err(_) => body.windows(stem.len()).any(|bytes| bytes == stem.as_bytes()),
    }
}
