//! Checks that a workload is ready only when the pods of its new revision run and stay up. In the sandbox, an image
//! name such as `never-ready` or `always-fails` decides how a simulated pod behaves.

use serde_json::{Value, json};

use super::{DEPENDENT, ResourceType, deployment, failed_apply, for_each_resource_type, workload};
use crate::types::{config_map, live_object, resources, with_namespace};

for_each_resource_type!(
    a_daemon_set_whose_pods_crash_fails_and_stays_in_the_plan,
    a_broken_upgrade_fails_although_one_pod_may_be_unavailable,
    a_failed_job_fails_the_apply_at_once,
    a_container_that_exits_soon_fails_the_apply_but_does_not_block_dependents,
    paused_suspended_and_other_deferred_objects_are_not_waited_for,
);

fn job(image: &str, more: Value) -> Value {
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "run", "image": image}]}});
    let mut spec = json!({"backoffLimit": 0, "template": pod});
    spec.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "migrate"}, "spec": spec})
}

fn a_daemon_set_whose_pods_crash_fails_and_stays_in_the_plan(resource_type: ResourceType) {
    let project = with_namespace();
    resource_type.config(&project, &[workload("DaemonSet", "always-fails", Value::Null)], "timeout: 5s", &[]);
    failed_apply(&project).assert_stderr(&format!("DaemonSet {}/web has 0 of ", project.name()));
    assert_eq!(project.plan().actions().len(), 1);
}

fn a_broken_upgrade_fails_although_one_pod_may_be_unavailable(resource_type: ResourceType) {
    let project = with_namespace();
    let strategy = || json!({"strategy": {"rollingUpdate": {"maxUnavailable": 1}}});
    resource_type.config(&project, &[workload("Deployment", "web:1", strategy())], "", &[]);
    project.apply();
    resource_type.config(&project, &[workload("Deployment", "never-ready", strategy())], "timeout: 5s", &[]);
    failed_apply(&project).assert_stderr(&format!("Deployment {}/web has 0 of 1 pods ready", project.name()));
    assert_eq!(project.plan().actions(), ["update app"]);
}

fn a_failed_job_fails_the_apply_at_once(resource_type: ResourceType) {
    let project = with_namespace();
    // The Deployment never becomes ready and the harness gives up long before the timeout, so the Job must end the
    // wait.
    resource_type.config(
        &project,
        &[deployment("never-ready"), job("always-fails", Value::Null)],
        "timeout: 1h",
        &[DEPENDENT],
    );
    failed_apply(&project)
        .assert_stderr(&format!("Job {}/migrate has failed", project.name()))
        .assert_stderr("container run: Error, exit code 1");
    assert!(config_map(&project, "after").is_none());
}

fn a_container_that_exits_soon_fails_the_apply_but_does_not_block_dependents(resource_type: ResourceType) {
    let project = with_namespace();
    resource_type.config(
        &project,
        &[deployment("exits-soon")],
        "timeout: 1h, readiness: [{min_ready: 1m}]",
        &[DEPENDENT],
    );
    failed_apply(&project)
        .assert_stderr(&format!("Deployment {}/web has a container that does not stay up (web in web-", project.name()))
        .assert_stderr("container web: CrashLoopBackOff");
    assert!(config_map(&project, "after").is_some());
    assert_eq!(project.plan().actions(), ["update app"]);

    resource_type.config(&project, &[deployment("web:2")], "", &[DEPENDENT]);
    project.apply();
    project.plan().assert_empty();
}

fn paused_suspended_and_other_deferred_objects_are_not_waited_for(resource_type: ResourceType) {
    let project = with_namespace();
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": project.name()},
        "provisioner": "example.com/disk", "volumeBindingMode": "WaitForFirstConsumer"});
    project.cluster("hub").apply(class);
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": {
        "storageClassName": "$NAME", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let objects = |image| {
        let mut nowhere = workload("DaemonSet", "never-ready", Value::Null);
        nowhere["spec"]["template"]["spec"]["nodeSelector"] = json!({"no-such": "label"});
        [
            workload("StatefulSet", image, json!({"updateStrategy": {"type": "OnDelete"}})),
            workload("Deployment", "never-ready", json!({"paused": true})),
            job("always-fails", json!({"suspend": true})),
            nowhere,
            claim.clone(),
        ]
    };
    resource_type.config(&project, &objects("db:1"), "", &[]);
    project.apply();
    resource_type.config(&project, &objects("never-ready"), "", &[]);
    project.apply();
    assert_eq!(live_object(&project, "v1", "Pod", "web-0").unwrap()["spec"]["containers"][0]["image"], "db:1");
    assert_eq!(live_object(&project, "v1", "PersistentVolumeClaim", "data").unwrap()["status"]["phase"], "Pending");
    project.plan().assert_empty();
}

#[test]
fn only_a_new_container_without_a_probe_is_watched_for_five_seconds() {
    let project = with_namespace();
    let apply = |object: &Value| {
        ResourceType::Manifest.config(&project, std::slice::from_ref(object), "", &[]);
        project.apply()
    };
    let mut probed = deployment("just-started:1");
    probed["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] = json!({"tcpSocket": {"port": 80}});
    apply(&probed).assert_never_shows("must stay up");

    let (mut bare, began) = (deployment("just-started:2"), std::time::Instant::now());
    apply(&bare);
    assert!(began.elapsed().as_secs() >= 5);
    // Start times have a resolution of one second, so they prove the pod's age only two seconds later.
    std::thread::sleep(std::time::Duration::from_secs(3));
    bare["metadata"]["labels"] = json!({"tier": "front"});
    apply(&bare).assert_never_shows("must stay up");
}

#[test]
fn a_rollout_stops_at_a_container_that_does_not_stay_up() {
    let project = with_namespace();
    let object = deployment("exits-soon").to_string().replace("\"web\"", "\"${{ each.key }}\"");
    let keys = "for_each: [a, b], rollout: {batch: 1}, readiness: [{min_ready: 1m}]";
    resources(&project, "", &[&format!("w: {{type: manifest, namespace: $NAME, {keys}, objects: [{object}]}}")]);
    failed_apply(&project).assert_stderr("does not stay up");
    assert!(live_object(&project, "apps/v1", "Deployment", "b").is_none());
}

#[test]
fn a_deployment_past_its_progress_deadline_ends_the_wait() {
    let project = with_namespace();
    let object = workload("Deployment", "never-ready", json!({"progressDeadlineSeconds": 1}));
    ResourceType::Manifest.config(&project, &[object], "timeout: 1h, readiness: [{grace: 0s}]", &[]);
    failed_apply(&project).assert_stderr("has exceeded its progress deadline");
}

#[test]
fn pods_do_not_hold_up_the_later_step_that_creates_their_config_map() {
    let project = with_namespace();
    // The sandbox starts a pod even if its ConfigMap is missing, so the image keeps this one unready.
    let mut object = deployment("never-ready");
    object["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "after"}}]);
    ResourceType::Manifest.config(&project, &[object], "timeout: 5s", &[DEPENDENT]);
    failed_apply(&project).assert_stderr("has 0 of 1 pods ready").assert_stdout("1 done, 1 failed");
    assert!(config_map(&project, "after").is_some());
}
