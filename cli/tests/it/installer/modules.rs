//! Tests of the built-in EGS modules, used from an `egs.yaml`. EGS is Avesha's GPU platform.

use serde_json::json;

use super::platform::{self, EgsCluster};
use crate::support::Project;

#[test]
fn the_demo_fleet_installs_plans_an_upgrade_and_removes_a_worker() {
    let project = Project::with_own_sandbox();
    project.copy_fixture("demo");
    let applied = project.apply().assert_stdout("https://");
    project.plan().assert_empty();
    let (hub, west) = (EgsCluster::of(&project, "hub"), EgsCluster::of(&project, "west"));
    let worker = west.values("kubeslice-system", "egs-worker");
    assert_eq!(worker["cluster"], json!({"name": "west", "endpoint": west.server()}));
    assert_eq!(platform::decoded(&worker["controllerSecret"]["endpoint"]), hub.server());
    platform::assert_hidden(&hub.tokens("demo"), &(applied.stdout + &applied.stderr + &project.stored_text()));

    assert_eq!(
        project.plan_with("--var replicas=2").actions(),
        ["update worker[east]/release", "update worker[west]/release"]
    );

    project.write("egs.yaml", &project.read("egs.yaml").replace("west, labels: {role: worker}", "west"));
    project.apply_with("--allow-data-loss");
    assert!(hub.cluster_object("demo", "west").is_none() && hub.cluster_object("demo", "east").is_some());
    assert_eq!(west.releases(), json!({}));
    project.destroy();
    assert_eq!([hub.releases(), EgsCluster::of(&project, "east").releases()], [json!({}), json!({})]);
}

#[test]
fn a_fleet_on_the_vendors_charts_needs_only_their_version() {
    let project = Project::new();
    let fleet = r#"
version: 1
name: fleet
clusters: {hub: {context: hub}, west: {context: west, labels: {role: worker}}}
resources:
  controller: {type: controller, cluster: hub, with: {version: 1.17.2}}
  ui:         {type: ui, cluster: hub, needs: [controller], with: {version: 1.17.2}}
  project:    {type: project, cluster: hub, needs: [controller], with: {name: avesha}}
  registration:
    type: registration
    for_each: ${{ clusters | labelled(role="worker") }}
    cluster: hub
    with: {name: "${{ each.key }}", project: "${{ resources.project }}"}
  worker:
    type: worker
    for_each: ${{ clusters | labelled(role="worker") }}
    cluster: ${{ each.key }}
    rollout: {batch: 2}
    with: {version: 1.17.2, registration: "${{ resources.registration[each.key] }}", ui: "${{ resources.ui }}"}
"#;
    project.write("egs.yaml", fleet);
    project.egs("validate").run().assert_success();
    project.write("egs.yaml", &fleet.replace("{version: 1.17.2, ", "{"));
    project.egs("validate").run().assert_failure().assert_stderr("needs `version`");
}

#[test]
fn a_worker_depends_on_the_resource_that_installs_envoy_gateways_crds() {
    let project = Project::new();
    project.copy_fixture("demo");
    let crd = project.read("charts/monitoring/crds/podmonitors.yaml");
    let crd = crd.replace("monitoring.coreos.com", "gateway.envoyproxy.io").replace("PodMonitor", "EnvoyProxy");
    // Replace the PodMonitor CRD instead of adding one, because a graph edge shows only its first reason.
    project.write("charts/monitoring/crds/podmonitors.yaml", &crd);
    let graph = project.egs("graph").run().assert_success().stdout;
    let is_edge = |line: &&str| line.contains("->") && line.contains("EnvoyProxy");
    assert_eq!(graph.lines().filter(is_edge).count(), 2, "one for each worker:\n{graph}");
}

#[test]
fn the_controllers_inputs_become_its_charts_values() {
    let mut project = Project::with_own_sandbox();
    project.copy_fixture("demo");
    project.set_env("PASSWORD", "from-the-environment");
    let config = r#"
version: 1
name: inputs
secrets: {password: {env: PASSWORD}}
clusters: {hub: {context: hub, endpoint: "https://hub.invalid"}}
resources:
  controller:
    type: controller
    with:
      chart: ./charts/controller
      image_registry: mirror.invalid
      pull_secret: {registry: mirror.invalid, username: robot, password: "${{ secrets.password }}"}
      postgres_host: db
      postgres_password: ${{ secrets.password }}
      values: {global: {kubeTally: {postgresSslmode: disable}}}
"#;
    project.write("egs.yaml", config);
    project.apply().assert_never_shows("from-the-environment");
    let password = "from-the-environment";
    let expected = json!({
        "global": {
            "imageRegistry": "mirror.invalid",
            "imagePullSecrets": {
                "create": true, "registry": "mirror.invalid", "username": "robot", "password": password, "email": "",
            },
            "kubeTally": {
                "enabled": true, "postgresAddr": "db", "postgresPort": 5432, "postgresUser": "postgres",
                "postgresPassword": password, "postgresDB": "postgres", "postgresSslmode": "disable",
            },
        },
        "kubeslice": {"controller": {"endpoint": "https://hub.invalid"}},
    });
    assert_eq!(EgsCluster::of(&project, "hub").values("kubeslice-controller", "egs-controller"), expected);
}

#[test]
fn a_service_url_falls_back_where_the_service_is_absent_or_of_another_type() {
    let project = Project::on_shared_clusters();
    project.config(
        r#"
resources:
  absent: {type: service_url, cluster: hub, with: {namespace: $NAME, fallback: no-service}}
  other:
    type: service_url
    cluster: hub
    with: {namespace: default, name: kubernetes, service_type: NodePort, fallback: wrong-type}
  kubernetes: {type: service_url, cluster: hub, with: {namespace: default, scheme: https, path: /api, fallback: ""}}
outputs:
  urls: ${{ resources.absent.url }} ${{ resources.other.url }} ${{ resources.kubernetes.url }}
"#,
    );
    let address = EgsCluster::of(&project, "hub").service("default", "kubernetes")["spec"]["clusterIP"].clone();
    project.apply().assert_stdout(&format!("no-service wrong-type https://{}:443/api", address.as_str().unwrap()));
}
