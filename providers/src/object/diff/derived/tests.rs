//! Tests that an update gives an object the same derived defaults, such as `imagePullPolicy`, that a new object would
//! get.

use super::*;

const DEPLOYMENT: (&str, &str) = ("apps/v1", "Deployment");

/// Returns the spec after an update from `old` to `new`, given that the server added `defaults` to `old`.
fn spec_after((api_version, kind): (&str, &str), old: &str, defaults: &str, new: &str) -> Json {
    let whole = |spec: Json| json!({"apiVersion": api_version, "kind": kind, "spec": spec});
    let (old, desired, mut live) = (whole(yaml(old)), whole(yaml(new)), whole(yaml(old)));
    json_patch::merge(&mut live["spec"], &yaml(defaults));
    let after = crate::object::diff::merged(
        crate::object::diff::PriorState::Body(&old),
        &desired,
        &live,
        crate::object::diff::MergeMode::Exact,
    );
    with_new_defaults(&after, &desired, &live, &[])["spec"].clone()
}

fn yaml(text: &str) -> Json {
    serde_yaml::from_str(text).unwrap()
}

#[test]
fn the_pull_policy_follows_the_tag() {
    for (image, policy) in [
        ("a", "Always"),
        ("a:latest", "Always"),
        ("host:5000/a", "Always"),
        ("a:latest@sha256:0", "Always"),
        ("a:1", "IfNotPresent"),
        ("a@sha256:0", "IfNotPresent"),
    ] {
        assert_eq!(pull_policy(&json!({"image": image})), policy, "{image}");
    }
}

#[test]
fn a_pull_policy_that_someone_chose_stays() {
    let pod = |container: Json| json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [container]}});
    let with = |image: &str, policy: &str| pod(json!({"name": "c", "image": image, "imagePullPolicy": policy}));
    let policy = |old: &str, desired: &Json, preserved: &[Pattern], manager: &str| {
        let mut live = with("a:1", old);
        let fields = json!({"f:spec": {"f:containers": {r#"k:{"name":"c"}"#: {"f:imagePullPolicy": {}}}}});
        live["metadata"]["managedFields"] = json!([{"manager": manager, "fieldsV1": fields}]);
        with_new_defaults(&with("a", old), desired, &live, preserved)["spec"]["containers"][0]["imagePullPolicy"]
            .clone()
    };
    let (silent, ignored) = (pod(json!({"name": "c", "image": "a"})), "spec.containers[*].imagePullPolicy");
    assert_eq!(policy("IfNotPresent", &silent, &[], "kubectl-create"), "Always");
    assert_eq!(policy("Never", &silent, &[], "kubectl-edit"), "Never");
    assert_eq!(policy("IfNotPresent", &with("a", "IfNotPresent"), &[], "helm"), "IfNotPresent");
    assert_eq!(policy("IfNotPresent", &silent, &[Pattern::parse(ignored).unwrap()], "helm"), "IfNotPresent");
    assert_eq!(policy("IfNotPresent", &silent, &[], "egs-patch/prod"), "IfNotPresent");
}

#[test]
fn a_service_account_changes_under_both_of_its_names() {
    let after = |old, new| spec_after(("v1", "Pod"), old, "{serviceAccountName: a, serviceAccount: a}", new);
    assert_eq!(after("{serviceAccountName: a}", "{}"), json!({}));
    assert_eq!(after("{serviceAccount: a}", "{}"), json!({}));
    assert_eq!(after("{serviceAccountName: a}", "{serviceAccountName: ''}"), json!({}));
    assert_eq!(after("{serviceAccount: a}", "{serviceAccount: b}"), yaml("{serviceAccountName: b, serviceAccount: b}"));
    assert_eq!(after("{}", "{}"), yaml("{serviceAccountName: a, serviceAccount: a}"), "admission has set it");
}

#[test]
fn a_strategy_has_the_parameters_of_its_new_type() {
    let defaults = "{strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%}}}";
    assert_eq!(
        spec_after(DEPLOYMENT, "{}", defaults, "{strategy: {type: Recreate}}"),
        yaml("strategy: {type: Recreate}")
    );
    assert_eq!(spec_after(DEPLOYMENT, "{}", defaults, "{strategy: {type: RollingUpdate}}"), yaml(defaults));
    let (set, new) = (("apps/v1", "StatefulSet"), "updateStrategy: {type: RollingUpdate}");
    let with =
        |partition: u8| format!("updateStrategy: {{type: RollingUpdate, rollingUpdate: {{partition: {partition}}}}}");
    assert_eq!(spec_after(set, "{}", &with(0), new), yaml(new));
    assert_eq!(spec_after(set, "{}", &with(2), new), yaml(&with(2)));
}

#[test]
fn a_network_policy_limits_egress_while_it_has_rules_for_it() {
    let types = |old, defaults, new| {
        spec_after(("networking.k8s.io/v1", "NetworkPolicy"), old, defaults, new)["policyTypes"].clone()
    };
    assert_eq!(types("{}", "policyTypes: [Ingress]", "egress: [{}]"), json!(["Ingress", "Egress"]));
    assert_eq!(types("egress: [{}]", "policyTypes: [Ingress, Egress]", "egress: []"), json!(["Ingress"]));
    assert_eq!(types("{}", "policyTypes: [Egress]", "ingress: [{}]"), json!(["Egress"]));
}

#[test]
fn a_parallel_job_has_no_default_for_completions() {
    let after = |new| spec_after(("batch/v1", "Job"), "{}", "{completions: 1, parallelism: 1}", new);
    assert_eq!(after("parallelism: 2"), json!({"parallelism": 2}));
    assert_eq!(after("backoffLimit: 2"), json!({"completions": 1, "parallelism": 1, "backoffLimit": 2}));
}

#[test]
fn a_job_with_labels_of_its_own_loses_those_of_its_pods() {
    let job = |labels: Json| {
        let spec = json!({"template": {"metadata": {"labels": {"x.io/pod": "1"}}}});
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"labels": labels}, "spec": spec})
    };
    let (live, desired) = (job(json!({"x.io/pod": "1"})), job(json!({"own": "1"})));
    assert_eq!(with_new_defaults(&job(json!({"x.io/pod": "1", "own": "1"})), &desired, &live, &[]), desired);
    assert_eq!(with_new_defaults(&live, &job(Json::Null), &live, &[]), live);
}

#[test]
fn a_service_gets_the_ip_family_policy_of_a_new_one() {
    let policy = |old, defaults, new| spec_after(("v1", "Service"), old, defaults, new)["ipFamilyPolicy"].clone();
    assert_eq!(policy("ipFamilyPolicy: PreferDualStack", "{}", "{}"), "SingleStack");
    let (headless, dual) = ("clusterIP: None", "ipFamilyPolicy: RequireDualStack");
    assert_eq!(policy(headless, dual, "{clusterIP: None, selector: {a: b}}"), "SingleStack");
    assert_eq!(policy(headless, dual, headless), "RequireDualStack");
}

#[test]
fn a_change_of_headlessness_is_detected_except_for_external_names() {
    let service = |spec: &str| json!({"apiVersion": "v1", "kind": "Service", "spec": yaml(spec)});
    let changes = |old, new| changes_headless(&service(new), &service(old));
    let (headless, external) = ("clusterIP: None", "type: ExternalName");
    assert!(changes(headless, "{}") && changes(headless, "clusterIP: ''") && changes("clusterIP: 10.0.0.1", headless));
    assert!(!changes(headless, headless) && !changes("clusterIP: 10.0.0.1", "{}"));
    assert!(!changes(headless, external) && !changes(external, headless));
}
