//! Tests that secrets reach the clusters, but neither the state nor any message.

use egs_state::Output;
use serde_json::json;

use super::stack::{Stack, assert_one_contains};

const HEADER: &str = "version: 1\nname: test\nclusters: {hub: {}}\nsecrets: {key: {env: ONE}, unused: {file: none}}\n";
const FLOW: &str = "
  a: {type: thing, value: {plain: shown, password: 'x-${{ secrets.key }}'}}
  look: {type: probe, name: a, needs: [a]}
  b: {type: thing, value: ['${{ resources.look.token | b64encode }}', '${{ resources.a.value.password }}']}
outputs:
  plain: ${{ resources.a.value.plain }}
  hidden: ${{ resources.look.token }}";

#[track_caller]
fn assert_clean(text: &str) {
    // The last entry is the start of an issued token in base64.
    for secret in ["planted-secret", "issued-token", "aXNzdWVkLXRva2Vu"] {
        assert!(!text.contains(secret), "{secret} in {text}");
    }
}

#[test]
fn secrets_reach_the_cluster_and_are_neither_stored_nor_printed() {
    let stack = Stack::new(HEADER, FLOW);
    assert_clean(&format!("{:?}", stack.plan().changes()));
    let report = stack.converge();
    assert_eq!(stack.value("hub", "b")[1], json!("x-planted-secret-ONE"));
    assert_eq!(
        (&report.outputs["plain"], &report.outputs["hidden"]),
        (&Output::Value(json!("shown")), &Output::Secret)
    );
    assert_clean(&serde_json::to_string(&stack.state()).unwrap());
    let messages = stack.messages.lock().unwrap().join("\n");
    assert!(messages.contains("shown"), "{messages}");
    assert_clean(&messages);
}

#[test]
fn a_failure_that_quotes_its_inputs_is_scrubbed() {
    for name in ["a", "b"] {
        let stack = Stack::new(HEADER, FLOW);
        stack.cloud.lock().failing.insert(name.into());
        let errors = stack.apply().errors;
        assert_one_contains(&errors, "(secret)");
        assert_clean(&format!("{errors:?}{}", serde_json::to_string(&stack.state()).unwrap()));
    }
}

#[test]
fn an_expression_that_fails_on_a_secret_does_not_quote_it() {
    for expression in [
        "secrets.key | int",
        "secrets.key | from_json",
        "{\"a\": 1}[secrets.key]",
        "[1][secrets.key]",
        "null | required(secrets.key)",
    ] {
        let errors = Stack::new(HEADER, &format!("\n  a: {{type: thing, value: '${{{{ {expression} }}}}'}}")).errors();
        assert_clean(&format!("{errors:?}"));
    }
}

#[test]
fn a_rotated_secret_updates_its_readers() {
    let mut stack = Stack::applied(HEADER, FLOW);
    stack.edit("env: ONE", "env: TWO");
    assert_eq!(stack.changes(), ["update a", "update b"]);
}

#[test]
fn a_secret_cannot_stand_where_it_would_be_shown() {
    for (keys, words) in [
        ("name: '${{ secrets.key }}'", "`name` cannot hold a secret"),
        ("parts: ['${{ resources.a.token }}']", "`parts` cannot hold a secret"),
        ("for_each: ['${{ secrets.key }}']", "must be plain text"),
        ("cluster: '${{ secrets.key }}'", "`cluster` must be known before planning"),
    ] {
        assert_one_contains(
            &Stack::new(HEADER, &format!("\n  a: {{type: thing}}\n  b: {{type: thing, {keys}}}")).errors(),
            words,
        );
    }
}

#[test]
fn a_secret_is_read_only_if_the_run_uses_it() {
    let mut stack = Stack::applied(HEADER, FLOW);
    stack.edit("secrets.key", "secrets.unused");
    assert_one_contains(&stack.errors(), "egs.yaml:4: secret unused: there is no such file");
    stack.destroy();
}
