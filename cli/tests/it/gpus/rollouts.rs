//! Tests of a driver's rollout over several clusters.

use serde_json::{Value, json};

use super::NEW_DRIVER;
use crate::support::Project;

const CLUSTERS: [&str; 5] = ["a", "b", "west", "c", "d"];
const CONFIG: &str = "version: 1
name: $NAME
vars: {driver: 580.82.07}
clusters: {a: {context: a}, b: {context: b}, west: {context: west}, c: {context: c}, d: {context: d}}
resources:
  gpu:
    type: chart
    for_each: ${{ clusters }}
    cluster: ${{ each.key }}
    chart: ./gpu-operator
    namespace: gpu-operator
    values: {driver: {version: '${{ vars.driver }}'}}
    readiness: [{kind: ClusterPolicy, grace: 2s, min_ready: 0s}]
";

#[test]
fn a_bad_driver_stops_at_the_canary_and_a_corrected_one_finishes_the_rollout() {
    let mut project = Project::with_own_sandbox();
    project.set_env("EGS_SANDBOX_GPU_NODES", "1");
    project.copy_fixture("gpu");
    project.write("egs.yaml", CONFIG);
    project.apply();
    project.write("egs.yaml", &format!("{CONFIG}    rollout: {{canary: [west], batch: 2, soak: 2s}}\n"));
    let of_each = |api_version, kind, name, pointer| {
        CLUSTERS.map(|it| {
            project.cluster(it).get(api_version, kind, None, name).unwrap().pointer(pointer).cloned().unwrap()
        })
    };

    let plan = project.plan_with("--var driver=never-ready");
    assert_eq!(
        CLUSTERS.map(|it| plan.change(&format!("gpu[{it}]"))["batch"]["number"].clone()),
        [2, 2, 1, 3, 3].map(Value::from)
    );
    let failed = project.egs("apply --sandbox --auto-approve --var driver=never-ready").run().assert_failure();
    let failed = failed.assert_stderr("gpu[west]: Node gpu-1 has a driver pod that is not ready (ImagePullBackOff)");
    failed.assert_stdout("batch 1 of 3 (canary)").assert_stdout("0 done, 1 failed, 4 held back");
    assert_eq!(
        of_each("nvidia.com/v1", "ClusterPolicy", "cluster-policy", "/metadata/generation"),
        [1, 1, 2, 1, 1].map(Value::from)
    );

    project.apply_with(&format!("--var driver={NEW_DRIVER}"));
    let label = "/metadata/labels/nvidia.com~1cuda.driver-version.full";
    assert_eq!(of_each("v1", "Node", "gpu-1", label), [NEW_DRIVER; 5].map(Value::from));

    // The canary becomes unhealthy during its soak, after its own step has succeeded.
    project.replace("egs.yaml", "soak: 2s", "soak: 5m");
    let mut running = project.egs("apply --sandbox --auto-approve --var driver=600.0.1").spawn();
    running.await_stderr("batch 2 starts when");
    let west = project.cluster("west");
    west.edit_status(
        &west.get("v1", "Node", None, "gpu-1").unwrap(),
        json!({"conditions": [{"type": "Ready", "status": "False"}]}),
    );
    running
        .finish()
        .assert_failure()
        .assert_stderr("batch 2 is held back")
        .assert_stderr("gpu[west]: Node gpu-1 is not ready");
    assert_eq!(
        of_each("v1", "Node", "gpu-1", label),
        [NEW_DRIVER, NEW_DRIVER, "600.0.1", NEW_DRIVER, NEW_DRIVER].map(Value::from)
    );
}
