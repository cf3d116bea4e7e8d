//! Operators that uninstall themselves when an object on another cluster is deleted.

use egs_engine::provider::ObjectChange;
use egs_engine::{Action, Diagnostic};
use egs_state::Object;

use crate::cluster::Api;
use crate::object;

/// What such an operator deletes. Its release lists that object's manifest under `remove_after`.
pub(crate) struct Uninstaller {
    /// The operator holds the object with this finalizer, which the manifest lists in `remote_finalizers`.
    pub finalizer: &'static str,
    /// The operator uninstalls only a release in this namespace, and deletes the namespace last.
    pub namespace: &'static str,
    pub crd_group: &'static str,
    /// The name of a ClusterRole and of its binding.
    pub cluster_role: &'static str,
    /// The plan says this of the object.
    pub note: &'static str,
}

impl Uninstaller {
    /// What it deletes besides its release.
    pub(super) async fn deletions(&self, api: &Api) -> Result<Vec<ObjectChange>, Diagnostic> {
        let named = |api_version: &str, kind: &str, name: &str| Object {
            api_version: api_version.into(),
            ..object::core(kind, None, name)
        };
        let kinds = api.all_kinds().await?.into_iter().filter(|it| object::group(&it.api_version) == self.crd_group);
        let crds = kinds.map(|kind| named("apiextensions.k8s.io/v1", "CustomResourceDefinition", &kind.definition()));
        let roles = ["ClusterRole", "ClusterRoleBinding"]
            .map(|kind| named("rbac.authorization.k8s.io/v1", kind, self.cluster_role));
        let deletion = |object: Object| ObjectChange {
            indirect: true,
            note: Some("its operator deletes it as it uninstalls itself".into()),
            ..object::change(Action::Delete, &object)
        };
        Ok(crds.chain(roles).chain([named("v1", "Namespace", self.namespace)]).map(deletion).collect())
    }
}
