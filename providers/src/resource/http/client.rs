//! The HTTP client of the `http` resource type. It sends requests to the configured API, and fetches a bearer token if
//! needed, which it keeps only in memory.

use std::sync::Arc;
use std::time::Duration;

use egs_engine::{Diagnostic, Value};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use serde_json::{Value as Json, json};
use tokio::sync::Mutex;

use super::spec::{Call, Endpoint, HttpSpec, Service};
use crate::cluster::{Api, is_loopback, root_cause};
use crate::resource::ClusterContext;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_ANSWER_BYTES: usize = 16 << 20;
const CHARACTERS_QUOTED: usize = 300;

/// A failed request.
pub(super) struct Fault {
    pub kind: FaultKind,
    /// The error message, with secrets removed.
    pub reason: String,
}

/// Classifies a failed request, to decide whether it can be retried.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FaultKind {
    /// The API did not act on the request, and a retry may succeed.
    Early,
    /// The API may or may not have acted on the request.
    Doubtful,
    NotFound,
    Conflict,
    /// A retry would fail in the same way.
    Lasting,
}

impl Fault {
    pub fn lasting(reason: String) -> Fault {
        Fault { kind: FaultKind::Lasting, reason }
    }

    /// Treats a 404 as retryable. On a path that always exists, a 404 comes from a gateway that has no route yet.
    pub fn on_a_fixed_path(self) -> Fault {
        if self.kind == FaultKind::NotFound { Fault { kind: FaultKind::Early, ..self } } else { self }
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
    way: Endpoint,
    secrets: Vec<String>,
    token: Mutex<Option<String>>,
}

impl Client {
    /// Returns the client. In the sandbox (a local simulated cluster), requests go to the mock that `stand_in` names,
    /// and the result is `None` if there is no such mock.
    pub fn of(cluster: &ClusterContext, spec: &HttpSpec) -> Result<Option<Client>, Diagnostic> {
        let way = spec.way.clone();
        let (route, base) = match (&way.url, &way.service) {
            _ if cluster.is_in_sandbox() => {
                let stand_ins = cluster.api.as_ref().and_then(|api| api.access().mock_api_url());
                let Some((url, name)) = stand_ins.zip(way.stand_in.as_ref()) else { return Ok(None) };
                (direct(&url)?, format!("{url}/{name}"))
            }
            (Some(url), _) => (direct(url)?, url.clone()),
            (None, service) => (Route::Cluster(cluster.api()?.clone()), service.iter().map(proxy_path).collect()),
        };
        Ok(Some(Client { route, base, way, secrets: spec.secrets.clone(), token: Mutex::default() }))
    }

    /// Sends the request, and returns the response body or the part of it that `field` names. The keys of `thing` fill
    /// the `{KEY}` placeholders in the path.
    pub async fn send(&self, call: &Call, thing: &Json) -> Result<Json, Fault> {
        let path = call.path_of(thing).map_err(Fault::lasting)?;
        let mut token = self.token.lock().await;
        let is_old = token.is_some();
        if let Some(mint) = self.way.token.as_ref().filter(|_| !is_old) {
            let answer = self.exchange(mint, &mint.path, None).await.map_err(|(_, fault)| match fault.kind {
                FaultKind::Lasting => fault,
                _ => Fault { kind: FaultKind::Early, ..fault },
            })?;
            let minted = answer.as_str().ok_or_else(|| Fault::lasting(format!("{mint} gave no token")))?;
            *token = Some(minted.to_owned());
        }
        self.exchange(call, &path, token.clone().as_deref()).await.map_err(|(status, fault)| {
            let has_expired = is_old && status == Some(StatusCode::UNAUTHORIZED);
            token.take_if(|_| has_expired);
            if has_expired { Fault { kind: FaultKind::Early, ..fault } } else { fault }
        })
    }

    async fn exchange(
        &self,
        call: &Call,
        path: &str,
        token: Option<&str>,
    ) -> Result<Json, (Option<StatusCode>, Fault)> {
        let fault = |kind, what: &str| {
            let secrets = Value::from(json!([self.secrets, token])).into_secret();
            let what = egs_engine::scrub(Diagnostic::error(what), &secrets);
            let what: String = what
                .message()
                .split_whitespace()
                .flat_map(|word| word.chars().chain([' ']))
                .take(CHARACTERS_QUOTED)
                .collect();
            Fault { kind, reason: format!("{} {} {}", call.method, egs_engine::mask_urls(path), what.trim_end()) }
        };
        let request = self
            .request(call, path, token)
            .ok_or_else(|| (None, fault(FaultKind::Lasting, "cannot be sent as it is")))?;
        let outcome = tokio::time::timeout(TIMEOUT, self.carry(request)).await;
        let outcome = outcome.unwrap_or_else(|_| Err((FaultKind::Doubtful, format!("none came in {TIMEOUT:?}"))));
        let (status, body) = outcome.map_err(|(kind, why)| (None, fault(kind, &format!("got no answer: {why}"))))?;
        let kind = match status.as_u16() {
            200..300 => {
                let answer = serde_json::from_str(&body).unwrap_or_else(|_| Json::from(body));
                let Some(field) = &call.field else { return Ok(answer) };
                let lacking =
                    || (Some(status), fault(FaultKind::Lasting, &format!("gave no `{field}`, which `field` names")));
                return answer.get(field).cloned().ok_or_else(lacking);
            }
            404 | 410 => FaultKind::NotFound,
            409 => FaultKind::Conflict,
            408 | 429 | 503 => FaultKind::Early,
            500.. => FaultKind::Doubtful,
            _ => FaultKind::Lasting,
        };
        Err((Some(status), fault(kind, &format!("got {status}: {body}"))))
    }

    fn request(&self, call: &Call, path: &str, token: Option<&str>) -> Option<http::Request<Vec<u8>>> {
        let mut headers = HeaderMap::from_iter([(header::ACCEPT, HeaderValue::from_static("application/json"))]);
        let body = match &call.body {
            Json::Null => Vec::new(),
            Json::String(text) => text.clone().into_bytes(),
            json => {
                headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
                json.to_string().into_bytes()
            }
        };
        for (name, value) in self.way.headers.iter().chain(&call.headers) {
            headers.insert(name.parse::<HeaderName>().ok()?, value.parse().ok()?);
        }
        if let Some(token) = token {
            headers.insert(header::AUTHORIZATION, format!("Bearer {token}").parse().ok()?);
        }
        let request =
            http::Request::builder().method(call.method.parse::<Method>().ok()?).uri(format!("{}{path}", self.base));
        let mut request = request.body(body).ok()?;
        *request.headers_mut() = headers;
        Some(request)
    }

    async fn carry(&self, request: http::Request<Vec<u8>>) -> Result<(StatusCode, String), (FaultKind, String)> {
        let lost = |error: &(dyn std::error::Error + 'static)| (FaultKind::Doubtful, root_cause(error));
        let (status, body) = match &self.route {
            Route::Direct(client) => {
                let request = reqwest::Request::try_from(request).map_err(|error| lost(&error))?;
                let response = client.execute(request).await.map_err(|error| match error.is_connect() {
                    true => (FaultKind::Early, root_cause(&error)),
                    false => lost(&error),
                })?;
                (response.status(), Limited::new(reqwest::Body::from(response), MAX_ANSWER_BYTES).collect().await)
            }
            Route::Cluster(api) => {
                let response = api.transport.client().send(request.map(Into::into)).await;
                let response = response
                    .map_err(|error| (FaultKind::Doubtful, crate::cluster::ApiError::from(error).to_string()))?;
                (response.status(), Limited::new(response.into_body(), MAX_ANSWER_BYTES).collect().await)
            }
        };
        Ok((status, String::from_utf8_lossy(&body.map_err(|error| lost(&*error))?.to_bytes()).into_owned()))
    }
}

/// Builds a client that connects directly. It follows no redirects, since they could send the token elsewhere.
fn direct(url: &str) -> Result<Route, Diagnostic> {
    crate::os::tools::install_crypto_provider();
    let client =
        reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).redirect(reqwest::redirect::Policy::none());
    let is_near = reqwest::Url::parse(url).is_ok_and(|url| url.host_str().is_some_and(is_loopback));
    let client = if is_near { client.no_proxy() } else { client }.build();
    client
        .map(Route::Direct)
        .map_err(|error| Diagnostic::error(format!("cannot make an HTTP client: {}", root_cause(&error))))
}

fn proxy_path(Service { namespace, name, port, tls }: &Service) -> String {
    format!("/api/v1/namespaces/{namespace}/services/{}{name}:{port}/proxy", if *tls { "https:" } else { "" })
}
