//! Facts are statements about a cluster, such as "this kind is served", from which the engine infers dependencies. A
//! resource that provides a fact is applied before the resources that require it.

use std::collections::BTreeSet;

use egs_engine::provider::Facts;
use egs_state::Object;
use serde_json::Value as Json;

use super::{Desired, GroupKind, ObjectKey, core, group, is_crd};

/// A statement that is true of one cluster, or that a step of the plan will make true.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Fact {
    /// The object exists.
    Object(ObjectKey),
    /// A resource that is not a chart writes the object, so another such resource can hand the object over instead of
    /// deleting it.
    Handover(ObjectKey),
    /// A field that a `patch` resource has set on the object is about to be overwritten.
    Unpatched(ObjectKey),
    /// The cluster serves the kind.
    Kind(GroupKind),
    /// The cluster serves `GROUP/VERSION` or `GROUP/VERSION/KIND`, in the form that charts look for in `.Capabilities`.
    Api(String),
    /// The Secret gets new data under `key`, or under any key if that is `None`.
    SecretData { secret: ObjectKey, key: Option<String> },
    /// A `patch` resource sets this field on objects of the kind.
    PatchedField { kind: String, path: Vec<String> },
}

impl Fact {
    pub fn object(object: &Object) -> Fact {
        Fact::Object(ObjectKey::of(object))
    }

    pub fn handover(object: &Object) -> Fact {
        Fact::Handover(ObjectKey::of(object))
    }

    pub fn unpatched(object: &Object) -> Fact {
        Fact::Unpatched(ObjectKey::of(object))
    }

    pub fn namespace(name: &str) -> Fact {
        Fact::object(&core("Namespace", None, name))
    }

    pub fn kind(api_version: &str, kind: &str) -> Fact {
        Fact::Kind(GroupKind::new(api_version, kind))
    }

    /// Returns the fact as text. The engine compares facts by this text and stores it in the state, so it must not
    /// change.
    pub fn id(self) -> String {
        match self {
            Fact::Object(key) => key.to_string(),
            Fact::Handover(key) => format!("{key} by egs"),
            Fact::Unpatched(key) => format!("{key} unpatched"),
            Fact::Kind(kind) => format!("kind {kind}"),
            Fact::Api(name) => format!("api {name}"),
            Fact::SecretData { secret, key: Some(key) } => format!("new key {key} in {secret}"),
            Fact::SecretData { secret, key: None } => format!("new data in {secret}"),
            Fact::PatchedField { kind, path } => format!("{kind} field {}", path.join(".")),
        }
    }
}

/// Returns the facts for owning `objects`, which no two resources may share. An object whose name is known after apply
/// is left out.
pub(crate) fn ownership(objects: &[Object]) -> Vec<String> {
    objects.iter().map(Fact::object).map(Fact::id).filter(|id| !id.contains(super::PLACEHOLDER)).collect()
}

/// The kind that a CRD defines.
pub(crate) struct CrdInfo {
    pub group: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    /// The versions that are served.
    pub versions: Vec<String>,
}

impl CrdInfo {
    pub fn of(desired: &Desired) -> Option<CrdInfo> {
        let spec = Some(&desired.body["spec"]).filter(|_| is_crd(&desired.object))?;
        let text = |json: &Json| json.as_str().map(str::to_owned);
        let served = spec["versions"].as_array().into_iter().flatten().filter(|version| version["served"] == true);
        Some(CrdInfo {
            group: text(&spec["group"])?,
            kind: text(&spec["names"]["kind"])?,
            plural: text(&spec["names"]["plural"])?,
            namespaced: spec["scope"] != "Cluster",
            versions: served.filter_map(|version| text(&version["name"])).collect(),
        })
    }

    pub fn defines(&self, object: &Object) -> bool {
        self.kind == object.kind && self.group == group(&object.api_version)
    }

    pub fn group_kind(&self) -> GroupKind {
        GroupKind { group: self.group.clone(), kind: self.kind.clone() }
    }

    pub fn fact(&self) -> Fact {
        Fact::Kind(self.group_kind())
    }

    /// Returns the entries that the CRD adds to a chart's `.Capabilities.APIVersions`.
    pub fn apis(&self) -> impl Iterator<Item = String> {
        let versions = self.versions.iter().map(|version| format!("{}/{version}", self.group));
        versions.flat_map(|version| [format!("{version}/{}", self.kind), version])
    }

    /// Returns the facts that become true when the CRD is written.
    pub fn facts(&self) -> Vec<Fact> {
        self.apis().map(Fact::Api).chain([self.fact()]).collect()
    }

    /// Whether `desired` is a webhook configuration that would be called for this kind.
    pub fn is_matched_by_webhook(&self, desired: &Desired) -> bool {
        let each = |list: &'_ Json| list.as_array().cloned().unwrap_or_default();
        let covers =
            |list: &Json, name: &str| each(list).iter().any(|item| item == name || item == "*" || item == "*/*");
        let mut rules = each(&desired.body["webhooks"]).into_iter().flat_map(|webhook| each(&webhook["rules"]));
        rules.any(|rule| covers(&rule["apiGroups"], &self.group) && covers(&rule["resources"], &self.plural))
    }
}

/// Returns the facts that an object requires in order to be created: that its kind is served and that its namespace
/// exists.
pub(crate) fn required_facts(api_version: &str, kind: &str, namespace: Option<&str>) -> Vec<String> {
    // The group of a CRD always contains a dot.
    let defined = group(api_version).contains('.').then(|| Fact::kind(api_version, kind).id());
    defined.into_iter().chain(namespace.map(Fact::namespace).map(Fact::id)).collect()
}

/// Returns the facts that a resource's objects provide and require. `transient` objects, such as hooks, provide none.
pub(crate) fn facts<'a>(persistent: impl Iterator<Item = &'a Desired>, transient: &'a [Desired]) -> Facts {
    let persistent: Vec<&Desired> = persistent.collect();
    let kinds = persistent.iter().filter_map(|desired| Some(CrdInfo::of(desired)?.fact().id()));
    let provides: BTreeSet<String> =
        persistent.iter().map(|desired| Fact::object(&desired.object).id()).chain(kinds).collect();
    let mut requires = BTreeSet::new();
    for Desired { object, body } in persistent.into_iter().chain(transient) {
        requires.extend(required_facts(&object.api_version, &object.kind, object.namespace.as_deref()));
        if let Some(namespace) = &object.namespace {
            pull_secrets(body, &mut |name| {
                _ = requires.insert(Fact::object(&core("Secret", Some(namespace), name)).id())
            });
        }
    }
    Facts {
        requires: requires.difference(&provides).cloned().collect(),
        provides: provides.into_iter().collect(),
        ..Facts::default()
    }
}

/// Calls `found` with each name in `imagePullSecrets` at any depth, because custom resources hold pod templates too.
fn pull_secrets(json: &Json, found: &mut impl FnMut(&str)) {
    let listed = json["imagePullSecrets"].as_array().into_iter().flatten();
    listed.filter_map(|secret| secret["name"].as_str()).for_each(&mut *found);
    for child in json.as_array().into_iter().flatten().chain(json.as_object().into_iter().flat_map(|map| map.values()))
    {
        pull_secrets(child, found);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn objects_require_their_namespace_kind_and_pull_secrets_unless_they_bring_them() {
        let objects = [
            json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "as.x.io"},
                   "spec": {"group": "x.io", "names": {"kind": "A", "plural": "as"}}}),
            json!({"apiVersion": "x.io/v1", "kind": "A", "metadata": {"name": "a"}}),
            json!({"apiVersion": "y.io/v1", "kind": "B", "metadata": {"name": "b", "namespace": "other"},
                   "spec": {"pods": [{"imagePullSecrets": [{"name": "pull"}]}]}}),
        ];
        let objects = objects.map(|body| Desired::new(body, "own").unwrap());
        let Facts { provides, requires, .. } = facts(objects.iter(), &[]);
        assert_eq!(
            provides,
            ["A.x.io own/a", "B.y.io other/b", "CustomResourceDefinition.apiextensions.k8s.io as.x.io", "kind A.x.io"]
        );
        let built_in = "kind CustomResourceDefinition.apiextensions.k8s.io";
        assert_eq!(requires, ["Namespace other", "Namespace own", "Secret other/pull", "kind B.y.io", built_in]);
    }
}
