//! Tests of which steps run, and which wait, while a step confirms that its change stays healthy. In the fake provider,
//! `confirms` names the object that must exist for the confirmation to pass.

use super::stack::{ONE_CLUSTER, Stack, assert_one_contains};

#[test]
fn dependents_read_the_outputs_and_take_the_slot_before_the_confirmation() {
    let resources = "
  db: {type: thing, confirms: db}
  app: {type: thing, value: '${{ resources.db.serial }}'}";
    let mut stack = Stack::new(ONE_CLUSTER, resources);
    stack.parallelism = Some(1);
    stack.cloud.lock().gates.insert("confirming db".into(), "wrote app".into());
    stack.converge();
    stack.assert_order(&["wrote db", "wrote app", "confirmed db"]);
}

#[test]
fn a_failed_confirmation_fails_the_apply_and_stays_in_the_plan() {
    let stack = Stack::new(ONE_CLUSTER, "\n  db: {type: thing, confirms: pod}\n  app: {type: thing, needs: [db]}");
    let report = stack.apply();
    assert_one_contains(&report.errors, "pod does not run");
    assert_eq!((report.failed[0].address.as_str(), report.done[0].address.as_str()), ("db", "app"));
    assert_eq!(stack.state().resources["db"].status, egs_state::Status::Incomplete);
    assert_eq!(stack.changes(), ["update db"]);
}

#[test]
fn the_next_batch_of_a_rollout_waits_for_the_confirmation() {
    let resources = "
  w: {type: thing, for_each: [a, b], name: '${{ each.key }}', confirms: b, rollout: {batch: 1}}";
    let report = Stack::new(ONE_CLUSTER, resources).apply();
    assert_one_contains(&report.errors, "b does not run");
    assert_eq!(Vec::from_iter(report.not_started.iter().map(|task| task.address.as_str())), ["w", "w[b]"]);
}

#[test]
fn a_postponed_confirmation_comes_after_every_step() {
    let resources = "
  route: {type: thing, confirms: gateway}
  gateway: {type: thing, needs: [route]}
  last: {type: thing, needs: [gateway]}";
    let stack = Stack::new(ONE_CLUSTER, resources);
    stack.converge();
    stack.assert_order(&["wrote route", "wrote gateway", "wrote last", "confirmed route"]);
}

#[test]
fn a_postponed_confirmation_is_left_for_the_next_apply_when_a_step_fails() {
    let resources = "\n  route: {type: thing, confirms: gateway}\n  gateway: {type: thing, needs: [route]}";
    let stack = Stack::new(ONE_CLUSTER, resources);
    stack.cloud.lock().failing.insert("gateway".into());
    assert_one_contains(&stack.apply().errors, "gateway");
    assert_eq!(stack.state().resources["route"].status, egs_state::Status::Incomplete);
    stack.cloud.lock().failing.clear();
    stack.converge();
}

#[test]
fn a_rollouts_next_batch_waits_for_a_confirmation_that_is_postponed() {
    let resources = "
  w: {type: thing, for_each: [a, b], name: '${{ each.key }}', confirms: key, rollout: {batch: 1}}
  key: {type: thing, needs: ['w[a]']}";
    let stack = Stack::new(ONE_CLUSTER, resources);
    stack.converge();
    stack.assert_order(&["wrote key", "confirmed a", "wrote b"]);
}
