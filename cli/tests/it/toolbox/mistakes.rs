//! Checks that egs reports the common mistakes in a config for the EGS platform. EGS is Avesha's GPU platform.

use serde_json::{Value, json};

use super::demo;
use crate::support::{Outcome, Project};

const INTERNAL: &str = "https://a.b.svc.cluster.local:6443";
const INSTALLER: &str = "egs-installer-config.yaml";

fn changed(project: &Project, changes: Value) {
    project.edit("egs.yaml", |config| *config = egs_engine::Value::from(&*config).merged(&changes.into()).reveal());
}

fn validated(changes: Value) -> Outcome {
    let project = demo(Project::new());
    changed(&project, changes);
    project.egs("validate").run().assert_stderr("egs.yaml:")
}

fn with(resource: &str, inputs: Value) -> Value {
    json!({"resources": {resource: {"with": inputs}}})
}

#[test]
fn a_setting_that_cannot_work_is_an_error_at_its_line() {
    let twin = json!({"type": "worker", "cluster": "hub", "with": {"chart": "./charts/worker", "registration": "${{ resources.registration.east }}"}});
    let chart = |namespace: &str| json!({"type": "chart", "cluster": "east", "namespace": namespace, "release": "egs-worker", "chart": "./charts/ui"});
    let prefix = |key: &str| with("controller", json!({"values": {"kubeslice": {"controller": {key: "other"}}}}));
    for (changes, expected_text) in [
        (
            with("controller", json!({"endpoint": INTERNAL})),
            "`kubeslice.controller.endpoint` is a name that works only within hub",
        ),
        (
            json!({"clusters": {"west": {"endpoint": INTERNAL}}}),
            "`cluster.endpoint` is a name that works only within west",
        ),
        (with("worker", json!({"ui": {"url": "https://ui.ns.svc"}})), "`egsAgent.agentSecret.endpoint` is a name"),
        (with("controller", json!({"endpoint": "https://Kubernetes.default:443"})), "works only within hub"),
        (with("controller", json!({"endpoint": "https://<ip>:6443"})), "endpoint` still holds a <placeholder>"),
        (json!({"resources": {"worker": {"rollout": {}}}}), "a `batch` of at least 1"),
        (with("registration", json!({"geo_location": {"cloudRegion": "<region>"}})), "cloudRegion` still holds"),
        (json!({"resources": {"again": twin}}), "is the worker `east` too"),
        (
            json!({"resources": {"again": chart("kubeslice-system")}}),
            "are the same chart (kubeslice-system/egs-worker)",
        ),
        (with("worker", json!({"values": {"cluster": {"name": "other"}}})), "and its registration `east`"),
        (with("project", json!({"name": "a".repeat(31)})), "the controller refuses the project name"),
        (with("project", json!({"username": "ann@example.com"})), "refuses the user name `ann@example.com`"),
        (prefix("projectnsPrefix"), "projectnsPrefix` must be `kubeslice`"),
        (prefix("rbacResourcePrefix"), "rbacResourcePrefix` must be `kubeslice-rbac`"),
        (with("controller", json!({"postgres_host": "db"})), "lacks postgresPassword"),
        (with("controller", json!({"postgres_password": "planted-password"})), "has no use without `postgres_host`"),
    ] {
        validated(changes).assert_failure().assert_stderr(expected_text).assert_never_shows("planted-password");
    }
}

#[test]
fn a_suspicious_setting_is_a_warning() {
    let scrapes =
        json!({"resources": {"monitoring": {"values": {"prometheus": {"scrapes": [{"job_name": "gpu-metric"}]}}}}});
    let login = json!({"type": "pull_secret", "cluster": "hub", "namespaces": ["a"], "registry": "r.invalid", "username": "<user>", "password": "p"});
    let by_hand = json!({"name": "${{ each.key }}", "objects": [], "project": {}, "credentials": {"namespace": "a", "endpoint": "b", "ca": "c", "token": "d"}});
    for (changes, expected_text) in [
        (with("ui", json!({"service_type": "ClusterIP"})), "`egsAgent.agentSecret.endpoint` is a ClusterIP"),
        (
            with("registration", json!({"telemetry": {"endpoint": INTERNAL}})),
            "works only within east, and hub must reach it",
        ),
        (with("controller", json!({"endpoint": "https://10.96.0.1"})), "endpoint` is a ClusterIP"),
        (with("controller", json!({"endpoint": "https://a.b.svc.corp.local"})), "works only within hub"),
        (with("worker", json!({"grafana_url": "http://<grafana-lb>/d"})), "BaseUrl` still holds a <placeholder>"),
        (json!({"resources": {"login": login}}), "`username` still holds a <placeholder>"),
        (scrapes, "did you mean `gpu-metric`?"),
        (with("registration", json!({"project": {"name": "dem"}})), "has no project `dem`"),
        (with("worker", json!({"registration": by_hand})), "nothing in this config registers the worker `west`"),
    ] {
        validated(changes).assert_success().assert_stderr("warning").assert_stderr(expected_text);
    }
}

#[test]
fn the_checks_allow_a_single_cluster_and_skipped_resources() {
    let project = demo(Project::new());
    changed(&project, with("controller", json!({"endpoint": INTERNAL})));
    changed(&project, json!({"clusters": {"east": {"context": "hub"}, "west": {"labels": {"role": "none"}}}}));
    project.egs("validate").run().assert_success().assert_never_shows("warning");
    changed(&project, json!({"resources": {"ui": {"skip": true, "with": {"values": {"a": "<later>"}}}}}));
    project.egs("validate").run().assert_success().assert_never_shows("warning");
}

#[test]
fn an_installer_config_is_checked_alike() {
    for (old, new, expected_text) in [
        ("https://west.invalid:6443", INTERNAL, "works only within west"),
        ("postgresAddr: db.invalid", "postgresAddr: <db-host>", "postgresAddr` still holds"),
        ("postgresUser: demo", "postgresUser: ''", "lacks postgresUser"),
        ("- name: far", "- name: near", "is listed twice"),
        ("cluster_name: far, project_name: demo", "cluster_name: far, project_name: lost", "has no project `lost`"),
        (
            "cluster_name: far,",
            "cluster_name: afar,",
            "no entry of `cluster_registration` has the `cluster_name` `far`",
        ),
    ] {
        let project = Project::new();
        project.copy_fixture("demo");
        project.replace(INSTALLER, old, new);
        project
            .egs(&format!("validate -f {INSTALLER}"))
            .run()
            .assert_stderr(expected_text)
            .assert_stderr(&format!("{INSTALLER}:"));
    }
}

#[test]
fn a_placeholder_is_shown_once_at_the_line_that_has_it() {
    let project = Project::new();
    project.copy_fixture("demo");
    project.replace(INSTALLER, "postgresAddr: db.invalid", "postgresAddr: <db-host>");
    project.replace(INSTALLER, "username: \"\"\n  password: \"\"", "username: <user>\n  password: p");
    let text = project.read(INSTALLER);
    let outcome = project.egs(&format!("validate -f {INSTALLER}")).run().assert_failure();
    assert_eq!(outcome.stderr.matches("<placeholder>").count(), 2, "{}", outcome.stderr);
    for placeholder in ["<db-host>", "<user>"] {
        let line = text.lines().position(|line| line.contains(placeholder)).unwrap() + 1;
        assert!(outcome.stderr.contains(&format!("{INSTALLER}:{line}:")), "{}", outcome.stderr);
    }
}

#[test]
fn a_plan_also_checks_looked_up_values() {
    let project = demo(Project::with_own_sandbox());
    project.replace("charts/ui/values.yaml", "LoadBalancer", "ClusterIP");
    project.egs("validate").run().assert_success().assert_never_shows("ClusterIP");
    project.apply_with("--target ui");
    assert!(
        project.plan().json["warnings"].to_string().contains("is a ClusterIP that works only within hub, and west")
    );
    changed(&project, with("controller", json!({"endpoint": INTERNAL})));
    project.egs("apply --sandbox --auto-approve").run().assert_failure().assert_stderr("works only within hub");
    assert!(
        project
            .cluster("hub")
            .get("apps/v1", "Deployment", Some("kubeslice-controller"), "kubeslice-controller-manager")
            .is_none()
    );
}
