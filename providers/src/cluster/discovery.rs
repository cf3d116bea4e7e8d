//! Which kinds a cluster serves. Each group is asked on its own, so a broken one harms only those who use it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use futures::future::BoxFuture;
use http::Method;
use serde_json::{Value as Json, json};
use tokio::time::Instant;

use super::{Api, ApiError, JSON, Query, absent_as_none, group_segments, parse, url};
use crate::object::each;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";

#[derive(Clone)]
pub(crate) struct Served {
    pub plural: String,
    pub namespaced: bool,
}

#[derive(Default)]
struct Group {
    kinds: HashMap<String, Served>,
    asked: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Groups(Mutex<HashMap<String, Arc<tokio::sync::Mutex<Group>>>>);

/// A kind whose objects can be listed and deleted, in the version that the server prefers.
#[derive(Clone)]
pub(crate) struct Kind {
    pub api_version: String,
    pub kind: String,
    pub served: Served,
}

impl Kind {
    /// The name that its CRD has, if it has one.
    pub fn definition(&self) -> String {
        format!("{}.{}", self.served.plural, crate::object::group(&self.api_version))
    }

    pub fn query(&self, namespace: Option<&str>) -> Query {
        let (api_version, kind) = (self.api_version.clone(), self.kind.clone());
        Query { api_version, kind, namespace: namespace.map(str::to_owned), name: None, labels: None }
    }
}

/// What a chart sees as `.Capabilities`.
pub(crate) struct Capabilities {
    pub version: String,
    pub api_versions: Vec<String>,
}

impl Api {
    /// A miss is always checked with the server, since a CRD may have arrived.
    pub fn kind<'a>(&'a self, api_version: &'a str, kind: &'a str) -> BoxFuture<'a, Result<Option<Served>, ApiError>> {
        Box::pin(async move {
            let wanted_at = Instant::now();
            let group = self
                .groups
                .0
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .entry(api_version.to_owned())
                .or_default()
                .clone();
            let mut group = group.lock().await;
            if !group.kinds.contains_key(kind) && group.asked.is_none_or(|asked| asked < wanted_at) {
                let asked = Some(Instant::now());
                *group = Group { kinds: self.resources(api_version).await?.iter().filter_map(served).collect(), asked };
            }
            Ok(group.kinds.get(kind).cloned())
        })
    }

    /// Another version of the same group in which the kind is served.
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

    /// The object in a version through which it can be read now, if its own is still to come.
    pub async fn as_served(&self, object: &egs_state::Object) -> Result<egs_state::Object, ApiError> {
        let (mut object, kind) = (object.clone(), &object.kind);
        if self.kind(&object.api_version, kind).await?.is_none() {
            object.api_version = self.other_version(&object.api_version, kind).await?.unwrap_or(object.api_version);
        }
        Ok(object)
    }

    /// Unlike [`Api::kind`], it never answers from memory, in which a CRD that has gone would still be.
    pub async fn serves(&self, api_version: &str, kind: &str) -> Result<bool, ApiError> {
        Ok(self.resources(api_version).await?.iter().any(|resource| resource["kind"] == kind))
    }

    async fn resources(&self, api_version: &str) -> Result<Vec<Json>, ApiError> {
        let body = absent_as_none(self.call(Method::GET, &url(group_segments(api_version), &[])?, JSON, None).await)?;
        Ok(each(&body.as_deref().map(parse).transpose()?.unwrap_or_default()["resources"]).cloned().collect())
    }

    /// A group whose own server is down is left out: such servers, as for metrics, keep nothing in the cluster.
    pub async fn all_kinds(&self) -> Result<Vec<Kind>, ApiError> {
        let groups = parse(&self.call(Method::GET, "/apis", AGGREGATED, None).await?)?;
        let mut versions = vec![("v1".to_owned(), self.resources("v1").await?)];
        for name in each(&groups["groups"])
            .flat_map(|group| each(&group["versions"]))
            .filter_map(|it| it["groupVersion"].as_str())
        {
            match self.resources(name).await {
                Err(ApiError::Refused { code: 503, .. }) => {}
                resources => versions.push((name.to_owned(), resources?)),
            }
        }
        let as_listed = |resource: &Json| {
            let (name, kind) = (&resource["resource"], &resource["responseKind"]["kind"]);
            json!({"name": name, "kind": kind, "namespaced": resource["scope"] == "Namespaced", "verbs": resource["verbs"]})
        };
        for group in each(&groups["items"]) {
            for version in each(&group["versions"]).filter(|version| version["freshness"] != "Stale") {
                let name =
                    [&group["metadata"]["name"], &version["version"]].map(|part| part.as_str().unwrap_or_default());
                versions.push((name.join("/"), each(&version["resources"]).map(as_listed).collect()));
            }
        }
        let (mut kinds, mut seen) = (Vec::new(), HashSet::new());
        let is_stored =
            |resource: &&Json| ["list", "delete"].iter().all(|verb| each(&resource["verbs"]).any(|it| it == verb));
        for (api_version, resources) in versions {
            let found = resources.iter().filter(is_stored).filter_map(served);
            let found = found.map(|(kind, served)| Kind { api_version: api_version.clone(), kind, served });
            kinds.extend(found.filter(|kind| seen.insert(kind.definition())));
        }
        Ok(kinds)
    }

    pub async fn capabilities(&self) -> Result<Capabilities, ApiError> {
        let read = async |path, accept| parse(&self.call(Method::GET, path, accept, None).await?);
        let (version, core, groups) =
            tokio::try_join!(read("/version", JSON), read("/api/v1", JSON), read("/apis", AGGREGATED))?;
        let text = |json: &Json| json.as_str().unwrap_or_default().to_owned();
        // Servers before 1.30 answer with `groups`, which names no kinds.
        let mut api_versions: Vec<String> = each(&groups["groups"])
            .flat_map(|group| each(&group["versions"]))
            .map(|version| text(&version["groupVersion"]))
            .collect();
        api_versions.extend(each(&core["resources"]).filter_map(served).map(|(kind, _)| format!("v1/{kind}")));
        api_versions.push("v1".into());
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
        Ok(Capabilities { version: text(&version["gitVersion"]), api_versions })
    }
}

fn served(resource: &Json) -> Option<(String, Served)> {
    let plural = resource["name"].as_str().filter(|name| !name.contains('/'))?.to_owned();
    Some((resource["kind"].as_str()?.to_owned(), Served { plural, namespaced: resource["namespaced"].as_bool()? }))
}
