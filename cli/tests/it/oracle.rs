//! A randomised test: after edits to a config and to its cluster, an apply must change exactly what the plan showed,
//! and must lose no volume that the plan did not flag as data loss.
//!
//! Each seed makes every edit once. `docs/testing.md` lists the environment variables for longer runs.

mod checks;
mod edits;
mod queue;
mod scenarios;
mod snapshot;

use crate::support::{Cluster, HelmMajor, Project};
use checks::{Expected, Losses};
use queue::{EditQueue, QueueItem};
use scenarios::Run;
use snapshot::Snapshot;

/// One round in this many passes `--keep-data`.
const KEEP_DATA_EVERY: u64 = 4;

/// The seed and the edits so far. They are printed on a panic, so that the failure can be reproduced.
struct ReplayLog(Vec<String>);

impl Drop for ReplayLog {
    #[expect(clippy::print_stderr, reason = "the test harness shows it with the failure")]
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.0.join("\n"));
        }
    }
}

pub fn env_number(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|number| number.parse().unwrap())
}

/// Plans and applies, and checks the changes on the cluster against the plan.
fn round(project: &Project, hub: &Cluster, expected: &Expected) -> Losses {
    let flags = if expected.keeps_data { "--keep-data" } else { "" };
    let before = Snapshot::settled(hub);
    let plan = project.plan_with(&format!("--verbose {flags}"));
    if checks::loses_data(&plan) {
        let refused = project.egs(&format!("apply --sandbox --auto-approve {flags}")).run();
        refused.assert_failure().assert_stderr("--allow-data-loss");
        let changed = Snapshot::settled(hub).since(&before);
        assert!(changed.is_empty(), "an apply that was refused made changes: {changed:#?}");
        project.apply_with(&format!("--allow-data-loss {flags}"));
    } else {
        project.apply_with(flags);
    }
    let losses = checks::assert_as_planned(&plan, &before, &Snapshot::settled(hub), expected);
    project.plan().assert_empty();
    losses
}

#[expect(clippy::print_stderr, reason = "the counts are the result of a long run")]
fn run_seed(helm: HelmMajor, seed: u64) {
    let mut replay_log = ReplayLog(vec![format!("EGS_TEST_FIRST_SEED={seed}"), "the first install".to_owned()]);
    let project = Project::with_own_sandbox();
    project.use_helm(helm);
    project.copy_fixture("oracle");
    project.egs("sandbox up").run().assert_success();
    let hub = project.cluster("hub");
    scenarios::prepare(&project, &hub);
    let installed = ["Deployment apps/web", "Namespace apps", "CustomResourceDefinition widgets.oracle.example.com"];
    round(&project, &hub, &Expected { changed: installed.map(String::from).into(), ..Expected::default() });

    // Each Helm version gets its own seed, and half of the requested edits.
    let own_seed = 2 * seed + u64::from(matches!(helm, HelmMajor::Four));
    let wanted = env_number("EGS_TEST_EDITS").map(|edits| edits.div_ceil(2));
    let mut queue = EditQueue::new(own_seed, std::env::var("EGS_TEST_ONLY").unwrap_or_default());
    let (mut runs, mut count, mut losses) = (Vec::new(), 0, Losses::default());
    for number in 1.. {
        if queue.is_empty() && wanted.is_some_and(|wanted| count < wanted) {
            queue.refill();
        }
        let batch = if wanted.is_none_or(|wanted| count < wanted) { queue.next_batch() } else { Vec::new() };
        let mut edits = Vec::new();
        for (position, item) in batch.into_iter().enumerate() {
            match item {
                QueueItem::Edit(edit) => edits.push(edit),
                QueueItem::Scenario(scenario, source) => {
                    runs.push(Run::new(format!("r{number}n{position}"), scenario, source))
                }
            }
        }
        if edits.is_empty() && runs.is_empty() {
            break;
        }
        let keeps_data = (own_seed + number).is_multiple_of(KEEP_DATA_EVERY);
        let mut expected = Expected { keeps_data, ..Expected::default() };
        replay_log.0.push(format!("round {number}, keep-data {keeps_data}: {edits:?}"));
        replay_log.0.extend(runs.iter().map(|run| format!("  {run:?}")));
        count += (edits.len() + runs.len()) as u64;

        runs.retain_mut(|run| run.advance(&project, &hub, &mut expected));
        let changed = Vec::from_iter(edits.iter().filter_map(|edit| edit.make(&project, &hub)));
        // A Helm rollback may happen to make the same change as a config edit, which leaves the apply nothing to do.
        if !edits.iter().any(edits::Edit::is_rollback) {
            expected.changed.extend(changed.into_iter().map(String::from));
        }
        losses += round(&project, &hub, &expected);
    }
    assert!(count > 0, "EGS_TEST_ONLY matches no edit");
    let Losses { objects, volumes } = losses;
    eprintln!(
        "Helm {helm:?}, seed {seed}: {count} edits, {objects} objects vanished, {volumes} of them claims or volumes"
    );
}

fn apply_does_what_the_plan_named(helm: HelmMajor) {
    let first = env_number("EGS_TEST_FIRST_SEED").unwrap_or(0);
    // The extra seed runs with only one Helm version, to keep CI short.
    let extra =
        env_number("EGS_TEST_EXTRA_SEED").filter(|seed| seed.is_multiple_of(2) == matches!(helm, HelmMajor::Three));
    for seed in (first..first + env_number("EGS_TEST_SEEDS").unwrap_or(1)).chain(extra) {
        run_seed(helm, seed);
    }
}

#[test]
fn apply_does_what_the_plan_named_on_helm_3() {
    apply_does_what_the_plan_named(HelmMajor::Three);
}

#[test]
fn apply_does_what_the_plan_named_on_helm_4() {
    apply_does_what_the_plan_named(HelmMajor::Four);
}
