//! Tests of the sandbox's simulation of KubeSlice's operators, mostly driven by Helm and plain API calls. A *slice* is
//! a group of namespaces that share a network across clusters.

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::api::{Api, ApiResource, DeleteParams, DynamicObject, GroupVersionKind, PostParams};
use serde_json::{Value, json};

use crate::installer::platform::{API, decoded};
use crate::support::{Cluster, Project, block_on, eventually};

const CONTROLLER: &str = "kubeslice-controller";
const PROJECT_NAMESPACE: &str = "kubeslice-demo";
const SYSTEM: &str = "kubeslice-system";
const RBAC: &str = "rbac.authorization.k8s.io/v1";
const CLUSTER_FINALIZER: &str = "controller.kubeslice.io/cluster-finalizer";
const WORKER_FINALIZER: &str = "worker.kubeslice.io/cluster-deregister-finalizer";

/// Starts a sandbox of one cluster with the demo's controller. Adds the slice CRDs, which only the real chart has.
fn with_controller() -> Project {
    let project = Project::with_own_sandbox();
    project.copy_fixture("demo");
    project.write("egs.yaml", "version: 1\nname: kubeslice\nclusters: {hub: {context: hub}}\n");
    let crds = project.read("charts/controller/templates/crds.yaml");
    let slices = crds.replace("projects", "sliceconfigs").replace("Project", "SliceConfig");
    let slices = slices.replace("clusters", "sliceqosconfigs").replace("Cluster", "SliceQoSConfig");
    project.write("charts/controller/templates/slices.yaml", &slices);
    project.egs("sandbox up").run().assert_success();
    let install = format!("install controller charts/controller -n {CONTROLLER} --create-namespace");
    project.cluster("hub").helm(&format!("{install} --set kubeslice.controller.endpoint=x")).run().assert_success();
    project
}

fn object(kind: &str, namespace: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": API, "kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec})
}

#[track_caller]
fn wait_for(hub: &Cluster, kind: &str, namespace: &str, name: &str, condition: impl Fn(&Value) -> bool) -> Value {
    let mut live = Value::Null;
    eventually(&format!("{kind} {name} is as expected"), || {
        live = hub.get(API, kind, Some(namespace), name).unwrap_or_default();
        condition(&live)
    });
    live
}

fn create_project(hub: &Cluster, spec: Value) -> Value {
    let mut project = object("Project", CONTROLLER, "demo", spec);
    project["metadata"]["labels"] = json!({"team": "ml"});
    hub.apply(project);
    wait_for(hub, "Project", CONTROLLER, "demo", |it| it["metadata"]["labels"]["team"].is_null())
}

fn names(hub: &Cluster, api_version: &str, kind: &str) -> Vec<String> {
    let objects = hub.list(api_version, kind, Some(PROJECT_NAMESPACE));
    objects.iter().map(|it| it["metadata"]["name"].as_str().unwrap().to_owned()).filter(|it| it != "default").collect()
}

/// Dry-runs the deletion of an existing object, or the creation of a new one. Returns the error message, or an empty
/// string on success.
fn dry_run_error(hub: &Cluster, object: &Value) -> String {
    let object: DynamicObject = serde_json::from_value(object.clone()).unwrap();
    let resource = ApiResource::from_gvk(&GroupVersionKind::try_from(object.types.as_ref().unwrap()).unwrap());
    let metadata = &object.metadata;
    let api = Api::<DynamicObject>::namespaced_with(hub.client(), metadata.namespace.as_ref().unwrap(), &resource);
    let error = match metadata.uid {
        Some(_) => block_on(api.delete(metadata.name.as_ref().unwrap(), &DeleteParams::default().dry_run())).err(),
        None => block_on(api.create(&PostParams { dry_run: true, field_manager: None }, &object)).err(),
    };
    error.map(|error| error.to_string()).unwrap_or_default()
}

#[test]
fn the_controller_provisions_rewrites_guards_and_removes_a_project() {
    let sandbox = with_controller();
    let hub = sandbox.cluster("hub");
    let users = json!({"readWrite": ["Admin"], "readOnly": ["guest"]});
    let project = create_project(&hub, json!({"serviceAccount": users, "defaultSliceCreation": true, "unknown": 1}));
    assert_eq!(project["spec"], json!({"serviceAccount": users, "defaultSliceCreation": true}));
    assert_eq!(project["metadata"]["labels"], json!({"kubeslice-project-namespace": PROJECT_NAMESPACE}));
    assert_eq!(project["metadata"]["finalizers"], json!(["controller.kubeslice.io/project-finalizer"]));
    assert_eq!(names(&hub, RBAC, "Role"), ["kubeslice-read-only", "kubeslice-read-write", "kubeslice-worker-cluster"]);
    assert!(hub.get(API, "SliceQoSConfig", Some(PROJECT_NAMESPACE), "default").is_some());

    let property = json!({"telemetry": {"enabled": false}, "geoLocation": {"cloudProvider": "", "cloudRegion": "r"}});
    hub.apply(object("Cluster", PROJECT_NAMESPACE, "west", json!({"nodeIP": "10.0.0.1", "clusterProperty": property})));
    let cluster = wait_for(&hub, "Cluster", PROJECT_NAMESPACE, "west", |it| it["status"]["secretName"].is_string());
    let property =
        json!({"telemetry": {}, "geoLocation": {"cloudRegion": "r"}, "monitoring": {"kubernetesDashboard": {}}});
    assert_eq!(cluster["spec"], json!({"nodeIP": "10.0.0.1", "nodeIPs": ["10.0.0.1"], "clusterProperty": property}));
    assert_eq!(cluster["metadata"]["labels"], json!({"team": "ml"}));
    let secret =
        || hub.get("v1", "Secret", Some(PROJECT_NAMESPACE), cluster["status"]["secretName"].as_str().unwrap()).unwrap();
    eventually("the worker has a token", || secret()["data"]["token"].is_string());
    assert_eq!(["clusterName", "namespace"].map(|key| decoded(&secret()["data"][key])), ["west", PROJECT_NAMESPACE]);
    let accounts = ["kubeslice-rbac-ro-guest", "kubeslice-rbac-rw-admin", "kubeslice-rbac-worker-west"];
    for (api_version, kind) in [("v1", "ServiceAccount"), (RBAC, "RoleBinding"), ("v1", "Secret")] {
        assert_eq!(names(&hub, api_version, kind), accounts, "{kind}");
    }
    hub.edit("test", &project, json!({"spec": {"serviceAccount": {"readOnly": null}}}));
    eventually("the guest's account is gone", || names(&hub, "v1", "ServiceAccount") == accounts[1..]);
    wait_for(&hub, "SliceConfig", PROJECT_NAMESPACE, "demo-default-slice", |it| {
        it["spec"]["clusters"] == json!(["west"])
    });

    hub.apply(object("SliceConfig", PROJECT_NAMESPACE, "red", json!({"clusters": ["west"]})));
    // The admission policy for deletions is the last to take effect.
    for held in [&project, &cluster] {
        eventually("the deletion is refused", || dry_run_error(&hub, held).contains("while it has a slice: red"));
    }
    let at = |latitude, longitude| json!({"clusterProperty": {"geoLocation": {"latitude": latitude, "longitude": longitude}}});
    let email = json!({"serviceAccount": {"readOnly": ["ann@example.com"]}});
    for (object, reason) in [
        (object("Project", "default", "new", json!({})), "the controller's namespace"),
        (object("Project", CONTROLLER, "a.b", json!({})), "no dot"),
        (object("Project", CONTROLLER, &"a".repeat(31), json!({})), "at most 30"),
        (object("Project", CONTROLLER, "new", email), "a user's name"),
        (object("Cluster", "default", "new", json!({})), "a project's namespace"),
        (object("Cluster", PROJECT_NAMESPACE, "new", json!({"nodeIPs": ["node-1"]})), "IP addresses"),
        (object("Cluster", PROJECT_NAMESPACE, "new", at("91", "0")), "in range"),
        (object("Cluster", PROJECT_NAMESPACE, "new", at("10", "")), "in range"),
    ] {
        let message = dry_run_error(&hub, &object);
        assert!(message.contains(reason), "{object}: {message}");
    }
    assert_eq!(dry_run_error(&hub, &object("Cluster", PROJECT_NAMESPACE, "new", at("-36.5", "174"))), "");
    assert_eq!(dry_run_error(&hub, &object("Project", CONTROLLER, &"a".repeat(30), json!({}))), "");

    hub.delete(API, "SliceConfig", Some(PROJECT_NAMESPACE), "red");
    wait_for(&hub, "SliceConfig", PROJECT_NAMESPACE, "red", Value::is_null);
    hub.delete(API, "Project", Some(CONTROLLER), "demo");
    wait_for(&hub, "Project", CONTROLLER, "demo", Value::is_null);
    assert_eq!(hub.get("v1", "Namespace", None, PROJECT_NAMESPACE).unwrap()["status"]["phase"], "Terminating");
    wait_for(&hub, "Cluster", PROJECT_NAMESPACE, "west", Value::is_null);
    wait_for(&hub, "SliceConfig", PROJECT_NAMESPACE, "demo-default-slice", Value::is_null);
}

const DASHBOARD: &str = "
apiVersion: v1
kind: Secret
metadata: {name: kubeslice-kubernetes-dashboard-creds}
stringData: {token: for-the-dashboard, ca.crt: a-certificate}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kubeslice-kubernetes-dashboard, annotations: {helm.sh/resource-policy: keep}}
";

#[test]
fn deleting_a_cluster_uninstalls_its_worker_once_no_slice_is_left() {
    let sandbox = with_controller();
    let hub = sandbox.cluster("hub");
    create_project(&hub, json!({}));
    hub.apply(object("Cluster", PROJECT_NAMESPACE, "west", json!({})));
    let login =
        ["namespace", "endpoint", "ca.crt", "token"].map(|key| (key, BASE64_STANDARD.encode(PROJECT_NAMESPACE)));
    let cluster = json!({"name": "west", "endpoint": "https://west.invalid"});
    sandbox.write("values.json", &json!({"controllerSecret": Value::from_iter(login), "cluster": cluster}).to_string());
    sandbox.write("charts/worker/templates/dashboard.yaml", DASHBOARD);
    let install = format!("install worker charts/worker -n {SYSTEM} --create-namespace --no-hooks -f values.json");
    hub.helm(&install).run().assert_success();

    let with_status = |status: &str| {
        wait_for(&hub, "Cluster", PROJECT_NAMESPACE, "west", |it| it["status"]["registrationStatus"] == status)
    };
    let cluster = with_status("Registered");
    assert_eq!(cluster["metadata"]["finalizers"], json!([CLUSTER_FINALIZER, WORKER_FINALIZER]));
    assert_eq!(cluster["status"]["nodeIPs"].as_array().unwrap().len(), 3);
    assert_eq!(
        cluster["spec"]["clusterProperty"]["monitoring"]["kubernetesDashboard"],
        json!({"enabled": true, "accessToken": "west-kubernetes-dashboard", "endpoint": "https://west.invalid"})
    );
    let copy = hub.get("v1", "Secret", Some(PROJECT_NAMESPACE), "west-kubernetes-dashboard").unwrap();
    assert_eq!(decoded(&copy["data"]["token"]), "for-the-dashboard");

    let slices = "networking.kubeslice.io/v1beta1";
    let metadata = json!({"name": "red", "namespace": SYSTEM});
    hub.apply(json!({"apiVersion": slices, "kind": "Slice", "metadata": metadata}));
    let crd = || hub.get("apiextensions.k8s.io/v1", "CustomResourceDefinition", None, "slices.networking.kubeslice.io");
    // This finalizer pauses the deregistration halfway, so that the test can check its order.
    hub.edit("test", &crd().unwrap(), json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    let operator = || hub.get("apps/v1", "Deployment", Some(SYSTEM), "kubeslice-operator");
    hub.delete(API, "Cluster", Some(PROJECT_NAMESPACE), "west");
    with_status("DeregisterFailed");

    // A restarted operator tries again.
    hub.delete(slices, "Slice", Some(SYSTEM), "red");
    hub.edit("test", &operator().unwrap(), json!({"spec": {"revisionHistoryLimit": 1}}));
    eventually("the CRD is being deleted", || crd().unwrap()["metadata"]["deletionTimestamp"].is_string());
    let namespace = || hub.get("v1", "Namespace", None, SYSTEM).unwrap_or_default();
    let dashboard_role = || hub.get(RBAC, "ClusterRole", None, "kubeslice-kubernetes-dashboard");
    assert_eq!(hub.helm(&format!("list --all --short -n {SYSTEM}")).run().assert_success().stdout, "");
    assert!(operator().is_none() && dashboard_role().is_some() && namespace()["status"]["phase"] == "Active");
    assert_eq!(with_status("DeregisterInProgress")["metadata"]["finalizers"], cluster["metadata"]["finalizers"]);

    hub.edit("test", &crd().unwrap(), json!({"metadata": {"finalizers": null}}));
    wait_for(&hub, "Cluster", PROJECT_NAMESPACE, "west", Value::is_null);
    assert_eq!(names(&hub, "v1", "Secret"), ["west-kubernetes-dashboard"]);
    eventually("the worker's namespace is deleted", || namespace()["status"]["phase"] != "Active");
    assert_eq!((crd(), dashboard_role()), (None, None));
}

#[test]
fn empty_and_false_values_in_a_project_or_registration_are_not_drift() {
    let sandbox = with_controller();
    let config = r#"
resources:
  project:
    type: project
    with: {name: demo, spec: {defaultSliceCreation: false, serviceAccount: {readOnly: []}}}
  west:
    type: registration
    with:
      project: ${{ resources.project }}
      telemetry: {enabled: false, endpoint: "", telemetryProvider: prometheus}
      geo_location: {cloudProvider: "", cloudRegion: west}
      spec: {nodeIP: "", enableAutoEviction: false, requeueOnFailure: true, clusterProperty: {monitoring: {grafanaDashboardBaseURL: ""}}}
"#;
    sandbox.write("egs.yaml", &(sandbox.read("egs.yaml") + config));
    sandbox.apply();
    sandbox.plan().assert_empty();
    let property = json!({
        "telemetry": {"telemetryProvider": "prometheus"},
        "geoLocation": {"cloudRegion": "west"},
        "monitoring": {"kubernetesDashboard": {}},
    });
    let cluster = sandbox.cluster("hub").get(API, "Cluster", Some(PROJECT_NAMESPACE), "west").unwrap();
    assert_eq!(cluster["spec"], json!({"requeueOnFailure": true, "clusterProperty": property}));
}
