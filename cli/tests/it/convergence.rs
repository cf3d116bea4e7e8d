//! A randomised test: after edits are applied in place, the live objects must equal those of a fresh install of the
//! same config.
//!
//! `docs/testing.md` lists the environment variables for longer runs.

mod config;
mod live;
mod stack;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::oracle::env_number;
use crate::support::{Cluster, HelmMajor, Plan, Project};
use config::{Edit, Install, Object, Source};
use live::{FOREIGN, comparable, differences, key_of};
use stack::Stack;

/// In the default, quick run, each fixture object is in this many of the sources, and there is one round of edits.
const QUICK_COPIES: usize = 2;

/// The state of the test for one seed.
struct Run<'a> {
    hub: &'a Cluster<'a>,
    stack: Stack<'a>,
    random: Rng,
    objects: Vec<Object>,
    /// The live objects at the end of the last round, by key.
    live_objects: BTreeMap<String, Value>,
    /// Every edit that was applied, by the key of its object.
    history: BTreeMap<String, Vec<String>>,
    applied: BTreeMap<&'static str, u64>,
    applied_to_charts: u64,
    refused: usize,
    /// The failures found so far, each as an object's key and a description.
    failures: BTreeSet<(String, String)>,
}

impl Run<'_> {
    fn key(&self, object: &Object) -> String {
        key_of(&object.body(&self.stack.install), &self.stack.install)
    }

    #[expect(clippy::print_stderr, reason = "a later failure of egs must not hide this one")]
    fn record_failure(&mut self, key: &str, what: String) {
        if self.failures.insert((key.to_owned(), what.clone())) {
            let edits = self.history.get(key).into_iter().flatten();
            eprintln!("{key}: {what}{}", String::from_iter(edits.map(|edit| format!("\n    {edit}"))));
        }
    }

    fn round(&mut self, number: u64) {
        let before = self.objects.clone();
        let mut edits = Vec::from_iter(self.objects.iter_mut().map(|object| object.edit(&mut self.random)));
        let plan = self.plan_without_refused(&before, &mut edits);
        for (object, edits) in self.objects.iter().zip(edits) {
            for Edit { category, detail, .. } in edits {
                self.history.entry(self.key(object)).or_default().push(format!("round {number}: {category} {detail}"));
                *self.applied.entry(category).or_default() += 1;
                self.applied_to_charts += u64::from(object.source.is_chart());
            }
        }
        self.stack.apply();
        let live_objects = live::read(self.hub, &self.objects, &self.stack.install);
        let earlier = std::mem::replace(&mut self.live_objects, live_objects);
        self.check_writes(&plan, &earlier);
        self.check_next_plan_is_empty();
        self.compare_with_fresh_install(number);
    }

    /// Plans, and reverts the edits of each object that the plan rejects, until the plan succeeds.
    fn plan_without_refused(&mut self, before: &[Object], edits: &mut [Vec<Edit>]) -> Plan {
        loop {
            self.stack.write(&self.objects, &Source::ALL);
            let outcome = self.stack.plan();
            if outcome.code == Some(0) {
                return Plan { json: outcome.json() };
            }
            let errors = Vec::from_iter(outcome.stderr.split("error: ").skip(1));
            let refused_so_far = self.refused;
            for (at, edits) in edits.iter_mut().enumerate().filter(|(_, edits)| !edits.is_empty()) {
                let body = self.objects[at].body(&self.stack.install);
                let Some(error) = errors.iter().find(|it| it.contains(body["metadata"]["name"].as_str().unwrap()))
                else {
                    continue;
                };
                if !edits.iter().any(|edit| edit.is_refusable) {
                    self.record_failure(&self.key(&before[at]), format!("the plan refuses {edits:?}: {error}"));
                }
                self.refused += std::mem::take(edits).len();
                self.objects[at] = before[at].clone();
            }
            assert!(self.refused > refused_so_far, "the plan fails, and names no edited object:\n{}", outcome.stderr);
        }
    }

    fn planned(&self, plan: &Plan) -> BTreeMap<String, Value> {
        let entry = |change: &Value| (live::key(&change["kind"], &change["name"], &self.stack.install), change.clone());
        plan.all_objects().map(entry).collect()
    }

    /// Checks that the plan showed every change, that no workload rolled out twice, and that third-party annotations
    /// remain.
    fn check_writes(&mut self, plan: &Plan, earlier: &BTreeMap<String, Value>) {
        let planned = self.planned(plan);
        for (key, old) in earlier {
            let Some(new) = self.live_objects.get(key).cloned() else { continue };
            let [was, is] = [old, &new].map(|live| comparable(live, &self.stack.install));
            let action = match () {
                () if old["metadata"]["uid"] != new["metadata"]["uid"] => Some("replace"),
                () => (was != is).then_some("update"),
            };
            let shown = planned.get(key).and_then(|change| change["action"].as_str());
            if action.is_some() && shown != action {
                self.record_failure(
                    key,
                    format!("the plan showed {shown:?} for {action:?}: {:?}", differences("", &is, &was)),
                );
            }
            if action == Some("replace") {
                continue;
            }
            if old["metadata"]["annotations"][FOREIGN] != new["metadata"]["annotations"][FOREIGN] {
                self.record_failure(key, "someone else's annotation is gone".into());
            }
            let generation = |live: &Value| live["metadata"]["generation"].as_u64().unwrap_or_default();
            if new["spec"]["template"].is_object() && generation(&new) > generation(old) + 1 {
                self.record_failure(key, "one apply changed its spec twice".into());
            }
        }
    }

    fn check_next_plan_is_empty(&mut self) {
        let plan = Plan { json: self.stack.plan().assert_success().json() };
        let planned = self.planned(&plan);
        if planned.is_empty() {
            plan.assert_empty();
        }
        for (key, change) in planned {
            self.record_failure(&key, format!("the next plan has {}: {}", change["action"], change["diff"]));
        }
    }

    fn compare_with_fresh_install(&mut self, round: u64) {
        let install = Install { name: format!("fresh{round}x"), first_node_port: 30040 };
        let fresh = Stack { project: self.stack.project, install };
        fresh.write(&self.objects, &Source::ALL);
        fresh.apply();
        let expected = live::read(self.hub, &self.objects, &fresh.install);
        for object in self.objects.clone().iter().filter(|object| object.is_present) {
            let (key, body) = (self.key(object), object.body(&self.stack.install));
            let wanted = comparable(&expected[&key], &fresh.install);
            let Some(live) = self.live_objects.get(&key).cloned() else {
                self.record_failure(&key, "it is missing".into());
                continue;
            };
            for difference in differences("", &comparable(&live, &self.stack.install), &wanted) {
                if object.source == Source::Kubectl && stays_with_kubectl(&difference, &body) {
                    continue;
                }
                self.record_failure(&key, difference);
            }
            let ports = body["spec"]["ports"].as_array().into_iter().flatten().enumerate();
            for (at, port) in ports.filter(|(_, port)| port["nodePort"].is_u64()) {
                if live["spec"]["ports"][at]["nodePort"] != port["nodePort"] {
                    self.record_failure(&key, format!("it lacks the node port of {port}"));
                }
            }
        }
        for key in Vec::from_iter(self.live_objects.keys().filter(|key| !expected.contains_key(*key)).cloned()) {
            self.record_failure(&key, "it has left the config, and is still there".into());
        }
        // Free the node ports for the next fresh install.
        for service in expected.values().filter(|live| live["kind"] == "Service") {
            self.hub.delete("v1", "Service", Some(&fresh.install.name), service["metadata"]["name"].as_str().unwrap());
        }
    }
}

/// Whether a difference is one of the two fields that stay with kubectl's field manager when the config drops them.
/// Shared ownership of `replicas` is how an autoscaler takes over, and server-side apply cannot own an empty list.
fn stays_with_kubectl(difference: &str, body: &Value) -> bool {
    (difference.starts_with("/spec/replicas:") && body["spec"]["replicas"].is_null())
        || difference.ends_with(": [], and not absent")
}

#[expect(clippy::print_stderr, reason = "the counts are the result of a long run")]
fn run_seed(file: &str, seed: u64, copies: usize, min_edits: u64) {
    eprintln!("EGS_TEST_FIRST_SEED={seed}");
    let mut project = Project::with_own_sandbox();
    project.copy_fixture("convergence");
    project.write("egs.yaml", "{version: 1, name: sandbox, clusters: {hub: {context: hub}}, resources: {}}");
    project.egs("sandbox up").run().assert_success();
    project.set_env("KUBECONFIG", project.sandbox_kubeconfig());
    let (hub, mut random) = (project.cluster("hub"), Rng::with_seed(seed));
    let stack = Stack { project: &project, install: Install { name: "edited".into(), first_node_port: 30020 } };
    let filter = std::env::var("EGS_TEST_ONLY").unwrap_or_default();
    let objects = config::generate(&project, file, copies, &filter, &mut random);
    stack.install_and_adopt(&hub, &objects, if seed.is_multiple_of(2) { HelmMajor::Three } else { HelmMajor::Four });
    for live in live::read(&hub, &objects, &stack.install).values().filter(|_| random.u8(..3) == 0) {
        hub.edit(FOREIGN, live, json!({"metadata": {"annotations": {FOREIGN: "yes"}}}));
    }
    let live_objects = live::read(&hub, &objects, &stack.install);
    let (history, applied, failures) = Default::default();
    let mut run = Run {
        hub: &hub,
        stack,
        random,
        objects,
        live_objects,
        history,
        applied,
        applied_to_charts: 0,
        refused: 0,
        failures,
    };
    run.check_next_plan_is_empty();
    let (mut rounds, mut count) = (0, 0);
    while count < min_edits {
        rounds += 1;
        run.round(rounds);
        count = run.applied.values().sum();
    }
    let Run { applied, applied_to_charts, refused, failures, .. } = run;
    eprintln!(
        "seed {seed}: {count} edits in {rounds} applies, {applied_to_charts} of them in charts; {refused} more were \
         refused; {applied:?}"
    );
    assert!(failures.is_empty(), "seed {seed} finds {} faults, which are printed above", failures.len());
}

#[test]
fn random_edits_in_place_give_the_objects_of_a_fresh_install() {
    let first = env_number("EGS_TEST_FIRST_SEED").unwrap_or(0);
    for seed in (first..first + env_number("EGS_TEST_SEEDS").unwrap_or(1)).chain(env_number("EGS_TEST_EXTRA_SEED")) {
        match env_number("EGS_TEST_EDITS") {
            Some(edits) => run_seed("objects.yaml", seed, Source::ALL.len(), edits),
            None => run_seed("objects.yaml", seed, QUICK_COPIES, 1),
        }
    }
}

#[test]
fn known_edits_that_server_side_apply_gets_wrong_converge() {
    run_seed("known-edits.yaml", 0, Source::ALL.len(), 1);
}
