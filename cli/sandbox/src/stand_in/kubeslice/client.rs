//! A small Kubernetes client for the simulated KubeSlice operators, which handle objects as JSON.

use kube::api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::object;
use crate::stand_in::api;
use crate::stand_in::rule::Kind;

/// The field manager that both real operators use, which is the name of their binary.
const FIELD_MANAGER: &str = "manager";
const CONTROLLER_API: &str = "controller.kubeslice.io/v1alpha1";
const WORKER_API: &str = "networking.kubeslice.io/v1beta1";
const RBAC_API: &str = "rbac.authorization.k8s.io/v1";

/// An API version and a kind.
#[derive(Clone, Copy)]
pub(super) struct Type(&'static str, &'static str);

pub(super) const CLUSTER: Type = Type(CONTROLLER_API, "Cluster");
pub(super) const CLUSTER_ROLE: Type = Type(RBAC_API, "ClusterRole");
pub(super) const CLUSTER_ROLE_BINDING: Type = Type(RBAC_API, "ClusterRoleBinding");
pub(super) const CRD: Type = Type("apiextensions.k8s.io/v1", "CustomResourceDefinition");
pub(super) const DAEMON_SET: Type = Type("apps/v1", "DaemonSet");
pub(super) const DEPLOYMENT: Type = Type("apps/v1", "Deployment");
pub(super) const NAMESPACE: Type = Type("v1", "Namespace");
pub(super) const NODE: Type = Type("v1", "Node");
pub(super) const PROJECT: Type = Type(CONTROLLER_API, "Project");
pub(super) const ROLE: Type = Type(RBAC_API, "Role");
pub(super) const ROLE_BINDING: Type = Type(RBAC_API, "RoleBinding");
pub(super) const SECRET: Type = Type("v1", "Secret");
pub(super) const SERVICE_ACCOUNT: Type = Type("v1", "ServiceAccount");
pub(super) const SERVICE_EXPORT_CONFIG: Type = Type(CONTROLLER_API, "ServiceExportConfig");
pub(super) const SLICE: Type = Type(WORKER_API, "Slice");
pub(super) const SLICE_CONFIG: Type = Type(CONTROLLER_API, "SliceConfig");
pub(super) const SLICE_GATEWAY: Type = Type(WORKER_API, "SliceGateway");
pub(super) const SLICE_QOS_CONFIG: Type = Type(CONTROLLER_API, "SliceQoSConfig");

impl From<Type> for Kind {
    fn from(Type(api_version, kind): Type) -> Kind {
        Kind { api_version: api_version.to_owned(), kind: kind.to_owned() }
    }
}

impl Type {
    pub fn within(self, client: &Client, namespace: &str) -> Objects {
        Objects { api: Api::namespaced_with(client.clone(), namespace, &api::resource(&self.into())), of: self }
    }

    pub fn all(self, client: &Client) -> Objects {
        Objects { api: Api::all_with(client.clone(), &api::resource(&self.into())), of: self }
    }
}

/// A client for the objects of one kind, in one namespace or in the whole cluster. A kind that is not served counts as
/// having no objects.
pub(super) struct Objects {
    api: Api<DynamicObject>,
    of: Type,
}

impl Objects {
    pub async fn get(&self, name: &str) -> kube::Result<Option<Value>> {
        Ok(found(self.api.get(name).await)?.map(|object| json!(object)))
    }

    pub async fn list(&self, selector: &str) -> kube::Result<Vec<Value>> {
        let list = found(self.api.list(&ListParams::default().labels(selector)).await)?;
        Ok(list.into_iter().flatten().map(|object| json!(object)).collect())
    }

    /// Lists the names of the matching objects. Only metadata is read, since CRDs are large.
    pub async fn names(&self, selector: &str) -> kube::Result<Vec<String>> {
        let list = found(self.api.list_metadata(&ListParams::default().labels(selector)).await)?;
        Ok(list.into_iter().flatten().filter_map(|object| object.metadata.name).collect())
    }

    /// Creates the object, unless it already exists.
    pub async fn create(&self, mut object: Value) -> kube::Result<()> {
        (object["apiVersion"], object["kind"]) = (json!(self.of.0), json!(self.of.1));
        match self.api.create(&post_params(), &dynamic(object)?).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// Applies `change` and, if that alters the object, replaces the whole object as a Go client would. Returns the
    /// resulting object.
    pub async fn update(&self, current: &Value, change: impl FnOnce(&mut Value)) -> kube::Result<Value> {
        let mut wanted = current.clone();
        change(&mut wanted);
        if wanted == *current {
            return Ok(wanted);
        }
        object::round_trip_spec(&mut wanted);
        Ok(json!(self.api.replace(object::name(current), &post_params(), &dynamic(wanted)?).await?))
    }

    pub async fn merge(&self, name: &str, patch: Value) -> kube::Result<Value> {
        Ok(json!(self.api.patch(name, &patch_params(), &Patch::Merge(patch)).await?))
    }

    /// Patches the status. The UID keeps the patch from applying to a recreated object with the same name.
    pub async fn merge_status(&self, object: &Value, status: Value) -> kube::Result<()> {
        let patch = json!({"metadata": {"uid": object["metadata"]["uid"]}, "status": status});
        self.api.patch_status(object::name(object), &patch_params(), &Patch::Merge(patch)).await.map(drop)
    }

    pub async fn delete(&self, name: &str) -> kube::Result<()> {
        found(self.api.delete(name, &DeleteParams::background()).await).map(drop)
    }

    pub async fn delete_all(&self, selector: &str) -> kube::Result<()> {
        for name in self.names(selector).await? {
            self.delete(&name).await?;
        }
        Ok(())
    }
}

/// Turns a 404 into `None`.
pub(super) fn found<T>(outcome: kube::Result<T>) -> kube::Result<Option<T>> {
    match outcome {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn dynamic(object: Value) -> kube::Result<DynamicObject> {
    serde_json::from_value(object).map_err(kube::Error::SerdeError)
}

fn post_params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PostParams::default() }
}

fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() }
}
