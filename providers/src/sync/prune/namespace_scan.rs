//! Decides whether a namespace may be deleted, given the objects in it.

use std::collections::{HashMap, HashSet};

use egs_engine::Diagnostic;
use egs_engine::provider::{ObjectChange, RemovalOptions};
use egs_state::Object;

use super::inventory::StackInventory;
use super::volumes;
use crate::cluster::{Api, ErrorKind, Scan};
use crate::object::{self, Fact, Metadata, ObjectKey, OwnerRef};
use crate::os::words::join_limited;

/// The settings with which a namespace's contents are checked.
pub(super) struct NamespaceScan<'a> {
    /// What the stack owns on the cluster.
    pub inventory: &'a StackInventory,
    pub options: RemovalOptions,
    /// The changes that the approved plan showed, or `None` while planning.
    pub shown: Option<&'a [ObjectChange]>,
}

/// Whether a namespace is deleted.
pub(super) enum Verdict {
    Goes,
    /// The namespace is kept, for this reason.
    Stays(String),
}

/// Whether an object keeps its namespace from being deleted, and why.
#[derive(Clone, Copy, PartialEq)]
enum Disposition {
    /// The object may be deleted with the namespace.
    None,
    /// The object holds data, and `--keep-data` was passed.
    Data,
    /// The object has `helm.sh/resource-policy: keep`.
    Kept,
    /// The object does not belong to this stack.
    Foreign,
}

impl NamespaceScan<'_> {
    /// Decides whether `namespace` may be deleted. `scan` must cover at least that namespace.
    pub async fn check(&self, api: &Api, scan: &Scan, namespace: &Object) -> Result<Verdict, Diagnostic> {
        let inside = scan.objects.iter().filter(|live| live.object.namespace.as_ref() == Some(&namespace.name));
        let inside: Vec<&Metadata> = inside.collect();
        let uids: HashSet<&str> = inside.iter().map(|live| live.uid.as_str()).collect();
        let is_ours = |live: &&&Metadata| self.inventory.has(live) || live.is_dependent();
        let sets = inside.iter().filter(|live| live.object.kind == volumes::SET).filter(is_ours);
        let sets: Vec<&str> = sets.map(|set| set.object.name.as_str()).collect();
        let removed_kinds = self.inventory.definitions.iter().filter_map(|name| scan.kinds.get(name));
        let removed_kinds: Vec<_> = removed_kinds.collect();

        let (mut dispositions, mut is_foreign) = (Vec::new(), HashMap::new());
        for live in inside.iter().filter(|live| !live.is_terminating) {
            let mut disposition =
                self.disposition(live, scan, &sets, removed_kinds.iter().any(|kind| kind.is_of(&live.object)));
            // A dependent is treated like its root owner. An owner inside the namespace is checked in its own turn.
            for owner in live.owner_refs.iter().filter(|owner| !uids.contains(&*owner.uid)) {
                if !is_foreign.contains_key(&owner.uid) {
                    is_foreign.insert(&owner.uid, self.has_foreign_root(api, owner, namespace).await?);
                }
                if disposition == Disposition::None && is_foreign[&owner.uid] && !self.inventory.has(live) {
                    disposition = Disposition::Foreign;
                }
            }
            dispositions.push((disposition, format!("{} {}", live.object.kind, live.object.name)));
        }
        let names = |wanted: Disposition| {
            let names = Vec::from_iter(
                dispositions.iter().filter(|(disposition, _)| *disposition == wanted).map(|it| it.1.clone()),
            );
            (!names.is_empty()).then(|| join_limited(names, 5))
        };
        let unlisted = Vec::from_iter(scan.unlisted.iter().filter(|it| it.served.namespaced).map(|it| it.kind.clone()));
        let why = match (names(Disposition::Data), names(Disposition::Foreign), names(Disposition::Kept)) {
            (Some(data), ..) => return Ok(Verdict::Stays(format!("{namespace} stays, for its data: {data}"))),
            _ if self.options.sweep => return Ok(Verdict::Goes),
            (_, Some(foreign), _) => format!("for what is not this stack's: {foreign}"),
            (.., Some(kept)) => format!("for what is marked to be kept: {kept}"),
            _ if !unlisted.is_empty() => format!("since egs cannot list its {}", join_limited(unlisted, 5)),
            _ => return Ok(Verdict::Goes),
        };
        let help_text = if self.shown.is_none() { "; --sweep deletes it anyway" } else { "" };
        Ok(Verdict::Stays(format!("{namespace} stays, {why}{help_text}")))
    }

    /// Classifies one object. `sets` are the names of the StatefulSets that are deleted with the namespace.
    fn disposition(&self, live: &Metadata, scan: &Scan, sets: &[&str], crd_is_deleted: bool) -> Disposition {
        let (inventory, object) = (self.inventory, &live.object);
        let is_kind_removed = inventory.removed_facts.contains(&Fact::kind(&object.api_version, &object.kind).id());
        let is_data = object::is_volume(object) || inventory.retained.contains(&ObjectKey::of(object));
        let is_claimed = inventory.pvc_prefixes.iter().any(|prefix| volumes::has_pvc_prefix(object, prefix))
            || sets.iter().any(|set| volumes::may_be_of(object, set));
        let shown = self.shown.and_then(|shown| shown.iter().find(|it| it.is_destructive() && it.object == *object));
        match () {
            () if self.options.keep_data && (is_data || (is_kind_removed && !live.is_dependent())) => Disposition::Data,
            () if live.is_dependent() || is_from_platform(live, scan) => Disposition::None,
            () if live.is_kept => Disposition::Kept,
            // A leftover hook is useless without its release, and the release record would keep the namespace by
            // itself.
            () if live.is_hook || live.is_token_secret => Disposition::None,
            () if let Some(shown) = shown => match shown.uid.as_ref() == Some(&live.uid) {
                true => Disposition::None,
                false => Disposition::Foreign,
            },
            () if inventory.has(live)
                || is_claimed
                || (crd_is_deleted && !live.is_claimed() && self.shown.is_none()) =>
            {
                Disposition::None
            }
            () => Disposition::Foreign,
        }
    }

    /// Whether the chain of cluster-scoped owners ends at an object that is not this stack's and that survives this
    /// run.
    async fn has_foreign_root(&self, api: &Api, owner: &OwnerRef, namespace: &Object) -> Result<bool, Diagnostic> {
        let (mut queue, mut seen) = (vec![owner.clone()], HashSet::new());
        while let Some(OwnerRef { api_version, kind, name, uid, .. }) = queue.pop() {
            let object = api.as_served(&Object { api_version, kind, namespace: None, name }).await?;
            let served = api.kind(&object.api_version, &object.kind).await?;
            // A namespaced owner that is not in the namespace no longer exists.
            let Some(served) = served.filter(|served| !served.namespaced && object != *namespace) else { continue };
            let live = match api.metadata(&object).await {
                Err(error) if error.kind() == ErrorKind::Forbidden => return Ok(true),
                live => live.map_err(|error| error.on("read", &object))?,
            };
            let crd = format!("{}.{}", served.plural, object::group(&object.api_version));
            let Some(live) = live.map(|live| Metadata { object, ..Metadata::of(&live) }) else { continue };
            let crd_is_deleted = self.shown.is_none() && self.inventory.definitions.contains(&crd);
            let is_ours = self.inventory.has(&live) && !live.is_kept;
            if live.uid != uid || live.is_terminating || is_ours || crd_is_deleted || !seen.insert(uid) {
                continue;
            }
            if !live.is_dependent() {
                return Ok(true);
            }
            queue.extend(live.owner_refs);
        }
        Ok(false)
    }
}

/// Whether the object comes with a namespace or a Helm release, and so is not shown in a plan.
pub(super) fn is_implicit(live: &Metadata, scan: &Scan) -> bool {
    live.is_release_record || is_from_platform(live, scan)
}

/// Whether Kubernetes or a managed platform has created the object in its namespace.
fn is_from_platform(live: &Metadata, scan: &Scan) -> bool {
    let has_binding = |name: &String| {
        let mut bindings = scan.objects.iter().map(|other| &other.object).filter(|it| it.kind == "RoleBinding");
        bindings.any(|it| it.name == *name && it.namespace == live.object.namespace)
    };
    !live.is_kept && live.platform_object.is_some_and(|it| it.beside.as_ref().is_none_or(has_binding))
}
