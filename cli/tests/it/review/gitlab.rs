//! Runs the scripts of the example GitLab CI config against a fake GitLab API.

use serde_json::Value;

use super::forge::{Forge, TOKEN};
use super::{SMALL, in_repository, size_on_the_cluster};
use crate::types::with_namespace;

#[test]
#[ignore = "needs curl and jq; .ci/run installs them, and runs it"]
fn system_the_recipe_keeps_one_note_and_applies_only_that_plan() {
    let (project, forge) = (with_namespace(), Forge::start());
    let recipe: Value =
        serde_yaml::from_slice(&std::fs::read(in_repository("fixtures/ci/gitlab-ci.yml")).unwrap()).unwrap();
    project.put_on_path(env!("CARGO_BIN_EXE_egs").as_ref());
    project.write(".gitignore", "*.plan\nplan.*\nnote.json\n");
    project.config(SMALL);
    project.apply();
    project.branch_off();
    // GitLab gives each job the recipe's own variables, which are text or a mapping with a `value`.
    let defaults: Vec<(&str, &str)> = (recipe["variables"].as_object().unwrap().iter())
        .map(|(name, variable)| (name.as_str(), variable.get("value").unwrap_or(variable).as_str().unwrap()))
        .collect();
    let job = |name: &str, id: &str| {
        let script =
            [&recipe[".egs"]["before_script"][0], &recipe[name]["script"][0]].map(|part| part.as_str().unwrap());
        let (commit, base) = (project.git("rev-parse HEAD"), project.git("rev-parse main"));
        let variables = [
            ("EGS_GITLAB_TOKEN", TOKEN),
            ("CI_API_V4_URL", &forge.url),
            ("CI_PROJECT_ID", "1"),
            ("CI_MERGE_REQUEST_IID", "7"),
            ("CI_MERGE_REQUEST_DIFF_BASE_SHA", &base),
            ("CI_COMMIT_SHA", &commit),
            ("CI_JOB_ID", id),
        ];
        let bash = project.program("bash", &format!("-c {}", shell_words::quote(&script.join("\n"))));
        defaults.iter().chain(&variables).fold(bash, |bash, (name, value)| bash.env(name, value))
    };
    let push = |size: &str| {
        project.config(&SMALL.replace('1', size).replace(&format!("v{size}"), "v1"));
        forge.pull().head = project.commit();
    };
    let plan = |id: &str| {
        job("plan", id).run().assert_success();
        forge.pull().artifacts.insert(id.into(), project.read("egs.plan"));
    };
    let merge = || {
        forge.pull().merged_as = Some(project.commit());
        job("apply", "9").run()
    };
    forge.pull().comments = vec![("visitor".into(), "<!-- egs -->".into()); 3];

    push("2");
    job("plan", "1").env("KUBECONFIG", "").run().assert_success().assert_stdout("offline comparison");
    merge().assert_failure().assert_stderr("no live plan");
    push("3");
    plan("2");
    push("4");
    merge().assert_failure().assert_stderr("no live plan for its last commit");
    job("drift", "3").run().assert_code(2);
    push("5");
    plan("4");
    let notes = forge.own_comments();
    assert!(notes.len() == 1 && notes[0].contains("+     '5'"), "{notes:?}");
    merge().assert_success();
    assert_eq!(size_on_the_cluster(&project), "5");
    project.commit();
    job("apply", "5").run().assert_success().assert_stdout("No changes");
    push("6");
    job("plan-by-hand", "6").run().assert_success();
    job("apply-by-hand", "7").env("EGS_ALLOW_DATA_LOSS", "true").run().assert_success();
    assert_eq!(size_on_the_cluster(&project), "6");
}
