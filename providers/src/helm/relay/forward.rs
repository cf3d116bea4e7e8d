//! What the relay does with one request.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use egs_state::Object;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use kube::client::Body;
use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::discovery::{Discovery, Groups};
use super::readiness::Awaited;
use super::{openapi, unrecorded};
use crate::cluster::{Allowance, Answer, Api, ApiError, Call, ErrorKind};
use crate::diagnosis;
use crate::helm::Release;
use crate::once::Once;

const WEBHOOK_POLL: Duration = Duration::from_millis(500);
/// Helm's shortest limit for a request is above this.
const STALLED: Duration = Duration::from_secs(10);
const PASSED_ON: [HeaderName; 3] = [header::ACCEPT, header::CONTENT_TYPE, header::USER_AGENT];

#[derive(Clone, Default)]
pub(crate) struct Rules {
    /// Helm is told that it has deleted these, and they stay.
    pub spared: Vec<Object>,
    /// Helm is told that it has written these if they exist, and they stay as they are.
    pub filled: Vec<Object>,
    /// Helm is told that it has stored this one's records, and there are none.
    pub unrecorded: Option<Release>,
    /// Jobs and Pods that are looked at before Helm deletes them.
    pub hooks: Vec<Object>,
    /// How long writes wait, in all, for a webhook that does not answer. Its pods may be starting; or they may be
    /// among what Helm has yet to write.
    pub webhook_wait: Duration,
    /// The workloads that Helm waits for, and for how long.
    pub awaited: Vec<Object>,
    pub timeout: Duration,
    pub abridges_schemas: bool,
    /// The API groups that Helm is told of.
    pub groups: Groups,
}

pub(super) struct Forwarder {
    api: Arc<Api>,
    /// Of the one `Authorization` header that counts. Comparing digests tells nothing through its timing.
    authorization: Vec<u8>,
    /// These three go by path.
    filled: HashSet<String>,
    spared: HashSet<String>,
    hooks: HashMap<String, Object>,
    unrecorded: Option<Release>,
    awaited: Awaited,
    discovery: Discovery,
    abridges_schemas: bool,
    /// By path, which holds a digest of the whole document.
    schemas: Once<String, Bytes>,
    webhook_wait: Duration,
    webhook_silent_since: OnceLock<Instant>,
    post_mortems: Mutex<Vec<String>>,
    was_cut_off: AtomicBool,
}

/// Notes a long request that is dropped before its answer.
struct Stall<'a>(Instant, &'a AtomicBool);

impl Drop for Stall<'_> {
    fn drop(&mut self) {
        self.1.fetch_or(self.0.elapsed() > STALLED, Ordering::Relaxed);
    }
}

impl Forwarder {
    pub async fn new(api: &Arc<Api>, token: &str, rules: Rules) -> Result<Forwarder, ApiError> {
        Ok(Forwarder {
            api: api.clone(),
            authorization: Sha256::digest(format!("Bearer {token}")).to_vec(),
            spared: by_path(api, rules.spared).await?.into_keys().collect(),
            filled: by_path(api, rules.filled).await?.into_keys().collect(),
            hooks: by_path(api, rules.hooks).await?,
            unrecorded: rules.unrecorded,
            awaited: Awaited::new(by_path(api, rules.awaited).await?, rules.timeout),
            discovery: Discovery::new(rules.groups),
            abridges_schemas: rules.abridges_schemas,
            schemas: Once::default(),
            webhook_wait: rules.webhook_wait,
            webhook_silent_since: OnceLock::new(),
            post_mortems: Mutex::default(),
            was_cut_off: AtomicBool::new(false),
        })
    }

    fn notes(&self) -> MutexGuard<'_, Vec<String>> {
        self.post_mortems.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn post_mortems(&self) -> Vec<String> {
        self.notes().clone()
    }

    pub fn was_cut_off(&self) -> bool {
        self.was_cut_off.load(Ordering::Relaxed)
    }

    pub async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
        let (head, body) = request.into_parts();
        let given = head.headers.get(header::AUTHORIZATION).map(|given| Sha256::digest(given.as_bytes()));
        if given.is_none_or(|given| given[..] != self.authorization) {
            return Ok(response(Answer::status(StatusCode::UNAUTHORIZED, "Unauthorized")));
        }
        let Ok(body) = body.collect().await else {
            return Ok(response(Answer::status(StatusCode::BAD_REQUEST, "the request was cut short")));
        };
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str()).to_owned();
        let call = Call { method: head.method, path, headers: passed_on(&head.headers), body: body.to_bytes() };
        let stall = Stall(Instant::now(), &self.was_cut_off);
        self.discovery.note(&call);
        let outcome = if Discovery::is_asked_by(&call) {
            self.discovery.answer(&self.api, &call).await.map(response)
        } else if call.has_parameter("watch=true") {
            self.watch(call).await
        } else if self.abridges_schemas && call.path.starts_with("/openapi/v3/") && call.path.contains("hash=") {
            self.schema(&call).await.map(response)
        } else {
            self.exchange(&call).await.map(response)
        };
        std::mem::forget(stall);
        Ok(outcome.unwrap_or_else(|error| response(Answer::status(StatusCode::BAD_GATEWAY, &error.to_string()))))
    }

    async fn watch(&self, mut call: Call) -> Result<Response<Body>, ApiError> {
        call.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        Ok(match self.api.transport.stream(&call).await? {
            Ok(mut stream) => {
                *stream.headers_mut() = content_type(stream.headers());
                stream
            }
            Err(refusal) => response(refusal),
        })
    }

    async fn schema(&self, call: &Call) -> Result<Answer, ApiError> {
        let abridge = async {
            let answer = self.api.transport.exchange(call).await.map_err(Err)?;
            let abridged = openapi::abridged(&answer.body).filter(|_| answer.status.is_success());
            abridged.map(Bytes::from).ok_or(Ok(answer))
        };
        match self.schemas.get(call.path.clone(), abridge).await {
            Ok(body) => Ok(Answer { body, ..Answer::status(StatusCode::OK, "") }),
            Err(as_it_came) => as_it_came,
        }
    }

    /// Helm 3 creates a hook with POST, and Helm 4 applies it.
    fn filled_by(&self, call: &Call, path: &str) -> Option<&String> {
        match call.method {
            Method::PATCH => self.filled.get(path),
            Method::POST if !self.filled.is_empty() => {
                let body: serde_json::Value = serde_json::from_slice(&call.body).ok()?;
                self.filled.get(&format!("{path}/{}", body["metadata"]["name"].as_str()?))
            }
            _ => None,
        }
    }

    async fn exchange(&self, call: &Call) -> Result<Answer, ApiError> {
        let path = decoded(call.bare_path());
        if call.method == Method::DELETE && self.spared.contains(&path) {
            return Ok(Answer::status(StatusCode::OK, ""));
        }
        if let Some(answer) = self.unrecorded.as_ref().and_then(|release| unrecorded::answer(release, call, &path)) {
            return Ok(answer);
        }
        if let Some(filled) = self.filled_by(call, &path) {
            let answer = self.api.transport.exchange(&Call::get(filled.clone())).await?;
            if answer.status != StatusCode::NOT_FOUND {
                return Ok(answer);
            }
        }
        if let Some(hook) = self.hooks.get(&path).filter(|_| call.method == Method::DELETE) {
            let report = diagnosis::report(&self.api, [hook]).await;
            self.notes().extend(report);
        }
        self.awaited.hold(&self.api, call, &path).await;
        loop {
            let answer = self.api.transport.exchange(call).await?;
            self.awaited.note(call, &path, &answer);
            let error = answer.error().filter(|_| call.is_write());
            let Some(webhook) = error.as_ref().and_then(ApiError::silent_webhook) else {
                // Helm has gone on, so what it deleted was left from an earlier run.
                if answer.status == StatusCode::CREATED {
                    self.notes().clear();
                }
                return Ok(answer);
            };
            if self.webhook_silent_since.get_or_init(Instant::now).elapsed() >= self.webhook_wait {
                return Ok(answer);
            }
            Allowance::current().tell(&format!("the webhook {webhook} does not answer yet"));
            tokio::time::sleep(WEBHOOK_POLL).await;
        }
    }
}

async fn by_path(api: &Api, objects: Vec<Object>) -> Result<HashMap<String, Object>, ApiError> {
    let mut paths = HashMap::new();
    for object in objects {
        match api.path_of(&object).await {
            Err(error) if error.kind().is_absence() => {}
            path => _ = paths.insert(decoded(&path?), object),
        }
    }
    Ok(paths)
}

fn decoded(path: &str) -> String {
    percent_decode_str(path).decode_utf8_lossy().into_owned()
}

fn passed_on(given: &HeaderMap) -> HeaderMap {
    let mut headers: HeaderMap =
        PASSED_ON.iter().filter_map(|name| Some((name.clone(), given.get(name)?.clone()))).collect();
    // Every client that asks for Protobuf takes JSON too, in which a refusal can be read here.
    let is_protobuf = |accept: &HeaderValue| accept.as_bytes().starts_with(b"application/vnd.kubernetes.protobuf");
    if headers.get(header::ACCEPT).is_some_and(is_protobuf) {
        headers.insert(header::ACCEPT, HeaderValue::from_static("application/json"));
    }
    headers
}

fn content_type(given: &HeaderMap) -> HeaderMap {
    given.get(header::CONTENT_TYPE).map(|value| (header::CONTENT_TYPE, value.clone())).into_iter().collect()
}

fn response(mut answer: Answer) -> Response<Body> {
    // A gateway's 404 must not reach Helm as an absence.
    if let Some(error) = answer.error().filter(|error| error.kind() == ErrorKind::Unreachable) {
        answer = Answer::status(StatusCode::BAD_GATEWAY, &error.to_string());
    }
    let mut response = Response::new(Body::from(answer.body));
    (*response.status_mut(), *response.headers_mut()) = (answer.status, content_type(&answer.headers));
    response
}
