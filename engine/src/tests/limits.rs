//! Tests of small configs that expand to huge ones. Without its limit, each would exhaust the memory or never finish.

use std::fs;

use serde_json::json;

use super::stack::{ONE_CLUSTER, Stack, assert_one_contains};

/// Returns a stack whose var `v0` is `first`. Each later var is `step`, with `@` standing for the previous var.
fn growing(first: &str, step: &str, count: usize, resources: &str) -> Stack {
    let later = (1..=count).map(|n| format!("  v{n}: {}\n", step.replace('@', &format!("vars.v{}", n - 1))));
    let header = format!("{ONE_CLUSTER}secrets: {{s: {{env: S}}}}\nvars:\n  v0: {first}\n{}", String::from_iter(later));
    Stack::new(&header, resources)
}

fn refusal(stack: &Stack) -> Vec<String> {
    stack.compile().err().expect("it should be refused").iter().map(|error| format!("{error:?}")).collect()
}

fn names(count: usize) -> String {
    json!(Vec::from_iter(0..count)).to_string()
}

#[test]
fn a_value_that_grows_from_var_to_var_is_refused_once_at_a_line() {
    let thousand = "x".repeat(1000);
    let wide = format!("${{{{ [{}] | flatten }}}}", ["@"; 200].join(","));
    for (first, step, words) in [
        ("x", "['${{ @ }}', '${{ @ }}']", "more than 64 MiB"),
        ("x", "${{ vars }}", "more than 64 MiB"),
        ("x", "${{ @ }}${{ @ }}", "more than 64 MiB"),
        ("${{ secrets.s }}", "${{ @ ~ @ }}", "more than 64 MiB"),
        (&thousand, "${{ @ | replace('x', @) }}", "more than 64 MiB"),
        (&thousand, "${{ vars.v0 | split('') | join(@) }}", "more than 64 MiB"),
        ("[1, 2, 3]", &wide, "more than 64 MiB"),
        ("x", "['${{ @ }}']", "nested more than 200 deep"),
        ("${{ secrets.s }}", "${{ @ | upper }}", "nested more than 200 deep"),
    ] {
        let errors = refusal(&growing(first, step, 250, ""));
        assert!(
            errors.len() == 1 && errors[0].starts_with("egs.yaml:") && errors[0].contains(words),
            "{step}: {errors:#?}"
        );
    }
}

#[test]
fn what_resources_hold_together_is_limited() {
    let each = |value: &str| format!("\n  a: {{type: thing, for_each: {}, value: '{value}'}}", names(1000));
    for value in ["${{ vars.v20 }}", "${{ (vars.v20 ~ each.key) == 1 }}"] {
        assert_one_contains(&refusal(&growing("x", "${{ @ ~ @ }}", 20, &each(value))), "more than 512 MiB of values");
    }
}

#[test]
fn too_many_resources_are_one_error() {
    let dir = tempfile::tempdir().unwrap();
    let module = "inputs: {names: list}\nresources: {a: {type: thing, for_each: '${{ inputs.names }}'}}";
    fs::write(dir.path().join("many.yaml"), module).unwrap();
    let calls = "\n  m: {type: ./many.yaml, for_each: [a, b], with: {names: '${{ vars.v0 | from_json }}'}}";
    let stack = Stack { dir: dir.path().to_owned(), ..growing(&format!("'{}'", names(200_000)), "", 0, calls) };
    assert_one_contains(&refusal(&stack), "many.yaml:2: the config expands to more than 200000 resources");
}

#[test]
fn modules_nest_sixteen_deep() {
    let dir = tempfile::tempdir().unwrap();
    for level in 0..17 {
        let inner = if level < 16 { format!("./{}.yaml", level + 1) } else { "thing".into() };
        fs::write(dir.path().join(format!("{level}.yaml")), format!("resources: {{a: {{type: {inner}}}}}")).unwrap();
    }
    let from = |level| Stack {
        dir: dir.path().to_owned(),
        ..Stack::new(ONE_CLUSTER, &format!(" {{a: {{type: ./{level}.yaml}}}}"))
    };
    assert_eq!(from(1).compile().ok().map(|config| config.resource_count()), Some(1));
    assert_one_contains(&refusal(&from(0)), "nested more than 16 deep");
}

#[test]
fn errors_do_not_flood() {
    let resources = format!("\n  a: {{type: thing, for_each: {}, cluster: 'c${{{{ each.key }}}}'}}", names(5000));
    let errors = refusal(&Stack::new(ONE_CLUSTER, &resources));
    assert_one_contains(&errors[100..], "there are more errors");
    let long = "k".repeat(200_000);
    assert_one_contains(
        &refusal(&growing(&format!("{{? {long}: 1}}"), &format!("${{{{ @.x{long} }}}}"), 1, "")),
        "unknown name",
    );
}

#[test]
fn an_output_is_refused_that_the_state_could_not_give_back() {
    let stack = growing("x", "['${{ @ }}']", 130, "\noutputs: {deep: '${{ vars.v130 }}'}");
    assert_one_contains(&refusal(&stack), "the output `deep` is nested more than 64 deep");
}

#[test]
fn large_configs_of_ordinary_shape_pass() {
    let longest = format!("${{{{ {} }}}}", ["1"; 500].join("+"));
    let stack = growing(&longest, "${{ @ + 1 }}", 20_000, "\n  a: {type: thing, value: '${{ vars.v20000 }}'}");
    assert_eq!(stack.compile().unwrap().resources[0].inputs.get("value").reveal(), json!(20_500));
    assert_one_contains(&refusal(&growing(&longest.replace('1', "1+1"), "", 0, "")), "this expression is too long");
}
