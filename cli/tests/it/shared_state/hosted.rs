//! Tests of the `s3` backend behind front ends that behave as hosted buckets and clusters do.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::json;

use super::{Backend, Bucket, with_bucket_credentials};
use crate::support::{Fault, Mock, Project, block_on};

const COMMAND: &str = "resources: {a: {type: command, run: [echo, a]}}";

fn bucket_client() -> kube::Client {
    let config = kube::Config::new(Bucket::shared().endpoint.parse().unwrap());
    block_on(async { config.try_into().unwrap() })
}

fn use_endpoint(project: &Project, endpoint: &str) {
    let state = format!("{{backend: s3, url: s3://states/team, endpoint: '{endpoint}'}}");
    project.write("egs.yaml", &format!("version: 1\nname: $NAME\nstate: {state}\n{COMMAND}"));
}

#[test]
fn a_limit_of_one_write_a_second_to_each_key_is_waited_out() {
    let (project, bucket, written) = (with_bucket_credentials(), bucket_client(), Mutex::new(HashMap::new()));
    let front = Mock::start(None, move |request| {
        if request.method() == "PUT" {
            let (mut written, key) = (written.lock().unwrap(), request.uri().path().to_owned());
            if written.get(&key).is_some_and(|at: &Instant| at.elapsed() < Duration::from_secs(1)) {
                return Mock::respond(429, &[], "<Error><Code>ServiceUnavailable</Code></Error>");
            }
            written.insert(key, Instant::now());
        }
        Mock::forward(&bucket, request)
    });
    use_endpoint(&project, &format!("http://{}", front.address));
    project.apply();
    project.plan().assert_empty();
}

#[test]
fn the_certificates_in_aws_ca_bundle_are_trusted() {
    let (mut project, bucket) = (with_bucket_credentials(), bucket_client());
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let front = Mock::start(Some((&own.cert, &own.signing_key)), move |request| Mock::forward(&bucket, request));
    use_endpoint(&project, &format!("https://{}", front.address));
    project.egs("plan").run().assert_failure().assert_stderr("certificate");
    project.set_env("AWS_CA_BUNDLE", project.path("ca.pem"));
    project.egs("plan").run().assert_failure().assert_stderr("cannot read a certificate");
    project.write("ca.pem", &own.cert.pem());
    assert_eq!(project.plan().actions(), ["create a"]);
}

#[test]
fn a_container_token_that_is_not_read_is_named() {
    let mut project = Project::new();
    let silent = Mock::start(None, |_| Mock::respond(500, &[], ""));
    use_endpoint(&project, &format!("http://{}", silent.address));
    project.set_env("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("http://{}", silent.address));
    project.set_env("AWS_CONTAINER_AUTHORIZATION_TOKEN", "the-token");
    let refused = project.egs("plan").run().assert_failure().assert_never_shows("the-token");
    refused.assert_stderr("does not read AWS_CONTAINER_AUTHORIZATION_TOKEN");
}

#[test]
fn where_kube_system_is_managed_the_key_goes_to_default_and_an_object_there_is_refused() {
    let mut project = with_bucket_credentials();
    let [hub, _west] = project.behind_proxies();
    let message = r#"secrets is forbidden: User "a" cannot create resource "secrets" in API group "" in the namespace "kube-system": GKE Warden authz [denied by managed-namespaces-limitation]: the namespace "kube-system" is managed"#;
    let status = json!({"kind": "Status", "status": "Failure", "code": 403, "message": message}).to_string();
    hub.rule(move |it| {
        (it.method != "GET" && it.path.contains("/kube-system/")).then(|| Fault::Respond(403, status.clone()))
    });
    let state = format!("state: {}", Backend::S3.state_config("cluster: hub"));
    project.config(&format!(
        "{state}\nresources: {{a: {{type: command, run: [echo, a]}}, b: {{type: command, cluster: hub, run: [echo]}}}}"
    ));
    let report = project.egs("preflight --format json").run().json();
    let creates_secrets = |it: &&serde_json::Value| it["verb"] == "create" && it["resource"] == "secrets";
    let rights = report["clusters"][0]["permissions"].as_array().unwrap().iter().filter(creates_secrets);
    assert_eq!(Vec::from_iter(rights.map(|it| &it["namespace"])), ["default"]);
    project.apply();
    project.checkout_elsewhere().plan().assert_empty();
    for record in ["key", "stack"].map(|kind| format!("egs-{kind}-{}", project.name())) {
        assert!(project.cluster("hub").get("v1", "Secret", Some("default"), &record).is_some(), "{record}");
    }

    let object = "{apiVersion: v1, kind: ConfigMap, metadata: {name: $NAME, namespace: kube-system}}";
    project.config(&format!("{state}\nresources: {{c: {{type: manifest, cluster: hub, objects: [{object}]}}}}"));
    project.egs("plan").run().assert_failure().assert_stderr("the platform manages that namespace");
}
