//! A test of an EGS fleet: joining another stack's controller, adding a worker, and rolling out in batches. EGS is
//! Avesha's GPU platform.

use serde_json::json;

use super::demo;
use crate::installer::platform::{EgsCluster, decoded};
use crate::support::Project;

const JOINER: &str = r#"
version: 1
name: joiner
clusters: {hub: {context: hub}, west: {context: west}}
resources:
  ui: {type: ui, cluster: hub, with: {existing: true}}
  project: {type: project, cluster: hub, with: {name: demo, existing: true}}
  registration: {type: registration, cluster: hub, with: {name: joined, project: "${{ resources.project }}"}}
  worker:
    type: worker
    cluster: west
    with: {chart: ./charts/worker, registration: "${{ resources.registration }}", ui: "${{ resources.ui }}"}
"#;

#[test]
fn a_fleet_can_be_joined_and_extended_and_a_rollout_stops_at_its_first_failure() {
    let project = demo(Project::with_own_sandbox());
    let (hub, west) = (EgsCluster::of(&project, "hub"), EgsCluster::of(&project, "west"));
    project.replace("egs.yaml", "west, labels: {role: worker}", "west");
    project.apply();

    let before = hub.releases();
    project.write("joiner.yaml", JOINER);
    let joiner = |arguments: &str| {
        project.egs(&format!("{arguments} -f joiner.yaml")).env("KUBECONFIG", project.sandbox_kubeconfig()).run()
    };
    joiner("apply --auto-approve").assert_success();
    let agent = west.values("kubeslice-system", "egs-worker")["egsAgent"]["agentSecret"].clone();
    let url = project.egs("output ui --sandbox").run().stdout;
    assert_eq!(
        agent,
        json!({"endpoint": url.trim_end(), "key": decoded(&hub.secret("kubeslice-demo", "kubeslice-rbac-rw-admin")["token"])})
    );
    project.plan().assert_empty();
    joiner("destroy --auto-approve").assert_success();
    assert!(hub.cluster_object("demo", "joined").is_none() && hub.cluster_object("demo", "east").is_some());
    assert_eq!((hub.releases(), west.releases()), (before, json!({})));

    project.replace("egs.yaml", "{context: west}", "{context: west, labels: {role: worker}}");
    let actions = project.plan().actions();
    assert!(!actions.is_empty() && actions.iter().all(|it| it.starts_with("create") && it.contains("west")));
    project.apply();

    project.replace("egs.yaml", "    type: worker\n", "    type: worker\n    rollout: {batch: 1}\n");
    project.replace(
        "egs.yaml",
        "      chart: ./charts/worker",
        "      chart: ./charts/worker\n      image_registry: r.invalid/new\n      helm_flags: --timeout 2s",
    );
    project.replace("egs.yaml", "r.invalid/new", "r.invalid/never-ready");
    let failed = project.egs("apply --auto-approve --sandbox").run().assert_failure();
    failed.assert_stdout("failed     worker[east]/release").assert_stdout("held back  worker[west]/release");
    assert_eq!(west.releases()["egs-worker"], "1");
    project.replace("egs.yaml", "never-ready\n      helm_flags: --timeout 2s", "fixed");
    let log = project.apply().stderr;
    let at = |text: &str| log.find(text).unwrap_or_else(|| panic!("no {text} in {log}"));
    assert!(at("worker[east]/release on east: updated") < at("worker[west]/release on west: updating"));
}
