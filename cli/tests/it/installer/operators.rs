//! Checks that the modules for EGS, Avesha's GPU platform, allow for what its operators do to their objects.

use serde_json::json;

use crate::support::Project;

#[test]
fn a_capital_in_a_user_name_a_workers_location_and_a_slow_deregistration_are_handled() {
    let project = Project::with_own_sandbox();
    project.copy_fixture("demo");
    project.write(
        "egs.yaml",
        "version: 1
name: demo
clusters: {hub: {}}
resources:
  controller: {type: controller, with: {chart: ./charts/controller}}
  project: {type: project, needs: [controller], with: {name: demo, username: Admin}}
  far:
    type: registration
    with: {project: '${{ resources.project }}', geo_location: {cloudProvider: GCP, cloudRegion: us-east1}}
outputs: {token: '${{ resources.project.token }}'}",
    );
    project.apply();
    project.egs("token --sandbox -u Admin").run().assert_success();
    let state = project.egs("state pull --sandbox").run().json();
    assert_eq!(state["resources"]["far/object"]["timeout_seconds"], 900);

    let hub = project.cluster("hub");
    let registration =
        || hub.get("controller.kubeslice.io/v1alpha1", "Cluster", Some("kubeslice-demo"), "far").unwrap();
    let locate = |manager: &str, provider: &str, region: &str| {
        let location = json!({"cloudProvider": provider, "cloudRegion": region});
        hub.edit(manager, &registration(), json!({"spec": {"clusterProperty": {"geoLocation": location}}}));
    };
    locate("manager", "gcp", "us-west1");
    let plan = project.plan();
    plan.assert_empty();
    let warnings = plan.json["warnings"].as_array().unwrap();
    assert!(warnings.len() == 1 && warnings[0].as_str().unwrap().contains("cloudRegion to `us-west1`"), "{warnings:?}");
    locate("kubectl-edit", "aws", "us-west1");
    assert_eq!(project.plan().change("far/object")["reasons"], json!(["drift"]));

    let mut finalizers = registration()["metadata"]["finalizers"].take();
    finalizers.as_array_mut().unwrap().push("worker.kubeslice.io/cluster-deregister-finalizer".into());
    hub.edit("manager", &registration(), json!({"metadata": {"finalizers": finalizers}}));
    hub.edit_status(&registration(), json!({"registrationStatus": "DeregisterInProgress"}));
    let mut destroy = project.egs("destroy --sandbox --auto-approve --target far").spawn();
    destroy.await_stderr("its registrationStatus is DeregisterInProgress");
    hub.edit("manager", &registration(), json!({"metadata": {"finalizers": []}}));
    destroy.finish().assert_success();
}
