//! Checks that what managed platforms, such as AKS and OpenShift, add to a cluster is no drift and keeps no namespace.

use serde_json::{Value, json};

use crate::support::{Project, eventually};
use crate::truth::{app, chart, converge};
use crate::types::{live_object, resources, with_namespace};

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const OPENSHIFT: &str = "openshift.io/image-registry-pull-secrets_service-account-controller";

/// These objects set the lists that platforms append to.
const OBJECTS: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: $NAME}
webhooks:
  - name: a.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {name: a, namespace: $NAME}}
    namespaceSelector: {matchExpressions: [{key: own, operator: Exists}]}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: web}
imagePullSecrets: [{name: own}]
";

const WORKLOAD: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: web}], tolerations: [{key: own, operator: Exists}]}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, ports: [{port: 80}]}}
";

/// Runs the demo, and a chart that gives each platform something to change. `trace` is a text that the platform puts in
/// an object of `kind`.
fn demo_on(profile: &str, (api_version, kind): (&str, &str), trace: &str) {
    let project = Project::with_own_sandbox();
    project.copy_fixture("demo");
    chart(&project, &[OBJECTS, WORKLOAD]);
    let extra = json!({"type": "chart", "cluster": "hub", "namespace": project.name(), "chart": "./chart"});
    project.edit("egs.yaml", |config| config["resources"]["extra"] = extra);
    project.egs(&format!("sandbox up --profile {profile}")).run().assert_success();
    project.egs("sandbox up --profile gke").run().assert_failure().assert_stderr("keep the profile");
    project.apply();
    let hub = project.cluster("hub");
    let has_trace = |it: &Value| it.to_string().contains(project.name()) && it.to_string().contains(trace);
    eventually("the platform has acted", || hub.list(api_version, kind, None).iter().any(has_trace));
    project.plan().assert_empty();

    project.destroy();
    for cluster in ["hub", "east", "west"].map(|name| project.cluster(name)) {
        let names =
            |kind| Vec::from_iter(cluster.list("v1", kind, None).iter().map(|it| it["metadata"]["name"].clone()));
        assert_eq!(names("Namespace"), ["default", "kube-node-lease", "kube-public", "kube-system"]);
        assert!(!names("Secret").contains(&json!("egs-stack-demo")));
    }
}

#[test]
fn the_demo_runs_on_aks() {
    demo_on("aks", (ADMISSION, "ValidatingWebhookConfiguration"), "kubernetes.azure.com/managedby");
}

#[test]
fn the_demo_runs_on_autopilot() {
    demo_on("autopilot", ("apps/v1", "Deployment"), "kubernetes.io/arch");
}

#[test]
fn the_demo_runs_on_eks() {
    demo_on("eks", ("elbv2.k8s.aws/v1beta1", "TargetGroupBinding"), "k8s-web");
}

#[test]
fn the_demo_runs_on_gke() {
    demo_on("gke", ("v1", "ResourceQuota"), "gke-resource-quotas");
}

#[test]
fn the_demo_runs_on_openshift() {
    demo_on("openshift", ("v1", "ServiceAccount"), "web-dockercfg-");
}

#[test]
fn the_demo_runs_on_rancher() {
    demo_on("rancher", ("v1", "Secret"), "secret.user.cattle.io/secret");
}

/// `file` holds [`OBJECTS`], and the config's resource `app` installs it.
fn appended_items_survive(project: Project, file: &str) {
    let hub = project.cluster("hub");
    let webhook = || hub.get(ADMISSION, "ValidatingWebhookConfiguration", None, project.name()).unwrap();
    let account = || live_object(&project, "v1", "ServiceAccount", "web").unwrap();
    let expressions = |own: &str| {
        json!([
            {"key": own, "operator": "Exists"},
            {"key": "control-plane", "operator": "NotIn", "values": ["true"]},
            {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]},
        ])
    };
    let secrets = |own: &str| json!([{"name": own}, {"name": "web-dockercfg-x7k2p"}]);
    let write = |managers: [&str; 2], own: &str| {
        let mut webhooks = webhook()["webhooks"].take();
        webhooks[0]["namespaceSelector"]["matchExpressions"] = expressions(own);
        hub.edit(managers[0], &webhook(), json!({"webhooks": webhooks}));
        hub.edit(managers[1], &account(), json!({"imagePullSecrets": secrets(own)}));
    };
    let assert_live = |own: &str| {
        assert_eq!(webhook()["webhooks"][0]["namespaceSelector"]["matchExpressions"], expressions(own));
        assert_eq!(account()["imagePullSecrets"], secrets(own));
    };
    project.apply();
    write(["admissionsenforcer", OPENSHIFT], "own");
    project.plan().assert_empty();

    write(["kubectl-edit"; 2], "edited");
    let plan = project.plan();
    assert_eq!((&plan.change("app")["reasons"], plan.objects("app").len()), (&json!(["drift"]), 2));
    converge(&project);
    assert_live("own");

    project.write(file, &OBJECTS.replace(": own", ": new"));
    converge(&project);
    assert_live("new");
}

#[test]
fn items_that_a_platform_appends_are_no_drift_and_survive_a_repair_and_an_upgrade_of_a_chart() {
    let project = with_namespace();
    chart(&project, &[OBJECTS]);
    app(&project, "");
    appended_items_survive(project, "chart/templates/all.yaml");
}

#[test]
fn items_that_a_platform_appends_are_no_drift_and_survive_a_repair_and_an_edit_of_a_manifest() {
    let project = with_namespace();
    project.write("objects.yaml", OBJECTS);
    resources(&project, "", &["app: {type: manifest, namespace: $NAME, file: objects.yaml}"]);
    appended_items_survive(project, "objects.yaml");
}

#[test]
fn an_account_with_one_of_openshifts_names_keeps_its_namespace_elsewhere() {
    let project = Project::on_shared_clusters();
    resources(&project, "", &["ns: {type: namespace, name: $NAME}"]);
    project.apply();
    let metadata = json!({"name": "deployer", "namespace": project.name()});
    project.cluster("hub").apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));
    project.egs("plan --destroy").run().assert_success().assert_stdout("not this stack's: ServiceAccount deployer");
}

#[test]
fn the_configs_own_item_is_removed_although_it_looks_like_a_platforms() {
    let (from_chart, from_manifest) = (with_namespace(), with_namespace());
    chart(&from_chart, &[OBJECTS]);
    app(&from_chart, "");
    resources(&from_manifest, "", &["app: {type: manifest, namespace: $NAME, file: objects.yaml}"]);
    for (project, file) in [(from_chart, "chart/templates/all.yaml"), (from_manifest, "objects.yaml")] {
        project.write(file, &OBJECTS.replace("{name: own}", "{name: own}, {name: web-dockercfg-mine}"));
        project.apply();
        project.write(file, OBJECTS);
        assert_eq!(project.plan().objects("app"), ["update ServiceAccount web"]);
        converge(&project);
        let account = live_object(&project, "v1", "ServiceAccount", "web").unwrap();
        assert_eq!(account["imagePullSecrets"], json!([{"name": "own"}]));
    }
}
