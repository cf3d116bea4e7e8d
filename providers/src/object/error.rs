//! Errors from the API server. Each error is classified once, when its response is parsed.

use std::error::Error;

use egs_engine::Diagnostic;
use egs_engine::provider::Failure;
use kube::core::Status;

use super::without_quoted_objects;

/// A failed request to the API server.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct ApiError {
    kind: ErrorKind,
    message: String,
    /// The fields that the server reports as invalid.
    fields: Vec<String>,
}

/// The cause of an [`ApiError`]. Callers branch on this instead of on the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ErrorKind {
    /// The object does not exist.
    NotFound,
    NamespaceNotFound,
    KindNotServed,
    /// Admission cannot find an object that this one refers to, such as a pod's ServiceAccount.
    ReferenceNotFound,
    /// The namespace, the CRD or an earlier object of this name is being deleted.
    Terminating,
    AlreadyExists,
    /// Another writer has changed the object since it was read.
    Conflict,
    /// The object with this name has a different UID from the one in the request.
    UidMismatch,
    Unauthorized,
    /// RBAC does not allow the request.
    Forbidden,
    /// The platform forbids all writes to this namespace, as GKE Autopilot does.
    ManagedNamespace,
    /// An admission webhook, policy or plugin denied the request.
    Denied,
    QuotaExceeded,
    /// An admission or conversion webhook does not respond.
    WebhookDown,
    /// An admission webhook has side effects, and so does not support dry runs.
    NoDryRun,
    /// A node port or a cluster IP is already in use.
    AlreadyAllocated,
    Immutable,
    /// The object does not match its schema, or the request is malformed.
    Invalid,
    /// The server is overloaded, is restarting, or has lost its storage.
    Unavailable,
    /// No API server responded.
    Unreachable,
    Other,
}

const MODIFIED: &str = "the object has been modified";
const BAD_QUANTITY: &[&str] = &["quantities must match", "unable to parse quantity", "numeric part of quantity"];

/// The phrases that identify errors which share a status code. Each row has the error kind, the status codes that it
/// applies to (empty for all) and the phrases.
///
/// The first matching row wins. Admission comes early, because a webhook can choose any code and text.
const PHRASES: [(ErrorKind, &[u16], &[&str]); 19] = [
    (ErrorKind::ManagedNamespace, &[403], &["managed-namespaces-limitation"]),
    (ErrorKind::Denied, &[], &["denied the request", "denied request"]),
    (ErrorKind::WebhookDown, &[], &["failed calling webhook", "conversion webhook"]),
    (ErrorKind::NoDryRun, &[], &["does not support dry run"]),
    (ErrorKind::ManagedNamespace, &[403], &["is managed"]),
    (ErrorKind::Forbidden, &[403], &["\" cannot "]),
    (ErrorKind::Terminating, &[403, 405, 409], &["being terminated", "is being deleted", "is terminating"]),
    (ErrorKind::QuotaExceeded, &[403], &["exceeded quota", "failed quota"]),
    (ErrorKind::UidMismatch, &[409], &["UID in the precondition", "UID in precondition"]),
    (ErrorKind::Conflict, &[409], &[MODIFIED]),
    (ErrorKind::AlreadyExists, &[409], &["already exists"]),
    (ErrorKind::KindNotServed, &[404], &["no matches for kind", "find the requested resource", "404 page not found"]),
    // A new namespace is not ready for pods until its default ServiceAccount exists.
    (ErrorKind::NamespaceNotFound, &[403], &["serviceaccount \"default\" not found"]),
    (ErrorKind::ReferenceNotFound, &[403], &["not found"]),
    (ErrorKind::Denied, &[403], &["is forbidden"]),
    (ErrorKind::AlreadyAllocated, &[422], &["already allocated"]),
    (
        ErrorKind::Immutable,
        &[422],
        &[
            "immutable",
            "pod updates may not change fields other than",
            "existing toleration can not be modified",
            "must be less than or equal to previous value",
            "must not update from a positive integer to nil",
            "may not change once set",
            "may not be changed in an update",
            "cannot change roleRef",
            "Forbidden: updates to",
            "is not allowed to be changed",
        ],
    ),
    // The server reports these invalid requests as internal errors.
    (
        ErrorKind::Invalid,
        &[500],
        &["typed patch", "too large", "larger than max", "$setElementOrder", "merge key", "cannot unmarshal"],
    ),
    (ErrorKind::Invalid, &[500], BAD_QUANTITY),
];

impl ErrorKind {
    pub fn of(code: u16, message: &str) -> ErrorKind {
        ErrorKind::by_phrase(code, message).unwrap_or(match code {
            401 => ErrorKind::Unauthorized,
            403 => ErrorKind::Forbidden,
            404 if message.starts_with("namespaces \"") => ErrorKind::NamespaceNotFound,
            404 => ErrorKind::NotFound,
            409 => ErrorKind::Conflict,
            400 | 413 | 415 | 422 => ErrorKind::Invalid,
            408 | 429 | 500 | 502.. => ErrorKind::Unavailable,
            _ => ErrorKind::Other,
        })
    }

    fn by_phrase(code: u16, message: &str) -> Option<ErrorKind> {
        let applies = |codes: &[u16]| codes.is_empty() || codes.contains(&code);
        let matches = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        PHRASES.iter().find(|(_, codes, phrases)| applies(codes) && matches(phrases)).map(|(kind, ..)| *kind)
    }

    /// Whether the server has confirmed that the object does not exist. A forbidden or failed request never proves
    /// that.
    pub fn is_absence(self) -> bool {
        matches!(self, ErrorKind::NotFound | ErrorKind::NamespaceNotFound | ErrorKind::KindNotServed)
    }

    /// Whether the same write may succeed once a kind, a namespace or a webhook is up, or another writer is done.
    pub fn is_retryable(self) -> bool {
        use ErrorKind::*;
        matches!(self, NamespaceNotFound | KindNotServed | Terminating | Conflict | WebhookDown)
    }

    /// Whether the server could not handle the request at all, so that the error says nothing about the object.
    pub fn is_outage(self) -> bool {
        matches!(self, ErrorKind::Unavailable | ErrorKind::Unreachable)
    }
}

impl ApiError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> ApiError {
        ApiError { kind, message: message.into(), fields: Vec::new() }
    }

    pub fn unreachable(cause: impl std::fmt::Display) -> ApiError {
        ApiError::new(ErrorKind::Unreachable, format!("cannot reach the API server: {cause}"))
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub fn fields(&self) -> &[String] {
        &self.fields
    }

    /// Whether the server could not parse one of the object's quantities.
    pub fn is_about_a_quantity(&self) -> bool {
        BAD_QUANTITY.iter().any(|phrase| self.message.contains(phrase))
    }

    /// Returns the name of the admission webhook that did not respond.
    pub fn failed_webhook(&self) -> Option<&str> {
        self.quoted_after("failed calling webhook ").filter(|_| self.kind == ErrorKind::WebhookDown)
    }

    /// Returns the Pod Security level, with its version, that a rejected pod violates.
    pub fn pod_security_level(&self) -> Option<&str> {
        self.quoted_after("violates PodSecurity ")
    }

    fn quoted_after(&self, words: &str) -> Option<&str> {
        self.message.split_once(words)?.1.split('"').nth(1)
    }

    /// Converts the error to a diagnostic that starts with "cannot `verb` `subject`".
    pub fn on(self, verb: &str, subject: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::from(self).within(format!("cannot {verb} {subject}"))
    }
}

impl From<Status> for ApiError {
    fn from(status: Status) -> ApiError {
        let causes = status.details.into_iter().flat_map(|details| details.causes);
        let mut fields: Vec<String> = causes.map(|cause| cause.field).filter(|field| !field.is_empty()).collect();
        fields.dedup();
        let kind = ErrorKind::of(status.code, &without_quoted_objects(&status.message));
        ApiError { kind, message: plain_message(kind, &status.message), fields }
    }
}

/// Drops the parts of the server's message that are meant for the author of a client, and would mislead a user.
fn plain_message(kind: ErrorKind, message: &str) -> String {
    if kind == ErrorKind::Conflict && message.contains(MODIFIED) {
        return "another writer changed it first".into();
    }
    super::quotes::cause_of_invalid_patch(message).unwrap_or_else(|| without_quoted_objects(message))
}

/// Returns the message of the innermost error, because the wrapping errors name only their own layer.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

impl From<ApiError> for Diagnostic {
    fn from(error: ApiError) -> Diagnostic {
        let diagnostic = Diagnostic::error(error.message);
        match error.kind {
            ErrorKind::Unauthorized => diagnostic.help("renew the credentials of this context"),
            ErrorKind::Forbidden => diagnostic.help("use credentials that have this right"),
            ErrorKind::KindNotServed => diagnostic.help("check the spelling, or install the CRD that defines it"),
            ErrorKind::Unreachable => diagnostic.help("check the context's server, your network and your login"),
            _ => diagnostic,
        }
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Failure {
        Diagnostic::from(error).into()
    }
}

#[cfg(test)]
mod tests {
    use super::ErrorKind::{self, *};

    const SAMPLES: [(u16, &str, ErrorKind); 30] = [
        (404, r#"configmaps "a" not found"#, NotFound),
        (404, r#"namespaces "a" not found"#, NamespaceNotFound),
        (404, "the server could not find the requested resource", KindNotServed),
        (
            403,
            r#"pods "a" is forbidden: error looking up service account n/s: serviceaccount "s" not found"#,
            ReferenceNotFound,
        ),
        (403, "unable to create new content in namespace n because it is being terminated", Terminating),
        (405, "create not allowed while custom resource definition is terminating", Terminating),
        (409, r#"object is being deleted: jobs.batch "a" already exists"#, Terminating),
        (409, r#"configmaps "a" already exists"#, AlreadyExists),
        (409, "Operation cannot be fulfilled on configmaps \"a\": the object has been modified", Conflict),
        (
            409,
            r#"Operation cannot be fulfilled on ConfigMap "a": the UID in the precondition (1) does not match"#,
            UidMismatch,
        ),
        (409, "Precondition failed: UID in precondition: 1, UID in object meta: 2", UidMismatch),
        (401, "Unauthorized", Unauthorized),
        (403, "403 Forbidden", Forbidden),
        (403, r#"secrets is forbidden: User "ci" cannot list resource "secrets" in API group """#, Forbidden),
        (
            403,
            r#"User "a" cannot create resource "secrets": GKE Warden authz [denied by managed-namespaces-limitation]"#,
            ManagedNamespace,
        ),
        (400, r#"admission webhook "v.example.com" denied the request: secret "s" not found"#, Denied),
        (500, r#"admission webhook "v.example.com" denied the request: the field is immutable"#, Denied),
        (404, r#"admission webhook "v.example.com" denied the request: no such slice"#, Denied),
        (422, "ValidatingAdmissionPolicy 'p' with binding 'b' denied request: it is immutable", Denied),
        (403, r#"namespaces "default" is forbidden: this namespace may not be deleted"#, Denied),
        (403, r#"pods "a" is forbidden: exceeded quota: q, requested: pods=1"#, QuotaExceeded),
        (500, r#"Internal error occurred: failed calling webhook "v.example.com": service "s" not found"#, WebhookDown),
        (400, r#"admission webhook "v.example.com" does not support dry run"#, NoDryRun),
        (422, "spec.ports[0].nodePort: Invalid value: 30000: provided port is already allocated", AlreadyAllocated),
        (422, "spec: Forbidden: updates to statefulset spec for fields other than 'replicas' are forbidden", Immutable),
        (422, "spec.size: Invalid value: 11: pool not found", Invalid),
        (500, "The order in patch list: [map[name:A]] doesn't match $setElementOrder list", Invalid),
        (500, "etcdserver: leader changed", Unavailable),
        (429, "Too many requests", Unavailable),
        (501, "Not Implemented", Other),
    ];

    #[test]
    fn each_response_has_one_kind() {
        for (code, message, kind) in SAMPLES {
            assert_eq!(ErrorKind::of(code, message), kind, "{code} {message}");
        }
    }

    #[test]
    fn only_an_error_that_can_clear_is_retried() {
        let mut retried =
            Vec::from_iter(SAMPLES.iter().map(|it| it.2).filter(|it| it.is_retryable() || it.is_outage()));
        retried.dedup();
        assert_eq!(retried, [NamespaceNotFound, KindNotServed, Terminating, Conflict, WebhookDown, Unavailable]);
    }

    #[test]
    fn a_conflict_does_not_tell_the_user_to_apply_again() {
        let message = "Operation cannot be fulfilled on configmaps \"a\": the object has been modified; please apply your \
            changes to the latest version and try again";
        assert_eq!(super::plain_message(ErrorKind::of(409, message), message), "another writer changed it first");
    }
}
