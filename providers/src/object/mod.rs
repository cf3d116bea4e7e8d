//! Kubernetes objects as plain data: their identity, owners, dependencies, diffs and readiness. This module never
//! contacts a cluster.
//!
//! An [`Object`] is only a reference (API version, kind, namespace and name). An object's content is untyped JSON.

pub(crate) mod crd;
pub(crate) mod diff;
mod error;
mod facts;
pub(crate) mod images;
mod key;
mod managed_platform;
mod metadata;
mod owner;
mod packed;
mod patches;
mod quotes;
mod readiness;
mod secret;

use std::fmt::Write;

use egs_engine::provider::ObjectChange;
use egs_engine::{Action, Diagnostic};
use egs_state::Object;
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

pub(crate) use error::{ApiError, ErrorKind, root_cause};
pub(crate) use facts::{CrdInfo, Fact, facts, ownership, required_facts};
pub(crate) use key::{GroupKind, ObjectKey};
pub(crate) use managed_platform::{has_platform_items, with_platform_items};
pub(crate) use metadata::{Metadata, deletes_its_pvcs, pvc_names, uid};
pub(crate) use owner::{
    CRDS_MANAGER_PREFIX, HELM_MANAGER, Owner, OwnerRef, PATCH_MANAGER_PREFIX, Release, STACK_MANAGER_PREFIX,
    is_applied_by, owner_of, owner_refs, release_of, without_owner_managers, without_owner_markers,
};
pub(crate) use packed::Packed;
pub(crate) use patches::{PatchOutcome, Patches};
pub(crate) use quotes::{scrubbed, without_quoted_objects};
pub(crate) use readiness::{
    KindRule, Readiness, Reference, Related, Rules, UnprobedContainer, completion, is_pod_of, is_workload,
    keeps_old_pods, lacks_a_controller, lacks_a_probe, may_get_conditions, pod_selector, readiness, storage_class_of,
    unprobed_containers, why_still_there,
};
pub(crate) use secret::{check_secret_data, with_string_data_merged};

/// The text that replaces a value that is known after apply while egs renders a plan. It is valid as a name and as
/// base64.
pub(crate) const PLACEHOLDER: &str = "knownafterapply0";

/// A desired object: its reference and the body that is to be written.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Desired {
    pub object: Object,
    pub body: Json,
}

impl Desired {
    /// Validates the body's identifying fields. The object is put in `namespace` unless it names its own or is known to
    /// be cluster-scoped. `cluster::rescope` corrects the scope later.
    pub fn new(body: Json, namespace: &str) -> Result<Desired, Diagnostic> {
        let text = |json: &Json| json.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let field = |json: &Json, name: &str| {
            let kind = body["kind"].as_str().unwrap_or("object");
            text(json).ok_or_else(|| {
                Diagnostic::error(format!("one {kind} has no `{name}`"))
                    .help("give each object apiVersion, kind and metadata.name, as text")
            })
        };
        let (kind, api_version) = (field(&body["kind"], "kind")?, field(&body["apiVersion"], "apiVersion")?);
        let name = field(&body["metadata"]["name"], "metadata.name")?;
        if !is_path_segment(&name) {
            return Err(Diagnostic::error(format!("`{name}` cannot name a {kind}")).help("a name has no `/` or `%`"));
        }
        let namespace = text(&body["metadata"]["namespace"]).unwrap_or_else(|| namespace.to_owned());
        let mut object = Object { api_version, kind, namespace: Some(namespace), name };
        if is_known_cluster_scoped(&object) {
            object.namespace = None;
        }
        Ok(Desired { object, body })
    }
}

/// Whether the kind is known to be cluster-scoped. This list is enough to order resources without a cluster, and
/// discovery decides for other kinds.
fn is_known_cluster_scoped(object: &Object) -> bool {
    matches!(
        (group(&object.api_version), object.kind.as_str()),
        ("", "Namespace" | "Node" | "PersistentVolume")
            | ("rbac.authorization.k8s.io", "ClusterRole" | "ClusterRoleBinding")
            | ("apiextensions.k8s.io" | "admissionregistration.k8s.io" | "apiregistration.k8s.io", _)
    )
}

/// Returns a reference to an object of the core API group.
pub(crate) fn core(kind: &str, namespace: Option<&str>, name: &str) -> Object {
    Object { api_version: "v1".into(), kind: kind.into(), namespace: namespace.map(str::to_owned), name: name.into() }
}

pub(crate) fn group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

pub(crate) fn is_secret(api_version: &str, kind: &str) -> bool {
    (api_version, kind) == ("v1", "Secret")
}

pub(crate) fn is_crd(object: &Object) -> bool {
    (group(&object.api_version), object.kind.as_str()) == ("apiextensions.k8s.io", "CustomResourceDefinition")
}

/// Whether the API group is part of Kubernetes itself, so that no CRD can provide it.
pub(crate) fn is_built_in(api_version: &str) -> bool {
    const GROUPS: [&str; 16] = [
        "admissionregistration",
        "apiextensions",
        "apiregistration",
        "authentication",
        "authorization",
        "certificates",
        "coordination",
        "discovery",
        "events",
        "flowcontrol.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "resource",
        "scheduling",
        "storage",
    ];
    let group = group(api_version);
    !group.contains('.') || group.strip_suffix(".k8s.io").is_some_and(|name| GROUPS.contains(&name))
}

pub(crate) fn is_terminating(live: &Json) -> bool {
    !live["metadata"]["deletionTimestamp"].is_null()
}

pub(crate) fn created(live: &Json) -> Option<Timestamp> {
    live["metadata"]["creationTimestamp"].as_str()?.parse().ok()
}

/// Returns the reference to a live object, which must have `apiVersion` and `kind`.
pub(crate) fn named(live: &Json) -> Object {
    let text = |json: &Json| json.as_str().unwrap_or_default().to_owned();
    let namespace = live["metadata"]["namespace"].as_str().map(str::to_owned);
    Object {
        api_version: text(&live["apiVersion"]),
        kind: text(&live["kind"]),
        namespace,
        name: text(&live["metadata"]["name"]),
    }
}

/// Iterates over a JSON array. Any other value counts as empty.
pub(crate) fn each(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

pub(crate) fn is_namespace(object: &Object) -> bool {
    (&*object.api_version, &*object.kind) == ("v1", "Namespace")
}

pub(crate) fn is_node(object: &Object) -> bool {
    (&*object.api_version, &*object.kind) == ("v1", "Node")
}

pub(crate) fn is_volume(object: &Object) -> bool {
    object.api_version == "v1" && matches!(&*object.kind, "PersistentVolumeClaim" | "PersistentVolume")
}

pub(crate) fn is_pvc(object: &Object) -> bool {
    (&*object.api_version, &*object.kind) == ("v1", "PersistentVolumeClaim")
}

/// Whether deleting the object counts as data loss.
pub(crate) fn holds_data(object: &Object) -> bool {
    is_volume(object) || is_crd(object) || is_namespace(object)
}

/// Whether the object has the annotation `helm.sh/resource-policy: keep`.
pub(crate) fn is_kept(body: &Json) -> bool {
    let policy = body["metadata"]["annotations"]["helm.sh/resource-policy"].as_str();
    policy.is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
}

/// Whether the object is a Job that is deleted after it finishes, so that its absence is not drift.
pub(crate) fn expires(desired: &Desired) -> bool {
    desired.object.kind == "Job" && desired.body["spec"]["ttlSecondsAfterFinished"].is_number()
}

/// Returns the plan's entry for an action on an object.
pub(crate) fn change(action: Action, object: &Object) -> ObjectChange {
    let contains = is_namespace(object).then(|| Fact::object(object).id());
    ObjectChange { holds_data: holds_data(object), contains, ..ObjectChange::new(action, object.clone()) }
}

/// Returns the plan's entry for deleting an object. The body tells which kind a CRD takes with it, and whether a
/// StatefulSet takes its PVCs, even without a cluster.
pub(crate) fn deletion(desired: &Desired) -> ObjectChange {
    let change = change(Action::Delete, &desired.object);
    ObjectChange {
        contains: CrdInfo::of(desired).map(|definition| definition.fact().id()).or(change.contains.clone()),
        holds_data: change.holds_data || deletes_its_pvcs(&desired.body),
        ..change
    }
}

/// Whether the name passes the API server's own rule, which keeps a name from changing a request's path.
pub(crate) fn is_path_segment(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '%'])
}

/// Serialises JSON so that a YAML parser reads the same data. Helm and server-side apply use YAML parsers, which reject
/// or fold the characters that are escaped here.
pub(crate) fn yaml_safe_json(json: &Json) -> String {
    let mut safe = String::new();
    for character in json.to_string().chars() {
        match character {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                _ = write!(safe, "\\u{:04x}", u32::from(character))
            }
            _ => safe.push(character),
        }
    }
    safe
}
