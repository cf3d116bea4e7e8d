//! Tells from a Job's pod that the Job's work is done. The Job controller takes a second longer to say so, since it
//! batches the updates of pods.

use egs_state::Object;
use serde_json::Value as Json;

use crate::cluster::{Api, Query, Waiter};
use crate::object;

/// Waits until the Job's only pod has succeeded. Returns `None` if no pod decides the Job, or egs cannot watch pods.
pub(super) async fn succeeded(api: &Api, job: &Object, waiter: &Waiter<'_>) -> Option<()> {
    let live = api.get(job).await.ok()?.filter(is_decided_by_one_pod)?;
    let labels = Some(format!("batch.kubernetes.io/controller-uid={}", object::uid(&live)?));
    let pods = Query { name: None, labels, ..Query::from(&object::core("Pod", job.namespace.as_deref(), "")) };
    let check = |pods: Option<&[Json]>| pods.is_some_and(has_succeeded).then_some(()).ok_or_else(String::new);
    api.watch(&pods, &waiter.silent_within(waiter.timeout()), check).await.ok()?.ok()
}

/// A Job with a deadline can fail although its pod succeeds, and another controller may have rules of its own.
fn is_decided_by_one_pod(job: &Json) -> bool {
    let spec = &job["spec"];
    let is_one = |count: &Json| count.is_null() || count == 1;
    let has_other_rules = !spec["activeDeadlineSeconds"].is_null() || !spec["managedBy"].is_null();
    is_one(&spec["completions"]) && is_one(&spec["parallelism"]) && !has_other_rules
}

/// A pod that is being deleted may exit with 0 before its work is done. Failed pods are earlier attempts.
fn has_succeeded(pods: &[Json]) -> bool {
    let is = |pod: &Json, phase: &str| pod["status"]["phase"] == phase;
    let is_done = |pod: &Json| is(pod, "Succeeded") && !object::is_terminating(pod);
    pods.iter().any(is_done) && pods.iter().all(|pod| is_done(pod) || is(pod, "Failed"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_plain_job_is_decided_by_its_pod() {
        let is_decided = |spec: Json| is_decided_by_one_pod(&json!({"spec": spec}));
        assert!(is_decided(json!({"completions": 1, "parallelism": 1})) && is_decided(json!({"parallelism": 1})));
        for spec in [
            json!({"completions": 2, "parallelism": 1}),
            json!({"parallelism": 2}),
            json!({"activeDeadlineSeconds": 60}),
            json!({"managedBy": "kueue.x-k8s.io/multikueue"}),
        ] {
            assert!(!is_decided(spec.clone()), "{spec}");
        }
    }

    #[test]
    fn a_pod_counts_only_if_it_has_ended_by_itself_and_no_other_runs() {
        let [done, failed, running] = ["Succeeded", "Failed", "Running"].map(|it| json!({"status": {"phase": it}}));
        let deleted = json!({"metadata": {"deletionTimestamp": "now"}, "status": {"phase": "Succeeded"}});
        assert!(has_succeeded(&[failed.clone(), done.clone()]));
        for pods in [vec![], vec![failed], vec![deleted], vec![done, running]] {
            assert!(!has_succeeded(&pods), "{pods:?}");
        }
    }
}
