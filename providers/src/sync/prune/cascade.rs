//! Computes which objects Kubernetes deletes along with a given set of objects. The code makes no API calls: it works
//! on a [`Scan`], which holds the metadata of the live objects.

use std::collections::{HashMap, HashSet};

use crate::cluster::Scan;
use crate::object::{self, Metadata};

/// Why an object is deleted along with another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Via {
    /// The garbage collector deletes the object once all its owners are gone.
    Owners,
    /// A StatefulSet's `persistentVolumeClaimRetentionPolicy` deletes the PVC.
    RetentionPolicy,
    /// The PersistentVolume's reclaim policy deletes it after its PVC.
    ReclaimPolicy,
    /// The object's CRD is deleted.
    Crd,
    /// The object's namespace is deleted.
    Namespace,
}

/// One way in which an object gets deleted. An object may have several, and any one of them is enough.
pub(super) struct Dependent<'a> {
    pub metadata: &'a Metadata,
    pub via: Via,
    /// The UIDs of the objects that must all be deleted for this one to be deleted. Another resource may delete some of
    /// them.
    pub parents: Vec<String>,
}

/// The consequences of deleting a set of root objects.
#[derive(Default)]
pub(super) struct Cascade<'a> {
    /// The objects that are deleted too, except the pods and revisions that controllers replace all the time.
    pub dependents: Vec<Dependent<'a>>,
    /// The objects that must be kept, and so must first be detached from their owners.
    pub orphans: Vec<&'a Metadata>,
    /// The UIDs of the roots and of every object that the cascade reaches.
    pub reached: HashSet<&'a str>,
}

/// Follows the deletion of `roots` to any depth. `stays` selects the dependents to orphan instead of deleting.
/// Orphaning cannot save an object whose namespace or CRD is deleted.
pub(super) fn cascade<'a>(scan: &'a Scan, roots: &[&'a Metadata], stays: impl Fn(&Metadata) -> bool) -> Cascade<'a> {
    let index = Index::of(scan);
    let is_root: HashSet<&str> = roots.iter().map(|root| root.uid.as_str()).collect();
    let (mut cascade, mut queue) = (Cascade { reached: is_root.clone(), ..Cascade::default() }, roots.to_vec());
    let mut seen = HashSet::new();
    while let Some(parent) = queue.pop() {
        for (child, via) in index.children(parent).filter(|(child, _)| !is_root.contains(&*child.uid)) {
            if matches!(via, Via::Owners | Via::RetentionPolicy) && stays(child) {
                cascade.orphans.push(child);
                continue;
            }
            let parents = if via == Via::Owners { index.listed_owners(child) } else { vec![parent.uid.clone()] };
            if !is_ephemeral(child) && !child.is_terminating && seen.insert((&child.uid, parents.clone())) {
                cascade.dependents.push(Dependent { metadata: child, via, parents });
            }
            if cascade.reached.insert(&child.uid) {
                queue.push(child);
            }
        }
    }
    cascade
}

/// Whether the object is a controller's pod or revision. Those are replaced all the time, so a plan names only their
/// workload.
fn is_ephemeral(live: &Metadata) -> bool {
    let kind = (&*live.object.api_version, &*live.object.kind);
    live.is_dependent() && matches!(kind, ("v1", "Pod") | ("apps/v1", "ReplicaSet" | "ControllerRevision"))
}

/// A key by which a parent finds the objects that are deleted with it.
#[derive(PartialEq, Eq, Hash)]
enum Link<'a> {
    /// The UID in an owner reference.
    Owner(&'a str),
    /// The UID of the PVC whose deletion reclaims a PersistentVolume.
    BoundClaim(&'a str),
    /// A PVC's namespace and name.
    Claim(Option<&'a str>, &'a str),
    /// An API version and a kind.
    Kind(&'a str, &'a str),
    Namespace(&'a str),
}

/// The scanned objects, indexed by UID and by link.
struct Index<'a> {
    scan: &'a Scan,
    by_uid: HashMap<&'a str, &'a Metadata>,
    by_link: HashMap<Link<'a>, Vec<&'a Metadata>>,
}

impl<'a> Index<'a> {
    fn of(scan: &'a Scan) -> Index<'a> {
        let mut by_link: HashMap<_, Vec<_>> = HashMap::new();
        for live in &scan.objects {
            let (object, namespace) = (&live.object, live.object.namespace.as_deref());
            let links = (live.owner_refs.iter().map(|owner| Link::Owner(&owner.uid)))
                .chain(live.reclaimed_after.as_deref().map(Link::BoundClaim))
                .chain(object::is_pvc(object).then_some(Link::Claim(namespace, &object.name)))
                .chain(namespace.map(Link::Namespace))
                .chain([Link::Kind(&object.api_version, &object.kind)]);
            links.for_each(|link| by_link.entry(link).or_default().push(live));
        }
        Index { scan, by_uid: scan.objects.iter().map(|live| (live.uid.as_str(), live)).collect(), by_link }
    }

    fn children(&self, parent: &'a Metadata) -> impl Iterator<Item = (&'a Metadata, Via)> {
        let object = &parent.object;
        let claims = parent.deleted_pvcs.iter().map(|name| Link::Claim(object.namespace.as_deref(), name));
        let kind = self.scan.kinds.get(&object.name).filter(|_| object::is_crd(object));
        let links = [(Link::Owner(&parent.uid), Via::Owners), (Link::BoundClaim(&parent.uid), Via::ReclaimPolicy)]
            .into_iter()
            .chain(claims.map(|claim| (claim, Via::RetentionPolicy)))
            .chain(kind.map(|kind| (Link::Kind(&kind.api_version, &kind.kind), Via::Crd)))
            .chain(object::is_namespace(object).then_some((Link::Namespace(&object.name), Via::Namespace)));
        let children =
            links.flat_map(|(link, via)| self.by_link.get(&link).into_iter().flatten().map(move |it| (*it, via)));
        // The StatefulSet controller deletes a PVC by adding an owner reference, so a PVC that has another owner
        // survives.
        children.filter(|(child, via)| *via != Via::RetentionPolicy || !child.is_dependent())
    }

    /// Returns the UIDs of the object's owners. An owner that a plan does not list, such as a ReplicaSet, is replaced
    /// by its own owners.
    fn listed_owners(&self, child: &Metadata) -> Vec<String> {
        let (mut listed, mut seen, mut queue) = (Vec::new(), HashSet::new(), Vec::from_iter(&child.owner_refs));
        while let Some(owner) = queue.pop() {
            match self.by_uid.get(&*owner.uid) {
                _ if !seen.insert(&owner.uid) => {}
                Some(live) if is_ephemeral(live) => queue.extend(&live.owner_refs),
                Some(live) if live.is_terminating && live.is_dependent() => queue.extend(&live.owner_refs),
                _ => listed.push(owner.uid.clone()),
            }
        }
        listed
    }
}

#[cfg(test)]
mod tests {
    use egs_engine::Action;
    use egs_engine::provider::{ObjectChange, drop_surviving_dependents};
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::cluster::{Kind, ServedKind};

    /// Builds an object whose UID equals its name, so `owners` are names.
    fn sample(api_version: &str, kind: &str, name: &str, owners: &[&str], spec: Json) -> Metadata {
        let is_namespaced = !["Namespace", "PersistentVolume", "CustomResourceDefinition"].contains(&kind);
        let metadata = json!({
            "name": name,
            "uid": name,
            "namespace": is_namespaced.then_some(if name == "elsewhere" { "other" } else { "apps" }),
            "ownerReferences": Vec::from_iter(owners.iter().map(|uid| json!({"uid": uid}))),
            "annotations": {"pv.kubernetes.io/provisioned-by": "driver"},
        });
        Metadata::of(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}))
    }

    fn cluster() -> Scan {
        let core = |kind, name, owners: &[&str]| sample("v1", kind, name, owners, Json::Null);
        let claim = |name, owners: &[&str]| core("PersistentVolumeClaim", name, owners);
        let volume = |name, claim, policy| {
            let spec = json!({"claimRef": {"uid": claim}, "persistentVolumeReclaimPolicy": policy});
            sample("v1", "PersistentVolume", name, &[], spec)
        };
        let set = |name, policy| {
            let templates = json!([{"metadata": {"name": "data"}}]);
            let policy = json!({"whenDeleted": policy});
            let spec = json!({"volumeClaimTemplates": templates, "persistentVolumeClaimRetentionPolicy": policy});
            sample("apps/v1", "StatefulSet", name, &[], spec)
        };
        let objects = vec![
            core("Namespace", "other", &[]),
            sample("apiextensions.k8s.io/v1", "CustomResourceDefinition", "databases.x.io", &[], Json::Null),
            sample("x.io/v1", "Database", "db", &[], Json::Null),
            core("ConfigMap", "middle", &["db"]),
            claim("deep", &["middle"]),
            volume("deleted", "deep", "Delete"),
            core("ConfigMap", "a", &[]),
            core("ConfigMap", "b", &[]),
            claim("shared", &["a", "b"]),
            volume("retained", "shared", "Retain"),
            sample("apps/v1", "Deployment", "web", &[], Json::Null),
            sample("apps/v1", "ReplicaSet", "web-1", &["web"], Json::Null),
            core("Pod", "web-1-x", &["web-1"]),
            claim("scratch", &["web-1-x"]),
            set("deletes", "Delete"),
            claim("data-deletes-0", &[]),
            set("retains", "Retain"),
            claim("data-retains-0", &[]),
            core("Secret", "elsewhere", &[]),
            core("ConfigMap", "ping", &["pong"]),
            core("ConfigMap", "pong", &["ping"]),
        ];
        let served = ServedKind { plural: "databases".into(), namespaced: true };
        let kind = Kind { api_version: "x.io/v1".into(), kind: "Database".into(), served };
        Scan { objects, unlisted: Vec::new(), kinds: [(kind.crd_name(), kind)].into() }
    }

    /// Deletes all the named roots in one plan, each as its own resource. Returns the names of the objects that are
    /// deleted with them, and of those that are orphaned.
    fn cascade_of(resources: &[&str], staying: &str) -> (String, String) {
        let (scan, mut lists, mut orphans) = (cluster(), Vec::new(), Vec::new());
        let deletion = |live: &Metadata, deleted_with: Vec<String>| ObjectChange {
            uid: Some(live.uid.clone()),
            indirect: !deleted_with.is_empty(),
            deleted_with,
            ..ObjectChange::new(Action::Delete, live.object.clone())
        };
        for name in resources {
            let root = scan.objects.iter().find(|live| live.uid == *name).unwrap();
            let cascade = cascade(&scan, &[root], |live| live.uid == staying);
            orphans.extend(cascade.orphans.iter().map(|live| live.uid.clone()));
            let dependents = cascade.dependents.into_iter().map(|it| deletion(it.metadata, it.parents));
            lists.push(Vec::from_iter(dependents.chain([deletion(root, Vec::new())])));
        }
        drop_surviving_dependents(lists.iter_mut().collect());
        let mut names = Vec::from_iter(lists.iter().flatten().filter(|it| it.indirect).map(|it| &*it.object.name));
        names.sort();
        names.dedup();
        (names.join(" "), orphans.join(" "))
    }

    #[test]
    fn a_deletion_cascades_as_in_kubernetes() {
        let samples: [(&[&str], &str); 9] = [
            (&["db"], "deep deleted middle"),
            (&["databases.x.io"], "db deep deleted middle"),
            (&["other"], "elsewhere"),
            (&["a"], ""),
            (&["a", "b"], "shared"),
            (&["web"], "scratch"),
            (&["deletes"], "data-deletes-0"),
            (&["retains"], ""),
            (&["ping"], "pong"),
        ];
        for (roots, expected) in samples {
            assert_eq!(cascade_of(roots, ""), (expected.into(), String::new()), "{roots:?}");
        }
    }

    #[test]
    fn a_kept_object_is_orphaned_unless_its_namespace_is_deleted() {
        assert_eq!(cascade_of(&["db"], "deep"), ("middle".into(), "deep".into()));
        assert_eq!(cascade_of(&["deletes"], "data-deletes-0"), (String::new(), "data-deletes-0".into()));
        assert_eq!(cascade_of(&["other"], "elsewhere"), ("elsewhere".into(), String::new()));
    }
}
