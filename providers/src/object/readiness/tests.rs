//! Tests of the readiness rules.

use std::collections::BTreeSet;

use serde_json::json;

use super::*;

/// A row of `samples.yaml`: an object's spec and status, and the start of the expected result.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Sample {
    #[serde(default)]
    spec: Json,
    #[serde(default)]
    status: Json,
    verdict: String,
    /// The problem that `egs status` is expected to report.
    problem: Option<String>,
}

fn object(of: &str, spec: Json, status: Json) -> Json {
    let (api_version, kind) = of.split_once(' ').unwrap();
    let metadata = json!({"name": "x", "namespace": "ns", "generation": 2});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": status})
}

fn words(readiness: Readiness) -> String {
    match readiness {
        Readiness::Ready => "ready".into(),
        Readiness::NotYet(reason) => format!("waiting - {reason}"),
        Readiness::Failed(reason) => format!("failed - {reason}"),
    }
}

fn rules(entries: Json) -> Rules {
    Rules::read(&json!({"readiness": entries}).into(), &[]).unwrap()
}

fn samples() -> std::collections::BTreeMap<String, Vec<Sample>> {
    serde_yaml::from_str(include_str!("samples.yaml")).unwrap()
}

#[test]
fn each_sample_gets_its_verdict() {
    let mut wrong = Vec::new();
    for (of, samples) in samples() {
        for (position, Sample { spec, status, verdict, problem }) in samples.into_iter().enumerate() {
            let live = object(&of, spec, status);
            let found = words(readiness(&live));
            wrong.extend((!found.starts_with(&verdict)).then(|| format!("{of} {position}: {found}")));
            let said = Rules::default().problem(&live, &Related::default(), Timestamp::now());
            wrong.extend((problem.is_some() && said != problem).then(|| format!("{of} {position}: {said:?}")));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn each_rule_of_the_table_has_samples() {
    let lives = Vec::from_iter(samples().keys().map(|of| object(of, Json::Null, Json::Null)));
    let sampled = BTreeSet::from_iter(lives.iter().map(kind_of));
    for rule in KindRule::parse_all(include_str!("kinds.yaml")).unwrap() {
        assert!(sampled.contains(&(&rule.group, &rule.kinds[0])), "{:?}", rule.kinds);
    }
}

#[test]
fn a_config_overrides_ready_and_failed_separately() {
    let widget = |status| object("example.com/v1 Widget", Json::Null, status);
    let stalled = || json!({"phase": "Up", "conditions": [{"type": "Stalled", "status": "True"}]});
    let (up, broken) = (json!("self.status.phase == 'Up'"), json!("self.status.phase == 'Broken'"));
    for (entry, status, verdict) in [
        (json!({"ready": up}), Json::Null, "waiting - does not meet its `ready`"),
        (json!({"ready": up}), json!({"phase": "Up"}), "ready"),
        (json!({"ready": up}), json!({"phase": "Up", "observedGeneration": 1}), "waiting - has a change"),
        (json!({"ready": up}), stalled(), "ready"),
        (json!({"ready": "false"}), stalled(), "failed - has failed"),
        (json!({"failed": broken}), stalled(), "waiting - has failed"),
        (json!({"ready": "true", "failed": broken}), json!({"phase": "Broken"}), "failed - meets its `failed`"),
        (
            json!({"ready": "self.status.count > 1"}),
            Json::Null,
            "waiting - does not meet its `ready` expression (cannot",
        ),
        (json!({"ready": "false", "group": "other.com"}), Json::Null, "ready"),
        (json!({"ready": "false", "name": "y"}), Json::Null, "ready"),
        (json!({"skip": true}), stalled(), "ready"),
    ] {
        let mut entry = entry;
        entry["kind"] = "Widget".into();
        let found = words(rules(json!([entry])).readiness(&widget(status), &Related::default()));
        assert!(found.starts_with(verdict), "{entry}: {found}");
    }
    let all_but_one = rules(json!([{"skip": true}, {"name": "x", "skip": false, "min_ready": "1m"}]));
    assert!(all_but_one.applies_to(&named(&widget(Json::Null))));
    assert_eq!(all_but_one.min_ready(&named(&widget(Json::Null))), Duration::from_secs(60));
}

#[test]
fn a_claim_that_waits_for_its_first_pod_is_ready() {
    let mut pvc = object("v1 PersistentVolumeClaim", json!({"storageClassName": "local"}), json!({"phase": "Pending"}));
    let verdict = |pvc: &Json, mode: &str| {
        let related = Related { class: Some(json!({"volumeBindingMode": mode})), ..Related::default() };
        words(Rules::default().readiness(pvc, &related))
    };
    assert_eq!(verdict(&pvc, "WaitForFirstConsumer"), "ready");
    assert_eq!(verdict(&pvc, "Immediate"), "waiting - is not bound");
    pvc["metadata"]["annotations"] = json!({"volume.kubernetes.io/selected-node": "a"});
    assert_eq!(verdict(&pvc, "WaitForFirstConsumer"), "waiting - is not bound");
}

fn pod_of_a_set(revision: &str, state: Json) -> Json {
    let status = |name| json!({"name": name, "restartCount": 1, "state": state});
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "x-0", "namespace": "ns", "labels": {"controller-revision-hash": revision},
            "ownerReferences": [{"kind": "StatefulSet", "name": "x"}]},
        "spec": {"containers": [{"name": "bare"}, {"name": "probed", "readinessProbe": {}}]},
        "status": {"phase": "Running", "containerStatuses": [status("bare"), status("probed")]},
    })
}

fn set_with_on_delete() -> Json {
    let spec =
        json!({"updateStrategy": {"type": "OnDelete"}, "template": {"spec": {"containers": [{"name": "bare"}]}}});
    let status = json!({"observedGeneration": 2, "replicas": 1, "readyReplicas": 1, "updateRevision": "new"});
    object("apps/v1 StatefulSet", spec, status)
}

#[test]
fn with_on_delete_only_the_pods_of_the_new_revision_must_run() {
    let verdict = |revision, state| {
        let related = Related { pods: Some(vec![pod_of_a_set(revision, state)]), ..Related::default() };
        words(Rules::default().readiness(&set_with_on_delete(), &related))
    };
    assert_eq!(verdict("old", json!({"waiting": {}})), "ready");
    assert_eq!(verdict("new", json!({"running": {}})), "ready");
    assert_eq!(verdict("new", json!({"waiting": {}})), "waiting - has new pods that do not run");
}

#[test]
fn status_sees_a_container_without_a_probe_between_two_crashes() {
    let pod = pod_of_a_set("new", json!({"running": {"startedAt": "2030-01-01T00:00:00Z"}}));
    let related = Related { pods: Some(vec![pod]), ..Related::default() };
    let at = |time: &str| Rules::default().problem(&set_with_on_delete(), &related, time.parse().unwrap());
    assert_eq!(at("2030-01-01T00:00:03Z").unwrap(), "has a container that does not stay up (bare in x-0)");
    assert_eq!(at("2030-01-01T00:00:08Z"), None);
}

#[test]
fn a_hook_must_run_to_completion() {
    let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    assert_eq!(words(completion(&object("v1 Pod", Json::Null, ready))), "waiting - has not completed");
    assert_eq!(words(completion(&object("v1 Pod", Json::Null, json!({"phase": "Succeeded"})))), "ready");
    let suspended = object("batch/v1 Job", json!({"suspend": true}), Json::Null);
    assert_eq!(words(completion(&suspended)), "waiting - has not completed");
}

#[test]
fn prerequisites_name_what_a_later_step_may_create() {
    const GATEWAY: &str = "gateway.networking.k8s.io/v1 Gateway";
    const ROUTE: &str = "gateway.networking.k8s.io/v1 HTTPRoute";
    let pod = |source| json!({"template": {"spec": {"containers": [{"envFrom": [{"secretRef": source}]}]}}});
    for (of, spec, other, expected) in [
        (ROUTE, json!({"parentRefs": [{"name": "x"}]}), GATEWAY, true),
        (ROUTE, json!({"parentRefs": [{"name": "x", "namespace": "other"}]}), GATEWAY, false),
        (ROUTE, json!({"rules": [{}, {"backendRefs": [{"name": "x"}]}]}), "v1 Service", true),
        (
            GATEWAY,
            json!({"gatewayClassName": "x", "listeners": [{}]}),
            "gateway.networking.k8s.io/v1 GatewayClass",
            true,
        ),
        (GATEWAY, json!({"gatewayClassName": "x", "listeners": [{}]}), "v1 Secret", false),
        (GATEWAY, json!({"gatewayClassName": "x", "listeners": [{"tls": {}}]}), "v1 Secret", true),
        ("cert-manager.io/v1 Certificate", json!({"issuerRef": {"name": "x"}}), "cert-manager.io/v1 Issuer", true),
        ("cert-manager.io/v1 Issuer", json!({"ca": {"secretName": "x"}}), "v1 Secret", true),
        ("cert-manager.io/v1 Issuer", json!({"selfSigned": {}}), "v1 Secret", false),
        ("argoproj.io/v1alpha1 Application", json!({"project": "x"}), "argoproj.io/v1alpha1 AppProject", true),
        ("kubermatic.k8c.io/v1 Seed", json!({"kubeconfig": {"name": "x", "namespace": "ns"}}), "v1 Secret", true),
        (
            "external-secrets.io/v1 ExternalSecret",
            json!({"secretStoreRef": {"name": "x"}}),
            "external-secrets.io/v1 SecretStore",
            true,
        ),
        ("apps/v1 Deployment", pod(json!({"name": "x"})), "v1 Secret", true),
        ("apps/v1 Deployment", pod(json!({"name": "x", "optional": true})), "v1 Secret", false),
    ] {
        let other = named(&object(other, Json::Null, Json::Null));
        let found = Rules::default().prerequisites(&object(of, spec.clone(), Json::Null));
        assert_eq!(found.iter().any(|it| it.matches(&other)), expected, "{of} {spec} {found:?}");
    }
}

#[test]
fn a_selector_keeps_its_expressions() {
    let terms =
        json!([{"key": "b", "operator": "NotIn", "values": ["1", "2"]}, {"key": "c", "operator": "DoesNotExist"}]);
    let workload = json!({"spec": {"selector": {"matchLabels": {"a": "1"}, "matchExpressions": terms}}});
    assert_eq!(pod_selector(&workload).unwrap(), "a=1,b notin (1,2),!c");
}

#[test]
fn a_schema_shows_whether_objects_may_get_conditions() {
    let open = json!({"x-kubernetes-preserve-unknown-fields": true});
    for (schema, subresources, expected) in [
        (json!({"properties": {"status": {"properties": {"conditions": {}}}}}), Json::Null, true),
        (json!({"properties": {"status": {"properties": {"bindings": {}}}}}), json!({"status": {}}), false),
        (json!({"properties": {"status": open}}), json!({"status": {}}), true),
        (open.clone(), json!({"status": {}}), true),
        (open.clone(), Json::Null, false),
    ] {
        let version = json!({"name": "v1", "schema": {"openAPIV3Schema": schema}, "subresources": subresources});
        assert_eq!(
            may_get_conditions(&json!({"spec": {"versions": [version]}}), "example.com/v1"),
            expected,
            "{version}"
        );
    }
}
