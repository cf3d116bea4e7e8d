//! Tests of the built-in EGS modules, and of running the vendor's `egs-installer-config.yaml` directly, on the demo
//! charts. The vendor is Avesha, and EGS is its GPU platform.

mod deregistration;
mod modules;
mod operators;
pub mod platform;
mod removals;

use serde_json::{Value, json};

use crate::support::{Project, eventually};
use platform::{EgsCluster, decoded};

const CONFIG: &str = "egs-installer-config.yaml";
const DATABASE_PASSWORD: &str = "demo-database-password";

/// Copies the demo without its `egs.yaml`, so that egs finds the installer config by itself.
fn demo(project: Project) -> Project {
    project.copy_fixture("demo");
    std::fs::remove_file(project.path("egs.yaml")).unwrap();
    project
}

fn edit(project: &Project, change: impl FnOnce(&mut Value)) {
    let mut config: Value = serde_yaml::from_str(&project.read(CONFIG)).unwrap();
    change(&mut config);
    project.write(CONFIG, &serde_yaml::to_string(&config).unwrap());
}

fn assert_generated_values(project: &Project) {
    let (hub, west) = (EgsCluster::of(project, "hub"), EgsCluster::of(project, "west"));
    let controller = hub.values("kubeslice-controller", "egs-controller");
    assert_eq!(controller["kubeslice"]["controller"]["endpoint"], hub.server());
    assert_eq!(controller["global"]["kubeTally"]["postgresPassword"], DATABASE_PASSWORD);

    let agent = json!({"agentSecret": {
        "endpoint": format!("https://{}", hub.node_port_address("kubeslice-controller", "kubeslice-ui-proxy")),
        "key": decoded(&hub.secret("kubeslice-demo", "kubeslice-rbac-rw-admin")["token"]),
    }});
    let credentials = |worker: &str| {
        let data = hub.secret("kubeslice-demo", &format!("kubeslice-rbac-worker-{worker}"));
        json!({
            "namespace": data["namespace"],
            "endpoint": data["controllerEndpoint"],
            "ca.crt": data["ca.crt"],
            "token": data["token"],
        })
    };
    let balancer = |cluster: &EgsCluster, name| {
        let service = cluster.service("egs-monitoring", name);
        service["status"]["loadBalancer"]["ingress"][0]["hostname"].as_str().unwrap().to_owned()
    };

    let prometheus = format!("http://{}", hub.node_port_address("egs-monitoring", "monitoring-prometheus"));
    let grafana = format!("http://{}/d/Oxed_c6Wz", balancer(&hub, "monitoring-grafana"));
    let near = json!({
        "cluster": {"name": "near", "endpoint": hub.server()},
        "controllerSecret": credentials("near"),
        "egsAgent": agent,
        "egs": {"prometheusEndpoint": prometheus, "grafanaDashboardBaseUrl": grafana},
        "monitoring": {"podMonitor": {"enabled": true}},
    });
    assert_eq!(hub.values("kubeslice-system", "egs-worker"), near);
    let properties = json!({
        "telemetry": {"enabled": true, "endpoint": prometheus, "telemetryProvider": "prometheus"},
        "geoLocation": {},
        "monitoring": {"kubernetesDashboard": {}},
    });
    assert_eq!(hub.cluster_object("demo", "near").unwrap()["spec"], json!({"clusterProperty": properties}));

    let grafana = west.service("egs-monitoring", "monitoring-grafana")["spec"]["clusterIP"].clone();
    let far = json!({
        "cluster": {"name": "far", "endpoint": "https://west.invalid:6443"},
        "controllerSecret": credentials("far"),
        "egsAgent": agent,
        "egs": {
            "prometheusEndpoint": format!("http://{}:9090", balancer(&west, "monitoring-prometheus")),
            "grafanaDashboardBaseUrl": format!("http://{}:80/d/Oxed_c6Wz", grafana.as_str().unwrap()),
        },
    });
    assert_eq!(west.values("kubeslice-system", "egs-worker"), far);
}

fn gateway_nodes(project: &Project, cluster: &str) -> usize {
    let nodes = EgsCluster::of(project, cluster).list("v1", "Node", None);
    nodes.iter().filter(|node| node["metadata"]["labels"]["kubeslice.io/node-type"] == "gateway").count()
}

#[test]
fn the_demo_installs_without_leaking_secrets_and_is_destroyed() {
    let project = demo(Project::with_own_sandbox());
    let written = project.read(CONFIG);
    let applied = project.apply();
    assert_generated_values(&project);
    assert_eq!([gateway_nodes(&project, "hub"), gateway_nodes(&project, "west")], [2, 2]);
    assert!(EgsCluster::of(&project, "hub").get("v1", "ResourceQuota", Some("egs-monitoring"), "pods").is_some());
    project.plan().assert_empty();

    let mut secrets = EgsCluster::of(&project, "hub").tokens("demo");
    assert_eq!(secrets.len(), 3 * 2, "the administrator's and two workers', each plain and in base64");
    secrets.push(DATABASE_PASSWORD.to_owned());
    let stored = project.stored_text();
    let outputs = project.egs("output --sandbox").run().assert_success();
    let destroyed = project.destroy();
    let shown = [applied, outputs, destroyed].map(|outcome| outcome.stdout + &outcome.stderr).concat();
    platform::assert_hidden(&secrets, &(shown + &stored));

    for cluster in ["hub", "west"] {
        assert_eq!(EgsCluster::of(&project, cluster).releases(), json!({}));
        assert_eq!(gateway_nodes(&project, cluster), 0);
    }
    assert_eq!(project.read(CONFIG), written);
}

#[test]
fn each_edit_changes_only_the_affected_resources() {
    let project = demo(Project::with_own_sandbox());
    project.apply();
    let (hub, west) = (EgsCluster::of(&project, "hub"), EgsCluster::of(&project, "west"));
    let original = project.read(CONFIG);
    let mut on_hub = hub.releases();
    let on_west = west.releases();

    let switches: [&dyn Fn(&mut Value); 3] = [
        &|config| config["kubeslice_worker_egs"][1]["skip_installation"] = json!(true),
        &|config| {
            config["kubeslice_controller_egs"]["skip_installation"] = json!(true);
            config["additional_apps"][1]["skip_installation"] = json!(true);
        },
        &|config| {
            for switch in [
                "enable_install_ui",
                "enable_project_creation",
                "enable_cluster_registration",
                "enable_custom_apps",
                "add_node_label",
            ] {
                config[switch] = json!(false);
            }
        },
    ];
    for switch_off in switches {
        edit(&project, switch_off);
        project.plan().assert_empty();
    }
    project.apply();
    assert_eq!([&hub.releases(), &west.releases()], [&on_hub, &on_west]);
    project.write(CONFIG, &original);

    edit(&project, |config| config["kubeslice_ui_egs"]["inline_values"]["replicas"] = json!(2));
    assert_eq!(project.plan().actions(), ["update ui/release"]);
    project.apply();
    on_hub["egs-ui"] = json!("2");
    assert_eq!([&hub.releases(), &west.releases()], [&on_hub, &on_west]);

    // Only the running worker removes this finalizer, so an apply that uninstalled the worker first would hang.
    eventually("the worker holds its registration", || {
        hub.cluster_object("demo", "far").unwrap()["metadata"]["finalizers"][0].is_string()
    });
    edit(&project, |config| {
        for list in ["kubeslice_worker_egs", "cluster_registration"] {
            config[list].as_array_mut().unwrap().pop();
        }
    });
    project.apply_with("--allow-data-loss");
    assert_eq!(hub.cluster_object("demo", "far"), None);
    assert_eq!([hub.releases(), west.releases()], [on_hub, json!({"monitoring": "1"})]);
    project.plan().assert_empty();
}

#[test]
fn registry_credentials_are_installed_and_can_be_removed() {
    const PASSWORD: &str = "registry-pass: with #marks";
    let project = demo(Project::with_own_sandbox());
    let original = project.read(CONFIG);
    edit(&project, |config| {
        config["global_image_pull_secret"] =
            json!({"repository": "old.invalid", "username": "robot", "password": PASSWORD});
    });
    let applied = project.apply();
    let west = EgsCluster::of(&project, "west");
    let login = decoded(&west.secret("spire", "kubeslice-image-pull-secret")[".dockerconfigjson"]);
    let expected = json!({"auths": {"old.invalid": {"username": "robot", "password": PASSWORD, "email": ""}}});
    assert_eq!(serde_json::from_str::<Value>(&login).unwrap(), expected);
    platform::assert_hidden(&[PASSWORD.to_owned()], &(applied.stdout + &applied.stderr + &project.stored_text()));
    project.plan().assert_empty();

    project.write(CONFIG, &original);
    let actions = project.plan().actions();
    assert!(!actions.is_empty() && actions.iter().all(|action| action.starts_with("update ")), "{actions:?}");
}

#[test]
fn a_worker_is_held_back_until_its_cluster_has_a_gateway_node() {
    let project = demo(Project::with_own_sandbox());
    edit(&project, |config| config["add_node_label"] = json!(false));
    project.egs("sandbox up").run().assert_success();
    let (hub, west) = (EgsCluster::of(&project, "hub"), EgsCluster::of(&project, "west"));
    let metadata = json!({"name": "node-3", "labels": {"kubeslice.io/node-type": "gateway"}});
    project.cluster("hub").apply(json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}));
    let outcome = project.egs("apply --sandbox --auto-approve").run().assert_failure();
    outcome.assert_stderr("gateway-nodes[far]").assert_stderr("kubeslice.io/node-type=gateway");
    assert_eq!([&hub.releases()["egs-worker"], &west.releases()["egs-worker"]], [&json!("1"), &Value::Null]);
}

#[test]
fn pods_that_never_run_fail_verification_or_warn() {
    let project = demo(Project::on_shared_clusters());
    let config = "
name: $NAME
global_kubecontext: hub
enable_custom_apps: true
manifests:
  - appname: stuck
    namespace: $NAME
    verify_install: true
    verify_install_timeout: 1
    skip_on_verify_fail: false
    inline_yaml: |
      apiVersion: v1
      kind: ServiceAccount
      metadata: {name: stuck}
      ---
      apiVersion: v1
      kind: Pod
      metadata: {name: stuck}
      spec: {serviceAccountName: stuck, containers: [{name: c, image: never-ready}]}
";
    project.write(CONFIG, config);
    project.failing_apply();
    project.await_text_in("Pod", "ImagePullBackOff");
    project.failing_apply().assert_stderr("ImagePullBackOff").assert_stderr("verify-manifest[stuck]");
    project.write(CONFIG, &config.replace("fail: false", "fail: true"));
    project.apply().assert_stderr("verify-manifest[stuck]").assert_stderr("ImagePullBackOff");
    project.destroy();
}

#[test]
fn expressions_in_an_installer_config_are_plain_text() {
    let project = demo(Project::on_shared_clusters());
    let config = "
name: $NAME
global_kubecontext: hub
run_commands: true
commands: [{command_stream: \"echo '${{ vars.x }}' | cat > ran\"}]
additional_apps:
  - {namespace: $NAME, release: ui, chart: ./charts/ui, inline_values: {note: '${{ 1 + 1 }}', '${{ key }}': 1}}
";
    project.write(CONFIG, config);
    project.apply();
    assert_eq!(
        EgsCluster::of(&project, "hub").values(project.name(), "ui"),
        json!({"note": "${{ 1 + 1 }}", "${{ key }}": 1})
    );
    assert_eq!(project.read("ran"), "${{ vars.x }}\n");
    project.destroy();
}

#[test]
fn an_error_shows_its_line_without_the_nearby_password() {
    let project = demo(Project::new());
    project.egs("validate").run().assert_success().assert_never_shows("no effect");
    project.write(CONFIG, &project.read(CONFIG).replace("chart: controller", "chart: controler"));
    let outcome = project.egs("validate").run().assert_failure().assert_stderr("chart: controler");
    outcome.assert_never_shows(DATABASE_PASSWORD);
}
