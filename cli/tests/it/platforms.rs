//! Tests of the built-in modules for platforms other than EGS. Each runs on its example in `fixtures/platforms`. EGS is
//! Avesha's GPU platform. The platforms include Kubeflow Arena, NVIDIA Cloud Functions (`nvcf`) and the Kubermatic
//! Kubernetes Platform (`kkp`).

mod arena;
mod catalogue;
mod certificates;
mod gateway;
pub mod kkp;
mod nvcf;
mod prerequisites;

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{Project, eventually};

/// Kinds that the cluster creates and deletes by itself.
const EPHEMERAL_KINDS: [&str; 6] = ["Event", "Lease", "Endpoints", "EndpointSlice", "IPAddress", "ComponentStatus"];

/// An example config on a private sandbox (local API servers), with the objects that existed before any apply.
pub struct Example {
    pub project: Project,
    before: BTreeSet<String>,
}

impl Example {
    /// Copies the example and starts its sandbox, without applying anything.
    pub fn start(name: &str) -> Example {
        let project = copy(name, Project::with_own_sandbox());
        project.egs("sandbox up").run().assert_success();
        let has_settled = |cluster: &String| {
            let mut namespaces = ["default", "kube-system", "kube-public", "kube-node-lease"].into_iter();
            let cluster = project.cluster(cluster);
            namespaces.all(|it| cluster.get("v1", "ConfigMap", Some(it), "kube-root-ca.crt").is_some())
        };
        eventually("the clusters have furnished themselves", || clusters(&project).iter().all(has_settled));
        Example { before: inventory(&project), project }
    }

    /// Edits the module inputs (`with`) of the example's only resource.
    pub fn with(&self, change: impl FnOnce(&mut Value)) {
        with(&self.project, change);
    }

    /// Applies, asserts that the next plan is empty, and returns the output of the apply.
    #[track_caller]
    pub fn converge(&self) -> String {
        let applied = self.project.apply_with("--verbose");
        self.project.plan().assert_empty();
        applied.stdout + &applied.stderr
    }

    #[track_caller]
    pub fn output(&self, name: &str) -> Value {
        self.project.egs(&format!("output {name} --sandbox --format json")).run().assert_success().json()
    }

    /// Destroys, and returns the output. Asserts that each object left behind has one of `kept` in its kind, namespace
    /// or name.
    #[track_caller]
    pub fn destroy(&self, kept: &[&str]) -> String {
        let destroyed = self.project.destroy().stdout;
        let left = || {
            let all = inventory(&self.project).into_iter().filter(|it| !self.before.contains(it));
            Vec::from_iter(all.filter(|it| kept.iter().all(|words| !it.contains(words))))
        };
        // The garbage collector and the sandbox's simulated controllers need a moment.
        let remaining = (0..20).map(|_| left()).enumerate().find(|(round, left)| left.is_empty() || *round == 19);
        assert_eq!(remaining.unwrap().1, [""; 0], "{destroyed}");
        destroyed
    }
}

pub fn copy(name: &str, project: Project) -> Project {
    project.copy_fixture(&format!("platforms/{name}"));
    project.copy_fixture_to("platforms/charts", "../charts");
    project
}

fn with(project: &Project, change: impl FnOnce(&mut Value)) {
    project.edit("egs.yaml", |config| {
        change(&mut config["resources"].as_object_mut().unwrap().values_mut().next().unwrap()["with"]);
    });
}

fn clusters(project: &Project) -> Vec<String> {
    let config: Value = serde_yaml::from_str(&project.read("egs.yaml")).unwrap();
    config["clusters"].as_object().unwrap().keys().cloned().collect()
}

fn inventory(project: &Project) -> BTreeSet<String> {
    let on = |cluster: String| {
        project.cluster(&cluster).list_all(&EPHEMERAL_KINDS).into_iter().map(move |it| {
            let [kind, namespace, name] = [&it["kind"], &it["metadata"]["namespace"], &it["metadata"]["name"]];
            let [kind, namespace, name] = [kind, namespace, name].map(|part| part.as_str().unwrap_or_default());
            format!("{cluster} {kind} {namespace}/{name}")
        })
    };
    clusters(project).into_iter().flat_map(on).collect()
}

pub fn names(objects: Vec<Value>) -> Vec<String> {
    objects.iter().map(|it| it["metadata"]["name"].as_str().unwrap().to_owned()).collect()
}

/// Returns a cluster's Helm releases as `NAMESPACE/NAME`, sorted.
pub fn releases(project: &Project, cluster: &str) -> Vec<String> {
    let all = project.cluster(cluster).helm("list --all-namespaces --output json").run().assert_success().json();
    let name = |it: &Value| format!("{}/{}", it["namespace"].as_str().unwrap(), it["name"].as_str().unwrap());
    BTreeSet::from_iter(all.as_array().unwrap().iter().map(name)).into_iter().collect()
}
