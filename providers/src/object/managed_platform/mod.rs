//! Recognises what managed platforms, such as AKS and OpenShift, add to objects and namespaces. `additions.yaml` holds
//! the facts, and explains the fields of the types here.

use std::sync::LazyLock;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value as Json;

use super::each;

static ADDITIONS: LazyLock<Additions> =
    LazyLock::new(|| serde_yaml::from_str(include_str!("additions.yaml")).expect("the file is a constant"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Additions {
    list_items: Vec<ListItems>,
    namespace_objects: Vec<NamespaceObject>,
}

/// The items that a platform appends to one list.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListItems {
    #[serde(rename = "platform")]
    _platform: IgnoredAny,
    manager: String,
    kinds: Vec<String>,
    field: Vec<String>,
    items: Vec<Json>,
    #[serde(default)]
    companions: Vec<Json>,
}

/// An object that the cluster creates in a namespace by itself.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NamespaceObject {
    #[serde(rename = "platform")]
    _platform: IgnoredAny,
    kind: String,
    name: Option<String>,
    label: Option<String>,
    annotation: Option<String>,
    /// The name of a RoleBinding without which the object is taken for a user's.
    pub beside: Option<String>,
}

/// Returns the entry that describes `live`, if it is one of the objects that a cluster creates in a namespace.
pub(super) fn namespace_object(live: &Json) -> Option<&'static NamespaceObject> {
    let metadata = &live["metadata"];
    let has = |map: &str, key: &Option<String>| key.as_ref().is_none_or(|key| metadata[map][key].is_string());
    ADDITIONS.namespace_objects.iter().find(|it| {
        live["kind"] == it.kind
            && it.name.as_ref().is_none_or(|name| matches_text(name, &metadata["name"]))
            && has("labels", &it.label)
            && has("annotations", &it.annotation)
    })
}

/// Returns `desired` with the list items that a platform has appended to `live`. A list that `desired` does not set is
/// left out, since a write then does not touch it.
pub(crate) fn with_platform_items(mut desired: Json, live: &Json) -> Json {
    for rule in ADDITIONS.list_items.iter().filter(|rule| rule.kinds.iter().any(|kind| live["kind"] == *kind)) {
        rule.copy(&rule.field, &mut desired, live, live);
    }
    desired
}

/// Whether a body from a config or a chart has list items that a platform might also append.
pub(crate) fn has_platform_items(body: &Json) -> bool {
    let name = body["metadata"]["name"].as_str().unwrap_or_default();
    ADDITIONS.list_items.iter().filter(|rule| rule.kinds.iter().any(|kind| body["kind"] == *kind)).any(|rule| {
        let lists = rule.field.iter().fold(vec![body], |values, key| match key.as_str() {
            "*" => values.into_iter().flat_map(each).collect(),
            _ => values.into_iter().map(|value| &value[key]).collect(),
        });
        let is_alike = |item| rule.items.iter().chain(&rule.companions).any(|pattern| matches(pattern, item, name));
        lists.into_iter().flat_map(each).any(is_alike)
    })
}

impl ListItems {
    /// Follows `path` from `desired` and `live`, which are the same field of the desired object and of `whole`.
    fn copy(&self, path: &[String], desired: &mut Json, live: &Json, whole: &Json) {
        match path {
            [] => {}
            [key, rest @ ..] if key == "*" => {
                for item in desired.as_array_mut().into_iter().flatten() {
                    if let Some(partner) = each(live).find(|other| other["name"] == item["name"]) {
                        self.copy(rest, item, partner, whole);
                    }
                }
            }
            // A selector is written as one value, so it also replaces the lists that it leaves out.
            [key] if desired[key].is_array() || (desired.is_object() && self.field.len() > 1) => {
                let mut items = Vec::from_iter(each(&desired[key]).cloned());
                for (at, item) in self.found_in(&live[key], whole) {
                    if !items.contains(item) {
                        items.insert(at.min(items.len()), item.clone());
                    }
                }
                if !items.is_empty() {
                    desired[key] = items.into();
                }
            }
            [key, rest @ ..] => desired.get_mut(key).into_iter().for_each(|it| self.copy(rest, it, &live[key], whole)),
        }
    }

    /// Returns the platform's items in `list`, each with its position.
    fn found_in<'a>(&self, list: &'a Json, whole: &Json) -> Vec<(usize, &'a Json)> {
        let name = whole["metadata"]["name"].as_str().unwrap_or_default();
        let is_one_of = |patterns: &[Json], item: &Json| patterns.iter().any(|pattern| matches(pattern, item, name));
        let has_written = each(&whole["metadata"]["managedFields"]).any(|entry| entry["manager"] == self.manager);
        let is_present = has_written || each(list).any(|item| is_one_of(&self.items, item));
        let is_added = |item: &Json| is_one_of(&self.items, item) || (is_present && is_one_of(&self.companions, item));
        each(list).enumerate().filter(|(_, item)| is_added(item)).collect()
    }
}

/// Whether `value` has every field of `pattern`. `name` replaces `$name`.
fn matches(pattern: &Json, value: &Json, name: &str) -> bool {
    match pattern {
        Json::Object(fields) => fields.iter().all(|(key, field)| matches(field, &value[key], name)),
        Json::String(text) => matches_text(&text.replace("$name", name), value),
        _ => pattern == value,
    }
}

fn matches_text(pattern: &str, value: &Json) -> bool {
    value
        .as_str()
        .is_some_and(|text| pattern.strip_suffix('*').map_or(text == pattern, |start| text.starts_with(start)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_pull_secret_of_the_account_itself_is_kept() {
        let account = |names: &[&str]| {
            let secrets = Vec::from_iter(names.iter().map(|name| json!({"name": name})));
            json!({"kind": "ServiceAccount", "metadata": {"name": "web"}, "imagePullSecrets": secrets})
        };
        let live = account(&["old", "web-dockercfg-x7k2p", "db-dockercfg-abcde"]);
        assert_eq!(with_platform_items(account(&["new"]), &live), account(&["new", "web-dockercfg-x7k2p"]));
        assert_eq!(with_platform_items(json!({"metadata": {}}), &live), json!({"metadata": {}}));
    }

    #[test]
    fn an_item_that_a_chart_might_write_counts_only_on_its_platform() {
        let own = json!({"key": "team", "operator": "Exists"});
        let common = json!({"key": "control-plane", "operator": "NotIn", "values": ["true"]});
        let azure = json!({"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]});
        let configuration = |items: &[&Json], manager: &str| {
            json!({
                "kind": "ValidatingWebhookConfiguration", "metadata": {"managedFields": [{"manager": manager}]},
                "webhooks": [{"name": "a", "namespaceSelector": {"matchExpressions": items}}],
            })
        };
        let kept = |live: Json| {
            let desired = json!({"webhooks": [{"name": "a", "namespaceSelector": {"matchLabels": {"a": "b"}}}]});
            with_platform_items(desired, &live)["webhooks"][0]["namespaceSelector"]["matchExpressions"].take()
        };
        assert_eq!(kept(configuration(&[&own, &common], "helm")), Json::Null);
        assert_eq!(kept(configuration(&[&own, &common], "admissionsenforcer")), json!([common]));
        assert_eq!(kept(configuration(&[&own, &common, &azure], "kubectl-edit")), json!([common, azure]));
    }

    #[test]
    fn a_namespace_object_must_match_in_every_given_way() {
        let binding = |name: &str, labels: Json| json!({"kind": "TargetGroupBinding", "metadata": {"name": name, "labels": labels}});
        let labels = json!({"service.k8s.aws/stack-name": "web"});
        assert!(namespace_object(&binding("k8s-shop-web-1a2b", labels.clone())).is_some());
        assert!(namespace_object(&binding("mine", labels)).is_none());
        assert!(namespace_object(&binding("k8s-mine", json!({}))).is_none());
    }
}
