//! The rule files, as they are written.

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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    /// Also the field manager, so that several rules can each write a part of one object.
    pub name: String,
    #[serde(rename = "for")]
    pub subject: Object,
    /// The path of a list. The rule then applies once for each item.
    pub each: Option<String>,
    /// A JSON pointer to YAML text in the subject, which references then read as `parsed`.
    pub parse: Option<String>,
    #[serde(default, rename = "while")]
    pub conditions: Vec<Condition>,
    #[serde(default)]
    pub delay_ms: u64,
    #[serde(default)]
    pub create: Vec<Object>,
    /// Whether what was created outlives the subject.
    #[serde(default)]
    pub keep: bool,
    /// The cluster to create on, if that is not the subject's.
    pub on_cluster: Option<String>,
    /// Merged into objects that exist.
    #[serde(default)]
    pub patch: Vec<Object>,
    /// Merged into the subject's.
    pub status: Option<Value>,
    pub finalizer: Option<String>,
}

/// Holds if some object matches.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Condition {
    pub object: Object,
    /// The object must be a workload with an available replica.
    #[serde(default)]
    pub available: bool,
    #[serde(default)]
    pub on_any_cluster: bool,
}

/// A part of a Kubernetes object: a pattern to match, or fields to write.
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
    let conditions = rules.iter().flat_map(|rule| &rule.conditions).map(|condition| &condition.object);
    subjects.chain(conditions).map(|pattern| pattern.kind.clone()).filter(|kind| *kind != super::nvcf::kind()).collect()
}
