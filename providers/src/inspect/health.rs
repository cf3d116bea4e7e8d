//! Implements `egs status`, which checks that the objects a stack has installed exist and are healthy.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use egs_engine::{Cluster, Config, Diagnostic, ResourceView};
use egs_state::{Object, Resource, State};
use futures::future::join_all;
use futures::stream::{self, StreamExt, TryStreamExt};
use serde::Serialize;

use super::{Platform, RecordedObject, connect};
use crate::cluster::{Api, CALLS_AT_ONCE, cluster_id, get_metadata};
use crate::helm::{self, LatestRevision};
use crate::object::{self, Rules};
use crate::resource;
use crate::resource::RunContext;
use crate::sync::{diagnosis, read_live, related_to};

/// The health of a whole stack.
#[derive(Serialize)]
pub struct Status {
    pub healthy: bool,
    pub resources: Vec<Health>,
    /// The URL of the platform's web UI, if the stack has installed one and it has an address.
    pub ui: Option<String>,
    /// Whether the platform's licence Secret exists. The value is `None` unless the stack has installed the platform's
    /// controller on a reachable cluster.
    pub license: Option<bool>,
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
        let problems = match api_of(record) {
            Some(Ok(api)) => {
                problems(api, record, rules.get(address.as_str()).unwrap_or(&Rules::standard(extra_kinds))).await
            }
            Some(Err(error)) => Err(error.clone()),
            None => Ok(Vec::new()),
        };
        let version = match api_of(record) {
            Some(Ok(api)) => resource::live_chart_version(api, record).await,
            _ => resource::chart_version(record),
        };
        Health { version, ..health(address, record, problems) }
    });
    let mut resources = join_all(checks).await;
    resources.extend(unapplied(&views, state));

    let mut objects = Vec::new();
    for (address, record) in &state.resources {
        let Some(Ok(api)) = api_of(record) else { continue };
        objects.extend(record.provider_data.objects.iter().map(|object| RecordedObject { api, object, address }));
    }
    let mut status = Status { healthy: false, resources, ui: None, license: None };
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

async fn problems(api: &Api, record: &Resource, rules: &Rules) -> Result<Vec<String>, Diagnostic> {
    let mut problems = Vec::new();
    if let Some(release) = resource::indirect_objects(record).release {
        let status_word = match LatestRevision::read(api, &release).await?.map(|latest| latest.status) {
            None => return Ok(vec![format!("the release {release} is not installed")]),
            Some(helm::Status::Deployed) => None,
            Some(helm::Status::Failed) => Some(helm::RevisionStatus::Failed),
            Some(helm::Status::Interrupted(word) | helm::Status::Busy(word)) => Some(word),
        };
        problems.extend(status_word.map(|word| format!("the release {release} is {word}")));
    }
    // The objects of a `patch` resource belong to someone else, and may be nodes that get replaced, so a missing one is
    // not a problem.
    let objects = if record.type_name == "patch" { &[][..] } else { &record.provider_data.objects };
    let mut present = if record.type_name == "patch" { resource::patched_objects(record) } else { Vec::new() };
    for (object, live) in objects.iter().zip(get_metadata(api, objects).await?) {
        match live {
            Some(_) => present.push(object.clone()),
            // The Job's TTL may have deleted it.
            None if object.kind == "Job" => {}
            None => problems.push(format!("{object} is missing")),
        }
    }
    problems.extend(unhealthy_objects(api, present, rules).await?);
    Ok(problems)
}

/// Returns a line for each object that is not healthy.
async fn unhealthy_objects(api: &Api, mut objects: Vec<Object>, rules: &Rules) -> Result<Vec<String>, Diagnostic> {
    objects.retain(|object| rules.applies_to(object) && !object::is_crd(object));
    let (live_objects, now) = (read_live(api, &objects).await?.live_objects, api.transport.time_before(Duration::ZERO));
    let of_one = async |(object, live)| {
        let related = related_to(api, live, rules, true).await?;
        let Some(problem) = rules.problem(live, &related, now) else { return Ok(None) };
        let trouble = diagnosis::blocking_reason(api, live).await.map(|word| format!(" ({word})"));
        Ok::<_, Diagnostic>(Some(format!("{object} {problem}{}", trouble.unwrap_or_default())))
    };
    let checks = Vec::from_iter(objects.iter().filter_map(|object| live_objects.get_key_value(object)).map(of_one));
    let found: Vec<_> = stream::iter(checks).buffered(CALLS_AT_ONCE).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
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
