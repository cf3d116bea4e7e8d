//! Tests of a local state that is damaged, or was written by a newer egs.

use std::fs;
use std::path::PathBuf;

use crate::support::{Project, files};

const COMMANDS: [&str; 11] = [
    "plan",
    "apply --auto-approve",
    "apply --auto-approve --adopt",
    "destroy --auto-approve",
    "output",
    "state list",
    "state show once",
    "state pull",
    "state mv once twice",
    "state rm once",
    "state push good.json",
];

/// Returns the contents of every file in `.egs/` except the lock, which records its last holder.
fn stored(project: &Project) -> Vec<(Vec<u8>, PathBuf)> {
    let kept = files(&project.path(".egs")).into_iter().filter(|file| !file.ends_with("lock"));
    let mut stored: Vec<_> = kept.map(|file| (fs::read(&file).unwrap(), file)).collect();
    stored.sort();
    stored
}

#[test]
fn no_command_changes_an_unreadable_state_and_the_suggested_recovery_works() {
    let project = Project::new();
    project.config("resources: {once: {type: command, run: [sh, -c, 'echo ran >>runs']}}");
    project.apply();
    let pull = |flags: &str| project.egs(&format!("state pull {flags}")).run().assert_success().stdout;
    project.write("good.json", &pull(""));
    let state = format!(".egs/{}/state.json", project.name());
    let journal = state.replace("state.json", "journal.jsonl");

    for (file, text) in [(&state, &project.read(&state)[..100]), (&journal, "\0\0\0\n")] {
        project.write(file, text);
        let before = stored(&project);
        for command in COMMANDS {
            project.egs(command).run().assert_failure().assert_stderr("is damaged");
        }
        assert_eq!(stored(&project), before);

        let advice = project
            .egs("plan")
            .run()
            .assert_stderr("`egs state pull --serial N > good.json` and `egs state push --force good.json`");
        let serial = advice.stderr.split_once("the last good version is serial ").unwrap().1.split_whitespace().next();
        project.write("good.json", &pull(&format!("--serial {}", serial.unwrap())));
        project.egs("state push --force good.json").run().assert_success();
        project.plan().assert_empty();
    }

    project.write(&state, &project.read(&state).replace("\"format_version\": 1", "\"format_version\": 2"));
    let before = stored(&project);
    for command in COMMANDS.into_iter().chain(["state push --force good.json"]) {
        project.egs(command).run().assert_failure().assert_stderr("format version 2").assert_stderr("upgrade egs");
    }
    assert_eq!(stored(&project), before);
    let history = project.egs("state history --format json").run().assert_success().json();
    assert!(pull(&format!("--serial {}", history[0]["serial"])).contains("\"once\""));
    assert_eq!(project.read("runs"), "ran\n");
}
