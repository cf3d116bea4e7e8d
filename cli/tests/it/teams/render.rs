//! Tests of `render`, `values`, and the rendering in `validate`. None of them has a cluster.

use serde_json::json;

use super::{assert_refused, documents, echoed, only, rendered};
use crate::support::{Project, files};
use crate::types::{decoded, resources, write_chart};

const SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\ndata: {word: {{ .Values.word | b64enc }}}";

#[test]
fn render_gives_the_objects_of_helm_template() {
    let project = Project::new();
    project.program("helm", "create web").run().assert_success();
    project.write("values.yaml", "replicaCount: 2\npodAnnotations: {a: 'no', b: '1.10', c: 2026-01-01, d: \"x\\ny\"}");
    resources(&project, "", &["web: {type: chart, namespace: shop, chart: ./web, values_files: [values.yaml]}"]);
    let helm = project.program("helm", "template web ./web --namespace shop --values values.yaml --skip-tests").run();
    let mut objects = rendered(&project, "web");
    for object in &mut objects {
        object["metadata"].as_object_mut().unwrap().retain(|key, value| !(key == "namespace" && value == "shop"));
    }
    assert_eq!(objects, documents(&helm.assert_success().stdout));

    project.egs("render --out-dir out").run().assert_success();
    assert_eq!(files(&project.path("out")), [project.path("out/hub/web.yaml")]);
}

#[test]
fn secrets_are_masked_in_any_form_unless_they_are_revealed() {
    let mut project = Project::new();
    write_chart(&project, "app", "1.0.0", SECRET);
    let line = "app: {type: chart, chart: ./app, values: {word: '${{ secrets.word }}', password: plain-hunter2}}";
    resources(&project, "secrets: {word: {env: WORD}}", &[line]);
    let masked = rendered(&project, "app");
    assert_eq!(decoded(&only(&masked, "Secret")["data"]["word"]), "(secret)");
    assert!(!echoed(only(&masked, "ConfigMap")).to_string().contains("hunter2"));
    project.egs("values app").run().assert_success().assert_never_shows("hunter2");

    project.set_env("WORD", "secret-hunter2");
    assert_eq!(rendered(&project, "app"), masked);
    assert_eq!(decoded(&only(&rendered(&project, "app --reveal"), "Secret")["data"]["word"]), "secret-hunter2");
}

#[test]
fn values_are_explained_by_the_last_line_that_sets_each() {
    let project = Project::new();
    write_chart(&project, "app", "1.0.0", "");
    project.write("one.yaml", "image:\n  name: web\n  tag: a\nsize: 1\n");
    project.write("two.yaml", "# newer\nimage: {tag: b}\n");
    resources(
        &project,
        "",
        &["app: {type: chart, chart: ./app, values_files: [one.yaml, two.yaml], values: {size: 2}}"],
    );
    let explained = project.egs("values app --explain").run().assert_success().stdout;
    assert_eq!(explained, "image:\n  name: web  # one.yaml:2\n  tag: b  # two.yaml:2\nsize: 2  # egs.yaml:6\n");
    let plain = project.egs("values app").run().assert_success().stdout;
    assert_eq!(documents(&plain), [json!({"image": {"name": "web", "tag": "b"}, "size": 2})]);
    project.egs("values apps").run().assert_failure().assert_stderr("did you mean `app`");
}

#[test]
fn validate_renders_what_is_at_hand_and_names_the_rest() {
    let project = Project::new();
    write_chart(&project, "app", "1.0.0", "# {{ required \"size is needed\" .Values.size }}");
    let remote = "far: {type: chart, chart: far, repo: 'http://127.0.0.1:1'}";
    resources(&project, "", &["app: {type: chart, chart: ./app, values: {size: 1}}", remote]);
    project.egs("validate").run().assert_success().assert_stderr("Not rendered").assert_stderr("far.");
    project.replace("egs.yaml", "size: 1", "");
    assert_refused(&project, "validate", "egs.yaml:6", "size is needed");
}

#[test]
fn a_wildcard_in_an_optional_values_file_is_refused() {
    let project = Project::new();
    write_chart(&project, "app", "1.0.0", "");
    resources(&project, "", &["app: {type: chart, chart: ./app, values_files: [{path: '*.yml', optional: true}]}"]);
    assert_refused(&project, "validate", "egs.yaml:6", "has a wildcard");
}
