//! If a plan cannot compare a resource with the base branch or the cluster, it names the resource and does not say "No
//! changes".

use super::base::{compare, web, with_chart};
use super::runner::Runner;
use crate::support::Project;
use crate::types::resources;

fn uncompared(json: &serde_json::Value) -> Vec<String> {
    let line =
        |it: &serde_json::Value| format!("{} {}", it["address"].as_str().unwrap(), it["reason"].as_str().unwrap());
    json["uncompared"].as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
fn assert_every_format_names(project: &Project, flags: &str, code: i32, address: &str) {
    for format in ["text", "markdown", "html"] {
        let outcome =
            project.egs(&format!("plan {flags} --detailed-exitcode --format {format}")).run().assert_code(code);
        let verdict = outcome.stdout.lines().find(|line| line.contains("could not be compared"));
        assert!(verdict.is_some_and(|verdict| verdict.contains(address)), "{}", outcome.stdout);
        assert!(!outcome.stdout.to_lowercase().contains("no changes"), "{}", outcome.stdout);
    }
}

#[test]
fn an_offline_plan_names_resources_that_read_a_probe_in_every_format() {
    let project = Project::new();
    let lines = [
        "built: {type: probe, run: [cat, objects.yaml]}",
        "overlay: {type: manifest, yaml: '${{ resources.built.stdout }}'}",
        "unrelated: {type: namespace}",
    ];
    resources(&project, "", &lines);
    project.write("objects.yaml", "one");
    project.branch_off();
    project.write("objects.yaml", "two");
    assert_every_format_names(&project, "--base main", 2, "overlay");
    let json = compare(&project).json;
    assert_eq!((uncompared(&json), &json["complete"]), (vec!["overlay probe".to_owned()], &false.into()));
    project.egs("plan --base main --target unrelated --detailed-exitcode").run().assert_success();

    let mut runner = Runner::new(&project);
    runner.forge.pull().head = project.commit();
    runner.run("pull_request", &[("command", "plan"), ("base", "main")]).assert(true, "");
    let comment = &runner.forge.own_comments()[0];
    assert!(comment.contains("`overlay` could not be compared") && !comment.contains("No changes"), "{comment}");
}

#[test]
fn an_offline_plan_names_resources_with_an_unknown_lookup_condition_secret_or_path() {
    let project = with_chart("");
    let top = "secrets: {a: {file: a}, b: {command: [sops, -d, b]}, same: {file: same}, env: {env: UNSET}}";
    let reads = |key: &str, what: &str| format!("{key}: {{type: command, run: [a], env: {{A: '${{{{ {what} }}}}'}}}}");
    let lines = [
        "p: {type: probe, run: [cat, a]}",
        "look: {type: lookup, api_version: v1, kind: ConfigMap, name: '${{ resources.p.stdout }}'}",
        "live: {type: lookup, path: /version}",
        &reads("through", "resources.look.data.a"),
        "switched: {type: namespace, when: '${{ resources.p.code == 0 }}'}",
        &reads("named", "resources.switched.name"),
        &reads("file", "secrets.a"),
        &reads("decrypted", "secrets.b"),
        &reads("unchanged", "secrets.same ~ secrets.env ~ resources.live.object.major"),
        "path: {type: manifest, file: '${{ resources.live.object.major }}.yaml'}",
        &web("tag: 1"),
    ];
    resources(&project, top, &lines);
    ["a", "b", "same"].iter().for_each(|file| project.write(file, "one"));
    project.branch_off();
    ["a", "b"].iter().for_each(|file| project.write(file, "two"));
    let expected = ["through probe", "switched probe", "file secret", "decrypted secret", "path file"];
    assert_eq!(uncompared(&compare(&project).json), expected);
}

#[test]
fn a_plan_names_the_resources_of_an_unreachable_cluster() {
    let project = Project::on_shared_clusters();
    resources(&project, "", &["far: {type: namespace}"]);
    assert_every_format_names(&project, "--context hub=nowhere", 1, "far");
    let outcome = project.egs("plan --context hub=nowhere --format json").run().assert_failure();
    assert_eq!(uncompared(&serde_json::from_str(&outcome.stdout).unwrap()), ["far unreachable"]);
}
