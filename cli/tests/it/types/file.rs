//! Tests of the `file` resource type, which manages a local file.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::Project;

fn mode(project: &Project, path: &str) -> u32 {
    fs::metadata(project.path(path)).unwrap().permissions().mode() & 0o777
}

#[test]
fn a_file_is_written_repaired_and_removed_with_the_folders_that_it_made() {
    let project = Project::new();
    let config = |text: &str| {
        project.config(&format!("resources: {{f: {{type: file, path: a b/c/f.txt, content: {text}, mode: 0640}}}}"))
    };
    config("one");
    project.apply();
    assert_eq!((project.read("a b/c/f.txt").as_str(), mode(&project, "a b/c/f.txt")), ("one", 0o640));
    project.plan().assert_empty();
    config("two");
    let diff = project.plan().diff("f", "File a b/c/f.txt").to_owned();
    assert!(diff.contains("one") && diff.contains("two"), "{diff}");
    project.apply();
    project.write("a b/c/f.txt", "a-pasted-token");
    project.egs("plan -v").run().assert_stdout("drift").assert_never_shows("a-pasted-token");
    project.apply();
    project.destroy();
    assert!(!project.path("a b").exists());
}

#[test]
fn a_secret_file_is_private_and_an_edited_file_survives_a_destroy() {
    let mut project = Project::new();
    project.set_env("TOKEN", "a-file-token");
    project.write("f", "theirs");
    project.config(
        "secrets: {t: {env: TOKEN}}\nresources: {f: {type: file, path: ./f, content: 'key: ${{ secrets.t }}'}}",
    );
    assert_eq!(project.plan().actions(), ["adopt f"]);
    project.apply_with("-v").assert_stdout("is overwritten").assert_never_shows("a-file-token");
    assert!(mode(&project, "f") == 0o600 && !project.stored_text().contains("a-file-token"));
    project.write("f", "theirs again");
    project.destroy().assert_stdout("not as egs wrote it");
    assert_eq!(project.read("f"), "theirs again");
}

#[test]
fn an_invalid_file_resource_is_rejected_before_any_write() {
    let project = Project::new();
    project.write("folder/x", "");
    for (keys, words) in [
        ("path: f", "either `content` or `source`"),
        ("path: f, content: x, mode: rw", "not a file mode"),
        ("path: f, content: x, edits: [{pattern: '(', replacement: x}]", "in `edits`"),
        ("path: f, source: absent", "cannot read"),
        ("path: folder/../folder, source: folder", "its own `source`"),
        ("path: folder/copy, source: folder", "its own `source`"),
        ("path: folder/../ok, content: y", "both own"),
        ("path: folder, content: x", "not a plain file"),
        ("path: folder/x/f, content: x", "cannot read"),
    ] {
        project.config(&format!("resources:\n  ok: {{type: file, path: ok, content: x}}\n  f: {{type: file, {keys}}}"));
        project.egs("apply --auto-approve").run().assert_failure().assert_stderr(words).assert_stderr("egs.yaml:6");
        assert!(!project.path("ok").exists());
    }
}

#[test]
fn an_equivalent_path_keeps_its_file_and_an_offline_plan_shows_a_changed_source() {
    let project = Project::new();
    project.write("source", "one");
    let config =
        |path: &str| project.config(&format!("resources: {{f: {{type: file, path: '{path}', source: source}}}}"));
    for path in ["out/x", "out/y", "out/../out/y"] {
        config(path);
        project.apply();
    }
    assert_eq!(project.read("out/y"), "one");
    project.destroy();
    assert!(!project.path("out").exists());
    project.branch_off();
    project.write("source", "two");
    project.egs("plan --base main --detailed-exitcode").run().assert_stdout("inputs that change: source");
}
