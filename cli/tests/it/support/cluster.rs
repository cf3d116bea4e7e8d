//! A Kubernetes client for tests. It bypasses egs, and handles objects as JSON.

use std::path::{Path, PathBuf};

use kube::api::{Api, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::{GroupVersion, TypeMeta};
use kube::discovery::{ApiResource, Discovery, verbs};
use kube::{Client, Config};
use serde_json::Value;

use super::machine::block_on;
use super::process::Invocation;
use super::{Project, eventually};

/// Keys that the API server and controllers maintain. They are ignored at any depth.
pub const SERVER_MANAGED_KEYS: [&str; 8] = [
    "batch.kubernetes.io/controller-uid",
    "controller-uid",
    "creationTimestamp",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "generation",
    "managedFields",
    "resourceVersion",
];

/// A connection to one cluster of a test [`Project`].
pub struct Cluster<'a> {
    project: &'a Project,
    pub(super) kubeconfig: PathBuf,
    pub(super) context: String,
    pub(super) client: Client,
}

impl<'a> Cluster<'a> {
    pub(super) fn connect(project: &'a Project, kubeconfig: PathBuf, context: &str) -> Cluster<'a> {
        let options = KubeConfigOptions { context: Some(context.to_owned()), ..KubeConfigOptions::default() };
        let client = block_on(async {
            let config = Config::from_custom_kubeconfig(Kubeconfig::read_from(&kubeconfig).unwrap(), &options).await;
            let mut config = config.unwrap();
            config.proxy_url = None;
            Client::try_from(config).unwrap()
        });
        Cluster { project, kubeconfig, context: context.to_owned(), client }
    }

    /// Returns the underlying client, for requests that have no method here.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Returns the object, or `None` if it does not exist or its kind is not served.
    pub fn get(&self, api_version: &str, kind: &str, namespace: Option<&str>, name: &str) -> Option<Value> {
        let api = self.api(api_version, kind, namespace)?;
        block_on(api.get_opt(name)).unwrap().map(|object| serde_json::to_value(object).unwrap())
    }

    /// Lists the objects of a kind in `namespace`, or in all namespaces if that is `None`.
    pub fn list(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Vec<Value> {
        let Some(api) = self.api(api_version, kind, namespace) else { return Vec::new() };
        items(&api, api_version, kind)
    }

    /// Lists the objects of every kind that supports listing, except `skipped_kinds`.
    pub fn list_all(&self, skipped_kinds: &[&str]) -> Vec<Value> {
        let discovery = block_on(Discovery::new(self.client.clone()).run()).unwrap();
        let kinds = discovery.groups().flat_map(|group| group.resources_by_stability());
        let wanted = kinds.filter(|(resource, capabilities)| {
            capabilities.supports_operation(verbs::LIST) && !skipped_kinds.contains(&resource.kind.as_str())
        });
        let all = |kind: ApiResource| items(&Api::all_with(self.client.clone(), &kind), &kind.api_version, &kind.kind);
        wanted.flat_map(|(resource, _)| all(resource)).collect()
    }

    /// Creates or updates an object by a forced server-side apply, as the field manager `test`.
    pub fn apply(&self, object: Value) -> Value {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
        let find = || self.api(text("/apiVersion").unwrap(), text("/kind").unwrap(), text("/metadata/namespace"));
        eventually("the object's kind is served", || find().is_some());
        let (name, options) = (text("/metadata/name").unwrap(), PatchParams::apply("test").force());
        serde_json::to_value(block_on(find().unwrap().patch(name, &options, &Patch::Apply(&object))).unwrap()).unwrap()
    }

    /// Creates an object as `kubectl create` would, as the field manager `manager`.
    pub fn create(&self, manager: &str, object: &Value) {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
        let api = self.api(text("/apiVersion").unwrap(), text("/kind").unwrap(), text("/metadata/namespace")).unwrap();
        let options = PostParams { field_manager: Some(manager.to_owned()), ..PostParams::default() };
        block_on(api.create(&options, &serde_json::from_value(object.clone()).unwrap())).unwrap();
    }

    /// Changes an existing object by a JSON merge patch, as the field manager `manager`.
    pub fn edit(&self, manager: &str, object: &Value, patch: Value) {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
        let api = self.api(text("/apiVersion").unwrap(), text("/kind").unwrap(), text("/metadata/namespace")).unwrap();
        let options = PatchParams { field_manager: Some(manager.to_owned()), ..PatchParams::default() };
        block_on(api.patch(text("/metadata/name").unwrap(), &options, &Patch::Merge(patch))).unwrap();
    }

    /// Patches the status subresource, as a kubelet or a controller would.
    pub fn edit_status(&self, object: &Value, status: Value) {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
        let api = self.api(text("/apiVersion").unwrap(), text("/kind").unwrap(), text("/metadata/namespace")).unwrap();
        let patch = Patch::Merge(serde_json::json!({"status": status}));
        block_on(api.patch_status(text("/metadata/name").unwrap(), &PatchParams::default(), &patch)).unwrap();
    }

    /// Deletes an existing object, without waiting for its finalizers.
    pub fn delete(&self, api_version: &str, kind: &str, namespace: Option<&str>, name: &str) {
        let api = self.api(api_version, kind, namespace).unwrap();
        block_on(api.delete(name, &DeleteParams::background())).unwrap();
    }

    /// Whether a dry run of the object's deletion passes admission.
    pub fn may_delete(&self, object: &Value) -> bool {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
        let api = self.api(text("/apiVersion").unwrap(), text("/kind").unwrap(), text("/metadata/namespace")).unwrap();
        block_on(api.delete(text("/metadata/name").unwrap(), &DeleteParams::background().dry_run())).is_ok()
    }

    /// Whether a dry run of the object's creation passes admission.
    pub fn may_create(&self, object: &Value) -> bool {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
        let api = self.api(text("/apiVersion").unwrap(), text("/kind").unwrap(), text("/metadata/namespace")).unwrap();
        let options = PostParams { dry_run: true, ..PostParams::default() };
        block_on(api.create(&options, &serde_json::from_value(object.clone()).unwrap())).is_ok()
    }

    /// Prepares a run of the project's Helm against this cluster. `arguments` are split as a shell would split them.
    pub fn helm(&self, arguments: &str) -> Invocation {
        self.with_cluster_env(self.project.helm(arguments))
    }

    /// Prepares a run of the Helm binary at `program` against this cluster.
    pub fn helm_at(&self, program: &Path, arguments: &str) -> Invocation {
        self.with_cluster_env(self.project.program(program, arguments))
    }

    fn with_cluster_env(&self, helm: Invocation) -> Invocation {
        helm.env("KUBECONFIG", &self.kubeconfig).env("HELM_KUBECONTEXT", &self.context)
    }

    fn api(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Option<Api<DynamicObject>> {
        let wanted = api_version.parse::<GroupVersion>().unwrap().with_kind(kind);
        let resource = match block_on(kube::discovery::pinned_kind(&self.client, &wanted)) {
            Err(kube::Error::Api(status)) if status.code == 404 => return None,
            Err(kube::Error::Discovery(_)) => return None,
            found => found.unwrap().0,
        };
        Some(match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &resource),
            None => Api::all_with(self.client.clone(), &resource),
        })
    }
}

fn items(api: &Api<DynamicObject>, api_version: &str, kind: &str) -> Vec<Value> {
    let list = block_on(api.list(&ListParams::default())).unwrap();
    // The items of a list response have no `apiVersion` or `kind`.
    let types = Some(TypeMeta { api_version: api_version.to_owned(), kind: kind.to_owned() });
    let typed = list.items.into_iter().map(|object| DynamicObject { types: types.clone(), ..object });
    typed.map(|object| serde_json::to_value(object).unwrap()).collect()
}
