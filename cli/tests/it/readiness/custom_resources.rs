//! Tests of how egs waits for custom resources: by their conditions, by built-in rules for known kinds, or by
//! expressions in the config.

use serde_json::{Value, json};

use super::{DEPENDENT, ResourceType, deployment, failed_apply, for_each_resource_type};
use crate::support::{Project, eventually};
use crate::types::{config_map, resources, with_namespace};

for_each_resource_type!(
    a_dependent_waits_for_the_ready_condition,
    a_config_can_set_readiness_expressions_or_skip_an_object,
);

fn crd(group: &str, kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}}]},
    })
}

fn with_widgets() -> Project {
    let project = with_namespace();
    let hub = project.cluster("hub");
    hub.apply(crd(&format!("{}.example.com", project.name()), "Widget"));
    let mut first = widget("first");
    (first["apiVersion"], first["metadata"]["namespace"]) = (widgets(&project).into(), project.name().into());
    hub.apply(first);
    project
}

fn widgets(project: &Project) -> String {
    format!("{}.example.com/v1", project.name())
}

fn widget(name: &str) -> Value {
    json!({"apiVersion": "$NAME.example.com/v1", "kind": "Widget", "metadata": {"name": name}})
}

fn condition(name: &str, status: &str) -> Value {
    json!({"conditions": [{"type": name, "status": status, "reason": "Because", "message": "the disk is full"}]})
}

/// Waits for the Widget to exist, and sets its status as its operator would.
fn set_status(project: &Project, name: &str, status: Value) {
    let hub = project.cluster("hub");
    let live = || hub.get(&widgets(project), "Widget", Some(project.name()), name);
    eventually("the widget exists", || live().is_some());
    hub.edit_status(&live().unwrap(), status);
}

/// Applies `objects` without waiting, and then changes them so that the next apply has work to do.
fn apply_then_change(project: &Project, resource_type: ResourceType, objects: &mut [Value]) {
    resource_type.config(project, objects, "wait: false", &[]);
    project.apply();
    objects.iter_mut().for_each(|object| object["spec"] = json!({"size": 2}));
}

fn a_dependent_waits_for_the_ready_condition(resource_type: ResourceType) {
    let (project, mut objects) = (with_widgets(), [widget("w"), widget("plain")]);
    apply_then_change(&project, resource_type, &mut objects);
    set_status(&project, "w", condition("Ready", "False"));
    resource_type.config(&project, &objects, "", &[DEPENDENT]);
    let mut apply = project.egs("apply --auto-approve").spawn();
    apply.await_stderr("/w is not ready (Ready is False: Because)");
    assert!(config_map(&project, "after").is_none());
    set_status(&project, "w", condition("Ready", "True"));
    apply.finish().assert_success();
    assert!(config_map(&project, "after").is_some());
    project.egs("status").run().assert_success();

    set_status(&project, "w", condition("Stalled", "True"));
    let status = project.egs("status").run().assert_failure();
    status.assert_stdout("/w has failed (Stalled is True: Because)").assert_never_shows("the disk is full");
}

fn a_config_can_set_readiness_expressions_or_skip_an_object(resource_type: ResourceType) {
    let project = with_widgets();
    let keys = "timeout: 1h, readiness: [{name: left-out, skip: true}, {kind: Widget, grace: 0s, \
        ready: self.status.phase == 'Up', failed: self.status.phase == 'Broken'}]";
    resource_type.config(&project, &[widget("w"), widget("left-out")], keys, &[]);
    let mut apply = project.egs("apply --auto-approve").spawn();
    set_status(&project, "left-out", condition("Ready", "False"));
    apply.await_stderr("/w does not meet its `ready` expression");
    set_status(&project, "w", json!({"phase": "Broken"}));
    apply.finish().assert_failure().assert_stderr("/w meets its `failed` expression");

    set_status(&project, "w", json!({"phase": "Up"}));
    project.apply();
    project.egs("status").run().assert_success();
    set_status(&project, "w", json!({"phase": "Down"}));
    project.egs("status").run().assert_failure().assert_stdout("/w does not meet its `ready` expression");

    project.write("egs.yaml", &project.read("egs.yaml").replace("'Up'", "'Down'"));
    project.plan().assert_empty();
}

#[test]
fn a_failed_condition_counts_only_after_the_grace_period() {
    let (project, mut objects) = (with_widgets(), [widget("w")]);
    apply_then_change(&project, ResourceType::Manifest, &mut objects);
    set_status(&project, "w", condition("Stalled", "True"));
    ResourceType::Manifest.config(&project, &objects, "timeout: 1h", &[]);
    failed_apply(&project).assert_stderr("/w has failed (Stalled is True").assert_stderr("Because: the disk is full");

    ResourceType::Manifest.config(&project, &objects, "timeout: 1h, readiness: [{grace: 30m}]", &[]);
    let mut apply = project.egs("apply --auto-approve").spawn();
    apply.await_stderr("/w has failed");
    set_status(&project, "w", condition("Ready", "True"));
    apply.finish().assert_success();
}

#[test]
fn a_new_object_waits_briefly_for_a_status_and_is_ready_without_one() {
    let project = with_widgets();
    ResourceType::Manifest.config(&project, &[widget("w")], "", &[]);
    project.apply().assert_stderr("/w has no status yet");
}

#[test]
fn an_invalid_readiness_entry_is_an_error_at_its_line() {
    let project = Project::new();
    let types = [
        "type: manifest\n    objects: []",
        "type: chart\n    chart: ./chart",
        "type: patch\n    <<: {api_version: v1, kind: Node, fields: {}}",
    ];
    crate::truth::chart(&project, &[]);
    let mistakes = [
        ("{kind: Widget, ready: self.status ==}", "a value was expected"),
        ("{kind: Widget, failed: slef.status}", "did you mean `self`?"),
        ("{kind: Widget, ready: '${{ self.status }}'}", "leave out `${{ }}`"),
        ("{kind: Widget, raedy: 'true'}", "did you mean `ready`?"),
        ("{ready: 'true'}", "`ready` needs a `kind`"),
        ("{kind: Widget}", "this entry changes nothing"),
        ("{min_ready: 5}", "must be a duration"),
        ("{skip: true, grace: 1s}", "`grace` has no use with `skip`"),
        ("{group: apps/v1, skip: true}", "`group` takes no version"),
    ];
    for (keys, (entry, message)) in types.iter().flat_map(|keys| mistakes.map(|mistake| (keys, mistake))) {
        project.config(&format!("resources:\n  app:\n    {keys}\n    cluster: hub\n    readiness:\n      - {entry}"));
        project.egs("validate").run().assert_failure().assert_stderr(message).assert_stderr("egs.yaml:10:");
    }
}

/// The built-in rules and the sandbox's simulated operators match the real API groups, so this test needs its own
/// clusters.
#[test]
fn a_resource_does_not_wait_for_an_operator_or_gateway_that_a_later_step_installs() {
    const GATEWAYS: &str = "gateway.networking.k8s.io";
    let project = Project::with_own_sandbox();
    let object = |group: &str, kind: &str, spec: Value| json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"name": "a"}, "spec": spec});
    let operator = |name: &str| {
        let mut operator = deployment("operator");
        operator["metadata"] = json!({"name": name, "labels": {"app.kubernetes.io/name": name}});
        operator
    };
    let mut class = crd(GATEWAYS, "GatewayClass");
    (class["metadata"]["name"], class["spec"]["names"]["plural"]) =
        (format!("gatewayclasses.{GATEWAYS}").into(), "gatewayclasses".into());
    let kinds = vec![class, crd(GATEWAYS, "Gateway"), crd(GATEWAYS, "HTTPRoute"), crd("cert-manager.io", "Issuer")];
    let manifest =
        |name: &str, keys: &str, objects: Value| format!("{name}: {{type: manifest, {keys}, objects: {objects}}}");
    let issuer =
        |keys| manifest("issuer", keys, json!([object("cert-manager.io", "Issuer", json!({"selfSigned": {}}))]));
    let kinds = manifest("kinds", "wait: true", json!(kinds));

    resources(&project, "", &[&kinds, &issuer("timeout: 2s")]);
    let outcome = project.egs("apply --auto-approve --sandbox").run().assert_failure();
    outcome.assert_stderr("Issuer default/a is not ready (it has no status; check that its controller runs)");

    let gateway = json!([
        operator("envoy-gateway"),
        object(GATEWAYS, "GatewayClass", json!({"controllerName": "gateway.envoyproxy.io/gatewayclass-controller"})),
        object(GATEWAYS, "Gateway", json!({"gatewayClassName": "a", "listeners": []})),
    ]);
    let lines = [
        kinds,
        issuer("timeout: 1h"),
        manifest("cert-manager", "needs: [issuer]", json!([operator("cert-manager")])),
        manifest(
            "route",
            "timeout: 1h",
            json!([object(GATEWAYS, "HTTPRoute", json!({"parentRefs": [{"name": "a"}]}))]),
        ),
        manifest("gateway", "needs: [route]", gateway),
    ];
    resources(&project, "", &Vec::from_iter(lines.iter().map(String::as_str)));
    project.apply();
    project.egs("status --sandbox").run().assert_success();
    project.plan().assert_empty();
}

#[test]
fn a_registration_is_applied_before_its_worker_and_unhealthy_until_that_connects() {
    let project = Project::with_own_sandbox();
    project.copy_fixture("demo");
    project.apply_with("--target controller --target project --target registration");
    let status = || project.egs("status --sandbox").run().assert_failure();
    let problem = "Cluster kubeslice-demo/west is not healthy (its worker has never connected)";
    status().assert_stdout(problem);
    project.apply();
    crate::toolbox::await_workers(&project);
    status().assert_stdout("is not healthy: 1 of").assert_never_shows(problem);
}
