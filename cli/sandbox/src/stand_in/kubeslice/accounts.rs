//! Simulates the RBAC objects that the KubeSlice controller creates in a Project's namespace: Roles, and
//! ServiceAccounts for users and worker clusters.

use kube::Client;
use serde_json::{Value, json};

use super::client::{ROLE, ROLE_BINDING, SECRET, SERVICE_ACCOUNT};
use super::object;

/// The label on the objects that the controller creates. Its value is `KIND-NAME` of the object that they were created
/// for.
pub(super) const OWNER_LABEL: &str = "kubeslice-controller-resource-name";

#[derive(Clone, Copy)]
pub(super) enum Access {
    ReadOnly,
    ReadWrite,
    Worker,
}

impl Access {
    /// Returns the name that the ServiceAccount, the RoleBinding and the Secret share.
    pub fn account(self, holder: &str) -> String {
        let infix = match self {
            Access::ReadOnly => "ro",
            Access::ReadWrite => "rw",
            Access::Worker => "worker",
        };
        format!("kubeslice-rbac-{infix}-{}", holder.to_lowercase())
    }

    fn role(self) -> &'static str {
        match self {
            Access::ReadOnly => "kubeslice-read-only",
            Access::ReadWrite => "kubeslice-read-write",
            Access::Worker => "kubeslice-worker-cluster",
        }
    }

    fn verbs(self) -> &'static [&'static str] {
        match self {
            Access::ReadOnly => &["get", "list", "watch"],
            Access::ReadWrite => &["get", "list", "watch", "create", "update", "patch", "delete"],
            Access::Worker => &["get", "list", "watch", "update", "patch"],
        }
    }
}

/// The accounts in a Project's namespace that belong to one Project or Cluster, which is `owner`.
pub(super) struct Accounts<'a> {
    pub client: &'a Client,
    pub namespace: &'a str,
    pub owner: &'a Value,
}

impl Accounts<'_> {
    pub async fn create_roles(&self) -> kube::Result<()> {
        for access in [Access::ReadOnly, Access::ReadWrite, Access::Worker] {
            let groups = ["controller.kubeslice.io", "worker.kubeslice.io"];
            let rules = json!([{"apiGroups": groups, "resources": ["*"], "verbs": access.verbs()}]);
            let role = json!({"metadata": self.metadata(access.role()), "rules": rules});
            ROLE.within(self.client, self.namespace).create(role).await?;
        }
        Ok(())
    }

    /// Creates a ServiceAccount, its RoleBinding and its token Secret. Kubernetes then fills in the Secret's `token`,
    /// `ca.crt` and `namespace`.
    pub async fn create(&self, access: Access, holder: &str) -> kube::Result<()> {
        let name = access.account(holder);
        let metadata = self.metadata(&name);
        let account = json!({"metadata": metadata, "secrets": [{"name": name}]});
        let binding = json!({
            "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": access.role()},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": self.namespace}],
        });
        let mut secret = json!({"metadata": metadata, "type": "kubernetes.io/service-account-token"});
        secret["metadata"]["annotations"] = json!({"kubernetes.io/service-account.name": name});
        for (kind, object) in [(SERVICE_ACCOUNT, account), (ROLE_BINDING, binding), (SECRET, secret)] {
            kind.within(self.client, self.namespace).create(object).await?;
        }
        Ok(())
    }

    pub async fn delete_except(&self, kept: &[String]) -> kube::Result<()> {
        let selector = format!("{OWNER_LABEL}={}", self.owner_label());
        let names = SERVICE_ACCOUNT.within(self.client, self.namespace).names(&selector).await?;
        for name in names.iter().filter(|name| !kept.contains(name)) {
            for kind in [SECRET, ROLE_BINDING, SERVICE_ACCOUNT] {
                kind.within(self.client, self.namespace).delete(name).await?;
            }
        }
        Ok(())
    }

    fn metadata(&self, name: &str) -> Value {
        json!({"name": name, "labels": {OWNER_LABEL: self.owner_label()}})
    }

    /// Returns the value for [`OWNER_LABEL`], shortened to be valid: at most 63 characters, ending in a letter or a
    /// digit.
    fn owner_label(&self) -> String {
        let whole = format!("{}-{}", object::text(&self.owner["kind"]), object::name(self.owner));
        whole.chars().take(63).collect::<String>().trim_end_matches(['-', '.']).to_owned()
    }
}
