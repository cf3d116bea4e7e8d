//! Which kinds a cluster serves. Each group is asked on its own, so a broken one harms only those who use it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use http::Method;
use serde_json::Value as Json;
use tokio::time::Instant;

use super::{Api, ApiError, JSON, absent_as_none, group_segments, parse, url};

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

/// What a chart sees as `.Capabilities`.
pub(crate) struct Capabilities {
    pub version: String,
    pub api_versions: Vec<String>,
}

impl Api {
    /// A miss is always checked with the server, since a CRD may have arrived.
    pub async fn kind(&self, api_version: &str, kind: &str) -> Result<Option<Served>, ApiError> {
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
            let body =
                absent_as_none(self.call(Method::GET, &url(group_segments(api_version), &[])?, JSON, None).await)?;
            let list = body.as_deref().map(parse).transpose()?.unwrap_or_default();
            *group = Group { kinds: each(&list["resources"]).filter_map(served).collect(), asked };
        }
        Ok(group.kinds.get(kind).cloned())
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

fn each(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

fn served(resource: &Json) -> Option<(String, Served)> {
    let plural = resource["name"].as_str().filter(|name| !name.contains('/'))?.to_owned();
    Some((resource["kind"].as_str()?.to_owned(), Served { plural, namespaced: resource["namespaced"].as_bool()? }))
}
