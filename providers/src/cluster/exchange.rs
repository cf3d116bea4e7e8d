//! HTTP requests to the API server and their responses, buffered in memory so that they can be retried and inspected.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use k8s_openapi::jiff::Timestamp;
use kube::core::Status;
use serde_json::Value as Json;

use super::{ApiError, JSON};

#[derive(Clone)]
pub(crate) struct ApiRequest {
    pub method: Method,
    /// The URL path, including the query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

#[derive(Clone)]
pub(crate) struct ApiResponse {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl ApiRequest {
    pub fn get(path: String) -> ApiRequest {
        let headers = HeaderMap::from_iter([(header::ACCEPT, HeaderValue::from_static(JSON))]);
        ApiRequest { method: Method::GET, path, headers, body: Bytes::new() }
    }

    pub fn bare_path(&self) -> &str {
        self.path.split('?').next().unwrap_or_default()
    }

    pub fn has_parameter(&self, parameter: &str) -> bool {
        self.path.split(['?', '&']).skip(1).any(|given| given == parameter)
    }

    pub fn is_write(&self) -> bool {
        self.method != Method::GET && !self.has_parameter("dryRun=All")
    }

    /// Whether the request is for one group's discovery or a pod's log. Such a request fails for as long as the server
    /// behind it is down, and most callers can do without it.
    pub(super) fn is_optional(&self) -> bool {
        let path = self.bare_path();
        (path.starts_with("/apis/") && path.matches('/').count() == 3) || path.ends_with("/log")
    }

    /// Whether the request creates an object with `generateName`. Sending it twice would create two objects.
    pub(super) fn uses_generate_name(&self) -> bool {
        let is_nameless =
            |body: Json| body["metadata"]["generateName"].is_string() && body["metadata"]["name"].is_null();
        self.method == Method::POST && self.is_write() && serde_json::from_slice(&self.body).is_ok_and(is_nameless)
    }

    /// Whether the `live` object is the result of this request. `sent` is when the request was first sent, by the
    /// server's clock.
    pub(super) fn has_written(&self, live: &Json, sent: Timestamp) -> bool {
        let mut body: Json = serde_json::from_slice(&self.body).unwrap_or_default();
        if let Some(metadata) = body.get_mut("metadata").and_then(Json::as_object_mut) {
            metadata.shift_remove("resourceVersion");
        }
        let is_new = self.method == Method::POST && crate::object::created(live).is_some_and(|created| created >= sent);
        // Secrets and Leases serve as locks, which two runs may create at once, so only the content shows who wrote
        // them.
        match live["kind"].as_str() {
            Some("Secret" | "Lease") if body["stringData"].is_null() => contains_fields(live, &body),
            _ => is_new || (self.method == Method::PUT && contains_fields(live, &body)),
        }
    }
}

/// Whether `live` has every non-null field of `sent`, with the same value.
fn contains_fields(live: &Json, sent: &Json) -> bool {
    match sent {
        Json::Null => true,
        Json::Object(fields) => fields.iter().all(|(key, value)| contains_fields(&live[key], value)),
        _ => live == sent,
    }
}

impl ApiResponse {
    /// Builds an error response with a `Status` body, as the API server does.
    pub fn failure(status: StatusCode, message: &str) -> ApiResponse {
        let body = serde_json::json!(
            {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": status.as_u16(), "message": message}
        );
        let headers = HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static(JSON))]);
        ApiResponse { status, headers, body: body.to_string().into() }
    }

    pub fn json(&self) -> Json {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn error(&self) -> Option<ApiError> {
        if self.status.is_success() {
            return None;
        }
        let (code, text) = (self.status.as_u16(), String::from_utf8_lossy(&self.body));
        let own = serde_json::from_slice::<Status>(&self.body).ok().filter(|_| self.json()["kind"] == "Status");
        let status = match own {
            Some(status) => Status { code, ..status },
            // The API server sends this text for a path that it has no handler for. Any other plain 404 comes from a
            // gateway.
            None if code == 404 && text.trim() != "404 page not found" => {
                return Some(ApiError::unreachable("another server, such as a gateway, answered with 404"));
            }
            None => {
                let line =
                    text.lines().next().filter(|line| !line.is_empty() && line.len() < 200 && !line.starts_with('<'));
                Status::failure(line.unwrap_or(&self.status.to_string()), "").with_code(code)
            }
        };
        Some(status.into())
    }

    /// Whether the same request may succeed if it is retried soon.
    pub(super) fn is_transient(&self) -> bool {
        self.error().is_some_and(|error| error.kind().is_outage())
    }
}
