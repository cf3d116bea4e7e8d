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
const FEW_TRIES: u32 = 6;
/// The number of times that one request renews the credentials after a 401.
const RENEWALS: u32 = 3;
/// An outage that is shorter than this is not reported to the user.
const WORTH_TELLING: Duration = Duration::from_secs(2);

pub(crate) struct Transport {
    line: Mutex<Line>,
    /// This lock is held while credentials are renewed, so that the credential plugin runs once for all requests.
    renewing: tokio::sync::Mutex<()>,
}

/// The current client, and what its responses have shown about the server.
struct Line {
    access: Arc<Access>,
    client: kube::Client,
    has_answered: bool,
    /// The start of the current outage, if there is one.
    down_since: Option<Instant>,
    /// The server's clock minus this machine's clock. The value may be up to a second too low.
    clock_offset: SignedDuration,
}

/// The retry state of one request.
struct Tries {
    began: Instant,
    made: u32,
    renewals: u32,
    allowance: RetryBudget,
}

impl Transport {
    pub async fn connect(access: Access) -> Result<Transport, Diagnostic> {
        let (client, access) = (access.client().await?, Arc::new(access));
        let line = Line { access, client, has_answered: false, down_since: None, clock_offset: SignedDuration::ZERO };
        Ok(Transport { line: Mutex::new(line), renewing: Default::default() })
    }

    fn line(&self) -> MutexGuard<'_, Line> {
        self.line.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn access(&self) -> Arc<Access> {
        self.line().access.clone()
    }

    pub fn client(&self) -> kube::Client {
        self.line().client.clone()
    }

    /// Returns a lower bound for the `creationTimestamp` of any object that the server created within the last `span`.
    pub fn time_before(&self, span: Duration) -> Timestamp {
        let now = Timestamp::now().as_duration() + self.line().clock_offset;
        Timestamp::from_second((now - SignedDuration::try_from(span).unwrap_or_default()).as_secs()).unwrap_or_default()
    }

    /// Sends a request, with retries. `Err` means that no response arrived. A response with an error status is `Ok`.
    pub fn exchange<'a>(&'a self, call: &'a ApiRequest) -> BoxFuture<'a, Result<ApiResponse, ApiError>> {
        Box::pin(async move {
            let (mut tries, mut may_have_landed) = (Tries::new(), false);
            loop {
                let access = self.access();
                let outcome = self.once(call).await;
                let is_doubtful = outcome.as_ref().map_or(true, |answer| answer.status.is_server_error());
                if (is_doubtful && call.draws_a_name()) || !self.tries_again(call, &outcome, &access, &mut tries).await
                {
                    return match outcome {
                        Ok(answer) if may_have_landed && call.is_write() => self.own_work(call, answer, &tries).await,
                        outcome => outcome.map_err(ApiError::from),
                    };
                }
                may_have_landed |= is_doubtful;
            }
        })
    }

    async fn once(&self, call: &ApiRequest) -> kube::Result<ApiResponse> {
        let request = http::Request::builder().method(&call.method).uri(&call.path).body(Body::from(call.body.clone()));
        let mut request = request.map_err(kube::Error::HttpError)?;
        *request.headers_mut() = call.headers.clone();
        let attempt = async {
            let response = self.client().send(request).await.map_err(unwrapped)?;
            self.note(&response);
            whole(response).await
        };
        let silence = |_| Err(kube::Error::Service(format!("no answer in {}s", CALL_TIMEOUT.as_secs()).into()));
        tokio::time::timeout(CALL_TIMEOUT, attempt).await.unwrap_or_else(silence)
    }

    /// Records that the server is up, and its clock offset, if the response is a success.
    fn note(&self, response: &http::Response<Body>) {
        if response.status().is_success() {
            let date =
                response.headers().get(header::DATE).and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
            let mut line = self.line();
            (line.has_answered, line.down_since) = (true, None);
            line.clock_offset = date.map_or(line.clock_offset, |date| date.duration_since(Timestamp::now()));
        }
    }

    /// Decides whether to retry, and if so backs off before it returns `true`. `used` holds the credentials of the last
    /// attempt.
    async fn tries_again(
        &self,
        call: &ApiRequest,
        outcome: &kube::Result<ApiResponse>,
        used: &Arc<Access>,
        tries: &mut Tries,
    ) -> bool {
        let has_answered = self.line().has_answered;
        let (fault, asked_pause) = match outcome {
            Ok(answer) if answer.status == StatusCode::UNAUTHORIZED && has_answered && tries.renewals < RENEWALS => {
                tokio::time::sleep(Duration::from_secs(tries.renewals.into())).await;
                tries.renewals += 1;
                return self.renew(used).await;
            }
            Ok(answer) if answer.is_transient() => {
                let seconds =
                    answer.headers.get(header::RETRY_AFTER).and_then(|after| after.to_str().ok()?.parse().ok());
                (answer.error().map(|error| error.to_string()).unwrap_or_default(), seconds.map(Duration::from_secs))
            }
            Ok(_) | Err(kube::Error::Auth(_) | kube::Error::HttpError(_)) => return false,
            Err(error) => (ApiError::unreachable(super::root_cause(error)).to_string(), None),
        };
        tries.made += 1;
        // The budget counts from the start of the outage, so that later requests do not each wait for the full time.
        let began = tries.began.min(*self.line().down_since.get_or_insert(tries.began));
        let is_overloaded = outcome.as_ref().is_ok_and(|answer| answer.status == StatusCode::TOO_MANY_REQUESTS);
        let is_brief = !is_overloaded && (!has_answered || (outcome.is_ok() && call.is_dispensable()));
        let is_spent = tries.made >= FEW_TRIES || tries.began.elapsed() >= CALL_TIMEOUT;
        if is_spent && (is_brief || !tries.allowance.outlasts(began)) {
            return false;
        }
        if began.elapsed() > WORTH_TELLING && !is_brief {
            tries.allowance.tell(&fault);
        }
        let pause =
            (FIRST_PAUSE * 2u32.pow(tries.made.min(10) - 1)).min(LONGEST_PAUSE).mul_f64(0.5 + fastrand::f64() / 2.0);
        tokio::time::sleep(asked_pause.unwrap_or_default().min(LONGEST_PAUSE * 2).max(pause)).await;
        true
    }

    /// Reads the kubeconfig again and runs its credential plugin, unless another request has just done so.
    async fn renew(&self, used: &Arc<Access>) -> bool {
        let _alone = self.renewing.lock().await;
        if !Arc::ptr_eq(used, &self.access()) {
            return true;
        }
        let Some(access) = used.read_again() else { return false };
        let Ok(client) = access.client().await else { return false };
        let mut line = self.line();
        (line.access, line.client) = (Arc::new(access), client);
        true
    }

    /// Handles the response to a retried write. A conflict or a 404 that the first attempt caused is turned into a
    /// success.
    async fn own_work(&self, call: &ApiRequest, answer: ApiResponse, tries: &Tries) -> Result<ApiResponse, ApiError> {
        let status = answer.json();
        let path = match (&call.method, answer.status, status["details"]["name"].as_str()) {
            (&Method::DELETE, StatusCode::NOT_FOUND, _) => {
                return Ok(ApiResponse { status: StatusCode::OK, body: "{}".into(), ..answer });
            }
            (&Method::POST, StatusCode::CONFLICT, Some(name)) => {
                format!("{}{}", call.bare_path(), super::url([name].into_iter(), &[])?)
            }
            (&Method::PUT, StatusCode::CONFLICT, _) => call.bare_path().to_owned(),
            _ => return Ok(answer),
        };
        let (reading, mut reads) = (ApiRequest::get(path), Tries::new());
        let live = loop {
            let access = self.access();
            let outcome = self.once(&reading).await;
            if !self.tries_again(&reading, &outcome, &access, &mut reads).await {
                break outcome?;
            }
        };
        let is_ours = live.status.is_success() && call.has_made(&live.json(), self.time_before(tries.began.elapsed()));
        Ok(if is_ours { live } else { answer })
    }
}

impl Tries {
    fn new() -> Tries {
        Tries { began: Instant::now(), made: 0, renewals: 0, allowance: RetryBudget::current() }
    }
}

async fn whole(response: http::Response<Body>) -> kube::Result<ApiResponse> {
    let (head, body) = response.into_parts();
    Ok(ApiResponse { status: head.status, headers: head.headers, body: body.collect_bytes().await? })
}

/// Turns a failed token refresh into an auth error. kube reports it as a service error, whose text quotes the
/// credential plugin's output.
fn unwrapped(error: kube::Error) -> kube::Error {
    match error {
        kube::Error::Service(cause) => {
            cause.downcast().map_or_else(kube::Error::Service, |auth| kube::Error::Auth(*auth))
        }
        other => other,
    }
}
