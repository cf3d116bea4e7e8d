//! Writes the troubleshooting archive's `summary.txt`: the problems found, the latest warning events, and what was and
//! was not collected.

use std::collections::BTreeMap;

use egs_engine::Diagnostic;
use serde_json::Value as Json;

use super::collect::Collection;
use crate::inspect::{Status, name};
use crate::object::{self, Readiness, each};
use crate::os::words;
use crate::sync::diagnosis;

const MAX_EVENTS: usize = 10;
const MIN_REPORTED_RESTARTS: u64 = 3;

/// Returns the summary. `gaps` describes what could not be collected.
pub(super) fn write(
    status: Option<&Status>,
    clusters: &[(&str, &Result<Collection, Diagnostic>)],
    gaps: &[String],
) -> String {
    let resources = status.iter().flat_map(|status| &status.resources);
    let mut problems =
        Vec::from_iter(resources.flat_map(|it| it.problems.iter().map(|problem| format!("{}: {problem}", it.address))));
    problems.extend(status.filter(|it| it.license == Some(false)).map(|_| "the controller has no licence".to_owned()));
    let (mut read, mut events, mut gaps) = (Vec::new(), Vec::new(), gaps.to_vec());
    for (cluster, collection) in clusters {
        let on_it = |line: String| format!("{cluster}: {line}");
        match collection {
            Err(error) => problems.push(on_it(error.to_string())),
            Ok(collection) => {
                read.push(on_it(format!(
                    "Kubernetes {}; namespaces {}",
                    collection.version,
                    collection.namespaces.join(", ")
                )));
                problems.extend(faults(collection).into_iter().map(on_it));
                events.extend(warnings(collection).into_iter().map(on_it));
                let unsearched =
                    Vec::from_iter(collection.namespaces.iter().filter(|it| !collection.can_redact(it)).cloned());
                let why = "the logs and ConfigMaps of these namespaces, whose Secrets are unreadable and so were not redacted elsewhere";
                gaps.extend(words::listed(why, unsearched).map(on_it));
                gaps.extend(words::listed("unreadable", collection.gaps.clone()).map(on_it));
            }
        }
    }
    if problems.is_empty() {
        let is_seen = |it: &Collection| it.files.keys().any(|path| path.starts_with("namespaces/"));
        let saw_any = clusters.iter().any(|(_, collection)| collection.as_ref().is_ok_and(is_seen));
        problems
            .push(if saw_any { "nothing" } else { "no namespace of EGS was read; name one with --namespace" }.into());
    }
    let sections = [
        ("What looks wrong", problems),
        ("The latest warning events", events),
        ("Collected", read),
        ("Left out", gaps),
    ];
    let section = |(title, lines): (&str, Vec<String>)| {
        let body = String::from_iter(lines.iter().map(|line| format!("  {}\n", line.replace(['\r', '\n'], " "))));
        (!lines.is_empty()).then(|| format!("{title}\n{body}"))
    };
    Vec::from_iter(sections.into_iter().filter_map(section)).join("\n")
}

fn faults(collection: &Collection) -> Vec<String> {
    let is_ready =
        |node: &&Json| each(&node["status"]["conditions"]).any(|it| it["type"] == "Ready" && it["status"] == "True");
    let mut faults = Vec::from_iter(
        collection.all("Node").filter(|it| !is_ready(it)).map(|it| format!("Node {} is not ready", name(it))),
    );
    for pod in collection.all("Pod") {
        let restarts: u64 = diagnosis::containers(pod).filter_map(|it| it["restartCount"].as_u64()).sum();
        let fault = match (object::readiness(pod), diagnosis::pod_reason(pod)) {
            (Readiness::Ready, _) => {
                (restarts >= MIN_REPORTED_RESTARTS).then(|| format!("has restarted {restarts} times"))
            }
            (_, Some(reason)) => Some(format!("is not ready ({reason})")),
            (Readiness::NotYet(why) | Readiness::Failed(why), None) => Some(why),
        };
        faults.extend(fault.map(|fault| format!("{} {fault}", object::named(pod))));
    }
    for workload in ["Deployment", "StatefulSet", "DaemonSet", "Job"].into_iter().flat_map(|kind| collection.all(kind))
    {
        if let Readiness::NotYet(why) | Readiness::Failed(why) = object::readiness(workload) {
            faults.push(format!("{} {why}", object::named(workload)));
        }
    }
    let unbound = collection.all("PersistentVolumeClaim").filter(|it| it["status"]["phase"] != "Bound");
    faults.extend(unbound.map(|it| format!("{} is not bound", object::named(it))));
    let stuck = collection.files.values().flatten().filter(|it| object::is_terminating(it) && it["kind"] != "Pod");
    faults
        .extend(stuck.map(|it| format!("{} is being deleted, and {}", object::named(it), object::why_still_there(it))));

    let text = |it: &Json, key: &str| it[key].as_str().unwrap_or_default().to_owned();
    let mut revisions = Vec::from_iter(collection.all("Release"));
    revisions.sort_by_key(|it| text(it, "revision").parse::<u64>().ok());
    let newest =
        BTreeMap::from_iter(revisions.iter().map(|it| ((text(it, "namespace"), text(it, "name")), text(it, "status"))));
    let unsettled = newest.into_iter().filter(|(_, status)| !matches!(&**status, "deployed" | "uninstalled"));
    faults.extend(unsettled.map(|((namespace, name), status)| format!("the release {namespace}/{name} is {status}")));
    faults
}

fn warnings(collection: &Collection) -> Vec<String> {
    let mut events = Vec::from_iter(collection.all("Event").filter(|it| it["type"] == "Warning"));
    events.sort_by_key(|it| std::cmp::Reverse(it["lastTimestamp"].as_str().or(it["eventTime"].as_str())));
    let line = |event: &Json| {
        let parts =
            [&event["involvedObject"]["kind"], &event["involvedObject"]["name"], &event["reason"], &event["message"]];
        let [kind, name, reason, message] = parts.map(|part| part.as_str().unwrap_or_default());
        format!("{kind} {name}: {reason}: {message}")
    };
    events.into_iter().take(MAX_EVENTS).map(line).collect()
}
