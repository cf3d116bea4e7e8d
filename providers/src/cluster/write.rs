//! Creates, applies, patches and replaces objects, either for real or as a dry run.

use std::sync::PoisonError;

use egs_state::Object;
use http::Method;
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use super::{Api, ApiError, JSON, METADATA, RetryBudget, parse, warnings};

/// One write request. `manager` is its field manager.
pub(crate) struct Write<'a> {
    pub verb: Verb,
    pub manager: &'a str,
    pub body: Json,
    /// Whether an unknown field is an error. Server-side apply is always strict.
    pub is_strict: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Verb {
    Create,
    /// Server-side apply, with conflicts forced.
    Apply,
    /// A JSON merge patch.
    Patch,
    Replace,
}

impl Write<'_> {
    /// Makes the write fail with a conflict if the object has changed since `live` was read.
    pub fn at_version_of(mut self, live: &Json) -> Self {
        self.body["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
        self
    }
}

impl Api {
    /// Sends the write, and returns the metadata of the stored object.
    pub async fn write(&self, object: &Object, write: &Write<'_>) -> Result<Json, ApiError> {
        // A large CRD is expensive for the server, and in a first install all charts write their CRDs at once.
        let _permit = match crate::object::is_crd(object) {
            true => Some(self.crd_writes.acquire(RetryBudget::current().urgency).await),
            false => None,
        };
        self.send(object, write, None, METADATA).await
    }

    /// Runs `work`, which writes CRDs and waits until they are served, while less urgent CRD writes are held back. The
    /// server establishes CRDs in order of arrival, which takes longer than the writes themselves.
    pub async fn before_other_crds<T>(&self, work: impl Future<Output = T>) -> T {
        self.crd_writes.holding_back(RetryBudget::current().urgency, work).await
    }

    /// Sends the write as a server-side dry run. Returns the object as it would be stored: in full if `whole`,
    /// otherwise only its metadata.
    pub async fn dry_run(&self, object: &Object, write: &Write<'_>, whole: bool) -> Result<Json, ApiError> {
        self.send(object, write, Some(("dryRun", "All".into())), if whole { JSON } else { METADATA }).await
    }

    /// Dry-runs the creation of an object. A CRD that has passed is not sent again when its resource is planned a
    /// second time, because CRDs are expensive for the server and do not depend on earlier steps.
    pub async fn dry_run_creation(&self, object: &Object, write: &Write<'_>) -> Result<(), ApiError> {
        let digest = crate::object::is_crd(object).then(|| Sha256::digest(write.body.to_string()).to_vec());
        let dry_run_crds = || self.dry_run_crds.lock().unwrap_or_else(PoisonError::into_inner);
        let known = digest.as_ref().and_then(|digest| dry_run_crds().get(digest).cloned());
        let (outcome, found) = match known {
            Some(found) => (Ok(Json::Null), found),
            None => warnings::with_warnings(self.dry_run(object, write, false)).await,
        };
        warnings::record(found.clone());
        outcome?;
        dry_run_crds().extend(digest.map(|digest| (digest, found)));
        Ok(())
    }

    async fn send(
        &self,
        object: &Object,
        write: &Write<'_>,
        dry_run: Option<(&str, String)>,
        accept: &str,
    ) -> Result<Json, ApiError> {
        let (method, content_type) = match write.verb {
            Verb::Create => (Method::POST, JSON),
            Verb::Apply => (Method::PATCH, "application/apply-patch+yaml"),
            Verb::Patch => (Method::PATCH, "application/merge-patch+json"),
            Verb::Replace => (Method::PUT, JSON),
        };
        let mut parameters = vec![("fieldManager", write.manager.to_owned())];
        parameters.extend(dry_run);
        parameters.push(match write.verb {
            Verb::Apply => ("force", "true".into()),
            _ => ("fieldValidation", if write.is_strict { "Strict" } else { "Ignore" }.into()),
        });
        let name = Some(object.name.as_str()).filter(|_| write.verb != Verb::Create);
        let path = self.path(&object.into(), name, &parameters).await?;
        parse(&self.call(method, &path, accept, Some((content_type, &write.body))).await?)
    }
}
