//! Explains why an object is not ready, from its conditions, the pod that blocks it, their events and the last log
//! lines.
//!
//! The explanation only adds detail to a failure, so anything that cannot be read is skipped.

mod events;
mod fail_fast;
mod logs;
mod pods;

use std::time::Duration;

use egs_engine::Diagnostic;
use serde_json::Value as Json;

pub(crate) use self::events::has_failure_event;
pub(crate) use self::fail_fast::fail_fast;
pub(crate) use self::logs::hide_in_logs;
pub(crate) use self::pods::{containers, of as pods_of, reason as pod_reason};
use crate::cluster::Api;
use crate::object::{self, each};

const DIAGNOSIS_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_OBJECTS: usize = 4;
const MAX_MESSAGE_LENGTH: usize = 500;

/// Returns the reason why a workload's pods are not ready, such as `CrashLoopBackOff`.
pub(crate) async fn blocking_reason(api: &Api, live: &Json) -> Option<String> {
    pods::reason(&pods::blocking_pod(api, live).await?)
}

/// Returns a report with the headline of each unready live object, and details for the first few objects.
pub(crate) async fn report_on(api: &Api, unready: Vec<(Json, String)>) -> Vec<String> {
    let (deadline, mut lines) = (tokio::time::Instant::now() + DIAGNOSIS_TIMEOUT, Vec::new());
    for (position, (live, headline)) in unready.into_iter().enumerate() {
        lines.push(headline);
        if position < MAX_OBJECTS {
            lines.extend(indented(tokio::time::timeout_at(deadline, details(api, &live)).await.unwrap_or_default()));
        }
    }
    lines
}

/// Appends `report` to `error`. The report's first line is dropped if the error already ends with it.
pub(crate) fn added_to(error: Diagnostic, report: Vec<String>) -> Diagnostic {
    let is_repeated = report.first().is_some_and(|headline| error.message().ends_with(headline));
    report.iter().skip(is_repeated.into()).fold(error, |error, line| error.followed_by(line))
}

async fn details(api: &Api, live: &Json) -> Vec<String> {
    if live["kind"] == "Pod" {
        return pods::details(api, live).await;
    }
    let is_custom = !object::is_built_in(live["apiVersion"].as_str().unwrap_or_default());
    let is_bad = |condition: &&Json| match condition["type"].as_str() {
        Some("ReplicaFailure" | "Failed" | "Stalled" | "Error" | "Degraded") => condition["status"] == "True",
        Some("Progressing" | "NamesAccepted") => condition["status"] == "False",
        _ => {
            is_custom && condition["status"] != "True" && condition["message"].as_str().is_some_and(|it| !it.is_empty())
        }
    };
    let of_parents = each(&live["status"]["parents"]).flat_map(|parent| each(&parent["conditions"]));
    let mut lines: Vec<String> =
        each(&live["status"]["conditions"]).chain(of_parents).filter(is_bad).map(cause).collect();
    lines.extend(events::lines(api, live).await);
    if let Some(pod) = pods::blocking_pod(api, live).await {
        lines.push(object::named(&pod).to_string());
        lines.extend(indented(pods::details(api, &pod).await));
    }
    lines
}

/// Formats the reason and the message of a condition, a container state or an event.
fn cause(status: &Json) -> String {
    let message = crate::cluster::without_quoted_objects(status["message"].as_str().unwrap_or_default());
    let (mut words, mut length) = (Vec::new(), 0);
    // The message is cut between words, because half of a secret would escape redaction.
    for word in message.split_whitespace() {
        length += word.len() + 1;
        words.push(if length > MAX_MESSAGE_LENGTH { "…" } else { word });
        if length > MAX_MESSAGE_LENGTH {
            break;
        }
    }
    let parts = [status["reason"].as_str().unwrap_or_default().to_owned(), words.join(" ")];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(": ")
}

fn indented(lines: Vec<String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| format!("  {line}"))
}
