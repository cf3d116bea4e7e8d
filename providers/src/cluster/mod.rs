//! One Kubernetes API server, spoken to in plain JSON. Every call has a deadline.
//!
//! The futures that most others await are boxed. Proving each caller `Send` through them doubles the crate's build time.

mod access;
mod discovery;
mod exchange;
mod identity;
mod metadata;
mod queue;
mod read_cache;
mod retry_budget;
mod scan;
mod scope;
mod transport;
mod watch;
mod write;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use egs_state::Object;
use futures::future::BoxFuture;
use http::{HeaderValue, Method, header};
use reqwest::Url;
use serde_json::{Value as Json, json};

pub(crate) use crate::object::{ApiError, ErrorKind, root_cause, without_quoted_objects};
pub(crate) use access::{Access, is_loopback};
pub(crate) use discovery::Kind;
#[cfg(test)]
pub(crate) use discovery::Served;
pub(crate) use exchange::{ApiRequest, ApiResponse};
pub(crate) use identity::{first_answer, uid_of};
pub(crate) use metadata::{by_kind_and_namespace, get_metadata, get_metadata_with_terminating, index_query_for};
pub(crate) use retry_budget::RetryBudget;
pub(crate) use scan::Scan;
pub(crate) use scope::rescope;
pub(crate) use transport::Transport;
pub(crate) use watch::Waiter;
pub(crate) use write::{Verb, Write};

use crate::object::{PATCH_MANAGER_PREFIX, STACK_MANAGER_PREFIX};

const JSON: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// How many calls one step makes at a time.
pub(crate) const CALLS_AT_ONCE: usize = 8;

pub(crate) struct Api {
    /// Shared with the relay, which runs in tasks of its own.
    pub transport: Arc<Transport>,
    /// Names the stack, so an object's managed fields tell who owns it.
    pub field_manager: String,
    patch_manager: String,
    groups: discovery::Groups,
    /// There while a plan is made.
    view: Mutex<Option<Arc<read_cache::ReadCache>>>,
    /// For writing CRDs.
    definitions: queue::Queue,
    /// Digests of the new CRDs that have passed a dry run.
    accepted: Mutex<HashSet<Vec<u8>>>,
}

/// Some objects of one kind.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Query {
    pub api_version: String,
    pub kind: String,
    /// `None` is every namespace.
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub labels: Option<String>,
}

impl From<&Object> for Query {
    fn from(object: &Object) -> Query {
        let Object { api_version, kind, namespace, name } = object.clone();
        Query { api_version, kind, namespace, name: Some(name), labels: None }
    }
}

impl Query {
    fn parameters(&self) -> Vec<(&'static str, String)> {
        let name = self.name.as_ref().map(|name| ("fieldSelector", format!("metadata.name={name}")));
        name.into_iter().chain(self.labels.clone().map(|labels| ("labelSelector", labels))).collect()
    }
}

pub(crate) struct Listing {
    pub items: Vec<Json>,
    pub version: String,
    /// The token that asks for the next page.
    next: Option<String>,
}

/// How an object is deleted.
#[derive(Default)]
pub(crate) struct Deletion<'a> {
    /// The server refuses to delete any other object of the same name.
    pub uid: Option<&'a str>,
    /// Its dependents stay.
    pub orphans: bool,
    pub is_dry_run: bool,
}

impl Api {
    pub async fn connect(access: Access, stack: &str) -> Result<Api, egs_engine::Diagnostic> {
        let transport = Arc::new(Transport::connect(access).await?);
        let (field_manager, patch_manager) =
            (format!("{STACK_MANAGER_PREFIX}{stack}"), format!("{PATCH_MANAGER_PREFIX}{stack}"));
        let (groups, view, definitions, accepted) = Default::default();
        Ok(Api { transport, field_manager, patch_manager, groups, view, definitions, accepted })
    }

    pub fn access(&self) -> Arc<Access> {
        self.transport.access()
    }

    pub async fn path_of(&self, object: &Object) -> Result<String, ApiError> {
        self.path(&object.into(), Some(&object.name), &[]).await
    }

    /// The objects of a kind in a namespace for which a field has a value. The server knows few fields.
    pub async fn list_where(&self, kind: &str, namespace: &str, field: &str) -> Result<Vec<Json>, ApiError> {
        let query = Query { name: None, ..Query::from(&crate::object::core(kind, Some(namespace), "")) };
        Ok(self.listing(&query, &[("fieldSelector", field.to_owned())], JSON).await?.items)
    }

    /// `None` if the object, or its kind, does not exist.
    pub async fn get(&self, object: &Object) -> Result<Option<Json>, ApiError> {
        absent_as_none(self.on_object(Method::GET, object, &[], JSON, None).await)
    }

    pub async fn metadata(&self, object: &Object) -> Result<Option<Json>, ApiError> {
        absent_as_none(self.on_object(Method::GET, object, &[], METADATA, None).await)
    }

    /// The body at a path of the server; `None` if there is none.
    pub async fn get_raw(&self, path: &str) -> Result<Option<String>, ApiError> {
        absent_as_none(self.call(Method::GET, path, "application/json,*/*", None).await)
    }

    /// `None` if the kind does not exist.
    pub async fn list(&self, query: &Query) -> Result<Option<Listing>, ApiError> {
        absent_as_none(self.listing(query, &query.parameters(), JSON).await)
    }

    pub async fn list_metadata(&self, query: &Query) -> Result<Vec<Json>, ApiError> {
        Ok(self.listing(query, &query.parameters(), METADATA_LIST).await?.items)
    }

    /// Server-side apply, as the stack.
    pub async fn apply(&self, object: &Object, body: &Json) -> Result<Json, ApiError> {
        self.write(
            object,
            &Write { verb: Verb::Apply, manager: &self.field_manager, body: body.clone(), is_strict: true },
        )
        .await
    }

    /// A merge patch, as the stack's `patch` resources.
    pub fn patch(&self, patch: &Json) -> Write<'_> {
        Write { verb: Verb::Patch, manager: &self.patch_manager, body: patch.clone(), is_strict: true }
    }

    pub async fn merge(&self, object: &Object, patch: &Json) -> Result<Json, ApiError> {
        self.write(object, &self.patch(patch)).await
    }

    /// False if the object exists already.
    pub async fn create(&self, object: &Object, body: &Json) -> Result<bool, ApiError> {
        let write = Write { verb: Verb::Create, manager: &self.field_manager, body: body.clone(), is_strict: true };
        match self.write(object, &write).await {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            other => other.map(|_| true),
        }
    }

    /// Asks for the deletion of an object that no plan names, such as a record, and does not wait for it.
    pub async fn delete(&self, object: &Object) -> Result<(), ApiError> {
        self.delete_with(object, Deletion::default()).await
    }

    pub async fn delete_with(&self, object: &Object, deletion: Deletion<'_>) -> Result<(), ApiError> {
        let policy = if deletion.orphans { "Orphan" } else { "Background" };
        let mut options = json!({"apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": policy});
        options["preconditions"] = json!({"uid": deletion.uid});
        // The server reads the options from the body alone. The query says it too, for proxies and audit logs.
        options["dryRun"] = json!(deletion.is_dry_run.then_some(["All"]));
        let parameters = Vec::from_iter(deletion.is_dry_run.then(|| ("dryRun", "All".to_owned())));
        let deleted = self.on_object(Method::DELETE, object, &parameters, METADATA, Some((JSON, &options))).await;
        absent_as_none(deleted).map(drop)
    }

    async fn listing(&self, query: &Query, parameters: &[(&str, String)], accept: &str) -> Result<Listing, ApiError> {
        let path = self.path(query, None, parameters).await?;
        let mut list = parse(&self.call(Method::GET, &path, accept, None).await?)?;
        let version = list["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
        let next = list["metadata"]["continue"].as_str().filter(|token| !token.is_empty()).map(str::to_owned);
        let mut items = list.get_mut("items").and_then(Json::as_array_mut).map(std::mem::take).unwrap_or_default();
        // The items of a built-in kind come without these.
        for item in items.iter_mut().filter_map(Json::as_object_mut) {
            item.insert("apiVersion".into(), query.api_version.as_str().into());
            item.insert("kind".into(), query.kind.as_str().into());
        }
        Ok(Listing { items, version, next })
    }

    async fn on_object(
        &self,
        method: Method,
        object: &Object,
        parameters: &[(&str, String)],
        accept: &str,
        body: Option<(&str, &Json)>,
    ) -> Result<Json, ApiError> {
        let path = self.path(&object.into(), Some(&object.name), parameters).await?;
        parse(&self.call(method, &path, accept, body).await?)
    }

    fn path<'a>(
        &'a self,
        query: &'a Query,
        name: Option<&'a str>,
        parameters: &'a [(&'a str, String)],
    ) -> BoxFuture<'a, Result<String, ApiError>> {
        Box::pin(async move {
            let Query { api_version, kind, .. } = query;
            let no_kind = || {
                ApiError::new(ErrorKind::KindNotServed, format!("the cluster does not serve {kind} in {api_version}"))
            };
            let served = self.kind(&query.api_version, &query.kind).await?.ok_or_else(no_kind)?;
            // An object without a namespace must not be taken for the whole collection.
            let namespace =
                query.namespace.as_deref().or(query.name.as_ref().map(|_| "default")).filter(|_| served.namespaced);
            let scope = namespace.into_iter().flat_map(|namespace| ["namespaces", namespace]);
            url(group_segments(&query.api_version).chain(scope).chain([served.plural.as_str()]).chain(name), parameters)
        })
    }

    fn call<'a>(
        &'a self,
        method: Method,
        path: &'a str,
        accept: &'a str,
        body: Option<(&'a str, &'a Json)>,
    ) -> BoxFuture<'a, Result<String, ApiError>> {
        Box::pin(async move {
            let header = |text| {
                HeaderValue::from_str(text).map_err(|error| ApiError::new(ErrorKind::Invalid, error.to_string()))
            };
            let mut call = ApiRequest { method, ..ApiRequest::get(path.to_owned()) };
            call.headers.insert(header::ACCEPT, header(accept)?);
            if let Some((content_type, json)) = body {
                call.headers.insert(header::CONTENT_TYPE, header(content_type)?);
                call.body = crate::object::yaml_safe_json(json).into();
            }
            let fetch = async {
                let answer = self.transport.exchange(&call).await?;
                answer.error().map_or_else(|| Ok(String::from_utf8_lossy(&answer.body).into_owned()), Err)
            };
            match self.view().filter(|_| call.method == Method::GET) {
                Some(view) => view.read(path, accept, fetch).await,
                None => fetch.await,
            }
        })
    }
}

fn group_segments(api_version: &str) -> impl Iterator<Item = &str> {
    [if api_version.contains('/') { "apis" } else { "api" }].into_iter().chain(api_version.split('/'))
}

fn url<'a>(segments: impl Iterator<Item = &'a str>, parameters: &[(&str, String)]) -> Result<String, ApiError> {
    let mut url = Url::parse("http://server").map_err(|error| ApiError::new(ErrorKind::Invalid, error.to_string()))?;
    for segment in segments {
        if !crate::object::is_path_segment(segment) {
            return Err(ApiError::new(
                ErrorKind::Invalid,
                format!("`{segment}` cannot be part of an object's name or API version"),
            ));
        }
        url.path_segments_mut().map(|mut path| _ = path.push(segment)).ok();
    }
    if parameters.is_empty() {
        return Ok(url.path().to_owned());
    }
    url.query_pairs_mut().extend_pairs(parameters);
    Ok(format!("{}?{}", url.path(), url.query().unwrap_or_default()))
}

fn parse(body: &str) -> Result<Json, ApiError> {
    serde_json::from_str(body).map_err(|_| ApiError::unreachable("its answer is not JSON"))
}

fn absent_as_none<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.kind().is_absence() => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_change_the_path() {
        assert_eq!(url(["api", "a b?c"].into_iter(), &[("s", "x=y&z".into())]).unwrap(), "/api/a%20b%3Fc?s=x%3Dy%26z");
        for name in ["", ".", "..", "a/b"] {
            assert!(url(["api", name].into_iter(), &[]).is_err(), "{name}");
        }
    }
}
