//! Applies random configs and interrupts each at every one of its writes, once by a failure and once by a crash.

use super::fake::Fault;
use super::model::{Link, Model};
use super::properties::for_each_seed;
use super::stack::Stack;

/// Returns two copies of the stack for each write of its next apply: one after that write failed, and one after a crash
/// there.
fn broken_runs(stack: &Stack) -> impl Iterator<Item = Stack> {
    let whole = stack.fork();
    whole.converge();
    let ticks = whole.cloud.lock().ticks;
    (1..=ticks).flat_map(|tick| [Fault::FailAt(tick), Fault::DieAt(tick)]).map(|fault| {
        let fork = Stack { parallelism: stack.parallelism, ..stack.fork() };
        fork.cloud.lock().fault = Some(fault);
        assert!(!fork.apply().succeeded(), "{fault:?} went unnoticed\n{}", fork.text);
        fork.cloud.lock().fault = None;
        fork
    })
}

/// Asserts that if `then` is in the log, `first` comes before it.
#[track_caller]
fn assert_waits(log: &[String], first: String, then: String, stack: &Stack) {
    if let Some(at) = log.iter().position(|line| *line == then) {
        assert!(log[..at].contains(&first), "`{then}` did not wait for `{first}` in {log:?}\n{}", stack.text);
    }
}

/// Asserts that no step starts while a prerequisite is being written or has failed.
fn assert_writes_in_order(model: &Model, stack: &Stack) {
    let log = stack.log();
    for (first, then, _) in model.edges().filter(|(first, _, _)| log.contains(&format!("writing {}", first.object()))) {
        assert_waits(&log, format!("wrote {}", first.object()), format!("writing {}", then.object()), stack);
    }
}

/// Asserts the order of the removals. `log` covers all the runs that it took to destroy the whole model.
fn assert_removes_in_order(model: &Model, log: &[String], stack: &Stack) {
    let goes_first =
        |object: String| model.edges().any(|(first, _, link)| link == Link::RemoveAfter && first.object() == object);
    for (first, then, link) in model.edges() {
        let [first, then] = [first.object(), then.object()];
        if log.contains(&format!("pre-removing {first}")) {
            assert_waits(log, format!("pre-removed {first}"), format!("removing {then}"), stack);
            assert_waits(log, format!("pre-removed {first}"), format!("removing {first}"), stack);
        }
        match link {
            Link::RemoveAfter => assert_waits(log, format!("removed {first}"), format!("removing {then}"), stack),
            _ if goes_first(first.clone()) => {}
            _ => assert_waits(log, format!("removed {then}"), format!("removing {first}"), stack),
        }
    }
}

#[test]
fn after_a_failure_or_a_crash_at_any_step_the_next_run_keeps_order_converges_and_orphans_nothing() {
    for_each_seed(30, 6, |random, model, stack| {
        stack.cloud.lock().has_pre_removals = true;
        // The interrupted run is a first install, an edit or a destroy.
        let (is_edited, is_destroyed) = [(false, false), (true, false), (true, false), (false, true)][random.below(4)];
        if is_edited || is_destroyed {
            stack.converge();
        }
        if is_edited {
            model.edit(random);
            model.write_to(stack);
        }
        stack.options.destroy = is_destroyed;
        for mut broken in broken_runs(stack) {
            let (mut next, before) = (model.clone(), broken.log());
            assert_writes_in_order(model, &broken);
            // The user tries again, changes the config, or gives up.
            match random.below(4) {
                0 => {
                    next.edit(random);
                    next.write_to(&mut broken);
                    broken.options.destroy = false;
                }
                1 => broken.options.destroy = true,
                _ => {}
            }
            broken.converge();
            assert_writes_in_order(&next, &broken);
            if is_destroyed && broken.options.destroy {
                assert_removes_in_order(model, &[before, broken.log()].concat(), &broken);
            }
            if broken.options.destroy { Model::default() } else { next }.assert_matches(&broken);
        }
    });
}
