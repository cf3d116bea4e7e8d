//! Tests of credential plugins, all of them scripts that the tests write, and of the `oidc` auth provider.

use std::sync::atomic::{AtomicUsize, Ordering};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::FrontEnd;
use crate::support::{Mock, Project};

const VERSION: &str = "client.authentication.k8s.io/v1";

/// Writes a plugin that appends its `KUBERNETES_EXEC_INFO` to the file `runs`, and returns a user who has that plugin.
/// `status` may use shell variables, of which `$run` counts the runs.
fn plugin(project: &Project, status: &str, mode: &str) -> Value {
    let credential = format!(r#"{{"apiVersion": "{VERSION}", "kind": "ExecCredential", "status": {status}}}"#);
    let record = r#"echo "$KUBERNETES_EXEC_INFO" | grep . >>runs; run=$(wc -l <runs); echo 'open your browser' >&2"#;
    project.write_script("login", &format!("{record}\ncat <<END\n{credential}\nEND"));
    json!({"token": "", "exec": {"apiVersion": VERSION, "command": "./login", "interactiveMode": mode}})
}

fn runs(project: &Project) -> Vec<Value> {
    let runs = project.read("runs").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    project.write("runs", "");
    runs
}

#[test]
fn a_plugin_is_called_as_kubectl_calls_it() {
    let front = FrontEnd::start(true);
    let mut user = plugin(&front.project, r#"{"token": "minted"}"#, "IfAvailable");
    user["exec"]["provideClusterInfo"] = true.into();
    let cluster =
        json!({"extensions": [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]});
    let (login, outcome) = front.compare(front.kubeconfig(cluster, user), &[]);
    assert_eq!(login.unwrap().headers, ["authorization: Bearer minted"]);
    outcome.assert_stderr("open your browser").assert_never_shows("minted");
    let [kubectl, egs] = runs(&front.project).try_into().unwrap();
    assert_eq!(egs, kubectl);
    assert_eq!(egs["spec"]["interactive"], false);

    front.project.egs("plan").typing("").run().assert_success();
    assert_eq!(runs(&front.project)[0]["spec"]["interactive"], true);
}

#[test]
fn a_plugin_may_give_a_client_certificate() {
    let front = FrontEnd::start(true);
    let issued = rcgen::generate_simple_self_signed(["ann".to_owned()]).unwrap();
    let status =
        json!({"clientCertificateData": issued.cert.pem(), "clientKeyData": issued.signing_key.serialize_pem()});
    let user = plugin(&front.project, &status.to_string(), "Never");
    let login = front.assert_both_connect(front.kubeconfig(json!({}), user), &[]);
    assert_eq!(login.handshake.client_certificate.unwrap(), issued.cert.der().to_vec());
}

#[test]
fn a_plugin_runs_once_for_all_clusters_and_the_state_until_its_credential_expires() {
    let mut project = crate::types::with_namespace();
    let _proxies = project.behind_proxies();
    project.config(
        "state: {backend: kubernetes, cluster: hub, namespace: $NAME}
resources: {seen: {type: lookup, for_each: [hub, west], cluster: '${{ each.key }}', path: /version}}",
    );
    let lasting = r#"{"token": "t", "expirationTimestamp": "2999-01-01T00:00:00Z"}"#;
    let second_lasts = r#"{"token": "t", "expirationTimestamp": "$((run == 1 ? 2001 : 2999))-01-01T00:00:00Z"}"#;
    for (status, expected) in [(lasting, 1), (second_lasts, 2)] {
        let user = plugin(&project, status, "Never");
        project.edit("kubeconfig", |config| config["users"][0]["user"] = user);
        project.apply();
        assert_eq!(runs(&project).len(), expected);
    }
}

#[test]
fn a_plugin_that_cannot_log_in_is_named_with_the_cause() {
    let front = FrontEnd::start(true);
    let fails = |user: Value| front.assert_both_fail(front.kubeconfig(json!({}), user), &[]);
    let exec = json!({"apiVersion": VERSION, "command": "./absent", "interactiveMode": "Never", "installHint": "ask Ann for it"});
    fails(json!({"exec": exec})).assert_stderr("absent is not installed").assert_stderr("ask Ann for it");
    fails(plugin(&front.project, r#"{"token": "t"}"#, "Always")).assert_stderr("needs a terminal");
    let user = plugin(&front.project, r#"{"tokn": "the-secret"}"#, "Never");
    fails(user.clone()).assert_stderr("printed no ExecCredential").assert_never_shows("the-secret");
    front.project.write_script("login", "echo the-secret; echo 'the session has expired' >&2; exit 3");
    fails(user)
        .assert_stderr("the session has expired")
        .assert_stderr("exit status: 3")
        .assert_never_shows("the-secret");
}

fn id_token(expires: u64) -> String {
    format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": expires}).to_string()))
}

#[test]
fn an_oidc_login_outlasts_a_refresh_token_that_works_once() {
    let (front, valid) = (FrontEnd::start(true), AtomicUsize::new(0));
    let issuer = Mock::start(None, move |request| {
        if request.uri().path() == "/.well-known/openid-configuration" {
            let endpoint = format!("http://{}/token", request.headers()["host"].to_str().unwrap());
            return Mock::respond(200, &[], json!({"token_endpoint": endpoint}).to_string());
        }
        let number = valid.load(Ordering::SeqCst);
        let expected = format!("refresh_token=refresh{number}&client_id=egs&client_secret=s");
        if !request.body().ends_with(expected.as_bytes()) {
            return Mock::respond(400, &[], r#"{"error": "invalid_grant"}"#);
        }
        valid.store(number + 1, Ordering::SeqCst);
        let tokens = json!({"id_token": id_token(4_000_000_000), "refresh_token": format!("refresh{}", number + 1)});
        Mock::respond(200, &[], tokens.to_string())
    });
    let config = json!({
        "idp-issuer-url": format!("http://{}", issuer.address), "client-id": "egs", "client-secret": "s",
        "id-token": id_token(1), "refresh-token": "refresh0",
    });
    let kubeconfig =
        front.kubeconfig(json!({}), json!({"auth-provider": {"name": "oidc", "config": config}})).to_string();
    front.project.write("kubeconfig", &kubeconfig);
    let plan = || front.project.egs("plan").run().assert_success().assert_never_shows("refresh1");
    plan().assert_stderr("kubectl may ask you to log in again");
    plan().assert_never_shows("log in again");

    let stored = &crate::support::files(&front.project.path("../cache/logins"))[0];
    std::fs::write(stored, std::fs::read_to_string(stored).unwrap().replace(&id_token(4_000_000_000), &id_token(1)))
        .unwrap();
    plan();
    let login = front.latest.lock().unwrap().take().unwrap();
    assert_eq!(login.headers, [format!("authorization: Bearer {}", id_token(4_000_000_000))]);
    assert_eq!(front.project.read("kubeconfig"), kubeconfig);
}
