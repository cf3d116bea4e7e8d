//! Tests of `--timings`, which shows the duration of each step and the critical path.

use serde_json::Value;

use crate::schemas::Schema;
use crate::support::Project;

/// `last` cannot finish before `aside`, so its chain is the critical path on any machine.
const CHAINS: &str = "
resources:
  first: {type: command, cluster: hub, run: ['true']}
  aside: {type: command, cluster: hub, run: [touch, aside]}
  last: {type: command, cluster: hub, needs: [first], run: [sh, -c, 'until [ -e aside ]; do sleep 0.1; done; sleep 2']}
";

#[test]
fn each_step_is_drawn_and_the_critical_path_is_marked() {
    let project = Project::on_shared_clusters();
    project.config(CHAINS);
    let outcome = project.egs("apply --auto-approve --timings --format json").run().assert_success();
    let events = outcome.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let timings = events.into_iter().find(|event| event["event"] == "timings").unwrap();
    Schema::of("event").check(&timings).unwrap();
    let step = |address: &str| timings["steps"].as_array().unwrap().iter().find(|it| it["address"] == address).unwrap();
    assert_eq!(["first", "aside", "last"].map(|address| step(address)["critical"] == true), [true, false, true]);
    let seconds = |address| step(address)["seconds"].as_f64().unwrap();
    let path = timings["critical_path_seconds"].as_f64().unwrap();
    assert!((path - seconds("first") - seconds("last")).abs() < 1e-6, "{timings}");

    let row =
        |address: &str| outcome.stderr.lines().find(|it| it.contains(&format!("create {address} on hub"))).unwrap();
    assert!(row("last").starts_with('*') && row("last").contains("█│"), "{}", outcome.stderr);
    assert!(row("aside").starts_with(' ') && row("aside").contains('░'), "{}", outcome.stderr);
}

#[test]
fn a_failed_step_is_drawn_and_its_dependents_are_not() {
    let project = Project::on_shared_clusters();
    project.config(&CHAINS.replace("['true']", "['false']"));
    let outcome = project.egs("apply --auto-approve --timings").run().assert_failure();
    let rows = Vec::from_iter(outcome.stdout.lines().filter(|line| line.matches('│').count() == 2));
    assert_eq!(rows.len(), 2, "{}", outcome.stdout);
    assert!(rows.iter().all(|row| row.contains("first") == row.ends_with("failed")), "{rows:#?}");
    project.egs("apply --auto-approve").run().assert_failure().assert_never_shows("Timings");
}
