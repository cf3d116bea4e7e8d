//! Tests of `init --from-cluster`.

use crate::support::{Plan, Project};
use crate::types::chart_sources::publish;
use crate::types::server::Server;
use crate::types::write_chart;

#[test]
fn live_releases_give_a_config_whose_first_plan_only_adopts() {
    let (mut project, server) = (Project::with_own_sandbox(), Server::start(None));
    project.config("");
    project.egs("sandbox up").run().assert_success();
    project.set_env("KUBECONFIG", project.sandbox_kubeconfig());
    let helm = |arguments: &str| project.cluster("hub").helm(arguments).run().assert_success().stdout;
    publish(&project, &server, "1.0.0");
    helm(&format!("repo add known http://{}", server.address));
    helm("install cache known/echo --namespace one --create-namespace --set size=2,password=first-hunter2");
    let secret =
        "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {file: word is {{ .Values.word }}}\n";
    write_chart(&project, "own", "3.0.0", secret);
    helm("install cache ./own --namespace two --create-namespace --set word=second-hunter2");
    helm("create web");
    helm("install web ./web --set replicaCount=2");

    project.egs("init --from-cluster hub -f new/egs.yaml").run().assert_success().assert_never_shows("hunter2");
    let config = project.read("new/egs.yaml");
    assert!(!config.contains("hunter2") && config.contains(&server.address), "{config}");
    let plan = Plan { json: project.egs("plan -f new/egs.yaml --format json").run().assert_success().json() };
    assert_eq!(plan.actions(), ["adopt cache", "adopt cache-2", "adopt web"]);
    assert_eq!(plan.all_objects().filter(|object| object["action"] != "adopt").count(), 0, "{:#}", plan.json);
    project.egs("apply --auto-approve -f new/egs.yaml").run().assert_success();
    assert_eq!(helm("list --all-namespaces --output json").matches(r#""revision":"1""#).count(), 3);
    project.egs("init --from-cluster hub -f again/egs.yaml").run().assert_failure().assert_stderr("free to adopt");
}
