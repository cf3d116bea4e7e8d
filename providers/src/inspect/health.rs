//! Implements `egs status`, which checks that the objects a stack has installed exist and are healthy.

use std::collections::{BTreeMap, HashSet};

use egs_engine::{Cluster, Config, Diagnostic, ResourceView};
use egs_state::{Resource, State};
use futures::future::join_all;
use serde::Serialize;

use super::{Platform, RecordedObject, connect};
use crate::cluster::cluster_id;
use crate::object::Rules;
use crate::resource;
use crate::resource::{ResourceHealth, RunContext};
use crate::sync::NodeHealth;

/// The health of a whole stack.
#[derive(Serialize)]
pub struct Status {
    pub healthy: bool,
    pub resources: Vec<Health>,
    pub gpu_nodes: Vec<GpuNode>,
    /// The URL of the platform's web UI, if the stack has installed one and it has an address.
    pub ui: Option<String>,
    /// Whether the platform's licence Secret exists. The value is `None` unless the stack has installed the platform's
    /// controller on a reachable cluster.
    pub license: Option<bool>,
}

/// A node whose GPUs an operator of the stack manages.
#[derive(Serialize)]
pub struct GpuNode {
    pub cluster: String,
    pub name: String,
    /// How many GPUs pods can ask for. Each slice or replica counts as one.
    pub gpus: u64,
    pub driver: Option<String>,
    pub state: String,
    pub healthy: bool,
}

/// The health of one resource.
#[derive(Serialize)]
pub struct Health {
    pub address: String,
    #[serde(rename = "type")]
    pub type_name: String,
    pub cluster: Option<String>,
    /// The version of the installed chart.
    pub version: Option<String>,
    pub health: Condition,
    pub problems: Vec<String>,
    /// What the resource's last apply rolled back, and why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollback: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    Healthy,
    /// The resource was applied, and has no objects in a cluster to check.
    Applied,
    Unhealthy,
    /// The resource is in the config, but not in the state.
    Absent,
    /// The resource's cluster or objects could not be read.
    Unknown,
}

/// Returns the clusters that the state has resources on. Connection settings come from the config, or from the state if
/// the config no longer has the cluster.
pub(super) fn clusters_of(config: &Config, state: &State) -> Vec<Cluster> {
    let cluster = |(name, record): (&String, &egs_state::Cluster)| {
        let remembered = || Cluster::recorded(name, record);
        config.clusters().find(|cluster| cluster.name == *name).cloned().unwrap_or_else(remembered)
    };
    state.clusters.iter().map(cluster).collect()
}

pub(crate) async fn status(run: &RunContext, platform: &dyn Platform, config: &Config, state: &State) -> Status {
    let connect_and_verify = async |cluster: Cluster| {
        let api = async {
            let api = connect(run, &cluster).await?;
            let is_same_cluster = cluster_id(&api).await? == state.clusters[&cluster.name].id;
            is_same_cluster
                .then_some(api)
                .ok_or_else(|| Diagnostic::error("its context leads to another cluster than the state's"))
        };
        (cluster.name.clone(), api.await)
    };
    let apis = BTreeMap::from_iter(join_all(clusters_of(config, state).into_iter().map(connect_and_verify)).await);
    let api_of = |record: &Resource| apis.get(record.cluster.as_ref()?);
    let (views, extra_kinds) = (config.views(), run.extensions.readiness);
    let rules_of =
        |view: &ResourceView<'_>| Some((view.address.to_string(), Rules::read(&view.config.inputs, extra_kinds).ok()?));
    let rules = BTreeMap::from_iter(views.iter().filter_map(rules_of));
    let checks = state.resources.iter().map(async |(address, record)| {
        let found = match api_of(record) {
            Some(Ok(api)) => {
                let rules = rules.get(address.as_str()).cloned().unwrap_or_else(|| Rules::standard(extra_kinds));
                resource::health(api, record, &rules, run.extensions).await
            }
            Some(Err(error)) => Err(error.clone()),
            None => Ok(ResourceHealth::default()),
        };
        let version = match api_of(record) {
            Some(Ok(api)) => resource::live_chart_version(api, record).await,
            _ => resource::chart_version(record),
        };
        let node = |NodeHealth { name, gpus, driver, state, is_healthy }: &NodeHealth| {
            let (cluster, name, driver) = (record.cluster.clone().unwrap_or_default(), name.clone(), driver.clone());
            GpuNode { cluster, name, gpus: *gpus, driver, state: state.clone(), healthy: *is_healthy }
        };
        let nodes = Vec::from_iter(found.iter().flat_map(|found| &found.nodes).map(node));
        (Health { version, ..health(address, record, found.map(|found| found.problems)) }, nodes)
    });
    let (mut resources, nodes): (Vec<_>, Vec<_>) = join_all(checks).await.into_iter().unzip();
    // Several resources may configure one cluster's operator.
    let nodes = BTreeMap::from_iter(nodes.into_iter().flatten().map(|it| ((it.cluster.clone(), it.name.clone()), it)));
    resources.extend(unapplied(&views, state));

    let mut objects = Vec::new();
    for (address, record) in &state.resources {
        let Some(Ok(api)) = api_of(record) else { continue };
        objects.extend(record.provider_data.objects.iter().map(|object| RecordedObject { api, object, address }));
    }
    let mut status =
        Status { healthy: false, resources, gpu_nodes: nodes.into_values().collect(), ui: None, license: None };
    platform.add_to_status(&mut status, &objects).await;
    status.healthy = status.resources.iter().all(|it| matches!(it.health, Condition::Healthy | Condition::Applied));
    status
}

fn health(address: &str, record: &Resource, found: Result<Vec<String>, Diagnostic>) -> Health {
    let is_incomplete = record.status == egs_state::Status::Incomplete;
    let mut problems = Vec::from_iter(is_incomplete.then(|| "its last step did not finish".to_owned()));
    let health = match &found {
        Err(_) => Condition::Unknown,
        Ok(found) if is_incomplete || !found.is_empty() => Condition::Unhealthy,
        Ok(_) if record.cluster.is_none() || record.provider_data.objects.is_empty() => Condition::Applied,
        Ok(_) => Condition::Healthy,
    };
    problems.extend(found.unwrap_or_else(|error| vec![error.to_string()]));
    Health {
        address: address.to_owned(),
        type_name: record.type_name.clone(),
        cluster: record.cluster.clone(),
        version: None,
        health,
        problems,
        rollback: resource::last_rollback(record),
    }
}

/// Returns the resources that are in the config but not in the state. A resource whose `when` depends on live data is
/// omitted, and so is a `notice`, which may have no state record.
fn unapplied(views: &[ResourceView<'_>], state: &State) -> Vec<Health> {
    let id = |cluster: Option<&str>| state.clusters.get(cluster?).map(|cluster| cluster.id.as_str());
    let identities = state
        .resources
        .values()
        .filter_map(|it| Some((id(it.cluster.as_deref()), &*it.type_name, it.identity.as_deref()?)));
    let identities: HashSet<_> = identities.collect();
    let is_absent = |view: &&ResourceView<'_>| {
        let is_expected =
            view.is_active && !view.reads_only && !view.is_conditional && view.config.type_name != "notice";
        let is_shared =
            view.identity.is_some_and(|it| identities.contains(&(id(view.cluster), view.config.type_name, it)));
        is_expected && !is_shared && !state.resources.contains_key(view.address.as_str())
    };
    let absent = |view: &ResourceView<'_>| Health {
        address: view.address.to_string(),
        type_name: view.config.type_name.to_owned(),
        cluster: view.cluster.map(str::to_owned),
        version: None,
        health: Condition::Absent,
        problems: vec!["it has not been applied".to_owned()],
        rollback: None,
    };
    views.iter().filter(is_absent).map(absent).collect()
}
