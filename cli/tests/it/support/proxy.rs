//! A fault-injecting proxy on loopback, in front of an API server. A test's rule picks the requests to fail or answer.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::{Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::{AbortHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use super::{Cluster, Project, block_on};

/// What the proxy does with a request, instead of forwarding it normally.
pub enum Fault {
    /// Responds with a Kubernetes `Status` error that has this code.
    Status(u16),
    /// Responds with this code and body.
    Respond(u16, String),
    /// Closes the connection without forwarding the request.
    Reset,
    /// Forwards the request, and closes the connection instead of returning the response.
    LostResponse,
}

/// A request as a rule sees it.
pub struct ProxiedRequest<'a> {
    pub method: &'a str,
    /// The path and the query string.
    pub path: &'a str,
    pub token: &'a str,
    pub body: &'a Bytes,
}

/// Picks the fault for a request. `None` forwards the request.
type Rule = Box<dyn FnMut(&ProxiedRequest) -> Option<Fault> + Send>;

/// The state that the proxy's connections share with the test.
struct Shared {
    upstream: kube::Client,
    rule: Mutex<Rule>,
    requests: AtomicUsize,
    faults: AtomicUsize,
}

pub struct Proxy {
    pub url: String,
    /// The proxy's self-signed certificate, as base64-encoded PEM.
    pub certificate: String,
    shared: Arc<Shared>,
    serving: AbortHandle,
}

impl Proxy {
    /// Starts a proxy that accepts any token, and forwards requests to `cluster` as its administrator.
    pub fn in_front_of(cluster: &Cluster) -> Proxy {
        let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(certified.signing_key.serialize_der());
        let config =
            rustls::ServerConfig::builder_with_provider(rustls::crypto::CryptoProvider::get_default().unwrap().clone());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let acceptor =
            Arc::new(config.with_single_cert(vec![certified.cert.der().clone()], key.into()).unwrap()).into();
        let (upstream, rule): (_, Rule) = (cluster.client.clone(), Box::new(|_| None));
        let shared = Arc::new(Shared { upstream, rule: rule.into(), requests: 0.into(), faults: 0.into() });
        block_on(async {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("https://{}", listener.local_addr().unwrap());
            let serving = tokio::spawn(serve(listener, acceptor, shared.clone())).abort_handle();
            Proxy { url, certificate: STANDARD.encode(certified.cert.pem()), shared, serving }
        })
    }

    pub fn rule(&self, rule: impl FnMut(&ProxiedRequest) -> Option<Fault> + Send + 'static) {
        *self.shared.rule.lock().unwrap() = Box::new(rule);
    }

    /// Returns the number of requests so far, and the number of those that got a fault.
    pub fn counts(&self) -> [usize; 2] {
        [&self.shared.requests, &self.shared.faults].map(|count| count.load(Ordering::SeqCst))
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.serving.abort();
    }
}

impl Project {
    /// Starts proxies for `hub` and `west`, and points `KUBECONFIG` at a new file, `kubeconfig`, that uses them.
    pub fn behind_proxies(&mut self) -> [Proxy; 2] {
        let names = ["hub", "west"];
        let proxies = names.map(|name| Proxy::in_front_of(&self.cluster(name)));
        let cluster = |(name, it): (&&str, &Proxy)| {
            json!({"name": name, "cluster": {"server": it.url,
            "certificate-authority-data": it.certificate}})
        };
        let config: Value = json!({
            "apiVersion": "v1", "kind": "Config",
            "clusters": Vec::from_iter(names.iter().zip(&proxies).map(cluster)),
            "users": [{"name": "me", "user": {"token": "first-token"}}],
            "contexts": names.map(|name| json!({"name": name, "context": {"cluster": name, "user": "me"}})),
        });
        self.write("kubeconfig", &config.to_string());
        self.set_env("KUBECONFIG", self.path("kubeconfig"));
        proxies
    }
}

async fn serve(listener: TcpListener, acceptor: TlsAcceptor, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let (acceptor, shared) = (acceptor.clone(), shared.clone());
        connections.spawn(async move {
            stream.set_nodelay(true).ok()?;
            let stream = TokioIo::new(acceptor.accept(stream).await.ok()?);
            http1::Builder::new()
                .serve_connection(stream, service_fn(|request| handle(shared.clone(), request)))
                .await
                .ok()
        });
    }
}

async fn handle(shared: Arc<Shared>, request: Request<Incoming>) -> io::Result<Response<Body>> {
    let (mut parts, body) = request.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let text = |name| parts.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let proxied = ProxiedRequest {
        method: parts.method.as_str(),
        path: parts.uri.path_and_query().unwrap().as_str(),
        token: text(header::AUTHORIZATION).trim_start_matches("Bearer "),
        body: &body,
    };
    let fault = shared.rule.lock().unwrap()(&proxied);
    shared.requests.fetch_add(1, Ordering::SeqCst);
    shared.faults.fetch_add(fault.is_some().into(), Ordering::SeqCst);
    let respond = |code: u16, body: String| {
        Ok(Response::builder()
            .status(code)
            .header(header::CONTENT_TYPE, "application/json")
            .body(body.into_bytes().into())
            .unwrap())
    };
    match fault {
        Some(Fault::Reset) => return Err(io::ErrorKind::ConnectionReset.into()),
        Some(Fault::Respond(code, body)) => return respond(code, body),
        Some(Fault::Status(code)) => {
            let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code,
                "message": "injected fault"});
            return respond(code, status.to_string());
        }
        Some(Fault::LostResponse) | None => {}
    }
    parts.headers.remove(header::HOST);
    parts.headers.remove(header::AUTHORIZATION);
    parts.headers.insert(header::ACCEPT_ENCODING, "identity".parse().unwrap());
    let response = shared.upstream.send(Request::from_parts(parts, body.into())).await.map_err(io::Error::other)?;
    if fault.is_some() { Err(io::ErrorKind::ConnectionReset.into()) } else { Ok(response) }
}
