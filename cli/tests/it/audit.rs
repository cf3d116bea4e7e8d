//! Checks, in the API server's audit log, that `egs plan` sends only reads and dry runs.

use std::fs;

use serde_json::{Value, json};

use crate::support::{HelmMajor, Outcome, Plan, Project, files};
use crate::types::{DEPLOYMENT, write_chart};

/// Resources of the types that the `oracle` fixture lacks.
const EXTRA_RESOURCES: &str = "
team: {type: namespace, labels: {team: a}}
pull: {type: pull_secret, namespaces: [apps], registry: r.invalid, username: ci, password: '${{ secrets.password }}'}
nodes: {type: lookup, api_version: v1, kind: Node}
pool: {type: patch, api_version: v1, kind: Node, name: node-1, fields: {metadata: {labels: {pool: a}}}}
script: {type: command, cluster: hub, run: [touch, ran], triggers: '${{ resources.nodes.items | length }}'}
daemon:
  type: chart
  namespace: apps
  chart: ./daemon
existing: {type: manifest, objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: existing}, data: {k: new}}]}
";

/// The requests that the API server received, from any client, while one command ran.
pub struct Requests {
    reads: usize,
    pub dry_runs: Vec<String>,
    pub writes: Vec<String>,
}

/// Returns the `RequestReceived` events. The server logs a request before it serves it, so the log is complete once a
/// command has exited.
fn received(project: &Project) -> Vec<Value> {
    let log: String = files(&project.path("audit")).iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    // The last line, such as the end of a watch, may be only partly written.
    let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let events = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
    events.filter(|event| event["stage"] == "RequestReceived").collect()
}

pub fn run_audited(project: &Project, arguments: &str) -> (Outcome, Requests) {
    // Each cluster has a log of its own, so new events are not all at the end.
    let earlier = Vec::from_iter(received(project).into_iter().map(|event| event["auditID"].clone()));
    let outcome = project.egs(arguments).run();
    let mut requests = Requests { reads: 0, dry_runs: Vec::new(), writes: Vec::new() };
    for event in received(project).iter().filter(|event| !earlier.contains(&event["auditID"])) {
        assert_eq!(event["level"], "Metadata");
        let [verb, url, client] = ["verb", "requestURI", "userAgent"].map(|key| event[key].as_str().unwrap_or(""));
        let line = format!("{verb} {url} by {client}");
        assert!(!client.is_empty(), "no User-Agent in {line}");
        if ["get", "list", "watch"].contains(&verb) {
            requests.reads += 1;
        } else if url.split(['?', '&']).any(|parameter| parameter == "dryRun=All") {
            requests.dry_runs.push(line);
        } else {
            requests.writes.push(line);
        }
    }
    (outcome, requests)
}

/// Runs a command, asserts that it writes nothing, and returns its outcome and its dry runs.
#[track_caller]
fn run_read_only(project: &Project, arguments: &str) -> (Outcome, Vec<String>) {
    let (outcome, requests) = run_audited(project, arguments);
    assert!(requests.writes.is_empty(), "`egs {arguments}` wrote: {:#?}", requests.writes);
    assert!(requests.reads > 0, "the log has no request of `egs {arguments}`:\n{}", outcome.stderr);
    (outcome, requests.dry_runs)
}

#[track_caller]
fn plan(project: &Project, flags: &str) -> (Plan, Vec<String>) {
    let (outcome, dry_runs) = run_read_only(project, &format!("plan --format json {flags}"));
    (Plan { json: outcome.assert_success().json() }, dry_runs)
}

#[track_caller]
fn assert_contains_all(lines: &[String], wanted: &[&str]) {
    for part in wanted {
        assert!(lines.iter().any(|line| line.contains(part)), "no {part:?} in {lines:#?}");
    }
}

/// Sets up the fixture on a sandbox that egs treats as an ordinary cluster, so that `command` resources are not
/// skipped.
fn stack(helm: HelmMajor) -> Project {
    let mut project = Project::with_own_sandbox();
    project.use_helm(helm);
    project.copy_fixture("oracle");
    write_chart(
        &project,
        "daemon",
        "1.0.0",
        &DEPLOYMENT.replace("Deployment", "DaemonSet").replace("IMAGE", "a").replace("web", "daemon"),
    );
    project.edit("egs.yaml", |config| {
        let more: serde_json::Map<_, _> = serde_yaml::from_str(EXTRA_RESOURCES).unwrap();
        config["resources"].as_object_mut().unwrap().extend(more);
    });
    project.egs("sandbox up").env("EGS_SANDBOX_AUDIT_DIR", "audit").run().assert_success();
    project.set_env("KUBECONFIG", project.sandbox_kubeconfig());
    project
}

fn change_everything(project: &Project) {
    project.write("password.txt", "another-password");
    let crd = "charts/operator/crds/widgets.yaml";
    project.write(crd, &project.read(crd).replace("maximum: 10", "maximum: 20"));
    project.edit("egs.yaml", |config| {
        let resources = &mut config["resources"];
        resources["app"]["values"]["image"] = json!("web:2");
        resources["app"]["values"]["migration"] = json!(2);
        resources["app"]["values"]["extra"] = json!(false);
        resources["app"]["values"]["session"] = json!(true);
        resources["app"]["values"]["hookNote"] = json!("second");
        resources["extras"]["objects"][3]["data"]["edition"] = json!("second");
        resources["notes"]["when"] = json!(false);
        resources["team"]["labels"]["team"] = json!("b");
        resources["pool"]["fields"]["metadata"]["labels"]["pool"] = json!("b");
        resources["script"]["triggers"] = json!("again");
        resources["moved"] = resources.as_object_mut().unwrap().remove("existing").unwrap();
    });
}

fn no_plan_writes(helm: HelmMajor) {
    let project = stack(helm);
    let hub = project.cluster("hub");
    let metadata = json!({"name": "existing", "namespace": "default"});
    hub.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));

    let (first, _) = plan(&project, "--out first.plan");
    assert_contains_all(&first.actions(), &["create app", "create operator", "create script", "adopt existing"]);
    run_read_only(&project, "apply").0.assert_failure().assert_stderr("--auto-approve");
    assert!(!project.path("ran").exists(), "a plan ran a command");

    let (applied, requests) = run_audited(&project, "apply --auto-approve");
    applied.assert_success();
    assert_contains_all(&requests.writes, &["/namespaces/apps/configmaps/notes", "/namespaces/apps/services"]);
    assert!(!requests.writes.iter().any(|write| write.contains("by Helm/")), "{:#?}", requests.writes);
    let (empty, dry_runs) = plan(&project, "");
    empty.assert_empty();
    assert_eq!(dry_runs, [""; 0], "what has not moved was looked at again");
    let (destruction, _) = plan(&project, "--destroy");
    assert_contains_all(&destruction.actions(), &["delete app", "delete extras", "delete team"]);

    hub.delete("v1", "Service", Some("apps"), "web");
    for name in ["web", "notes"] {
        let map = hub.get("v1", "ConfigMap", Some("apps"), name).unwrap();
        hub.edit("someone", &map, json!({"data": {"greeting": "edited", "text": "edited"}}));
    }
    let (drift, _) = plan(&project, "");
    assert_eq!(drift.objects("app"), ["create Service web", "update ConfigMap web"]);
    assert_eq!(drift.objects("notes"), ["update ConfigMap notes"]);

    fs::remove_file(project.path("ran")).unwrap();
    change_everything(&project);
    let (update, dry_runs) = plan(&project, "--verbose --out second.plan");
    assert_contains_all(
        &update.actions(),
        &["delete notes", "move moved", "update pull", "update pool", "update team"],
    );
    assert_contains_all(
        &update.objects("app"),
        &["replace Job migrate", "delete ConfigMap extra", "create Secret session"],
    );
    assert_contains_all(&update.objects("extras"), &["replace ConfigMap frozen"]);
    assert_contains_all(
        &dry_runs,
        &["/deployments/web", "/jobs/migrate", "/configmaps/frozen", "/customresourcedefinitions/"],
    );
    assert_contains_all(&plan(&project, "--replace operator").0.actions(), &["replace operator"]);

    project.edit("egs.yaml", |config| config["resources"]["app"]["values"]["replicas"] = json!(-1));
    run_read_only(&project, "plan").0.assert_failure().assert_stderr("spec.replicas");
    assert!(!project.path("ran").exists(), "a plan ran a command");
}

#[test]
fn no_plan_writes_on_helm_3() {
    no_plan_writes(HelmMajor::Three);
}

#[test]
fn no_plan_writes_on_helm_4() {
    no_plan_writes(HelmMajor::Four);
}
