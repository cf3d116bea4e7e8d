//! Helpers for the first requests to a cluster, which check that it is reachable and identify it.

use std::time::Duration;

use egs_engine::Diagnostic;

use super::{Api, ApiError};
use crate::object;

const FIRST_CONTACT_TIMEOUT: Duration = Duration::from_secs(20);

/// Runs the first requests to a cluster with a short timeout, so that an unreachable server fails quickly.
pub(crate) async fn first_contact<T>(
    api: &Api,
    calls: impl Future<Output = Result<T, Diagnostic>>,
) -> Result<T, Diagnostic> {
    let timed_out = || ApiError::unreachable(format!("no answer in {FIRST_CONTACT_TIMEOUT:?}")).into();
    let response = tokio::time::timeout(FIRST_CONTACT_TIMEOUT, calls).await.unwrap_or_else(|_| Err(timed_out()));
    response.map_err(|error| error.within(format!("context `{}`", api.access().context)))
}

/// Returns the UID of a namespace. The UID of one that cannot be deleted, such as `kube-system`, identifies the
/// cluster.
pub(crate) async fn uid_of(api: &Api, namespace: &str) -> Result<String, Diagnostic> {
    let live = api.metadata(&object::core("Namespace", None, namespace)).await?.unwrap_or_default();
    let uid = live["metadata"]["uid"].as_str().map(str::to_owned);
    uid.ok_or_else(|| {
        Diagnostic::error(format!("its server has no namespace {namespace}"))
            .help("check that it is a Kubernetes API server")
    })
}
