//! Tests of `forget`, of the flags that select resources, of the commit in the history, and of `init charts`.

use serde_json::json;

use super::assert_refused;
use crate::support::Project;
use crate::survival::namespace;
use crate::types::{config_map, resources, with_namespace, write_chart};

fn map(name: &str, more: &str) -> String {
    let object = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}");
    format!("{name}: {{type: manifest, namespace: $NAME, {more} objects: [{object}]}}")
}

#[test]
fn what_is_forgotten_stays_with_its_namespace_and_loses_its_marks() {
    let project = Project::on_shared_clusters();
    write_chart(&project, "echo", "1.0.0", "");
    resources(&project, "", &["database: {type: chart, namespace: $NAME, chart: ./echo}"]);
    project.branch_off();
    project.apply();
    project.replace("egs.yaml", "\nresources:", "forget: [database]\nresources:");
    assert_refused(&project, "plan", "egs.yaml:4", "is still in the config");
    project.config("forget: [databse]");
    assert_refused(&project, "plan", "egs.yaml:4", "would remove `database`");

    project.config("forget: [database]");
    let expected = ["forget database".to_owned(), format!("forget namespace[hub/{}]", project.name())];
    assert_eq!(project.plan_with("--base main").actions(), expected);
    assert_eq!(project.plan().actions(), expected);
    project.apply();
    project.plan().assert_empty();
    assert!(config_map(&project, "database").is_some());
    assert!(!namespace(&project, "$NAME").unwrap()["metadata"]["labels"].to_string().contains("egs"));

    resources(&project, "", &["database: {type: chart, namespace: $NAME, chart: ./echo}"]);
    project.replace("egs.yaml", &format!("name: {}", project.name()), "name: $NAME-next");
    assert_eq!(project.plan().actions(), ["adopt database"]);
}

#[test]
fn tags_clusters_exclusions_and_wildcards_select_resources() {
    let project = with_namespace();
    resources(
        &project,
        "",
        &[
            &map("ray-a", "tags: [gpu],"),
            &map("ray-b", "needs: [base],"),
            &map("base", ""),
            &map("far", "tags: [gpu],"),
        ],
    );
    project.replace("egs.yaml", "far: {cluster: hub", "far: {cluster: west");
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": project.name()}});
    project.cluster("west").apply(namespace);
    let cases: [(&str, &[&str]); 5] = [
        ("--tag gpu", &["far", "ray-a"]),
        ("--tag gpu --cluster hub", &["ray-a"]),
        ("--target 'ray-*'", &["base", "ray-a", "ray-b"]),
        ("--target 'ray-*' --exclude base", &["ray-a", "ray-b"]),
        ("--exclude 'ray-?' --exclude far", &["base"]),
    ];
    for (flags, expected) in cases {
        let expected = Vec::from_iter(expected.iter().map(|address| format!("create {address}")));
        assert_eq!(project.plan_with(flags).actions(), expected, "{flags}");
    }
    for (flags, message) in [
        ("--tag gpus", "did you mean `gpu`"),
        ("--cluster east", "unknown cluster"),
        ("--exclude 'x*'", "unknown resource"),
    ] {
        project.egs(&format!("plan {flags}")).run().assert_failure().assert_stderr(message);
    }

    project.egs("plan --cluster hub --out saved").run().assert_success().assert_stdout("Limited by --cluster to hub.");
    project.egs("apply saved --tag gpu").run().assert_failure().assert_stderr("not made with this --tag");
    project.egs("apply saved").run().assert_success();
    assert_eq!(project.plan().actions(), ["create far"]);
    assert_eq!(project.plan_with("--destroy --tag gpu").actions(), ["delete ray-a"]);
    assert_eq!(project.plan_with("--destroy --exclude ray-b").actions(), ["delete ray-a"]);
    project.egs("state rm 'ray-*'").run().assert_success().assert_stdout("Forgot ray-a").assert_stdout("Forgot ray-b");
}

#[test]
fn the_history_names_the_commit_of_each_apply() {
    let project = with_namespace();
    resources(&project, "", &[&map("a", "")]);
    project.git("init --quiet");
    let commit = project.commit();
    let latest = || project.egs("state history --format json").run().assert_success().json()[0]["commit"].clone();
    project.apply();
    assert_eq!(latest(), commit);
    resources(&project, "", &[&map("b", "")]);
    project.apply();
    assert_eq!(latest(), format!("{commit}-dirty"));
    project.egs("state history").run().assert_success().assert_stdout(&format!("{}-dirty", &commit[..8]));
}

#[test]
fn the_starter_finds_the_folders_charts_and_its_preflight_does_not_mention_egs() {
    let project = with_namespace();
    write_chart(&project, "deploy/echo", "1.0.0", "");
    project.write("deploy/echo/charts/inner/Chart.yaml", "apiVersion: v2\nname: inner\nversion: 1.0.0\n");
    project.write("deploy/common/Chart.yaml", "apiVersion: v2\nname: common\nversion: 1.0.0\ntype: library\n");
    project.egs("init charts --hub hub --name $NAME --set namespace=$NAME").run().assert_success();
    assert_eq!(project.plan().actions(), ["create echo"]);
    let report = project.egs("preflight").run().assert_success().stdout.to_lowercase();
    assert!(["licence", "gpu", "prometheus", "gateway"].iter().all(|word| !report.contains(word)), "{report}");
}
