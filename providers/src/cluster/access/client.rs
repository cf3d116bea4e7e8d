//! The HTTP client for one API server and one credential. It sends each request once, and logs it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use egs_engine::Diagnostic;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, Uri, header};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use reqwest::Url;
use tokio::net::TcpStream;
use tower::timeout::Timeout;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

use super::credential::Credential;
use super::kubeconfig::{Entry, text};
use super::{Access, proxy, tls};
use crate::object::{ApiError, ErrorKind, each, root_cause};
use crate::os::http::USER_AGENT;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// An idle connection keeps its buffer, and a fleet has hundreds. A response's headers must fit in it.
const MAX_BUFFER_BYTES: usize = 64 << 10;
const SOCKS_PORT: u16 = 1080;
const ESCAPED_IN_HEADER_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// A TCP connection that leads to the API server. It has TLS of its own if it goes through an HTTPS proxy.
type Route = MaybeHttpsStream<TokioIo<TcpStream>>;
type Connector<Stream> = BoxCloneSyncService<Uri, Stream, BoxError>;

pub(in crate::cluster) struct Client {
    pub access: Arc<Access>,
    credential: Arc<Credential>,
    /// The server's URL, with its port and any path prefix, and no final slash.
    base: String,
    /// The headers of every request.
    headers: HeaderMap,
    http: hyper_util::client::legacy::Client<Connector<MaybeHttpsStream<Route>>, Full<Bytes>>,
}

/// Why a request got no response.
pub(in crate::cluster) enum SendError {
    /// The request was not sent, and a retry cannot help.
    NotSent(ApiError),
    /// The connection failed, for this reason. The server may have received the request.
    Network(String),
}

impl SendError {
    pub fn network(error: &(dyn std::error::Error + 'static)) -> SendError {
        SendError::Network(root_cause(error))
    }
}

impl From<SendError> for ApiError {
    fn from(error: SendError) -> ApiError {
        match error {
            SendError::NotSent(error) => error,
            SendError::Network(cause) if cause.starts_with("invalid peer certificate") => ApiError::unreachable(
                format!("{cause}; its certificate must fit `certificate-authority` and `server` or `tls-server-name`"),
            ),
            SendError::Network(cause) => ApiError::unreachable(cause),
        }
    }
}

impl Client {
    /// Logs in if necessary. `previous` is the client that this one replaces, whose credential is not reused.
    pub async fn new(access: Access, previous: Option<&Client>) -> Result<Client, Diagnostic> {
        let context = format!("cannot use context `{}`", access.context);
        Client::build(access, previous).await.map_err(|error| match error.help_text() {
            Some(_) => error.within(context),
            None => error.within(context).help("correct its entry in the kubeconfig"),
        })
    }

    async fn build(access: Access, previous: Option<&Client>) -> Result<Client, Diagnostic> {
        let server = Url::parse(&access.server()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let server = server.ok_or_else(|| Diagnostic::error("its `server` is not a URL"))?;
        // As in kubectl, no credential is sent in plain text.
        let credential = match server.scheme() {
            "https" => Credential::of(&access, previous.map(|client| &client.credential)).await?,
            _ => Arc::default(),
        };
        let tls = tls::config(&access.cluster, credential.identity.as_ref())?;
        let proxy = proxy::choose(&server, access.cluster.text("proxy-url"), |name| std::env::var(name).ok())?;
        let (context, through) = (&access.context, proxy.as_ref().map(authority));
        tracing::debug!(?context, server = authority(&server), proxy = through, "connecting");
        let mut connector = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
        if let Some(name) = access.cluster.text("tls-server-name") {
            let name = name.try_into().map_err(|_| Diagnostic::error("its `tls-server-name` is not a host name"))?;
            connector = connector.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let route = route(proxy.as_ref(), tls).ok_or_else(|| Diagnostic::error("its proxy's URL is malformed"))?;
        let connector = Timeout::new(connector.enable_http1().wrap_connector(route), CONNECT_TIMEOUT);
        let mut builder = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
        builder.http1_max_buf_size(MAX_BUFFER_BYTES);
        Ok(Client {
            http: builder.pool_timer(TokioTimer::new()).build(Connector::new(connector)),
            base: format!("{}://{}{}", server.scheme(), authority(&server), server.path().trim_end_matches('/')),
            headers: headers(&access.user, &credential).ok_or_else(|| {
                Diagnostic::error("its token or its `as` holds a line break or another invalid character")
            })?,
            credential,
            access: Arc::new(access),
        })
    }

    pub fn has_expired(&self) -> bool {
        self.credential.has_expired()
    }

    /// Whether the kubeconfig allows compressed responses.
    pub fn accepts_gzip(&self) -> bool {
        !self.access.cluster.is_true("disable-compression")
    }

    /// Sends a request whose URI is a path on the API server. Returns once the response's headers have arrived.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Incoming>, SendError> {
        let (mut request, began) = (request.map(Full::new), Instant::now());
        let (context, method, path) = (&self.access.context, request.method().clone(), loggable(request.uri()));
        let malformed = |_| SendError::NotSent(ApiError::new(ErrorKind::Invalid, "the request's path is malformed"));
        *request.uri_mut() = format!("{}{}", self.base, request.uri()).parse().map_err(malformed)?;
        request.headers_mut().extend(self.headers.clone());
        request.headers_mut().entry(header::USER_AGENT).or_insert(HeaderValue::from_static(USER_AGENT));
        let response = self.http.request(request).await;
        let status = response.as_ref().ok().map(|response| response.status().as_u16());
        let error = response.as_ref().err().map(|error| root_cause(error));
        tracing::debug!(?context, %method, path, status, error, took = ?began.elapsed(), "request");
        response.map_err(|error| SendError::network(&error))
    }
}

/// Returns the parts of a request's URI that cannot hold a secret. Selectors and the path behind a Service proxy come
/// from the config, and are left out.
pub(in crate::cluster) fn loggable(uri: &Uri) -> String {
    let path = uri.path().split_inclusive("/proxy/").next().unwrap_or_default();
    let flag = uri.query().unwrap_or_default().split('&').find(|it| matches!(*it, "dryRun=All" | "watch=true"));
    flag.map_or_else(|| path.to_owned(), |flag| format!("{path}?{flag}"))
}

fn authority(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(SOCKS_PORT))
}

fn route(proxy: Option<&Url>, tls: rustls::ClientConfig) -> Option<Connector<Route>> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let Some(proxy) = proxy else { return Some(Connector::new(tcp.map_response(Route::Http).map_err(BoxError::from))) };
    let [user, password] = [proxy.username(), proxy.password().unwrap_or_default()]
        .map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned());
    let uri = format!("{}://{}", proxy.scheme(), authority(proxy)).parse().ok()?;
    if proxy.scheme().starts_with("socks") {
        let socks = SocksV5::new(uri, tcp);
        let socks = if user.is_empty() { socks } else { socks.with_auth(user, password) };
        return Some(Connector::new(socks.map_response(Route::Http).map_err(BoxError::from)));
    }
    let to_proxy = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().wrap_connector(tcp);
    let (tunnel, login) = (Tunnel::new(uri, to_proxy), STANDARD.encode(format!("{user}:{password}")));
    let tunnel = if user.is_empty() { tunnel } else { tunnel.with_auth(format!("Basic {login}").parse().ok()?) };
    Some(Connector::new(tunnel.map_err(BoxError::from)))
}

/// Returns the headers for authentication and impersonation, or `None` if a value is not valid in a header.
fn headers(user: &Entry, credential: &Credential) -> Option<HeaderMap> {
    let mut all = Vec::from_iter(credential.authorization.clone().map(|value| ("authorization".to_owned(), value)));
    if let Some(name) = user.text("as") {
        all.push(("impersonate-user".into(), name));
        all.extend(user.text("as-uid").map(|uid| ("impersonate-uid".into(), uid)));
        all.extend(each(&user.0["as-groups"]).filter_map(text).map(|group| ("impersonate-group".into(), group)));
        for (key, values) in user.0["as-user-extra"].as_object().into_iter().flatten() {
            let name = format!("impersonate-extra-{}", utf8_percent_encode(key, ESCAPED_IN_HEADER_NAMES));
            all.extend(each(values).filter_map(text).map(|value| (name.clone(), value)));
        }
    }
    all.into_iter().map(|(name, value)| HeaderName::try_from(name).ok().zip(value.parse().ok())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_has_no_selector_and_no_path_behind_a_proxy() {
        let logged = |uri: &str| loggable(&uri.parse().unwrap());
        assert_eq!(logged("/api/v1/pods?labelSelector=a%3Dhunter2&watch=true"), "/api/v1/pods?watch=true");
        assert_eq!(
            logged("/api/v1/namespaces/a/services/b:80/proxy/hunter2?t=1"),
            "/api/v1/namespaces/a/services/b:80/proxy/"
        );
    }
}
