//! Checks that the `nvcf` module renders the same releases as NVIDIA's own Helmfile for NVCF. The check needs
//! `helmfile` on `PATH`. NVCF is NVIDIA Cloud Functions.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::platforms::{Example, releases};
use crate::support::Project;

const STACK: &str = "../stacks/self-managed";
const COMPUTE: &str = "../stacks/nvcf-compute-plane";

fn merge(base: &mut Value, over: &Value) {
    match over.as_object() {
        Some(entries) => entries.iter().for_each(|(key, value)| merge(&mut base[key], value)),
        None => *base = over.clone(),
    }
}

/// Writes Helmfile's environments and secrets, as NVIDIA's guide describes. `more` is merged over the control plane's
/// environment.
fn configure(example: &Example, more: &Value) {
    let (project, url, clusters) = (&example.project, example.output("url"), example.output("clusters"));
    let address = url.as_str().unwrap().trim_start_matches("http://");
    let domain = more["global"]["domain"].as_str().unwrap_or(address);
    let source = json!({"repository": "my-org/my-team"});
    let global =
        json!({"helm": {"sources": source}, "image": source, "imagePullSecrets": [{"name": "nvcr-pull-secret"}]});
    let common = json!({"global": global, "observability": {"profile": "disabled"}});

    let (mut control, gateway) = (common.clone(), json!({"name": "nvcf-gateway", "namespace": "envoy-gateway"}));
    let (on, off) = (json!({"enabled": true}), json!({"enabled": false}));
    let ingress = json!({
        "controllerNamespace": "envoy-gateway-system",
        "gateways": {"shared": gateway, "grpc": gateway, "nats": gateway},
        "routes": {"nats": on, "ess": on},
    });
    merge(
        &mut control,
        &json!({
            "global": {"domain": domain, "storageClass": "standard"},
            "openbao": {"migrations": {"issuerDiscovery": on}},
            "stateMetrics": off,
            "rateLimiter": off,
            "ingress": {"gatewayApi": ingress},
        }),
    );
    if clusters["west"].is_object() {
        let route = |host: &str| json!({"grpc": {"enabled": true, "hostnames": [format!("{host}.{domain}")]}});
        let endpoints = json!({
            "nvcfServiceURL": format!("http://api.{domain}"),
            "nvcfGrpcServiceURL": format!("http://worker-api.{domain}"),
            "nvcfNatsServiceURL": format!("nats://{address}:4222"),
            "essServiceURL": format!("http://ess.{domain}"),
            "invocationServiceURL": format!("http://invocation.{domain}"),
            "nvctServiceURL": format!("http://tasks.{domain}"),
            "nvctGrpcServiceURL": format!("http://worker-tasks.{domain}"),
        });
        let routes = json!({"nvcfApi": route("worker-api"), "nvctApi": route("worker-tasks")});
        merge(
            &mut control,
            &json!({"global": {"workerEndpoints": endpoints}, "ingress": {"gatewayApi": {"routes": routes}}}),
        );
    }
    merge(&mut control, more);
    project.write(&format!("{STACK}/environments/test.yaml"), &control.to_string());
    let (login, password) = (BASE64_STANDARD.encode("$oauthtoken:an-example-api-key"), "an-example-password");
    let secrets = project.read(&format!("{STACK}/secrets/secrets.yaml.template"));
    let secrets = secrets.replace("REPLACE_WITH_BASE64_DOCKER_CREDENTIAL", &login).replace("ch@ng3m3", password);
    project.write(
        &format!("{STACK}/secrets/test-secrets.yaml"),
        &format!("{secrets}\ncassandra: {{serviceRolePassword: {password}}}"),
    );

    let mut compute = common;
    compute["global"]["nvcaOperator"]["selfManaged"] = json!({
        "icmsServiceURL": url,
        "icmsServiceHostHeaderOverride": format!("sis.{domain}"),
        "revalServiceURL": url,
        "revalServiceHostHeaderOverride": format!("reval.{domain}"),
        "natsURL": format!("nats://{address}:4222"),
        "natsHostOverride": format!("nats.{domain}"),
    });
    project.write(&format!("{COMPUTE}/environments/test.yaml"), &compute.to_string());
    let near = &clusters["near"];
    let registered = json!({"clusterID": near["id"], "clusterGroupID": near["group_id"], "ncaID": "nvcf-default", "region": "us-west-1"});
    project.write("near-register-values.yaml", &registered.to_string());
}

/// Writes each release's values to `theirs/NAME.yaml`, and returns the enabled releases with their namespaces and
/// charts.
fn run_helmfile(project: &Project, file: &str) -> Vec<Value> {
    let text = project.read(file);
    let (before, rest) = text.split_once("\nrepositories:").unwrap();
    let local = format!("{before}{}", &rest[rest.find("\nhelmDefaults:").unwrap()..]);
    project.write(file, &local.replace("chart: nvcf/", &format!("chart: {}/", project.path("charts").display())));
    let helmfile = |arguments: &str| {
        let helmfile = project.program("helmfile", &format!("--file {file} {arguments}"));
        let helmfile = helmfile.env("HELMFILE_ENV", "test").env("CLUSTER_NAME", "near").env("NCA_ID", "nvcf-default");
        helmfile.env("OUTPUT_DIR", project.path("")).env("HELMFILE_UPGRADE_NOTICE_DISABLED", "1").run().assert_success()
    };
    helmfile(&format!(
        "write-values --skip-deps --output-file-template '{}/{{{{ .Release.Name }}}}.yaml'",
        project.path("theirs").display()
    ));
    let listed = helmfile("list --skip-charts --output json").json();
    listed.as_array().unwrap().iter().filter(|release| release["enabled"] == true).cloned().collect()
}

/// Asserts that each release renders the same with egs's values as with Helmfile's. Returns the number of releases.
pub fn assert_renders_alike(example: &Example, environment: &Value) -> usize {
    let (project, hub) = (&example.project, example.project.cluster("hub"));
    configure(example, environment);
    let files = [(STACK, "01-dependencies"), (STACK, "02-core"), (COMPUTE, "02-nvca")];
    let theirs =
        files.map(|(stack, name)| run_helmfile(project, &format!("{stack}/helmfile.d/{name}.yaml.gotmpl"))).concat();
    let (installed, mut differences) = (releases(project, "hub"), Vec::new());
    for release in &theirs {
        let [name, namespace, chart] = ["name", "namespace", "chart"].map(|key| release[key].as_str().unwrap());
        assert!(installed.contains(&format!("{namespace}/{name}")), "{namespace}/{name} is not in {installed:?}");
        let helm =
            |arguments: String| hub.helm(&format!("{arguments} --namespace {namespace}")).run().assert_success().stdout;
        project.write("ours.yaml", &helm(format!("get values {name} --output json")));
        // egs leaves this one out on purpose: the API's own calls stay within its cluster.
        let values = project.read(&format!("theirs/{name}.yaml"));
        let values = values.split_inclusive('\n').filter(|line| !line.contains(" NVCF_ESS_BASE_URL:"));
        project.write(&format!("theirs/{name}.yaml"), &String::from_iter(values));
        // Render against the cluster, so that a chart's `lookup` finds the keys that it generated.
        let render = |values: &str| helm(format!("template {name} {chart} --dry-run=server --values {values}"));
        let (ours, theirs) = (render("ours.yaml"), render(&format!("theirs/{name}.yaml")));
        let differing = ours.lines().zip(theirs.lines()).find(|(ours, theirs)| ours != theirs);
        differences.extend((ours != theirs).then(|| format!("{name}: {differing:?}")));
    }
    assert_eq!(differences, [""; 0]);
    theirs.len()
}
