//! Tests of clusters that are unreachable, marked `gone`, renamed, or in use by another state.

use super::stack::{FLEET, Stack, assert_one_contains};

pub const PLATFORM: &str = "
  controller: {type: thing, cluster: hub}
  project: {type: thing, cluster: hub, needs: [controller]}
  registration:
    type: registration
    for_each: ${{ clusters | labelled(role='worker') }}
    cluster: hub
    with: {name: '${{ each.key }}', project: '${{ resources.project.name }}'}
  worker:
    type: worker
    for_each: ${{ clusters | labelled(role='worker') }}
    cluster: ${{ each.key }}
    with: {registration: '${{ resources.registration[each.key] }}'}";

pub const WEST: &str = ", west: {labels: {role: worker}}";

#[test]
fn an_unreachable_cluster_blocks_only_its_dependents() {
    let stack = Stack::new(FLEET, PLATFORM);
    stack.cloud.lock().unreachable.insert("west".into());
    let plan = stack.plan();
    assert!(!plan.is_complete());
    assert_one_contains(&stack.apply_plan(plan).errors, "cluster west: connection refused");
    stack.cloud.lock().unreachable.clear();
    assert_eq!(
        stack.changes(),
        ["create space[west/system]", "create worker[west]/login", "create worker[west]/release"]
    );
}

#[test]
fn unreachable_never_means_absent() {
    let mut stack = Stack::applied(FLEET, PLATFORM);
    let recorded = stack.recorded();
    stack.cloud.lock().unreachable.insert("hub".into());
    assert_eq!(stack.changes(), [""; 0]);
    stack.options.destroy = true;
    assert_eq!(stack.changes(), [""; 0], "a worker cannot go before its registration");
    assert!(!stack.apply().succeeded());
    assert_eq!((stack.recorded(), stack.clusters_with_stack_record().len()), (recorded, 3));
}

#[test]
fn destroying_a_target_needs_only_the_clusters_that_it_is_on() {
    let mut stack =
        Stack::applied(FLEET, "\n  a: {type: thing, cluster: hub}\n  b: {type: thing, cluster: west, needs: [a]}");
    stack.cloud.lock().unreachable.insert("hub".into());
    stack.target(&["b"]);
    stack.destroy();
    assert_eq!((stack.objects(), stack.clusters_with_stack_record()), (vec!["hub:a".into()], vec!["hub".into()]));
}

#[test]
fn a_gone_cluster_is_forgotten_and_its_registration_deleted() {
    let mut stack = Stack::applied(FLEET, PLATFORM);
    stack.cloud.lock().unreachable.insert("west".into());
    stack.edit("west: {", "west: {gone: true, ");
    let expected = [
        "delete registration[west]/object",
        "forget space[west/system]",
        "forget worker[west]/login",
        "forget worker[west]/release",
    ];
    assert_eq!(stack.changes(), expected);
    stack.converge();
    assert_eq!(stack.log(), ["removing cluster-west", "removed cluster-west"]);
    assert!(!stack.state().clusters.contains_key("west"));
}

#[test]
fn a_renamed_cluster_keeps_its_resources() {
    let mut stack = Stack::applied(FLEET, "\n  a: {type: thing, cluster: west, namespace: ns}");
    stack.edit("west: {", "pacific: {context: west, ");
    stack.edit("cluster: west", "cluster: pacific");
    assert_eq!(stack.changes(), ["move space[pacific/ns]"]);
    stack.converge();
    assert_eq!(
        (stack.state().clusters.into_keys().collect(), stack.clusters_with_stack_record()),
        (vec!["pacific".to_owned()], vec!["west".into()])
    );
}

#[test]
fn two_names_of_one_cluster_share_its_namespaces_and_its_key() {
    let header =
        "version: 1\nname: test\nsecrets: {key: {env: K}}\nclusters: {one: {context: hub}, two: {context: hub}}\n";
    let mut stack = Stack::applied(
        header,
        "
  a: {type: thing, cluster: one, namespace: ns, value: '${{ secrets.key }}'}
  b: {type: thing, cluster: two, namespace: ns, value: '${{ secrets.key }}'}",
    );
    assert_eq!(stack.recorded(), ["a", "b", "space[one/ns]"]);
    stack.destroy();
    assert_eq!((stack.objects(), stack.clusters_with_stack_record()), (vec![], vec![]));
}

#[test]
fn a_context_that_leads_elsewhere_is_an_error() {
    let mut stack = Stack::applied(FLEET, PLATFORM);
    stack.load.contexts = vec![("west".into(), "other".into())];
    assert_one_contains(&stack.errors(), "context `other` leads to another cluster");
}

#[test]
fn lost_state_is_an_error_until_it_is_adopted() {
    let mut stack = Stack::applied(FLEET, "\n  a: {type: thing, cluster: hub}");
    let lost = std::mem::take(&mut stack.backend);
    assert_one_contains(&stack.errors(), "cluster hub: it holds a stack named `test` that this state does not know");
    stack.options.adopt = true;
    assert_eq!(stack.changes(), ["adopt a"]);
    stack.converge();
    stack.options.adopt = false;
    assert_eq!(stack.changes(), [""; 0]);
    stack.backend = lost;
    assert_one_contains(&stack.errors(), "this state does not know");
}

#[test]
fn another_stacks_state_is_refused_until_it_is_empty() {
    let mut stack = Stack::applied(FLEET, PLATFORM);
    stack.edit("name: test", "name: other");
    assert_one_contains(&stack.errors(), "the state belongs to the stack `test`, not `other`");
    stack.edit("name: other", "name: test");
    stack.destroy();
    stack.edit("name: test", "name: other");
    stack.converge();
    assert_eq!(stack.state().name, "other");
}

#[test]
fn a_large_fleet_is_installed_and_destroyed() {
    let workers: String = (0..100).map(|number| format!(", w{number}: {{labels: {{role: worker}}}}")).collect();
    let mut stack = Stack::applied(&format!("version: 1\nname: test\nclusters: {{hub: {{}}{workers}}}\n"), PLATFORM);
    assert_eq!(stack.recorded().len(), 402);
    stack.destroy();
    assert_eq!((stack.objects(), stack.clusters_with_stack_record()), (vec![], vec![]));
}
