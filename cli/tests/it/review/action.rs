//! Tests of the GitHub action. Its steps run with the real `gh` against a fake GitHub API, and actionlint and
//! ShellCheck check its files.

use std::fs;

use serde_json::json;

use super::runner::{Job, Runner, action};
use super::{SMALL, in_repository, size_on_the_cluster};
use crate::support::{Project, TestTool, files};
use crate::types::{config_map, with_namespace};

fn installed() -> Project {
    let project = with_namespace();
    project.config(SMALL);
    project.apply();
    project.branch_off();
    project
}

fn push(project: &Project, runner: &Runner, size: u8) {
    project.config(&SMALL.replace("'1'", &format!("'{size}'")));
    runner.forge.pull().head = project.commit();
}

fn plan(runner: &mut Runner) -> Job {
    runner.run("pull_request", &[("command", "plan"), ("id", "prod")])
}

fn merge(project: &Project, runner: &mut Runner) -> Job {
    runner.forge.pull().merged_as = Some(project.commit());
    runner.run("push", &[("command", "apply"), ("id", "prod")])
}

#[test]
fn each_stack_keeps_one_comment_and_the_merge_applies_it() {
    let project = installed();
    let mut runner = Runner::new(&project);
    let forged = format!("<!-- egs prod {0} 1 {0} -->", "0".repeat(64));
    runner.forge.pull().comments = vec![("visitor".into(), forged.clone()); 3];
    project.write(
        "other.yaml",
        "version: 1\nname: other\nvars: {a: x}\nresources: {c: {type: command, run: [echo, '${{ vars.a }}']}}",
    );
    push(&project, &runner, 2);
    assert!(plan(&mut runner).assert(true, "1 to update").summary.starts_with("### Plan for"));
    let other = [("command", "plan"), ("config", "other.yaml"), ("args", "--var 'a=$(touch ran) ##[error]'")];
    assert_eq!(runner.run("pull_request", &other).assert(true, "##[error]").commands(), [""; 0]);
    push(&project, &runner, 3);
    plan(&mut runner).assert(true, "");

    let comments = runner.forge.own_comments();
    assert!(
        comments.len() == 2 && comments[0].contains("+     '3'") && comments[1].contains("$(touch ran)"),
        "{comments:?}"
    );
    assert!(fs::read_to_string(runner.artifact(3, "egs-plan-prod/plan.html")).unwrap().starts_with("<!doctype html>"));
    runner.forge.pull().comments.push(("visitor".into(), forged));
    assert!(merge(&project, &mut runner).assert(true, "Apply complete").summary.starts_with("### Applied"));
    assert_eq!((size_on_the_cluster(&project).as_str(), project.path("ran").exists()), ("3", false));
}

#[test]
fn all_environments_share_one_comment() {
    let project = Project::new();
    project.config(&format!("environments: {{dev: {{}}, prod: {{}}}}\n{SMALL}"));
    project.branch_off();
    let mut runner = Runner::new(&project);
    project.replace("egs.yaml", "'1'", "'2'");
    runner.forge.pull().head = project.commit();
    runner
        .run("pull_request", &[("command", "plan"), ("base", "main"), ("args", "--all-envs")])
        .assert(true, "2 to update");
    let comments = runner.forge.own_comments();
    assert!(comments.len() == 1 && comments[0].contains("`dev/") && comments[0].contains("`prod/"), "{comments:?}");
}

#[test]
fn a_plan_that_is_no_longer_the_reviewed_one_is_refused() {
    let project = installed();
    let mut runner = Runner::new(&project);
    push(&project, &runner, 2);
    merge(&project, &mut runner).assert(false, "has no plan for this stack");
    push(&project, &runner, 2);
    plan(&mut runner).assert(true, "");
    push(&project, &runner, 3);
    merge(&project, &mut runner).assert(false, "not that of its last commit");

    push(&project, &runner, 1);
    plan(&mut runner).assert(true, "");
    let withdrawn = runner.forge.own_comments();
    assert!(withdrawn.len() == 1 && withdrawn[0].contains("### No changes"), "{withdrawn:?}");
    // The run for an earlier commit finishes last.
    project.git("checkout --quiet HEAD~2");
    plan(&mut runner).assert(true, "later commit");
    assert_eq!(runner.forge.own_comments(), withdrawn);

    push(&project, &runner, 4);
    plan(&mut runner).assert(true, "");
    let artifact = runner.artifact(runner.runs, "egs-plan-prod/egs.plan");
    project.config(&SMALL.replace("'1'", "'5'"));
    merge(&project, &mut runner).assert(false, "the plan is out of date");
    project.egs(&format!("plan --out {}", artifact.display())).run().assert_success();
    merge(&project, &mut runner).assert(false, "not the plan that the comment shows");
    runner.forge.pull().runs.values_mut().for_each(String::clear);
    merge(&project, &mut runner).assert(false, "a run of another commit");
    assert_eq!(size_on_the_cluster(&project), "1");

    runner.run("workflow_dispatch", &[("command", "plan")]).assert(true, "");
    runner.next_job("workflow_dispatch", &[("command", "apply"), ("plan-from", "this-run")]).assert(true, "");
    assert_eq!(size_on_the_cluster(&project), "5");
    project.commit();
    runner.run("push", &[("command", "apply")]).assert(true, "No changes");
}

#[test]
fn a_config_error_is_an_annotation_on_its_line_and_replaces_the_comment() {
    let project = installed();
    let mut runner = Runner::new(&project);
    push(&project, &runner, 2);
    plan(&mut runner).assert(true, "");
    project.replace("egs.yaml", "cluster: hub", "cluster: hbu");
    runner.forge.pull().head = project.commit();
    let annotation = "::error file=egs.yaml,line=7,col=14,title=egs::unknown cluster `hbu`%0Adid you mean `hub`?";
    assert_eq!(plan(&mut runner).assert(false, "").commands(), [annotation]);
    let comments = runner.forge.own_comments();
    assert!(comments.len() == 1 && comments[0].contains("none -->\n### The plan failed\n\n    "), "{comments:?}");
    project.egs("validate").env("GITHUB_ACTIONS", "true").run().assert_stderr(annotation);
}

#[test]
fn a_fork_gets_an_offline_plan_that_cannot_be_applied_and_drift_fails_the_job() {
    let project = installed();
    let mut runner = Runner::new(&project);
    runner.run("schedule", &[("command", "drift")]).assert(true, "No changes");
    project.cluster("hub").edit("ops", &config_map(&project, "conf").unwrap(), json!({"data": {"size": "9"}}));
    assert!(runner.run("schedule", &[("command", "drift")]).assert(false, "differ").summary.contains("edited by ops"));

    push(&project, &runner, 2);
    let offline = [("command", "plan"), ("id", "prod"), ("base", "main")];
    runner.run("pull_request", &offline).assert(true, "");
    runner.forge.pull().is_from_a_fork = true;
    assert!(runner.run("pull_request", &offline).assert(true, "::notice").summary.contains("offline comparison"));
    plan(&mut runner).assert(false, "pull-requests: write");
    runner.run("pull_request_target", &offline).assert(false, "refuses pull_request_target");
    merge(&project, &mut runner).assert(false, "was offline");
    assert_eq!(size_on_the_cluster(&project), "9");
}

#[test]
fn actionlint_and_shellcheck_find_nothing() {
    let project = Project::new();
    project.put_on_path(&TestTool::Shellcheck.path());
    project.git("init --quiet");
    fs::copy(in_repository("action.yml"), project.path("action.yml")).unwrap();
    for name in ["plan", "apply", "drift"] {
        let text = fs::read_to_string(in_repository(&format!("fixtures/ci/{name}.yml"))).unwrap();
        project.write(&format!(".github/workflows/{name}.yml"), &text.replace("OWNER/egs@main", "./"));
    }
    // actionlint checks only the steps of workflows, so wrap the action's steps in a workflow.
    let action = action();
    let inputs = action["inputs"].as_object().unwrap().keys().map(|name| (name.clone(), json!({"type": "string"})));
    let jobs = json!({"steps": {"runs-on": "ubuntu-latest", "steps": action["runs"]["steps"]}});
    let workflow = json!({"on": {"workflow_call": {"inputs": serde_json::Map::from_iter(inputs)}}, "jobs": jobs});
    project.write(".github/workflows/steps.yml", &serde_yaml::to_string(&workflow).unwrap());
    let lint = || project.program(TestTool::Actionlint.path(), "").run();
    lint().assert_success();
    project.replace(".github/workflows/drift.yml", "command:", "commando:");
    lint().assert_failure().assert_stdout("commando");

    let scripts = files(&in_repository(".github/action")).into_iter().map(|file| file.display().to_string());
    project.program("shellcheck", &format!("--external-sources {}", shell_words::join(scripts))).run().assert_success();
}
