//! Tests of small input that expands to a huge size, and of input that is too large to quote.

use crate::support::Project;
use crate::types::{resources, write_chart};

/// Returns YAML with six levels of ten aliases, which expands 300 bytes to a million values.
fn aliases() -> String {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 10].join(","));
    format!("a0: &a0 x\n{}", String::from_iter((1..=6).map(level)))
}

#[test]
fn the_files_that_resources_read_count_towards_the_size_of_the_config() {
    let project = Project::new();
    write_chart(&project, "echo", "1.0.0", "");
    project.write("big.yaml", &aliases());
    let hundred = format!("{:?}", Vec::from_iter(0..100));
    let chart = "type: chart, chart: ./echo, release: 'r${{ each.key }}'";
    for keys in [
        format!("{chart}, values_files: [big.yaml]"),
        format!("{chart}, values_files: [big.yaml], skip: true"),
        format!("{chart}, values_files: [{{path: big.yaml, expressions: true}}]"),
        format!("{chart}, helm_flags: -f big.yaml"),
        "type: manifest, file: big.yaml".to_owned(),
        format!("type: manifest, yaml: {:?}", aliases()),
    ] {
        resources(&project, "", &[&format!("many: {{{keys}, for_each: {hundred}}}")]);
        project.egs("validate").run().assert_failure().assert_stderr("more than 512 MiB").assert_stderr("egs.yaml:6");
    }
    resources(&project, "", &[&format!("few: {{{chart}, values_files: [big.yaml], for_each: [1, 2]}}")]);
    project.egs("validate").run().assert_success();
}

#[test]
fn an_error_quotes_only_a_part_of_a_huge_line() {
    let (project, long) = (Project::new(), "k".repeat(100_000));
    for (body, words) in [
        (format!("vars:\n  a: {}", "[".repeat(100_000)), "invalid YAML"),
        (format!("resources: {{a: {{type: {long}}}}}"), "unknown type"),
        (format!("vars: {{a: 1, b: {long}, a: 2}}"), "written twice"),
    ] {
        project.config(&body);
        let stderr =
            project.egs("validate").run().assert_failure().assert_stderr(words).assert_stderr("egs.yaml:").stderr;
        assert!(stderr.len() < 8000, "{words}: {} bytes", stderr.len());
    }
}

#[test]
fn a_huge_reordered_text_is_shown_in_a_plan() {
    let project = Project::new();
    let write = |order: fn(usize) -> usize| {
        let text = String::from_iter((0..250_000).map(|line| format!("{}\\n", order(line) % 97)));
        let object = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c}}, data: {{text: \"{text}\"}}}}");
        project.write("m.yaml", &object);
    };
    resources(&project, "", &["m: {type: manifest, file: m.yaml}"]);
    write(|line| line);
    project.branch_off();
    write(|line| line * line / 7);
    let plan = project.plan_with("--base main");
    let lines = |sign| plan.diff("m", "ConfigMap c").lines().filter(|line| line.starts_with(sign)).count();
    assert!(lines('-') > 0 && lines('-') == lines('+'));
    project.egs("plan --base main").run().assert_success().assert_stdout("1 to update");
}
