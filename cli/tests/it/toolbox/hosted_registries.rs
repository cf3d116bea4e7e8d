//! Tests `egs images --push` against a mock registry that answers as Quay, ECR or a rate limit does.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{Request, Response};
use serde_json::json;

use super::deployment;
use super::registry::publish;
use crate::support::{Mock, Project};
use crate::types::resources;
use crate::types::server::{Server, digest};

/// Copies an image for two platforms to a registry, and asserts that all of it arrives. The registry lets `intercept`
/// answer first, and names a stored manifest's location only if `gives_location`.
fn copy_to(
    project: &Project,
    gives_location: bool,
    prepare: impl Fn(&str),
    intercept: impl Fn(&Request<Bytes>) -> Option<Response<Bytes>> + Send + Sync + 'static,
) {
    let (source, received) = (Server::start(None), Arc::new(Mutex::new(HashSet::new())));
    let stored = received.clone();
    let mirror = Mock::start(None, move |request| {
        let path = request.uri().path();
        assert!(request.headers()["user-agent"].as_bytes().starts_with(b"egs/"));
        intercept(&request).unwrap_or_else(|| match request.method().as_str() {
            "POST" => Mock::respond(202, &[("location", "/v2/upload")], ""),
            "PUT" => {
                stored.lock().unwrap().insert(digest(request.body()));
                let location = [("location", path)];
                Mock::respond(201, if gives_location || !path.contains("/manifests/") { &location } else { &[] }, "")
            }
            _ => Mock::respond(if path == "/v2/" { 200 } else { 404 }, &[], ""),
        })
    });
    let [index, layer] = publish(&source, "web", "a");
    let pod = json!({"containers": [{"image": format!("{}/web:1", source.address)}]});
    resources(project, "", &[&format!("web: {{type: manifest, objects: [{}]}}", deployment("web", &pod.to_string()))]);
    prepare(&mirror.address);
    project.egs(&format!("images --push {}/team", mirror.address)).run().assert_success().assert_stdout("copied");
    let received = received.lock().unwrap();
    assert!(received.len() == 6 && received.contains(&index) && received.contains(&layer), "{received:?}");
}

#[test]
fn a_repository_that_only_a_push_token_creates_is_filled() {
    copy_to(
        &Project::new(),
        true,
        |_| {},
        |request| {
            let header = |name: &str| request.headers().get(name).map_or("", |value| value.to_str().unwrap());
            if request.uri().path() == "/token" {
                let token = if request.uri().query().unwrap().contains("push") { "full" } else { "empty" };
                return Some(Mock::respond(200, &[], json!({"token": token}).to_string()));
            }
            let challenge = format!(r#"Bearer realm="http://{}/token",service="quay""#, header("host"));
            (header("authorization") != "Bearer full")
                .then(|| Mock::respond(401, &[("www-authenticate", &challenge)], ""))
        },
    );
}

#[test]
fn a_manifest_that_gets_no_location_is_pushed_by_digest() {
    copy_to(&Project::new(), false, |_| {}, |_| None);
}

#[test]
fn a_rate_limit_on_a_blob_is_waited_out() {
    let is_limited = Mutex::new(true);
    copy_to(
        &Project::new(),
        true,
        |_| {},
        move |request| {
            let is_check = request.method() == "HEAD" && request.uri().path().contains("/blobs/");
            (is_check && std::mem::take(&mut *is_limited.lock().unwrap())).then(|| Mock::respond(429, &[], ""))
        },
    );
}

#[test]
fn a_rate_limit_in_an_error_body_is_waited_out() {
    let (project, answers) = (Project::new(), Mutex::new(0));
    let registry = Mock::start(None, move |request| {
        let mut answers = answers.lock().unwrap();
        *answers += usize::from(request.method() == "GET" && request.uri().path().contains("/manifests/"));
        let body = r#"{"errors": [{"code": "TOOMANYREQUESTS", "message": "slow down"}]}"#;
        if *answers > 1 { Mock::respond(200, &[], "{}") } else { Mock::respond(429, &[], body) }
    });
    let pod = json!({"containers": [{"image": format!("{}/team/web:1", registry.address)}]});
    resources(&project, "", &[&format!("web: {{type: manifest, objects: [{}]}}", deployment("web", &pod.to_string()))]);
    let copy = project.egs(&format!("images --push {}/team --log-file log", registry.address)).run();
    copy.assert_success().assert_stdout("present");
    assert!(project.read("log").contains("slow down"));
}

#[test]
fn podmans_lasting_login_is_found() {
    let (project, login) = (Project::new(), BASE64_STANDARD.encode("ci:a-password"));
    let expected = format!("Basic {login}");
    let store = |host: &str| {
        project.write("../home/.config/containers/auth.json", &json!({"auths": {host: {"auth": login}}}).to_string());
    };
    copy_to(&project, true, store, move |request| {
        let is_known = request.headers().get("authorization").is_some_and(|given| *given == *expected);
        (!is_known).then(|| Mock::respond(401, &[("www-authenticate", r#"Basic realm="test""#)], ""))
    });
}
