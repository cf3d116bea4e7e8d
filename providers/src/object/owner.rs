//! Determines who owns a live object, from its labels, annotations and managed fields. Adoption, CRD upgrades and
//! deletion all rely on [`owner_of`].

use std::fmt;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::each;

/// The prefix of the field manager with which a stack (an egs config and its state) applies objects. The stack's name
/// follows.
pub(crate) const STACK_MANAGER_PREFIX: &str = "egs/";
/// The prefix of the field manager for `patch` resources, which is separate so that patched fields do not count as
/// drift.
pub(crate) const PATCH_MANAGER_PREFIX: &str = "egs-patch/";
/// The prefix of the field manager that writes a chart's `crds/` folders. The release's `namespace/name` follows.
pub(crate) const CRDS_MANAGER_PREFIX: &str = "egs-crds/";
pub(crate) const HELM_MANAGER: &str = "helm";
/// The field manager that inherits the fields of a stack that no longer owns an object.
const FORMER_MANAGER: &str = "egs-former";

/// A label or an annotation that shows ownership, given as the map in `metadata` and the key in that map.
type Marker = (&'static str, &'static str);

const ARGO_TRACKING_ID: Marker = ("annotations", "argocd.argoproj.io/tracking-id");
const ARGO_INSTANCE: Marker = ("labels", "argocd.argoproj.io/instance");
/// Argo CD tracked objects by this label before version 3. Most charts set it too, so it counts only if Argo CD wrote
/// it.
const INSTANCE: Marker = ("labels", "app.kubernetes.io/instance");
const FLUX_KUSTOMIZATION: Marker = ("labels", "kustomize.toolkit.fluxcd.io/name");
const FLUX_HELM_RELEASE: Marker = ("labels", "helm.toolkit.fluxcd.io/name");
const FLUX_NAMESPACES: [Marker; 2] =
    [("labels", "kustomize.toolkit.fluxcd.io/namespace"), ("labels", "helm.toolkit.fluxcd.io/namespace")];
const OLM: [Marker; 2] = [("labels", "olm.managed"), ("labels", "olm.owner")];
const ADD_ON_MODE: Marker = ("labels", "addonmanager.kubernetes.io/mode");
const RANCHER_SET: Marker = ("annotations", "objectset.rio.cattle.io/id");
const RELEASE_NAME: Marker = ("annotations", Release::NAME_ANNOTATION);
const RELEASE_NAMESPACE: Marker = ("annotations", Release::NAMESPACE_ANNOTATION);

/// Identifies a Helm release within a cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Release {
    pub name: String,
    pub namespace: String,
}

/// An entry of `metadata.ownerReferences`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct OwnerRef {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
}

/// The tool or object that manages a live object.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Owner {
    ArgoCd(String),
    /// A Flux Kustomization or HelmRelease, by name.
    Flux(String),
    Olm,
    /// The add-on manager of Kubernetes, or that of k3s, RKE2 and Rancher.
    AddOn,
    Stack(String),
    Release(Release),
    Controller(OwnerRef),
    /// egs wrote the object, a CRD, from this release's `crds/` folders.
    CrdsOf(Release),
    /// Helm created the object, a CRD, from a `crds/` folder. Helm does not record for which release.
    HelmInstall,
    /// The field manager of plain kubectl, or of any other program that installed a CRD.
    Manager(String),
}

/// Returns the owner of `live`, of which only the metadata is needed. An owner that would undo a write takes precedence
/// over one that only created the object.
pub(crate) fn owner_of(live: &Json) -> Option<Owner> {
    reconciler(live)
        .or_else(|| stacks(live).next().map(|stack| Owner::Stack(stack.to_owned())))
        .or_else(|| release_of(live).map(Owner::Release))
        .or_else(|| owner_refs(live).find(|owner| owner.controller).map(Owner::Controller))
        .or_else(|| if has_crd_fields(live) { crd_installer(live) } else { kubectl(live) })
}

/// Whether the stack has applied the object, regardless of other owners.
pub(crate) fn is_applied_by(live: &Json, stack: &str) -> bool {
    stacks(live).any(|other| other == stack)
}

/// Returns the release that Helm would consider the object's owner, regardless of other owners.
pub(crate) fn release_of(live: &Json) -> Option<Release> {
    let release =
        Release { name: marker(live, RELEASE_NAME)?.into(), namespace: marker(live, RELEASE_NAMESPACE)?.into() };
    // A controller may copy annotations to the objects that it creates, as from a Deployment to its ReplicaSets.
    let is_copied = owner_refs(live).any(|owner| owner.controller)
        && !writers(live, RELEASE_NAME).any(|manager| manager.contains(HELM_MANAGER));
    (!is_copied).then_some(release)
}

pub(crate) fn owner_refs(live: &Json) -> impl Iterator<Item = OwnerRef> {
    each(&live["metadata"]["ownerReferences"]).filter_map(|owner| OwnerRef::deserialize(owner).ok())
}

/// Returns a merge patch that removes the labels and annotations of other owners, except those that `desired` sets.
pub(crate) fn without_owner_markers(live: &Json, desired: &Json) -> Json {
    let others = [ARGO_TRACKING_ID, ARGO_INSTANCE, FLUX_KUSTOMIZATION, FLUX_HELM_RELEASE, ADD_ON_MODE, RANCHER_SET];
    let markers = others.into_iter().chain(FLUX_NAMESPACES).chain(OLM).chain([RELEASE_NAME, RELEASE_NAMESPACE]);
    let mut patch = json!({"metadata": {}});
    for (map, key) in markers.filter(|it| marker(live, *it).is_some() && marker(desired, *it).is_none()) {
        patch["metadata"][map][key] = Json::Null;
    }
    patch
}

/// Returns the object's `managedFields`, with each stack or Argo CD manager that `should_release` accepts renamed so
/// that it no longer owns the object.
pub(crate) fn without_owner_managers(live: &Json, should_release: impl Fn(&str) -> bool) -> Json {
    let renamed = |entry: &Json| {
        let mut entry = entry.clone();
        let name = manager(&entry);
        if (name.starts_with(STACK_MANAGER_PREFIX) || is_argo(name)) && should_release(name) {
            (entry["manager"], entry["operation"]) = (FORMER_MANAGER.into(), "Update".into());
        }
        entry
    };
    entries(live).map(renamed).collect()
}

/// Returns the GitOps tool or add-on manager that reconciles the object, if any.
fn reconciler(live: &Json) -> Option<Owner> {
    // A marker that egs or Helm wrote proves nothing. Published manifests often carry the add-on manager's label.
    let foreign = |it: Marker| marker(live, it).filter(|_| !writers(live, it).any(is_egs_or_helm));
    let tracked = foreign(ARGO_TRACKING_ID).and_then(|id| id.split(':').next()).or(foreign(ARGO_INSTANCE));
    let labelled = || foreign(INSTANCE).filter(|_| writers(live, INSTANCE).any(is_argo));
    let flux = foreign(FLUX_KUSTOMIZATION).or(foreign(FLUX_HELM_RELEASE));
    (tracked.or_else(labelled).map(|application| Owner::ArgoCd(application.into())))
        .or(flux.map(|name| Owner::Flux(name.into())))
        .or(OLM.into_iter().find_map(foreign).map(|_| Owner::Olm))
        .or(foreign(ADD_ON_MODE).or(foreign(RANCHER_SET)).map(|_| Owner::AddOn))
}

/// Returns who installed a CRD. `spec.versions` is an atomic list that holds the schemas, so its manager chose the
/// CRD's version.
fn crd_installer(live: &Json) -> Option<Owner> {
    let release = |entry: &Json| {
        let (namespace, name) = manager(entry).strip_prefix(CRDS_MANAGER_PREFIX)?.split_once('/')?;
        Some(Owner::CrdsOf(Release { name: name.into(), namespace: namespace.into() }))
    };
    let has_versions = |entry: &&Json| entry["fieldsV1"]["f:spec"]["f:versions"].is_object();
    let writers = || entries(live).filter(has_versions);
    let is_helm =
        |entry: &Json| manager(entry) == HELM_MANAGER || manager(entry).starts_with("terraform-provider-helm");
    if writers().any(|entry| is_egs_or_helm(manager(entry)) || is_helm(entry)) {
        return writers().find_map(release).or(writers().any(is_helm).then_some(Owner::HelmInstall));
    }
    let other = writers().next()?;
    // Editing a CRD that egs wrote is only drift, but installing another copy over it changes the owner.
    let installs = other["operation"] == "Apply"
        || ["kubectl-client-side-apply", "kubectl-replace"].contains(&manager(other))
        || is_argo(manager(other));
    entries(live).find_map(release).filter(|_| !installs).or(Some(Owner::Manager(manager(other).into())))
}

fn kubectl(live: &Json) -> Option<Owner> {
    let creators = ["kubectl", "kubectl-client-side-apply", "kubectl-create"];
    entries(live).map(manager).find(|name| creators.contains(name)).map(|name| Owner::Manager(name.into()))
}

/// Whether the object is a CRD. A metadata-only response does not give the kind, but only a CRD has `spec.names` and
/// `spec.scope`.
fn has_crd_fields(live: &Json) -> bool {
    let has = |field: &str| entries(live).any(|entry| entry["fieldsV1"]["f:spec"][field].is_object());
    has("f:names") && has("f:scope")
}

fn stacks(live: &Json) -> impl Iterator<Item = &str> {
    let applies = entries(live).filter(|entry| entry["operation"] == "Apply");
    applies.filter_map(|entry| manager(entry).strip_prefix(STACK_MANAGER_PREFIX))
}

fn is_egs_or_helm(manager: &str) -> bool {
    [HELM_MANAGER, FORMER_MANAGER].contains(&manager)
        || manager.starts_with(STACK_MANAGER_PREFIX)
        || manager.starts_with(CRDS_MANAGER_PREFIX)
}

fn is_argo(manager: &str) -> bool {
    manager.starts_with("argocd")
}

fn entries(live: &Json) -> impl Iterator<Item = &Json> {
    each(&live["metadata"]["managedFields"])
}

fn manager(entry: &Json) -> &str {
    entry["manager"].as_str().unwrap_or_default()
}

fn marker(object: &Json, (map, key): Marker) -> Option<&str> {
    object["metadata"][map][key].as_str()
}

/// Returns the field managers that own a label or an annotation.
fn writers(live: &Json, (map, key): Marker) -> impl Iterator<Item = &str> {
    let has_it =
        move |entry: &&Json| entry["fieldsV1"]["f:metadata"][format!("f:{map}")][format!("f:{key}")].is_object();
    entries(live).filter(has_it).map(manager)
}

impl Owner {
    /// Whether the owner keeps the object in sync with its own source, and so would undo a write or a deletion.
    pub fn reconciles(&self) -> bool {
        matches!(self, Owner::ArgoCd(_) | Owner::Flux(_) | Owner::Olm | Owner::AddOn)
    }
}

impl Release {
    pub const NAME_ANNOTATION: &str = "meta.helm.sh/release-name";
    pub const NAMESPACE_ANNOTATION: &str = "meta.helm.sh/release-namespace";
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Owner::ArgoCd(application) => write!(f, "the Argo CD application `{application}`"),
            Owner::Flux(name) => write!(f, "Flux's `{name}`"),
            Owner::Olm => write!(f, "OLM"),
            Owner::AddOn => write!(f, "the cluster's add-on manager"),
            Owner::Stack(stack) => write!(f, "the stack `{stack}`"),
            Owner::Release(release) | Owner::CrdsOf(release) => write!(f, "the Helm release {release}"),
            Owner::Controller(OwnerRef { kind, name, .. }) => write!(f, "the {kind} {name}"),
            Owner::HelmInstall => write!(f, "another Helm install"),
            Owner::Manager(manager) => write!(f, "the field manager `{manager}`"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, operation: &str, fields: Json) -> Json {
        json!({"manager": manager, "operation": operation, "fieldsV1": fields})
    }

    /// Builds an object on which `manager` has set these labels and annotations.
    fn marked(manager: &str, markers: &[(Marker, &str)]) -> Json {
        let (mut live, mut fields) = (json!({}), json!({}));
        for ((map, key), value) in markers {
            live["metadata"][map][key] = (*value).into();
            fields["f:metadata"][format!("f:{map}")][format!("f:{key}")] = json!({});
        }
        let operation = if manager.starts_with("egs/") { "Apply" } else { "Update" };
        live["metadata"]["managedFields"] = json!([entry(manager, operation, fields)]);
        live
    }

    fn controlled(mut live: Json) -> Json {
        live["metadata"]["ownerReferences"] = json!([{"kind": "Deployment", "name": "web", "controller": true}]);
        live
    }

    fn crd(creator: &str, versions_by: &str, operation: &str) -> Json {
        let created = entry(creator, "Update", json!({"f:spec": {"f:names": {}, "f:scope": {}}}));
        let versions = entry(versions_by, operation, json!({"f:spec": {"f:versions": {}}}));
        json!({"metadata": {"managedFields": [created, versions]}})
    }

    #[test]
    fn each_sample_has_its_owner() {
        let release = [(RELEASE_NAME, "db"), (RELEASE_NAMESPACE, "data")];
        let flux_release = [release[0], release[1], (FLUX_HELM_RELEASE, "db")];
        let samples = [
            (marked("someone", &[]), "nobody"),
            (marked("kubectl-edit", &[]), "nobody"),
            (marked("kubectl-client-side-apply", &[]), "the field manager `kubectl-client-side-apply`"),
            (marked("egs/prod", &[]), "the stack `prod`"),
            (marked("helm", &release), "the Helm release data/db"),
            (marked("x", &[(ARGO_TRACKING_ID, "apps:/ConfigMap:a/b")]), "the Argo CD application `apps`"),
            (marked("argocd-controller", &[(INSTANCE, "apps")]), "the Argo CD application `apps`"),
            (marked("someone", &[(INSTANCE, "apps")]), "nobody"),
            (marked("kustomize-controller", &[(FLUX_KUSTOMIZATION, "infra")]), "Flux's `infra`"),
            (marked("helm-controller", &flux_release), "Flux's `db`"),
            (marked("olm", &[(OLM[0], "true")]), "OLM"),
            (marked("kubectl", &[(ADD_ON_MODE, "Reconcile")]), "the cluster's add-on manager"),
            (marked("deploy@node", &[(RANCHER_SET, "")]), "the cluster's add-on manager"),
            (marked("egs/prod", &[(ADD_ON_MODE, "Reconcile")]), "the stack `prod`"),
            (controlled(marked("someone", &[])), "the Deployment web"),
            (controlled(marked("kube-controller-manager", &release)), "the Deployment web"),
            (controlled(marked("helm", &release)), "the Helm release data/db"),
            (crd("helm", "helm", "Update"), "another Helm install"),
            (marked(FORMER_MANAGER, &[(ADD_ON_MODE, "Reconcile")]), "nobody"),
            (crd("helm", "egs-crds/data/db", "Update"), "the Helm release data/db"),
            (crd("operator", "operator", "Update"), "the field manager `operator`"),
            (crd("egs-crds/data/db", "kubectl-edit", "Update"), "the Helm release data/db"),
            (crd("egs-crds/data/db", "kubectl", "Apply"), "the field manager `kubectl`"),
        ];
        for (live, expected) in samples {
            assert_eq!(owner_of(&live).map_or("nobody".into(), |owner| owner.to_string()), expected, "{live}");
        }
    }

    #[test]
    fn an_object_that_is_taken_over_keeps_no_other_owner() {
        let markers = [(ARGO_TRACKING_ID, "apps:x"), (INSTANCE, "apps"), (FLUX_KUSTOMIZATION, "infra")];
        for mut live in [marked("argocd-controller", &markers), marked("egs/other", &[])] {
            let patch = without_owner_markers(&live, &Json::Null);
            live["metadata"]["managedFields"] = without_owner_managers(&live, |_| true);
            json_patch::merge(&mut live, &patch);
            assert_eq!(owner_of(&live), None, "{live}");
        }
    }
}
