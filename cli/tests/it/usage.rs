//! Arguments, exit codes and streams.

use crate::support::Project;

const NAMESPACES: &str = r#"vars: {teams: [a]}
resources:
  team: {type: namespace, cluster: hub, for_each: "${{ vars.teams }}", name: "${{ each.value }}"}"#;

#[test]
fn a_usage_error_exits_with_1_since_2_means_changes() {
    let project = Project::new();
    project.config("");
    for arguments in [
        "",
        "plna",
        "plan --detailed-exitcode --colour",
        "plan --format xml",
        "plan --var replicas",
        "apply --parallelism 0",
        "sandbox up --pod-delay soon",
        "state",
    ] {
        let outcome = project.egs(arguments).run().assert_failure().assert_stderr("help");
        assert_eq!(outcome.stdout, "", "{arguments}");
    }
}

#[test]
fn help_and_version_are_results() {
    let project = Project::new();
    project.egs("--version").run().assert_success().assert_stdout(env!("CARGO_PKG_VERSION"));
    project.egs("sandbox --help").run().assert_success().assert_stdout("down").assert_never_shows("serve");
}

#[test]
fn the_config_is_the_named_file_or_else_the_first_default() {
    let project = Project::new();
    project.egs("validate").run().assert_failure().assert_stderr("no egs.yaml or egs-installer-config.yaml");
    project.egs("validate -f lost.yaml").run().assert_failure().assert_stderr("cannot read lost.yaml");

    let write = |file, name| project.write(file, &format!("version: 1\nname: {name}\n"));
    write("egs-installer-config.yaml", "second");
    project.egs("validate").run().assert_success().assert_stdout("stack second");
    write("egs.yaml", "first");
    project.egs("validate").run().assert_success().assert_stdout("stack first");
    write("a folder/other.yaml", "named");
    for arguments in ["validate -f 'a folder/other.yaml'", "--input-yaml 'a folder/other.yaml' validate"] {
        project.egs(arguments).run().assert_success().assert_stdout("stack named");
    }
    project.egs("validate -f 'a folder'").run().assert_failure().assert_stderr("-f a folder/egs.yaml");
}

#[test]
fn a_var_wins_over_a_later_file_which_wins_over_an_earlier_one() {
    let project = Project::new();
    project.config(NAMESPACES);
    project.write("two.yaml", "teams: [a, b]");
    project.write("three.json", r#"{"teams": ["a", "b", "c"]}"#);
    for (flags, resources) in [
        ("", "1 resource "),
        ("--var-file two.yaml --var-file three.json", "3 resources"),
        ("--var teams=[a,b,c,d] --var-file two.yaml", "4 resources"),
    ] {
        project.egs(&format!("validate {flags}")).run().assert_success().assert_stdout(resources);
    }
    project.egs("validate --var team=[]").run().assert_failure().assert_stderr("did you mean `teams`?");
}

#[test]
fn a_reader_that_has_left_is_no_failure() {
    let project = Project::new();
    project.config(NAMESPACES);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(project.egs("graph").stdout(writer).run().assert_success().stderr, "");
}

#[cfg(target_os = "linux")]
#[test]
fn a_result_that_cannot_be_written_is_a_failure() {
    let project = Project::new();
    project.config(NAMESPACES);
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    project.egs("graph").stdout(full).run().assert_failure().assert_stderr("cannot write to standard output");
}
