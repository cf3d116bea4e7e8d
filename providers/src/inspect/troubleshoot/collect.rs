//! Collects one cluster's objects and logs for the troubleshooting archive. Secrets are not redacted here.

use std::collections::{BTreeMap, BTreeSet};

use egs_engine::{Cluster, Diagnostic};
use futures::{StreamExt, stream};
use serde_json::{Value as Json, json};

use super::{Options, file_name};
use crate::cluster::{Api, ApiError, CALLS_AT_ONCE, Kind, Query};
use crate::inspect::{Platform, connect, name, query};
use crate::object;
use crate::resource::RunContext;
use crate::sync::diagnosis;

const MAX_LOG_BYTES: usize = 4 << 20;
/// The built-in cluster-scoped kinds that are collected. Cluster-scoped custom resources are always collected.
const CLUSTER_WIDE: [&str; 6] = [
    "Node",
    "Namespace",
    "StorageClass",
    "PersistentVolume",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];

/// What was read from one cluster.
pub(super) struct Collection {
    api: Api,
    pub version: String,
    pub namespaces: Vec<String>,
    /// The lists of objects, by their path in the archive without the file extension.
    pub files: BTreeMap<String, Vec<Json>>,
    pub logs: Vec<Log>,
    /// The archive paths of the lists that could not be read.
    pub gaps: Vec<String>,
}

/// A container log that is still to be read.
pub(super) struct Log {
    namespace: String,
    pod: String,
    container: String,
    is_previous: bool,
}

impl Collection {
    pub async fn of(
        run: &RunContext,
        platform: &dyn Platform,
        cluster: &Cluster,
        stack_namespaces: &BTreeSet<String>,
        options: &Options,
    ) -> Result<Collection, Diagnostic> {
        let api = connect(run, cluster).await?;
        let (capabilities, mut kinds) = tokio::try_join!(api.capabilities(), api.all_kinds())?;
        kinds.retain(|kind| object::group(&kind.api_version) != "events.k8s.io");
        let is_wanted = |name: &String| match () {
            () if options.all_namespaces => true,
            () if options.namespaces.contains(name) => true,
            () if !stack_namespaces.is_empty() => stack_namespaces.contains(name),
            () => platform.namespace_prefixes().iter().any(|start| name.starts_with(start)),
        };
        let mut namespaces = match api.list_metadata(&query("v1", "Namespace", None)).await {
            Ok(all) => Vec::from_iter(all.iter().map(|it| name(it).to_owned())),
            Err(_) => {
                let usual = Vec::from_iter(platform.namespaces().iter().map(ToString::to_string));
                Vec::from_iter(BTreeSet::from_iter(
                    stack_namespaces.iter().chain(&options.namespaces).chain(&usual).cloned(),
                ))
            }
        };
        namespaces.retain(is_wanted);
        let (files, logs, gaps) = Default::default();
        let mut collection = Collection { api, version: capabilities.version, namespaces, files, logs, gaps };
        collection.list(&kinds).await;
        collection.drop_unredactable_config_maps();
        collection.find_logs(options);
        Ok(collection)
    }

    async fn list(&mut self, kinds: &[Kind]) {
        let path = |folder: &str, name: &str| format!("{folder}/{}", file_name(name.trim_end_matches('.')));
        let is_collected = |it: &&Kind| CLUSTER_WIDE.contains(&&*it.kind) || !object::is_built_in(&it.api_version);
        let wide = kinds.iter().filter(|kind| !kind.served.namespaced).filter(is_collected);
        let mut wanted = Vec::from_iter(wide.map(|kind| (path("cluster", &kind.crd_name()), kind.query(None))));
        wanted.push((path("cluster", "crds"), query("apiextensions.k8s.io/v1", "CustomResourceDefinition", None)));
        for namespace in &self.namespaces {
            let folder = &format!("namespaces/{}", file_name(namespace));
            let within = kinds.iter().filter(|kind| kind.served.namespaced);
            wanted.extend(within.map(|kind| (path(folder, &kind.crd_name()), kind.query(Some(namespace)))));
            let records = Query { labels: Some("owner=helm".into()), ..query("v1", "Secret", Some(namespace)) };
            wanted.push((path(folder, "releases"), records));
        }
        let read = async |(path, query): (String, Query)| (path, objects(&self.api, &query).await);
        let found: Vec<_> = stream::iter(wanted).map(read).buffered(CALLS_AT_ONCE).collect().await;
        for (path, objects) in found {
            match objects {
                Ok(objects) => self.files.extend((!objects.is_empty()).then_some((path, objects))),
                Err(_) => self.gaps.push(path),
            }
        }
    }

    pub fn all(&self, kind: &str) -> impl Iterator<Item = &Json> {
        self.files.values().filter(move |objects| objects[0]["kind"] == kind).flatten()
    }

    /// Whether the namespace's Secrets were read, so that their values can be redacted from its logs and ConfigMaps.
    pub fn can_redact(&self, namespace: &str) -> bool {
        !self.gaps.contains(&format!("namespaces/{}/secrets", file_name(namespace)))
    }

    fn drop_unredactable_config_maps(&mut self) {
        for namespace in Vec::from_iter(self.namespaces.iter().filter(|it| !self.can_redact(it)).cloned()) {
            self.files.remove(&format!("namespaces/{}/configmaps", file_name(&namespace)));
        }
    }

    fn find_logs(&mut self, options: &Options) {
        let mut logs = Vec::new();
        for pod in self.all("Pod").filter(|_| options.log_lines > 0) {
            let namespace = pod["metadata"]["namespace"].as_str().unwrap_or_default();
            for container in diagnosis::containers(pod).filter(|_| self.can_redact(namespace)) {
                let has_run_before = options.previous_logs && container["lastState"]["terminated"].is_object();
                let runs = [(false, container["state"]["waiting"].is_null()), (true, has_run_before)];
                logs.extend(runs.into_iter().filter(|(_, has_a_log)| *has_a_log).map(|(is_previous, _)| Log {
                    namespace: namespace.to_owned(),
                    pod: name(pod).to_owned(),
                    container: container["name"].as_str().unwrap_or_default().to_owned(),
                    is_previous,
                }));
            }
        }
        self.logs = logs;
    }

    /// Reads a log, and returns its path in the archive and its text.
    pub async fn read(&self, log: &Log, options: &Options) -> (String, Result<String, ApiError>) {
        let Log { namespace, pod, container, is_previous } = log;
        let text = async {
            let pod = self.api.path_of(&object::core("Pod", Some(namespace), pod)).await?;
            let limits = format!("tailLines={}&limitBytes={MAX_LOG_BYTES}", options.log_lines);
            let text =
                self.api.get_raw(&format!("{pod}/log?container={container}&previous={is_previous}&{limits}")).await?;
            let mut text = text.unwrap_or_default();
            // A truncated last line is dropped, since half of a secret would escape redaction.
            if text.len() >= MAX_LOG_BYTES {
                text.truncate(text.rfind('\n').unwrap_or(0));
            }
            Ok(text)
        };
        let [namespace, pod, container] = [namespace, pod, container].map(|name| file_name(name));
        let previous = if *is_previous { ".previous" } else { "" };
        (format!("namespaces/{namespace}/logs/{pod}/{container}{previous}.log"), text.await)
    }
}

/// Lists objects. Only the labels of Helm's release records are read, since their data holds the values. Only the names
/// of CRDs are read.
async fn objects(api: &Api, query: &Query) -> Result<Vec<Json>, ApiError> {
    let revision = |it: &Json| {
        let (labels, created) = (&it["metadata"]["labels"], &it["metadata"]["creationTimestamp"]);
        json!({"kind": "Release", "namespace": query.namespace, "name": labels["name"], "revision": labels["version"], "status": labels["status"], "created": created})
    };
    match (&*query.api_version, &*query.kind, &query.namespace) {
        _ if query.labels.is_some() => Ok(api.list_metadata(query).await?.iter().map(revision).collect()),
        (_, "CustomResourceDefinition", _) => {
            Ok(api.list_metadata(query).await?.iter().map(|it| name(it).into()).collect())
        }
        ("v1", "Secret", Some(namespace)) => api.list_where("Secret", namespace, "type!=helm.sh/release.v1").await,
        _ => Ok(api.list(query).await?.map(|listing| listing.items).unwrap_or_default()),
    }
}
