//! The preflight check for Pod Security admission: whether it admits the pods of the plan's workloads.

use std::collections::BTreeMap;

use egs_engine::Diagnostic;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value as Json, json};

use super::{Check, Requirements};
use crate::cluster::{Api, CALLS_AT_ONCE, ErrorKind, Verb, Write};
use crate::object::{self, Desired, each};
use crate::os::words::{join_limited, listed};

const NAME: &str = "pod-security";
const ENFORCE: &str = "pod-security.kubernetes.io/enforce";

/// The result of dry-running one workload's pod.
enum Admission {
    Admitted,
    /// The pod violates this Pod Security level.
    Refused(String),
    /// No dry run could decide.
    Untried,
}

/// Returns the pod template of a workload, or the object itself if it is a Pod.
pub(super) fn template(desired: &Desired) -> Option<&Json> {
    let spec = &desired.body["spec"];
    match (object::group(&desired.object.api_version), &*desired.object.kind) {
        ("", "Pod") => Some(&desired.body),
        ("batch", "CronJob") => Some(&spec["jobTemplate"]["spec"]["template"]),
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") | ("batch", "Job") => {
            Some(&spec["template"])
        }
        _ => None,
    }
}

/// Dry-runs a pod for each workload. The API server decides, so a cluster-wide default level is taken into account too.
pub(super) async fn security(api: &Api, requirements: &Requirements<'_>) -> Result<Vec<Check>, Diagnostic> {
    let namespaces = api.list_metadata(&super::super::query("v1", "Namespace", None)).await?;
    let level = |it: &Json| it["metadata"]["labels"][ENFORCE].as_str().map(str::to_owned);
    let levels = BTreeMap::from_iter(namespaces.iter().map(|it| (super::super::name(it), level(it))));
    let planned =
        |name: &str| requirements.objects.iter().find(|it| object::is_namespace(&it.object) && it.object.name == name);
    // If the plan creates or relabels a namespace, the pod is tried in an existing namespace that has the planned
    // level.
    let namespace_to_try = |name: &'_ str| match (planned(name).and_then(|it| level(&it.body)), levels.get(name)) {
        (None, Some(_)) => Some(name.to_owned()),
        (level, _) => {
            let alike = levels.iter().filter(|(name, other)| **other == level && !name.starts_with("kube-"));
            alike.map(|(name, _)| name.to_string()).max_by_key(|name| name == "default")
        }
    };
    let workloads = requirements.objects.iter().filter(|it| template(it).is_some());
    let tried = workloads.map(async |workload| {
        let namespace = workload.object.namespace.as_deref().unwrap_or_default();
        let admission = match (namespace_to_try(namespace), planned(namespace).and_then(|it| level(&it.body))) {
            (Some(stand_in), _) => dry_run_pod(api, workload, &stand_in).await?,
            (None, Some(level)) if level == "privileged" => Admission::Admitted,
            (None, _) => Admission::Untried,
        };
        Ok::<_, Diagnostic>((workload, namespace, admission))
    });
    let verdicts: Vec<_> = stream::iter(tried).buffered(CALLS_AT_ONCE).try_collect().await?;
    let (mut refused, mut untried) = (BTreeMap::<_, Vec<String>>::new(), Vec::new());
    for (Desired { object, .. }, namespace, admission) in &verdicts {
        match admission {
            Admission::Refused(level) => {
                refused.entry((*namespace, level)).or_default().push(format!("{} {}", object.kind, object.name));
            }
            Admission::Untried => untried.push(object.to_string()),
            Admission::Admitted => {}
        }
    }
    let failure = |((namespace, level), names): ((&str, &String), Vec<String>)| {
        let detail = format!("{namespace} enforces {level}, which refuses the pods of {}", join_limited(names, 8));
        Check::fail(NAME, detail, format!("give it the label {ENFORCE}=privileged, with a `namespace` resource"))
    };
    let unknown = listed("the pods of these workloads could not be dry-run", untried)
        .map(|detail| Check::warn(NAME, detail, "apply their namespaces with --target, and check again"));
    if !refused.is_empty() || unknown.is_some() {
        return Ok(refused.into_iter().map(failure).chain(unknown).collect());
    }
    let enforcing =
        Vec::from_iter(levels.iter().filter_map(|(name, level)| Some(format!("{name} ({})", level.as_ref()?))));
    Ok(vec![Check::pass(
        NAME,
        match (verdicts.len(), enforcing.is_empty()) {
            (0, true) => "no namespace enforces a level".to_owned(),
            (0, false) => format!("these namespaces enforce a level: {}", join_limited(enforcing, 8)),
            (count, _) => format!("it refuses none of {count} workloads"),
        },
    )])
}

/// Dry-runs the workload's pod in `namespace`. References to objects that may not exist yet, such as its
/// ServiceAccount, are removed.
async fn dry_run_pod(api: &Api, workload: &Desired, namespace: &str) -> Result<Admission, Diagnostic> {
    let template = template(workload).cloned().unwrap_or_default();
    let Some(mut spec) = template["spec"].as_object().cloned() else { return Ok(Admission::Untried) };
    spec.retain(|key, _| {
        !matches!(&**key, "serviceAccount" | "serviceAccountName" | "priorityClassName" | "runtimeClassName")
    });
    let claims = each(&workload.body["spec"]["volumeClaimTemplates"])
        .map(|it| json!({"name": it["metadata"]["name"], "emptyDir": {}}));
    spec.insert("volumes".into(), each(&template["spec"]["volumes"]).cloned().chain(claims).collect());
    let pod = object::core("Pod", Some(namespace), "egs-preflight");
    let metadata = json!({"name": pod.name, "annotations": template["metadata"]["annotations"]});
    let body = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    match api.dry_run(&pod, &Write { verb: Verb::Create, manager: "egs", body, is_strict: false }, false).await {
        Err(ref error) if let Some(level) = error.pod_security_level() => {
            Ok(Admission::Refused(level.split(':').next().unwrap_or_default().to_owned()))
        }
        Err(error) if matches!(error.kind(), ErrorKind::Unreachable | ErrorKind::Forbidden) => {
            Err(error.on("try a pod in", namespace))
        }
        // Quotas are checked after Pod Security, so a quota error means that the pod was admitted.
        Err(error) if error.kind() != ErrorKind::QuotaExceeded => Ok(Admission::Untried),
        _ => Ok(Admission::Admitted),
    }
}
