//! Tests of state locking, including lock holders that are killed or suspended.

use rustix::process::Signal;

use super::{Backend, GATED, lines_in, on_each_shared_backend, stack};
use crate::support::{Project, Running, eventually};

on_each_shared_backend!(
    eight_concurrent_applies_hold_the_lock_one_at_a_time,
    the_next_run_gets_the_lock_after_its_holder_is_killed,
    a_holder_is_named_renews_its_lock_and_blocks_no_plan,
    a_suspended_writer_whose_lock_expired_cannot_overwrite_the_state,
    a_forced_unlock_stops_a_running_holder,
    an_interrupt_releases_the_lock,
    a_run_that_lost_its_lock_retries_no_step_and_keeps_the_stack_record,
);

fn start_lock_holder(project: &Project) -> Running {
    let running = project.egs("apply --auto-approve").spawn();
    eventually("the step has begun", || lines_in(project, "begun") == 1);
    running
}

fn eight_concurrent_applies_hold_the_lock_one_at_a_time(backend: Backend) {
    let body = "vars: {run: 0}
resources:
  work: {type: command, run: [sh, -c, 'echo in >>trace; sleep 0.3; echo out >>trace'], triggers: '${{ vars.run }}'}";
    let project = stack(backend, "", body);
    let start = |run| project.egs(&format!("apply --auto-approve --lock-timeout 4m --var run={run}")).spawn();
    Vec::from_iter((1..=8).map(start)).into_iter().for_each(|running| _ = running.finish().assert_success());
    assert_eq!(project.read("trace"), "in\nout\n".repeat(8));

    // Each holder's state versions are consecutive, and none is lost.
    let history = project.egs("state history --format json").run().assert_success().json();
    let mut holders = Vec::from_iter(history.as_array().unwrap().iter().map(|version| &version["by"]));
    assert_eq!(history[0]["serial"], holders.len());
    holders.dedup();
    assert_eq!(holders.len(), 8, "{history:#}");
}

fn the_next_run_gets_the_lock_after_its_holder_is_killed(backend: Backend) {
    let project = stack(backend, "lock_ttl: 3s", GATED);
    let holder = start_lock_holder(&project);
    holder.signal(Signal::KILL);
    assert_eq!(holder.finish().code, None);
    let other = project.checkout_elsewhere();
    assert_eq!(other.plan().change("gate")["reasons"][0], "incomplete");
    other.write("go", "");
    other.apply().assert_stderr("Waiting for the lock of `egs apply`");
    other.plan().assert_empty();
}

fn a_holder_is_named_renews_its_lock_and_blocks_no_plan(backend: Backend) {
    let project = stack(backend, "lock_ttl: 6s", GATED);
    let holder = start_lock_holder(&project);
    project
        .egs("apply --auto-approve --lock-timeout 8s")
        .run()
        .assert_failure()
        .assert_stderr("locked by `egs apply`, process");
    assert_eq!(project.plan().actions(), ["create after", "update gate"]);
    let mut waiting = project.egs("apply --auto-approve --lock-timeout 4m").spawn();
    waiting.await_stderr("Waiting for the lock");
    project.write("go", "");
    holder.finish().assert_success();
    waiting.finish().assert_success().assert_stdout("No changes");
}

fn a_suspended_writer_whose_lock_expired_cannot_overwrite_the_state(backend: Backend) {
    let project = stack(backend, "lock_ttl: 3s", GATED);
    let sleeper = start_lock_holder(&project);
    sleeper.signal(Signal::STOP);
    let other = project.checkout_elsewhere();
    other.config(&format!(
        "state: {}\nresources: {{other: {{type: command, run: ['true']}}}}",
        backend.state_config("")
    ));
    other.apply();
    let stored = other.egs("state pull").run().assert_success().stdout;
    project.write("go", "");
    sleeper.signal(Signal::CONT);
    let woken = sleeper.finish().assert_failure();
    assert_eq!(woken.stderr.matches("has lost the lock").count(), 1, "{}", woken.stderr);
    assert_eq!((other.egs("state pull").run().stdout, lines_in(&project, "after")), (stored, 0));
}

fn a_forced_unlock_stops_a_running_holder(backend: Backend) {
    let project = stack(backend, "lock_ttl: 1h", GATED);
    project.egs("state unlock").run().assert_success().assert_stdout("is not locked");
    let holder = start_lock_holder(&project);
    project.egs("state unlock").run().assert_failure().assert_stderr("locked by `egs apply`").assert_stderr("--force");
    project.egs("state unlock --force").run().assert_success();
    project.write("go", "");
    holder.finish().assert_failure().assert_stderr("has lost the lock");
    assert_eq!(lines_in(&project, "after"), 0);
    project.apply();
    assert_eq!(lines_in(&project, "after"), 1);
}

fn an_interrupt_releases_the_lock(backend: Backend) {
    let project = stack(backend, "lock_ttl: 1h", GATED);
    project.egs("apply").run().assert_failure().assert_stderr("--auto-approve");
    let mut holder = start_lock_holder(&project);
    holder.signal(Signal::INT);
    holder.await_stderr("Interrupt again");
    holder.signal(Signal::INT);
    holder.finish().assert_failure();
    project.egs("state unlock").run().assert_success().assert_stdout("is not locked");
}

#[test]
fn a_local_lock_is_waited_for_and_cannot_be_broken() {
    let project = stack(Backend::Local, "", GATED);
    let holder = start_lock_holder(&project);
    project.egs("state unlock --force").run().assert_failure().assert_stderr("still running");
    let mut waiting = project.egs("apply --auto-approve --lock-timeout 4m").spawn();
    waiting.await_stderr("Waiting for the lock of `egs apply`");
    project.write("go", "");
    holder.finish().assert_success();
    waiting.finish().assert_success().assert_stdout("No changes");
}

fn a_run_that_lost_its_lock_retries_no_step_and_keeps_the_stack_record(backend: Backend) {
    const WAIT: &str = "echo >>begun; until [ -e go ] || [ ! -e begun ]; do sleep 0.1; done";
    let step = format!(
        "{{type: command, cluster: hub, run: [sh, -c, 'test -e ok || exit; {WAIT}'], destroy: [sh, -c, '{WAIT}']}}"
    );
    let project = stack(backend, "lock_ttl: 1h", &format!("resources: {{a: {step}, b: {step}}}"));
    project.egs("apply --auto-approve").run().assert_failure();
    project.write("ok", "");
    let record = format!("egs-stack-{}", project.name());
    for (command, steps) in [("apply --parallelism 1", 1), ("destroy", 2)] {
        let running = project.egs(&format!("{command} --auto-approve")).spawn();
        eventually("the steps have begun", || lines_in(&project, "begun") == steps);
        project.egs("state unlock --force").run().assert_success();
        project.write("go", "");
        running.finish().assert_failure().assert_stderr("has lost the lock");
        assert_eq!(lines_in(&project, "begun"), steps);
        assert!(project.cluster("hub").get("v1", "Secret", Some("kube-system"), &record).is_some());
        ["begun", "go"].into_iter().for_each(|file| std::fs::remove_file(project.path(file)).unwrap());
    }
}

#[test]
fn a_push_does_not_drop_what_a_killed_run_has_journalled() {
    let project = stack(Backend::Local, "", GATED);
    let holder = start_lock_holder(&project);
    let mut early = project.egs("state pull").run().assert_success().json();
    early["resources"] = serde_json::json!({});
    holder.signal(Signal::KILL);
    holder.finish();
    project.egs("state push -").stdin(&early.to_string()).run().assert_failure().assert_stderr("pull it again");
    project.egs("state history").run().assert_stdout("1 resource ");
}
