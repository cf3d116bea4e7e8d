//! Tests of how egs connects to the config's clusters and verifies their identity. The stack record is a Secret with
//! which egs marks a cluster as used by a stack.

use serde_json::json;

use super::{resources, with_namespace, write_chart};
use crate::support::Project;

#[test]
fn helm_goes_to_the_named_cluster_whatever_the_environment_says() {
    let mut project = Project::on_shared_clusters();
    project.set_env("HELM_KUBECONTEXT", "hub");
    project.set_env("HELM_KUBETOKEN", "wrong");
    write_chart(&project, "echo", "1.0.0", "");
    project.config("resources: {$NAME: {type: chart, cluster: west, chart: ./echo}}");
    project.apply();
    let has_it = |cluster| project.cluster(cluster).get("v1", "ConfigMap", Some("default"), project.name()).is_some();
    assert_eq!((has_it("hub"), has_it("west")), (false, true));
}

#[test]
fn the_stack_record_guards_against_lost_state_and_a_swapped_context() {
    let project = with_namespace();
    resources(
        &project,
        "",
        &["m: {type: manifest, namespace: $NAME, objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]}"],
    );
    let record =
        || project.cluster("hub").get("v1", "Secret", Some("kube-system"), &format!("egs-stack-{}", project.name()));
    project.plan();
    assert!(record().is_none());
    project.apply();
    project.egs("plan --context hub=west").run().assert_failure().assert_stderr("leads to another cluster");

    std::fs::remove_dir_all(project.path(".egs")).unwrap();
    project.egs("plan").run().assert_failure().assert_stderr("--adopt");
    assert_eq!(project.plan_with("--adopt").actions(), ["adopt m"]);
    project.apply_with("--adopt");
    project.plan().assert_empty();
    project.destroy();
    assert!(record().is_none());
}

#[test]
fn an_unusable_kubeconfig_is_explained_without_quoting_it() {
    let project = Project::new();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let kubeconfig = json!({"clusters": [{"name": "c", "cluster": {"server": format!("http://{closed}")}}], "users": [{"name": "u", "user": {"token": "user-token"}}],
                            "contexts": [{"name": "prod", "context": {"cluster": "c", "user": "u"}}]});
    project.write("good", &kubeconfig.to_string());
    project.write("bad", "users: [{name: u, user: {token: user-token}\nclusters: 3");
    let cases = [
        ("{kubeconfig: good}", "cannot reach the API server"),
        ("{kubeconfig: good, context: prdo}", "did you mean `prod`?"),
        ("{kubeconfig: bad}", "is not a valid kubeconfig"),
        ("{kubeconfig: absent}", "cannot read"),
        ("{}", "there is no kubeconfig at"),
    ];
    for (cluster, expected) in cases {
        project.write(
            "egs.yaml",
            &format!("version: 1\nname: a\nclusters: {{hub: {cluster}}}\nresources: {{ns: {{type: namespace}}}}"),
        );
        project.egs("plan").run().assert_failure().assert_stderr(expected).assert_never_shows("user-token");
    }
}
