//! Tests of installing a chart from an archive, a Helm repository or an OCI registry, and helpers that publish such
//! charts.

use serde_json::json;

use super::server::{Server, digest};
use super::{config_map, resources, with_namespace, write_chart};
use crate::support::{HelmMajor, Project};

pub(super) const PASSWORD: &str = "repo-pass: #1";
pub(super) const SECRETS: &str = "secrets: {password: {env: PASSWORD}}";
pub(super) const LOGIN: &str = "username: ci, password: '${{ secrets.password }}'";

fn packaged(project: &Project, version: &str) -> Vec<u8> {
    write_chart(project, "source", version, "");
    project.cluster("hub").helm("package source -d repo").run().assert_success();
    std::fs::read(project.path(&format!("repo/echo-{version}.tgz"))).unwrap()
}

pub fn publish(project: &Project, server: &Server, version: &str) {
    server.put(&format!("/echo-{version}.tgz"), packaged(project, version));
    project.cluster("hub").helm("repo index repo").run().assert_success();
    server.put("/index.yaml", project.read("repo/index.yaml"));
}

pub fn push(project: &Project, server: &Server, version: &str) {
    let blob = |media_type: &str, bytes: Vec<u8>| {
        let descriptor = json!({"mediaType": media_type, "digest": digest(&bytes), "size": bytes.len()});
        server.put(&format!("/v2/charts/echo/blobs/{}", digest(&bytes)), bytes);
        descriptor
    };
    let config = blob(
        "application/vnd.cncf.helm.config.v1+json",
        json!({"name": "echo", "version": version}).to_string().into(),
    );
    let layer = blob("application/vnd.cncf.helm.chart.content.v1.tar+gzip", packaged(project, version));
    let manifest = json!({"schemaVersion": 2, "config": config, "layers": [layer]}).to_string();
    server.put(&format!("/v2/charts/echo/manifests/{}", digest(manifest.as_bytes())), manifest.clone());
    server.put(&format!("/v2/charts/echo/manifests/{version}"), manifest);
    server.put("/v2/", "{}");
}

pub(super) fn installed_version(project: &Project, release: &str) -> String {
    config_map(project, release).unwrap()["data"]["version"].as_str().unwrap().to_owned()
}

fn remote_charts_install_with_a_login(helm: HelmMajor) {
    let (mut project, server) = (with_namespace(), Server::start(Some(&format!("ci:{PASSWORD}"))));
    project.use_helm(helm);
    publish(&project, &server, "1.0.0");
    publish(&project, &server, "1.1.0");
    push(&project, &server, "2.0.0");
    write_chart(&project, "echo", "9.9.9", "");
    let address = &server.address;
    resources(
        &project,
        SECRETS,
        &[
            "archive: {type: chart, namespace: $NAME, chart: repo/echo-1.1.0.tgz}",
            &format!(
                "named: {{type: chart, namespace: $NAME, chart: echo, repo: 'http://{address}', version: 1.0.0, {LOGIN}}}"
            ),
            &format!(
                "oci: {{type: chart, namespace: $NAME, chart: 'oci://{address}/charts/echo', version: 2.0.0, helm_flags: --plain-http, {LOGIN}}}"
            ),
        ],
    );
    let refused = project.egs("plan").env("PASSWORD", "not-the-password").run().assert_failure();
    refused.assert_stderr("named: Helm:").assert_stderr("oci: Helm:").assert_never_shows("not-the-password");

    project.set_env("PASSWORD", PASSWORD);
    project.apply().assert_never_shows(PASSWORD);
    assert_eq!(
        ["archive", "named", "oci"].map(|release| installed_version(&project, release)),
        ["1.1.0", "1.0.0", "2.0.0"]
    );
    assert!(!project.stored_text().contains(PASSWORD) && !project.read("egs.lock").contains(PASSWORD));
    assert_eq!(std::fs::read_dir(project.path("../tmp")).unwrap().count(), 0, "a download or a login was left behind");

    server.clear();
    project.plan().assert_empty();
}

#[test]
fn remote_charts_install_with_a_login_on_helm_3() {
    remote_charts_install_with_a_login(HelmMajor::Three);
}

#[test]
fn remote_charts_install_with_a_login_on_helm_4() {
    remote_charts_install_with_a_login(HelmMajor::Four);
}
