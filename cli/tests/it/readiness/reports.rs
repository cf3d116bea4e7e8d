//! Checks that the report of a failed workload shows only the relevant Kubernetes events.

use serde_json::json;

use super::{ResourceType, deployment, failed_apply};
use crate::support::eventually;
use crate::types::with_namespace;

#[test]
fn a_crash_is_not_blamed_on_a_pull_secret_or_on_the_scheduler() {
    let project = with_namespace();
    let hub = project.cluster("hub");
    ResourceType::Manifest.config(&project, &[deployment("always-fails")], "timeout: 1s", &[]);
    failed_apply(&project);
    let pod = || hub.list("v1", "Pod", Some(project.name())).pop().filter(|pod| pod["status"]["phase"] == "Running");
    eventually("the pod has crashed", || pod().is_some());
    let metadata = &pod().unwrap()["metadata"];
    for (reason, path) in
        [("BackOff", "spec.containers{web}"), ("FailedToRetrieveImagePullSecret", ""), ("FailedScheduling", "")]
    {
        hub.apply(json!({
            "apiVersion": "v1", "kind": "Event", "type": "Warning", "reason": reason, "message": "as the kubelet says",
            "metadata": {"name": reason.to_lowercase(), "namespace": project.name()},
            "involvedObject": {"kind": "Pod", "namespace": project.name(), "name": metadata["name"], "uid": metadata["uid"], "fieldPath": path},
        }));
    }
    failed_apply(&project)
        .assert_stderr("event BackOff: as the kubelet says")
        .assert_never_shows("FailedToRetrieveImagePullSecret")
        .assert_never_shows("FailedScheduling");
}
