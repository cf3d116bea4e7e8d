//! Says why an object is not ready: its conditions, the pod that holds it up, their events and the last log lines.
//!
//! All of it only adds detail to a failure, so what cannot be read is passed over.

mod hopeless;
mod logs;
mod pods;

use std::time::Duration;

use egs_engine::Diagnostic;
use egs_state::Object;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value as Json;

pub(crate) use self::hopeless::unless_hopeless;
pub(crate) use self::logs::hide_in_logs;
pub(crate) use self::pods::{containers, of as pods_of, reason as trouble_of};
use crate::cluster::{Api, CALLS_AT_ONCE};
use crate::object::{self, Readiness, each};
use crate::sync::glance;

const TIME_TO_LOOK: Duration = Duration::from_secs(20);
const MOST_OBJECTS: usize = 4;
const MOST_EVENTS: usize = 3;
const LONGEST_MESSAGE: usize = 500;

/// Whether Helm's wait can hang on it.
pub(crate) fn may_hold_up(object: &Object) -> bool {
    let is_provisioned = object.api_version == "v1" && matches!(&*object.kind, "PersistentVolumeClaim" | "Service");
    is_provisioned || (object::has_readiness(object) && !object::is_definition(object))
}

/// Goes on from the object's name. `None` if it is ready.
fn complaint(live: &Json) -> Option<String> {
    let (spec, status) = (&live["spec"], &live["status"]);
    match (live["kind"].as_str()?, object::readiness(live)) {
        ("PersistentVolumeClaim", _) => (status["phase"] != "Bound").then(|| "is not bound".into()),
        ("Service", _) if spec["type"] == "LoadBalancer" && spec["externalIPs"][0].is_null() => {
            status["loadBalancer"]["ingress"][0].is_null().then(|| "has no address from its load balancer".into())
        }
        (_, Readiness::Ready) => None,
        (_, Readiness::NotYet(reason) | Readiness::Failed(reason)) => Some(reason),
    }
}

/// At most `most` of those that exist and are not ready.
async fn unready(api: &Api, objects: &[Object], most: usize) -> Vec<(Json, String)> {
    let (mut found, lives) = (Vec::new(), glance(api, objects).await.unwrap_or_default());
    for (object, _) in objects.iter().zip(lives).filter(|(_, live)| live.is_some()) {
        if let Ok(Some(live)) = api.get(object).await
            && let Some(complaint) = complaint(&live)
        {
            found.push((live, format!("{object} {complaint}")));
        }
        if found.len() == most {
            break;
        }
    }
    found
}

/// A line for each object that is not ready. Unlike the rest here, it fails if one cannot be read.
pub(crate) async fn complaints(api: &Api, objects: &[Object]) -> Result<Vec<String>, Diagnostic> {
    let of_one = |object: Object| async move {
        let live = api.get(&object).await.map_err(|error| error.on("read", &object))?.unwrap_or_default();
        let is_unready = |it: &&Json| it["type"] == "Ready" && it["status"] == "False";
        let unready = each(&live["status"]["conditions"])
            .find(is_unready)
            .map(|it| format!("is not ready ({})", it["reason"].as_str().unwrap_or("no reason given")));
        // How KubeSlice says it of a worker.
        let health = live["status"]["clusterHealth"]["clusterHealthStatus"].as_str().filter(|it| *it != "Normal");
        let stopped = was_stopped(&live).then(|| "has been scaled to 0".to_owned());
        let Some(complaint) =
            complaint(&live).or(stopped).or(unready).or(health.map(|it| format!("has the health {it}")))
        else {
            return Ok(None);
        };
        let reason = pods::holding_up(api, &live).await.and_then(|pod| pods::reason(&pod));
        Ok::<_, Diagnostic>(Some(format!(
            "{object} {complaint}{}",
            reason.map(|it| format!(" ({it})")).unwrap_or_default()
        )))
    };
    let telling = objects.iter().filter(|object| may_hold_up(object) || !object::is_built_in(&object.api_version));
    let found: Vec<_> = stream::iter(telling.cloned()).map(of_one).buffered(CALLS_AT_ONCE).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}

/// It has no pods, and that is not as it was applied.
fn was_stopped(live: &Json) -> bool {
    let is_ours = |entry: &Json| entry["manager"].as_str().is_some_and(|it| it == "helm" || it.starts_with("egs"));
    let sets_replicas = |entry: &&Json| entry["fieldsV1"]["f:spec"]["f:replicas"].is_object();
    live["apiVersion"] == "apps/v1"
        && live["spec"]["replicas"] == 0
        && !each(&live["metadata"]["managedFields"]).filter(sets_replicas).any(is_ours)
}

/// One line on the first object that is not ready.
pub(crate) async fn headline(api: &Api, objects: &[Object]) -> Option<String> {
    let (live, headline) = unready(api, objects, 1).await.pop()?;
    let pod = if live["kind"] == "Pod" { None } else { pods::holding_up(api, &live).await };
    Some(pod.and_then(|pod| pods::reason(&pod)).map_or(headline.clone(), |reason| format!("{headline} ({reason})")))
}

/// A few lines on each object that is not ready.
pub(crate) async fn report<'a>(api: &Api, objects: impl IntoIterator<Item = &'a Object>) -> Vec<String> {
    let (objects, mut lines) = (Vec::from_iter(objects.into_iter().cloned()), Vec::new());
    let looking = async {
        for (position, (live, headline)) in unready(api, &objects, usize::MAX).await.into_iter().enumerate() {
            lines.push(headline);
            if position < MOST_OBJECTS {
                lines.extend(indented(details(api, &live).await));
            }
        }
    };
    let _ = tokio::time::timeout(TIME_TO_LOOK, looking).await;
    lines
}

/// A first line that the error says already is left out.
pub(crate) fn added_to(error: Diagnostic, report: Vec<String>) -> Diagnostic {
    let is_repeated = report.first().is_some_and(|headline| error.message().ends_with(headline));
    report.iter().skip(is_repeated.into()).fold(error, |error, line| error.followed_by(line))
}

async fn details(api: &Api, live: &Json) -> Vec<String> {
    if live["kind"] == "Pod" {
        return pods::details(api, live).await;
    }
    let is_bad = |condition: &&Json| match condition["type"].as_str() {
        Some("ReplicaFailure" | "Failed") => condition["status"] == "True",
        Some("Progressing") => condition["status"] == "False",
        _ => false,
    };
    let mut lines: Vec<String> = each(&live["status"]["conditions"]).filter(is_bad).map(cause).collect();
    lines.extend(events(api, live).await);
    if let Some(pod) = pods::holding_up(api, live).await {
        lines.push(object::named(&pod).to_string());
        lines.extend(indented(pods::details(api, &pod).await));
    }
    lines
}

fn time_of(event: &Json) -> Option<&str> {
    event["lastTimestamp"].as_str().or(event["eventTime"].as_str())
}

/// Oldest first.
async fn events_of(api: &Api, live: &Json) -> Vec<Json> {
    let [namespace, uid] = ["namespace", "uid"].map(|key| live["metadata"][key].as_str().unwrap_or_default());
    let mut events = api.list_where("Event", namespace, &format!("involvedObject.uid={uid}")).await.unwrap_or_default();
    events.sort_by(|a, b| time_of(a).cmp(&time_of(b)));
    events
}

/// Its latest warnings. For a claim any event counts, since waiting for a provisioner is no warning.
async fn events(api: &Api, live: &Json) -> Vec<String> {
    let mut events = events_of(api, live).await;
    events.retain(|event| event["type"] == "Warning" || live["kind"] == "PersistentVolumeClaim");
    let mut lines: Vec<String> = events.iter().map(|event| format!("event {}", cause(event))).collect();
    lines.dedup();
    lines.split_off(lines.len().saturating_sub(MOST_EVENTS))
}

/// The reason and the message of a condition, a state or an event.
fn cause(status: &Json) -> String {
    let message = crate::cluster::without_quoted_objects(status["message"].as_str().unwrap_or_default());
    let (mut words, mut length) = (Vec::new(), 0);
    // Cut between words, so that no secret is left half there.
    for word in message.split_whitespace() {
        length += word.len() + 1;
        words.push(if length > LONGEST_MESSAGE { "…" } else { word });
        if length > LONGEST_MESSAGE {
            break;
        }
    }
    let parts = [status["reason"].as_str().unwrap_or_default().to_owned(), words.join(" ")];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(": ")
}

fn indented(lines: Vec<String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| format!("  {line}"))
}
