//! Tests of what the remote state backends store, and of backends that cannot be read.

use serde_json::json;

use super::bucket::{Bucket, READER_KEY};
use super::{Backend, TWO_RESOURCES, lines_in, on_each_shared_backend, stack, with_bucket_credentials};
use crate::support::Project;
use crate::types::server::Server;

on_each_shared_backend!(a_fresh_checkout_has_an_empty_plan_and_can_destroy, a_large_state_is_split_and_read_whole);

fn a_fresh_checkout_has_an_empty_plan_and_can_destroy(backend: Backend) {
    let more = "
  token:
    type: command
    run: [sh, -c, 'echo ran >>runs; echo $PW']
    destroy: [sh, -c, 'echo $PW >undone']
    env: {PW: '${{ secrets.pw }}'}
  user: {type: command, cluster: hub, run: ['true'], env: {TOKEN: '${{ resources.token.stdout }}'}}
secrets: {pw: {env: PASSWORD}}";
    let mut project = stack(backend, "", &format!("{TWO_RESOURCES}{more}"));
    project.set_env("PASSWORD", "a-planted-password");
    assert_eq!(project.plan().actions().len(), 4);
    project.destroy().assert_stdout("nothing of");
    assert!(project.cluster("hub").get("v1", "Namespace", None, &format!("{}-state", project.name())).is_none());
    project.apply();
    assert!(!project.path(".egs").exists());

    let other = project.checkout_elsewhere();
    other.replace(
        "egs.yaml",
        "hub: {context: hub}, west: {context: west}",
        "west: {context: west}, hub: {context: hub}",
    );
    other.plan().assert_empty();
    let pulled = other.egs("state pull").run().assert_success().assert_never_shows("a-planted-password").stdout;
    other.apply();
    assert_eq!((other.egs("state pull").run().stdout, lines_in(&other, "runs")), (pulled, 1));
    other.destroy();
    assert_eq!(other.read("undone"), "a-planted-password\n");
    assert_eq!(project.plan().actions().len(), 4);
}

fn a_large_state_is_split_and_read_whole(backend: Backend) {
    // Command output that the config uses is stored encrypted, so it does not compress.
    let outputs = ["a", "b", "c"].map(|name| format!("  {name}: ${{{{ resources.{name}.stdout == 'x' }}}}\n")).concat();
    let noisy =
        |name| format!("  {name}: {{type: command, run: [sh, -c, 'head -c 700000 /dev/zero | tr -c x {name}']}}\n");
    let project =
        stack(backend, "", &format!("outputs:\n{outputs}resources:\n{}", ["a", "b", "c"].map(noisy).concat()));
    project.apply();
    let other = project.checkout_elsewhere();
    assert!(other.egs("state pull").run().assert_success().stdout.len() > 2 << 20);
    other.plan().assert_empty();
    if backend == Backend::Kubernetes {
        let (hub, home) = (project.cluster("hub"), format!("{}-state", project.name()));
        let secrets = hub.list("v1", "Secret", Some(&home));
        let mut names = secrets.iter().map(|secret| secret["metadata"]["name"].as_str().unwrap());
        hub.delete("v1", "Secret", Some(&home), names.find(|name| name.ends_with("-2")).unwrap());
        other.egs("plan").run().assert_failure().assert_stderr("is missing").assert_stderr("state history");
    }
}

#[test]
fn a_backend_that_cannot_be_read_is_an_error_and_never_an_empty_state() {
    let (project, other_server, endpoint) =
        (with_bucket_credentials(), Server::start(None), &Bucket::shared().endpoint);
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let kubeconfig = |address: &dyn std::fmt::Display| json!({"clusters": [{"name": "c", "cluster": {"server": format!("http://{address}")}}], "contexts": [{"name": "c", "context": {"cluster": "c"}}]});
    project.write("closed", &kubeconfig(&closed).to_string());
    project.write("stranger", &kubeconfig(&other_server.address).to_string());
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": project.name()}});
    project.cluster("hub").login_with(role, &project.path("powerless"));
    let s3 =
        |bucket: &str, endpoint: &str| format!("state: {{backend: s3, url: s3://{bucket}, endpoint: '{endpoint}'}}");
    let secrets = |access: &str| format!("state: {{backend: kubernetes}}\nclusters: {{hub: {{{access}}}}}");
    let cases = [
        (s3("states", &format!("http://{closed}")), None, "refused"),
        (s3("states", &format!("http://{}", other_server.address)), None, "404"),
        (s3("typo", endpoint), None, "cannot use the state in s3://typo/"),
        (s3("states", endpoint), Some(("AWS_SECRET_ACCESS_KEY", "hunter2-secret")), "SignatureDoesNotMatch"),
        (s3("states", endpoint), Some(("AWS_SESSION_TOKEN", "hunter2\nsecret")), "AWS_SESSION_TOKEN is malformed"),
        (secrets("kubeconfig: closed"), None, "cannot reach"),
        (secrets("kubeconfig: stranger"), None, "another server"),
        (secrets("kubeconfig: powerless, context: hub"), None, "forbidden"),
    ];
    for (state, variable, cause) in cases {
        project.write(
            "egs.yaml",
            &format!("version: 1\nname: $NAME\n{state}\nresources: {{c: {{type: command, run: [touch, ran]}}}}"),
        );
        for command in ["plan", "apply --auto-approve", "state list", "state unlock"] {
            let outcome = variable.iter().fold(project.egs(command), |egs, (name, value)| egs.env(name, value)).run();
            let outcome = outcome.assert_failure().assert_stderr("cannot use the state").assert_never_shows("hunter2");
            assert!(outcome.stdout.is_empty() && !project.path("ran").exists());
            if command == "plan" {
                outcome.assert_stderr(cause);
            }
        }
    }
}

#[test]
fn read_only_bucket_credentials_can_plan() {
    let project = stack(Backend::S3, "", TWO_RESOURCES);
    project.apply();
    let as_reader = |command| project.egs(command).env("AWS_ACCESS_KEY_ID", READER_KEY).run();
    as_reader("plan --detailed-exitcode").assert_success();
    as_reader("apply --auto-approve").assert_failure().assert_stderr("AccessDenied");
}

#[test]
fn the_documented_role_is_enough_to_write_the_state() {
    let project = stack(Backend::Kubernetes, "", "resources: {c: {type: command, run: ['true']}}");
    let (hub, home) = (project.cluster("hub"), format!("{}-state", project.name()));
    hub.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": home}}));
    let mut role: serde_json::Value =
        serde_yaml::from_str(include_str!("../../../../fixtures/rbac/state.yaml")).unwrap();
    role["metadata"] = json!({"name": project.name(), "namespace": home});
    hub.login_with(role, &project.path("narrow"));
    project.egs("apply --auto-approve").env("KUBECONFIG", project.path("narrow")).run().assert_success();
    project.plan().assert_empty();
}

#[test]
fn a_wrong_state_section_is_reported_at_its_line() {
    let project = Project::new();
    let cases = [
        ("{backend: gcs}", "one of local, kubernetes, s3"),
        ("{backend: kubernetes}", "names no cluster"),
        ("{backend: kubernetes, cluster: hbu}", "did you mean `hub`"),
        ("{backend: kubernetes, cluster: hub, namespace: A_b}", "cannot name a namespace"),
        ("{backend: kubernetes, cluster: hub, url: s3://b}", "`url`"),
        ("{backend: kubernetes, cluster: hub, lock_ttl: 10ms}", "from 2s to 1h"),
        ("{cluster: hub}", "names no backend"),
        ("{backend: s3}", "needs the `url`"),
        ("{backend: s3, url: 's3://b/../c'}", "needs the `url`"),
        ("{backend: s3, url: s3://b, endpoint: 'localhost:9000'}", "not the URL of a server"),
        ("s3", "must be a map"),
    ];
    for (state, expected_text) in cases {
        project.config(&format!("state: {state}"));
        project.egs("validate").run().assert_failure().assert_stderr(expected_text).assert_stderr("egs.yaml:4:");
    }
}

#[test]
fn a_stack_does_not_delete_the_namespace_of_its_own_state() {
    let home = "{apiVersion: v1, kind: Namespace, metadata: {name: $NAME-state}}";
    let project = stack(Backend::Kubernetes, "", "resources: {$NAME: {type: chart, cluster: hub, chart: ./chart}}");
    crate::truth::chart(&project, &[home]);
    project.cluster("hub").helm("install $NAME ./chart -n default").run().assert_success();
    project.apply();
    project.egs("destroy --auto-approve --sweep").run().assert_failure().assert_stderr("which holds the state");
    project.plan().assert_empty();
}
