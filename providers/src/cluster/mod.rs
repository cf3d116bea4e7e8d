//! A client for one Kubernetes API server, which handles objects as untyped JSON. Every request has a timeout.
//!
//! The futures with the most callers are boxed. Otherwise the compiler proves `Send` through them for every caller,
//! which doubles the crate's build time.

mod access;
mod discovery;
mod exchange;
mod identity;
mod metadata;
mod pages;
mod queue;
mod read_cache;
mod retry_budget;
mod scan;
mod scope;
mod transport;
mod warnings;
mod watch;
mod write;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use egs_state::Object;
use futures::future::BoxFuture;
use http::{HeaderValue, Method, header};
use reqwest::Url;
use serde_json::{Value as Json, json};

pub(crate) use crate::object::{ApiError, ErrorKind, root_cause, without_quoted_objects};
pub(crate) use access::Access;
pub(crate) use discovery::Kind;
#[cfg(test)]
pub(crate) use discovery::ServedKind;
pub(crate) use exchange::{ApiRequest, ApiResponse};
pub(crate) use identity::{cluster_id, first_contact, missing_right, salt};
pub(crate) use metadata::{by_kind_and_namespace, get_metadata, get_metadata_with_terminating, index_query_for};
pub(crate) use retry_budget::RetryBudget;
pub(crate) use scan::Scan;
pub(crate) use scope::rescope;
pub(crate) use transport::Transport;
pub(crate) use warnings::with_warnings;
pub(crate) use watch::Waiter;
pub(crate) use write::{Verb, Write};

use crate::object::{PATCH_MANAGER_PREFIX, STACK_MANAGER_PREFIX};

const JSON: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// The number of requests that one step of a plan or an apply sends concurrently.
pub(crate) const CALLS_AT_ONCE: usize = 8;

/// The client for one cluster, on behalf of one stack (an egs config and its state).
pub(crate) struct Api {
    /// The connection to the server. It is shared with the relay, the local proxy through which Helm reads the cluster.
    pub transport: Arc<Transport>,
    /// The field manager for server-side apply. It includes the stack's name, so managed fields show which stack owns
    /// an object.
    pub field_manager: String,
    /// The field manager for the stack's `patch` resources.
    patch_manager: String,
    groups: discovery::Groups,
    /// The cache of GET responses, which exists only while egs is planning.
    cache: Mutex<Option<Arc<read_cache::ReadCache>>>,
    /// Limits concurrent CRD writes, and serves first the step that has the longest chain of steps waiting for it.
    crd_writes: queue::Queue,
    /// The digests of the new CRDs that have passed a dry run, each with the warnings that it got.
    dry_run_crds: Mutex<HashMap<Vec<u8>, Vec<String>>>,
}

/// Selects objects of one kind, optionally by namespace, name and label selector.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Query {
    pub api_version: String,
    pub kind: String,
    /// `None` selects all namespaces.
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
    /// Selects every object of a kind, in all namespaces.
    pub fn all(api_version: &str, kind: &str) -> Query {
        Query { api_version: api_version.into(), kind: kind.into(), namespace: None, name: None, labels: None }
    }

    fn parameters(&self) -> Vec<(&'static str, String)> {
        let name = self.name.as_ref().map(|name| ("fieldSelector", format!("metadata.name={name}")));
        name.into_iter().chain(self.labels.clone().map(|labels| ("labelSelector", labels))).collect()
    }
}

/// The response to a list request. `version` is its `resourceVersion`.
pub(crate) struct Listing {
    pub items: Vec<Json>,
    pub version: String,
    /// The `continue` token for the next page.
    next: Option<String>,
}

impl Listing {
    fn of(mut list: Json, query: &Query) -> Listing {
        let version = list["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
        let next = list["metadata"]["continue"].as_str().filter(|token| !token.is_empty()).map(str::to_owned);
        let mut items = list.get_mut("items").and_then(Json::as_array_mut).map(std::mem::take).unwrap_or_default();
        // The list items of a built-in kind have no `apiVersion` or `kind`.
        for item in items.iter_mut().filter_map(Json::as_object_mut) {
            item.insert("apiVersion".into(), query.api_version.as_str().into());
            item.insert("kind".into(), query.kind.as_str().into());
        }
        Listing { items, version, next }
    }
}

/// Options for deleting an object.
#[derive(Default)]
pub(crate) struct DeleteOptions<'a> {
    /// A precondition: the server refuses the request if the object has a different UID.
    pub uid: Option<&'a str>,
    /// Whether to orphan the object's dependents instead of deleting them.
    pub orphans: bool,
    pub is_dry_run: bool,
}

impl Api {
    pub async fn connect(access: Access, stack: &str) -> Result<Api, egs_engine::Diagnostic> {
        let transport = Arc::new(Transport::connect(access).await?);
        let (field_manager, patch_manager) =
            (format!("{STACK_MANAGER_PREFIX}{stack}"), format!("{PATCH_MANAGER_PREFIX}{stack}"));
        let (groups, cache, crd_writes, dry_run_crds) = Default::default();
        Ok(Api { transport, field_manager, patch_manager, groups, cache, crd_writes, dry_run_crds })
    }

    pub fn access(&self) -> Arc<Access> {
        self.transport.access()
    }

    pub async fn path_of(&self, object: &Object) -> Result<String, ApiError> {
        self.path(&object.into(), Some(&object.name), &[]).await
    }

    /// Lists the objects of a core kind in a namespace that match the field selector `field`. The server supports only
    /// a few fields in selectors.
    pub async fn list_where(&self, kind: &str, namespace: &str, field: &str) -> Result<Vec<Json>, ApiError> {
        let query = Query { name: None, ..Query::from(&crate::object::core(kind, Some(namespace), "")) };
        Ok(self.listing(&query, &[("fieldSelector", field.to_owned())], JSON).await?.items)
    }

    /// Gets an object. Returns `None` if the object or its kind does not exist.
    pub async fn get(&self, object: &Object) -> Result<Option<Json>, ApiError> {
        absent_as_none(self.on_object(Method::GET, object, &[], JSON, None).await)
    }

    /// Like [`Api::get`], for a read that a plan makes only once, and whose response it need not keep.
    pub async fn get_uncached(&self, object: &Object) -> Result<Option<Json>, ApiError> {
        absent_as_none(async { self.read_uncached(self.path_of(object).await?, JSON).await }.await)
    }

    pub async fn metadata(&self, object: &Object) -> Result<Option<Json>, ApiError> {
        absent_as_none(self.on_object(Method::GET, object, &[], METADATA, None).await)
    }

    /// Returns the response body for a path on the API server, or `None` if the path is not found.
    pub async fn get_raw(&self, path: &str) -> Result<Option<String>, ApiError> {
        absent_as_none(self.call(Method::GET, path, "application/json,*/*", None).await)
    }

    /// Lists objects. Returns `None` if the kind is not served.
    pub async fn list(&self, query: &Query) -> Result<Option<Listing>, ApiError> {
        absent_as_none(self.listing(query, &query.parameters(), JSON).await)
    }

    pub async fn list_metadata(&self, query: &Query) -> Result<Vec<Json>, ApiError> {
        Ok(self.listing(query, &query.parameters(), METADATA_LIST).await?.items)
    }

    /// Writes an object by server-side apply, with the stack's field manager.
    pub async fn apply(&self, object: &Object, body: &Json) -> Result<Json, ApiError> {
        self.write(
            object,
            &Write { verb: Verb::Apply, manager: &self.field_manager, body: body.clone(), is_strict: true },
        )
        .await
    }

    /// Builds a JSON merge patch with the field manager of the stack's `patch` resources.
    pub fn patch(&self, patch: &Json) -> Write<'_> {
        Write { verb: Verb::Patch, manager: &self.patch_manager, body: patch.clone(), is_strict: true }
    }

    pub async fn merge(&self, object: &Object, patch: &Json) -> Result<Json, ApiError> {
        self.write(object, &self.patch(patch)).await
    }

    /// Creates an object. Returns `false` if it already exists.
    pub async fn create(&self, object: &Object, body: &Json) -> Result<bool, ApiError> {
        let write = Write { verb: Verb::Create, manager: &self.field_manager, body: body.clone(), is_strict: true };
        match self.write(object, &write).await {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            other => other.map(|_| true),
        }
    }

    /// Deletes an object without waiting for it to disappear. This is for objects that no plan lists, such as Helm's
    /// release Secret.
    pub async fn delete(&self, object: &Object) -> Result<(), ApiError> {
        self.delete_with(object, DeleteOptions::default()).await
    }

    pub async fn delete_with(&self, object: &Object, deletion: DeleteOptions<'_>) -> Result<(), ApiError> {
        let policy = if deletion.orphans { "Orphan" } else { "Background" };
        let mut options = json!({"apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": policy});
        options["preconditions"] = json!({"uid": deletion.uid});
        // The server reads the options only from the body. The query repeats `dryRun` for proxies and audit logs.
        options["dryRun"] = json!(deletion.is_dry_run.then_some(["All"]));
        let parameters = Vec::from_iter(deletion.is_dry_run.then(|| ("dryRun", "All".to_owned())));
        let deleted = self.on_object(Method::DELETE, object, &parameters, METADATA, Some((JSON, &options))).await;
        absent_as_none(deleted).map(drop)
    }

    async fn listing(&self, query: &Query, parameters: &[(&str, String)], accept: &str) -> Result<Listing, ApiError> {
        let path = self.path(query, None, parameters).await?;
        Ok(Listing::of(parse(&self.call(Method::GET, &path, accept, None).await?)?, query))
    }

    async fn read_uncached(&self, path: String, accept: &'static str) -> Result<Json, ApiError> {
        let mut request = ApiRequest::get(path);
        request.headers.insert(header::ACCEPT, HeaderValue::from_static(accept));
        let response = self.transport.exchange(&request).await?;
        response.error().map_or_else(|| parse(&String::from_utf8_lossy(&response.body)), Err)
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
            // A query for one object with no namespace uses `default`, so that it does not match objects in all
            // namespaces.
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
            let mut request = ApiRequest { method, ..ApiRequest::get(path.to_owned()) };
            request.headers.insert(header::ACCEPT, header(accept)?);
            if let Some((content_type, json)) = body {
                request.headers.insert(header::CONTENT_TYPE, header(content_type)?);
                request.body = crate::object::yaml_safe_json(json).into();
            }
            let fetch = async {
                let response = self.transport.exchange(&request).await?;
                if request.method != Method::GET {
                    warnings::record(warnings::parse(&response.headers));
                }
                response.error().map_or_else(|| Ok(String::from_utf8_lossy(&response.body).into_owned()), Err)
            };
            match self.cache().filter(|_| request.method == Method::GET) {
                Some(cache) => cache.read(path, accept, fetch).await,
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
