use std::error::Error;

use egs_engine::Diagnostic;
use egs_engine::provider::Failure;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum ApiError {
    #[error("{message}")]
    Refused { code: u16, reason: String, message: String, fields: Vec<String> },
    #[error("the cluster does not serve {kind} in {api_version}")]
    NoKind { api_version: String, kind: String },
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    #[error("{0}")]
    Invalid(String),
}

impl ApiError {
    /// The server itself said so. Forbidden or unreachable never counts.
    pub fn is_absence(&self) -> bool {
        matches!(self, ApiError::NoKind { .. } | ApiError::Refused { code: 404, .. })
    }

    /// Whether a write may succeed a little later: once its kind, namespace or webhook is up, or another writer is done.
    pub fn is_premature(&self) -> bool {
        let says = |words| matches!(self, ApiError::Refused { message, .. } if message.contains(words));
        let lost_a_race = matches!(self, ApiError::Refused { code: 409, .. });
        self.is_absence()
            || lost_a_race
            || says("failed calling webhook")
            || says("conversion webhook")
            || says("because it is being terminated")
    }

    /// The name of the webhook that did not answer.
    pub fn silent_webhook(&self) -> Option<&str> {
        let ApiError::Refused { message, .. } = self else { return None };
        message.split_once("failed calling webhook \"")?.1.split('"').next()
    }

    pub fn is_denial(&self) -> bool {
        matches!(self, ApiError::Refused { message, .. } if message.contains("denied the request"))
    }

    /// The error, as that of doing something to `subject`.
    pub fn on(self, verb: &str, subject: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::from(self).within(format!("cannot {verb} {subject}"))
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> ApiError {
        match error {
            kube::Error::Api(status) => {
                let causes = status.details.into_iter().flat_map(|details| details.causes);
                let mut fields: Vec<String> =
                    causes.map(|cause| cause.field).filter(|field| !field.is_empty()).collect();
                fields.dedup();
                let message = super::without_quoted_objects(&status.message);
                ApiError::Refused { code: status.code, reason: status.reason, message, fields }
            }
            // Their text may hold what a credential plugin printed.
            kube::Error::Auth(_) => {
                ApiError::Unreachable("the kubeconfig's credentials could not be had; log in again".into())
            }
            other => ApiError::Unreachable(root_cause(&other)),
        }
    }
}

/// Wrappers name only their layer.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

impl From<ApiError> for Diagnostic {
    fn from(error: ApiError) -> Diagnostic {
        let diagnostic = Diagnostic::error(error.to_string());
        match error {
            ApiError::Refused { code: 401, .. } => diagnostic.help("renew the credentials of this context"),
            ApiError::Refused { code: 403, message, .. } if message.contains(" cannot ") => {
                diagnostic.help("use credentials that have this right")
            }
            ApiError::NoKind { .. } => diagnostic.help("check the spelling, or install the CRD that defines it"),
            ApiError::Unreachable(_) => diagnostic.help("check the context's server, your network and your login"),
            _ => diagnostic,
        }
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Failure {
        Diagnostic::from(error).into()
    }
}
