//! Runs the example configs of third-party platforms with their real charts, instead of the fixtures' fake ones. The
//! platforms include Kubeflow Arena, NVIDIA Cloud Functions (`nvcf`) and the Kubermatic Kubernetes Platform (`kkp`).

use serde_json::json;

use super::checkout::Checkout;
use super::helmfile;
use super::sources::Sources;
use crate::platforms::{Example, kkp, releases};
use crate::support::files;

fn with_real_charts(name: &str, test: impl FnOnce(&Example, Sources<'_>)) {
    let checkout = Checkout::take();
    let example = Example::start(name);
    test(&example, Sources(&checkout, &example.project));
}

#[test]
#[ignore = "needs EGS_UPSTREAM"]
fn cert_manager_reinstalls_over_its_kept_crds() {
    with_real_charts("cert-manager", |example, sources| {
        sources.cert_manager();
        example.converge();
        example.destroy(&["cert-manager.io"]);
        example.with(|with| with["keep_crds"] = json!(false));
        example.converge();
        example.destroy(&[]);
    });
}

#[test]
#[ignore = "needs EGS_UPSTREAM"]
fn envoy_gateway_installs_in_both_versions() {
    with_real_charts("gateway", |example, sources| {
        for version in ["v1.1.3", "v1.9.0"] {
            sources.envoy_gateway(version);
            example.converge();
            assert!(example.output("address").as_str().unwrap().ends_with(".invalid"));
            example.destroy(&[]);
        }
    });
}

#[test]
#[ignore = "needs EGS_UPSTREAM"]
fn the_tpu_webhook_installs_and_is_destroyed() {
    with_real_charts("tpu-webhook", |example, sources| {
        sources.cert_manager();
        sources.export("kuberay-tpu-webhook", "ef658db:helm-chart", "", "../charts/tpu-webhook");
        example.converge();
        example.destroy(&["cert-manager.io"]);
    });
}

#[test]
#[ignore = "needs EGS_UPSTREAM"]
fn arena_writes_the_same_job_charts_as_its_install_script() {
    with_real_charts("arena", |example, sources| {
        let project = &example.project;
        sources.export("arena", "e30882c", "install.sh charts", "script");
        for folder in ["charts", "arena-artifacts"] {
            sources.export("arena", &format!("e30882c:{folder}"), "", &format!("arena-installer/{folder}"));
        }
        let options = json!({"rdma": true, "load_balancer": true, "region_id": "near.invalid", "registry_repo_namespace": "team", "keep_crds": false});
        example.with(|with| with.as_object_mut().unwrap().extend(options.as_object().unwrap().clone()));
        example.converge();
        assert_eq!(project.cluster("hub").list("apps/v1", "Deployment", Some("arena-system")).len(), 7);

        // Run `cd` first, because the script's unquoted `*.yaml` would match the config.
        let charts_alone = "cd script; parse_args \"$@\"; set_sed_option; custom_charts";
        project.replace("script/install.sh", "main \"$@\"", charts_alone);
        let flags = "--host-network --rdma --loadbalancer --region-id near.invalid --registry-repo-namespace team";
        project.program("bash", &format!("script/install.sh {flags}")).run().assert_success();
        let kept =
            project.sandbox_kubeconfig().with_file_name("files").join(project.path("").strip_prefix("/").unwrap());
        let expected = files(&project.path("script/charts"));
        assert!(expected.len() > 100);
        for file in expected {
            let ours = kept.join("client").join(file.strip_prefix(project.path("script")).unwrap());
            assert!(std::fs::read(&file).unwrap() == std::fs::read(ours).unwrap(), "{file:?} differs");
        }
        example.destroy(&[]);
    });
}

#[test]
#[ignore = "needs EGS_UPSTREAM"]
fn nvcf_on_two_clusters_renders_what_helmfile_renders() {
    with_real_charts("nvcf", |example, sources| {
        sources.nvcf();
        example.converge();
        assert_eq!(helmfile::assert_renders_alike(example, &json!({})), releases(&example.project, "hub").len() - 1);
        example.destroy(&["cert-manager.io"]);
    });
}

#[test]
#[ignore = "needs EGS_UPSTREAM"]
fn nvcf_on_one_cluster_with_every_option_renders_what_helmfile_renders() {
    with_real_charts("nvcf", |example, sources| {
        sources.nvcf();
        let tolerations = json!([{"key": "dedicated", "operator": "Exists"}]);
        let dns_names = json!(["llm.example.com", "*.llm-request-router-headless.nvcf.svc.cluster.local"]);
        let options = json!({
            "compute": {"near": {"cluster": "hub"}},
            "domain": "nvcf.example.com",
            "storage_size": "20Gi",
            "node_selectors": true,
            "tolerations": tolerations,
            "tracing": {"endpoint": "collector.invalid"},
            "limits": {"maxFunctions": 20},
            "addons": ["ratelimiter", "llm", "vanity-gateway"],
            "node_labels": {"vault": {"pool": "secrets"}},
            "cassandra_preset": "large",
            "replicas": {"cassandra": 1, "injector": 3, "ratelimiter": 2, "vanity_gateway": 1},
            "vanity_hostnames": ["ai.example.com"],
            "route_annotations": {"nvcfApi": {"a": "b"}, "nats": {"c": "d"}},
            "llm_pki": {"dns_names": dns_names, "allowed_domains": ["example.com", "cluster.local"]},
        });
        example.with(|with| with.as_object_mut().unwrap().extend(options.as_object().unwrap().clone()));
        example.converge();
        let unmonitored = json!({"metrics": {"enabled": false}});
        let pki = json!({
            "enabled": true,
            "dnsNames": dns_names,
            "allowedDomains": "example.com,cluster.local",
            "image": {"tag": "0.18.0"},
        });
        let environment = json!({
            "global": {
                "domain": "nvcf.example.com",
                "storageSize": "20Gi",
                "nodeSelectors": {"enabled": true, "vault": {"key": "pool", "value": "secrets"}},
                "tolerations": {"enabled": true, "all": tolerations},
                "observability": {"tracing": {"enabled": true, "collectorEndpoint": "collector.invalid"}},
            },
            "accounts": {"limits": {"maxFunctions": 20}},
            "rateLimiter": {"enabled": true, "replicaCount": 2},
            "cassandra": {"replicaCount": 1, "resourcesPreset": "large"},
            "openbao": {"injector": {"replicas": 3}},
            "ingress": {"gatewayApi": {"routes": {
                "nvcfApi": {"routeAnnotations": {"a": "b"}},
                "nats": {"routeAnnotations": {"c": "d"}},
                "vanityGateway": {"hostnames": ["ai.example.com"]},
            }}},
            "addons": {
                "llm": {"enabled": true, "gateway": unmonitored, "requestRouter": unmonitored, "pki": pki},
                "vanityGateway": {"enabled": true, "replicaCount": 1},
            },
        });
        assert_eq!(helmfile::assert_renders_alike(example, &environment), 22);
        example.destroy(&["cert-manager.io", "nvcf-openbao-pki"]);
    });
}

#[test]
#[ignore = "needs EGS_UPSTREAM"]
fn kkp_installs_argo_cd_and_its_apps() {
    with_real_charts("kkp", |example, sources| {
        sources.export("argo-helm", "argo-cd-9.3.0:charts/argo-cd", "", "../charts/argo-cd");
        // The chart's only dependency is optional, and is not in the repository.
        example.project.edit("../charts/argo-cd/Chart.yaml", |chart| chart["dependencies"] = json!([]));
        let apps = "charts/gitops/kkp-argocd-apps";
        sources.export(
            "kubermatic",
            &format!("v2.29.7:{apps}"),
            "Chart.yaml values.yaml templates",
            &format!("kubermatic-v2.29.7/{apps}"),
        );
        example.with(|with| {
            let on = json!({"enable": true, "autoSync": true});
            with["apps"] =
                json!({"prometheus": {"enable": true}, "seedExtras": on, "userMla": {"enable": true, "iapMla": on}});
            with["ca_bundle"] = json!("a CA");
        });
        example.converge();
        example.destroy(&kkp::KEPT_AFTER_DESTROY);
    });
}
