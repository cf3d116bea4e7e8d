//! The facts from which the engine infers edges. Their wording is stored in state, so it must not change.

use std::collections::BTreeSet;

use egs_engine::provider::Facts;
use egs_state::Object;
use serde_json::Value as Json;

use super::{Desired, core, group, is_definition};

/// Says that the object exists. The version is left out: an object is the same in each.
pub(crate) fn fact(object: &Object) -> String {
    Object { kind: qualified(group(&object.api_version), &object.kind), ..object.clone() }.to_string()
}

/// Says that a resource other than a chart writes the object, and so can take it over from another of its sort.
pub(crate) fn handover_fact(object: &Object) -> String {
    format!("{} by egs", fact(object))
}

/// What no two resources may both write. A name that is known only later cannot be judged.
pub(crate) fn ownership(objects: &[Object]) -> Vec<String> {
    objects.iter().map(fact).filter(|name| !name.contains(super::PLACEHOLDER)).collect()
}

pub(crate) fn namespace_fact(name: &str) -> String {
    fact(&core("Namespace", None, name))
}

pub(crate) fn kind_fact(api_version: &str, kind: &str) -> String {
    format!("kind {}", qualified(group(api_version), kind))
}

/// Says that the cluster serves `GROUP/VERSION` or `GROUP/VERSION/KIND`, as a chart asks it of `.Capabilities`.
pub(crate) fn api_fact(name: &str) -> String {
    format!("api {name}")
}

/// Says that a field which a `patch` has set is about to be overwritten.
pub(crate) fn unpatched_fact(object: &Object) -> String {
    format!("{} unpatched", fact(object))
}

fn qualified(group: &str, kind: &str) -> String {
    if group.is_empty() { kind.to_owned() } else { format!("{kind}.{group}") }
}

/// The kind that a CRD defines.
pub(crate) struct Definition {
    pub group: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    /// Those that are served.
    pub versions: Vec<String>,
}

impl Definition {
    pub fn of(desired: &Desired) -> Option<Definition> {
        let spec = Some(&desired.body["spec"]).filter(|_| is_definition(&desired.object))?;
        let text = |json: &Json| json.as_str().map(str::to_owned);
        let served = spec["versions"].as_array().into_iter().flatten().filter(|version| version["served"] == true);
        Some(Definition {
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

    pub fn fact(&self) -> String {
        format!("kind {}", qualified(&self.group, &self.kind))
    }

    /// What it adds to a chart's `.Capabilities`.
    pub fn apis(&self) -> impl Iterator<Item = String> {
        let versions = self.versions.iter().map(|version| format!("{}/{version}", self.group));
        versions.flat_map(|version| [format!("{version}/{}", self.kind), version])
    }

    /// All that writing it brings.
    pub fn facts(&self) -> Vec<String> {
        self.apis().map(|name| api_fact(&name)).chain([self.fact()]).collect()
    }

    /// Whether `desired` is a webhook configuration that would be called for this kind.
    pub fn is_guarded_by(&self, desired: &Desired) -> bool {
        let each = |list: &'_ Json| list.as_array().cloned().unwrap_or_default();
        let covers =
            |list: &Json, name: &str| each(list).iter().any(|item| item == name || item == "*" || item == "*/*");
        let mut rules = each(&desired.body["webhooks"]).into_iter().flat_map(|webhook| each(&webhook["rules"]));
        rules.any(|rule| covers(&rule["apiGroups"], &self.group) && covers(&rule["resources"], &self.plural))
    }
}

/// What must exist before any object of this kind, in this namespace, can.
pub(crate) fn needs_of(api_version: &str, kind: &str, namespace: Option<&str>) -> Vec<String> {
    // A CRD's group always has a dot.
    let defined = group(api_version).contains('.').then(|| kind_fact(api_version, kind));
    defined.into_iter().chain(namespace.map(namespace_fact)).collect()
}

/// `lasting` objects provide and require; `passing` ones, such as hooks, only require.
pub(crate) fn facts<'a>(lasting: impl Iterator<Item = &'a Desired>, passing: &'a [Desired]) -> Facts {
    let lasting: Vec<&Desired> = lasting.collect();
    let kinds = lasting.iter().filter_map(|desired| Some(Definition::of(desired)?.fact()));
    let provides: BTreeSet<String> = lasting.iter().map(|desired| fact(&desired.object)).chain(kinds).collect();
    let mut requires = BTreeSet::new();
    for Desired { object, body } in lasting.into_iter().chain(passing) {
        requires.extend(needs_of(&object.api_version, &object.kind, object.namespace.as_deref()));
        if let Some(namespace) = &object.namespace {
            pull_secrets(body, &mut |name| _ = requires.insert(fact(&core("Secret", Some(namespace), name))));
        }
    }
    Facts {
        requires: requires.difference(&provides).cloned().collect(),
        provides: provides.into_iter().collect(),
        ..Facts::default()
    }
}

/// Found at any depth, since custom resources hold pod templates too.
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
