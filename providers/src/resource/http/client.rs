//! The HTTP client of the `http` resource type. It sends requests to the configured API, and fetches a bearer token if
//! needed, which it keeps only in memory.

use std::sync::Arc;
use std::time::Duration;

use egs_engine::{Diagnostic, Value};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use serde_json::{Value as Json, json};
use tokio::sync::Mutex;

use super::spec::{Endpoint, HttpSpec, RequestSpec, Service};
use crate::cluster::{Api, root_cause};
use crate::resource::ClusterContext;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_RESPONSE_BYTES: usize = 16 << 20;
const CHARACTERS_QUOTED: usize = 300;

/// A failed request.
pub(super) struct RequestError {
    pub kind: RequestErrorKind,
    /// The error message, with secrets removed.
    pub reason: String,
}

/// Classifies a failed request, to decide whether it can be retried.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RequestErrorKind {
    /// The API did not act on the request, and a retry may succeed.
    Retryable,
    /// The API may or may not have acted on the request.
    Ambiguous,
    NotFound,
    Conflict,
    /// A retry would fail in the same way.
    Permanent,
}

impl RequestError {
    pub fn permanent(reason: String) -> RequestError {
        RequestError { kind: RequestErrorKind::Permanent, reason }
    }

    /// Treats a 404 as retryable. On a path that always exists, a 404 comes from a gateway that has no route yet.
    pub fn retry_not_found(self) -> RequestError {
        if self.kind == RequestErrorKind::NotFound {
            RequestError { kind: RequestErrorKind::Retryable, ..self }
        } else {
            self
        }
    }
}

/// How requests reach the API.
enum Route {
    Direct(reqwest::Client),
    /// Requests go through the Kubernetes API server's Service proxy.
    Cluster(Arc<Api>),
}

pub(super) struct Client {
    route: Route,
    base: String,
    endpoint: Endpoint,
    secrets: Vec<String>,
    token: Mutex<Option<String>>,
}

impl Client {
    /// Returns the client. In the sandbox (a local simulated cluster), requests go to the mock that `stand_in` names,
    /// and the result is `None` if there is no such mock.
    pub fn of(cluster: &ClusterContext, spec: &HttpSpec) -> Result<Option<Client>, Diagnostic> {
        let endpoint = spec.endpoint.clone();
        let (route, base) = match (&endpoint.url, &endpoint.service) {
            _ if cluster.is_in_sandbox() => {
                let stand_ins = cluster.api.as_ref().and_then(|api| api.access().mock_api_url());
                let Some((url, name)) = stand_ins.zip(endpoint.stand_in.as_ref()) else { return Ok(None) };
                (direct(&url)?, format!("{url}/{name}"))
            }
            (Some(url), _) => (direct(url)?, url.clone()),
            (None, service) => (Route::Cluster(cluster.api()?.clone()), service.iter().map(proxy_path).collect()),
        };
        Ok(Some(Client { route, base, endpoint, secrets: spec.secrets.clone(), token: Mutex::default() }))
    }

    /// Sends the request, and returns the response body or the part of it that `field` names. The keys of `object` fill
    /// the `{KEY}` placeholders in the path.
    pub async fn send(&self, request_spec: &RequestSpec, object: &Json) -> Result<Json, RequestError> {
        let path = request_spec.path_of(object).map_err(RequestError::permanent)?;
        let mut token = self.token.lock().await;
        let is_old = token.is_some();
        if let Some(mint) = self.endpoint.token.as_ref().filter(|_| !is_old) {
            let answer =
                self.exchange(mint, &mint.path, None).await.map_err(|(_, request_error)| match request_error.kind {
                    RequestErrorKind::Permanent => request_error,
                    _ => RequestError { kind: RequestErrorKind::Retryable, ..request_error },
                })?;
            let minted = answer.as_str().ok_or_else(|| RequestError::permanent(format!("{mint} gave no token")))?;
            *token = Some(minted.to_owned());
        }
        self.exchange(request_spec, &path, token.clone().as_deref()).await.map_err(|(status, request_error)| {
            let has_expired = is_old && status == Some(StatusCode::UNAUTHORIZED);
            token.take_if(|_| has_expired);
            if has_expired {
                RequestError { kind: RequestErrorKind::Retryable, ..request_error }
            } else {
                request_error
            }
        })
    }

    async fn exchange(
        &self,
        request_spec: &RequestSpec,
        path: &str,
        token: Option<&str>,
    ) -> Result<Json, (Option<StatusCode>, RequestError)> {
        let request_error = |kind, what: &str| {
            let secrets = Value::from(json!([self.secrets, token])).into_secret();
            let what: String = egs_engine::scrub_text(what, &secrets)
                .split_whitespace()
                .flat_map(|word| word.chars().chain([' ']))
                .take(CHARACTERS_QUOTED)
                .collect();
            RequestError {
                kind,
                reason: format!("{} {} {}", request_spec.method, egs_engine::mask_urls(path), what.trim_end()),
            }
        };
        let request = self
            .request(request_spec, path, token)
            .ok_or_else(|| (None, request_error(RequestErrorKind::Permanent, "cannot be sent as it is")))?;
        let outcome = tokio::time::timeout(TIMEOUT, self.transmit(request)).await;
        let outcome =
            outcome.unwrap_or_else(|_| Err((RequestErrorKind::Ambiguous, format!("none came in {TIMEOUT:?}"))));
        let (status, body) =
            outcome.map_err(|(kind, why)| (None, request_error(kind, &format!("got no answer: {why}"))))?;
        let kind = match status.as_u16() {
            200..300 => {
                let answer = serde_json::from_str(&body).unwrap_or_else(|_| Json::from(body));
                let Some(field) = &request_spec.field else { return Ok(answer) };
                let lacking = || {
                    (
                        Some(status),
                        request_error(RequestErrorKind::Permanent, &format!("gave no `{field}`, which `field` names")),
                    )
                };
                return answer.get(field).cloned().ok_or_else(lacking);
            }
            404 | 410 => RequestErrorKind::NotFound,
            409 => RequestErrorKind::Conflict,
            408 | 429 | 503 => RequestErrorKind::Retryable,
            500.. => RequestErrorKind::Ambiguous,
            _ => RequestErrorKind::Permanent,
        };
        Err((Some(status), request_error(kind, &format!("got {status}: {body}"))))
    }

    fn request(&self, request_spec: &RequestSpec, path: &str, token: Option<&str>) -> Option<http::Request<Vec<u8>>> {
        let mut headers = HeaderMap::from_iter([(header::ACCEPT, HeaderValue::from_static("application/json"))]);
        let body = match &request_spec.body {
            Json::Null => Vec::new(),
            Json::String(text) => text.clone().into_bytes(),
            json => {
                headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
                json.to_string().into_bytes()
            }
        };
        for (name, value) in self.endpoint.headers.iter().chain(&request_spec.headers) {
            headers.insert(name.parse::<HeaderName>().ok()?, value.parse().ok()?);
        }
        if let Some(token) = token {
            headers.insert(header::AUTHORIZATION, format!("Bearer {token}").parse().ok()?);
        }
        let request = http::Request::builder()
            .method(request_spec.method.parse::<Method>().ok()?)
            .uri(format!("{}{path}", self.base));
        let mut request = request.body(body).ok()?;
        *request.headers_mut() = headers;
        Some(request)
    }

    async fn transmit(
        &self,
        request: http::Request<Vec<u8>>,
    ) -> Result<(StatusCode, String), (RequestErrorKind, String)> {
        let lost = |error: &(dyn std::error::Error + 'static)| (RequestErrorKind::Ambiguous, root_cause(error));
        let (status, body) = match &self.route {
            Route::Direct(client) => {
                let request = reqwest::Request::try_from(request).map_err(|error| lost(&error))?;
                let response =
                    crate::os::http::send(client, request).await.map_err(|error| match error.is_connect() {
                        true => (RequestErrorKind::Retryable, root_cause(&error)),
                        false => lost(&error),
                    })?;
                (response.status(), Limited::new(reqwest::Body::from(response), MAX_RESPONSE_BYTES).collect().await)
            }
            Route::Cluster(api) => {
                let response = api.transport.stream(request.map(Into::into)).await;
                let response = response.map_err(|error| (RequestErrorKind::Ambiguous, error.to_string()))?;
                (response.status(), Limited::new(response.into_body(), MAX_RESPONSE_BYTES).collect().await)
            }
        };
        Ok((status, String::from_utf8_lossy(&body.map_err(|error| lost(&*error))?.to_bytes()).into_owned()))
    }
}

/// Builds a client that connects directly. It follows no redirects, since they could send the token elsewhere.
fn direct(url: &str) -> Result<Route, Diagnostic> {
    crate::os::http::client_for(url)
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .map(Route::Direct)
        .map_err(|error| Diagnostic::error(format!("cannot make an HTTP client: {}", root_cause(&error))))
}

fn proxy_path(Service { namespace, name, port, tls }: &Service) -> String {
    format!("/api/v1/namespaces/{namespace}/services/{}{name}:{port}/proxy", if *tls { "https:" } else { "" })
}
