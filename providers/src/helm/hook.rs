//! Parses the annotations of Helm hooks, exactly as Helm does.

use serde_json::Value as Json;

use crate::object::{self, Desired};

pub(super) const EVENTS: &str = "helm.sh/hook";
const WEIGHT: &str = "helm.sh/hook-weight";
const POLICIES: &str = "helm.sh/hook-delete-policy";
pub(super) const ANNOTATIONS: [&str; 3] = [EVENTS, WEIGHT, POLICIES];

/// An operation on a release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Verb {
    Install,
    Upgrade,
    Rollback,
    Delete,
}

/// A value of the annotation `helm.sh/hook`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Event {
    Pre(Verb),
    Post(Verb),
    Test,
}

/// A value of the annotation `helm.sh/hook-delete-policy`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DeletePolicy {
    BeforeCreation,
    Succeeded,
    Failed,
}

const EVENT_NAMES: [(&str, Event); 10] = [
    ("pre-install", Event::Pre(Verb::Install)),
    ("post-install", Event::Post(Verb::Install)),
    ("pre-upgrade", Event::Pre(Verb::Upgrade)),
    ("post-upgrade", Event::Post(Verb::Upgrade)),
    ("pre-rollback", Event::Pre(Verb::Rollback)),
    ("post-rollback", Event::Post(Verb::Rollback)),
    ("pre-delete", Event::Pre(Verb::Delete)),
    ("post-delete", Event::Post(Verb::Delete)),
    ("test", Event::Test),
    ("test-success", Event::Test),
];
const POLICY_NAMES: [(&str, DeletePolicy); 3] = [
    ("before-hook-creation", DeletePolicy::BeforeCreation),
    ("hook-succeeded", DeletePolicy::Succeeded),
    ("hook-failed", DeletePolicy::Failed),
];

fn parse<T: Copy>(names: &[(&str, T)], word: &str) -> Option<T> {
    names.iter().find(|(name, _)| name.eq_ignore_ascii_case(word.trim())).map(|(_, value)| *value)
}

fn name_of<T: PartialEq>(names: &[(&'static str, T)], value: T) -> &'static str {
    names.iter().find(|(_, other)| *other == value).map_or("", |(name, _)| name)
}

impl Event {
    pub fn as_str(self) -> &'static str {
        name_of(&EVENT_NAMES, self)
    }

    pub fn verb(self) -> Option<Verb> {
        match self {
            Event::Pre(verb) | Event::Post(verb) => Some(verb),
            Event::Test => None,
        }
    }
}

impl DeletePolicy {
    pub fn as_str(self) -> &'static str {
        name_of(&POLICY_NAMES, self)
    }
}

/// The parsed annotations of one hook.
#[derive(Debug, PartialEq)]
pub(crate) struct Hook {
    /// The events on which the hook runs. The list is empty if any event is unknown, because Helm drops such a hook.
    pub events: Vec<Event>,
    pub weight: i64,
    pub policies: Vec<DeletePolicy>,
}

/// Whether a rendered or live object has the hook annotation.
pub(crate) fn is_hook(body: &Json) -> bool {
    body["metadata"]["annotations"][EVENTS].is_string()
}

impl Hook {
    pub fn of(hook: &Desired) -> Hook {
        let annotation = |name: &str| hook.body["metadata"]["annotations"][name].as_str();
        let events = annotation(EVENTS).unwrap_or_default().split(',').map(|word| parse(&EVENT_NAMES, word));
        let mut policies = match annotation(POLICIES) {
            Some(written) => written.split(',').filter_map(|word| parse(&POLICY_NAMES, word)).collect(),
            None => vec![DeletePolicy::BeforeCreation],
        };
        // Helm never applies a delete policy to a CRD, because all its custom resources would be deleted too.
        policies.retain(|_| !object::is_crd(&hook.object));
        Hook {
            events: events.collect::<Option<_>>().unwrap_or_default(),
            weight: annotation(WEIGHT).and_then(|weight| weight.parse().ok()).unwrap_or(0),
            policies,
        }
    }

    pub fn is_for(&self, verb: Verb) -> bool {
        self.events.iter().any(|event| event.verb() == Some(verb))
    }
}

/// Returns the hooks of an event in the order in which they run. Helm has already sorted `hooks` by kind, which breaks
/// ties.
pub(crate) fn in_order(hooks: &[Desired], event: Event) -> Vec<&Desired> {
    let mut due = Vec::from_iter(hooks.iter().filter(|hook| Hook::of(hook).events.contains(&event)));
    due.sort_by_cached_key(|hook| (Hook::of(hook).weight, hook.body["metadata"]["name"].as_str()));
    due
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn hook(kind: &str, name: &str, annotations: Json) -> Desired {
        let api_version = if kind == "CustomResourceDefinition" { "apiextensions.k8s.io/v1" } else { "v1" };
        let metadata = json!({"name": name, "annotations": annotations});
        Desired::new(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}), "n").unwrap()
    }

    #[test]
    fn annotations_are_read_as_helm_reads_them() {
        let read = |kind, annotations| Hook::of(&hook(kind, "a", annotations));
        let plain = read("Pod", json!({EVENTS: "Pre-Install , post-delete", WEIGHT: "-5"}));
        let events = vec![Event::Pre(Verb::Install), Event::Post(Verb::Delete)];
        assert_eq!(plain, Hook { events, weight: -5, policies: vec![DeletePolicy::BeforeCreation] });
        let odd = read("Pod", json!({EVENTS: "pre-install,crd-install", WEIGHT: " 5", POLICIES: "never"}));
        assert_eq!(odd, Hook { events: vec![], weight: 0, policies: vec![] });
        assert_eq!(read("CustomResourceDefinition", json!({EVENTS: "test", POLICIES: "hook-failed"})).policies, []);
    }

    #[test]
    fn hooks_run_by_weight_then_name_then_kind() {
        let weighted = |kind, name, weight| hook(kind, name, json!({EVENTS: "pre-install", WEIGHT: weight}));
        let hooks = [
            weighted("Secret", "b", "0"),
            weighted("Secret", "late", "10"),
            weighted("Pod", "b", "0"),
            weighted("Pod", "a", "0"),
            weighted("Pod", "z", "9"),
            hook("Pod", "other", json!({EVENTS: "post-install"})),
        ];
        let order = in_order(&hooks, Event::Pre(Verb::Install)).into_iter().map(|hook| hook.object.to_string());
        assert_eq!(Vec::from_iter(order), ["Pod n/a", "Secret n/b", "Pod n/b", "Pod n/z", "Secret n/late"]);
    }
}
