//! Tests of the `arena` module, which installs Kubeflow Arena's operators and its command-line client.

use serde_json::{Value, json};

use super::{Example, copy, names, with};
use crate::support::{Project, files};

const CRD_API: &str = "apiextensions.k8s.io/v1";

fn account(namespace: &str, name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": namespace}})
}

#[test]
fn arena_skips_operators_that_the_cluster_already_has_and_says_why() {
    let example = Example::start("arena");
    let (project, hub) = (&example.project, example.project.cluster("hub"));
    let operators = || names(hub.list("apps/v1", "Deployment", Some("arena-system")));
    let definition = |name| hub.get(CRD_API, "CustomResourceDefinition", None, name).unwrap();
    example.converge();
    assert_eq!((operators().len(), example.output("skipped")), (7, json!([])));
    assert!(!project.path("client").exists(), "the sandbox has written to this machine");

    // The CRDs of Arena's own operators are upgraded with the chart. Those of a third party's operator are not.
    hub.apply(account("default", "mpi-operator"));
    hub.apply(account("default", "kubedl"));
    project.egs("plan --sandbox --detailed-exitcode").run().assert_success().assert_stderr("Arena's mpi runs");
    example.with(|with| with["values"] = json!({"mpi": {"enabled": false}}));
    project.replace("arena-installer/arena-artifacts/crds/all.yaml", "plural: ", "categories: [arena], plural: ");
    assert!(example.converge().contains("mpi and its CRDs are left out, since the cluster has the account default/"));
    let categories = ["tfjobs.kubeflow.org", "mpijobs.kubeflow.org"]
        .map(|name| definition(name)["spec"]["names"]["categories"].clone());
    assert_eq!((operators().len(), categories), (6, [json!(["arena"]), Value::Null]));

    project.destroy();
    let node = hub.list("v1", "Node", None).remove(0);
    hub.edit("test", &node, json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}));
    example.with(|with| with["binary_on_masters"] = json!(true));
    example.converge();
    assert_eq!(example.output("skipped"), json!(["tf", "pytorch", "mpi", "et", "cron"]));
    assert_eq!(operators(), ["elastic-job-supervisor", "tf-job-dashboard"]);
    assert_eq!(hub.get("v1", "ConfigMap", Some("arena-system"), "binary-installer").unwrap()["data"]["masters"], "1");

    ["mpi-operator", "kubedl"].into_iter().for_each(|name| hub.delete("v1", "ServiceAccount", Some("default"), name));
    example.converge();
    example.destroy(&["CustomResourceDefinition", "APIService"]);

    let mut old = definition("tfjobs.kubeflow.org");
    let mut versions = [old["spec"]["versions"][0].take(), Value::Null];
    (versions[1], versions[0]["storage"]) = (versions[0].clone(), json!(false));
    versions[1]["name"] = json!("v1alpha2");
    hub.edit("test", &old, json!({"spec": {"versions": versions}}));
    project.egs("plan --sandbox").run().assert_failure().assert_stderr("stores v1alpha2").assert_stderr("egs.yaml:");
}

#[test]
fn the_client_alone_needs_no_cluster_and_its_options_change_only_its_charts() {
    let project = copy("arena", Project::new());
    project.edit("egs.yaml", |config| config["clusters"] = json!({}));
    with(&project, |with| with["operators"] = json!(false));
    project.apply();
    project.plan().assert_empty();
    project.program(project.path("client/bin/arena-rbg"), "").run().assert_stdout("kubectl-rbg");
    assert!(project.path("client/charts/arena-artifacts/Chart.yaml").exists());

    let values = |options: Value| {
        with(&project, |with| with.as_object_mut().unwrap().extend(options.as_object().unwrap().clone()));
        assert_eq!(project.plan().actions(), ["update arena/job-charts"]);
        project.apply();
        serde_yaml::from_str::<Value>(&project.read("client/charts/tfjob/values.yaml")).unwrap()
    };
    let all =
        json!({"rdma": true, "load_balancer": true, "docker_registry": "r.invalid", "registry_repo_namespace": "$1"});
    let expected = json!({"useHostNetwork": true, "enableRDMA": true, "privileged": false, "serviceType": "LoadBalancer", "image": "r.invalid/$1/train:1"});
    assert_eq!(values(all), expected);
    assert_eq!(values(json!({"region_id": "near.invalid"}))["image"], "near.invalid/$1/train:1");

    project.write("client/charts/mine.txt", "");
    project.destroy();
    assert_eq!(files(&project.path("client")), [project.path("client/charts/mine.txt")]);
}
