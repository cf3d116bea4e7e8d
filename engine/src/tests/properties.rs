//! Property tests over random configs and edits. Set `EGS_TEST_SEEDS` to run more cases.

use super::model::{Link, Model, Random};
use super::stack::Stack;

/// Runs `check` on a random stack for each seed, and prints the seed that fails.
pub(super) fn for_each_seed(seeds: u64, most: usize, check: impl Fn(&mut Random, &mut Model, &mut Stack)) {
    struct SeedPrinter(u64);
    impl Drop for SeedPrinter {
        #[expect(clippy::print_stderr, reason = "the test harness shows it with the failure")]
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("with seed {}", self.0);
            }
        }
    }
    for seed in 0..std::env::var("EGS_TEST_SEEDS").map_or(seeds, |count| count.parse().unwrap()) {
        let (_printer, mut random) = (SeedPrinter(seed), Random::new(seed));
        let (mut model, mut stack) = (Model::random(&mut random, most), Stack::default());
        stack.cloud.lock().seed = random.below(1000);
        stack.parallelism = Some(1 + random.below(6));
        model.write_to(&mut stack);
        check(&mut random, &mut model, &mut stack);
    }
}

/// Checks the order of two lines of the log, if both are in it.
#[track_caller]
fn assert_order_if_done(stack: &Stack, first: String, then: String) {
    if stack.log().contains(&first) && stack.log().contains(&then) {
        stack.assert_order(&[&first, &then]);
    }
}

#[test]
fn every_edit_converges_in_one_apply_along_the_edges() {
    for_each_seed(40, 10, |random, model, stack| {
        for _ in 0..4 {
            let previews = stack.plan().changes().iter().filter(|change| change.action != crate::Action::Move).count();
            stack.converge();
            model.assert_matches(stack);
            assert!(stack.log().iter().filter(|line| line.starts_with("wrote")).count() <= previews, "{}", stack.text);
            for (first, then, _) in model.edges() {
                assert_order_if_done(stack, format!("wrote {}", first.object()), format!("writing {}", then.object()));
            }
            model.edit(random);
            model.write_to(stack);
        }
    });
}

#[test]
fn destroy_runs_backwards_from_state_alone_and_leaves_nothing() {
    for_each_seed(60, 10, |random, model, stack| {
        stack.converge();
        model.edit(random);
        model.write_to(stack);
        stack.converge();
        stack.write("version: 1\nname: test\n", " {}");
        stack.destroy();
        let goes_first = |object: String| {
            model.edges().any(|(first, _, link)| link == Link::RemoveAfter && first.object() == object)
        };
        for (first, then, link) in model.edges() {
            let (earlier, later) = match link {
                Link::RemoveAfter => (first, then),
                _ if goes_first(first.object()) => continue,
                _ => (then, first),
            };
            stack.assert_order(&[&format!("removed {}", earlier.object()), &format!("removing {}", later.object())]);
        }
        Model::default().assert_matches(stack);
        assert!(stack.state().clusters.is_empty());
    });
}

#[test]
fn applying_one_target_first_changes_nothing_in_the_end() {
    for_each_seed(60, 8, |random, model, stack| {
        stack.converge();
        model.edit(random);
        model.name_all_edges();
        model.write_to(stack);
        let plan = stack.plan();
        let Some(change) = plan.changes().get(random.below(plan.changes().len().max(1))) else { return };
        stack.target(&[change.address.as_str()]);
        let report = stack.apply();
        assert!(report.succeeded(), "{:?} {:?}\n{}", stack.options.selection.targets, report.errors, stack.text);
        stack.target(&[]);
        stack.converge();
        model.assert_matches(stack);
    });
}
