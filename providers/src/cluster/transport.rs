//! Sends requests to the API server reliably. It retries after transient errors, renews expired credentials, and
//! recognises a write that succeeded although its response was lost.

use std::io::Read;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use egs_engine::Diagnostic;
use futures::future::BoxFuture;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use k8s_openapi::jiff::fmt::rfc2822::DateTimeParser;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use super::access::{Client, SendError, loggable};
use super::{Access, ApiError, ApiRequest, ApiResponse, ErrorKind, RetryBudget};

/// This is longer than the server's own timeout of one minute, whose error message is more useful.
const CALL_TIMEOUT: Duration = Duration::from_secs(75);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// The number of attempts for a server that has never responded, and for an optional request. Other requests get at
/// least as many.
const MIN_ATTEMPTS: u32 = 6;
/// The number of times that one request renews the credentials after a 401.
const MAX_RENEWALS: u32 = 3;
/// An outage that is shorter than this is not reported to the user.
const REPORT_AFTER: Duration = Duration::from_secs(2);

pub(crate) struct Transport {
    connection: Mutex<Connection>,
    /// This lock is held while credentials are renewed, so that the credential plugin runs once for all requests.
    renewing: tokio::sync::Mutex<()>,
}

/// The current client, and what its responses have shown about the server.
struct Connection {
    client: Arc<Client>,
    has_answered: bool,
    /// The start of the current outage, if there is one.
    down_since: Option<Instant>,
    /// The server's clock minus this machine's clock. The value may be up to a second too low.
    clock_offset: SignedDuration,
}

/// The retry state of one request.
struct Attempts {
    began: Instant,
    count: u32,
    renewals: u32,
    budget: RetryBudget,
}

impl Transport {
    pub async fn connect(access: Access) -> Result<Transport, Diagnostic> {
        let client = Arc::new(Client::new(access, None).await?);
        let connection =
            Connection { client, has_answered: false, down_since: None, clock_offset: SignedDuration::ZERO };
        Ok(Transport { connection: Mutex::new(connection), renewing: Default::default() })
    }

    fn connection(&self) -> MutexGuard<'_, Connection> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn access(&self) -> Arc<Access> {
        self.client().access.clone()
    }

    fn client(&self) -> Arc<Client> {
        self.connection().client.clone()
    }

    /// Sends a request once, and leaves the response's body for the caller to read.
    pub async fn stream(&self, request: Request<Bytes>) -> Result<Response<Incoming>, ApiError> {
        Ok(self.unexpired_client().await?.send(request).await?)
    }

    async fn unexpired_client(&self) -> Result<Arc<Client>, SendError> {
        let client = self.client();
        if client.has_expired() {
            self.renew(&client).await.map_err(|error| {
                let message = Vec::from_iter([error.message()].into_iter().chain(error.help_text())).join("; ");
                SendError::NotSent(ApiError::new(ErrorKind::Unauthorized, message))
            })?;
        }
        Ok(self.client())
    }

    /// Returns a lower bound for the `creationTimestamp` of any object that the server created within the last `span`.
    pub fn time_before(&self, span: Duration) -> Timestamp {
        let now = Timestamp::now().as_duration() + self.connection().clock_offset;
        Timestamp::from_second((now - SignedDuration::try_from(span).unwrap_or_default()).as_secs()).unwrap_or_default()
    }

    /// Sends a request, with retries. `Err` means that no response arrived. A response with an error status is `Ok`.
    pub fn exchange<'a>(&'a self, request: &'a ApiRequest) -> BoxFuture<'a, Result<ApiResponse, ApiError>> {
        Box::pin(async move {
            let (mut attempts, mut may_have_succeeded) = (Attempts::new(), false);
            loop {
                let client = self.client();
                let outcome = self.send_once(request).await;
                let is_outcome_unknown = outcome.as_ref().map_or(true, |response| response.status.is_server_error());
                if (is_outcome_unknown && request.uses_generate_name())
                    || !self.should_retry(request, &outcome, &client, &mut attempts).await
                {
                    return match outcome {
                        Ok(response) if may_have_succeeded && request.is_write() => {
                            self.resolve_retried_write(request, response, &attempts).await
                        }
                        outcome => outcome.map_err(ApiError::from),
                    };
                }
                may_have_succeeded |= is_outcome_unknown;
            }
        })
    }

    async fn send_once(&self, request: &ApiRequest) -> Result<ApiResponse, SendError> {
        let client = self.unexpired_client().await?;
        let built = Request::builder().method(&request.method).uri(&request.path).body(request.body.clone());
        let mut built =
            built.map_err(|error| SendError::NotSent(ApiError::new(ErrorKind::Invalid, error.to_string())))?;
        *built.headers_mut() = request.headers.clone();
        if client.accepts_gzip() {
            built.headers_mut().insert(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let attempt = async {
            let response = client.send(built).await?;
            self.record_response(&response);
            read_response(response).await
        };
        let timed_out = |_| Err(SendError::Network(format!("no answer in {}s", CALL_TIMEOUT.as_secs())));
        tokio::time::timeout(CALL_TIMEOUT, attempt).await.unwrap_or_else(timed_out)
    }

    /// Records that the server is up, and its clock offset, if the response is a success.
    fn record_response(&self, response: &Response<Incoming>) {
        if response.status().is_success() {
            let date =
                response.headers().get(header::DATE).and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
            let mut connection = self.connection();
            (connection.has_answered, connection.down_since) = (true, None);
            connection.clock_offset =
                date.map_or(connection.clock_offset, |date| date.duration_since(Timestamp::now()));
        }
    }

    /// Decides whether to retry, and if so backs off before it returns `true`. `used` holds the credentials of the last
    /// attempt.
    async fn should_retry(
        &self,
        request: &ApiRequest,
        outcome: &Result<ApiResponse, SendError>,
        used: &Arc<Client>,
        attempts: &mut Attempts,
    ) -> bool {
        let has_answered = self.connection().has_answered;
        let (fault, retry_after) = match outcome {
            Ok(response)
                if response.status == StatusCode::UNAUTHORIZED && has_answered && attempts.renewals < MAX_RENEWALS =>
            {
                tokio::time::sleep(Duration::from_secs(attempts.renewals.into())).await;
                attempts.renewals += 1;
                log_retry(used, request, "the server rejects the credential");
                return self.renew(used).await.is_ok();
            }
            Ok(response) if response.is_transient() => {
                let seconds =
                    response.headers.get(header::RETRY_AFTER).and_then(|after| after.to_str().ok()?.parse().ok());
                (response.error().map(|error| error.to_string()).unwrap_or_default(), seconds.map(Duration::from_secs))
            }
            Ok(_) | Err(SendError::NotSent(_)) => return false,
            Err(SendError::Network(cause)) => (ApiError::unreachable(cause).to_string(), None),
        };
        attempts.count += 1;
        // The budget counts from the start of the outage, so that later requests do not each wait for the full time.
        let began = attempts.began.min(*self.connection().down_since.get_or_insert(attempts.began));
        let is_overloaded = outcome.as_ref().is_ok_and(|response| response.status == StatusCode::TOO_MANY_REQUESTS);
        let gives_up_early = !is_overloaded && (!has_answered || (outcome.is_ok() && request.is_optional()));
        let is_exhausted = attempts.count >= MIN_ATTEMPTS || attempts.began.elapsed() >= CALL_TIMEOUT;
        if is_exhausted && (gives_up_early || !attempts.budget.has_time_left(began)) {
            return false;
        }
        if began.elapsed() > REPORT_AFTER && !gives_up_early {
            attempts.budget.report(&fault);
        }
        // The server's own message is not logged, because it may quote the request's body.
        log_retry(used, request, &outcome.as_ref().map_or(fault, |response| response.status.to_string()));
        let pause = (FIRST_PAUSE * 2u32.pow(attempts.count.min(10) - 1))
            .min(LONGEST_PAUSE)
            .mul_f64(0.5 + fastrand::f64() / 2.0);
        tokio::time::sleep(retry_after.unwrap_or_default().min(LONGEST_PAUSE * 2).max(pause)).await;
        true
    }

    /// Reads the kubeconfig again and replaces the credential of `used`, unless another request has just done so.
    async fn renew(&self, used: &Arc<Client>) -> Result<(), Diagnostic> {
        let _guard = self.renewing.lock().await;
        if Arc::ptr_eq(used, &self.client()) {
            let access = used.access.read_again().unwrap_or_else(|| Access::clone(&used.access));
            let client = Client::new(access, Some(used)).await?;
            self.connection().client = Arc::new(client);
        }
        Ok(())
    }

    /// Handles the response to a retried write. A conflict or a 404 that the first attempt caused is turned into a
    /// success.
    async fn resolve_retried_write(
        &self,
        request: &ApiRequest,
        response: ApiResponse,
        attempts: &Attempts,
    ) -> Result<ApiResponse, ApiError> {
        let status = response.json();
        let path = match (&request.method, response.status, status["details"]["name"].as_str()) {
            (&Method::DELETE, StatusCode::NOT_FOUND, _) => {
                return Ok(ApiResponse { status: StatusCode::OK, body: "{}".into(), ..response });
            }
            (&Method::POST, StatusCode::CONFLICT, Some(name)) => {
                format!("{}{}", request.bare_path(), super::url([name].into_iter(), &[])?)
            }
            (&Method::PUT, StatusCode::CONFLICT, _) => request.bare_path().to_owned(),
            _ => return Ok(response),
        };
        let (reading, mut reads) = (ApiRequest::get(path), Attempts::new());
        let live = loop {
            let client = self.client();
            let outcome = self.send_once(&reading).await;
            if !self.should_retry(&reading, &outcome, &client, &mut reads).await {
                break outcome?;
            }
        };
        let is_ours =
            live.status.is_success() && request.has_written(&live.json(), self.time_before(attempts.began.elapsed()));
        Ok(if is_ours { live } else { response })
    }
}

impl Attempts {
    fn new() -> Attempts {
        Attempts { began: Instant::now(), count: 0, renewals: 0, budget: RetryBudget::current() }
    }
}

fn log_retry(client: &Client, request: &ApiRequest, cause: &str) {
    let path = request.path.parse().map(|uri| loggable(&uri)).unwrap_or_default();
    tracing::info!(context = ?client.access.context, method = %request.method, path, cause, "retrying");
}

async fn read_response(response: Response<Incoming>) -> Result<ApiResponse, SendError> {
    let (head, body) = response.into_parts();
    let mut body = body.collect().await.map_err(|error| SendError::network(&error))?.to_bytes();
    if head.headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip") {
        let mut plain = Vec::new();
        flate2::bufread::GzDecoder::new(&*body).read_to_end(&mut plain).map_err(|error| SendError::network(&error))?;
        body = plain.into();
    }
    Ok(ApiResponse { status: head.status, headers: head.headers, body })
}
