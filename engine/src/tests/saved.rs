//! Tests of what invalidates a saved plan, and what does not.

use super::stack::{FLEET, ONE_CLUSTER, Stack, assert_one_contains};
use crate::{Change, Diagnostic, Fingerprint, Value};

const SECRETS: &str = "version: 1\nname: test\nclusters: {hub: {}}\nsecrets: {key: {env: FIRST}}\n";
const READS_A_SECRET: &str = "\n  a: {type: thing, value: {login: '${{ secrets.key }}'}}\n  other: {type: thing}";

/// A saved plan as JSON, the form in which it reaches the apply.
struct Saved(String);

impl Saved {
    fn of(stack: &Stack) -> Saved {
        let plan = stack.plan();
        Saved(serde_json::to_string(&(Fingerprint::of(&plan), plan.changes())).unwrap())
    }

    fn refusals(&self, stack: &Stack) -> Vec<Diagnostic> {
        let (fingerprint, shown): (Fingerprint, Vec<Change>) = serde_json::from_str(&self.0).unwrap();
        fingerprint.check(&shown, &stack.plan()).err().unwrap_or_default()
    }

    #[track_caller]
    fn assert_holds(&self, stack: &Stack) {
        let refusals = self.refusals(stack);
        assert!(refusals.is_empty(), "{refusals:#?}");
    }
}

#[test]
fn a_plan_with_secrets_and_previews_holds_until_it_is_applied() {
    let resources = format!("{READS_A_SECRET}\n  b: {{type: thing, value: '${{{{ resources.a.token }}}}'}}");
    let mut stack = Stack::new(SECRETS, &resources);
    let saved = Saved::of(&stack);
    assert!(!saved.0.contains("planted") && !saved.0.contains("salt-of"), "{}", saved.0);
    stack.edit("resources:", "# a comment\nresources:");
    saved.assert_holds(&stack);
    stack.converge();
    assert_one_contains(&saved.refusals(&stack), "has been applied already");
}

#[test]
fn a_plan_survives_an_unrelated_apply_that_writes_the_stack_record() {
    let mut stack = Stack::new(SECRETS, READS_A_SECRET);
    stack.target(&["a"]);
    let saved = Saved::of(&stack);
    stack.target(&["other"]);
    stack.converge();
    stack.target(&["a"]);
    saved.assert_holds(&stack);
    stack.edit("FIRST", "SECOND");
    assert_one_contains(&saved.refusals(&stack), "a: the secret input `value.login` has changed");
}

#[test]
fn a_secret_is_checked_with_the_key_in_the_stack_record() {
    let mut stack = Stack::applied(SECRETS, READS_A_SECRET);
    stack.edit("FIRST", "SECOND");
    let saved = Saved::of(&stack);
    saved.assert_holds(&stack);
    let stack_record = stack.cloud.lock().clusters["hub"].stack_record.clone().unwrap();
    assert!(!saved.0.contains(&hex::encode(stack_record.key.as_bytes())));
    stack.edit("SECOND", "THIRD");
    assert_one_contains(&saved.refusals(&stack), "out of date\na: the secret input `value.login` has changed (");
    stack.edit("THIRD", "SECOND");
    stack.cloud.lock().clusters.get_mut("hub").unwrap().stack_record = None;
    assert_one_contains(&saved.refusals(&stack), "a: its inputs cannot be checked");
}

#[test]
fn a_refusal_names_what_changed() {
    let resources = "
  a: {type: thing, value: old, parts: [part], replicas: 1, watches: [b], volumes: [], immutable: []}
  b: {type: thing, value: 1}";
    let mut base = Stack::applied(ONE_CLUSTER, resources);
    base.edit("old", "new");
    let saved = Saved::of(&base);
    for (old, new, words) in [
        ("new", "newer", "a: Fake a: `value` would change in another way\na: the input `value` has changed"),
        ("replicas: 1", "replicas: 2", "a: the input `replicas` has changed"),
        ("[part]", "[]", "a: Fake part: the plan showed `update`, and now it is `delete`"),
        ("volumes: [], immutable: []", "volumes: [part], immutable: [part]", "now it is `replace with data loss`"),
        (
            "value: 1",
            "value: 2",
            "a: Fake a: the effect `restart` is new\nb: the plan showed no change, and now it is `update",
        ),
        ("a: {", "a: {name: x, ", "a: the plan showed `update thing on hub`, and now it is `replace thing on hub`"),
    ] {
        let mut stack = base.fork();
        stack.edit(old, new);
        assert_one_contains(&saved.refusals(&stack), words);
    }
    base.cloud.put("hub", "a", Value::from("edited by hand"));
    assert_one_contains(&saved.refusals(&base), "a: Fake a: `value` would change in another way (");
}

#[test]
fn a_saved_removal_is_refused_if_the_resource_has_changed() {
    let mut stack = Stack::applied(ONE_CLUSTER, "\n  a: {type: task, value: old}");
    stack.options.destroy = true;
    let saved = Saved::of(&stack);
    saved.assert_holds(&stack);
    stack.options.destroy = false;
    stack.edit("old", "new");
    stack.converge();
    stack.options.destroy = true;
    assert_one_contains(&saved.refusals(&stack), "a: an apply since the plan may have changed it");
}

#[test]
fn a_replacement_that_leaves_no_trace_is_still_not_done_twice() {
    let mut stack = Stack::applied(ONE_CLUSTER, "\n  a: {type: thing}");
    stack.options.replace = vec!["a".into()];
    let saved = Saved::of(&stack);
    saved.assert_holds(&stack);
    assert!(stack.apply().succeeded());
    assert_one_contains(&saved.refusals(&stack), "a: an apply since the plan may have changed it");
}

#[test]
fn a_plan_is_for_its_own_clusters_and_its_own_state() {
    let resources = "\n  a: {type: thing, cluster: hub, value: old}";
    let mut stack = Stack::new(FLEET, resources);
    let first = Saved::of(&stack);
    stack.load.contexts = vec![("hub".into(), "east".into())];
    assert_one_contains(&first.refusals(&stack), "cluster hub: its context leads to another cluster (uid-east)");
    stack.load.contexts.clear();
    stack.cloud.lock().unreachable.insert("hub".into());
    assert_one_contains(&first.refusals(&stack)[1..], "out of reach");

    let [mut ours, mut theirs] = [(); 2].map(|()| Stack::applied(FLEET, resources));
    [&mut ours, &mut theirs].into_iter().for_each(|stack| stack.edit("old", "new"));
    assert_one_contains(&Saved::of(&ours).refusals(&theirs), "made from another state");
}
