//! This module takes a guide's steps as a reader does, in one terminal.

use std::path::Path;

use egs_providers::tools::Tool;

use super::steps::{Command, Step, missing_line, steps};
use crate::support::{Project, program};

/// Each command has a Bash of its own, so that its exit code can be checked. This script carries the exported variables
/// and the working folder from one to the next.
const SCRIPT: &str = r#"
exec 2>&1
set -o pipefail
if [ -e "$HOME/variables" ]; then . "$HOME/variables"; cd "$PWD"; fi
eval "$1"
code=$?
export -p > "$HOME/variables"
pwd > "$HOME/folder"
exit $code
"#;

/// Takes every step of a guide, in an empty folder.
pub fn follow(guide: &str) {
    let mut project = Project::with_own_sandbox();
    project.set_env("HELMFILE_UPGRADE_NOTICE_DISABLED", "1");
    project.put_on_path(Path::new(env!("CARGO_BIN_EXE_egs")));
    [Tool::Helmfile, Tool::Kustomize].into_iter().for_each(|tool| project.put_on_path(&program(tool)));
    project.write("../home/.gitconfig", "[user]\nname = test\nemail = test@example.com\n");
    project.write("../home/folder", ".");
    let in_working_folder = |path: &str| format!("{}/{path}", project.read("../home/folder").trim_end());

    let (mut output, mut has_checked_output) = (String::new(), false);
    for step in steps(guide) {
        match step {
            Step::Write { path, text } => project.write(&in_working_folder(&path), &text),
            Step::Edit { path, old, new } => edit(&project, &in_working_folder(&path), &old, &new),
            Step::Run(commands) => output = commands.iter().map(|command| run(&project, command)).collect(),
            Step::Parse(commands) => {
                commands.iter().for_each(|command| parse(&project, command));
                output.clear();
            }
            Step::Expect(quote) => {
                let missing = missing_line(&quote, &output);
                assert_eq!(missing, None, "the guide quotes a line that is not in this output:\n{output}");
                has_checked_output = true;
            }
        }
    }
    assert!(has_checked_output, "the guide quotes no output");
}

fn edit(project: &Project, path: &str, old: &str, new: &str) {
    // The line breaks make only whole lines match.
    let (old, new) = (format!("\n{old}"), format!("\n{new}"));
    assert_eq!(project.read(path).matches(&old).count(), 1, "{path} should have these lines once:{old}");
    project.replace(path, &old, &new);
}

/// Runs a command, answers `yes` if it asks, and returns both of its streams.
fn run(project: &Project, command: &Command) -> String {
    let arguments = shell_words::join(["-c", SCRIPT, "bash", &command.line]);
    project.program("bash", &arguments).typing("yes\n").run().assert_code(command.exit_code).stdout
}

/// Checks a command's syntax without running it. If it calls egs, its subcommand and flags must exist.
pub fn parse(project: &Project, command: &Command) {
    project.program("bash", &shell_words::join(["-n", "-c", &command.line])).run().assert_success();
    if let Some(rest) = command.line.strip_prefix("egs ") {
        let arguments = rest.split(['<', '>', '|', '#']).next().unwrap();
        // egs reads its arguments in order, so it refuses a wrong one before it sees `--help`.
        project.egs(&format!("{arguments} --help")).run().assert_success();
    }
}

#[test]
#[should_panic(expected = "unexpected argument '--pull'")]
fn a_command_that_is_only_parsed_cannot_have_an_unknown_flag() {
    parse(&Project::new(), &Command { line: "egs images --pull a < b".into(), exit_code: 0 });
}

#[test]
#[should_panic(expected = "expected exit code 0")]
fn a_failing_command_fails_its_guide() {
    follow("```sh\nfalse | true\necho done\n```\n```text\ndone\n```\n");
}
