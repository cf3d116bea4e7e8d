//! Tests of the `nvcf` module, which installs NVIDIA Cloud Functions (NVCF) and registers its compute clusters.

use serde_json::{Value, json};

use super::{Example, names, releases};
use crate::support::Project;
use crate::types::decoded;

const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";
const SECRETS: [&str; 2] = ["an-example-api-key", "an-example-password"];

/// Returns the URL at which the sandbox serves its fake NVCF API.
fn api_url(kubeconfig: &Value) -> String {
    format!("{}/nvcf", kubeconfig["extensions"][0]["extension"]["url"].as_str().unwrap())
}

fn sandbox_kubeconfig(project: &Project) -> Value {
    serde_json::from_slice(&std::fs::read(project.sandbox_kubeconfig()).unwrap()).unwrap()
}

/// Returns the names of the clusters that are registered with the API, sorted.
fn registered(project: &Project) -> Vec<String> {
    use std::io::{Read, Write};
    let url = api_url(&sandbox_kubeconfig(project));
    let send = |head: &str| {
        let mut stream = std::net::TcpStream::connect(url.split('/').nth(2).unwrap()).unwrap();
        let mut response = String::new();
        write!(stream, "{head}\r\nConnection: close\r\n\r\n")
            .and_then(|()| stream.read_to_string(&mut response))
            .unwrap();
        serde_json::from_str::<Value>(response.split_once("\r\n\r\n").unwrap().1).unwrap()
    };
    let token = send("POST /nvcf/v1/admin/keys HTTP/1.1\r\nHost: api-keys.test")["value"].as_str().unwrap().to_owned();
    let all = send(&format!(
        "GET /nvcf/v1/accounts/nvcf-default/clusters HTTP/1.1\r\nHost: sis.test\r\nAuthorization: Bearer {token}"
    ));
    let mut names =
        Vec::from_iter(all.as_array().unwrap().iter().map(|it| it["clusterName"].as_str().unwrap().to_owned()));
    names.sort();
    names
}

#[test]
fn nvcf_installs_in_order_and_a_new_address_updates_exactly_its_dependents() {
    let example = Example::start("nvcf");
    let (project, hub) = (&example.project, example.project.cluster("hub"));
    let shown = example.converge();
    assert!(SECRETS.iter().all(|secret| !(shown.clone() + &project.stored_text()).contains(secret)));
    let at = |line: &str| shown.find(&format!("nvcf/control/{line}")).unwrap_or_else(|| panic!("no {line} in {shown}"));
    for (first, then) in
        [("nats", "openbao-server"), ("openbao-server", "sis"), ("cassandra", "sis"), ("ess-api", "api")]
    {
        assert!(at(&format!("{first} on hub: created")) < at(&format!("{then} on hub: creating")), "{shown}");
    }
    assert!(at("cassandra on hub: creating") < at("openbao-server on hub: creating"), "{shown}");
    assert_eq!(
        (releases(project, "hub").len(), releases(project, "west")),
        (18, vec!["nvca-operator/nvca-operator".into()])
    );
    let pull_secrets = names(hub.list("v1", "Secret", None)).into_iter().filter(|name| name == "nvcr-pull-secret");
    assert_eq!((pull_secrets.count(), registered(project)), (10, vec!["near".into(), "west".into()]));

    let (clusters, gateway) = (example.output("clusters"), hub.list(GATEWAY_API, "Gateway", None).remove(0));
    hub.edit_status(&gateway, json!({"addresses": [{"type": "Hostname", "value": "moved.invalid"}]}));
    let control = ["admin-issuer-proxy", "api", "grpc-proxy", "ingress", "invocation-service", "nvct-api"]
        .map(|it| format!("control/{it}"));
    let dependents = ["cli-config", "compute[near]/nvca-operator", "compute[west]/nvca-operator"].map(String::from);
    let expected = Vec::from_iter(dependents.iter().chain(&control).map(|it| format!("update nvcf/{it}")));
    assert_eq!(project.plan().actions(), expected);
    example.converge();
    let hostnames =
        || hub.get(GATEWAY_API, "HTTPRoute", Some("envoy-gateway"), "nvcf-api").unwrap()["spec"]["hostnames"].take();
    assert_eq!((hostnames(), example.output("clusters")), (json!(["api.moved.invalid"]), clusters));

    example.with(|with| with["domain"] = json!("nvcf.example.com"));
    example.converge();
    let values = decoded(&hub.get("v1", "Secret", Some("nvcf"), "api-values").unwrap()["data"]["values"]);
    assert!(values.contains(r#""NVCF_GLOBAL_FQDN_GRPC":"http://worker-api.nvcf.example.com""#), "{values}");
    assert_eq!(hostnames(), json!(["api.nvcf.example.com"]));

    example.destroy(&["cert-manager.io"]);
    assert_eq!(registered(project), [""; 0]);
}

/// The sandbox's simulated agent is healthy only if its ID is registered with the keys of the cluster that it runs on.
#[test]
fn a_compute_cluster_is_registered_with_its_own_keys_whichever_context_is_current() {
    let example = Example::start("nvcf");
    let (project, mut kubeconfig) = (&example.project, sandbox_kubeconfig(&example.project));
    let needless = [
        "nats",
        "cert-manager",
        "cassandra",
        "openbao-server",
        "ess-api",
        "api",
        "nvct-api",
        "invocation-service",
        "grpc-proxy",
        "notary-service",
        "reval",
        "nats-auth-callout-service",
    ];
    example.with(|with| {
        with["api_url"] = json!(api_url(&kubeconfig));
        with["releases"] = Value::from_iter(needless.map(|name| (name, json!({"enabled": false}))));
    });
    let mut egs = |current: &str, command: &str| {
        kubeconfig["current-context"] = json!(current);
        project.write("kubeconfig", &kubeconfig.to_string());
        project.egs(command).env("KUBECONFIG", project.path("kubeconfig")).run().assert_success()
    };
    egs("hub", "apply --auto-approve --target nvcf/compute[west]");
    egs("west", "apply --auto-approve");
    for cluster in ["hub", "west"] {
        let backend = project.cluster(cluster).list("nvcf.nvidia.io/v1", "NVCFBackend", None).remove(0);
        assert_eq!(backend["status"]["agentStatus"], "healthy");
        egs(cluster, "plan --detailed-exitcode");
    }
    let cli: Value = serde_yaml::from_str(&project.read("nvcf-cli.yaml")).unwrap();
    assert_eq!(cli["icms_host"], cli["icms_url"].as_str().unwrap().replace("http://", "sis."));

    // Simulate a kill between the POST and the write of its state record.
    egs("hub", "state rm nvcf/compute[west]/registration");
    egs("hub", "apply --auto-approve").assert_stderr("registration on hub: adopted");
    assert_eq!(registered(project), ["near", "west"]);

    project.edit("egs.yaml", |config| config["clusters"]["west"] = json!({"gone": true}));
    egs("west", "apply --auto-approve");
    assert_eq!(registered(project), ["near"]);
}

#[test]
fn preflight_checks_a_compute_cluster_for_a_gpu_operator_and_the_smb_driver() {
    let example = Example::start("nvcf");
    let (project, west) = (&example.project, example.project.cluster("west"));
    example.with(|with| with["compute"] = json!({"west": {}}));
    let checks = || {
        let report = project.egs("preflight --sandbox --format json").run().assert_success().json();
        let of_cluster = |cluster: &Value| {
            let checks = cluster["checks"].as_array().unwrap().iter();
            let line = |it: &Value| format!("{} {} {}", cluster["name"], it["result"], it["detail"]).replace('"', "");
            Vec::from_iter(checks.filter(|it| it["check"].as_str().unwrap().starts_with("nvcf")).map(line))
        };
        Vec::from_iter(report["clusters"].as_array().unwrap().iter().flat_map(of_cluster))
    };
    assert_eq!(
        checks(),
        [
            "west warn no GPU Operator was found, and NVCF's agent needs one",
            "west warn there is no CSIDriver smb.csi.k8s.io"
        ]
    );

    let deployment = |name: &str, image: &str| {
        let labels = json!({"app": name});
        let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": image}]}});
        let spec = json!({"selector": {"matchLabels": labels}, "template": pod});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "namespace": "default"}, "spec": spec})
    };
    let operator =
        json!({"type": "manifest", "cluster": "west", "objects": [deployment("gpu-operator", "a.invalid/b")]});
    project.edit("egs.yaml", |config| config["resources"]["operator"] = operator);
    west.apply(json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": "smb.csi.k8s.io"}, "spec": {}}));
    for (tag, verdict) in [
        ("v1.9.0", "warn smb.csi.k8s.io has version 1.9"),
        ("v1.16.0", "pass smb.csi.k8s.io is there, or the plan installs it"),
    ] {
        west.apply(deployment("csi-smb-controller", &format!("a.invalid/smbplugin:{tag}")));
        assert_eq!(checks(), ["west pass it is there, or the plan installs it".to_owned(), format!("west {verdict}")]);
    }
}

#[test]
fn nvcf_options_reach_their_releases() {
    let project = super::copy("nvcf", Project::new());
    for chart in ["llm-api-gateway", "llm-request-router", "pki", "state-metrics"] {
        project.copy_fixture_to("platforms/charts/nvcf-service", &format!("charts/helm-nvcf-{chart}"));
    }
    let options = json!({
        "domain": "nvcf.example.com",
        "addons": ["llm", "state-metrics"],
        "llm_router_address": "llm.example.com:50071",
        "llm_pki": {"dns_names": ["llm.example.com"], "allowed_domains": ["example.com", "cluster.local"]},
        "worker_urls": {"invocation": "https://calls.example.com"},
        "node_labels": {"control-plane": {"pool": "system"}},
        "nats_gateway": {"name": "nats", "namespace": "edge"},
        "route_annotations": {"nvcfApi": {"a": "b"}},
    });
    super::with(&project, |with| with.as_object_mut().unwrap().extend(options.as_object().unwrap().clone()));
    for (release, path, expected) in [
        ("api", "/api/env/NVCF_ESS_WORKER_BASE_URL", json!("http://ess.nvcf.example.com")),
        ("nvct-api", "/nvctApi/env/NVCT_ESS_BASE_URL", json!("http://ess.nvcf.example.com")),
        (
            "invocation-service",
            "/invocation/env/WORKER_STREAM_PROPERTIES__SELF_ADDRESS",
            json!("https://calls.example.com"),
        ),
        ("state-metrics", "/stateMetrics/nodeSelector", json!({"pool": "system"})),
        ("nvcf-pki", "/clusterIssuer/name", json!("nvcf-openbao-pki")),
        ("llm-request-router", "/llmRequestRouter/pki/allowedDomains", json!("example.com,cluster.local")),
        ("ingress", "/nvcfGatewayRoutes/gateways/nats", options["nats_gateway"].clone()),
        ("ingress", "/nvcfGatewayRoutes/routes/nvcfApi/routeAnnotations", json!({"a": "b"})),
    ] {
        let printed = project.egs(&format!("values nvcf/control/{release}")).run().assert_success().stdout;
        assert_eq!(serde_yaml::from_str::<Value>(&printed).unwrap().pointer(path), Some(&expected), "{printed}");
    }
}

#[test]
fn nats_and_grpc_use_their_own_gateways_and_a_route_without_its_release_may_be_unresolved() {
    let example = Example::start("nvcf");
    let (project, hub) = (&example.project, example.project.cluster("hub"));
    // As in NVIDIA's chart, this route exists without the LLM add-on.
    let route = "apiVersion: gateway.networking.k8s.io/v1\nkind: HTTPRoute\nmetadata: {name: llm-api-gateway}\n\
                 spec: {parentRefs: [{name: nvcf-gateway, namespace: envoy-gateway}]}";
    project.write("charts/nvcf-gateway-routes/templates/llm.yaml", route);
    let gateway = |name: &str| {
        let spec = json!({"gatewayClassName": "eg", "listeners": [{"name": name, "port": 1, "protocol": "TCP"}]});
        json!({"apiVersion": GATEWAY_API, "kind": "Gateway", "metadata": {"name": name}, "spec": spec})
    };
    example.with(|with| {
        with["compute"] = json!({"near": {"cluster": "hub"}});
        with["grpc_gateway"] = json!({"name": "tcp", "namespace": "default"});
        with["nats_gateway"] = json!({"name": "nats", "namespace": "default"});
    });
    let gateways = json!({"type": "manifest", "cluster": "hub", "objects": [gateway("tcp"), gateway("nats")]});
    project.edit("egs.yaml", |config| config["resources"]["own-gateways"] = gateways);
    example.converge();
    let address = |name| {
        let gateway = hub.get(GATEWAY_API, "Gateway", Some("default"), name).unwrap();
        gateway["status"]["addresses"][0]["value"].as_str().unwrap().to_owned()
    };
    let operator = hub.helm("get values nvca-operator --namespace nvca-operator --output json").run().json();
    assert_eq!(operator["selfManaged"]["natsURL"], format!("nats://{}:4222", address("nats")));
    let files = crate::support::files(&project.sandbox_kubeconfig().with_file_name("files"));
    assert!(std::fs::read_to_string(&files[0]).unwrap().contains(&format!("{}:10081", address("tcp"))));

    let unresolve = |namespace, name| {
        let mut route = hub.get(GATEWAY_API, "HTTPRoute", Some(namespace), name).unwrap();
        route["status"]["parents"][0]["conditions"][1]["status"] = json!("False");
        hub.edit_status(&route, route["status"].clone());
        project.egs("status --sandbox").run()
    };
    unresolve("envoy-gateway-system", "llm-api-gateway").assert_success();
    unresolve("envoy-gateway", "nvcf-api").assert_failure().assert_stdout("ResolvedRefs is False");
}
