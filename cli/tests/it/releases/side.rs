//! One side of the comparison between egs and Helm: a cluster, and everything that the tool has written to it.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::audit_log::{AuditLog, Write};
use super::random::Placeholders;
use super::{Helm, normalise, record};
use crate::support::{Cluster, Project, block_on, eventually};

pub struct Side<'a> {
    pub cluster: Cluster<'a>,
    pub random: Placeholders,
    log: AuditLog,
    /// The API paths of the written objects. They come from the audit log, so that objects outside the chart are seen
    /// too.
    written: BTreeSet<String>,
}

/// The cluster after one command. `objects` and `records` (Helm's release records) are maps keyed by API path.
pub struct Snapshot {
    pub objects: Value,
    pub records: Value,
    writes: Vec<Write>,
}

impl<'a> Side<'a> {
    pub fn new(project: &'a Project, cluster: &str, namespace: &str) -> Side<'a> {
        let connection = project.cluster(cluster);
        connection.apply(serde_json::json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}));
        let has_account = || connection.get("v1", "ServiceAccount", Some(namespace), "default").is_some();
        eventually("the namespace admits pods", has_account);
        let log = AuditLog::follow(&project.path("audit"), cluster);
        Side { cluster: connection, random: Placeholders::default(), log, written: BTreeSet::new() }
    }

    pub fn snapshot(&mut self) -> Snapshot {
        let writes = self.new_writes();
        let (mut objects, mut records) = (Map::new(), Map::new());
        for path in &self.written {
            let Some(object) = self.request("GET", path) else { continue };
            if !object["metadata"]["deletionTimestamp"].is_null() {
                continue;
            }
            if object["type"] == "helm.sh/release.v1" {
                records.insert(path.clone(), normalise::record(object));
            } else {
                objects.insert(path.clone(), normalise::object(object));
            }
        }
        Snapshot { objects: objects.into(), records: records.into(), writes }
    }

    /// Deletes everything that was written, so that the cluster can be reused for another chart.
    pub fn clear(&mut self) {
        self.new_writes();
        for path in &self.written {
            self.request("DELETE", &format!("{path}?propagationPolicy=Background"));
        }
        for path in self.written.iter().filter(|path| path.contains("/customresourcedefinitions/")) {
            eventually("a CRD is gone", || self.request("GET", path).is_none());
        }
    }

    fn new_writes(&mut self) -> Vec<Write> {
        let mut writes = self.log.writes();
        // The stack record is the Secret with which egs marks a cluster as used by a stack. It is not part of a
        // release.
        writes.retain(|write| !write.path.contains("/namespaces/kube-system/secrets/egs-stack-"));
        self.written.extend(writes.iter().map(|write| write.path.clone()));
        writes
    }

    fn request(&self, method: &str, path: &str) -> Option<Value> {
        let request = http::Request::builder().method(method).uri(path).body(Vec::new()).unwrap();
        match block_on(self.cluster.client().request(request)) {
            Err(kube::Error::Api(status)) if status.code == 404 => None,
            response => Some(response.unwrap()),
        }
    }
}

impl Snapshot {
    /// Returns the release's revisions, oldest first.
    pub fn releases(&self) -> Vec<&Value> {
        let mut releases = Vec::from_iter(self.records.as_object().unwrap().values().map(|record| &record["release"]));
        releases.sort_by_key(|release| release["version"].as_u64());
        releases
    }

    /// Returns the order of the writes: each creation of a release record, each write of a hook, and the writes of
    /// ordinary objects between them. An install lists ordinary objects by kind. Later commands do not, because one
    /// tool may skip an unchanged object that the other writes.
    pub fn order(&self, hooks: &[Value], is_install: bool, helm: Helm) -> Vec<String> {
        let step = |write: &Write| {
            let Write { verb, resource, name, .. } = write;
            let is_this_hook = |hook: &&Value| {
                let kind = hook["kind"].as_str().unwrap().to_lowercase();
                hook["name"] == **name && resource.starts_with(kind.trim_end_matches('y'))
            };
            if name.starts_with(record::NAME_PREFIX) {
                (*verb == "create").then(|| format!("create {name}"))
            } else if let Some(hook) = hooks.iter().find(is_this_hook) {
                // The TTL controller races with the tool to delete such a Job.
                let expires = hook["manifest"].as_str().unwrap().contains("ttlSecondsAfterFinished: 0");
                (!(expires && *verb == "delete")).then(|| format!("{verb} hook {resource}/{name}"))
            } else if is_install && helm != Helm::Four && resource.ends_with("webhookconfigurations") {
                // Helm 3 sorts these kinds by name among the custom resources. egs follows Helm 4, which puts them first.
                None
            } else if is_install {
                Some(format!("{verb} {resource}"))
            } else {
                Some("write objects".to_owned())
            }
        };
        // On an upgrade, egs first applies the `crds/` folder again, which Helm never does.
        let is_reapplied = |write: &&Write| !is_install && write.resource == "customresourcedefinitions";
        let mut steps = Vec::from_iter(self.writes.iter().skip_while(is_reapplied).filter_map(step));
        steps.dedup_by(|next, last| next == last && !next.contains(" hook "));
        steps
    }
}
