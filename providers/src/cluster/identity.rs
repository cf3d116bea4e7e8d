//! Helpers for the first requests to a cluster, which check that it is reachable and identify it.

use std::time::Duration;

use egs_engine::Diagnostic;
use egs_state::Object;

use super::{Api, ApiError, ErrorKind};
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

/// Returns the UID that identifies the cluster: that of its `home_namespace`, or else of `kube-system`.
pub(crate) async fn cluster_id(api: &Api) -> Result<String, Diagnostic> {
    let home = api.access().home_namespace.clone();
    let namespace = object::core("Namespace", None, home.as_deref().unwrap_or("kube-system"));
    let live = api.metadata(&namespace).await.map_err(|error| match error.kind() {
        ErrorKind::Forbidden => missing_right(api, "get", &namespace, "by which it recognises the cluster"),
        _ => error.into(),
    })?;
    let help = if home.is_some() {
        "create it, or correct `home_namespace`"
    } else {
        "check that it is a Kubernetes API server"
    };
    let missing = || Diagnostic::error(format!("its server has no namespace {}", namespace.name)).help(help);
    live.as_ref().and_then(object::uid).ok_or_else(missing)
}

/// Returns a value that is constant, is not in the state, and takes access to the cluster to learn. It keys the digests
/// of a plan that is saved before the stack has a key of its own.
pub(crate) async fn salt(api: &Api) -> Option<String> {
    let source = match &api.access().home_namespace {
        Some(home) => object::core("ServiceAccount", Some(home), "default"),
        None => object::core("Namespace", None, "default"),
    };
    object::uid(&api.metadata(&source).await.ok()??)
}

/// Returns the error for a right that egs needs for its own records, whatever the stack holds.
pub(crate) fn missing_right(api: &Api, verb: &str, object: &Object, purpose: &str) -> Diagnostic {
    Diagnostic::error(format!("egs needs the right to {verb} {object}, {purpose}")).help(
        match api.access().home_namespace {
            Some(_) => "grant that right, which the role `admin` of that namespace has",
            None => "grant that right, or set the cluster's `home_namespace` to a namespace that you administer",
        },
    )
}
