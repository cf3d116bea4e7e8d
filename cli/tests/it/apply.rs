//! Tests of `egs apply` and `egs destroy`: approval, the data loss guard, `--target` and the closing summary.

use std::fs;

use crate::support::{HelmMajor, Project};

const NAMESPACE: &str = "resources: {apps: {type: namespace, cluster: hub, name: $NAME}}";

fn has_namespace(project: &Project, cluster: &str) -> bool {
    project.cluster(cluster).get("v1", "Namespace", None, project.name()).is_some()
}

#[test]
fn apply_without_a_terminal_fails_and_suggests_auto_approve() {
    let project = Project::on_shared_clusters();
    project.config(NAMESPACE);
    let piped_yes = |command| project.egs(command).stdin("yes\n").run().assert_failure();
    piped_yes("apply").assert_stdout("1 to create").assert_stderr("pass --auto-approve");
    assert!(!has_namespace(&project, "hub"));
    project.apply();
    piped_yes("destroy").assert_stdout("1 to delete").assert_stderr("pass --auto-approve");
    project.plan().assert_empty();
}

#[test]
fn on_a_terminal_only_a_yes_approves() {
    let project = Project::on_shared_clusters();
    project.config(NAMESPACE);
    for keys in ["no\n", "\n", "\u{4}"] {
        project.egs("apply").typing(keys).run().assert_failure().assert_stderr("not approved");
    }
    assert!(!has_namespace(&project, "hub"));
    let outcome = project.egs("apply").typing("yes\n").run().assert_success();
    outcome.assert_stderr("apps on hub: created after").assert_stdout("Apply complete").assert_never_shows("\u{1b}");
    assert!(has_namespace(&project, "hub"));
}

#[test]
fn an_empty_plan_needs_no_approval_and_still_stores_outputs_and_protection() {
    let project = Project::on_shared_clusters();
    project.config(NAMESPACE);
    project.apply();
    project.config(&format!("{}\noutputs: {{answer: 42}}", NAMESPACE.replace("hub", "hub, protect: true")));
    project.egs("apply").run().assert_success().assert_stdout("No changes").assert_stdout("answer = 42");
    project.config("");
    project.egs("destroy --auto-approve").run().assert_failure().assert_stderr("apps is protected");
}

#[test]
fn data_loss_is_shown_first_and_blocks_the_apply_until_allowed() {
    let project = Project::on_shared_clusters();
    project.config(NAMESPACE);
    project.apply();
    project.config("resources: {other: {type: namespace, cluster: west, name: $NAME}}");
    assert_eq!(project.plan().change("apps")["data_loss"], true);

    let refused = project.egs("apply --auto-approve").run().assert_failure().assert_stderr("pass --allow-data-loss");
    assert!(refused.stdout.starts_with("Data loss"), "{}", refused.stdout);
    assert_eq!(project.plan().actions(), ["create other", "delete apps"]);

    project.apply_with("--allow-data-loss").assert_stdout("1 created, 1 deleted.");
    assert_eq!([has_namespace(&project, "hub"), has_namespace(&project, "west")], [false, true]);
}

#[test]
fn destroy_shows_data_loss_and_needs_neither_allow_data_loss_nor_the_charts() {
    let project = Project::on_shared_clusters();
    project.use_helm(HelmMajor::Four);
    project.write("chart/Chart.yaml", "{apiVersion: v2, name: empty, version: 1.0.0}");
    project.write("chart/templates/map.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: map}");
    project.config("resources: {app: {type: chart, cluster: hub, namespace: $NAME, chart: ./chart}}");
    project.apply();
    let hub = project.cluster("hub");
    hub.helm("version --short").run().assert_stdout("v4.");
    assert_eq!(hub.helm("list --namespace $NAME --short").run().assert_success().stdout, "app\n");

    fs::remove_dir_all(project.path("chart")).unwrap();
    assert_eq!(project.plan_with("--destroy").change("app")["action"], "delete");
    project.destroy().assert_stdout("Data loss").assert_stdout("Destroy complete");
    assert!(!has_namespace(&project, "hub"));
    project.egs("destroy").run().assert_success().assert_stdout("nothing of");
}

#[test]
fn target_includes_dependencies_on_apply_and_dependents_on_destroy() {
    let project = Project::on_shared_clusters();
    project.config(
        "resources:
  base:  {type: command, cluster: hub, run: [touch, base], destroy: [rm, base]}
  top:   {type: command, cluster: hub, run: [touch, top], destroy: [rm, top], needs: [base]}
  aside: {type: command, cluster: hub, run: [touch, aside], destroy: [rm, aside]}",
    );
    let present = || ["base", "top", "aside"].map(|file| project.path(file).exists());
    project.egs("apply --target tpo").run().assert_failure().assert_stderr("did you mean `top`?");
    project.apply_with("--target top").assert_stdout("Limited by --target to top.");
    assert_eq!(present(), [true, true, false]);
    project.apply();
    project.egs("destroy --auto-approve --target base").run().assert_success();
    assert_eq!(present(), [false, false, true]);
}

#[test]
fn the_summary_lists_done_failed_and_held_back_resources() {
    let project = Project::on_shared_clusters();
    project.config(
        r#"resources:
  fine:   {type: command, cluster: hub, run: ["true"]}
  broken: {type: command, cluster: hub, run: [sh, -c, 'printf "out of \033[2Jluck" >&2; exit 3']}
  after:  {type: command, cluster: hub, run: [touch, after], needs: [broken]}"#,
    );
    let outcome = project.egs("apply --auto-approve").run().assert_failure();
    outcome
        .assert_stdout("1 done, 1 failed, 1 held back.\n  done       fine\n  failed     broken\n  held back  after\n")
        .assert_stderr("luck")
        .assert_never_shows("\u{1b}");
    assert!(!project.path("after").exists());
}

#[test]
fn lost_state_is_an_error_until_the_stack_is_adopted() {
    let project = Project::on_shared_clusters();
    project.config(NAMESPACE);
    project.apply();
    assert_eq!(project.read(".egs/.gitignore"), "*\n");
    fs::remove_dir_all(project.path(".egs").join(project.name())).unwrap();
    project.egs("apply --auto-approve").run().assert_failure().assert_stderr("--adopt");
    project.plan_with("--adopt");
    project.apply_with("--adopt");
    project.plan().assert_empty();
}

#[test]
fn an_empty_gitignore_is_rewritten_and_an_edited_one_is_kept() {
    let project = Project::new();
    project.write("egs.yaml", "version: 1\nname: local\nresources: {c: {type: command, run: ['true']}}");
    for (found, expected) in [("", "*\n"), ("lock\n", "lock\n")] {
        project.write(".egs/.gitignore", found);
        project.apply();
        assert_eq!(project.read(".egs/.gitignore"), expected);
    }
}
