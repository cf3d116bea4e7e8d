//! The readiness rules for well-known custom resources, which are loaded from `kinds.yaml`.

use std::sync::LazyLock;
use std::time::Duration;

use egs_engine::schema::parse_duration;
use egs_engine::{Expression, Value};
use egs_state::Object;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;

use super::{Readiness, Related, conditions, kind_of};
use crate::object::{core, group, is_path_segment};

/// The built-in rules. The file is compiled into the binary, and a test checks that it parses.
static RULES: LazyLock<Vec<KindRule>> =
    LazyLock::new(|| KindRule::parse_all(include_str!("kinds.yaml")).unwrap_or_default());

/// The readiness rule for some kinds of one API group. The header of `kinds.yaml` describes the fields in full.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct KindRule {
    pub group: String,
    pub kinds: Vec<String>,
    /// An apply waits until this is true.
    ready: Parsed,
    /// An apply fails once this has been true for `grace`.
    failed: Option<Parsed>,
    /// An additional check that only `egs status` makes.
    healthy: Option<Parsed>,
    /// A few words about the object's state, for messages.
    state: Option<Parsed>,
    /// The objects without which the object cannot become ready.
    needs: Option<Parsed>,
    /// The objects of the core group that the controller must create before the object is ready.
    makes: Option<Parsed>,
    #[serde(default, deserialize_with = "duration")]
    pub grace: Option<Duration>,
    /// Whether the status has no `observedGeneration`, and so may be out of date after a change.
    #[serde(default)]
    pub may_lag: bool,
}

/// An expression over the variables `self` and `conditions`, which is parsed during deserialisation.
struct Parsed(Expression);

/// A reference to one object, or to any object of a kind if `name` is `None`.
#[derive(Debug, Deserialize)]
pub(crate) struct Reference {
    #[serde(default)]
    pub group: String,
    pub kind: String,
    /// The namespace, which is ignored for a cluster-scoped kind.
    pub namespace: Option<String>,
    pub name: Option<String>,
}

impl Reference {
    pub fn matches(&self, object: &Object) -> bool {
        (group(&object.api_version), &object.kind) == (&self.group, &self.kind)
            && self.name.as_ref().is_none_or(|name| *name == object.name)
            && self.namespace.as_ref().zip(object.namespace.as_ref()).is_none_or(|(ours, theirs)| ours == theirs)
    }
}

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Parsed, D::Error> {
        Expression::parse(&String::deserialize(deserializer)?, &conditions::NAMES).map(Parsed).map_err(D::Error::custom)
    }
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    parse_duration(&String::deserialize(deserializer)?)
        .map(Some)
        .ok_or_else(|| D::Error::custom("this is not a duration"))
}

/// Returns the rule for the object's kind, from the built-in table or from `extra`.
pub(super) fn rule(live: &Json, extra: &'static [KindRule]) -> Option<&'static KindRule> {
    let (group, kind) = kind_of(live);
    RULES.iter().chain(extra).find(|rule| rule.group == group && rule.kinds.iter().any(|other| other == kind))
}

impl Parsed {
    /// Whether the expression is true. An expression that cannot be evaluated, as on an incomplete status, is false.
    fn holds(&self, names: &Value) -> bool {
        self.0.holds(names).unwrap_or(false)
    }

    fn list<T: DeserializeOwned>(&self, live: &Json) -> Vec<T> {
        let list = self.0.evaluate(&conditions::names(live)).unwrap_or(Value::NULL);
        list.items().iter().filter_map(|item| serde_json::from_value(item.reveal()).ok()).collect()
    }
}

impl KindRule {
    pub fn parse_all(yaml: &str) -> Result<Vec<KindRule>, serde_yaml::Error> {
        serde_yaml::from_str(yaml)
    }

    pub fn readiness(&self, live: &Json, related: &Related) -> Readiness {
        let names = conditions::names(live);
        if self.failed.as_ref().is_some_and(|failed| failed.holds(&names)) {
            return Readiness::Failed(format!("has failed{}", self.summary(live, &names)));
        }
        match &related.missing {
            _ if !self.ready.holds(&names) => Readiness::NotYet(format!("is not ready{}", self.summary(live, &names))),
            Some(missing) => Readiness::NotYet(format!("is not ready (its controller has not made {missing})")),
            None => Readiness::Ready,
        }
    }

    pub fn problem(&self, live: &Json) -> Option<String> {
        let names = conditions::names(live);
        (!self.healthy.as_ref()?.holds(&names)).then(|| format!("is not healthy{}", self.summary(live, &names)))
    }

    pub fn prerequisites(&self, live: &Json) -> Vec<Reference> {
        self.needs.iter().flat_map(|needs| needs.list(live)).collect()
    }

    pub fn required_children(&self, live: &Json) -> Vec<Object> {
        let object = |Reference { kind, namespace, name, .. }| {
            Some(core(&kind, namespace.as_deref(), &name.filter(|name| is_path_segment(name))?))
        };
        self.makes.iter().flat_map(|makes| makes.list(live)).filter_map(object).collect()
    }

    fn summary(&self, live: &Json, names: &Value) -> String {
        let state = self.state.as_ref().and_then(|state| state.0.evaluate(names).ok()?.to_text());
        conditions::summary(live, state.filter(|state| !state.is_empty()))
    }
}
