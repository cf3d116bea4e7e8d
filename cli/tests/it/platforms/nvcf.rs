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
    assert_eq!((pull_secrets.count(), registered(project)), (9, vec!["near".into(), "west".into()]));

    let (clusters, gateway) = (example.output("clusters"), hub.list(GATEWAY_API, "Gateway", None).remove(0));
    hub.edit_status(&gateway, json!({"addresses": [{"type": "Hostname", "value": "moved.invalid"}]}));
    let control = ["admin-issuer-proxy", "api", "grpc-proxy", "ingress", "nvct-api"].map(|it| format!("control/{it}"));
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
