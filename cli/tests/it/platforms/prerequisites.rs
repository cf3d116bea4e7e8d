//! Tests of the modules `gpu_operator`, `prometheus` and `postgres`, and of how EGS's own modules read them.

use serde_json::{Value, json};

use crate::support::Project;
use crate::teams::documents;
use crate::types::{decoded, resources, write_chart};

const GKE_DRIVER: &str = "/home/kubernetes/bin/nvidia";

/// Creates a project that calls one module as `it`, with a chart that takes any values.
fn calling(module: &str, inputs: &str) -> Project {
    let project = Project::new();
    write_chart(&project, "echo", "1.0.0", "");
    resources(&project, "", &[&format!("it: {{type: {module}, with: {{chart: ./echo, {inputs}}}}}")]);
    project
}

#[track_caller]
fn values(module: &str, inputs: &str) -> Value {
    serde_yaml::from_str(&calling(module, inputs).egs("values it/release").run().assert_success().stdout).unwrap()
}

#[test]
fn each_input_of_gpu_operator_sets_its_value() {
    let variable = |name, value| json!({"name": name, "value": value});
    let policy = "upgrade_policy: {auto_upgrade: false, max_parallel_upgrades: 0, max_unavailable: 50%, \
                  wait_for_completion: {pod_selector: a=b, timeout_seconds: 1}, \
                  gpu_pod_deletion: {force: true, delete_empty_dir: false, timeout_seconds: 2}, \
                  drain: {enable: true, pod_selector: c=d, force: false, delete_empty_dir: true, timeout_seconds: 3}}";
    for (inputs, expected) in [
        (
            "",
            json!({"/driver": {"enabled": true}, "/dcgm/enabled": true, "/migManager": {"enabled": false}, "/cdi": null}),
        ),
        (
            "driver: {version: 580.10, kernel_module_type: open, precompiled: true, rdma: true, use_crd: true}",
            json!({"/driver": {
                "enabled": true, "version": "580.10", "kernelModuleType": "open", "usePrecompiled": true,
                "rdma": {"enabled": true}, "nvidiaDriverCRD": {"enabled": true},
            }}),
        ),
        (
            policy,
            json!({"/driver/upgradePolicy": {
                "autoUpgrade": false, "maxParallelUpgrades": 0, "maxUnavailable": "50%",
                "waitForCompletion": {"podSelector": "a=b", "timeoutSeconds": 1},
                "gpuPodDeletion": {"force": true, "deleteEmptyDir": false, "timeoutSeconds": 2},
                "drain": {"enable": true, "podSelector": "c=d", "force": false, "deleteEmptyDir": true, "timeoutSeconds": 3},
            }}),
        ),
        (
            "platform: gke",
            json!({
                "/driver/enabled": false, "/hostPaths/driverInstallDir": GKE_DRIVER, "/cdi": {"enabled": true, "default": true},
                "/toolkit": {"enabled": true, "installDir": GKE_DRIVER, "env": [variable("RUNTIME_CONFIG_SOURCE", "file")]},
                "/migManager/env": [variable("WITH_REBOOT", "true")],
            }),
        ),
        ("platform: gke, driver: {enabled: true}", json!({"/hostPaths": null, "/toolkit/installDir": null})),
        (
            "platform: aks",
            json!({"/driver/enabled": false, "/toolkit/enabled": false, "/operator/runtimeClass": "nvidia-container-runtime"}),
        ),
        ("platform: aks, driver: {enabled: true}", json!({"/toolkit/enabled": true, "/operator/runtimeClass": null})),
        (
            "toolkit: {containerd_socket: /run/k3s.sock, cdi: false}, nfd: false, tolerations: [{key: mine}]",
            json!({
                "/toolkit/env": [variable("CONTAINERD_SOCKET", "/run/k3s.sock")], "/cdi": {"enabled": false},
                "/nfd/enabled": false, "/daemonsets/tolerations/1/key": "kubeslice.io/egs", "/daemonsets/tolerations/2/key": "mine",
            }),
        ),
        (
            "mig: {strategy: mixed, nodes: {a: {profile: all-balanced}}}",
            json!({"/mig/strategy": "mixed", "/migManager": {"enabled": true}}),
        ),
        (
            "metrics: {dcgm: false}, values: {driver: {enabled: false}}",
            json!({"/dcgm/enabled": false, "/driver/enabled": false}),
        ),
    ] {
        let values = values("gpu_operator", inputs);
        for (path, expected) in expected.as_object().unwrap() {
            assert_eq!(values.pointer(path).unwrap_or(&Value::Null), expected, "{path} with {inputs}");
        }
    }
}

#[test]
fn any_change_to_time_slicing_renames_its_config_map() {
    let configs = ["4", "8", "4, rename: true", "4, one_per_container: true", "4, resources: [nvidia.com/mig-1g.10gb]"]
        .map(|it| {
            values("gpu_operator", &format!("time_slicing: {{replicas: {it}}}"))["devicePlugin"]["config"].take()
        });
    let names = std::collections::BTreeSet::from_iter(configs.iter().map(|it| it["name"].as_str().unwrap()));
    assert_eq!(names.len(), configs.len(), "{names:?}");
    let chosen = &configs[0]["data"][configs[0]["default"].as_str().unwrap()];
    let sharing = documents(chosen.as_str().unwrap())[0]["sharing"].take();
    assert_eq!(sharing["timeSlicing"]["resources"], json!([{"name": "nvidia.com/gpu", "replicas": 4}]));
}

#[test]
fn gpu_operator_labels_its_namespace_and_the_mig_nodes_and_undoes_that() {
    let project = Project::with_own_sandbox();
    write_chart(&project, "echo", "1.0.0", "");
    let configure = |more: &str| {
        let config =
            format!("resources: {{gpus: {{type: gpu_operator, with: {{chart: ./echo, platform: gke, {more}}}}}}}");
        project.write("egs.yaml", &format!("version: 1\nname: gpus\nclusters: {{hub: {{}}}}\n{config}"));
    };
    configure(
        "mig: {nodes: {node-1: {profile: all-1g.10gb}, big: {selector: {kubernetes.io/hostname: node-2}, profile: all-balanced}}}",
    );
    project.apply();
    project.plan().assert_empty();
    let hub = project.cluster("hub");
    let label = |kind, name, key: &str| hub.get("v1", kind, None, name).unwrap()["metadata"]["labels"][key].take();
    let profiles = || json!(["node-1", "node-2", "node-3"].map(|node| label("Node", node, "nvidia.com/mig.config")));
    assert_eq!(profiles(), json!(["all-1g.10gb", "all-balanced", null]));
    assert_eq!(label("Namespace", "egs-gpu-operator", "pod-security.kubernetes.io/enforce"), "privileged");
    let quota = hub.get("v1", "ResourceQuota", Some("egs-gpu-operator"), "gpu-operator-quota").unwrap();
    assert_eq!(quota["spec"]["scopeSelector"]["matchExpressions"][0]["values"][0], "system-node-critical");

    for (inputs, error) in [
        ("mig: {manager: false, nodes: {node-1: {profile: all-balanced}}}", "only the MIG manager applies"),
        ("mig: {profiles: {mine: []}, nodes: {node-1: {profile: all-balanced}}}", "and lacks all-balanced"),
        ("time_slicing: {replicas: 1}", "must be 2 or more"),
        ("driver: {verison: 1}", "did you mean `version`?"),
    ] {
        configure(inputs);
        project.egs("plan --sandbox").run().assert_failure().assert_stderr(error);
    }
    configure("driver: {version: 580.82.07}");
    project.apply().assert_stderr("`driver.version` does nothing");
    assert_eq!(profiles(), json!([null, null, null]));
}

#[test]
fn prometheus_keeps_the_gpu_job_beside_others_and_never_the_published_password() {
    let values = values(
        "prometheus",
        "gpu_namespace: gpus, scrape_configs: [{job_name: mine}], storage: {size: 5Gi}, grafana: {download_dashboard: true}",
    );
    let (spec, grafana) = (&values["prometheus"]["prometheusSpec"], &values["grafana"]);
    let jobs = &spec["additionalScrapeConfigs"];
    assert_eq!(json!([jobs[0]["job_name"], jobs[1]["job_name"]]), json!(["gpu-metrics", "mine"]));
    assert_eq!(jobs[0]["kubernetes_sd_configs"][0]["namespaces"]["names"], json!(["gpus"]));
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "5Gi"}}});
    assert_eq!(spec["storageSpec"]["volumeClaimTemplate"]["spec"], claim);
    assert_eq!(json!([grafana["adminPassword"], grafana["grafana.ini"]]), json!(["", null]));
    assert_eq!(grafana["dashboards"]["default"]["custom-dashboard"]["gnetId"], 12239);
}

#[test]
fn inputs_that_contradict_a_reference_are_refused() {
    let project = Project::new();
    write_chart(&project, "echo", "1.0.0", "");
    for (lines, error) in [
        (
            [
                "db: {type: postgres, with: {chart: ./echo}}",
                "it: {type: controller, with: {chart: ./echo, postgres: '${{ resources.db }}', postgres_host: other}}",
            ],
            "`postgres` excludes `postgres_host`",
        ),
        (
            [
                "gpus: {type: gpu_operator, with: {chart: ./echo, metrics: {dcgm: false}}}",
                "it: {type: worker, with: {chart: ./echo, gpu_operator: '${{ resources.gpus }}', registration: \
                 {name: a, objects: [], project: {}, credentials: {namespace: a, endpoint: a, ca: a, token: a}}}}",
            ],
            "has `metrics.dcgm` off",
        ),
    ] {
        resources(&project, "", &lines);
        project.egs("validate").run().assert_failure().assert_stderr(error);
    }
}

/// Like Bitnami's chart, this generates a password unless it is given one.
const POSTGRES_SECRET: &str = "
apiVersion: v1
kind: Secret
metadata: {name: {{ .Values.fullnameOverride }}}
data:
  postgres-password: {{ randAlphaNum 20 | b64enc }}
  password: {{ .Values.auth.password | default (randAlphaNum 20) | b64enc }}
";

#[test]
fn what_init_writes_has_kubetally_grafana_and_dcgm_and_shows_no_password() {
    let mut project = Project::with_own_sandbox();
    for part in ["controller", "ui", "worker"] {
        project.copy_fixture_to(&format!("demo/charts/{part}"), &format!("charts/kubeslice-{part}-egs"));
    }
    project.copy_fixture_to("demo/charts/monitoring", "charts/kube-prometheus-stack");
    let services = "charts/kube-prometheus-stack/templates/services.yaml";
    project.replace(services, "{{ .Release.Name }}-prometheus", "{{ .Values.fullnameOverride }}-prometheus");
    for (chart, more) in [("postgresql", POSTGRES_SECRET), ("gpu-operator", ""), ("gateway-helm", "")] {
        write_chart(&project, &format!("charts/{chart}"), "1.0.0", more);
    }
    project.set_env("PASSWORD", "a-password-of-our-own");
    project.egs("init --hub hub --workers west --set charts=./charts").run().assert_success();
    let converge = || {
        let applied = project.apply_with("--verbose");
        project.plan().assert_empty();
        applied.stdout + &applied.stderr + &project.stored_text()
    };
    let shown = converge();
    let installed = |cluster, namespace: &str, release: &str| {
        let command = format!("get values {release} --namespace {namespace} --output json");
        project.cluster(cluster).helm(&command).run().assert_success().json()
    };
    let kubetally = || installed("hub", "kubeslice-controller", "egs-controller")["global"]["kubeTally"].take();
    let secret = project.cluster("hub").get("v1", "Secret", Some("kt-postgresql"), "kt-postgresql").unwrap();
    let password = decoded(&secret["data"]["postgres-password"]);
    let prometheus = "http://prometheus-kube-prometheus-prometheus.egs-monitoring.svc.cluster.local:9090";
    let expected = json!({
        "enabled": true, "postgresAddr": "kt-postgresql.kt-postgresql.svc.cluster.local", "postgresPort": 5432,
        "postgresUser": "postgres", "postgresPassword": password, "postgresDB": "postgres", "postgresSslmode": "disable",
        "prometheusUrl": prometheus,
    });
    assert_eq!(kubetally(), expected);
    assert!(!shown.contains(&password) && !shown.contains(secret["data"]["postgres-password"].as_str().unwrap()));
    assert_eq!(installed("hub", "kubeslice-controller", "egs-ui")["kubeslice"]["prometheus"]["url"], prometheus);

    let worker = installed("west", "kubeslice-system", "egs-worker");
    for (key, service, path) in [
        ("prometheusEndpoint", "prometheus-kube-prometheus-prometheus", ""),
        ("grafanaDashboardBaseUrl", "prometheus-grafana", "/d/Oxed_c6Wz"),
    ] {
        let service = project.cluster("west").get("v1", "Service", Some("egs-monitoring"), service).unwrap();
        let ending = format!(":{}{path}", service["spec"]["ports"][0]["nodePort"]);
        assert!(worker["egs"][key].as_str().unwrap().ends_with(&ending), "{}", worker["egs"]);
    }
    assert_eq!(worker["egsGpuAgent"]["env"][0]["value"], "nvidia-dcgm.egs-gpu-operator.svc.cluster.local:5555");
    assert_eq!(worker["monitoring"]["podMonitor"], json!({"enabled": true, "namespace": "egs-monitoring"}));
    let gpus = installed("west", "egs-gpu-operator", "gpu-operator");
    assert_eq!(json!([gpus["dcgm"]["enabled"], gpus["driver"]["enabled"]]), json!([true, false]));

    // The small chart shows its values in a ConfigMap, which the real one does not.
    project.write("charts/postgresql/templates/all.yaml", POSTGRES_SECRET);
    project.edit("egs.yaml", |config| {
        config["secrets"] = json!({"db": {"env": "PASSWORD"}});
        config["resources"]["postgres"]["with"]["database"] = json!({"user": "tally", "password": "${{ secrets.db }}"});
    });
    assert!(!converge().contains("a-password-of-our-own"));
    let kubetally = kubetally();
    assert_eq!(
        json!([kubetally["postgresUser"], kubetally["postgresPassword"]]),
        json!(["tally", "a-password-of-our-own"])
    );
}
