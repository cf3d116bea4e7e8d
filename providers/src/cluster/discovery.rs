//! API discovery: finds out which kinds a cluster serves.
//!
//! One aggregated discovery request covers most groups. A group that it lacks is queried separately, so a broken group
//! affects only the resources that use it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::{self, StreamExt, TryStreamExt};
use http::Method;
use serde_json::{Value as Json, json};
use tokio::time::Instant;

use super::{Api, ApiError, CALLS_AT_ONCE, ErrorKind, JSON, Query, absent_as_none, group_segments, parse, url};
use crate::object::each;

/// The `Accept` header that asks for aggregated discovery, and falls back to the plain list of groups.
pub(super) const AGGREGATED: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";
/// If aggregated discovery takes longer than this, querying each group is quicker.
const AGGREGATED_TIMEOUT: Duration = Duration::from_secs(3);
/// The kinds that egs requests first. Every cluster serves them, so they need no discovery. Each row has the kind, its
/// plural, and whether it is namespaced.
const ALWAYS_SERVED: [(&str, &str, bool); 2] = [("Namespace", "namespaces", false), ("Secret", "secrets", true)];

/// What discovery says about a kind: the resource name in its URL, and its scope.
#[derive(Clone)]
pub(crate) struct ServedKind {
    pub plural: String,
    pub namespaced: bool,
}

/// The cached kinds of one group version, and when that group version was last queried separately.
#[derive(Default)]
struct Group {
    kinds: HashMap<String, ServedKind>,
    queried_at: Option<Instant>,
}

/// The discovery cache, keyed by `apiVersion`.
#[derive(Default)]
pub(super) struct Groups {
    by_version: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Group>>>>,
    /// The write lock is held while aggregated discovery runs, so that lookups wait for it.
    discovering: Arc<tokio::sync::RwLock<()>>,
    version: tokio::sync::OnceCell<String>,
}

impl Groups {
    fn of(&self, api_version: &str) -> Arc<tokio::sync::Mutex<Group>> {
        self.by_version
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(api_version.to_owned())
            .or_default()
            .clone()
    }
}

/// A kind whose objects can be listed and deleted, in the server's preferred version.
#[derive(Clone)]
pub(crate) struct Kind {
    pub api_version: String,
    pub kind: String,
    pub served: ServedKind,
}

impl Kind {
    /// Returns `plural.group`, which is the name of the kind's CRD if it has one.
    pub fn crd_name(&self) -> String {
        format!("{}.{}", self.served.plural, crate::object::group(&self.api_version))
    }

    pub fn is_of(&self, object: &egs_state::Object) -> bool {
        self.kind == object.kind && self.api_version == object.api_version
    }

    pub fn query(&self, namespace: Option<&str>) -> Query {
        let (api_version, kind) = (self.api_version.clone(), self.kind.clone());
        Query { api_version, kind, namespace: namespace.map(str::to_owned), name: None, labels: None }
    }
}

/// The data that a Helm chart sees as `.Capabilities`.
pub(crate) struct Capabilities {
    pub version: String,
    pub api_versions: Vec<String>,
}

impl Api {
    /// Starts aggregated discovery in the background.
    pub fn start_discovery(self: &Arc<Api>) {
        let (api, Ok(discovering)) = (self.clone(), self.groups.discovering.clone().try_write_owned()) else { return };
        tokio::spawn(async move {
            let aggregated = async { tokio::try_join!(api.resources("v1"), api.aggregated()) };
            let Ok(Ok((core, groups))) = tokio::time::timeout(AGGREGATED_TIMEOUT, aggregated).await else { return };
            for (api_version, resources) in from_aggregated(&groups).chain([("v1".to_owned(), core)]) {
                api.groups.of(&api_version).lock().await.kinds = resources.iter().filter_map(served).collect();
            }
            drop(discovering);
        });
    }

    async fn aggregated(&self) -> Result<Json, ApiError> {
        parse(&self.call(Method::GET, "/apis", AGGREGATED, None).await?)
    }

    /// Looks up a kind. A cache miss is always checked with the server, because a CRD may have been installed since.
    pub fn kind<'a>(
        &'a self,
        api_version: &'a str,
        kind: &'a str,
    ) -> BoxFuture<'a, Result<Option<ServedKind>, ApiError>> {
        Box::pin(async move {
            if let Some((_, plural, namespaced)) =
                ALWAYS_SERVED.iter().find(|(it, ..)| api_version == "v1" && *it == kind)
            {
                return Ok(Some(ServedKind { plural: (*plural).to_owned(), namespaced: *namespaced }));
            }
            drop(self.groups.discovering.read().await);
            let (wanted_at, group) = (Instant::now(), self.groups.of(api_version));
            let mut group = group.lock().await;
            if !group.kinds.contains_key(kind) && group.queried_at.is_none_or(|queried_at| queried_at < wanted_at) {
                let queried_at = Some(Instant::now());
                *group =
                    Group { kinds: self.resources(api_version).await?.iter().filter_map(served).collect(), queried_at };
            }
            Ok(group.kinds.get(kind).cloned())
        })
    }

    /// Returns another version of the same group in which the kind is served.
    pub async fn other_version(&self, api_version: &str, kind: &str) -> Result<Option<String>, ApiError> {
        let Some((group, _)) = api_version.split_once('/') else { return Ok(None) };
        let body = absent_as_none(self.call(Method::GET, &url(["apis", group].into_iter(), &[])?, JSON, None).await)?;
        let group = body.as_deref().map(parse).transpose()?.unwrap_or_default();
        for other in each(&group["versions"]).filter_map(|version| version["groupVersion"].as_str()) {
            if self.kind(other, kind).await?.is_some() {
                return Ok(Some(other.to_owned()));
            }
        }
        Ok(None)
    }

    /// Returns `object` with an API version that the cluster serves now, if its own version is not served yet.
    pub async fn as_served(&self, object: &egs_state::Object) -> Result<egs_state::Object, ApiError> {
        let (mut object, kind) = (object.clone(), &object.kind);
        if self.kind(&object.api_version, kind).await?.is_none() {
            object.api_version = self.other_version(&object.api_version, kind).await?.unwrap_or(object.api_version);
        }
        Ok(object)
    }

    /// Whether the kind is served. Unlike [`Api::kind`], this bypasses the discovery cache, which still has deleted
    /// CRDs.
    pub async fn serves(&self, api_version: &str, kind: &str) -> Result<bool, ApiError> {
        Ok(self.resources(api_version).await?.iter().any(|resource| resource["kind"] == kind))
    }

    pub async fn serves_any_kind(&self, api_version: &str) -> Result<bool, ApiError> {
        Ok(!self.resources(api_version).await?.is_empty())
    }

    async fn resources(&self, api_version: &str) -> Result<Vec<Json>, ApiError> {
        let body = absent_as_none(self.call(Method::GET, &url(group_segments(api_version), &[])?, JSON, None).await)?;
        Ok(each(&body.as_deref().map(parse).transpose()?.unwrap_or_default()["resources"]).cloned().collect())
    }

    /// Queries each group version separately, for servers before Kubernetes 1.30, whose `/apis` response lists no
    /// kinds. A group whose aggregated API server is down gets no kinds.
    async fn query_each_group(&self, aggregated: &Json) -> Result<Vec<(String, Vec<Json>)>, ApiError> {
        let ask = async |name: &str| match self.resources(name).await {
            Err(error) if error.kind() == ErrorKind::Unavailable => Ok((name.to_owned(), Vec::new())),
            resources => Ok((name.to_owned(), resources?)),
        };
        let versions = each(&aggregated["groups"]).flat_map(|group| each(&group["versions"]));
        let calls: Vec<_> = versions.filter_map(|it| it["groupVersion"].as_str()).map(ask).collect();
        stream::iter(calls).buffered(CALLS_AT_ONCE).try_collect().await
    }

    /// Returns every kind that can be listed and deleted. A group whose aggregated API server is down is left out,
    /// because such servers, like the one for metrics, store nothing in the cluster.
    pub async fn all_kinds(&self) -> Result<Vec<Kind>, ApiError> {
        let groups = self.aggregated().await?;
        let mut versions = vec![("v1".to_owned(), self.resources("v1").await?)];
        versions.extend(self.query_each_group(&groups).await?);
        versions.extend(from_aggregated(&groups));
        let (mut kinds, mut seen) = (Vec::new(), HashSet::new());
        let is_stored =
            |resource: &&Json| ["list", "delete"].iter().all(|verb| each(&resource["verbs"]).any(|it| it == verb));
        for (api_version, resources) in versions {
            let found = resources.iter().filter(is_stored).filter_map(served);
            let found = found.map(|(kind, served)| Kind { api_version: api_version.clone(), kind, served });
            kinds.extend(found.filter(|kind| seen.insert(kind.crd_name())));
        }
        Ok(kinds)
    }

    /// Returns the server's version, which is read once in a run.
    pub async fn version(&self) -> Result<String, ApiError> {
        let read = async {
            let version = parse(&self.call(Method::GET, "/version", JSON, None).await?)?;
            Ok(version["gitVersion"].as_str().unwrap_or_default().to_owned())
        };
        self.groups.version.get_or_try_init(|| read).await.cloned()
    }

    pub async fn capabilities(&self) -> Result<Capabilities, ApiError> {
        let read = async |path, accept| parse(&self.call(Method::GET, path, accept, None).await?);
        let (version, core, groups) =
            tokio::try_join!(self.version(), read("/api/v1", JSON), read("/apis", AGGREGATED))?;
        let text = |json: &Json| json.as_str().unwrap_or_default().to_owned();
        let mut api_versions = vec!["v1".to_owned()];
        api_versions.extend(each(&core["resources"]).filter_map(served).map(|(kind, _)| format!("v1/{kind}")));
        for (name, resources) in self.query_each_group(&groups).await? {
            api_versions.extend(resources.iter().filter_map(served).map(|(kind, _)| format!("{name}/{kind}")));
            api_versions.push(name);
        }
        for group in each(&groups["items"]) {
            for version in each(&group["versions"]) {
                let name = format!("{}/{}", text(&group["metadata"]["name"]), text(&version["version"]));
                api_versions.extend(
                    each(&version["resources"])
                        .map(|resource| format!("{name}/{}", text(&resource["responseKind"]["kind"]))),
                );
                api_versions.push(name);
            }
        }
        Ok(Capabilities { version, api_versions })
    }
}

/// Converts an aggregated discovery response to each group version's resources, in the format of per-group discovery.
fn from_aggregated(aggregated: &Json) -> impl Iterator<Item = (String, Vec<Json>)> {
    let as_listed = |resource: &Json| {
        let (name, kind) = (&resource["resource"], &resource["responseKind"]["kind"]);
        json!({"name": name, "kind": kind, "namespaced": resource["scope"] == "Namespaced", "verbs": resource["verbs"]})
    };
    each(&aggregated["items"]).flat_map(move |group| {
        each(&group["versions"]).filter(|version| version["freshness"] != "Stale").map(move |version| {
            let name = [&group["metadata"]["name"], &version["version"]].map(|part| part.as_str().unwrap_or_default());
            (name.join("/"), each(&version["resources"]).map(as_listed).collect())
        })
    })
}

fn served(resource: &Json) -> Option<(String, ServedKind)> {
    let plural = resource["name"].as_str().filter(|name| !name.contains('/'))?.to_owned();
    Some((resource["kind"].as_str()?.to_owned(), ServedKind { plural, namespaced: resource["namespaced"].as_bool()? }))
}
