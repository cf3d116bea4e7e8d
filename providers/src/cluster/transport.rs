//! Sends requests to the API server reliably. It retries after transient errors, renews expired credentials, and
//! recognises a write that succeeded although its response was lost.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use egs_engine::Diagnostic;
use futures::future::BoxFuture;
use http::{Method, StatusCode, header};
use k8s_openapi::jiff::fmt::rfc2822::DateTimeParser;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::client::Body;
use tokio::time::Instant;

use super::{Access, ApiError, ApiRequest, ApiResponse, RetryBudget};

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
    access: Arc<Access>,
    client: kube::Client,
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
        let (client, access) = (access.client().await?, Arc::new(access));
        let connection =
            Connection { access, client, has_answered: false, down_since: None, clock_offset: SignedDuration::ZERO };
        Ok(Transport { connection: Mutex::new(connection), renewing: Default::default() })
    }

    fn connection(&self) -> MutexGuard<'_, Connection> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn access(&self) -> Arc<Access> {
        self.connection().access.clone()
    }

    pub fn client(&self) -> kube::Client {
        self.connection().client.clone()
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
                let access = self.access();
                let outcome = self.send_once(request).await;
                let is_outcome_unknown = outcome.as_ref().map_or(true, |response| response.status.is_server_error());
                if (is_outcome_unknown && request.uses_generate_name())
                    || !self.should_retry(request, &outcome, &access, &mut attempts).await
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

    async fn send_once(&self, request: &ApiRequest) -> kube::Result<ApiResponse> {
        let built =
            http::Request::builder().method(&request.method).uri(&request.path).body(Body::from(request.body.clone()));
        let mut built = built.map_err(kube::Error::HttpError)?;
        *built.headers_mut() = request.headers.clone();
        let attempt = async {
            let response = self.client().send(built).await.map_err(unwrap_auth_error)?;
            self.record_response(&response);
            read_response(response).await
        };
        let timed_out = |_| Err(kube::Error::Service(format!("no answer in {}s", CALL_TIMEOUT.as_secs()).into()));
        tokio::time::timeout(CALL_TIMEOUT, attempt).await.unwrap_or_else(timed_out)
    }

    /// Records that the server is up, and its clock offset, if the response is a success.
    fn record_response(&self, response: &http::Response<Body>) {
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
        outcome: &kube::Result<ApiResponse>,
        used: &Arc<Access>,
        attempts: &mut Attempts,
    ) -> bool {
        let has_answered = self.connection().has_answered;
        let (fault, retry_after) = match outcome {
            Ok(response)
                if response.status == StatusCode::UNAUTHORIZED && has_answered && attempts.renewals < MAX_RENEWALS =>
            {
                tokio::time::sleep(Duration::from_secs(attempts.renewals.into())).await;
                attempts.renewals += 1;
                return self.renew(used).await;
            }
            Ok(response) if response.is_transient() => {
                let seconds =
                    response.headers.get(header::RETRY_AFTER).and_then(|after| after.to_str().ok()?.parse().ok());
                (response.error().map(|error| error.to_string()).unwrap_or_default(), seconds.map(Duration::from_secs))
            }
            Ok(_) | Err(kube::Error::Auth(_) | kube::Error::HttpError(_)) => return false,
            Err(error) => (ApiError::unreachable(super::root_cause(error)).to_string(), None),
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
        let pause = (FIRST_PAUSE * 2u32.pow(attempts.count.min(10) - 1))
            .min(LONGEST_PAUSE)
            .mul_f64(0.5 + fastrand::f64() / 2.0);
        tokio::time::sleep(retry_after.unwrap_or_default().min(LONGEST_PAUSE * 2).max(pause)).await;
        true
    }

    /// Reads the kubeconfig again and runs its credential plugin, unless another request has just done so.
    async fn renew(&self, used: &Arc<Access>) -> bool {
        let _guard = self.renewing.lock().await;
        if !Arc::ptr_eq(used, &self.access()) {
            return true;
        }
        let Some(access) = used.read_again() else { return false };
        let Ok(client) = access.client().await else { return false };
        let mut connection = self.connection();
        (connection.access, connection.client) = (Arc::new(access), client);
        true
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
            let access = self.access();
            let outcome = self.send_once(&reading).await;
            if !self.should_retry(&reading, &outcome, &access, &mut reads).await {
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

async fn read_response(response: http::Response<Body>) -> kube::Result<ApiResponse> {
    let (head, body) = response.into_parts();
    Ok(ApiResponse { status: head.status, headers: head.headers, body: body.collect_bytes().await? })
}

/// Turns a failed token refresh into an auth error. kube reports it as a service error, whose text quotes the
/// credential plugin's output.
fn unwrap_auth_error(error: kube::Error) -> kube::Error {
    match error {
        kube::Error::Service(cause) => {
            cause.downcast().map_or_else(kube::Error::Service, |auth| kube::Error::Auth(*auth))
        }
        other => other,
    }
}
