//! Tests of the modules that read the EGS vendor's licence, pricing and namespace files. The vendor is Avesha, and EGS
//! is its GPU platform.

use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::support::{Fault, Project};
use crate::types::{decoded, live_object, resources, with_namespace};

const LICENSE: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: egs-license-file, namespace: kubeslice-controller}\n\
                       stringData: {license.key: the-licence-key}\n";
const PRICES: &str = "
kubernetes: {kubeconfig: '', kubecontext: '', namespace: $NAME, service: prices}
cloud_providers:
  - name: gcp
    instances:
      - {region: us-east1, component: Compute Instance, instance_type: a2, vcpu: 1, price: 20.50, gpu: 1}
      - {region: us-east1, component: 'Big, \"fast\"', instance_type: e2, vcpu: 8, price: 5, gpu: 0}
  - {name: none, instances: []}
  - {name: oracle, instances: [{region: Custom, component: VM, instance_type: A10, vcpu: 1, price: 2, gpu: 1}]}
";
const NAMESPACES: &str = "
auto_create_namespace: true
namespaces:
  - name: kubeslice-demo
    labels: [{key: application, value: egs}, {key: tier, value: 1}]
  - {name: spire, labels: [{key: application, value: spire}]}
  - {name: kubeslice-system, annotations: [{key: owner, value: gpu team}]}
";

#[test]
fn a_licence_comes_from_a_file_or_a_secret_and_is_never_shown() {
    let project = with_namespace();
    project.write("egs-license.yaml", LICENSE);
    resources(&project, "", &["license: {type: license, with: {file: egs-license.yaml, namespace: $NAME}}"]);
    project.apply_with("--verbose").assert_never_shows("the-licence-key");
    assert_eq!(
        decoded(&live_object(&project, "v1", "Secret", "egs-license-file").unwrap()["data"]["license.key"]),
        "the-licence-key"
    );
    project.replace("egs-license.yaml", "the-licence-key", "a-renewed-key");
    let by_text = "license: {type: license, with: {text: '${{ secrets.it }}', namespace: $NAME}}";
    resources(&project, "secrets: {it: {file: egs-license.yaml}}", &[by_text]);
    assert_eq!(project.plan().objects("license/secret"), ["update Secret egs-license-file"]);
    project.apply_with("--verbose").assert_never_shows("a-renewed-key");
    assert!(!project.stored_text().contains("a-renewed-key"));
    project.write("egs-license.yaml", &format!("{LICENSE}  machine.file: the-machine\n"));
    resources(&project, "", &["license: {type: license, with: {file: egs-license.yaml}}"]);
    project
        .egs("validate")
        .run()
        .assert_failure()
        .assert_stderr("egs-license.yaml:5")
        .assert_never_shows("the-machine");
    resources(&project, "", &["license: {type: license}"]);
    project.egs("validate").run().assert_failure().assert_stderr("needs `file` or `text`");
}

#[test]
fn prices_are_sent_as_the_script_sends_them_and_again_only_when_they_change() {
    let mut project = with_namespace();
    let service = json!({"name": "prices", "namespace": project.name()});
    project.cluster("hub").apply(
        json!({"apiVersion": "v1", "kind": "Service", "metadata": service, "spec": {"ports": [{"port": 30001}]}}),
    );
    let ([hub, _], sent) = (project.behind_proxies(), Arc::new(Mutex::new(Vec::new())));
    let heard = sent.clone();
    hub.rule(move |seen| {
        let is_upload = seen.method == "POST" && seen.path.ends_with("/services/prices:30001/proxy/api/v1/prices");
        is_upload
            .then(|| heard.lock().unwrap().push(String::from_utf8(seen.body.to_vec()).unwrap()))
            .map(|()| Fault::Respond(200, "ok".into()))
    });
    project.write("prices.yaml", PRICES);
    resources(&project, "", &["pricing: {type: pricing, with: {file: prices.yaml}}"]);
    project.apply();
    project.plan().assert_empty();
    let csv = "cloud_provider,region,component,instance_type,vcpu,price,gpu\ngcp,us-east1,Compute Instance,a2,1,20.50,1\n\
               gcp,us-east1,\"Big, \"\"fast\"\"\",e2,8,5,0\noracle,Custom,VM,A10,1,2,1\n";
    let body = sent.lock().unwrap()[0].clone();
    let boundary = body.lines().next().unwrap();
    let part =
        "Content-Disposition: form-data; name=\"file\"; filename=\"custom-pricing-data.csv\"\r\nContent-Type: text/csv";
    assert_eq!(body, format!("{boundary}\r\n{part}\r\n\r\n{csv}\r\n{boundary}--\r\n"));

    project.replace("prices.yaml", "20.50", "19");
    assert_eq!(project.plan().objects("pricing/upload"), ["update Remote /api/v1/prices"]);
    project.apply();
    assert!(sent.lock().unwrap()[1..] == [body.replace("20.50", "19")]);
    project.replace("prices.yaml", "vcpu: 8", "vcpus: 8");
    project.egs("validate").run().assert_failure().assert_stderr("prices.yaml:7").assert_stderr("did you mean `vcpu`?");
}

#[test]
fn an_installer_config_has_keys_for_the_vendor_files_and_a_mirror() {
    let project = Project::with_own_sandbox();
    project.copy_fixture("demo");
    std::fs::remove_file(project.path("egs.yaml")).unwrap();
    project.write("namespace-input.yaml", NAMESPACES);
    project.write("egs-license.yaml", LICENSE);
    let keys = "namespaces_file: namespace-input.yaml\nlicense_file: egs-license.yaml\nmirror: m.invalid\nversion:";
    project.replace("egs-installer-config.yaml", "\nversion:", &format!("\n{keys}"));
    project.apply();
    project.plan().assert_empty();
    project.egs("status --sandbox").run().assert_success().assert_stdout("Licence: present");
    for cluster in ["hub", "west"].map(|name| project.cluster(name)) {
        let metadata = |name| cluster.get("v1", "Namespace", None, name).unwrap()["metadata"].clone();
        assert_eq!(
            (&metadata("kubeslice-demo")["labels"]["tier"], &metadata("kubeslice-system")["annotations"]["owner"]),
            (&json!("1"), &json!("gpu team"))
        );
        // The worker module also declares this namespace.
        assert_eq!(metadata("spire")["labels"]["application"], "spire");
        let pods = cluster.list("v1", "Pod", None);
        assert!(
            !pods.is_empty()
                && pods
                    .iter()
                    .all(|it| it["spec"]["containers"][0]["image"].as_str().unwrap().starts_with("m.invalid/demo/"))
        );
    }
    project.destroy();
    assert!(
        ["hub", "west"]
            .iter()
            .all(|name| project.cluster(name).get("v1", "Namespace", None, "kubeslice-demo").is_none())
    );
}
