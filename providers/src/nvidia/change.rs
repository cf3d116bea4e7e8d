//! What the operator does when a ClusterPolicy or an NVIDIADriver changes, as far as the two bodies show it.

use egs_engine::provider::{Effect, EffectKind};
use egs_state::Object;
use serde_json::Value as Json;

use super::{CLUSTER_POLICY, labels};
use crate::os::words::join_limited;
use crate::sync::Transition;

/// The keys of a driver that are in its pod template, and not in the digest of what it installs.
const PLACEMENT: [&str; 13] = [
    "resources",
    "startupProbe",
    "livenessProbe",
    "readinessProbe",
    "imagePullPolicy",
    "imagePullSecrets",
    "labels",
    "annotations",
    "tolerations",
    "priorityClassName",
    "nodeSelector",
    "nodeAffinity",
    "default",
];
/// The keys of a driver that are not in its pod template.
const CONTROL: [&str; 3] = ["upgradePolicy", "enabled", "useNvidiaDriverCRD"];
/// The fields of a ClusterPolicy that are in every operand's template.
const COMMON: [&str; 5] = [
    "daemonsets.labels",
    "daemonsets.annotations",
    "daemonsets.tolerations",
    "daemonsets.priorityClassName",
    "daemonsets.podSecurityContext",
];

pub(super) const DRIVER: &str = "nvidia-driver-daemonset";
pub(super) const VALIDATOR: &str = "nvidia-operator-validator";

/// Each operand but the driver: its DaemonSet, its section of the ClusterPolicy, and the other fields that it reads.
const OPERANDS: [(&str, &str, &[&str]); 7] = [
    ("nvidia-container-toolkit-daemonset", "toolkit", &["cdi"]),
    ("nvidia-device-plugin-daemonset", "devicePlugin", &["cdi", "mig.strategy"]),
    (VALIDATOR, "validator", &["mig.strategy"]),
    ("nvidia-dcgm", "dcgm", &[]),
    ("nvidia-dcgm-exporter", "dcgmExporter", &[]),
    ("nvidia-mig-manager", "migManager", &["cdi"]),
    ("gpu-feature-discovery", "gfd", &["mig.strategy", "devicePlugin.config.name", "devicePlugin.config.default"]),
];
/// Every operand but the driver has an init container with this image.
const VALIDATOR_IMAGE: [&str; 3] = ["validator.repository", "validator.image", "validator.version"];
/// The keys of a section that configure another object than its DaemonSet.
const OUTSIDE_THE_POD: [&str; 3] = ["serviceMonitor", "service", "enabled"];

/// What a change does to the driver, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
pub(super) enum DriverChange {
    None,
    /// Only the upgrade policy changes, which may let an unfinished upgrade go on.
    Policy,
    /// The pods restart, and install the same driver.
    Placement,
    /// The operator changes, and its built-in templates may too.
    Chart,
    Install,
    /// The NVIDIADrivers take over from the ClusterPolicy.
    Handover,
    Removal,
}

fn at<'a>(body: &'a Json, path: &str) -> &'a Json {
    path.split('.').fold(&body["spec"], |json, key| &json[key])
}

/// The operator's Go types read an empty value as an absent one.
fn is_empty(json: &Json) -> bool {
    match json {
        Json::Object(map) => map.values().all(is_empty),
        Json::Array(items) => items.is_empty(),
        other => other.is_null() || other == "" || other == false,
    }
}

fn is_same(a: &Json, b: &Json) -> bool {
    match a.is_object() || b.is_object() {
        true if [a, b].iter().all(|it| it.is_object() || it.is_null()) => {
            keys(a, b).all(|key| is_same(&a[key], &b[key]))
        }
        _ => a == b || (is_empty(a) && is_empty(b)),
    }
}

fn keys<'a>(a: &'a Json, b: &'a Json) -> impl Iterator<Item = &'a String> {
    let of = |json: &'a Json| json.as_object().into_iter().flat_map(|map| map.keys());
    of(a).chain(of(b).filter(|key| a.get(key).is_none()))
}

pub(super) fn differs(Transition { before, after, .. }: &Transition, path: &str) -> bool {
    !is_same(at(before, path), at(after, path))
}

/// Returns the keys that differ in a section of the spec.
fn changed_keys<'a>(before: &'a Json, after: &'a Json) -> impl Iterator<Item = &'a str> {
    keys(before, after).filter(|key| !is_same(&before[key], &after[key])).map(String::as_str)
}

/// DCGM is the only operand that is off unless it is turned on.
pub(super) fn is_enabled(cluster_policy: &Json, section: &str) -> bool {
    !cluster_policy.is_null() && cluster_policy["spec"][section]["enabled"].as_bool().unwrap_or(section != "dcgm")
}

/// Whether the ClusterPolicy has a driver DaemonSet of its own.
pub(super) fn runs_driver(cluster_policy: &Json) -> bool {
    is_enabled(cluster_policy, "driver") && at(cluster_policy, "driver.useNvidiaDriverCRD") != true
}

fn of_section(before: &Json, after: &Json) -> DriverChange {
    let of_key = |key| match key {
        "upgradePolicy" => DriverChange::Policy,
        _ if CONTROL.contains(&key) => DriverChange::None,
        _ if PLACEMENT.contains(&key) => DriverChange::Placement,
        "gds" | "gdrcopy" if [before, after].iter().all(|side| side[key]["enabled"] != true) => DriverChange::None,
        _ => DriverChange::Install,
    };
    changed_keys(before, after).map(of_key).max().unwrap_or(DriverChange::None)
}

/// Returns what the change does to the driver pods that the object itself has.
pub(super) fn of_own_driver(transition: &Transition) -> DriverChange {
    let Transition { object, before, after } = transition;
    let is_policy = object.kind == CLUSTER_POLICY;
    match () {
        () if before.is_null() || (is_policy && !runs_driver(before)) => DriverChange::None,
        () if after.is_null() || (is_policy && !is_enabled(after, "driver")) => DriverChange::Removal,
        () if !is_policy => of_section(&before["spec"], &after["spec"]),
        () if !runs_driver(after) => DriverChange::Handover,
        // Precompiled drivers have other DaemonSets, and the operator deletes the old ones whatever the policy says.
        () if differs(transition, "driver.usePrecompiled") => DriverChange::Removal,
        () => {
            let is_on = |key: &str| [before, after].iter().any(|side| at(side, key)["enabled"] == true);
            let has_add_on = ["gds", "gdrcopy"].iter().any(|key| is_on(key) && differs(transition, key));
            let others = [
                (has_add_on, DriverChange::Install),
                (COMMON.iter().any(|path| differs(transition, path)), DriverChange::Placement),
            ];
            let own = of_section(at(before, "driver"), at(after, "driver")).max(of_any_driver(transition));
            others.into_iter().filter(|(holds, _)| *holds).map(|(_, change)| change).fold(own, Ord::max)
        }
    }
}

/// Returns what a change to the ClusterPolicy does to every driver pod, including those of NVIDIADrivers.
pub(super) fn of_any_driver(transition: &Transition) -> DriverChange {
    let Transition { before, after, .. } = transition;
    let chart = |body| &at(body, "daemonsets.labels")[labels::CHART];
    match () {
        () if before.is_null() || after.is_null() => DriverChange::None,
        () if differs(transition, "hostPaths.rootFS") => DriverChange::Install,
        () if chart(before) != chart(after) => DriverChange::Chart,
        () if ["driver.upgradePolicy", "sandboxWorkloads.enabled"].iter().any(|it| differs(transition, it)) => {
            DriverChange::Policy
        }
        () => DriverChange::None,
    }
}

/// Returns each operand's DaemonSet whose template changes, with the fields that cause it.
pub(super) fn changed_operands(transition: &Transition) -> Vec<(&'static str, Vec<String>)> {
    let Transition { object, before, after } = transition;
    if object.kind != CLUSTER_POLICY || before.is_null() || after.is_null() {
        return Vec::new();
    }
    let changed = |paths: &[&[&str]]| {
        Vec::from_iter(paths.concat().into_iter().filter(|it| differs(transition, it)).map(String::from))
    };
    let in_section = |section: &str, ignored: &[&str]| {
        let own = changed_keys(at(before, section), at(after, section)).filter(|key| !ignored.contains(key));
        Vec::from_iter(own.map(|key| format!("{section}.{key}")))
    };
    let mut found = Vec::new();
    if (DriverChange::Placement..=DriverChange::Install).contains(&of_own_driver(transition)) {
        found.push((
            DRIVER,
            [in_section("driver", &CONTROL), changed(&[&COMMON, &["gds", "gdrcopy", "hostPaths.rootFS"]])].concat(),
        ));
    }
    for (name, section, others) in
        OPERANDS.into_iter().filter(|(_, it, _)| is_enabled(before, it) && is_enabled(after, it))
    {
        let image: &[&str] = if name == VALIDATOR { &[] } else { &VALIDATOR_IMAGE };
        found.push((name, [in_section(section, &OUTSIDE_THE_POD), changed(&[&COMMON, others, image])].concat()));
    }
    found.retain(|(_, causes)| !causes.is_empty());
    found
}

/// Returns the restarts of operands, which the diff of a ClusterPolicy does not show.
pub(super) fn restarts(transition: &Transition) -> Vec<Effect> {
    let restart = |(name, causes): (&str, Vec<String>)| {
        let object =
            Object { api_version: "apps/v1".into(), kind: "DaemonSet".into(), namespace: None, name: name.into() };
        let others = if name == DRIVER { ", and with it the other operands on each node" } else { "" };
        Effect::new(EffectKind::Restart, object, format!("for {}{others}", join_limited(causes, 2)))
    };
    changed_operands(transition).into_iter().map(restart).collect()
}
