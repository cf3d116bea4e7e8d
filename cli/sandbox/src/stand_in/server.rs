//! Serves the sandbox's mock HTTP APIs on loopback. Each mock has its name as its path prefix. NVCF is NVIDIA Cloud
//! Functions.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, PoisonError};

use http::{Request, Response, header};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::nvcf::{Api, MockRequest};
use crate::Error;

const MAX_BODY_BYTES: usize = 1 << 20;

/// Starts the server, and returns its URL.
pub(super) async fn start(api: Api, tasks: &mut JoinSet<()>) -> Result<String, Error> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(Error::Port)?;
    let (url, api) = (format!("http://{}", listener.local_addr().map_err(Error::Port)?), Arc::new(Mutex::new(api)));
    tasks.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let api = api.clone();
            let service = service_fn(move |request| answer(api.clone(), request));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });
    Ok(url)
}

async fn answer(api: Arc<Mutex<Api>>, request: Request<Incoming>) -> http::Result<Response<String>> {
    let (head, body) = request.into_parts();
    let body = Limited::new(body, MAX_BODY_BYTES).collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let text = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
    let (status, body) = match head.uri.path().strip_prefix("/nvcf/") {
        None => (404, json!({"detail": "the sandbox has no stand-in of this name"})),
        Some(path) => api.lock().unwrap_or_else(PoisonError::into_inner).answer(&MockRequest {
            method: head.method.as_str(),
            host: text(header::HOST).unwrap_or_default(),
            path,
            token: text(header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer ")),
            body: serde_json::from_slice(&body).unwrap_or_default(),
        }),
    };
    Response::builder().status(status).header(header::CONTENT_TYPE, "application/json").body(body.to_string())
}
