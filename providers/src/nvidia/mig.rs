//! What the MIG manager does when a node's profile changes. It neither cordons nor evicts, but it needs idle GPUs.

use serde_json::Value as Json;

use super::change::is_enabled;
use super::labels;
use super::node::Node;
use super::obstacles::{Eviction, Obstacle, Outcome};
use super::pod::{Controller, Pod};
use crate::object::{self, each};
use crate::sync::Transition;

/// The operator gives this profile to a node that has none.
pub(super) const DEFAULT_PROFILE: &str = "all-disabled";

pub(super) fn is_relabelled(Transition { object, before, after }: &Transition) -> bool {
    let profile = |body| profile_of(body).unwrap_or(DEFAULT_PROFILE);
    object::is_node(object) && !before.is_null() && !after.is_null() && profile(before) != profile(after)
}

fn profile_of(node: &Json) -> Option<&str> {
    node["metadata"]["labels"][labels::MIG_CONFIG].as_str()
}

pub(super) fn is_managed(node: &Node, cluster_policy: &Json) -> bool {
    is_enabled(cluster_policy, "migManager") && node.runs("mig-manager")
}

pub(super) fn outcome<'a>(pods: &'a [Pod], cluster_policy: &Json) -> Outcome<'a> {
    let mut variables = each(&cluster_policy["spec"]["migManager"]["env"]);
    let may_reboot = variables.any(|variable| variable["name"] == "WITH_REBOOT" && variable["value"] == "true");
    let stopped =
        pods.iter().filter(|pod| may_reboot && !matches!(pod.controller, Controller::DaemonSet | Controller::Kubelet));
    let doubt = Some("may stop, since WITH_REBOOT lets the MIG manager reboot its node");
    let busy = |pod: &Pod| Obstacle::possible(format!("{} has a GPU, and a MIG change needs idle ones", pod.object));
    Outcome {
        evictions: stopped.map(|pod| Eviction { pod, doubt }).collect(),
        obstacles: pods.iter().filter(|pod| pod.gpus.is_some() || pod.sees_gpus).map(busy).collect(),
    }
}
