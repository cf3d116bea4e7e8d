//! Checks that the objects of an applied resource exist and are healthy, for `egs status` and for rollouts.

use std::time::Duration;

use egs_engine::Diagnostic;
use egs_state::{Object, Resource};
use futures::stream::{self, StreamExt, TryStreamExt};

use crate::cluster::{Api, CALLS_AT_ONCE, get_metadata};
use crate::helm::{self, LatestRevision};
use crate::object::{self, Rules};
use crate::sync::{Extensions, NodeHealth, StatusUse, diagnosis, read_live, related_to};

#[derive(Default)]
pub(crate) struct ResourceHealth {
    pub problems: Vec<String>,
    /// The nodes that the resource's operator works on.
    pub nodes: Vec<NodeHealth>,
}

pub(crate) async fn health(
    api: &Api,
    record: &Resource,
    rules: &Rules,
    extensions: Extensions,
) -> Result<ResourceHealth, Diagnostic> {
    let mut problems = Vec::new();
    if let Some(release) = super::indirect_objects(record).release {
        let status_word = match LatestRevision::read(api, &release).await?.map(|latest| latest.status) {
            None => {
                let problems = vec![format!("the release {release} is not installed")];
                return Ok(ResourceHealth { problems, nodes: Vec::new() });
            }
            Some(helm::Status::Deployed) => None,
            Some(helm::Status::Failed) => Some(helm::RevisionStatus::Failed),
            Some(helm::Status::Interrupted(word) | helm::Status::Busy(word)) => Some(word),
        };
        problems.extend(status_word.map(|word| format!("the release {release} is {word}")));
    }
    // The objects of a `patch` resource belong to someone else, and may be nodes that get replaced, so a missing one is
    // not a problem.
    let objects = if record.type_name == "patch" { &[][..] } else { &record.provider_data.objects };
    let mut present = if record.type_name == "patch" { super::patched_objects(record) } else { Vec::new() };
    for (object, live) in objects.iter().zip(get_metadata(api, objects).await?) {
        match live {
            Some(_) => present.push(object.clone()),
            // The Job's TTL may have deleted it.
            None if object.kind == "Job" => {}
            None => problems.push(format!("{object} is missing")),
        }
    }
    let mut nodes = Vec::new();
    if let Some(operator) = extensions.node_operator {
        let is_gated = |object: &Object| operator.is_configured_by(object) && rules.is_standard(object);
        if present.iter().any(is_gated) {
            let found = operator.health(api).await?;
            present.retain(|object| !is_gated(object) || found.status == StatusUse::Await);
            nodes = found.nodes;
        } else if record.type_name == "patch" && present.iter().any(object::is_node) {
            nodes = operator.health(api).await?.nodes;
            nodes.retain(|node| present.iter().any(|it| it.name == node.name && rules.is_standard(it)));
        }
    }
    problems
        .extend(nodes.iter().filter(|node| !node.is_healthy).map(|node| format!("Node {} {}", node.name, node.state)));
    problems.extend(unhealthy_objects(api, present, rules).await?);
    Ok(ResourceHealth { problems, nodes })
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
