//! Tests of pinning remote charts in `egs.lock`, with real Helm.

use std::fs;

use serde_json::json;

use super::{Project, Server, cached, digest, empty_cache, is_pinned, manifest, resources, with_namespace};
use crate::support::HelmMajor;
use crate::types::chart_sources::{LOGIN, PASSWORD, SECRETS, installed_version, publish, push};

fn from_repository(server: &Server, more: &str) -> String {
    format!("app: {{type: chart, namespace: $NAME, chart: echo, repo: 'http://{}'{more}}}", server.address)
}

fn archive_digest(project: &Project, version: &str) -> String {
    digest(&fs::read(project.path(&format!("repo/echo-{version}.tgz"))).unwrap())
}

fn a_range_resolves_once(helm: HelmMajor) {
    let (project, server) = (with_namespace(), Server::start(None));
    project.use_helm(helm);
    let release = |versions: &[&str]| {
        let newest = versions[versions.len() - 1];
        publish(&project, &server, newest);
        server.put("/newest.tgz", fs::read(project.path(&format!("repo/echo-{newest}.tgz"))).unwrap());
        push(&project, &server, newest);
        server.put("/v2/charts/echo/tags/list", json!({"name": "charts/echo", "tags": versions}).to_string());
    };
    let oci = format!("chart: 'oci://{}/charts/echo', helm_flags: --plain-http", server.address);
    let lines = [
        from_repository(&server, ", version: ^1"),
        from_repository(&server, "").replace("app:", "bare:"),
        format!("oci: {{type: chart, namespace: $NAME, {oci}, version: 1.x}}"),
    ];
    let url = format!("url: {{type: chart, namespace: $NAME, chart: 'http://{}/newest.tgz'}}", server.address);
    let installed = || ["app", "bare", "oci", "url"].map(|release| installed_version(&project, release));
    release(&["1.0.0"]);
    resources(&project, "", &[&lines[0], &lines[1], &lines[2], &url]);
    project.apply().assert_stderr("to 1.0.0").assert_stderr("Commit egs.lock");
    assert_eq!(installed(), ["1.0.0"; 4]);

    release(&["1.0.0", "1.1.0"]);
    project.plan().assert_empty();
    empty_cache(&project);
    let refused = project.egs("lock").run().assert_failure().assert_stderr("url: chart").stderr;
    assert_eq!(refused.matches("egs.lock has").count(), 1, "only the URL has no way back to 1.0.0: {refused}");

    let moved = project.egs("lock --upgrade").run().assert_success().stdout;
    assert_eq!(moved.lines().filter(|line| line.contains(": 1.0.0") && line.contains("-> 1.1.0")).count(), 4);
    server.clear();
    project.apply();
    assert_eq!(installed(), ["1.1.0"; 4]);
}

#[test]
fn a_range_resolves_once_on_helm_3() {
    a_range_resolves_once(HelmMajor::Three);
}

#[test]
fn a_range_resolves_once_on_helm_4() {
    a_range_resolves_once(HelmMajor::Four);
}

#[test]
fn a_republished_version_is_rejected_until_lock_upgrade() {
    let (project, server) = (with_namespace(), Server::start(None));
    publish(&project, &server, "1.0.0");
    resources(&project, "", &[&from_repository(&server, ", version: 1.0.0")]);
    project.apply();
    let old = archive_digest(&project, "1.0.0");

    project.write("source/values.yaml", "slipped: in");
    publish(&project, &server, "1.0.0");
    empty_cache(&project);
    resources(&project, "", &[&from_repository(&server, ", version: 1.0.0, values: {a: 1}")]);
    let refused = project.egs("plan").run().assert_failure().assert_stderr("egs.yaml:6").assert_stderr("--upgrade");
    refused.assert_stderr(&old).assert_stderr(&archive_digest(&project, "1.0.0"));

    resources(&project, "", &[&from_repository(&server, ", version: 1.0.0")]);
    project.egs("lock --upgrade").run().assert_success().assert_stdout("~ chart echo 1.0.0");
    assert_eq!(project.plan().actions(), ["update app"]);
}

#[test]
fn a_new_version_gets_a_new_pin_and_an_empty_plan_needs_no_helm_or_download() {
    let (project, server) = (with_namespace(), Server::start(None));
    for version in ["1.0.0", "1.1.0"] {
        publish(&project, &server, version);
        resources(&project, "", &[&from_repository(&server, &format!(", version: {version}"))]);
        project.apply().assert_stderr("Commit egs.lock");
        assert_eq!(installed_version(&project, "app"), version);
    }
    let dropped = project.egs("lock").run().assert_success().stdout;
    assert_eq!(dropped, format!("- chart echo 1.0.0 from http://{}\n", server.address));

    let requests = server.requests();
    empty_cache(&project);
    fs::remove_file(project.path("../bin/helm")).unwrap();
    std::os::unix::fs::symlink("/usr/bin/false", project.path("../bin/helm")).unwrap();
    project.plan().assert_empty();
    assert_eq!(server.requests(), requests);
}

#[test]
fn a_cached_chart_does_not_bypass_verify() {
    let (project, server) = (with_namespace(), Server::start(None));
    publish(&project, &server, "1.0.0");
    resources(&project, "", &[&from_repository(&server, "")]);
    project.egs("lock").run().assert_success();
    resources(&project, "", &[&from_repository(&server, ", helm_flags: --verify")]);
    project.egs("lock").run().assert_failure().assert_stderr("provenance");
}

#[test]
fn lock_reads_only_the_secrets_of_a_login_that_it_needs() {
    let (mut project, server) = (with_namespace(), Server::start(Some(&format!("ci:{PASSWORD}"))));
    publish(&project, &server, "1.0.0");
    project.set_env("KUBECONFIG", "/dev/null");
    let secrets = SECRETS.replacen('{', "{other: {env: UNSET}, ", 1);
    let chart = from_repository(&server, &format!(", {LOGIN}, values: {{key: '${{{{ secrets.other }}}}'}}"));
    resources(&project, &secrets, &[&chart]);
    project.egs("lock").run().assert_failure().assert_stderr("PASSWORD is not set");
    project.egs("lock").env("PASSWORD", PASSWORD).run().assert_success().assert_never_shows(PASSWORD);
    assert_eq!(cached(&project).len(), 1);
    project.egs("lock").run().assert_success().assert_stdout("Nothing moved");
    project.egs("lock --upgrade").run().assert_failure().assert_stderr("PASSWORD is not set");
}

#[test]
fn an_installer_config_is_locked_too() {
    let (project, server) = (with_namespace(), Server::start(Some("ci:planted-password")));
    publish(&project, &server, "1.0.0");
    let open = Server::start(None);
    open.put("/a.yaml", manifest("a", "x"));
    let config = format!(
        "global_kubeconfig: kubeconfig\nglobal_kubecontext: hub\nuse_local_charts: false\n\
         global_helm_repo_url: http://{}\nglobal_helm_username: ci\nglobal_helm_password: planted-password\n\
         enable_install_controller: true\n\
         kubeslice_controller_egs: {{namespace: ks, release: controller, chart: echo, version: 1.0.0}}\n\
         enable_custom_apps: true\nmanifests: [{{appname: a, namespace: ks, manifest: 'http://{}/a.yaml'}}]\n",
        server.address, open.address
    );
    project.write("egs-installer-config.yaml", &config);
    project.egs("lock").run().assert_success().assert_stdout("+ chart echo 1.0.0");
    let lock = project.read("egs.lock");
    assert!(lock.contains(&archive_digest(&project, "1.0.0")) && !lock.contains("planted"), "{lock}");
    assert!(is_pinned(&project, "a", "x"), "{lock}");
}
