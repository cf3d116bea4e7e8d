//! The preflight check for ResourceQuotas: whether they have room for what the plan adds. Scoped quotas are skipped,
//! and so are Helm hooks, which are short-lived.

use std::collections::BTreeSet;

use egs_engine::Diagnostic;
use serde_json::Value as Json;

use super::storage::claims;
use super::{Check, Requirements, pods};
use crate::cluster::Api;
use crate::inspect::{list, name};
use crate::object::diff::{has_rolling_updates, nanos};
use crate::object::{self, Desired, each};
use crate::os::words::join_limited;

const NAME: &str = "quotas";
/// One unit. All quantities are in billionths.
const ONE: i128 = 1_000_000_000;

/// The inputs for computing the quota usage that the plan adds to one namespace.
struct NamespaceUsage<'a> {
    /// Each desired object, with the live workload that it updates, if any.
    objects: Vec<(&'a Desired, Option<Desired>)>,
    /// The number of nodes, which is taken as the number of a DaemonSet's pods.
    nodes: i128,
    /// The `Container` entries of the namespace's LimitRanges.
    defaults: Vec<Json>,
}

pub(super) async fn check(api: &Api, requirements: &Requirements<'_>) -> Result<Vec<Check>, Diagnostic> {
    let counts = |it: &&Desired| requirements.created.contains(&it.object) || has_rolling_updates(&it.object);
    let namespaces = requirements.objects.iter().filter(counts).filter_map(|it| it.object.namespace.as_deref());
    let (mut checks, mut is_limited) = (Vec::new(), false);
    for namespace in BTreeSet::from_iter(namespaces) {
        let there = requirements.objects.iter().filter(|it| it.object.namespace.as_deref() == Some(namespace));
        let with_planned = async |kind: &str| {
            let planned =
                there.clone().filter(|it| it.object.kind == kind && requirements.created.contains(&it.object));
            let live = list(api, "v1", kind, Some(namespace)).await?;
            Ok::<_, Diagnostic>(Vec::from_iter(live.into_iter().chain(planned.map(|it| it.body.clone()))))
        };
        let mut quotas = with_planned("ResourceQuota").await?;
        quotas.retain(|it| it["spec"]["scopes"].is_null() && it["spec"]["scopeSelector"].is_null());
        if quotas.is_empty() {
            continue;
        }
        is_limited = true;
        let ranges = with_planned("LimitRange").await?;
        let defaults = ranges.iter().flat_map(|it| each(&it["spec"]["limits"])).filter(|it| it["type"] == "Container");
        let nodes = list(api, "v1", "Node", None).await?.len() as i128;
        let mut usage = NamespaceUsage { objects: Vec::new(), nodes, defaults: defaults.cloned().collect() };
        for desired in there.clone().filter(counts) {
            let live = if has_rolling_updates(&desired.object) { api.get(&desired.object).await? } else { None };
            usage.objects.push((desired, live.map(|body| Desired { body, ..desired.clone() })));
        }
        for quota in &quotas {
            let lines = quota["spec"]["hard"].as_object().into_iter().flatten();
            let title = format!("the quota {namespace}/{}", name(quota));
            checks.extend(
                lines.filter_map(|(line, hard)| usage.check(&title, line, hard, &quota["status"]["used"][line])),
            );
        }
    }
    let detail = if is_limited { "each has room for what the plan adds" } else { "none limits what the plan adds" };
    Ok(if checks.is_empty() { vec![Check::pass(NAME, detail)] } else { checks })
}

impl NamespaceUsage<'_> {
    fn check(&self, quota: &str, line: &str, hard: &Json, used: &Json) -> Option<Check> {
        let (mut unstated, mut needed) = (Vec::new(), 0_i128);
        for (desired, live) in &self.objects {
            let before = live.as_ref().and_then(|live| self.usage(live, line)).unwrap_or(0);
            match self.usage(desired, line) {
                Some(after) => needed = needed.saturating_add(after.saturating_sub(before)),
                None => unstated.push(desired.object.to_string()),
            }
        }
        if !unstated.is_empty() {
            let detail = format!("{quota} refuses pods that state no {line}: {}", join_limited(unstated, 4));
            return Some(Check::fail(NAME, detail, "set it in their values, or give it a default in a LimitRange"));
        }
        let room = nanos(hard).unwrap_or(i128::MAX).saturating_sub(nanos(used).unwrap_or(0)).max(0);
        (needed > room).then(|| {
            let [needed, room] = [needed, room].map(|amount| amount as f64 / ONE as f64);
            let detail = format!("{quota} has room for {room} {line}, and the plan adds {needed}");
            Check::fail(NAME, detail, "raise the quota, or ask for less")
        })
    }

    /// Returns how much the object uses of `line`, a key of the quota's `spec.hard`. Returns `None` if the quota
    /// requires a request or a limit that the object does not set.
    fn usage(&self, desired: &Desired, line: &str) -> Option<i128> {
        let (kind, spec) = (desired.object.kind.as_str(), &desired.body["spec"]);
        let copies = if kind == "DaemonSet" { self.nodes } else { spec["replicas"].as_i64().unwrap_or(1).into() };
        let pod = pods::template(desired).filter(|_| kind != "CronJob").map(|template| &template["spec"]);
        let one_if = |holds: bool| Some(if holds { ONE } else { 0 });
        let (class, line) =
            line.split_once(".storageclass.storage.k8s.io/").map_or((None, line), |it| (Some(it.0), it.1));
        let claims = claims(desired).into_iter().filter(|it| class.is_none_or(|class| it["storageClassName"] == class));
        let has_node_ports = kind == "Service" && (spec["type"] == "NodePort" || spec["type"] == "LoadBalancer");
        let each_copy = match line.strip_prefix("count/").unwrap_or(line) {
            "pods" => one_if(pod.is_some()),
            "persistentvolumeclaims" => Some(claims.count() as i128 * ONE),
            "requests.storage" => Some(claims.filter_map(|it| nanos(&it["resources"]["requests"]["storage"])).sum()),
            "services.loadbalancers" => return one_if(kind == "Service" && spec["type"] == "LoadBalancer"),
            "services.nodeports" => return Some(one_if(has_node_ports)? * each(&spec["ports"]).count() as i128),
            plural if line.starts_with("count/") || ["services", "secrets", "configmaps"].contains(&plural) => {
                let (plural, group) = plural.split_once('.').unwrap_or((plural, ""));
                return one_if(plural == usual_plural(kind) && group == object::group(&desired.object.api_version));
            }
            _ => pod.map_or(Some(0), |pod| self.of_pod(pod, line)),
        };
        each_copy.map(|amount| amount.saturating_mul(copies))
    }

    /// Returns one pod's usage. Init containers run one at a time before the others, so the larger of the largest init
    /// container and the sum of the others counts.
    fn of_pod(&self, pod: &Json, line: &str) -> Option<i128> {
        let (bound, what) = line.split_once('.').unwrap_or(("requests", line));
        let of_container = |container: &Json| {
            let stated = |bound: &str| nanos(&container["resources"][bound][what]);
            let keys =
                if bound == "requests" { &["defaultRequest", "default", "max"][..] } else { &["default", "max"] };
            let default =
                || self.defaults.iter().find_map(|range| keys.iter().find_map(|key| nanos(&range[key][what])));
            stated(bound).or(stated("limits")).or_else(default).or((!matches!(what, "cpu" | "memory")).then_some(0))
        };
        let together: i128 = each(&pod["containers"]).map(of_container).sum::<Option<_>>()?;
        each(&pod["initContainers"]).try_fold(together, |most, container| Some(most.max(of_container(container)?)))
    }
}

/// Guesses the plural resource name of a kind.
pub(super) fn usual_plural(kind: &str) -> String {
    let lower = kind.to_lowercase();
    match lower.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o'])) {
        Some(stem) => format!("{stem}ies"),
        None => format!("{lower}{}", if lower.ends_with('s') { "es" } else { "s" }),
    }
}
