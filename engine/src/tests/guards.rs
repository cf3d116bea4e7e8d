//! Tests of `protect`, of the guard against data loss, and of `--replace`.

use super::clusters::PLATFORM;
use super::stack::{FLEET, ONE_CLUSTER, Stack, assert_one_contains};
use crate::Reason;

fn replacing(mut stack: Stack, address: &str) -> Stack {
    stack.options.replace = vec![address.to_owned()];
    stack
}

#[track_caller]
fn replace_once(stack: &mut Stack) {
    let report = stack.apply();
    assert!(report.succeeded(), "{:?}", report.errors);
    stack.options.replace.clear();
    assert_eq!(stack.changes(), [""; 0]);
}

#[test]
fn a_requested_replacement_is_recreated_and_its_readers_follow() {
    let resources = "\n  a: {type: thing}\n  b: {type: thing, value: '${{ resources.a.serial }}'}\n  c: {type: thing}";
    let mut stack = replacing(Stack::applied(ONE_CLUSTER, resources), "a");
    let before = stack.value("hub", "b");
    assert_eq!(stack.changes(), ["replace a?", "update b?"]);
    assert_eq!(stack.plan().changes()[0].reasons, [Reason::Requested]);
    replace_once(&mut stack);
    stack.assert_order(&["removed a", "writing a", "writing b"]);
    assert_ne!(stack.value("hub", "b"), before);
}

#[test]
fn replacing_covers_a_module_an_instance_and_the_resources_that_they_destroy() {
    let mut stack = replacing(Stack::applied(FLEET, PLATFORM), "worker[west]");
    replace_once(&mut stack);
    stack.assert_order(&["removed cluster-west", "removed system/worker-west", "wrote system/worker-west"]);
    assert!(!stack.log().iter().any(|line| line.contains("east")), "{:?}", stack.log());

    let resources = "\n  operator: {type: thing, parts: [crd!]}\n  object: {type: thing, requires: [crd!]}";
    let plan = replacing(Stack::applied(ONE_CLUSTER, resources), "operator").plan();
    let reasons: Vec<_> = plan.changes().iter().map(|change| change.reasons[0]).collect();
    assert_eq!(reasons, [Reason::Requested, Reason::Dependency]);
}

#[test]
fn replacing_goes_by_identity_and_creates_what_is_not_there() {
    let duplicates = "\n  a: {type: thing, name: x}\n  b: {type: thing, name: x}";
    assert_eq!(replacing(Stack::new(ONE_CLUSTER, duplicates), "a").changes(), ["create a"]);
    let mut stack = replacing(Stack::applied(ONE_CLUSTER, duplicates), "b");
    assert_eq!(stack.changes(), ["replace a?"]);
    stack.edit("a: {", "renamed: {");
    replace_once(&mut stack);
    stack.assert_order(&["removed x", "wrote x"]);
    assert_eq!(stack.recorded(), ["renamed"]);
}

#[test]
fn a_replacement_that_cannot_be_made_is_an_error() {
    let resources = "
  base: {type: thing, namespace: ns}
  look: {type: probe, namespace: ns, name: base, needs: [base]}
  kept: {type: thing, protect: true}
  twin: {type: thing, name: x}
  idle: {type: thing, name: x}";
    let mut stack = Stack::applied(ONE_CLUSTER, resources);
    stack.edit("idle: {", "idle: {skip: true, ");
    for (address, words) in [
        ("bsae", "--replace: unknown resource `bsae` (did you mean `base`?)"),
        ("look", "`look` is a lookup"),
        ("space[hub/ns]", "is only implied"),
        ("idle", "`idle` is skipped"),
        ("twin", "`twin` is shared with a resource that this run leaves"),
        ("kept", "kept is protected, and this plan would replace it"),
    ] {
        assert_one_contains(&replacing(stack.fork(), address).errors(), words);
    }
    stack.target(&["kept"]);
    assert_one_contains(&replacing(stack, "base").errors(), "outside the targets");
}

#[test]
fn protect_refuses_the_replacement_of_any_object() {
    let resource = "\n  a: {type: thing, protect: true, parts: [job], immutable: [job], value: 1}";
    let mut stack = Stack::applied(ONE_CLUSTER, resource);
    stack.edit("value: 1", "value: 2");
    assert_one_contains(
        &stack.errors(),
        "a is protected, and this plan would replace its Fake job: it cannot become 2 (undo",
    );

    let unrecorded = Stack::new(ONE_CLUSTER, resource);
    unrecorded.cloud.put("hub", "job", crate::Value::NULL);
    assert_one_contains(&unrecorded.errors(), "would replace its Fake job");
}

#[test]
fn a_preview_never_turns_into_data_loss() {
    let mut stack = Stack::applied(ONE_CLUSTER, "\n  b: {type: thing, parts: [disk], immutable: [disk], volumes: []}");
    stack.edit("volumes: []}", "value: 1, volumes: ['${{ resources.a.value }}']}\n  a: {type: probe, name: later}");
    let plan = stack.plan();
    assert!(!plan.changes().iter().any(crate::Change::loses_data));
    stack.cloud.put("hub", "later", "disk".into());
    assert_one_contains(
        &stack.apply_plan(plan).errors,
        "it would lose the data of Fake disk, which the plan did not show",
    );
    assert!(!stack.log().contains(&"writing b".to_owned()));
}

#[test]
fn protection_holds_in_the_edit_that_also_takes_the_resource_away() {
    let dir = tempfile::tempdir().unwrap();
    let module = "inputs: {keep: {type: bool, default: false}, inner: {type: bool, default: true}}
resources: {a: {type: thing, protect: '${{ inputs.keep }}', when: '${{ inputs.inner }}'}}";
    std::fs::write(dir.path().join("m.yaml"), module).unwrap();
    let (plain, in_module) = ("a: {type: thing}", "m: {type: ./m.yaml}");
    let each = "a: {type: thing, name: '${{ each.key }}', for_each: [x, y]}";
    let each_with = |more: &str| each.replace("[x, y]", more);
    for (before, after, refused) in [
        (plain, "a: {type: thing, protect: true, when: false}", "a"),
        (plain, "b: {type: thing, moved_from: a, protect: true, when: false}", "a"),
        (plain, "a: {type: thing, protect: true, when: '${{ resources.look.found }}'}", "a"),
        (in_module, "m: {type: ./m.yaml, protect: true, when: false}", "m/a"),
        (in_module, "m: {type: ./m.yaml, protect: true, with: {inner: false}}", "m/a"),
        (in_module, "m: {type: ./m.yaml, with: {keep: true, inner: false}}", "m/a"),
        (in_module, "m: {type: ./m.yaml, with: {keep: true}, when: false}", "m/a"),
        (each, &each_with("[x], protect: true"), "a[y]"),
        (each, &each_with("[x, y], protect: '${{ each.key == \"y\" }}', when: false"), "a[y]"),
    ] {
        let config = |resource| format!("\n  {resource}\n  look: {{type: probe, name: absent, optional: true}}");
        let mut stack = Stack { dir: dir.path().to_owned(), ..Stack::new(ONE_CLUSTER, &config(before)) };
        stack.converge();
        stack.write(ONE_CLUSTER, &config(after));
        assert_one_contains(&stack.errors(), &format!(": {refused} is protected, and this plan would remove it"));
        stack.options.destroy = true;
        let refusal = format!(": {refused} is protected");
        assert!(stack.errors().iter().any(|error| error.contains(&refusal)), "{after}");
    }
}

#[test]
fn a_protected_resource_that_is_switched_off_holds_back_nothing_else() {
    let mut stack = Stack::applied(ONE_CLUSTER, "\n  ab: {type: thing, namespace: ns}");
    let off = "
  a: {type: thing, protect: true, when: false}
  space: {type: thing, protect: true, when: false}
  broken: {type: ./missing.yaml, when: false}";
    stack.write(ONE_CLUSTER, off);
    assert_eq!(stack.changes(), ["delete ab", "delete space[hub/ns]"]);
}

#[test]
fn the_engine_itself_refuses_to_lose_data_unless_that_is_allowed() {
    let mut stack = Stack::applied(ONE_CLUSTER, "\n  set: {type: bundle, parts: [a, disk/]}");
    stack.edit("[a, disk/]", "[a, b]");
    let before = stack.objects();
    stack.refuses_data_loss = true;
    assert_eq!(stack.apply().errors[0].message(), "nothing was changed: the plan loses data in set");
    assert_eq!(stack.objects(), before);
    stack.refuses_data_loss = false;
    stack.converge();
}
