//! Tests of plans that involve PVCs: bound ones, mounted ones, and those that scaling down a StatefulSet deletes.

use serde_json::{Value, json};

use super::{SETTINGS, app, chart, converge};
use crate::support::{Project, eventually};
use crate::types::{DEPLOYMENT, live_object, resources, with_namespace};

on_each_helm!(a_bound_pvc_is_not_drift_and_an_upgrade_keeps_it);

const DISK: &str = "
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: disk}
spec: {volumeName: '', accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";

fn claim(project: &Project, name: &str) -> Option<Value> {
    live_object(project, "v1", "PersistentVolumeClaim", name)
}

fn a_bound_pvc_is_not_drift_and_an_upgrade_keeps_it(project: Project) {
    chart(&project, &[DISK, SETTINGS]);
    app(&project, "");
    project.apply();
    eventually("it is bound", || claim(&project, "disk").unwrap()["status"]["phase"] == "Bound");
    project.plan().assert_empty();
    app(&project, "values: {greeting: hi}");
    assert_eq!(project.plan().objects("app"), ["update ConfigMap settings"]);
    project.apply();
    app(&project, "helm_flags: --force");
    project.egs("plan").run().assert_failure().assert_stderr("`--force` would fail on PersistentVolumeClaim");
}

#[test]
fn a_claim_that_is_mounted_is_not_replaced() {
    let project = with_namespace();
    resources(&project, "", &["m: {type: manifest, namespace: $NAME, file: all.yaml}"]);
    let mounting =
        DEPLOYMENT.replace("IMAGE}]", "web}], volumes: [{name: d, persistentVolumeClaim: {claimName: disk}}]");
    project.write("all.yaml", &format!("{DISK}\n---{mounting}"));
    converge(&project);
    project.write("all.yaml", &project.read("all.yaml").replace("ReadWriteOnce", "ReadWriteMany"));
    project.egs("apply --auto-approve --allow-data-loss").run().assert_failure().assert_stderr("mounts it");
    assert!(claim(&project, "disk").unwrap()["metadata"]["deletionTimestamp"].is_null());
}

#[test]
fn scaling_down_a_stateful_set_that_deletes_its_pvcs_is_data_loss() {
    let project = with_namespace();
    let set = |replicas: u8, more: &str| {
        let claims = "volumeClaimTemplates: [{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce], \
                      resources: {requests: {storage: 1Gi}}}}]";
        let spec = format!(
            "  replicas: {replicas}\n  persistentVolumeClaimRetentionPolicy: {{whenScaled: Delete}}\n  {claims}"
        );
        project.write("set.yaml", &(DEPLOYMENT.replace("Deployment", "StatefulSet").replace("IMAGE", "web") + &spec));
        resources(&project, "", &[&format!("m: {{type: manifest, namespace: $NAME, file: set.yaml, {more}}}")]);
    };
    set(2, "");
    project.apply();
    set(1, "protect: true");
    project.egs("plan").run().assert_failure().assert_stderr("is protected");
    set(1, "");
    project.egs("plan --keep-data").run().assert_failure().assert_stderr("scaling down would delete");
    let plan = project.plan();
    assert_eq!(plan.named_objects("m"), ["delete PersistentVolumeClaim d-web-1", "update StatefulSet web"]);
    assert_eq!(plan.change("m")["data_loss"], json!(true));
    project.egs("apply --auto-approve").run().assert_failure().assert_stderr("--allow-data-loss");
    project.apply_with("--allow-data-loss");
    eventually("the claim has gone", || claim(&project, "d-web-1").is_none());
    assert!(claim(&project, "d-web-0").is_some());
}
