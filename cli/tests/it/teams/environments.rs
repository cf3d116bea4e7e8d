//! Tests of `environments`, `include`, `--all-envs`, and the merging of vars.

use egs_providers::tools::Tool;
use serde_json::json;

use super::{assert_refused, echoed, only, rendered};
use crate::support::{Project, program};
use crate::types::{config_map, with_namespace, write_chart};

fn example(project: Project) -> Project {
    project.copy_fixture("environments");
    project.put_on_path(&program(Tool::Kustomize));
    project
}

#[test]
fn each_environment_of_the_example_has_its_own_values_clusters_and_state() {
    let project = example(Project::with_own_sandbox());
    project.egs("validate --all-envs").run().assert_success().assert_stdout("gpu-dev").assert_stdout("gpu-prod has");
    let summary = |flags| {
        let objects = rendered(&project, flags);
        let (spec, quota) = (&only(&objects, "Deployment")["spec"], only(&objects, "ResourceQuota"));
        let container = &spec["template"]["spec"]["containers"][0];
        json!([
            spec["replicas"],
            container["image"],
            container["args"],
            quota["spec"]["hard"]["requests.nvidia.com/gpu"]
        ])
    };
    let staging = json!([1, "registry.example.com/queue:1.1", ["--log-level=info", "--region=none"], "2"]);
    assert_eq!(summary("-e staging"), staging);
    let prod = json!([3, "registry.example.com/queue:1.0", ["--log-level=warn", "--region=west"], "64"]);
    assert_eq!(summary("-e prod --cluster west"), prod);

    project.apply_with("-e dev");
    project.plan_with("-e dev").assert_empty();
    project.egs("state list --sandbox -e prod").run().assert_success().assert_stderr("no state for gpu-prod");
    project.egs("sandbox down").run().assert_success().assert_stderr("has stopped");
    project.egs("sandbox env -e dev").run().assert_failure();
}

#[test]
fn one_comment_covers_every_environment_that_a_branch_changes() {
    let project = example(Project::new());
    project.branch_off();
    project.replace("values/queue.yaml", "info", "error");
    let plan = project.plan_with("--base main --all-envs");
    let changed = plan.json["changes"].as_array().unwrap().iter().map(|it| [&it["environment"], &it["address"]]);
    assert_eq!(json!(Vec::from_iter(changed)), json!([["dev", "queue[main]"], ["staging", "queue[main]"]]));
    project.egs("plan --base main --all-envs --out saved").run().assert_success();
    let comment = project.egs("show saved --format markdown").run().assert_success();
    assert_eq!(comment.stdout.matches("### Plan for").count(), 1);
    comment
        .assert_stdout("`gpu`: 2 to update")
        .assert_stdout("`dev/queue[main]`")
        .assert_stdout("`staging/queue[main]`");

    project.plan_with("--base main --all-envs --cluster east").assert_empty();
    project.egs("plan --base main --all-envs --cluster north").run().assert_failure().assert_stderr("unknown cluster");
    project.replace("egs.yaml", "  staging:", "  test:");
    let renamed = project.egs("plan --base main --all-envs").run().assert_success();
    renamed.assert_stderr("`staging` is no longer in the config").assert_stderr("gpu-test is not in main");
}

#[test]
fn one_environment_is_never_applied_to_the_clusters_or_the_plan_of_another() {
    let project = with_namespace();
    let object = "{apiVersion: v1, kind: ConfigMap, metadata: {name: '${{ env }}'}}";
    let environments = "{dev: {clusters: {main: {context: west}}}, prod: {clusters: {main: {context: hub}}}}";
    let resources = format!("{{app: {{type: manifest, namespace: $NAME, objects: [{object}]}}}}");
    project
        .write("egs.yaml", &format!("version: 1\nname: $NAME\nenvironments: {environments}\nresources: {resources}"));
    project.egs("plan -e prod --out saved").run().assert_success();
    project.egs("apply saved -e dev").run().assert_failure().assert_stderr("the plan is for the stack");
    project.egs("apply saved").run().assert_success();
    assert!(config_map(&project, "prod").is_some());

    let misdirected = project.egs("apply --auto-approve -e dev --context main=hub").run();
    misdirected.assert_failure().assert_stderr("a cluster of another environment");
    assert!(config_map(&project, "dev").is_none());
    project.write("prod.json", &project.egs("state pull -e prod").run().assert_success().stdout);
    project.egs("state push prod.json -e dev").run().assert_failure().assert_stderr("is the state of the stack");
}

#[test]
fn var_files_merge_deeply_and_expressions_read_files() {
    let project = Project::new();
    write_chart(&project, "echo", "1.0.0", "");
    project.write("ca.txt", "line\n");
    project.write("one.yaml", "ray: {image: {tag: b}, list: [2]}");
    project.write("two.yaml", "ray: {size: 3}");
    project.config(
        "vars: {ray: {image: {name: ray, tag: a}, size: 1, list: [1, 1]}}
resources:
  app:
    type: chart
    cluster: hub
    chart: ./echo
    values: {ray: '${{ vars.ray }}', text: '${{ vars.ray.image | to_yaml }}', ca: '${{ file(\"ca.txt\") }}'}",
    );
    let values = echoed(only(&rendered(&project, "--var-file one.yaml --var-file two.yaml"), "ConfigMap"));
    let ray = json!({"image": {"name": "ray", "tag": "b"}, "size": 3, "list": [2]});
    assert_eq!(values, json!({"ray": ray, "text": "name: ray\ntag: b\n", "ca": "line\n"}));
    project.replace("egs.yaml", "ca.txt", "missing.txt");
    assert_refused(&project, "validate", "egs.yaml:10", "missing.txt");
}

#[test]
fn mistakes_in_environments_and_includes_are_errors_at_their_lines() {
    let project = example(Project::new());
    assert_refused(&project, "validate", "egs.yaml:11", "pass -e with one of: dev, staging, prod");
    assert_refused(&project, "validate -e prd", "egs.yaml:11", "did you mean `prod`");
    project.egs("validate -e prod --all-envs").run().assert_failure().assert_stderr("drop one");
    let cases = [
        ("resources:\n  queue: {type: namespace}", "resources/queue.yaml:2", "already"),
        ("include: [../egs.yaml]", "resources/more.yaml:1", "in a cycle"),
        ("include: [none/*.yaml]", "resources/more.yaml:1", "matches no file"),
        ("clusters: {}", "resources/more.yaml:1", "`clusters`"),
    ];
    for (text, place, message) in cases {
        project.write("resources/more.yaml", text);
        assert_refused(&project, "validate -e dev", place, message);
    }
    project.write("resources/more.yaml", "# nothing yet\n");
    project.replace("egs.yaml", "queue: {replicas: 3}", "qeue: {replicas: 3}");
    assert_refused(&project, "validate -e dev", "egs.yaml:22", "did you mean `queue`");
}
