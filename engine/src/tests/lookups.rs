//! Tests of when a lookup is read: at plan time if its result can be trusted, and otherwise during the apply. The fake
//! provider's lookup type is `probe`. A `?` after a change marks a preview.

use egs_state::Output;
use serde_json::json;

use super::stack::{ONE_CLUSTER, Stack, assert_one_contains};
use crate::Value;

/// Returns a stack with a chart, a lookup of its service with the extra `keys`, and a resource that reads the lookup.
fn chain(keys: &str) -> Stack {
    let resources = "
  reader: {type: thing, value: '${{ resources.look.serial | default(0) }}'}
  look: {type: probe, name: service, KEYS}
  chart: {type: thing, value: 1, parts: [service]}";
    Stack::new(ONE_CLUSTER, &resources.replace("KEYS", keys))
}

const LOOKUP_KEYS: [&str; 4] =
    ["needs: [chart]", "needs: [chart], optional: true", "optional: false", "optional: true"];

#[track_caller]
fn assert_reader_is_current(stack: &Stack) {
    assert_eq!(stack.value("hub", "reader"), json!(stack.cloud.get("hub", "service").unwrap().serial));
}

#[test]
fn a_lookup_waits_for_what_makes_its_object_whether_named_or_inferred() {
    for keys in LOOKUP_KEYS {
        let stack = chain(keys);
        assert_eq!(stack.changes(), ["create chart", "create reader?"], "{keys}");
        stack.converge();
        assert_reader_is_current(&stack);
    }
}

#[test]
fn an_upgrade_before_a_lookup_plans_nothing_after_it() {
    for keys in LOOKUP_KEYS {
        let mut stack = chain(keys);
        stack.converge();
        stack.edit("value: 1", "value: 2");
        assert_eq!(stack.changes(), ["update chart"], "{keys}");
        stack.converge();
    }
}

#[test]
fn an_absent_object_stays_absent_unless_an_upgrade_adds_something() {
    for keys in ["needs: [chart], optional: true", "optional: true"] {
        let mut stack = chain(keys);
        stack.edit("[service]", "[]");
        stack.converge();
        assert_eq!(stack.value("hub", "reader"), json!(0));
        stack.edit("value: 1", "value: 2");
        assert_eq!(stack.changes(), ["update chart"], "{keys}");
        stack.edit("[]", "[service]");
        assert_eq!(stack.changes(), ["update chart", "update reader?"], "{keys}");
        stack.converge();
        assert_reader_is_current(&stack);
    }
}

#[test]
fn a_lookup_after_a_replaced_resource_is_deferred_even_through_another_lookup() {
    let mut stack = Stack::applied(
        ONE_CLUSTER,
        "
  chart: {type: thing, name: one}
  gate: {type: probe, name: '${{ resources.chart.name }}'}
  look: {type: probe, name: issued, needs: [gate], optional: true}
  reader: {type: thing, value: '${{ resources.look.serial }}'}",
    );
    stack.cloud.put("hub", "issued", Value::NULL);
    stack.converge();
    stack.edit("name: one", "name: two");
    assert_eq!(stack.changes(), ["replace chart", "update reader?"]);
    stack.converge();
    assert!(!stack.log().contains(&"writing reader".into()), "its real values are the old ones");
}

#[test]
fn a_value_that_changes_after_the_plan_stops_only_its_readers() {
    let mut stack = Stack::applied(
        ONE_CLUSTER,
        "
  chart: {type: thing, value: 1}
  look: {type: probe, name: chart, needs: [chart]}
  reader: {type: thing, value: '${{ resources.look.value }}'}",
    );
    stack.edit("value: 1}", "value: 2}\n  other: {type: thing, needs: [chart]}");
    assert_one_contains(&stack.apply().errors, "reader: a value that it reads has changed since the plan, in `value`");
    assert_eq!(stack.changes(), ["update reader"]);
}

#[test]
fn a_lookup_waits_for_the_keys_that_are_read_and_for_until() {
    let mut stack = Stack::new(
        ONE_CLUSTER,
        "
  look: {type: probe, name: x, timeout: 90s, until: '${{ self.value.phase == \"Ready\" }}'}
  reader: {type: thing, value: '${{ resources.look.value.ip }}'}",
    );
    stack.parallelism = Some(1);
    assert_one_contains(&stack.apply().errors, "look: gave up after 90s: it does not exist");
    for (value, words) in
        [(json!({}), "no `value.ip` yet"), (json!({"ip": 1, "phase": "New"}), "`until` does not hold")]
    {
        stack.cloud.put("hub", "x", value.into());
        assert_one_contains(&stack.apply().errors, words);
    }
    stack.cloud.put("hub", "x", json!({"ip": 1, "phase": "Ready"}).into());
    assert_eq!(stack.changes(), ["create reader"]);
}

const CONDITIONAL: &str = "
  base: {type: thing, parts: []}
  crd: {type: probe, optional: true, needs: [base]}
  monitor: {type: thing, namespace: ns, when: '${{ resources.crd.found }}'}";

#[test]
fn when_follows_what_exists_at_plan_time() {
    let stack = Stack::new(ONE_CLUSTER, CONDITIONAL);
    assert_eq!(stack.changes(), ["create base"]);
    stack.converge();
    stack.cloud.put("hub", "crd", Value::NULL);
    assert_eq!(stack.changes(), ["create monitor", "create space[hub/ns]"]);
    stack.converge();
    stack.cloud.delete("hub", "crd").unwrap();
    assert_eq!(stack.changes(), ["delete monitor", "delete space[hub/ns]"]);
}

#[test]
fn a_when_that_changes_during_the_apply_is_an_error() {
    let mut stack = Stack::new(ONE_CLUSTER, CONDITIONAL);
    stack.edit("[]", "[crd]");
    assert_one_contains(&stack.apply().errors, "monitor: a value that it reads has changed since the plan, in `when`");
    stack.converge();
    assert!(stack.objects().contains(&"hub:ns/monitor".into()));
}

const JOINED: &str = "
  registration: {type: registration, with: {name: a}}
  worker: {type: worker, with: {registration: '${{ resources.registration }}', replicas: 1}}";

#[test]
fn the_lookups_of_a_skipped_module_are_still_read() {
    let mut stack = Stack::applied(ONE_CLUSTER, JOINED);
    stack.edit("type: registration,", "type: registration, skip: true,");
    assert_eq!(stack.changes(), [""; 0]);

    let installed_elsewhere = Stack { text: stack.text.clone(), ..Stack::default() };
    let serial = installed_elsewhere.cloud.put("hub", "cluster-a", Value::NULL).serial;
    assert_eq!(
        installed_elsewhere.changes(),
        ["create space[hub/system]", "create worker/login", "create worker/release"]
    );
    installed_elsewhere.converge();
    assert_eq!(installed_elsewhere.value("hub", "system/worker-hub"), json!(format!("issued-token-{serial}")));
}

#[test]
fn a_target_takes_in_the_lookups_that_it_reads_and_not_their_readers() {
    let mut stack = Stack::new(ONE_CLUSTER, JOINED);
    stack.target(&["registration"]);
    assert_eq!(stack.changes(), ["create registration/object"]);
    stack.target(&["worker/login"]);
    stack.converge();
    assert_eq!(stack.recorded(), ["registration/object", "space[hub/system]", "worker/login"]);
}

#[test]
fn an_output_does_not_wait_for_what_is_skipped() {
    let stack = Stack::new(
        ONE_CLUSTER,
        "
  address: {type: probe, skip: true}
  behind: {type: probe, skip: true, optional: '${{ resources.address.found }}', name: address}
outputs: {url: 'https://${{ resources.behind.value }}'}",
    );
    assert_eq!(stack.converge().outputs["url"], Output::Value(json!(null)));
    stack.cloud.put("hub", "address", "ui".into());
    assert_eq!(stack.converge().outputs["url"], Output::Value(json!("https://ui")));
}

#[test]
fn reading_what_a_skipped_resource_never_gave_is_an_error_at_plan_time() {
    let stack = Stack::new(
        ONE_CLUSTER,
        "
  a: {type: thing, skip: true}
  b: {type: thing, namespace: ns, value: '${{ resources.a.serial }}'}",
    );
    assert_one_contains(&stack.errors(), "b: it reads an output that nothing in this run will give");
}
