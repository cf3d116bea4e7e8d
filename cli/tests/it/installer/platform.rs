//! Helpers that read the releases, Secrets and Services of an EGS install from a cluster. EGS is Avesha's GPU platform.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::support::Project;

pub const API: &str = "controller.kubeslice.io/v1alpha1";

/// One cluster of a project on which EGS is installed.
pub struct EgsCluster<'a> {
    project: &'a Project,
    name: &'a str,
}

impl<'a> EgsCluster<'a> {
    pub fn of(project: &'a Project, name: &'a str) -> EgsCluster<'a> {
        EgsCluster { project, name }
    }

    pub fn get(&self, api_version: &str, kind: &str, namespace: Option<&str>, name: &str) -> Option<Value> {
        self.project.cluster(self.name).get(api_version, kind, namespace, name)
    }

    pub fn list(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Vec<Value> {
        self.project.cluster(self.name).list(api_version, kind, namespace)
    }

    pub fn release_list(&self) -> Vec<Value> {
        let list = self
            .project
            .cluster(self.name)
            .helm("list --all-namespaces --deployed --failed --pending --uninstalling --output json")
            .run()
            .assert_success()
            .json();
        list.as_array().unwrap().clone()
    }

    /// Returns a map from release name to revision, and asserts that every release is deployed.
    pub fn releases(&self) -> Value {
        let revision = |release: Value| {
            assert_eq!(release["status"], "deployed", "{release}");
            (release["name"].as_str().unwrap().to_owned(), release["revision"].clone())
        };
        self.release_list().into_iter().map(revision).collect()
    }

    pub fn values(&self, namespace: &str, release: &str) -> Value {
        self.project
            .cluster(self.name)
            .helm(&format!("get values {release} --namespace {namespace} --output json"))
            .run()
            .assert_success()
            .json()
    }

    pub fn cluster_object(&self, project: &str, name: &str) -> Option<Value> {
        self.get(API, "Cluster", Some(&format!("kubeslice-{project}")), name)
    }

    /// Returns the Secret's `data`, whose values are in base64.
    pub fn secret(&self, namespace: &str, name: &str) -> Value {
        self.get("v1", "Secret", Some(namespace), name).unwrap()["data"].clone()
    }

    pub fn service(&self, namespace: &str, name: &str) -> Value {
        self.get("v1", "Service", Some(namespace), name).unwrap()
    }

    /// Returns the first node's internal address with the Service's first node port.
    pub fn node_port_address(&self, namespace: &str, name: &str) -> String {
        let addresses = self.list("v1", "Node", None)[0]["status"]["addresses"].clone();
        let internal = addresses.as_array().unwrap().iter().find(|address| address["type"] == "InternalIP").unwrap();
        let port = &self.service(namespace, name)["spec"]["ports"][0]["nodePort"];
        format!("{}:{port}", internal["address"].as_str().unwrap())
    }

    /// Returns the URL of the sandbox cluster's API server.
    pub fn server(&self) -> String {
        let kubeconfig = kube::config::Kubeconfig::read_from(self.project.sandbox_kubeconfig()).unwrap();
        let named = kubeconfig.clusters.into_iter().find(|named| named.name == self.name);
        named.unwrap().cluster.unwrap().server.unwrap()
    }

    /// Returns every token that the controller has issued in an EGS project, decoded and in base64.
    pub fn tokens(&self, project: &str) -> Vec<String> {
        let secrets = self.list("v1", "Secret", Some(&format!("kubeslice-{project}")));
        let tokens = secrets.iter().map(|secret| &secret["data"]["token"]);
        tokens.flat_map(|token| [decoded(token), token.as_str().unwrap().to_owned()]).collect()
    }
}

pub fn decoded(base64: &Value) -> String {
    String::from_utf8(STANDARD.decode(base64.as_str().unwrap()).unwrap()).unwrap()
}

#[track_caller]
pub fn assert_hidden(secrets: &[String], text: &str) {
    for secret in secrets {
        for form in [secret, &STANDARD.encode(secret)] {
            assert_eq!(text.lines().find(|line| line.contains(form)), None, "a secret is shown or stored");
        }
    }
}
