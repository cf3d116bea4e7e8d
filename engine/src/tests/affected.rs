//! Tests of how one resource's plan depends on others: upstream changes, errors that an earlier step resolves,
//! ownership and effects. In the fake provider, a resource restarts when an object in `watches` changes, and needs
//! those in `expects`.

use super::stack::{FLEET, ONE_CLUSTER, Stack, assert_one_contains};
use crate::provider::{DiffLine, EffectKind};
use crate::{Action, Reason};

const WATCHING: &str = "
  reader: {type: thing, value: '${{ resources.app.serial }}'}
  app: {type: thing, watches: [token, key]}
  key: {type: thing, value: old}
  token: {type: thing, value: old}";

fn details(stack: &Stack, address: &str) -> Vec<String> {
    let plan = stack.plan();
    let change = plan.changes().iter().find(|change| change.address.as_str() == address).unwrap();
    change.effects.iter().map(|effect| effect.detail.clone()).collect()
}

#[test]
fn an_affected_resource_is_updated_after_its_causes_and_its_readers_follow() {
    let mut stack = Stack::applied(ONE_CLUSTER, WATCHING);
    stack.edit("old", "new");
    assert_eq!(stack.changes(), ["update app", "update key", "update reader?", "update token"]);
    assert_eq!(details(&stack, "app"), ["for key, with null", "for token, with null"]);
    assert!(stack.plan().changes().iter().any(|change| change.reasons == [Reason::Secret]));
    stack.converge();
    stack.assert_order(&["wrote key", "writing app"]);
    stack.assert_order(&["wrote token", "writing app"]);
}

#[test]
fn an_affects_edge_is_not_stored_as_a_dependency() {
    let mut stack = Stack::applied(ONE_CLUSTER, WATCHING);
    assert_eq!(stack.state().resources["app"].needs, [""; 0]);
    stack.target(&["key"]);
    stack.options.destroy = true;
    assert_eq!(stack.changes(), ["delete key"]);
}

#[test]
fn an_affected_resource_affects_others_in_turn() {
    let chain = "\n  c: {type: thing, watches: [b]}\n  b: {type: thing, watches: [a]}\n  a: {type: thing, value: old}";
    let mut stack = Stack::applied(ONE_CLUSTER, chain);
    stack.edit("old", "new");
    stack.converge();
    stack.assert_order(&["wrote a", "writing b", "wrote b", "writing c"]);
}

#[test]
fn an_affected_resource_waits_for_the_whole_step_and_not_only_the_early_phase() {
    let stack = Stack::new(
        ONE_CLUSTER,
        "
  user: {type: thing, requires: [kind], expects: [operator]}
  operator: {type: thing, early: [kind]}
  slow: {type: thing, needs: [slower]}
  slower: {type: thing}",
    );
    stack.cloud.lock().gates.insert("operator".into(), "wrote slow".into());
    stack.converge();
    stack.assert_order(&["wrote operator", "writing user"]);
}

#[test]
fn changes_on_another_cluster_or_in_a_later_step_resolve_no_error() {
    let far = "\n  app: {type: thing, cluster: hub, expects: [key]}\n  key: {type: thing, cluster: west}";
    assert_one_contains(&Stack::new(FLEET, far).errors(), "app: key is missing");
    let after = "\n  app: {type: thing, expects: [key]}\n  key: {type: thing, needs: [app]}";
    assert_one_contains(&Stack::new(ONE_CLUSTER, after).errors(), "app: key is missing");
}

#[test]
fn of_two_resources_that_affect_each_other_the_first_in_the_config_waits() {
    let pair = "\n  a: {type: thing, watches: [b], value: old}\n  b: {type: thing, watches: [a], value: old}";
    let mut stack = Stack::applied(ONE_CLUSTER, pair);
    stack.edit("old", "new");
    assert_eq!((details(&stack, "a").len(), details(&stack, "b").len()), (1, 0));
    stack.converge();
    stack.assert_order(&["wrote b", "writing a"]);
}

#[test]
fn provider_errors_are_reported_together_with_lines_and_without_secrets() {
    let header = format!("{ONE_CLUSTER}secrets: {{key: {{env: KEY}}}}\n");
    let stack = Stack::new(
        &header,
        "
  a: {type: thing, expects: [x, c], value: '${{ secrets.key }}'}
  b: {type: thing, needs: [a], expects: [y]}
  c: {type: thing}",
    );
    assert_eq!(
        stack.errors(),
        ["egs.yaml:6: a: x is missing for \"(secret)\"", "egs.yaml:7: b: y is missing for null"]
    );
}

#[test]
fn a_preview_fails_if_its_real_values_have_errors() {
    let stack = Stack::new(
        ONE_CLUSTER,
        "\n  a: {type: thing}\n  b: {type: thing, expects: ['x${{ resources.a.serial }}', 'y${{ resources.a.serial }}']}",
    );
    assert_one_contains(&stack.apply().errors, "b: x1 is missing for null\ny1 is missing");
    assert_eq!(stack.objects(), ["hub:a"]);
}

#[test]
fn two_owners_of_one_object_are_refused_unless_identical_disabled_or_on_other_clusters() {
    let pair = "\n  a: {type: thing, cluster: hub, name: a, owns: [x, y]}\n  b: {type: thing, cluster: hub, name: b, owns: [x, y]}";
    let errors = Stack::new(FLEET, pair).try_plan().err().unwrap();
    assert_one_contains(&errors, "egs.yaml:6: `a` and `b` both own x, y");
    assert_eq!(miette::Diagnostic::labels(&errors[0]).unwrap().count(), 2);
    for (old, new) in [("name: b", "name: a"), ("hub, name: b", "west, name: b"), ("name: b", "when: false")] {
        Stack::applied(FLEET, &pair.replace(old, new));
    }
}

#[test]
fn notes_and_effects_are_scrubbed_but_diffs_are_not() {
    let mut stack = Stack::applied(
        &format!("{ONE_CLUSTER}secrets: {{key: {{env: KEY}}}}\n"),
        "
  app: {type: thing, watches: [key], immutable: [app], value: ['${{ secrets.key }}', planted-secret-KEY]}
  key: {type: thing, value: old}",
    );
    stack.edit("old", "new");
    assert_eq!(details(&stack, "app"), [r#"for key, with ["(secret)","(secret)"]"#]);
    let object = stack.plan().changes()[0].objects[0].clone();
    assert_eq!(object.note.unwrap(), r#"it cannot become ["(secret)","(secret)"]"#);
    assert_eq!(object.diff[0].lines[1], DiffLine::Added(r#"["(secret)","planted-secret-KEY"]"#.into()));
}

#[test]
fn a_replacement_keeps_the_diff_of_the_creation_and_the_effects_of_the_removal() {
    let mut stack = Stack::applied(ONE_CLUSTER, "\n  a: {name: crd!, type: thing, value: 1}");
    stack.edit("thing, value: 1", "task, value: 2");
    let change = stack.plan().changes()[0].clone();
    assert_eq!(change.objects[0].action, Action::Replace);
    assert_eq!(change.objects[0].diff[0].lines[1], DiffLine::Added("2".into()));
    assert_eq!(change.effects[0].kind, EffectKind::Hook);
}
