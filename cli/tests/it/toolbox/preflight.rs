//! Tests of `egs preflight`, which checks whether the clusters can run a config.

use serde_json::{Value, json};

use super::{demo, deployment};
use crate::audit::run_audited;
use crate::support::{Project, eventually};
use crate::types::{DEPLOYMENT, resources, with_namespace, write_chart};

/// Returns a line such as `fail: DETAIL; FIX` for each check of that name on `hub`.
fn check_results(report: &Value, name: &str) -> String {
    let hub = report["clusters"].as_array().unwrap().iter().find(|it| it["name"] == "hub").unwrap();
    let checks = hub["checks"].as_array().unwrap().iter().filter(|it| it["check"] == name);
    let line = |it: &Value| {
        assert_eq!(it["fix"].is_null(), it["result"] == "pass", "{it}");
        format!("{}: {}; {}\n", it["result"].as_str().unwrap(), it["detail"].as_str().unwrap(), it["fix"])
    };
    checks.map(line).collect()
}

#[track_caller]
fn assert_check(report: &Value, name: &str, start: &str) {
    assert!(
        check_results(report, name).lines().any(|line| line.starts_with(start)),
        "{name} should be {start}: {report:#}"
    );
}

#[test]
fn preflight_changes_nothing_and_prints_the_cluster_fingerprint() {
    let project = demo(Project::with_own_sandbox());
    project.egs("sandbox up").env("EGS_SANDBOX_AUDIT_DIR", "audit").run().assert_success();
    let system = project.cluster("hub").get("v1", "Namespace", None, "kube-system").unwrap();
    let fingerprint = ["creationTimestamp", "uid"].map(|key| system["metadata"][key].as_str().unwrap()).concat();
    let (outcome, requests) = run_audited(&project, "preflight --sandbox");
    let outcome = outcome.assert_success().assert_stdout(&fingerprint);
    outcome.assert_stdout("apply labels up to two").assert_stdout("no node shows a GPU").assert_stdout(", 0 failed.");
    assert!(requests.dry_runs.iter().any(|it| it.contains("/pods?")));
    assert!(requests.writes.iter().all(|it| it.contains("/selfsubjectaccessreviews")), "{:#?}", requests.writes);

    project.replace(
        "egs.yaml",
        "      chart: ./charts/worker",
        "      chart: ./charts/worker\n      label_gateway_nodes: false",
    );
    project
        .egs("preflight --sandbox")
        .run()
        .assert_failure()
        .assert_stdout("fix: label a node kubeslice.io/node-type=gateway");
    let node = project.cluster("west").get("v1", "Node", None, "node-1").unwrap();
    project.cluster("west").edit("test", &node, json!({"metadata": {"labels": {"kubeslice.io/node-type": "gateway"}}}));
    project.cluster("west").edit_status(&node, json!({"capacity": {"nvidia.com/gpu": "8"}}));
    project
        .egs("preflight --sandbox --kubecontext west")
        .run()
        .assert_success()
        .assert_stdout("1 of 3 have a GPU")
        .assert_never_shows("context east");
}

#[test]
fn the_listed_permissions_are_enough_to_apply_and_a_missing_one_is_named() {
    let mut project = with_namespace();
    let hook = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: hook, annotations: {helm.sh/hook: pre-install}}\n\
                spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}";
    write_chart(&project, "chart", "1.0.0", &format!("{DEPLOYMENT}---\n{hook}").replace("IMAGE", "web"));
    let plain = format!(
        "plain: {{type: manifest, namespace: $NAME-new, objects: [{}]}}",
        deployment("plain", "{containers: [{name: a, image: a}]}")
    );
    resources(&project, "", &["app: {type: chart, namespace: $NAME, chart: ./chart}", &plain]);
    let report = project.egs("preflight --format json --kubecontext hub").run().assert_success().json();
    let needed = report["clusters"][0]["permissions"].as_array().unwrap().clone();
    assert!(needed.iter().all(|it| it["resource"] != "clusterroles" && it["verb"] != "*"));

    let (kubeconfig, name) = (project.path("kubeconfig"), project.name().to_owned());
    let grant = |project: &Project, needed: &[Value]| {
        let fresh = format!("{name}-new");
        for namespace in [None, Some(&*name), Some("kube-system")] {
            // A namespace that does not exist yet cannot hold a Role, so its permissions go into the ClusterRole.
            let place = |it: &&Value| it["namespace"].as_str().filter(|it| *it != fresh).map(str::to_owned);
            let rights = needed.iter().filter(|it| place(it).as_deref() == namespace);
            let rules =
                Vec::from_iter(rights.map(
                    |it| json!({"apiGroups": [it["group"]], "resources": [it["resource"]], "verbs": [it["verb"]]}),
                ));
            let (kind, metadata) = (
                if namespace.is_some() { "Role" } else { "ClusterRole" },
                json!({"name": name, "namespace": namespace}),
            );
            let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": metadata, "rules": rules});
            project.cluster("hub").login_with(role, &kubeconfig);
        }
    };
    let fewer = Vec::from_iter(needed.iter().filter(|it| it["resource"] != "jobs" || it["verb"] != "create").cloned());
    grant(&project, &fewer);
    let check =
        |project: &Project| project.egs("preflight --format json --kubecontext hub --kubeconfig kubeconfig").run();
    assert_check(
        &check(&project).assert_failure().json(),
        "permissions",
        &format!("fail: these credentials may not create jobs.batch in {name};"),
    );
    grant(&project, &needed);
    assert_check(&check(&project).assert_success().json(), "permissions", "pass");
    project.set_env("KUBECONFIG", &kubeconfig);
    project.apply();
}

#[test]
fn pod_security_quota_and_storage_problems_are_found_before_the_apply() {
    let project = with_namespace();
    let (hub, name) = (project.cluster("hub"), project.name());
    hub.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"pod-security.kubernetes.io/enforce": "baseline"}}}));
    let quota = json!({"hard": {"pods": "1", "limits.memory": "1Gi"}});
    hub.apply(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "small", "namespace": name}, "spec": quota}));
    let labels = json!({"app": "gpu-operator"});
    let operator = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}}});
    hub.apply(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "theirs", "namespace": name, "labels": labels}, "spec": operator}));
    let objects = [
        deployment("gpu-operator", "{hostPID: true, containers: [{name: a, image: a}]}"),
        deployment("tame", "{containers: [{name: a, image: a, resources: {limits: {memory: 1Mi}}}]}"),
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: standart, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}".into(),
    ];
    resources(
        &project,
        "",
        &[&format!("all: {{type: manifest, namespace: $NAME, objects: [{}]}}", objects.join(", "))],
    );
    let report = project.egs("preflight --format json").run().assert_failure().json();
    assert_check(
        &report,
        "pod-security",
        &format!("fail: {name} enforces baseline, which refuses the pods of Deployment gpu-operator;"),
    );
    assert_check(&report, "quotas", &format!("fail: the quota {name}/small has room for 1 pods, and the plan adds 2"));
    assert_check(
        &report,
        "quotas",
        &format!(
            "fail: the quota {name}/small refuses pods that state no limits.memory: Deployment {name}/gpu-operator;"
        ),
    );
    assert_check(&report, "storage", "fail: there is no storage class standart");
    assert_check(
        &report,
        "gpu-operator",
        &format!("warn: the plan installs GPU Operator, which is there already in {name}"),
    );
    assert_eq!(report["passed"], false);
}

#[test]
fn a_quota_check_counts_growth_and_init_containers_and_an_unchecked_namespace_is_reported() {
    let project = with_namespace();
    let (hub, name) = (project.cluster("hub"), project.name());
    let web = deployment("web", "{containers: [{name: a, image: a, resources: {requests: {cpu: 1m}}}]}");
    let with = |objects: &[&str], more: &[&str]| {
        let all =
            format!("all: {{type: manifest, dry_run: warn, namespace: $NAME, objects: [{}]}}", objects.join(", "));
        resources(&project, "", &[&[&*all], more].concat());
    };
    with(&[&web], &[]);
    project.apply();
    let metadata = json!({"name": "small", "namespace": name});
    let hard = json!({"pods": "3", "requests.cpu": "1", "count/deployments.apps": "1"});
    hub.apply(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}}));
    let limits = json!([{"type": "PersistentVolumeClaim", "max": {"storage": "1Gi"}}]);
    hub.apply(json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": limits}}));
    let used = || hub.get("v1", "ResourceQuota", Some(name), "small").unwrap()["status"]["used"].clone();
    eventually("the quota is counted", || used()["pods"] == "1" && used()["count/deployments.apps"] == "1");

    let storage = "storageClassName: by-hand, accessModes: [ReadWriteOnce]";
    let objects = [
        web.replacen("spec: {", "spec: {replicas: 5, ", 1),
        web.replace("web", "second").replace("{containers", "{initContainers: [{name: i, image: a}], containers"),
        format!(
            "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: $NAME}}, spec: {{{storage}, capacity: {{storage: 1Gi}}, hostPath: {{path: /a}}}}}}"
        ),
        format!(
            "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: a}}, spec: {{{storage}, resources: {{requests: {{storage: 1Gi}}}}}}}}"
        ),
    ];
    let strict =
        "strict: {type: namespace, name: $NAME-strict, labels: {pod-security.kubernetes.io/enforce: restricted}}";
    let within = format!("within: {{type: manifest, namespace: $NAME-strict, objects: [{web}]}}");
    with(&objects.each_ref().map(String::as_str), &[strict, &within]);
    let report = project.egs("preflight --format json").run().assert_failure().json();
    for detail in [
        "has room for 2 pods, and the plan adds 5".to_owned(),
        "has room for 0 count/deployments.apps, and the plan adds 1".to_owned(),
        format!("refuses pods that state no requests.cpu: Deployment {name}/second;"),
    ] {
        assert_check(&report, "quotas", &format!("fail: the quota {name}/small {detail}"));
    }
    assert_check(&report, "storage", "pass");
    // Another test may also have a namespace with this Pod Security level.
    assert!(check_results(&report, "pod-security").contains(&format!("{name}-strict")), "{report:#}");
}

#[test]
fn preflight_without_a_config_takes_the_vendor_scripts_flags_and_cleans_up_its_probes() {
    let project = with_namespace();
    let run = |flags: &str| project.egs(&format!("preflight --format json {flags}")).run();
    let report = run("--kubecontext-list hub,lost --probe --test-namespace $NAME-probe").assert_failure().json();
    ["namespace", "volume", "cluster-ip", "node-port", "load-balancer"]
        .iter()
        .for_each(|it| assert_check(&report, &format!("probe-{it}"), "pass"));
    assert!(report["clusters"][1]["checks"][0]["detail"].as_str().unwrap().contains("no context `lost`"));
    assert!(project.cluster("hub").get("v1", "Namespace", None, &format!("{}-probe", project.name())).is_none());

    assert_check(&run("-c hub --probe --test-namespace $NAME").assert_failure().json(), "probe-namespace", "fail");
    assert_eq!(
        project.cluster("hub").get("v1", "Namespace", None, project.name()).unwrap()["status"]["phase"],
        "Active"
    );
    let unbound = run("-c hub --probe --storage-class never-bound --probe-timeout 1s").assert_failure().json();
    assert_check(&unbound, "probe-volume", "fail: gave up");
    run("").assert_failure().assert_stderr("--kubecontext");
}
