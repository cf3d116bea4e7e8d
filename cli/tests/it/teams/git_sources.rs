//! Tests of charts, manifests and modules from git, of a local chart's dependencies, and of `outdated`.

use std::fs;

use serde_json::{Value, json};

use super::{assert_refused, only, rendered};
use crate::support::{Project, files};
use crate::types::chart_sources::publish;
use crate::types::server::Server;
use crate::types::{config_map, resources, with_namespace, write_chart};

/// Commits a chart, a manifest and a module of this version, and tags them.
fn release(upstream: &Project, version: &str) -> String {
    write_chart(upstream, "charts/echo", version, "");
    let map =
        |name| format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata: {{version: {version}}}");
    upstream.write("manifests/a.yaml", &map("plain"));
    let inner = "{type: manifest, namespace: '${{ inputs.namespace }}', file: inner.yaml}";
    upstream.write("modules/m.yaml", &format!("inputs: {{namespace: string}}\nresources: {{inner: {inner}}}"));
    upstream.write("modules/inner.yaml", &map("inner"));
    upstream.git("init --quiet");
    let commit = upstream.commit();
    upstream.git(&format!("tag --annotate --message release v{version}"));
    commit
}

fn declare(project: &Project, upstream: &Project, reference: &str) {
    let repository = upstream.path(".git");
    let url = |path| format!("'git+file://{}//{path}?ref={reference}'", repository.display());
    let lines = [
        format!("app: {{type: chart, namespace: $NAME, chart: {}}}", url("charts/echo")),
        format!("plain: {{type: manifest, namespace: $NAME, files: [{}]}}", url("manifests")),
        format!("module: {{type: {}, with: {{namespace: $NAME}}}}", url("modules/m.yaml")),
    ];
    resources(project, "", &lines.each_ref().map(String::as_str));
}

fn versions(project: &Project) -> [Value; 3] {
    ["app", "plain", "inner"].map(|name| config_map(project, name).unwrap()["data"]["version"].clone())
}

#[test]
fn a_branch_stays_at_its_pinned_commit_and_a_no_change_plan_starts_neither_helm_nor_git() {
    let (project, upstream) = (with_namespace(), Project::new());
    let commit = release(&upstream, "1.0.0");
    declare(&project, &upstream, "main");
    project.apply();
    assert!(project.read("egs.lock").contains(&commit));
    release(&upstream, "1.1.0");

    let elsewhere = project.checkout_elsewhere();
    assert_eq!(only(&rendered(&elsewhere, "app"), "ConfigMap")["data"]["version"], "1.0.0");
    let log = project.path("started");
    project.log_helm_arguments(&log);
    project.write_script("../bin/git", &format!("echo git >> {}; exit 1", log.display()));
    project.plan().assert_empty();
    assert!(!log.exists(), "{}", project.read("started"));
    fs::remove_file(project.path("../bin/git")).unwrap();

    project.egs("lock --upgrade").run().assert_success().assert_stdout(&commit[..7]);
    project.apply();
    assert_eq!(versions(&project), ["1.1.0"; 3]);
}

#[test]
fn a_bundle_carries_a_repository_to_a_machine_that_cannot_reach_it() {
    let (project, upstream) = (with_namespace(), Project::new());
    release(&upstream, "1.0.0");
    declare(&project, &upstream, "v1.0.0");
    project.egs("bundle").run().assert_success();
    drop(upstream);
    let elsewhere = project.checkout_elsewhere();
    elsewhere.egs("bundle --load egs-bundle.tar.gz").run().assert_success();
    elsewhere.apply();
    assert_eq!(versions(&project), ["1.0.0"; 3]);
}

#[test]
fn an_unknown_ref_or_path_is_an_error_at_its_line_and_outdated_finds_the_newest_tag() {
    let (project, upstream) = (Project::new(), Project::new());
    ["1.0.0", "1.10.0", "1.9.0"].iter().for_each(|version| _ = release(&upstream, version));
    declare(&project, &upstream, "v1.0.1");
    assert_refused(&project, "lock", "egs.yaml:8", "unknown git ref `v1.0.1`");
    declare(&project, &upstream, "v1.0.0");
    let rows = project.egs("outdated --format json").run().assert_success().json();
    assert_eq!([&rows[0]["locked"], &rows[0]["newest_in_range"], &rows[0]["newest"]], ["1.0.0", "1.0.0", "1.10.0"]);
    project.replace("egs.yaml", "charts/echo", "charts/none");
    assert_refused(&project, "render", "egs.yaml:6", "`charts/none`");
}

#[test]
fn a_lock_file_with_a_git_pin_is_read() {
    let project = Project::new();
    project.copy_fixture("lock/v1-git");
    project.write("egs.yaml", "version: 1\nname: gpu-prod\n");
    project.egs("lock").run().assert_success().assert_stdout("- git https://example.com/charts.git v1.4.2");
}

#[test]
fn a_local_charts_dependencies_are_pinned_and_its_folder_is_not_written_to() {
    let (project, server) = (with_namespace(), Server::start(None));
    publish(&project, &server, "1.0.0");
    let dependency = format!("{{name: echo, version: ^1, repository: 'http://{}'}}", server.address);
    let description = format!("apiVersion: v2\nname: umbrella\nversion: 0.1.0\ndependencies: [{dependency}]");
    project.write("umbrella/Chart.yaml", &description);
    resources(&project, "", &["app: {type: chart, namespace: $NAME, chart: ./umbrella}"]);
    project.apply();
    assert_eq!(files(&project.path("umbrella")), [project.path("umbrella/Chart.yaml")]);
    publish(&project, &server, "1.1.0");
    project.plan().assert_empty();
    project.egs("lock --upgrade app").run().assert_success();
    project.apply();
    assert_eq!(config_map(&project, "app").unwrap()["data"]["version"], "1.1.0");
}

#[test]
fn outdated_and_status_show_versions_and_one_pin_moves_alone() {
    let (project, server) = (with_namespace(), Server::start(None));
    publish(&project, &server, "1.0.0");
    let chart = format!("type: chart, namespace: $NAME, chart: echo, repo: 'http://{}'", server.address);
    resources(&project, "", &[&format!("one: {{{chart}, version: ^1}}"), &format!("two: {{{chart}, version: <2}}")]);
    project.apply();
    ["1.1.0", "2.0.0"].iter().for_each(|version| publish(&project, &server, version));
    project.egs("lock --upgrade none").run().assert_failure().assert_stderr("unknown resource");
    project.egs("lock --upgrade two").run().assert_success();
    let row = |address, locked| {
        json!({"address": address, "chart": "echo", "dependency": false, "installed": "1.0.0", "locked": locked,
            "newest_in_range": "1.1.0", "newest": "2.0.0"})
    };
    let rows = project.egs("outdated --format json").run().assert_success().json();
    assert_eq!(rows, json!([row("one", "1.0.0"), row("two", "1.1.0")]));
    assert_eq!(project.plan().actions(), ["update two"]);
    project.egs("status").run().assert_success().assert_stdout("one  1.0.0");
}
