//! Tests of `egs lock`, the download cache, and `egs.lock`, which pins remote charts and manifests by digest.

mod charts;
mod file;

use std::fs;
use std::path::PathBuf;

use super::server::{Server, digest};
use super::{config_map, resources, with_namespace};
use crate::support::Project;

/// Returns a ConfigMap that holds `text`.
fn manifest(name: &str, text: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata: {{text: {text}}}\n")
}

/// Serves a manifest, and returns the config line of a resource that fetches it. `more` adds keys to the resource.
fn serve(server: &Server, name: &str, text: &str, more: &str) -> String {
    server.put(&format!("/{name}.yaml"), manifest(name, text));
    format!("{name}: {{type: manifest, namespace: $NAME, url: 'http://{}/{name}.yaml'{more}}}", server.address)
}

fn is_pinned(project: &Project, name: &str, text: &str) -> bool {
    project.read("egs.lock").contains(&digest(manifest(name, text).as_bytes()))
}

fn cached(project: &Project) -> Vec<PathBuf> {
    fs::read_dir(project.path("../cache/content")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn empty_cache(project: &Project) {
    fs::remove_dir_all(project.path("../cache/content")).unwrap();
}

#[test]
fn a_manifest_is_pinned_at_first_use_and_changes_only_with_lock_upgrade() {
    let (project, server) = (with_namespace(), Server::start(None));
    resources(&project, "", &[&serve(&server, "a", "first", ""), &serve(&server, "b", "first", "")]);
    project.egs("plan").run().assert_success().assert_stderr("Commit egs.lock");
    assert!(is_pinned(&project, "a", "first") && is_pinned(&project, "b", "first"));

    serve(&server, "a", "second", "");
    project.apply().assert_never_shows("egs.lock");
    assert_eq!(config_map(&project, "a").unwrap()["data"]["text"], "first");
    assert_eq!(server.requests(), 2);

    empty_cache(&project);
    let [old, new] = ["first", "second"].map(|text| digest(manifest("a", text).as_bytes()));
    for command in ["plan", "lock"] {
        let refused = project.egs(command).run().assert_failure().assert_stderr("egs.yaml:6");
        refused.assert_stderr(&old).assert_stderr(&new).assert_stderr("--upgrade");
    }

    let moved = project.egs("lock --upgrade").run().assert_success().stdout;
    assert_eq!(moved, format!("~ manifest http://{}/a.yaml: {} -> {}\n", server.address, &old[..19], &new[..19]));
    server.clear();
    assert_eq!(project.plan().actions(), ["update a"]);
}

#[test]
fn a_damaged_cache_file_is_fetched_again() {
    let (project, server) = (with_namespace(), Server::start(None));
    resources(&project, "", &[&serve(&server, "a", "true-text", "")]);
    project.egs("lock").run().assert_success();
    let file = &cached(&project)[0];
    fs::write(file, manifest("a", "damaged")).unwrap();
    project.apply();
    assert_eq!(config_map(&project, "a").unwrap()["data"]["text"], "true-text");
    assert_eq!(fs::read_to_string(file).unwrap(), manifest("a", "true-text"));
}

#[test]
fn a_lock_or_a_cache_that_cannot_be_written_is_a_warning() {
    let (project, server) = (with_namespace(), Server::start(None));
    resources(&project, "", &[&serve(&server, "a", "x", ""), &serve(&server, "b", "x", "")]);
    // Use a dangling symlink and a plain file, because permissions would not stop a test that runs as root.
    std::os::unix::fs::symlink("absent/egs.lock", project.path("egs.lock")).unwrap();
    project.write("../cache/content", "not a folder");
    for command in ["plan", "lock"] {
        let told = project.egs(command).run().assert_success().assert_never_shows("Commit").stderr;
        assert_eq!((told.matches("cannot write").count(), told.matches("EGS_CACHE_DIR").count()), (2, 1), "{told}");
    }
    project.egs("lock --upgrade").run().assert_failure().assert_stderr("run it where");
    assert_eq!(fs::read_dir(project.path("../tmp")).unwrap().count(), 0, "a download was left behind");
}

#[test]
fn a_url_that_comes_from_a_lookup_is_pinned_by_the_plan() {
    let (project, server) = (with_namespace(), Server::start(None));
    serve(&server, "a", "first", "");
    project.cluster("hub").apply(serde_json::json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "where", "namespace": project.name()},
        "data": {"url": format!("http://{}/a.yaml", server.address)},
    }));
    let lookup = "where: {type: lookup, api_version: v1, kind: ConfigMap, namespace: $NAME, name: where}";
    let reader = "a: {type: manifest, namespace: $NAME, url: '${{ resources.where.object.data.url }}'}";
    resources(&project, "", &[lookup, reader]);
    project.plan();
    serve(&server, "a", "second", "");
    project.egs("lock").run().assert_success().assert_stderr("depends on a value from the clusters");
    assert!(is_pinned(&project, "a", "first"));

    project.egs("lock --upgrade").run().assert_success().assert_stdout("- manifest");
    project.plan();
    assert!(is_pinned(&project, "a", "second"));
}
