//! Helpers for the tests that translate an `egs-installer-config.yaml`, and tests of its names, clusters and paths.

mod charts;
mod diagnostics;
mod fleet;
mod prerequisites;

use std::fs;

use egs_engine::yaml::{self, Duplicates};
use egs_engine::{Diagnostic, Source, Value};
use serde_json::{Value as Json, json};

use super::{Translation, recognises, translate};

/// A config that ends in a worker's block, so that a test can append more keys to the worker.
const WORKER: &str = "
enable_project_creation: true
enable_cluster_registration: true
projects: [{name: p, username: admin}]
cluster_registration: [{cluster_name: w, project_name: p}]
kubeslice_worker_egs:
  - name: w
    namespace: kubeslice-system
    release: egs-worker
    chart: worker
";

/// A config that ends in an app's block, so that a test can append more keys to the app.
const APP: &str = "
additional_apps:
  - name: db
    namespace: data
    release: db
    chart: postgresql
    specific_use_local_charts: true
";

fn parse(text: &str) -> yaml::Node {
    yaml::single(&Source::new("config.yaml", text), Duplicates::Refuse).unwrap()
}

/// Translates `text` in a folder that holds `files`.
fn try_translate(text: &str, files: &[(&str, &str)]) -> Result<Translation, Vec<Diagnostic>> {
    let dir = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
    }
    translate(&parse(text), &dir.path().join("egs-installer-config.yaml"))
}

fn config(text: &str) -> Value {
    try_translate(text, &[]).unwrap().root.to_value()
}

fn resources(text: &str) -> Json {
    config(text).get("resources").reveal()
}

fn keys(map: &Json) -> Vec<&str> {
    map.as_object().unwrap().keys().map(String::as_str).collect()
}

fn warnings(text: &str) -> Vec<String> {
    try_translate(text, &[]).unwrap().warnings.iter().map(|warning| format!("{warning:?}")).collect()
}

fn errors(text: &str) -> Vec<String> {
    try_translate(text, &[]).err().unwrap().iter().map(|error| format!("{error:?}")).collect()
}

#[test]
fn an_installer_config_is_recognised_by_its_keys() {
    assert!(recognises(&parse("version: 1.17.2\nglobal_kubeconfig:")));
    assert!(recognises(&parse(APP)));
    for other in ["version: 1\nname: x", "resources: {}\nprojects: []", "- commands", ""] {
        assert!(!recognises(&parse(other)), "{other}");
    }
}

#[test]
fn the_stack_is_named_by_its_key_or_else_its_file() {
    let name = |text, file: &str| translate(&parse(text), file.as_ref()).unwrap().root.to_value().get("name").reveal();
    assert_eq!(name("name: prod", "other.yaml"), "prod");
    assert_eq!(name("projects: []", "a/egs-installer-config.yaml"), "egs");
    assert_eq!(name("projects: []", "_My Lab.v2.yaml"), "my-lab-v2");
}

#[test]
fn clusters_are_named_after_their_contexts() {
    let config = config(
        "
global_kubeconfig: kube/all
global_kubecontext: admin@kubernetes
kubeslice_ui_egs: {kubeconfig: ./kube/all}
commands:
  - {command_stream: a, kubecontext: 'arn:aws:eks/west', use_global_kubeconfig: true}
  - {command_stream: b, kubecontext: admin@kubernetes, kubeconfig: east.conf}
",
    );
    let expected = json!({
        "admin-kubernetes": {"context": "admin@kubernetes", "kubeconfig": "./kube/all"},
        "arn-aws-eks-west": {"context": "arn:aws:eks/west", "kubeconfig": "./kube/all"},
        "admin-kubernetes-east.conf": {"context": "admin@kubernetes", "kubeconfig": "east.conf"},
    });
    assert_eq!(config.get("clusters").reveal(), expected);
}

#[test]
fn a_kubeconfig_without_a_context_serves_only_the_controller_and_the_ui() {
    let text = format!(
        "global_kubeconfig: all\nglobal_kubecontext: hub\nkubeslice_controller_egs: {{kubeconfig: own}}\
        {APP}    kubeconfig: own\n    use_global_kubeconfig: true"
    );
    let resources = resources(&text);
    assert_eq!([&resources["controller"]["cluster"], &resources["app[db]"]["cluster"]], ["hub-own", "hub"]);
    assert!(warnings(&text)[0].contains("has no effect without a `kubecontext`"));
    assert!(errors(&format!("{APP}    use_global_kubeconfig: false"))[0].contains("names no cluster"));
}

#[test]
fn paths_start_at_the_base_path_unless_they_are_absolute() {
    let kubeconfig = |path: &str, files| {
        let text = format!("base_path: base\nglobal_kubeconfig: {path}\nglobal_kubecontext: hub{APP}");
        let config = try_translate(&text, files).unwrap().root.to_value().reveal();
        assert_eq!(config["resources"]["app[db]"]["chart"], "./base/charts/postgresql");
        config["clusters"]["hub"]["kubeconfig"].clone()
    };
    assert_eq!(kubeconfig("kube", &[]), "./base/kube");
    assert_eq!(kubeconfig("/no/such/kube", &[]), "/no/such/kube");
    assert_eq!(kubeconfig("/no/such/kube", &[("base/no/such/kube", "")]), "./base/no/such/kube");
}
