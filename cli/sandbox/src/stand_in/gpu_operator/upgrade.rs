//! Takes each simulated GPU node with an outdated driver through the states of an upgrade.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Event, Node, Pod, PodSpec};
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, PostParams};
use kube::{Api, Resource, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::eviction::{Progress, asks_for_gpus, holds_gpus, is_fixed};
use super::operands::{DIGEST, DRIVER, VALIDATOR, is_on};
use super::{Operator, SPEED, World, is_ready, label, text};

const STATE: &str = "nvidia.com/gpu-driver-upgrade-state";
const WAS_CORDONED: &str = "nvidia.com/gpu-driver-upgrade.node-initial-state.unschedulable";
const VALIDATION_SECONDS: u64 = 600;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum State {
    UpgradeDone,
    UpgradeRequired,
    CordonRequired,
    WaitForJobsRequired,
    PodDeletionRequired,
    DrainRequired,
    PodRestartRequired,
    ValidationRequired,
    UncordonRequired,
    UpgradeFailed,
}

fn state(node: &Node) -> Option<State> {
    State::deserialize(json!(label(node, STATE))).ok()
}

fn is_in_progress(node: &Node) -> bool {
    !matches!(state(node), None | Some(State::UpgradeDone | State::UpgradeRequired))
}

fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
}

fn digest(spec: Option<&PodSpec>) -> Option<&str> {
    spec?.containers.first()?.env.as_ref()?.iter().find(|variable| variable.name == DIGEST)?.value.as_deref()
}

/// Returns why the pod's container waits, such as `CrashLoopBackOff`.
fn waiting_reason(pod: &Pod) -> Option<&str> {
    pod.status.as_ref()?.container_statuses.as_ref()?.first()?.state.as_ref()?.waiting.as_ref()?.reason.as_deref()
}

impl World {
    /// Returns the upgrade policy for a node, or `None` if it is not automatic.
    fn upgrade_policy(&self, node: &Node) -> Option<&Value> {
        let spec = &self.policy["spec"];
        let is_own = |driver: &&Value| {
            let mut selector = driver["spec"]["nodeSelector"].as_object().into_iter().flatten();
            selector.all(|(key, value)| label(node, key) == text(value))
        };
        match self.drivers.iter().find(is_own).filter(|_| self.version() >= (26, 7)) {
            _ if !is_on(&self.policy, "driver") || label(node, "nvidia.com/gpu.deploy.driver") != "true" => None,
            Some(driver) => Some(&driver["spec"]["upgradePolicy"]).filter(|policy| policy["autoUpgrade"] != false),
            None if spec["sandboxWorkloads"]["enabled"] == true => None,
            None => Some(&spec["driver"]["upgradePolicy"]).filter(|policy| policy["autoUpgrade"] == true),
        }
    }

    /// Returns how many more nodes may begin, by both of the policy's limits.
    fn free_slots(&self, policy: &Value) -> usize {
        let nodes = Vec::from_iter(self.nodes.iter().filter(|node| self.upgrade_policy(node).is_some()));
        let number = |value: &Value| value.as_u64().and_then(|number| usize::try_from(number).ok());
        let percent: usize = text(&policy["maxUnavailable"]).trim_end_matches('%').parse().unwrap_or(25);
        let most_unavailable = number(&policy["maxUnavailable"]).unwrap_or((nodes.len() * percent).div_ceil(100));
        let parallel =
            Some(number(&policy["maxParallelUpgrades"]).unwrap_or(1)).filter(|most| *most > 0).unwrap_or(nodes.len());
        let unavailable = nodes.iter().filter(|node| is_cordoned(node) || is_in_progress(node)).count();
        let busy = nodes.iter().filter(|node| is_in_progress(node)).count();
        parallel.saturating_sub(busy).min(most_unavailable.saturating_sub(unavailable))
    }
}

impl Operator {
    pub(super) async fn upgrade(&mut self, world: &World) -> kube::Result<()> {
        let mut started = 0;
        for node in &world.nodes {
            let Some(policy) = world.upgrade_policy(node) else {
                if state(node).is_some() {
                    self.patch_node(node, json!({"metadata": {"labels": {STATE: null}}})).await?;
                }
                continue;
            };
            let has_slot = started < world.free_slots(policy);
            let next = match self.next_state(world, node, policy, has_slot).await? {
                Ok(next) => next,
                Err(cause) => self.report(node, &cause).await.map(|()| Some(State::UpgradeFailed))?,
            };
            let Some(next) = next else { continue };
            started += usize::from(next == State::CordonRequired && !is_cordoned(node));
            let mut patch = json!({"metadata": {"labels": {STATE: next}}});
            match (state(node), next) {
                (Some(State::UpgradeDone) | None, State::UpgradeRequired) => {
                    patch["metadata"]["annotations"] = json!({WAS_CORDONED: is_cordoned(node).then_some("true")});
                }
                (Some(State::CordonRequired), _) => patch["spec"] = json!({"unschedulable": true}),
                (Some(State::UncordonRequired), _) if !node.annotations().contains_key(WAS_CORDONED) => {
                    patch["spec"] = json!({"unschedulable": null});
                }
                _ => {}
            }
            self.patch_node(node, patch).await?;
        }
        Ok(())
    }

    /// Does the work of a node's state. Returns its next state, if it moves on, or else why it fails.
    async fn next_state(
        &mut self,
        world: &World,
        node: &Node,
        policy: &Value,
        has_slot: bool,
    ) -> kube::Result<Result<Option<State>, String>> {
        let age = self.age(node, STATE) * SPEED;
        let has_expired = |section: &Value, default| {
            let seconds = section["timeoutSeconds"].as_u64().unwrap_or(default);
            seconds > 0 && age > Duration::from_secs(seconds)
        };
        let Some(driver) = world.pod(DRIVER, node).filter(|pod| pod.metadata.deletion_timestamp.is_none()) else {
            return Ok(Ok(None));
        };
        let template = world.daemon_set_of(driver).and_then(|it| it.spec.as_ref()?.template.spec.as_ref());
        let is_restart_only = world.version() >= (26, 7)
            && digest(template).is_some()
            && digest(template) == digest(driver.spec.as_ref());
        let (is_current, has_drain) = (world.is_current(driver), policy["drain"]["enable"] == true);
        Ok(Ok(match state(node) {
            None | Some(State::UpgradeDone) if !is_current => Some(State::UpgradeRequired),
            None => Some(State::UpgradeDone),
            Some(State::UpgradeDone) => None,
            Some(State::UpgradeRequired) if is_current && !is_cordoned(node) => Some(State::UpgradeDone),
            Some(State::UpgradeRequired) if label(node, "nvidia.com/gpu-driver-upgrade.skip") == "true" => None,
            Some(State::UpgradeRequired) => (has_slot || is_cordoned(node)).then_some(State::CordonRequired),
            Some(State::CordonRequired) if is_restart_only => Some(State::PodRestartRequired),
            Some(State::CordonRequired) => Some(State::WaitForJobsRequired),
            Some(State::WaitForJobsRequired) => {
                let (wait, selector) =
                    (&policy["waitForCompletion"], text(&policy["waitForCompletion"]["podSelector"]));
                let is_over =
                    selector.is_empty() || has_expired(wait, 0) || self.pods_on(node, selector).await?.is_empty();
                is_over.then_some(State::PodDeletionRequired)
            }
            Some(own @ (State::PodDeletionRequired | State::DrainRequired)) => {
                let is_drain = own == State::DrainRequired;
                let flags = &policy[if is_drain { "drain" } else { "podDeletion" }];
                let mut pods = self.pods_on(node, text(&flags["podSelector"])).await?;
                let is_spared =
                    |pod: &Pod| is_fixed(pod) || label(pod, "nvidia.com/gpu-driver-upgrade-drain.skip") == "true";
                pods.retain(|pod| if is_drain { !is_spared(pod) } else { asks_for_gpus(pod) });
                match self.evict(&pods, flags).await? {
                    Progress::Done => Some(State::PodRestartRequired),
                    Progress::Leaving => None,
                    Progress::Held(_) if !has_expired(flags, 300) => None,
                    Progress::Held(_) | Progress::Refused(_) if has_drain && !is_drain => Some(State::DrainRequired),
                    Progress::Held(cause) | Progress::Refused(cause) => return Ok(Err(cause)),
                }
            }
            Some(State::PodRestartRequired) if !is_current => {
                if !is_restart_only && let Some(holder) = self.pods_on(node, "").await?.into_iter().find(holds_gpus) {
                    return Ok(Err(format!("the driver cannot unload while pod {} uses a GPU", holder.name_any())));
                }
                let api = Api::<Pod>::namespaced(self.client.clone(), &world.namespace);
                for pod in world.pod(VALIDATOR, node).into_iter().chain([driver]) {
                    api.delete(&pod.name_any(), &DeleteParams::default()).await?;
                }
                None
            }
            Some(State::PodRestartRequired) if waiting_reason(driver) == Some("CrashLoopBackOff") => {
                return Ok(Err("the driver keeps crashing".to_owned()));
            }
            Some(State::PodRestartRequired) => is_ready(driver).then_some(State::ValidationRequired),
            Some(State::ValidationRequired) => match world.pod(VALIDATOR, node) {
                Some(validator)
                    if waiting_reason(validator).is_some() && has_expired(&Value::Null, VALIDATION_SECONDS) =>
                {
                    return Ok(Err("the validator is not ready".to_owned()));
                }
                validator => validator.is_some_and(is_ready).then_some(State::UncordonRequired),
            },
            Some(State::UncordonRequired) => Some(State::UpgradeDone),
            Some(State::UpgradeFailed) => {
                let is_valid = world.pod(VALIDATOR, node).is_some_and(is_ready);
                (is_current && is_ready(driver) && is_valid).then_some(State::UncordonRequired)
            }
        }))
    }

    async fn report(&self, node: &Node, cause: &str) -> kube::Result<()> {
        let event = json!({
            "metadata": {"generateName": format!("{}-", node.name_any())},
            "involvedObject": node.object_ref(&()),
            "type": "Warning", "reason": "GPUDriverUpgrade", "message": cause, "lastTimestamp": Timestamp::now().to_string(),
        });
        let event: Event = serde_json::from_value(event).map_err(kube::Error::SerdeError)?;
        Api::namespaced(self.client.clone(), "default").create(&PostParams::default(), &event).await.map(drop)
    }
}
