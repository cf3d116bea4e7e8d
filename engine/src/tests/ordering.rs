//! Tests of the order of steps: scheduling, rollouts, early phases (the part of a step that runs ahead), failures,
//! interrupts and removals.

use super::clusters::{PLATFORM, WEST};
use super::stack::{FLEET, ONE_CLUSTER, Stack, assert_one_contains};
use crate::Task;

const TWO_CHAINS: &str = "
  slow: {type: thing}
  after-slow: {type: thing, needs: [slow]}
  a: {type: thing}
  b: {type: thing, needs: [a]}
  c: {type: thing, needs: [b]}";

fn addresses(tasks: &[Task]) -> Vec<&str> {
    let mut addresses: Vec<&str> = tasks.iter().map(|task| task.address.as_str()).collect();
    addresses.sort();
    addresses
}

/// Keeps the step for `name` running until `line` is in the log.
fn gate(stack: &Stack, name: &str, line: &str) {
    stack.cloud.lock().gates.insert(name.into(), line.into());
}

#[test]
fn a_slow_step_delays_no_unrelated_step_in_apply_or_destroy() {
    let mut stack = Stack::new(ONE_CLUSTER, TWO_CHAINS);
    gate(&stack, "slow", "wrote c");
    stack.converge();
    stack.assert_order(&["writing slow", "wrote c", "wrote slow"]);
    stack.cloud.lock().gates.clear();
    gate(&stack, "after-slow", "removed a");
    stack.destroy();
    stack.assert_order(&["removing after-slow", "removed a", "removed after-slow"]);
}

#[test]
fn one_slot_runs_one_step_at_a_time_and_the_longest_chain_first() {
    let mut stack = Stack::new(ONE_CLUSTER, TWO_CHAINS);
    stack.parallelism = Some(1);
    stack.converge();
    assert_eq!(stack.log()[0], "writing a");
    assert!(stack.log().chunks(2).all(|pair| pair[0].replace("writing", "wrote") == pair[1]), "{:?}", stack.log());
}

#[test]
fn a_failure_blocks_only_its_dependents() {
    let stack = Stack::new(ONE_CLUSTER, TWO_CHAINS);
    stack.cloud.lock().failing.insert("a".into());
    let report = stack.apply();
    assert_one_contains(&report.errors, "egs.yaml:7: a: the server refused");
    assert_eq!(
        [&report.done, &report.failed, &report.not_started].map(|tasks| addresses(tasks)),
        [&["after-slow", "slow"][..], &["a"], &["b", "c"]]
    );
    assert_eq!(stack.state().resources["a"].status, egs_state::Status::Incomplete);
}

#[test]
fn a_step_that_panics_fails_like_any_other() {
    let mut stack = Stack::new(ONE_CLUSTER, TWO_CHAINS);
    stack.edit("a: {", "a: {value: panic, ");
    stack.parallelism = Some(1);
    let report = stack.apply();
    assert_eq!((addresses(&report.failed), addresses(&report.done)), (vec!["a"], vec!["after-slow", "slow"]));
}

#[test]
fn a_stop_lets_running_steps_end_and_starts_no_more() {
    let mut stack = Stack::new(ONE_CLUSTER, TWO_CHAINS);
    gate(&stack, "slow", "wrote a");
    stack.stop_after = Some("a");
    let report = stack.apply();
    assert!(!report.succeeded() && report.errors.is_empty());
    assert_eq!(addresses(&report.done), ["a", "slow"]);
    assert_eq!(stack.changes(), ["create after-slow", "create b", "create c"]);
}

#[test]
fn a_stop_after_the_last_step_loses_no_output() {
    let resources =
        "\n  a: {type: thing}\n  twin: {type: thing, name: a}\noutputs: {serial: '${{ resources.twin.serial }}'}";
    let stack = Stack { stop_after: Some("a"), ..Stack::new(ONE_CLUSTER, resources) };
    assert_eq!(stack.converge().outputs["serial"], egs_state::Output::Value(1.into()));
}

#[test]
fn a_rollout_goes_batch_by_batch_and_stops_at_a_failure() {
    let resources = "\n  w: {type: thing, for_each: [a, b, c, d, e], name: '${{ each.key }}', rollout: {batch: 2}}";
    let mut stack = Stack::new(ONE_CLUSTER, resources);
    gate(&stack, "a", "wrote b");
    stack.cloud.lock().failing.insert("c".into());
    assert_eq!(addresses(&stack.apply().not_started), ["w", "w[e]"]);
    stack.assert_order(&["wrote b", "wrote a", "writing d", "wrote d"]);
    stack.target(&["w[e]"]);
    assert_eq!(stack.changes(), ["create w[e]"]);
}

#[test]
fn a_canary_goes_first_and_each_later_batch_waits_until_all_earlier_ones_are_healthy() {
    let resources =
        "\n  w: {type: thing, for_each: [a, b, c], name: '${{ each.key }}', rollout: {canary: [c], batch: 1}}";
    let mut stack = Stack::new(ONE_CLUSTER, resources);
    stack.cloud.lock().unhealthy.insert("c".into(), 1);
    assert!(stack.apply().succeeded());
    let mut log = stack.log();
    log.retain(|line| line.starts_with("wrote") || *line == "checked c");
    assert_eq!(log, ["wrote c", "checked c", "checked c", "wrote a", "checked c", "wrote b"]);
    stack.edit("[c]", "[x]");
    super::stack::assert_one_contains(&stack.errors(), "unknown `for_each` key `x`");
}

#[test]
fn a_failed_removal_in_one_batch_holds_the_next() {
    let resources =
        "\n  w: {type: pair, for_each: [a, b], with: {name: '${{ each.key }}', has_second: true}, rollout: {batch: 1}}";
    let mut stack = Stack::applied(ONE_CLUSTER, resources);
    stack.edit("true", "false");
    stack.cloud.lock().failing.insert("a-2".into());
    assert_eq!(addresses(&stack.apply().not_started), ["w", "w[b]/second"]);
}

#[test]
fn an_early_fact_waits_only_for_the_early_phase() {
    let stack = Stack::new(
        ONE_CLUSTER,
        "
  source: {type: thing}
  chart: {type: thing, early: [crd], parts: [webhook], value: '${{ resources.source.serial }}'}
  object: {type: thing, requires: [crd]}
  checked: {type: thing, requires: [crd, webhook]}",
    );
    gate(&stack, "source", "wrote object");
    stack.converge();
    stack.assert_order(&["prepared chart", "writing object", "wrote source", "wrote chart", "writing checked"]);
}

#[test]
fn a_lookup_starts_once_its_object_is_written_unless_it_has_needs() {
    let stack = Stack::new(
        ONE_CLUSTER,
        "
  chart: {type: thing, parts: [service, pod], written_first: [service]}
  service: {type: probe, optional: true}
  needy: {type: probe, name: service, needs: [chart]}
  pod: {type: probe}
  soon: {type: thing, value: '${{ resources.service.found }}'}
  late: {type: thing, needs: [needy]}
  later: {type: thing, needs: [pod]}",
    );
    gate(&stack, "chart", "wrote soon");
    stack.converge();
    assert_eq!(stack.value("hub", "soon"), true);
    stack.assert_order(&["wrote soon", "wrote chart", "writing late"]);
    stack.assert_order(&["wrote chart", "writing later"]);
}

#[test]
fn an_early_phase_waits_for_needs_and_its_objects_are_recorded_at_once() {
    let mut stack = Stack::new(
        ONE_CLUSTER,
        "
  first: {type: thing}
  source: {type: thing}
  chart: {type: thing, early: [crd], needs: [first], value: '${{ resources.source.serial }}'}",
    );
    stack.cloud.lock().failing.insert("source".into());
    stack.apply();
    stack.assert_order(&["wrote first", "prepared chart"]);
    stack.cloud.lock().failing.clear();
    stack.destroy();
    assert_eq!(stack.objects(), [""; 0]);
}

#[test]
fn an_inferred_edge_gives_way_to_a_written_one() {
    let stack =
        Stack::new(ONE_CLUSTER, "\n  a: {type: thing, requires: [p]}\n  b: {type: thing, parts: [p], needs: [a]}");
    stack.cloud.put("hub", "p", crate::Value::NULL);
    stack.converge();
    stack.assert_order(&["wrote a", "writing b"]);
}

const WEST_LEAVES: [&str; 7] = [
    "removed cluster-west",
    "removing system/worker-west",
    "removed system/worker-west",
    "removing system/login-west",
    "removed system/login-west",
    "removing project",
    "removing controller",
];

#[test]
fn a_registration_comes_before_its_worker_and_also_goes_before_it() {
    let mut stack = Stack::applied(FLEET, PLATFORM);
    stack.assert_order(&["wrote project", "writing cluster-west", "wrote cluster-west", "writing system/login-west"]);
    assert_eq!(stack.state().resources["worker[west]/release"].remove_after, ["registration[west]/object"]);
    stack.destroy();
    stack.assert_order(&WEST_LEAVES);
    assert_eq!((stack.objects(), stack.clusters_with_stack_record()), (vec![], vec![]));
}

#[test]
fn a_dropped_worker_loses_its_registration_first() {
    let mut stack = Stack::applied(FLEET, PLATFORM);
    stack.edit(WEST, "");
    stack.converge();
    stack.assert_order(&WEST_LEAVES[..5]);
    assert_eq!((stack.log().len(), stack.clusters_with_stack_record()), (8, vec!["east".into(), "hub".into()]));
}

#[test]
fn destroying_one_worker_takes_its_registration_and_no_other() {
    let mut stack = Stack::applied(FLEET, PLATFORM);
    stack.target(&["worker[west]"]);
    stack.destroy();
    assert_eq!(stack.log().len(), 6);
    stack.assert_order(&WEST_LEAVES[..5]);
}

#[test]
fn the_project_outlasts_a_worker_whose_registration_went_in_an_earlier_run() {
    let mut stack = Stack::applied(FLEET, PLATFORM);
    stack.cloud.lock().failing.insert("system/worker-west".into());
    stack.options.destroy = true;
    assert!(addresses(&stack.apply().not_started).contains(&"project"));
    stack.cloud.lock().failing.clear();
    stack.destroy();
    stack.assert_order(&WEST_LEAVES[1..]);
}

#[test]
fn remove_after_a_lookup_means_the_last_thing_that_it_waits_for() {
    let stack = Stack::applied(
        ONE_CLUSTER,
        "
  project: {type: thing}
  member: {type: thing, needs: [project]}
  token: {type: probe, name: member, needs: [project, member]}
  agent: {type: thing, value: '${{ resources.token.token }}', remove_after: [token]}",
    );
    assert_eq!(stack.state().resources["agent"].remove_after, ["member"]);
}

#[test]
fn a_dependent_is_updated_before_its_old_dependency_is_removed() {
    let mut stack = Stack::applied(
        ONE_CLUSTER,
        "\n  old: {type: thing}\n  user: {type: thing, value: '${{ resources.old.name }}'}",
    );
    stack.edit("old", "new");
    let failed = stack.fork();
    stack.converge();
    stack.assert_order(&["wrote new", "wrote user", "removing old"]);

    failed.cloud.lock().failing.insert("user".into());
    failed.apply();
    failed.apply();
    assert!(failed.objects().contains(&"hub:old".into()), "it has yet to let go");
}
