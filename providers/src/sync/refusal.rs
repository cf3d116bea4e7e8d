//! What the server's answer to a dry run means for the plan.

use egs_engine::Diagnostic;
use serde_json::Value as Json;

use crate::cluster::ApiError;

pub(super) enum Refusal {
    /// The object must be made anew. Holds the fields, as the server names them.
    Immutable(Vec<String>),
    /// It says nothing against the object. Holds why the object stays unchecked.
    Beside(&'static str),
    /// The object does not fit its kind.
    Malformed,
    /// A policy or a webhook is against it, with the cluster as it is now.
    Denied,
    /// The call itself failed.
    Fault,
}

pub(super) const READ_ONLY: &str = "these credentials may not write";

const IMMUTABLE: [&str; 8] = [
    "immutable",
    "updates to statefulset spec for fields other than",
    "pod updates may not change fields other than",
    "may not change once set",
    "may not be changed in an update",
    "cannot change roleRef",
    "Forbidden: updates to",
    "is not allowed to be changed",
];

impl Refusal {
    /// As an authorizer words it.
    pub fn of_the_right_to_write() -> ApiError {
        let (reason, message) = ("Forbidden".into(), "this plan cannot write resource of this kind".into());
        ApiError::Refused { code: 403, reason, message, fields: Vec::new() }
    }

    pub fn of(error: &ApiError) -> Refusal {
        let ApiError::Refused { code, message, fields, .. } = error else { return Refusal::Fault };
        let says = |words: &str| message.contains(words);
        match code {
            _ if says("failed calling webhook") || says("conversion webhook") => {
                Refusal::Beside("a webhook does not answer")
            }
            _ if says("does not support dry run") => Refusal::Beside("a webhook allows no dry run"),
            _ if says("denied the request") || says("denied request") => Refusal::Denied,
            403 if says(" cannot ") && says(" resource ") => Refusal::Beside(READ_ONLY),
            _ if *code == 404 || says("not found") || says("being terminated") => {
                Refusal::Beside("something needed is not there yet")
            }
            _ if says("already allocated") => Refusal::Beside("a port or an address is still in use"),
            409 => Refusal::Beside("someone else was writing"),
            422 if IMMUTABLE.iter().any(|words| says(words)) => Refusal::Immutable(fields.clone()),
            400 | 413 | 422 => Refusal::Malformed,
            500 if says("failed to create typed patch object") || says("too large") => Refusal::Malformed,
            403 => Refusal::Denied,
            _ => Refusal::Fault,
        }
    }
}

/// Objects that were stored under a version could no longer be read without it.
pub(super) fn check_stored_versions(live: &Json, wanted: &Json) -> Result<(), Diagnostic> {
    let is_kept = |name: &&Json| {
        wanted["spec"]["versions"].as_array().into_iter().flatten().any(|version| version["name"] == **name)
    };
    let mut stored = live["status"]["storedVersions"].as_array().into_iter().flatten();
    let Some(version) = stored.find(|name| !is_kept(name)).and_then(Json::as_str) else { return Ok(()) };
    let name = live["metadata"]["name"].as_str().unwrap_or_default();
    Err(Diagnostic::error(format!("the CRD {name} would drop the version {version}, which is still stored")).help(
        "keep that version for now; or rewrite its objects in a version that stays, and then take it out of the CRD's \
         status.storedVersions",
    ))
}
