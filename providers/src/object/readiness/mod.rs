//! Decides whether a live object is ready. Every wait and `egs status` use these rules.
//!
//! Each reason is worded to follow the object's name, as in "Deployment web has 1 of 3 pods ready".

mod built_in;
mod conditions;
mod pods;
mod rules;
mod table;
#[cfg(test)]
mod tests;

use std::time::Duration;

use egs_state::Object;
use k8s_openapi::jiff::Timestamp;
use serde_json::Value as Json;

pub(crate) use self::built_in::storage_class_of;
pub(crate) use self::conditions::{may_get_conditions, why_still_there};
pub(crate) use self::pods::{
    UnprobedContainer, is_pod_of, keeps_old_pods, lacks_a_probe, pod_selector, unprobed_containers,
};
pub(crate) use self::rules::Rules;
pub(crate) use self::table::{KindRule, Reference};
use super::{group, is_built_in, is_terminating, named};

/// The default time for which a failure must last before it counts, because controllers retry most failures.
const GRACE: Duration = Duration::from_secs(10);

/// Whether an object is ready, and the reason if it is not.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Readiness {
    Ready,
    NotYet(String),
    /// The object has failed, and waiting is unlikely to help.
    Failed(String),
}

/// The other objects that are needed to decide whether an object is ready.
#[derive(Default)]
pub(crate) struct Related {
    /// The pods of a workload, if they have been read.
    pub pods: Option<Vec<Json>>,
    /// The StorageClass of a PVC, if it exists and may be read.
    pub class: Option<Json>,
    /// Whether permission to read the PVC's StorageClass is missing.
    pub is_class_forbidden: bool,
    /// The first object of [`Rules::required_children`] that does not exist.
    pub missing: Option<Object>,
}

impl Readiness {
    fn unless(is_ready: bool, reason: impl Into<String>) -> Readiness {
        if is_ready { Readiness::Ready } else { Readiness::NotYet(reason.into()) }
    }

    /// Returns why the object is not ready, or `None` if it is ready.
    pub fn reason(self) -> Option<String> {
        match self {
            Readiness::Ready => None,
            Readiness::NotYet(reason) | Readiness::Failed(reason) => Some(reason),
        }
    }
}

fn kind_of(live: &Json) -> (&str, &str) {
    (group(live["apiVersion"].as_str().unwrap_or_default()), live["kind"].as_str().unwrap_or_default())
}

/// Whether the object is a pod or runs pods.
pub(crate) fn is_workload(object: &Object) -> bool {
    matches!(
        (group(&object.api_version), object.kind.as_str()),
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") | ("batch", "Job") | ("", "Pod")
    )
}

/// Returns the readiness by the default rules, for a caller that has no config and no related objects.
pub(crate) fn readiness(live: &Json) -> Readiness {
    Rules::default().readiness(live, &Related::default())
}

/// Returns the readiness of a Helm hook, whose Job or Pod must run to completion.
pub(crate) fn completion(live: &Json) -> Readiness {
    match (kind_of(live), readiness(live)) {
        (("batch", "Job") | ("", "Pod"), failed @ Readiness::Failed(_)) => failed,
        (("batch", "Job"), _) => Readiness::unless(conditions::holds(live, "Complete"), "has not completed"),
        (("", "Pod"), _) => Readiness::unless(live["status"]["phase"] == "Succeeded", "has not completed"),
        _ => Readiness::Ready,
    }
}

impl Rules {
    /// Whether a rule applies to the object. If none does, the object is ready as soon as it exists, and need not be
    /// read.
    pub fn applies_to(&self, object: &Object) -> bool {
        let overrides = self.of(object);
        let has_a_rule = is_workload(object) || super::is_crd(object) || super::is_pvc(object);
        !overrides.skip
            && (has_a_rule
                || !is_built_in(&object.api_version)
                || overrides.ready.is_some()
                || overrides.failed.is_some())
    }

    pub fn readiness(&self, live: &Json, related: &Related) -> Readiness {
        let object = named(live);
        if !self.applies_to(&object) {
            return Readiness::Ready;
        }
        if is_terminating(live) {
            return Readiness::NotYet("is being deleted".into());
        }
        let usual = match table::rule(live, self.extra_kinds) {
            _ if is_built_in(&object.api_version) => built_in::readiness(live, related),
            _ if conditions::is_outdated(&live["status"], live) => Readiness::NotYet(conditions::OUTDATED.into()),
            Some(rule) => rule.readiness(live, related),
            None => conditions::readiness(live),
        };
        self.of(&object).apply(live, usual)
    }

    /// Returns why `egs status` reports the object as unhealthy. This covers readiness, and also problems that an apply
    /// must not wait for.
    pub fn problem(&self, live: &Json, related: &Related, now: Timestamp) -> Option<String> {
        let object = named(live);
        let overrides = self.of(&object);
        let later = || match table::rule(live, self.extra_kinds) {
            _ if overrides.skip || overrides.ready.is_some() => None,
            Some(rule) => rule.problem(live).filter(|_| !self.ignores_later_health),
            None => built_in::problem(live).or_else(|| {
                let containers = unprobed_containers(live, related.pods.as_deref()?);
                let unsteady = containers
                    .into_iter()
                    .find(|it| it.restarts > 0 && !it.has_stayed_up(overrides.min_ready(), now))?;
                Some(unsteady.problem())
            }),
        };
        self.readiness(live, related).reason().or_else(later)
    }

    /// Whether the object counts as ready only because no controller has written its status yet.
    pub fn is_ready_by_default(&self, live: &Json) -> bool {
        lacks_a_controller(live)
            && table::rule(live, self.extra_kinds).is_none()
            && self.of(&named(live)).ready.is_none()
    }

    /// Returns how long the object must stay failed before the failure counts.
    pub fn grace(&self, live: &Json) -> Duration {
        let usual = match kind_of(live) {
            ("batch", "Job") | ("", "Pod") => Duration::ZERO,
            _ => table::rule(live, self.extra_kinds).and_then(|rule| rule.grace).unwrap_or(GRACE),
        };
        self.of(&named(live)).grace.unwrap_or(usual)
    }

    /// Returns how long a container without a readiness probe must stay up.
    pub fn min_ready(&self, object: &Object) -> Duration {
        self.of(object).min_ready()
    }

    /// Returns the objects that a controller must create for this object before it is ready.
    pub fn required_children(&self, live: &Json) -> Vec<Object> {
        let rule = table::rule(live, self.extra_kinds).filter(|_| self.of(&named(live)).ready.is_none());
        rule.map(|rule| rule.required_children(live)).unwrap_or_default()
    }

    /// Returns the objects without which this object cannot become ready.
    pub fn prerequisites(&self, live: &Json) -> Vec<Reference> {
        table::rule(live, self.extra_kinds)
            .map_or_else(|| built_in::prerequisites(live), |rule| rule.prerequisites(live))
    }

    /// Whether the object's status may predate its last change, with no `observedGeneration` to show that.
    pub fn status_may_lag(&self, live: &Json) -> bool {
        table::rule(live, self.extra_kinds).is_some_and(|rule| rule.may_lag)
            && live["metadata"]["generation"].as_u64() > Some(1)
    }
}

/// Whether the object is a custom resource whose status no manager has written. A status that comes from the CRD's
/// defaults has no manager.
pub(crate) fn lacks_a_controller(live: &Json) -> bool {
    let mut entries = super::each(&live["metadata"]["managedFields"]);
    !is_built_in(live["apiVersion"].as_str().unwrap_or_default())
        && entries.all(|entry| entry["fieldsV1"]["f:status"].is_null())
}
