//! Tests of what deletions do to the resources that remain. In the fake provider, an object whose name ends in `!` acts
//! like a CRD.

use super::clusters::PLATFORM;
use super::stack::{FLEET, ONE_CLUSTER, Stack, assert_one_contains};

const OPERATOR: &str = "
  operator: {type: thing, name: first, parts: [crd!]}
  object: {type: thing, requires: [crd!]}";

#[test]
fn objects_of_a_replaced_crd_are_removed_first_and_recreated_after() {
    let mut stack = Stack::applied(ONE_CLUSTER, OPERATOR);
    stack.edit("first", "second");
    assert_eq!(stack.changes(), ["replace object?", "replace operator"]);
    stack.converge();
    stack.assert_order(&["removed object", "removing first", "wrote second", "writing object"]);
}

#[test]
fn a_deletion_that_would_destroy_what_stays_is_refused() {
    for (old, new) in [(", parts: [crd!]", ", parts: []"), ("operator: {", "operator: {when: false, ")] {
        let mut stack = Stack::applied(ONE_CLUSTER, OPERATOR);
        stack.edit(old, new);
        assert_one_contains(&stack.errors(), "operator would delete crd!, and so destroy object");
    }
    let mut stack = Stack::applied(ONE_CLUSTER, OPERATOR);
    stack.edit("first", "second");
    stack.edit("object: {", "object: {skip: true, ");
    assert_one_contains(&stack.errors(), "and so destroy object");
}

#[test]
fn a_registration_that_stays_is_still_removed_before_its_worker() {
    let mut stack = Stack::applied(FLEET, PLATFORM);
    stack.edit("type: worker", "type: worker\n    when: ${{ each.key != 'west' }}");
    stack.converge();
    stack.assert_order(&[
        "removed cluster-west",
        "removing system/worker-west",
        "removed system/worker-west",
        "writing cluster-west",
    ]);
    assert!(!stack.log().iter().any(|line| line.contains("east")), "{:?}", stack.log());
}

#[test]
fn a_protected_set_loses_no_member() {
    let mut stack = Stack::applied(ONE_CLUSTER, "\n  set: {type: bundle, protect: true, parts: [a, b]}");
    stack.edit("[a, b]", "[a, b, c]");
    stack.converge();
    stack.edit("[a, b, c]", "[a]");
    assert_one_contains(&stack.errors(), "set is protected, and this plan would delete its Fake b");
}

#[test]
fn an_update_gives_up_a_name_before_another_resource_takes_it() {
    let mut stack =
        Stack::applied(ONE_CLUSTER, "\n  taker: {type: thing, parts: []}\n  giver: {type: thing, parts: [name!]}");
    stack.write(ONE_CLUSTER, "\n  taker: {type: thing, parts: [name!]}\n  giver: {type: thing, parts: []}");
    stack.converge();
    stack.assert_order(&["wrote giver", "writing taker"]);
}
