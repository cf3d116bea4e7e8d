//! Describes operators that uninstall themselves when an object on another cluster, such as their registration, is
//! deleted.

use egs_engine::provider::ObjectChange;
use egs_engine::{Action, Diagnostic};
use egs_state::Object;

use crate::cluster::Api;
use crate::object;

/// What a self-uninstalling operator deletes. In the config, the operator's chart lists the manifest of the triggering
/// object under `remove_after`.
pub(crate) struct Uninstaller {
    /// The finalizer that the operator puts on the triggering object. That object's manifest lists it in
    /// `remote_finalizers`.
    pub finalizer: &'static str,
    /// The operator uninstalls only a release in this namespace, and deletes the namespace last.
    pub namespace: &'static str,
    /// The API group whose CRDs the operator deletes.
    pub crd_group: &'static str,
    /// The name of the ClusterRole and the ClusterRoleBinding that the operator deletes.
    pub cluster_role: &'static str,
    /// The field of the triggering object's status in which the operator reports how far it has come.
    pub progress_field: &'static str,
    /// The note that a plan shows on the deletion of the triggering object.
    pub note: &'static str,
}

impl Uninstaller {
    /// Returns the deletions that the operator performs besides uninstalling its release.
    pub(super) async fn deletions(&self, api: &Api) -> Result<Vec<ObjectChange>, Diagnostic> {
        let named = |api_version: &str, kind: &str, name: &str| Object {
            api_version: api_version.into(),
            ..object::core(kind, None, name)
        };
        let kinds = api.all_kinds().await?.into_iter().filter(|it| object::group(&it.api_version) == self.crd_group);
        let crds = kinds.map(|kind| named("apiextensions.k8s.io/v1", "CustomResourceDefinition", &kind.crd_name()));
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
