//! Simulates NVIDIA's GPU operator on a cluster that has GPU nodes. It writes real DaemonSets, and upgrades each node's
//! driver through the Eviction API. It shares no code with the prediction in a plan, so that each can check the other.

mod eviction;
mod node_labels;
mod operands;
mod upgrade;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use k8s_openapi::api::apps::v1::{ControllerRevision, DaemonSet, Deployment};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DynamicObject, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::api;
use super::rule::Kind;
use crate::process::log;
use crate::simulator::gpus;

const POLL: Duration = Duration::from_millis(200);
/// The old status stays this long after a change, so that a wait which trusts a stale status fails its test.
const LAG: Duration = Duration::from_secs(1);
/// A policy's timeouts pass this many times faster.
const SPEED: u32 = 100;
const HASH: &str = "controller-revision-hash";

/// Runs the operator until the future is dropped.
pub(crate) async fn run(client: Client) {
    let mut operator = Operator { client, specs: None, applied: HashMap::new(), since: HashMap::new() };
    loop {
        match operator.reconcile().await {
            // These statuses only mean that something has changed during the pass.
            Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404 | 409) => {}
            Err(error) => log(&format!("GPU operator: {error}")),
            Ok(()) => {}
        }
        tokio::time::sleep(POLL).await;
    }
}

struct Operator {
    client: Client,
    /// The specs of the custom resources, and when they were first seen.
    specs: Option<(Vec<Value>, Instant)>,
    /// The body that each DaemonSet was last given, by name.
    applied: HashMap<String, Value>,
    /// The value of each node's label, by node and key, and when that value was first seen.
    since: HashMap<(String, &'static str), (String, Instant)>,
}

/// What one pass reads.
struct World {
    namespace: String,
    policy: Value,
    drivers: Vec<Value>,
    nodes: Vec<Node>,
    daemon_sets: Vec<DaemonSet>,
    revisions: Vec<ControllerRevision>,
    /// The pods in the operator's namespace.
    pods: Vec<Pod>,
}

fn custom(client: &Client, api_version: &str, kind: &str) -> Api<DynamicObject> {
    Api::all_with(client.clone(), &api::resource(&Kind { api_version: api_version.into(), kind: kind.into() }))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn label<'a>(object: &'a impl ResourceExt, key: &str) -> &'a str {
    object.labels().get(key).map_or("", String::as_str)
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    pod.metadata.deletion_timestamp.is_none() && conditions.any(|it| it.type_ == "Ready" && it.status == "True")
}

fn is_owned_by(object: &impl ResourceExt, owner: &DaemonSet) -> bool {
    object.owner_references().iter().any(|reference| Some(&reference.uid) == owner.metadata.uid.as_ref())
}

impl World {
    /// Returns the operator's version, such as `(25, 3)`, from the chart's label.
    fn version(&self) -> (u32, u32) {
        let chart = text(&self.policy["metadata"]["labels"]["helm.sh/chart"]);
        let mut numbers = chart.rsplit("-v").next().unwrap_or_default().split('.').map(|it| it.parse().unwrap_or(0));
        (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
    }

    /// Returns the pod on a node that has this component's label.
    fn pod(&self, component: &str, node: &Node) -> Option<&Pod> {
        let on_node = |pod: &&Pod| pod.spec.as_ref().is_some_and(|spec| spec.node_name == node.metadata.name);
        self.pods.iter().filter(on_node).find(|pod| label(*pod, operands::COMPONENT) == component)
    }

    fn daemon_set_of(&self, pod: &Pod) -> Option<&DaemonSet> {
        self.daemon_sets.iter().find(|daemon_set| is_owned_by(pod, daemon_set))
    }

    fn is_current(&self, pod: &Pod) -> bool {
        let own =
            self.revisions.iter().filter(|it| self.daemon_set_of(pod).is_some_and(|owner| is_owned_by(*it, owner)));
        own.max_by_key(|revision| revision.revision).is_some_and(|newest| label(newest, HASH) == label(pod, HASH))
    }
}

impl Operator {
    async fn reconcile(&mut self) -> kube::Result<()> {
        let Some(world) = self.read().await? else { return Ok(()) };
        let specs = Vec::from_iter([&world.policy].into_iter().chain(&world.drivers).map(|it| it["spec"].clone()));
        let seen = self.specs.take().filter(|(old, _)| *old == specs).map_or_else(Instant::now, |(_, since)| since);
        self.specs = Some((specs, seen));
        let is_observed = |it: &DaemonSet| {
            it.status.as_ref().is_some_and(|status| status.observed_generation == it.metadata.generation)
        };
        if seen.elapsed() < LAG || self.write_operands(&world).await? || !world.daemon_sets.iter().all(is_observed) {
            return Ok(());
        }
        for node in &world.nodes {
            self.label_node(&world, node).await?;
        }
        self.upgrade(&world).await?;
        self.write_status(&world).await
    }

    /// Returns `None` unless there is a ClusterPolicy, and the operator's Deployment is available.
    async fn read(&self) -> kube::Result<Option<World>> {
        let (client, all) = (&self.client, &ListParams::default());
        let list = async |api_version, kind| match custom(client, api_version, kind).list(all).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
            other => other.map(|list| Vec::from_iter(list.iter().map(|object| json!(object)))),
        };
        let Some(policy) = list("nvidia.com/v1", "ClusterPolicy").await?.into_iter().next() else { return Ok(None) };
        let is_operator = |it: &Deployment| {
            it.name_any().ends_with("gpu-operator")
                && it.status.as_ref().is_some_and(|status| status.available_replicas > Some(0))
        };
        let deployments = Api::<Deployment>::all(client.clone()).list(all).await?;
        let Some(namespace) = deployments.into_iter().find(is_operator).and_then(|it| it.namespace()) else {
            return Ok(None);
        };
        Ok(Some(World {
            policy,
            drivers: list("nvidia.com/v1alpha1", "NVIDIADriver").await?,
            nodes: Api::all(client.clone()).list(&ListParams::default().labels(gpus::PCI_LABEL)).await?.items,
            daemon_sets: Api::namespaced(client.clone(), &namespace)
                .list(&ListParams::default().labels(operands::COMPONENT))
                .await?
                .items,
            revisions: Api::namespaced(client.clone(), &namespace).list(all).await?.items,
            pods: Api::namespaced(client.clone(), &namespace).list(all).await?.items,
            namespace,
        }))
    }

    /// Returns how long a node's label has had its value, as far as the operator has seen.
    fn age(&mut self, node: &Node, key: &'static str) -> Duration {
        let fresh = (label(node, key).to_owned(), Instant::now());
        let seen = self.since.entry((node.name_any(), key)).or_insert_with(|| fresh.clone());
        if seen.0 != fresh.0 {
            *seen = fresh;
        }
        seen.1.elapsed()
    }

    async fn patch_node(&self, node: &Node, patch: Value) -> kube::Result<()> {
        Api::<Node>::all(self.client.clone())
            .patch(&node.name_any(), &PatchParams::default(), &Patch::Merge(patch))
            .await
            .map(drop)
    }

    /// Writes each custom resource's status. Like the real one, it has no `observedGeneration`.
    async fn write_status(&self, world: &World) -> kube::Result<()> {
        let is_available =
            |it: &DaemonSet| it.status.as_ref().is_some_and(|status| status.number_unavailable.unwrap_or(0) == 0);
        let drivers = world.pods.iter().filter(|pod| label(*pod, operands::COMPONENT) == operands::DRIVER);
        let is_ready =
            world.daemon_sets.iter().all(is_available) && drivers.into_iter().all(|pod| world.is_current(pod));
        let condition = |kind: &str, holds: bool, reason: &str| {
            let status = if holds { "True" } else { "False" };
            json!({"type": kind, "status": status, "reason": reason, "message": "", "lastTransitionTime": "1970-01-01T00:00:00Z"})
        };
        let (state, conditions) = match (is_ready, world.nodes.is_empty()) {
            (true, true) => ("ready", [condition("Ready", true, "NoGPUNodes"), condition("Error", false, "Ready")]),
            (true, false) => ("ready", [condition("Ready", true, "Reconciled"), condition("Error", false, "Ready")]),
            (false, _) => {
                ("notReady", [condition("Ready", false, "Error"), condition("Error", true, "OperandNotReady")])
            }
        };
        let status = json!({"state": state, "namespace": world.namespace, "conditions": conditions});
        for object in [&world.policy].into_iter().chain(&world.drivers).filter(|object| object["status"] != status) {
            let api = custom(&self.client, text(&object["apiVersion"]), text(&object["kind"]));
            let patch = Patch::Merge(json!({"status": status}));
            api.patch_status(text(&object["metadata"]["name"]), &PatchParams::default(), &patch).await?;
        }
        Ok(())
    }
}
