//! Tests of what ships with the binary: shell completions, man pages, colour handling and the release workflow.

use std::path::Path;

use super::demo;
use crate::support::{Project, TestTool};

#[test]
fn bash_completes_commands_and_their_flags() {
    let project = Project::new();
    project.write("egs.bash", &project.egs("completions bash").run().assert_success().stdout);
    let complete = |words: &str, position: usize| {
        let script = format!(
            "source egs.bash; COMP_WORDS=({words}) COMP_CWORD={position}; _egs egs ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[@]}}"
        );
        project.program("bash", &format!("-c '{script}'")).run().assert_success().stdout
    };
    assert_eq!([complete("egs pref", 1), complete("egs images --pu", 2)], ["preflight\n", "--push\n"]);
    project.egs("completions zsh").run().assert_success().assert_stdout("#compdef egs");
}

#[test]
fn the_man_pages_and_the_help_have_examples() {
    let project = Project::new();
    project.egs("man").run().assert_success().assert_stdout(".TH egs 1").assert_stdout("egs init demo");
    project.egs("man --out man1").run().assert_success();
    assert!(
        project.read("man1/egs-images.1").contains("password\\-stdin") && project.path("man1/egs-state-rm.1").exists()
    );
    project.egs("token --help").run().assert_success().assert_stdout("Examples:\n  # ");
}

#[test]
fn no_color_turns_colour_off_on_a_terminal() {
    let project = demo(Project::new());
    project.replace("egs.yaml", "type: ui", "type: iu");
    for arguments in ["validate", "--help"] {
        let on_a_terminal = || {
            project
                .program("script", &format!("-qc '{} {arguments}' /dev/null", env!("CARGO_BIN_EXE_egs")))
                .env("TERM", "xterm")
        };
        on_a_terminal().run().assert_stdout("\x1b[");
        on_a_terminal().env("NO_COLOR", "1").run().assert_never_shows("\x1b[");
    }
}

#[test]
fn actionlint_finds_nothing_in_the_release_workflow() {
    let project = Project::new();
    project.put_on_path(&TestTool::Shellcheck.path());
    let workflow = Path::new(env!("CARGO_MANIFEST_DIR")).join("../.github/workflows/release.yml");
    project
        .program(TestTool::Actionlint.path(), &shell_words::quote(workflow.to_str().unwrap()))
        .run()
        .assert_success();
}
