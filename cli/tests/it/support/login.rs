//! Kubeconfigs with limited RBAC permissions, for tests of what egs does without admin rights.

use std::fs;
use std::path::Path;

use kube::api::PostParams;
use kube::core::Request;
use serde_json::{Value, json};

use super::{Cluster, block_on};

impl Cluster<'_> {
    /// Creates `role`, binds it to a new ServiceAccount, and writes a kubeconfig with that account's token. `role` is a
    /// Role or a ClusterRole, and its name must be unique to the test.
    pub fn login_with(&self, role: Value, kubeconfig: &Path) {
        self.apply(role.clone());
        let [kind, name] = [&role["kind"], &role["metadata"]["name"]].map(|text| text.as_str().unwrap());
        self.login_as(kind, name, role["metadata"].clone(), kubeconfig);
    }

    /// Like [`Cluster::login_with`], for a role that exists. `metadata` is that of the binding, which applies to the
    /// whole cluster unless it has a namespace.
    pub fn login_as(&self, kind: &str, role: &str, metadata: Value, kubeconfig: &Path) {
        let name = metadata["name"].as_str().unwrap();
        let binding = if metadata["namespace"].is_null() { "ClusterRoleBinding" } else { "RoleBinding" };
        self.apply(
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": "default"}}),
        );
        self.apply(json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": binding, "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
        }));
        let token_request =
            json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}}).to_string();
        let accounts = Request::new("/api/v1/namespaces/default/serviceaccounts");
        let request =
            accounts.create_subresource("token", name, &PostParams::default(), token_request.into_bytes()).unwrap();
        let response: Value = block_on(self.client.request(request)).unwrap();

        let mut config: Value = serde_yaml::from_slice(&fs::read(&self.kubeconfig).unwrap()).unwrap();
        let context = config["contexts"].as_array().unwrap().iter().find(|it| it["name"] == *self.context).unwrap();
        let user = context["context"]["user"].clone();
        config["users"] = json!([{"name": user, "user": {"token": response["status"]["token"]}}]);
        fs::write(kubeconfig, config.to_string()).unwrap();
    }
}
