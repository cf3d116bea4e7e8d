//! Tests the rules of the simulated operators against objects in memory, without a cluster.

use serde_json::Value;

use super::rule::Object;
use super::rule_engine::Verb;
use super::*;

/// Runs rules with a simulated clock, and returns the writes that they call for.
struct Harness {
    operator: Operator,
    now: Instant,
}

impl Harness {
    fn new(rules: Vec<Rule>) -> Self {
        Self { operator: Operator { rules, ..Operator::default() }, now: Instant::now() }
    }

    fn change(&mut self, cluster: &str, change: fn(Value) -> Change, object: Value) -> Vec<(Verb, Value)> {
        let kind = Object::try_from(object.clone()).unwrap().kind;
        self.operator.cache.record(cluster.into(), kind, change(object));
        self.wait(Duration::ZERO)
    }

    fn wait(&mut self, time: Duration) -> Vec<(Verb, Value)> {
        self.now += time;
        let Operator { rules, cache, rule_engine, .. } = &mut self.operator;
        let steps = rule_engine.pending_steps(rules, cache, self.now).unwrap().steps;
        let taken = steps.iter().map(|step| (step.verb, step.object.fields.clone())).collect();
        steps.into_iter().for_each(|step| rule_engine.done(step));
        taken
    }
}

fn names(steps: &[(Verb, Value)]) -> Vec<(Verb, &str)> {
    steps.iter().map(|(verb, object)| (*verb, object["metadata"]["name"].as_str().unwrap())).collect()
}

/// These rules use the keys that control when a rule acts, and when the objects that it created are deleted.
const RULES: &str = r#"
- name: accounts
  for: &team {apiVersion: example.com/v1, kind: Team}
  each: object.spec.members
  while: &operator-runs
    - available: true
      object: {apiVersion: apps/v1, kind: Deployment}
  create:
    - {apiVersion: v1, kind: Secret, metadata: {name: "${item}"}, stringData: {token: "${token}"}}
- name: finalizer
  for: *team
  while: *operator-runs
  delay_ms: 500
  finalizer: example.com/team
"#;

fn operator(available: u32) -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "status": {"availableReplicas": available}})
}

fn team(members: &[&str]) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Team", "metadata": {"name": "t"}, "spec": {"members": members}})
}

#[test]
fn a_rule_acts_once_and_only_while_its_operator_is_available_on_the_same_cluster() {
    let mut harness = Harness::new(serde_saphyr::from_str(RULES).unwrap());
    assert_eq!(harness.change("hub", Change::Applied, team(&["ann", "bob"])), []);
    assert_eq!(harness.change("hub", Change::Applied, operator(0)), []);
    assert_eq!(harness.change("west", Change::Applied, operator(1)), []);

    let steps = harness.change("hub", Change::Applied, operator(1));
    assert_eq!(names(&steps), [(Verb::Apply, "ann"), (Verb::Apply, "bob")]);
    assert_ne!(steps[0].1["stringData"]["token"], steps[1].1["stringData"]["token"]);
    assert_eq!(harness.wait(Duration::ZERO), []);
}

#[test]
fn created_objects_are_deleted_with_their_item_or_their_subject() {
    let mut harness = Harness::new(serde_saphyr::from_str(RULES).unwrap());
    harness.change("hub", Change::Applied, operator(1));
    harness.change("hub", Change::Applied, team(&["ann", "bob"]));
    assert_eq!(names(&harness.change("hub", Change::Applied, team(&["ann"]))), [(Verb::Delete, "bob")]);
    assert_eq!(names(&harness.change("hub", Change::Deleted, team(&["ann"]))), [(Verb::Delete, "ann")]);
}

#[test]
fn an_operator_that_is_gone_cleans_nothing_up() {
    let mut harness = Harness::new(serde_saphyr::from_str(RULES).unwrap());
    harness.change("hub", Change::Applied, operator(1));
    harness.change("hub", Change::Applied, team(&["ann"]));
    assert_eq!(harness.change("hub", Change::Deleted, operator(1)), []);
    assert_eq!(harness.change("hub", Change::Deleted, team(&["ann"])), []);
    assert_eq!(harness.change("hub", Change::Applied, operator(1)), []);
}

#[test]
fn a_finalizer_is_added_after_the_delay_and_removed_without_touching_others() {
    let mut harness = Harness::new(serde_saphyr::from_str(RULES).unwrap());
    harness.change("hub", Change::Applied, operator(1));
    assert_eq!(harness.change("hub", Change::Applied, team(&[])), []);
    assert_eq!(harness.wait(Duration::from_secs(1))[0].1["metadata"]["finalizers"], json!(["example.com/team"]));

    let mut terminating = team(&[]);
    terminating["metadata"]["finalizers"] = json!(["somebody/else", "example.com/team"]);
    terminating["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
    let steps = harness.change("hub", Change::Applied, terminating);
    assert_eq!(steps[0].1["metadata"]["finalizers"], json!(["somebody/else"]));
}

#[test]
fn the_namespaces_of_a_hook_outlive_it() {
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "w-ensure-namespaces"}});
    let mut harness = Harness::new(rule::built_in().unwrap());
    let steps = harness.change("hub", Change::Applied, job.clone());
    assert_eq!(names(&steps), [(Verb::Apply, "spire"), (Verb::Apply, "kubeslice-nsm-webhook-system")]);
    assert_eq!(harness.change("hub", Change::Deleted, job), []);
}
