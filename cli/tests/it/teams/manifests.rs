//! Tests of a manifest's `files` and `kustomize`.

use egs_providers::tools::Tool;

use super::{assert_refused, rendered};
use crate::support::{Project, program};
use crate::types::{config_map, resources, with_namespace};

fn map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata: {{size: small}}\n")
}

#[test]
fn folders_and_wildcards_give_each_manifest_once() {
    let project = Project::new();
    for (file, name) in [
        ("all/a.yaml", "a"),
        ("all/deep/b.yml", "b"),
        ("all/notes.txt", "c"),
        ("all/.d.yaml", "d"),
        ("more/e.yaml", "e"),
    ] {
        project.write(file, &map(name));
    }
    resources(&project, "", &["app: {type: manifest, files: [all/, 'more/*.yaml', all/a.yaml]}"]);
    let objects = rendered(&project, "app");
    assert_eq!(Vec::from_iter(objects.iter().map(|it| &it["metadata"]["name"])), ["a", "b", "e"]);

    project.write("more/values.yaml", "# settings\nreplicas: 1\n");
    assert_refused(&project, "validate", "more/values.yaml:2", "not a Kubernetes object");
    project.replace("egs.yaml", "more/*", "none/*");
    assert_refused(&project, "validate", "egs.yaml:6", "matches no file");
}

#[test]
fn a_kustomization_is_applied_compared_offline_and_shows_its_errors() {
    let project = with_namespace();
    project.put_on_path(&program(Tool::Kustomize));
    project.write("base/map.yaml", &map("settings"));
    project.write("base/kustomization.yaml", "resources: [map.yaml]");
    project.write("dev/kustomization.yaml", "resources: [../base]\nnamePrefix: dev-");
    resources(&project, "", &["app: {type: manifest, namespace: $NAME, kustomize: dev}"]);
    project.branch_off();
    project.apply();
    assert_eq!(config_map(&project, "dev-settings").unwrap()["data"]["size"], "small");
    project.plan().assert_empty();
    project.plan_with("--base main").assert_empty();

    project.replace("base/map.yaml", "small", "large");
    for plan in [project.plan(), project.plan_with("--base main")] {
        assert_eq!(plan.objects("app"), ["update ConfigMap dev-settings"]);
    }
    project.replace("base/kustomization.yaml", "map.yaml", "gone.yaml");
    assert_refused(&project, "plan", "egs.yaml:6", "gone.yaml");
    project.destroy();
    assert!(config_map(&project, "dev-settings").is_none());
}

#[test]
fn a_loop_of_symbolic_links_gives_each_manifest_once() {
    let project = Project::new();
    project.write("all/inner/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}");
    ["all/one", "all/two"].iter().for_each(|link| std::os::unix::fs::symlink(".", project.path(link)).unwrap());
    resources(&project, "", &["all: {type: manifest, files: [all]}"]);
    assert_eq!(rendered(&project, "").len(), 1);
}
