//! Apply changes exactly what the plan named, after random edits of a stack and of its cluster.
//!
//! A seed runs until it has made every edit once, or for `EGS_TEST_ROUNDS` rounds. `EGS_TEST_SEEDS` runs more seeds,
//! from `EGS_TEST_FIRST_SEED` on.

mod edits;
pub mod snapshot;

use std::collections::BTreeMap;

use crate::support::{HelmMajor, Plan, Project};
use edits::{Deck, Edit};
use snapshot::{Difference, Snapshot};

/// Tells how to come by a failure again.
struct Witness(Vec<String>);

impl Drop for Witness {
    #[expect(clippy::print_stderr, reason = "the test harness shows it with the failure")]
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.0.join("\n"));
        }
    }
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|number| number.parse().unwrap())
}

/// The action and the diff of each object that the plan names.
fn named(plan: &Plan) -> BTreeMap<String, (&str, &str)> {
    let mut named = BTreeMap::new();
    for object in plan.all_objects() {
        let text = |key: &str| object[key].as_str().unwrap_or_default();
        let key = snapshot::key(text("kind"), text("namespace"), text("name"));
        assert!(named.insert(key, (text("action"), text("diff"))).is_none(), "named twice: {object}");
    }
    named
}

/// Plans and applies, and holds the one against the other.
fn round(project: &Project, must_change: &[&str]) {
    let hub = project.cluster("hub");
    let plan = project.plan_with("--verbose");
    let before = Snapshot::of(&hub);
    project.apply();
    let changed = Snapshot::of(&hub).since(&before);

    let named = named(&plan);
    let planned: Vec<_> = named.iter().map(|(key, (action, _))| (key, *action)).collect();
    let done: Vec<_> = changed.iter().map(|(key, difference)| (key, difference.action)).collect();
    assert_eq!(planned, done, "planned on the left, done on the right\n{changed:#?}\n{:#}", plan.json);
    for (key, difference) in &changed {
        assert_shown(key, difference, named[key].1);
    }
    // Without this, an egs that planned nothing and did nothing would pass.
    for key in must_change {
        assert!(changed.contains_key(*key), "{key} was left as it was\n{:#}", plan.json);
    }
    project.plan().assert_empty();
}

fn assert_shown(key: &str, difference: &Difference, diff: &str) {
    let shown: Vec<&str> = snapshot::paths_in(diff).collect();
    for field in &difference.fields {
        // What others added to an object ends with it.
        if field.contains(edits::FOREIGN) {
            assert_eq!(difference.action, "replace", "{key} lost {field}, which is someone else's");
        } else {
            let is_shown = shown.iter().any(|path| snapshot::is_within(path, field));
            assert!(is_shown, "{field} of {key} changed, and is not in its diff:\n{diff}");
        }
    }
    if difference.action == "update" {
        for path in shown {
            let has_changed = difference.fields.iter().any(|field| snapshot::is_within(path, field));
            assert!(has_changed, "{path} of {key} is in its diff, but only {:?} changed:\n{diff}", difference.fields);
        }
    }
}

fn play(helm: HelmMajor, seed: u64) {
    let mut witness = Witness(vec![format!("EGS_TEST_FIRST_SEED={seed}"), "the first install".to_owned()]);
    let project = Project::with_own_sandbox();
    project.use_helm(helm);
    project.copy_fixture("oracle");
    project.egs("sandbox up").run().assert_success();
    round(&project, &["Deployment apps/web", "Namespace apps", "CustomResourceDefinition widgets.oracle.example.com"]);

    // Each Helm gets edits of its own.
    let mut deck = Deck::new(2 * seed + u64::from(matches!(helm, HelmMajor::Four)));
    for number in 1.. {
        let hand = deck.deal();
        witness.0.push(format!("round {number}: {hand:?}"));
        let must_change: Vec<_> = hand.iter().filter_map(|edit| edit.make(&project)).collect();
        // A rollback may happen to do what an edit of the config asks for.
        round(&project, if hand.iter().any(Edit::is_rollback) { &[] } else { &must_change });
        if setting("EGS_TEST_ROUNDS").map_or(deck.is_empty(), |rounds| number >= rounds) {
            break;
        }
    }
}

fn apply_does_what_the_plan_named(helm: HelmMajor) {
    let first = setting("EGS_TEST_FIRST_SEED").unwrap_or(0);
    for seed in first..first + setting("EGS_TEST_SEEDS").unwrap_or(1) {
        play(helm, seed);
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
