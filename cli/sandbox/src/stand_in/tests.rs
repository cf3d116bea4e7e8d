//! The built-in rules, played against a world in memory.

use serde_json::Value;

use super::ledger::Verb;
use super::rule::Object;
use super::*;

const FINALIZER: &str = "worker.kubeslice.io/cluster-deregister-finalizer";

struct Stage {
    operator: Operator,
    now: Instant,
}

impl Stage {
    fn new() -> Self {
        let mut operator = Operator { rules: rule::built_in().unwrap(), ..Operator::default() };
        operator.world.clusters.insert("hub".into(), json!({"server": "https://hub.invalid", "ca": "PEM"}));
        Self { operator, now: Instant::now() }
    }

    fn change(&mut self, cluster: &str, change: fn(Value) -> Change, object: Value) -> Vec<(Verb, Value)> {
        let kind = Object::try_from(object.clone()).unwrap().kind;
        self.operator.world.record(cluster.into(), kind, change(object));
        self.wait(Duration::ZERO)
    }

    fn wait(&mut self, time: Duration) -> Vec<(Verb, Value)> {
        self.now += time;
        let Operator { rules, world, ledger, .. } = &mut self.operator;
        let steps = ledger.agenda(rules, world, self.now).unwrap().steps;
        let taken = steps.iter().map(|step| (step.verb, step.object.fields.clone())).collect();
        steps.into_iter().for_each(|step| ledger.done(step));
        taken
    }
}

fn names(steps: &[(Verb, Value)]) -> Vec<(Verb, &str)> {
    steps.iter().map(|(verb, object)| (*verb, object["metadata"]["name"].as_str().unwrap())).collect()
}

fn deployment(name: &str, worker: &str, available: u32) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "uid": name},
        "spec": {"template": {"spec": {"containers": [{"env": [{"name": "CLUSTER_NAME", "value": worker}]}]}}},
        "status": {"availableReplicas": available},
    })
}

fn controller(available: u32) -> Value {
    deployment("kubeslice-controller-manager", "", available)
}

fn project(users: &[&str]) -> Value {
    json!({
        "apiVersion": "controller.kubeslice.io/v1alpha1", "kind": "Project", "metadata": {"name": "p", "uid": "p"},
        "spec": {"serviceAccount": {"readWrite": users}},
    })
}

fn registration() -> Value {
    json!({
        "apiVersion": "controller.kubeslice.io/v1alpha1", "kind": "Cluster",
        "metadata": {"name": "w", "namespace": "kubeslice-p", "uid": "w"},
    })
}

#[test]
fn a_project_is_served_only_by_an_available_controller_on_its_cluster() {
    let mut stage = Stage::new();
    assert_eq!(stage.change("hub", Change::Applied, project(&["ann", "bob"])), []);
    assert_eq!(stage.change("hub", Change::Applied, controller(0)), []);
    assert_eq!(stage.change("west", Change::Applied, controller(1)), []);

    let steps = stage.change("hub", Change::Applied, controller(1));
    let expected = ["kubeslice-p", "kubeslice-rbac-rw-ann", "kubeslice-rbac-rw-bob"];
    assert_eq!(names(&steps), expected.map(|name| (Verb::Apply, name)));
    assert_ne!(steps[1].1["stringData"]["token"], steps[2].1["stringData"]["token"]);
    assert_eq!(stage.wait(Duration::from_secs(9)), []);
}

#[test]
fn what_was_made_goes_with_its_user_or_its_project() {
    let mut stage = Stage::new();
    stage.change("hub", Change::Applied, controller(1));
    stage.change("hub", Change::Applied, project(&["ann", "bob"]));
    let steps = stage.change("hub", Change::Applied, project(&["ann"]));
    assert_eq!(names(&steps), [(Verb::Delete, "kubeslice-rbac-rw-bob")]);
    let steps = stage.change("hub", Change::Deleted, project(&["ann"]));
    assert_eq!(names(&steps), [(Verb::Delete, "kubeslice-p"), (Verb::Delete, "kubeslice-rbac-rw-ann")]);
}

#[test]
fn a_controller_that_is_gone_cleans_nothing_up() {
    let mut stage = Stage::new();
    stage.change("hub", Change::Applied, controller(1));
    stage.change("hub", Change::Applied, project(&[]));
    assert_eq!(stage.change("hub", Change::Deleted, controller(1)), []);
    assert_eq!(stage.change("hub", Change::Deleted, project(&[])), []);
    assert_eq!(stage.change("hub", Change::Applied, controller(1)), []);
}

#[test]
fn the_secret_of_a_worker_is_filled_in_two_steps() {
    let mut stage = Stage::new();
    stage.change("hub", Change::Applied, controller(1));
    let first = stage.change("hub", Change::Applied, registration());
    assert_eq!(names(&first), [(Verb::Apply, "kubeslice-rbac-worker-w")]);
    assert_eq!(first[0].1["stringData"]["ca.crt"], "PEM");
    let second = stage.wait(Duration::from_secs(1));
    assert_eq!(second[0].1["stringData"], json!({"clusterName": "w", "controllerEndpoint": "https://hub.invalid"}));
}

#[test]
fn only_the_running_operator_of_that_worker_moves_the_finalizer() {
    let operator = |worker, available| deployment("kubeslice-operator", worker, available);
    let mut stage = Stage::new();
    stage.change("hub", Change::Applied, registration());
    assert_eq!(stage.change("east", Change::Applied, operator("other", 1)), []);
    let steps = stage.change("west", Change::Applied, operator("w", 1));
    assert_eq!(steps[0].1["metadata"]["finalizers"], json!([FINALIZER]));

    let mut terminating = registration();
    terminating["metadata"]["finalizers"] = json!(["somebody/else", FINALIZER]);
    terminating["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
    stage.change("west", Change::Applied, operator("w", 0));
    assert_eq!(stage.change("hub", Change::Applied, terminating), []);
    let steps = stage.change("west", Change::Applied, operator("w", 1));
    assert_eq!(steps[0].1["metadata"]["finalizers"], json!(["somebody/else"]));
}

#[test]
fn the_namespaces_of_a_hook_outlive_it() {
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "w-ensure-namespaces"}});
    let mut stage = Stage::new();
    let steps = stage.change("hub", Change::Applied, job.clone());
    assert_eq!(names(&steps), [(Verb::Apply, "spire"), (Verb::Apply, "kubeslice-nsm-webhook-system")]);
    assert_eq!(stage.change("hub", Change::Deleted, job), []);
}
