//! Tests of a resource's life: create, update, replace, move and delete, with shared identities, `protect`, targets and
//! implied namespaces. A `?` after a change marks a preview, which is planned again during the apply.

use serde_json::json;

use super::stack::{ONE_CLUSTER, Stack, assert_one_contains};
use crate::{Reason, Value};

const CHAIN: &str = "
  a: {type: thing, namespace: ns, value: 1}
  b: {type: thing, value: '${{ resources.a.serial }}'}
  c: {type: thing, needs: [b]}
  other: {type: thing}";

#[test]
fn planning_changes_nothing_and_an_empty_apply_writes_nothing() {
    let stack = Stack::new(ONE_CLUSTER, CHAIN);
    assert_eq!(stack.changes(), ["create a", "create b?", "create c", "create other", "create space[hub/ns]"]);
    assert_eq!(stack.cloud.lock().ticks, 0);
    stack.converge();
    stack.converge();
    assert_eq!(stack.cloud.lock().ticks, 0);
}

#[test]
fn one_changed_value_updates_one_resource_and_drift_is_repaired() {
    let mut stack = Stack::applied(ONE_CLUSTER, CHAIN);
    stack.edit("value: 1", "value: 2");
    stack.converge();
    assert_eq!(stack.log(), ["writing ns/a", "wrote ns/a"]);
    stack.cloud.put("hub", "ns/a", Value::from("edited"));
    assert_eq!(stack.plan().changes()[0].reasons, [Reason::Drift]);
    stack.converge();
    assert_eq!(stack.value("hub", "ns/a"), json!(2));
}

#[test]
fn a_new_identity_replaces_and_its_readers_follow() {
    let mut stack = Stack::applied(ONE_CLUSTER, CHAIN);
    stack.edit("namespace: ns", "namespace: next");
    assert_eq!(stack.changes(), ["create space[hub/next]", "delete space[hub/ns]", "replace a", "update b?"]);
    stack.converge();
    stack.assert_order(&[
        "wrote next/",
        "removing ns/a",
        "removed ns/a",
        "writing next/a",
        "wrote next/a",
        "writing b",
    ]);
    assert_eq!(stack.objects(), ["hub:b", "hub:c", "hub:next/", "hub:next/a", "hub:other"]);
}

#[test]
fn a_new_address_moves_and_touches_no_cluster() {
    let mut stack =
        Stack::applied(ONE_CLUSTER, "\n  a: {type: thing}\n  b: {type: thing, needs: [a]}\n  job: {type: task}");
    stack.write(
        ONE_CLUSTER,
        "\n  b: {type: thing, name: a}\n  a: {type: thing, name: b, needs: [b]}\n  run: {type: task, moved_from: job}",
    );
    assert_eq!(stack.changes(), ["move a", "move b", "move run"]);
    stack.converge();
    assert_eq!((stack.log(), stack.recorded()), (vec![], vec!["a".into(), "b".into(), "run".into()]));
    assert_eq!(stack.state().resources["a"].needs, ["b"]);
}

#[test]
fn a_newcomer_can_take_an_address_that_a_replaced_resource_has_left() {
    let mut stack = Stack::applied(ONE_CLUSTER, "\n  a: {type: thing, name: old}");
    stack.write(ONE_CLUSTER, "\n  a: {type: thing, name: newcomer}\n  b: {type: thing, name: new, moved_from: a}");
    assert_eq!(stack.changes(), ["create a", "replace b"]);
    stack.converge();
    assert_eq!(stack.objects(), ["hub:new", "hub:newcomer"]);
}

#[test]
fn a_newcomer_never_overwrites_the_record_of_what_is_left_alone() {
    let mut stack = Stack::applied(ONE_CLUSTER, "\n  a: {type: thing, name: one}\n  b: {type: thing, name: two}");
    stack.write(ONE_CLUSTER, "\n  a: {type: thing, name: three}\n  b: {type: thing, name: one, skip: true}");
    stack.converge();
    assert_eq!(stack.objects(), ["hub:one", "hub:three", "hub:two"]);
    stack.write(ONE_CLUSTER, " {}");
    stack.converge();
    assert_eq!(stack.objects(), [""; 0]);
}

#[test]
fn duplicates_share_one_resource_until_the_last_is_removed() {
    let mut stack = Stack::new(
        ONE_CLUSTER,
        "
  a: {type: thing, name: x}
  b: {type: thing, name: x}
  c: {type: thing, value: '${{ resources.b.serial }}'}",
    );
    assert_eq!(stack.changes(), ["create a", "create c?"]);
    stack.converge();
    stack.edit("a: {type: thing, name: x}", "");
    assert_eq!(stack.changes(), ["move b"]);
    stack.destroy();
    stack.assert_order(&["removed c", "removing x"]);
}

#[test]
fn duplicates_that_differ_are_an_error_as_soon_as_that_is_known() {
    let stack = Stack::new(ONE_CLUSTER, "\n  a: {type: thing, name: x}\n  b: {type: thing, name: x, value: 1}");
    assert_one_contains(&stack.errors(), "`a` and `b` are the same thing (x)");
    let stack = Stack::new(
        ONE_CLUSTER,
        "
  source: {type: thing}
  a: {type: thing, name: x, value: '${{ resources.source.serial }}'}
  b: {type: thing, name: x, value: '${{ resources.source.serial + 1 }}'}",
    );
    assert_one_contains(&stack.apply().errors, "`a` and `b` are the same thing (x)");
}

#[test]
fn an_object_that_passes_to_another_resource_is_not_deleted() {
    let mut stack = Stack::applied(ONE_CLUSTER, "\n  a: {type: thing, parts: [p, q]}\n  b: {type: thing}");
    let serial = stack.cloud.get("hub", "p").unwrap().serial;
    stack.write(ONE_CLUSTER, "\n  b: {type: thing, parts: [p]}");
    stack.converge();
    assert_eq!(stack.objects(), ["hub:b", "hub:p"]);
    assert_eq!(stack.cloud.get("hub", "p").unwrap().serial, serial);
}

#[test]
fn a_preview_never_grows_into_a_deletion() {
    let mut stack = Stack::applied(ONE_CLUSTER, "\n  a: {type: thing, parts: [p]}");
    stack.write(ONE_CLUSTER, "\n  new: {type: thing}\n  a: {type: thing, parts: ['p${{ resources.new.serial }}']}");
    assert_one_contains(&stack.apply().errors, "it would delete Fake p, which the plan did not show");
    assert!(stack.objects().contains(&"hub:p".into()));
    stack.converge();
}

#[test]
fn protect_outlives_the_config_and_is_lifted_by_an_apply() {
    let protected = "\n  a: {type: thing, name: x}\n  b: {type: thing, name: x, protect: true}";
    let mut stack = Stack::applied(ONE_CLUSTER, protected);
    for resources in [" {}", "\n  a: {type: thing, name: z}"] {
        stack.write(ONE_CLUSTER, resources);
        assert_one_contains(&stack.errors(), "a is protected");
    }
    stack.write(ONE_CLUSTER, protected);
    stack.options.destroy = true;
    assert_one_contains(&stack.errors(), "a is protected");
    stack.options.destroy = false;
    stack.edit("protect: true", "protect: false");
    stack.converge();
    stack.destroy();
    assert_eq!(stack.objects(), [""; 0]);
}

#[test]
fn a_target_takes_what_it_needs_and_leaves_the_rest() {
    let mut stack = Stack::new(ONE_CLUSTER, CHAIN);
    stack.target(&["b"]);
    stack.converge();
    assert_eq!(stack.recorded(), ["a", "b", "space[hub/ns]"]);
    stack.write(ONE_CLUSTER, "\n  other: {type: thing}");
    stack.target(&["other"]);
    assert_eq!(stack.changes(), ["create other"]);
    stack.target(&["a"]);
    assert_eq!(stack.changes(), ["delete a", "delete b"]);
    stack.target(&["ohter"]);
    assert_one_contains(&stack.errors(), "--target: unknown resource `ohter` (did you mean `other`?)");
}

#[test]
fn destroying_a_target_takes_what_depends_on_it() {
    let mut stack = Stack::applied(ONE_CLUSTER, CHAIN);
    stack.target(&["b"]);
    stack.destroy();
    assert_eq!(stack.log(), ["removing c", "removed c", "removing b", "removed b"]);
    assert_eq!(stack.clusters_with_stack_record(), ["hub"]);
}

#[test]
fn destroying_a_target_finds_it_under_its_new_address() {
    let mut stack = Stack::applied(ONE_CLUSTER, CHAIN);
    stack.edit("other: {type: thing}", "renamed: {type: thing, name: other}");
    stack.target(&["renamed"]);
    stack.destroy();
    assert_eq!(stack.log(), ["removing other", "removed other"]);
}

#[test]
fn destroy_leaves_what_is_skipped_with_all_that_it_needs() {
    let mut stack = Stack::applied(ONE_CLUSTER, CHAIN);
    stack.edit(" b: {", " b: {skip: true, ");
    stack.options.destroy = true;
    assert_one_contains(stack.plan().warnings(), "skipped resources stay, with what they need: a, b, space[hub/ns]");
    stack.destroy();
    assert_eq!(stack.objects(), ["hub:b", "hub:ns/", "hub:ns/a"]);
}

#[test]
fn an_implied_namespace_is_made_once_kept_while_required_and_removed_last() {
    let mut stack =
        Stack::applied(ONE_CLUSTER, "\n  a: {type: thing, namespace: ns}\n  b: {type: thing, namespace: ns}");
    assert_eq!(stack.log().iter().filter(|line| *line == "wrote ns/").count(), 1);
    stack.write(ONE_CLUSTER, "\n  c: {type: thing, requires: [ns/]}");
    assert_eq!(stack.changes(), ["create c", "delete a", "delete b"]);
    stack.converge();
    stack.write(ONE_CLUSTER, " {}");
    assert!(stack.plan().changes().iter().any(crate::Change::loses_data));

    stack.converge();
    stack.assert_order(&["removed c", "removing ns/"]);
}

#[test]
fn a_namespace_that_was_there_is_never_owned() {
    let mut stack = Stack::new(ONE_CLUSTER, "\n  a: {type: thing, namespace: ns}");
    stack.cloud.put("hub", "ns/", Value::NULL);
    stack.converge();
    stack.destroy();
    assert_eq!(stack.objects(), ["hub:ns/"]);
}

#[test]
fn a_namespace_passes_between_implied_and_written_without_being_removed() {
    let user = "\n  a: {type: thing, namespace: ns}";
    let mut stack = Stack::applied(ONE_CLUSTER, user);
    stack.write(ONE_CLUSTER, &format!("{user}\n  ns: {{type: space}}"));
    assert_eq!(stack.changes(), ["move ns"]);
    stack.converge();
    stack.write(ONE_CLUSTER, user);
    assert_eq!(stack.changes(), ["move space[hub/ns]"]);
}

#[test]
fn an_implied_namespace_yields_to_a_conditional_one() {
    let stack = Stack::applied(
        ONE_CLUSTER,
        "
  flag: {type: probe, optional: true}
  ns: {type: space, value: labelled, when: '${{ not resources.flag.found }}'}
  a: {type: thing, namespace: ns}",
    );
    assert_eq!(stack.value("hub", "ns/"), json!("labelled"));
    stack.cloud.put("hub", "flag", Value::NULL);
    stack.converge();
    assert_eq!(stack.recorded(), ["a", "space[hub/ns]"]);
}

#[test]
fn removing_what_another_resource_uses_is_warned_of() {
    let mut stack =
        Stack::applied(ONE_CLUSTER, "\n  a: {type: thing, parts: [crd]}\n  b: {type: thing, requires: [crd]}");
    stack.edit("a: {", "a: {when: false, ");
    assert_one_contains(stack.plan().warnings(), "removing a takes away crd");
}
