//! Tests of how errors in a config are reported.

use crate::support::Project;

#[test]
fn all_errors_are_reported_at_once_with_their_lines_and_suggestions() {
    let project = Project::new();
    project.config(
        "resources:
  one: {type: namespace, cluster: hub, lables: {}}
  two: {type: namespace, cluster: hub, needs: [onr]}",
    );
    let outcome = project
        .egs("validate")
        .run()
        .assert_failure()
        .assert_stderr("egs.yaml:5:40")
        .assert_stderr("one: {type: namespace, cluster: hub, lables: {}}")
        .assert_stderr("did you mean `labels`?")
        .assert_stderr("egs.yaml:6:")
        .assert_stderr("did you mean `one`?");
    assert_eq!(outcome.stdout, "");
}

#[test]
fn a_source_snippet_does_not_leak_a_password_or_neighbouring_lines() {
    let project = Project::new();
    project.config(
        "vars:
  before: neighbour-above
resources: {pull: {type: pull_secret, cluster: hub, namespaces: [a], registry: r, username: u, pasword: hunter2}}
outputs: {after: neighbour-below}",
    );
    let outcome = project.egs("validate").run().assert_failure().assert_stderr("did you mean `password`?");
    outcome.assert_never_shows("hunter2").assert_never_shows("neighbour");
}

#[test]
fn a_syntax_error_at_the_end_of_the_file_has_a_location() {
    let project = Project::new();
    for text in ["version: 1\nname: [", "version: 1\r\nname: [\r\n", ""] {
        project.write("egs.yaml", text);
        project.egs("validate").run().assert_failure().assert_stderr("egs.yaml:").assert_never_shows("OutOfBounds");
    }
}

#[test]
fn control_characters_are_escaped() {
    let project = Project::new();
    project.config("\"key\\e[2J\": 1 # \u{202e}");
    let outcome = project.egs("validate").run().assert_failure().assert_stderr(r"`key\u{1b}[2J`");
    outcome.assert_never_shows("\u{1b}").assert_never_shows("\u{202e}");
}

#[test]
fn colour_is_for_terminals_unless_it_is_forced() {
    let project = Project::new();
    project.config("typo: 1");
    project.egs("validate").run().assert_failure().assert_never_shows("\u{1b}");
    project.egs("validate").env("CLICOLOR_FORCE", "1").run().assert_failure().assert_stderr("\u{1b}[");
}
