//! The schema of the YAML rule files that define the stand-ins, which are the sandbox's simulated operators. NVCF is
//! NVIDIA Cloud Functions.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use crate::Error;

const FILES: [(&str, &str); 7] = [
    ("kubeslice", include_str!("../../stand-ins/kubeslice.yaml")),
    ("cert-manager", include_str!("../../stand-ins/cert-manager.yaml")),
    ("envoy-gateway", include_str!("../../stand-ins/envoy-gateway.yaml")),
    ("nvca", include_str!("../../stand-ins/nvca.yaml")),
    ("argo-cd", include_str!("../../stand-ins/argo-cd.yaml")),
    ("kubermatic", include_str!("../../stand-ins/kubermatic.yaml")),
    ("operators", include_str!("../../stand-ins/operators.yaml")),
];

/// Says what an operator does for each object that matches a pattern. Strings can hold `${dotted.path}` references.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    /// The rule's name. It also names the field manager, so that several rules can each write a part of one object.
    pub name: String,
    /// The pattern for the objects that the rule reacts to. Each such object is a *subject*.
    #[serde(rename = "for")]
    pub subject: Object,
    /// The dotted path of a list. If set, the rule applies once for each item.
    pub each: Option<String>,
    /// A JSON pointer to YAML text in the subject. References can read the parsed text as `parsed`.
    pub parse: Option<String>,
    /// The rule acts only while all these conditions hold.
    #[serde(default, rename = "while")]
    pub conditions: Vec<Condition>,
    /// The rule does not act while this condition holds.
    pub unless: Option<Condition>,
    /// How long the conditions must hold before the rule acts.
    #[serde(default)]
    pub delay_ms: u64,
    #[serde(default)]
    pub create: Vec<Object>,
    /// Whether the created objects stay after the subject is deleted.
    #[serde(default)]
    pub keep: bool,
    /// The cluster on which to create the objects, if that is not the subject's cluster.
    pub on_cluster: Option<String>,
    /// The patches to merge into existing objects.
    #[serde(default)]
    pub patch: Vec<Object>,
    /// The fields to merge into the subject's status.
    pub status: Option<Value>,
    /// A finalizer to add to the subject, and to remove once the subject is being deleted.
    pub finalizer: Option<String>,
}

/// A condition that holds if some object matches the pattern.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Condition {
    pub object: Object,
    /// Whether the object must be a workload with an available replica.
    #[serde(default)]
    pub available: bool,
    #[serde(default)]
    pub on_any_cluster: bool,
}

/// A partial Kubernetes object, used as a pattern to match or as fields to write.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Object {
    pub kind: Kind,
    pub fields: Value,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Kind {
    pub api_version: String,
    pub kind: String,
}

impl TryFrom<Value> for Object {
    type Error = serde_json::Error;

    fn try_from(fields: Value) -> Result<Self, Self::Error> {
        Ok(Self { kind: Kind::deserialize(&fields)?, fields })
    }
}

pub(super) fn built_in() -> Result<Vec<Rule>, Error> {
    let mut rules = Vec::new();
    for (name, text) in FILES {
        let parsed = serde_saphyr::from_str::<Vec<Rule>>(text);
        rules.extend(parsed.map_err(|error| Error::StandIn { name, reason: error.to_string() })?);
    }
    Ok(rules)
}

pub(super) fn kinds_to_watch(rules: &[Rule]) -> BTreeSet<Kind> {
    let subjects = rules.iter().map(|rule| &rule.subject);
    let conditions =
        rules.iter().flat_map(|rule| rule.conditions.iter().chain(&rule.unless)).map(|condition| &condition.object);
    subjects.chain(conditions).map(|pattern| pattern.kind.clone()).filter(|kind| *kind != super::nvcf::kind()).collect()
}
