//! Tests the readiness rules of KubeSlice's custom resources on sample objects.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value as Json, json};

use super::READINESS;
use crate::object::{Readiness, Related, Rules};

fn object(kind: &str, spec: Json, status: Json) -> Json {
    json!({"apiVersion": "controller.kubeslice.io/v1alpha1", "kind": kind, "metadata": {"name": "x"}, "spec": spec, "status": status})
}

/// Returns the readiness that apply sees for a Cluster with this status, and the problem that `egs status` reports.
fn evaluate_cluster(status: Json) -> (Readiness, Option<String>) {
    let (rules, live) = (Rules::standard(&READINESS), object("Cluster", Json::Null, status));
    (rules.readiness(&live, &Related::default()), rules.problem(&live, &Related::default(), Timestamp::now()))
}

#[test]
fn a_cluster_is_ready_once_it_has_credentials() {
    let waiting = Readiness::NotYet("is not ready (its controller has issued no credentials)".into());
    assert_eq!(evaluate_cluster(Json::Null).0, waiting);
    let failed = Readiness::Failed("has failed (its registration is Failed)".into());
    assert_eq!(evaluate_cluster(json!({"secretName": "a", "registrationStatus": "Failed"})).0, failed);
}

#[test]
fn a_ready_cluster_is_healthy_only_once_its_worker_reports_so() {
    let unhealthy = |why: &str| (Readiness::Ready, Some(format!("is not healthy ({why})")));
    assert_eq!(evaluate_cluster(json!({"secretName": "a"})), unhealthy("its worker has never connected"));
    let components = json!([{"component": "dns", "componentHealthStatus": "Normal"}, {"component": "nsmgr", "componentHealthStatus": "Error"}]);
    let health = json!({"clusterHealthStatus": "Warning", "componentStatuses": components});
    let status = json!({"secretName": "a", "registrationStatus": "Registered", "clusterHealth": health});
    assert_eq!(evaluate_cluster(status), unhealthy("its health is Warning, nsmgr is Error"));
}

#[test]
fn a_project_is_ready_once_its_namespace_and_its_secrets_exist() {
    let rules = Rules::standard(&READINESS);
    let project = object("Project", json!({"serviceAccount": {"readWrite": ["Ana"]}}), Json::Null);
    let made = rules.required_children(&project);
    let names = Vec::from_iter(made.iter().map(ToString::to_string));
    assert_eq!(names, ["Namespace kubeslice-x", "Secret kubeslice-x/kubeslice-rbac-rw-ana"]);
    assert_eq!(rules.readiness(&project, &Related::default()), Readiness::Ready);
    let related = Related { missing: made.into_iter().next(), ..Related::default() };
    let waiting = Readiness::NotYet("is not ready (its controller has not made Namespace kubeslice-x)".into());
    assert_eq!(rules.readiness(&project, &related), waiting);
}
