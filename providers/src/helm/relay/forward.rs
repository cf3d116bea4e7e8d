//! Handles requests to the relay, the local proxy through which Helm reads a cluster. GET requests are forwarded, and
//! all others are rejected.

use std::convert::Infallible;
use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, header};
use hyper::body::Incoming;
use kube::client::Body;
use sha2::{Digest, Sha256};

use crate::cluster::{Api, ApiError, ApiRequest, ApiResponse, ErrorKind};
use crate::os::once::OnceMap;

const PASSED_ON: [HeaderName; 2] = [header::ACCEPT, header::USER_AGENT];

/// Authenticates Helm's requests and forwards them to the API server.
pub(super) struct Forwarder {
    api: Arc<Api>,
    /// The digest of the only valid `Authorization` header. Comparing digests prevents timing attacks.
    authorization: Vec<u8>,
    /// Cached discovery responses, keyed by path and `Accept`. Helm repeats discovery for each object that it reads.
    discovery: OnceMap<(String, Option<HeaderValue>), ApiResponse>,
}

impl Forwarder {
    pub fn new(api: &Arc<Api>, token: &str) -> Forwarder {
        let authorization = Sha256::digest(format!("Bearer {token}")).to_vec();
        Forwarder { api: api.clone(), authorization, discovery: OnceMap::default() }
    }

    pub async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
        let given = request.headers().get(header::AUTHORIZATION).map(|given| Sha256::digest(given.as_bytes()));
        if given.is_none_or(|given| given[..] != self.authorization) {
            return Ok(response(ApiResponse::failure(StatusCode::UNAUTHORIZED, "Unauthorized")));
        }
        if request.method() != Method::GET {
            return Ok(response(ApiResponse::failure(StatusCode::METHOD_NOT_ALLOWED, "egs lets Helm only read")));
        }
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str()).to_owned();
        let forwarded = ApiRequest { headers: passed_on(request.headers()), ..ApiRequest::get(path) };
        let answer = self.read(&forwarded).await.and_then(|answer| match answer.error() {
            // A gateway's 404 becomes a 502, so that Helm does not conclude that the object is missing.
            Some(error) if error.kind() == ErrorKind::Unreachable => Err(error),
            _ => Ok(answer),
        });
        Ok(response(answer.unwrap_or_else(|error| ApiResponse::failure(StatusCode::BAD_GATEWAY, &error.to_string()))))
    }

    async fn read(&self, forwarded: &ApiRequest) -> Result<ApiResponse, ApiError> {
        let exchange = self.api.transport.exchange(forwarded);
        match forwarded.bare_path() {
            "/api" | "/apis" => {
                self.discovery
                    .get((forwarded.path.clone(), forwarded.headers.get(header::ACCEPT).cloned()), exchange)
                    .await
            }
            _ => exchange.await,
        }
    }
}

fn passed_on(given: &HeaderMap) -> HeaderMap {
    let mut headers: HeaderMap =
        PASSED_ON.iter().filter_map(|name| Some((name.clone(), given.get(name)?.clone()))).collect();
    // Ask for JSON instead of Protobuf, so that egs can parse error responses. Every Protobuf client accepts JSON too.
    let is_protobuf = |accept: &HeaderValue| accept.as_bytes().starts_with(b"application/vnd.kubernetes.protobuf");
    if headers.get(header::ACCEPT).is_some_and(is_protobuf) {
        headers.insert(header::ACCEPT, HeaderValue::from_static("application/json"));
    }
    headers
}

fn response(answer: ApiResponse) -> Response<Body> {
    let content_type = answer.headers.get(header::CONTENT_TYPE).map(|value| (header::CONTENT_TYPE, value.clone()));
    let mut response = Response::new(Body::from(answer.body));
    (*response.status_mut(), *response.headers_mut()) = (answer.status, HeaderMap::from_iter(content_type));
    response
}
