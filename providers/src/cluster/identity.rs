//! The first requests to a cluster, which show that it is reachable and which cluster it is.

use std::time::Duration;

use egs_engine::Diagnostic;

use super::{Api, ApiError};
use crate::object;

const FIRST_ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

/// A server that has never answered is not waited for long.
pub(crate) async fn first_answer<T>(
    api: &Api,
    calls: impl Future<Output = Result<T, Diagnostic>>,
) -> Result<T, Diagnostic> {
    let silence = || ApiError::unreachable(format!("no answer in {FIRST_ANSWER_TIMEOUT:?}")).into();
    let answer = tokio::time::timeout(FIRST_ANSWER_TIMEOUT, calls).await.unwrap_or_else(|_| Err(silence()));
    answer.map_err(|error| error.within(format!("context `{}`", api.access().context)))
}

/// For a namespace that cannot be deleted, this lasts as long as the cluster.
pub(crate) async fn uid_of(api: &Api, namespace: &str) -> Result<String, Diagnostic> {
    let live = api.metadata(&object::core("Namespace", None, namespace)).await?.unwrap_or_default();
    let uid = live["metadata"]["uid"].as_str().map(str::to_owned);
    uid.ok_or_else(|| {
        Diagnostic::error(format!("its server has no namespace {namespace}"))
            .help("check that it is a Kubernetes API server")
    })
}
